"""Maximum likelihood, separation and Firth's fit where most columns are the levels of one category.

No row has two levels, so their block of the information is diagonal. A Newton step then takes time
in proportion to the number of levels, not to its cube.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.firth import leverage_gradient
from oddsmith.families.binary.likelihood import minority_probabilities, sums_from_minority
from oddsmith.families.binary.plain_newton import FINITE_MLE_BOUND, PlainNewton
from oddsmith.families.binary.problem import LikelihoodProblem
from oddsmith.families.binary.separation import complete_separation
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import COLLINEARITY_TOLERANCE
from oddsmith.optimize.arrowhead import Arrowhead, ArrowheadInverse
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import Iterate, OptimizeResult, batched_matvec, newton, step_tolerance

_MIN_LEVELS = 1_000
# Levels^3 over rows x dense columns^2, below which the pilot sample saves more than this does.
_MIN_INVERSE_WORK = 100
_ROUNDS = 3  # Of `PlainNewton`'s steps. Many empty levels take longer to flatten the likelihood.
_FIRTH_TOLERANCE = 1e-6  # A Newton decrement, over all the levels together.

_Sums = tuple[LikelihoodSums, list[Arrowhead]]


def wide_levels(prepared: PreparedData) -> Mask | None:
    """The columns of such a category, if there is one."""
    is_level = prepared.builder.widest_category()
    levels, pass_work = int(is_level.sum()), prepared.n_rows * prepared.builder.n_dense_columns**2
    most = max(_MIN_LEVELS, len(is_level) / 2) <= levels < len(is_level)
    return is_level if most and levels**3 >= _MIN_INVERSE_WORK * pass_work else None


def wide_iterate(
    blocks: Stream[BinomialBlock], is_level: Mask, firth: bool, coefficients: Floats, _fits: Array
) -> Iterate:
    sums, information = blocks.fold(partial(_sums, coefficients, is_level), _add)
    inverse = ArrowheadInverse.of(information, is_level)
    point = Iterate(sums.loglik, sums.gradient, cast(Floats, inverse), sums.max_loss)
    if not firth:
        return point
    pull = blocks.fold(partial(_penalty_gradient, coefficients, inverse))
    value = point.value + inverse.log_determinant / 2
    return point._replace(value=value, gradient=point.gradient + pull, exact=False)


def maximise_wide(problem: LikelihoodProblem, is_level: Mask) -> OptimizeResult | Separation | None:
    """None on any sign of collinearity, or of a separation that one direction does not explain."""
    solver = _ArrowheadNewton(is_level)
    optimum = solver.solve(problem)
    if solver.collinear:
        return None
    if solver.completely_separated:
        return complete_separation(problem.blocks, problem.basis)
    if solver.diverging:
        step = batched_matvec(optimum.inverse_information, optimum.gradient)
        return _separation(problem, is_level, step)
    return optimum if solver.is_finite(optimum) else None


def fit_wide_firth(problem: LikelihoodProblem, is_level: Mask, start: Floats) -> OptimizeResult:
    objective = partial(wide_iterate, problem.blocks, is_level, True)
    return newton(objective, start, step_tolerance(_FIRTH_TOLERANCE), max_secant_decrement=np.inf)


def with_dense_inverse(optimum: OptimizeResult) -> OptimizeResult:
    inverse = cast(ArrowheadInverse, optimum.inverse_information)
    return optimum._replace(inverse_information=inverse.to_dense())


class _ArrowheadNewton(PlainNewton):
    def __init__(self, is_level: Mask) -> None:
        super().__init__()
        self._is_level = is_level
        self._vifs: list[float] = []

    def evaluate(self, coefficients: Floats, fits: Array) -> Iterate:
        point = wide_iterate(self.problem.blocks, self._is_level, False, coefficients, fits)
        self._vifs.append(cast(ArrowheadInverse, point.inverse_information).max_vif.item())
        return point

    def solve(self, problem: LikelihoodProblem) -> OptimizeResult:
        start = problem.start[np.newaxis]
        for _ in range(_ROUNDS):
            with np.errstate(all="ignore"):
                optimum = self.run(problem, start)
            if optimum.converged[0] or self.collinear:
                break
            start = optimum.coefficients
        return optimum

    @property
    def collinear(self) -> bool:
        return not self._vifs[0] < 1 / COLLINEARITY_TOLERANCE

    def is_finite(self, optimum: OptimizeResult) -> bool:
        separated = self.diverging or self.completely_separated
        regular = self._vifs[-1] < 1 / COLLINEARITY_TOLERANCE
        return bool(optimum.converged[0]) and regular and not separated


def _separation(problem: LikelihoodProblem, is_level: Mask, step: Floats) -> Separation | None:
    """Prove that the rows that a diverging `step` still moves are separated, and no others.

    They are, if a direction that is 0 in the other rows moves them all the right way. No others
    are, if the other rows' likelihood has a maximum.
    """
    rest = problem.blocks.map(partial(_without_moved, step))
    gram = Arrowhead(*rest.fold(partial(_counted_gram, is_level), add_elementwise))
    empty = is_level.copy()
    empty[is_level] = gram.diagonal == 0
    null = gram.null_vectors(is_level)
    pivots = np.flatnonzero(~is_level)[_pivots(null[:, ~is_level])]
    direction = np.linalg.solve(null[:, pivots].T, step[0, pivots]) @ null + step * empty
    wrong, moved = problem.blocks.fold(partial(_check_moved, step, direction), add_elementwise)
    kept = np.setdiff1d(np.flatnonzero(~empty), pivots)
    if wrong or not moved or not is_level[kept].any():
        return None
    solver = _ArrowheadNewton(is_level[kept])
    solver.tolerance = FINITE_MLE_BOUND
    blocks = rest.map(partial(BinomialBlock.select, columns=kept))
    if not solver.is_finite(
        solver.solve(replace(problem, blocks=blocks, start=problem.start[kept]))
    ):
        return None
    return Separation(tuple(np.flatnonzero(empty | null.any(axis=0)).tolist()), moved, False)


def _pivots(vectors: Floats) -> Array:
    """One column for each of these rows, in which they are independent."""
    from scipy.linalg import qr

    return np.asarray(
        qr(vectors, pivoting=True)[2][: len(vectors)] if len(vectors) else [], np.intp
    )


def _moved(step: Floats, block: BinomialBlock) -> Mask:
    """The rows of one outcome that `step` moves far towards it."""
    signs = np.sign(block.yes) - np.sign(block.no)
    return np.asarray(block.matvec(step)[0] * signs > FINITE_MLE_BOUND)


def _without_moved(step: Floats, block: BinomialBlock) -> BinomialBlock:
    still = ~_moved(step, block)
    return block.with_response(block.yes * still, block.no * still)


def _check_moved(step: Floats, direction: Floats, block: BinomialBlock) -> tuple[int, float]:
    """The rows that only one of `step` and `direction` moves, and the observations that both do."""
    moved = _moved(step, block)
    stirred = np.abs(block.matvec(direction)[0]) * block.totals.astype(bool) > 1e-6
    wrong = np.where(moved, ~_moved(direction, block), stirred)
    return int(wrong.sum()), float(block.totals @ moved)


def _counted_gram(is_level: Mask, block: BinomialBlock) -> tuple[Floats, Floats, Floats]:
    return block.split_gram(block.totals, is_level)


def _sums(coefficients: Floats, is_level: Mask, block: BinomialBlock) -> _Sums:
    rows = minority_probabilities(coefficients, block)
    weights = block.totals * rows.minority_probability / rows.inverse_majority_probability
    with np.errstate(over="ignore", invalid="ignore"):
        information = [Arrowhead(*block.split_gram(each, is_level)) for each in weights]
        return sums_from_minority(rows, False, block), information


def _add(first: _Sums, second: _Sums) -> _Sums:
    pairs = zip(first[1], second[1], strict=True)
    return add_sums(first[0], second[0]), [Arrowhead(*add_elementwise(*pair)) for pair in pairs]


def _penalty_gradient(
    coefficients: Floats, inverse: ArrowheadInverse, block: BinomialBlock
) -> Floats:
    # No row has two levels, so this square is its x' x / D.
    forms = block.matvec(np.sqrt(inverse.reciprocals)) ** 2
    for form, factor in zip(forms, inverse.factor, strict=True):
        halves = block.matvec(factor.T)
        form += np.einsum("rn,rn->n", halves, halves)
    return leverage_gradient(forms, minority_probabilities(coefficients, block), block)
