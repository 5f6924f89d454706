"""A binomial likelihood on well-conditioned columns, with its starting values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import event_probabilities, likelihood_sums
from oddsmith.families.binary.objectives import (
    split_for_threads,
)
from oddsmith.optimize.aliasing import COLLINEARITY_TOLERANCE, Basis, find_basis
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.linalg import max_vif
from oddsmith.optimize.newton import Iterate, OptimizeResult

STEPS_PER_RESTART = 15
_MIN_RESTART_TOLERANCE = 0.05  # The least 1 - R^2 of a column after a restart.
_PSEUDOCOUNT = 0.1  # Observations, shared among all the pilot sample's rows.


@dataclass(frozen=True)
class LikelihoodProblem:
    """All but `original_blocks` are in the columns of `basis`."""

    original_blocks: Stream[BinomialBlock]
    basis: Basis
    blocks: Stream[BinomialBlock]
    pilot_sample: BinomialBlock | None
    start: Floats
    has_offset: bool
    pilot_blocks: Stream[BinomialBlock]  # The sample with pseudocounts, or else all the rows.
    initial: Iterate | None = None  # On `pilot_blocks`, at `start`.


def make_problem(
    blocks: Stream[BinomialBlock],
    sample: BinomialBlock | None,
    start: Floats,
    has_offset: bool = False,
) -> LikelihoodProblem:
    """`start` may differ from 0 only in a first column that is never aliased: the intercept."""
    width = len(start)
    pilot = blocks if sample is None else _with_pseudocounts(sample)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = likelihood_sums(pilot, start[np.newaxis])
        point = iterate_from_sums(sums)
    assert sums.information is not None
    # The first step needs this information anyway, and it usually rules out collinearity.
    if max_vif(sums.information, point.inverse_information)[0] < 1 / COLLINEARITY_TOLERANCE:
        return LikelihoodProblem(
            blocks, Basis.identity(width), blocks, sample, start, has_offset, pilot, point
        )
    basis = None if sample is None else find_basis(pilot, width)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if basis is None or len(basis.kept) < width:
        basis = find_basis(blocks, width)
    if not len(basis.kept):
        raise OddsmithError("Every term is 0 in every row, and there is no intercept. Add one.")
    sample = None if sample is None else basis.transform(sample)
    transformed = basis.transform_stream(blocks)
    pilot = transformed if sample is None else _with_pseudocounts(sample)
    return LikelihoodProblem(
        blocks, basis, transformed, sample, start[basis.kept], has_offset, pilot
    )


def _with_pseudocounts(sample: BinomialBlock) -> Stream[BinomialBlock]:
    """Give every row a little of each outcome, so that the sample cannot be separated."""
    share = _PSEUDOCOUNT / sample.totals.sum()
    return split_for_threads(
        sample.with_response(sample.yes + share * sample.no, sample.no + share * sample.yes)
    )


def solve_with_restarts(
    problem: LikelihoodProblem,
    start: Floats,
    run: Callable[[LikelihoodProblem, Floats], OptimizeResult],
    rounds: int = 25,
) -> tuple[LikelihoodProblem, OptimizeResult]:
    """Call `run` for a few steps at a time, choosing a new basis whenever it has not converged.

    Near separation only the rows by the boundary carry information, and among those rows the
    columns are nearly collinear.
    """
    optimum = run(problem, start)
    for _ in range(rounds - 1):
        if optimum.converged[0] or not np.isfinite(optimum.inverse_information[0, 0, 0]):
            break
        problem, start = reparameterize(problem, optimum.coefficients)
        optimum = run(problem, start)
    return problem, optimum


def reparameterize(
    problem: LikelihoodProblem, coefficients: Floats
) -> tuple[LikelihoodProblem, Floats]:
    """The problem and coefficients in a basis in which the information is well conditioned."""
    old, original = problem.basis, problem.basis.to_original(coefficients)
    new = find_basis(
        problem.original_blocks.map(partial(_with_irls_weights, original)),
        old.n_original_columns,
        old,
        tolerance=_MIN_RESTART_TOLERANCE,
    )
    if len(new.kept) < len(old.kept) or new is old:
        return problem, coefficients
    transformed = new.transform_stream(problem.original_blocks)
    problem = replace(
        problem,
        basis=new,
        blocks=transformed,
        pilot_sample=None,
        pilot_blocks=transformed,
        initial=None,
    )
    return problem, new.from_original(original)


def _with_irls_weights(coefficients: Floats, block: BinomialBlock) -> BinomialBlock:
    p, q = event_probabilities(block.log_odds(coefficients)[0])
    return block.with_response(block.yes * p * q, block.no * p * q)
