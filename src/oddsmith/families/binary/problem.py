"""A likelihood made ready to climb: sound columns, a start, and rows that stand for the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import block_sums, event_probabilities, null_sums
from oddsmith.families.binary.objectives import (
    exact_iterate,
    largest_log_odds_step,
    likelihood_objective,
    reused_information_iterate,
    split_for_threads,
)
from oddsmith.optimize.aliasing import COLLINEARITY_TOLERANCE, Basis, find_basis
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums, iterate_from_sums
from oddsmith.optimize.linalg import max_vif
from oddsmith.optimize.newton import Iterate, OptimizeResult, newton, step_tolerance

STEPS_PER_RESTART = 15
_ONE = np.arange(1)


@dataclass(frozen=True)
class LikelihoodProblem:
    """A likelihood on sound columns. `blocks`, `pilot_sample` and `start` are in the basis."""

    original_blocks: Stream[BinomialBlock]
    basis: Basis
    blocks: Stream[BinomialBlock]
    pilot_sample: BinomialBlock | None
    start: Floats
    has_offset: bool
    pilot_blocks: Stream[BinomialBlock]  # The softened sample, or all the rows where there is none.
    first: Iterate | None = None  # On `pilot_blocks`, at `start`.


def make_problem(
    blocks: Stream[BinomialBlock],
    sample: BinomialBlock | None,
    start: Floats,
    has_offset: bool = False,
) -> LikelihoodProblem:
    """`start` may differ from 0 only in a first column that is never aliased: the intercept."""
    width = len(start)
    stand_in = blocks if sample is None else _with_pseudocounts(sample)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = stand_in.fold(partial(_first_sums, start), add_sums)
        point = iterate_from_sums(sums)
    assert sums.information is not None
    # The climb needs this curvature, which as a rule also shows the columns to be sound.
    if max_vif(sums.information, point.inverse_information)[0] < 1 / COLLINEARITY_TOLERANCE:
        return LikelihoodProblem(
            blocks, Basis.identity(width), blocks, sample, start, has_offset, stand_in, point
        )
    basis = None if sample is None else find_basis(stand_in, width)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if basis is None or len(basis.kept) < width:
        basis = find_basis(blocks, width)
    if not len(basis.kept):
        raise OddsmithError("Every term is 0 in every row, and there is no intercept. Add one.")
    sample = None if sample is None else basis.transform(sample)
    own = basis.transform_stream(blocks)
    stand_in = own if sample is None else _with_pseudocounts(sample)
    return LikelihoodProblem(blocks, basis, own, sample, start[basis.kept], has_offset, stand_in)


def _first_sums(start: Floats, block: BinomialBlock) -> LikelihoodSums:
    if block.offset is None:
        return null_sums(float(start[0]), block)
    return block_sums(start[np.newaxis], True, block)


def _with_pseudocounts(sample: BinomialBlock) -> Stream[BinomialBlock]:
    """With a sliver of each outcome in every row, which keeps the sample's fit finite."""
    sliver = 0.1 / sample.totals.sum()
    return split_for_threads(
        sample.with_response(sample.yes + sliver * sample.no, sample.no + sliver * sample.yes)
    )


def pilot_estimate(problem: LikelihoodProblem) -> tuple[Floats, Floats | None]:
    """The sample's own fit and its inverse curvature, where there is a sample and it has one."""
    start, sample = problem.start[np.newaxis], problem.pilot_sample
    if sample is None:
        return start, None
    parts = problem.pilot_blocks
    first = problem.first or exact_iterate(parts, start, _ONE)
    # One curvature at the start serves the climb, and one at its end serves all the rows.
    stale = partial(reused_information_iterate, parts, first.inverse_information)
    near = newton(
        stale, start, step_tolerance(12.0), most_steps=12, secants_within=np.inf, first=first
    )

    def settled(_point: Iterate, step: Floats, length: Floats) -> Mask:
        # The last step goes unchecked, and one that is short in errors can throw a rare level far.
        return np.array([length[0] < 20 and largest_log_odds_step(parts, step) < 3])

    peak = newton(likelihood_objective(parts), near.coefficients, settled, most_steps=30)
    return (peak.coefficients, peak.inverse_information) if peak.converged[0] else (start, None)


def solve_with_restarts(
    problem: LikelihoodProblem,
    start: Floats,
    run: Callable[[LikelihoodProblem, Floats], OptimizeResult],
    rounds: int = 25,
) -> tuple[LikelihoodProblem, OptimizeResult]:
    """Climb by `run`, a few steps at a time, and choose the basis afresh when they do not suffice.

    Near separation only the rows by the boundary have any curvature, and among those the columns
    nearly repeat each other.
    """
    peak = run(problem, start)
    for _ in range(rounds - 1):
        if peak.converged[0] or not np.isfinite(peak.inverse_information[0, 0, 0]):
            break
        problem, start = reparameterize(problem, peak.coefficients)
        peak = run(problem, start)
    return problem, peak


def reparameterize(
    problem: LikelihoodProblem, coefficients: Floats
) -> tuple[LikelihoodProblem, Floats]:
    """The problem and the coefficients, in a basis that suits the curvature there."""
    old, original = problem.basis, problem.basis.to_original(coefficients)
    new = find_basis(
        problem.original_blocks.map(partial(_with_irls_weights, original)),
        old.n_original_columns,
        old,
        sound=0.05,
    )
    if len(new.kept) < len(old.kept) or new is old:
        return problem, coefficients
    own = new.transform_stream(problem.original_blocks)
    problem = replace(
        problem, basis=new, blocks=own, pilot_sample=None, pilot_blocks=own, first=None
    )
    return problem, new.from_original(original)


def _with_irls_weights(coefficients: Floats, block: BinomialBlock) -> BinomialBlock:
    p, q = event_probabilities(block.log_odds(coefficients)[0])
    return block.with_response(block.yes * p * q, block.no * p * q)
