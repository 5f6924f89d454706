"""Maximum likelihood where most columns are the levels of one category.

No row has two levels, so their block of the information is diagonal. A Newton step then takes time
in proportion to the number of levels, not to its cube.
"""

from functools import partial
from typing import cast

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.likelihood import minority_probabilities, sums_from_minority
from oddsmith.families.binary.plain_newton import PlainNewton
from oddsmith.families.binary.problem import LikelihoodProblem
from oddsmith.optimize.aliasing import COLLINEARITY_TOLERANCE, Basis
from oddsmith.optimize.arrowhead import Arrowhead, ArrowheadInverse
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import Iterate, OptimizeResult

_MIN_LEVELS = 1_000
# Levels^3 over rows x dense columns^2, below which the pilot sample saves more than this does.
_MIN_INVERSE_WORK = 100

_Sums = tuple[LikelihoodSums, Arrowhead]


def fit_wide_category(prepared: PreparedData, start: Floats) -> OptimizeResult | None:
    """None without such a category, or on any sign of separation or collinearity."""
    is_level = prepared.builder.widest_category()
    levels, pass_work = int(is_level.sum()), prepared.n_rows * prepared.builder.n_dense_columns**2
    if not max(_MIN_LEVELS, len(start) / 2) <= levels < len(start):
        return None
    if levels**3 < _MIN_INVERSE_WORK * pass_work:
        return None
    blocks, has_offset = prepared.blocks, prepared.design.plan.special.offset is not None
    problem = LikelihoodProblem(
        blocks, Basis.identity(len(start)), blocks, None, start, has_offset, blocks
    )
    solver = _ArrowheadNewton(is_level)
    with np.errstate(all="ignore"):
        optimum = solver.run(problem, start[np.newaxis])
    inverse = cast(ArrowheadInverse, optimum.inverse_information)
    finite = optimum.converged[0] and not (solver.diverging or solver.completely_separated)
    if not (finite and inverse.max_vif < 1 / COLLINEARITY_TOLERANCE):
        return None
    return optimum._replace(inverse_information=inverse.to_dense())


class _ArrowheadNewton(PlainNewton):
    def __init__(self, is_level: Mask) -> None:
        super().__init__()
        self._is_level = is_level

    def evaluate(self, coefficients: Floats, fits: Array) -> Iterate:
        sums, information = self.problem.blocks.fold(
            partial(_sums, coefficients, self._is_level), _add
        )
        inverse = ArrowheadInverse.of(information, self._is_level)
        return Iterate(sums.loglik, sums.gradient, cast(Floats, inverse), sums.max_loss)


def _sums(coefficients: Floats, is_level: Mask, block: BinomialBlock) -> _Sums:
    rows = minority_probabilities(coefficients, block)
    weights = block.totals * rows.minority_probability[0] / rows.inverse_majority_probability[0]
    with np.errstate(over="ignore", invalid="ignore"):
        return sums_from_minority(rows, False, block), Arrowhead(
            *block.split_gram(weights, is_level)
        )


def _add(first: _Sums, second: _Sums) -> _Sums:
    return add_sums(first[0], second[0]), Arrowhead(*add_elementwise(first[1], second[1]))
