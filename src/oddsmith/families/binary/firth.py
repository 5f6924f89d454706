"""Firth's (1993) penalised likelihood, loglik + log det(curvature) / 2, which is always finite."""

from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import (
    TailProbabilities,
    event_probabilities,
    likelihood_sums,
    sums_from_tails,
    tail_probabilities,
)
from oddsmith.families.binary.objectives import likelihood_objective, split_for_threads
from oddsmith.families.binary.problem import (
    STEPS_PER_RESTART,
    LikelihoodProblem,
    pilot_estimate,
    reparameterize,
    solve_with_restarts,
)
from oddsmith.optimize.linalg import invert, log_determinants
from oddsmith.optimize.newton import (
    Iterate,
    Objective,
    OptimizeResult,
    newton,
    raise_not_converged,
    step_tolerance,
)

_MAX_REPARAMETERIZATIONS = 60
_HIGH_LEVERAGE = 0.1
_RESTART_SCALES = (2.0, 4.0, 8.0, 0.5, 1.0, 16.0)
_MAX_RESTARTS = 60
_MAX_MODES = 5
_RESTART_WORK = 1e7  # Restarts x rows x columns^2.


def firth_objective(blocks: Stream[BinomialBlock]) -> Objective:
    return partial(_firth_iterate, blocks)


def fit_firth(
    problem: LikelihoodProblem, unpenalised: Floats | None
) -> tuple[LikelihoodProblem, OptimizeResult]:
    """The peak, and the problem in the basis that it ended in.

    `unpenalised` is the ordinary maximum, where there is one: a close start on large data.
    """
    problem, peak = _maximise(problem, unpenalised)
    small = (
        isinstance(problem.blocks, SingleChunk) and len(problem.start) <= _MAX_REPARAMETERIZATIONS
    )
    if unpenalised is None and small and peak.converged[0]:
        # Profiles go on to where still fewer rows have any curvature.
        problem, peak = solve_with_restarts(*reparameterize(problem, peak.coefficients), _run)
    if not peak.converged[0]:
        raise_not_converged()
    for _ in range(_MAX_MODES):
        if (start := _higher_mode(problem.blocks, peak)) is None:
            break
        refitted, higher = solve_with_restarts(*reparameterize(problem, start), _run)
        if not higher.converged[0]:
            break
        problem, peak = refitted, higher
    return problem, peak


@one_blas_thread()
def _higher_mode(blocks: Stream[BinomialBlock], peak: OptimizeResult) -> Floats | None:
    """A point above `peak`, if restarts find one. Only small data are searched.

    The penalty acts as half an event and half a non-event for each unit of leverage. Where single
    rows have much leverage, a different set of rows can take it over and make another mode.
    """
    if not isinstance(blocks, SingleChunk):
        return None
    block, width = blocks.part, peak.coefficients.shape[1]
    count = min(int(_RESTART_WORK / (len(block) * (width**2 + 50))), _MAX_RESTARTS)
    if count < len(_RESTART_SCALES):
        return None
    p, q = event_probabilities(block.log_odds(peak.coefficients))
    if (p * q * block.quadratic_forms(peak.inverse_information)).max() < _HIGH_LEVERAGE:
        return None
    variances, axes = np.linalg.eigh(peak.inverse_information[0])
    draws = np.random.default_rng(0).normal(size=(count, width))
    draws[: len(_RESTART_SCALES)] = 0
    nearby = peak.coefficients + (draws * np.sqrt(np.abs(variances))) @ axes.T
    starts = np.resize(_RESTART_SCALES, (count, 1)) * nearby
    with np.errstate(all="ignore"):  # A far start may have no information, and is then dropped.
        found = newton(
            firth_objective(SingleChunk(block.densified())),
            starts,
            step_tolerance(1e-3),
            most_steps=30,
        )
    best = np.argmax(np.nan_to_num(found.value, nan=-np.inf))
    return found.coefficients[[best]] if found.value[best] > peak.value[0] + 1e-5 else None


def _maximise(
    problem: LikelihoodProblem, unpenalised: Floats | None
) -> tuple[LikelihoodProblem, OptimizeResult]:
    if problem.pilot_sample is not None:
        if unpenalised is not None:
            return solve_with_restarts(problem, unpenalised, _run)
        reached, peak = solve_with_restarts(
            problem, _pilot_estimate(problem, problem.pilot_sample), _run, rounds=2
        )
        # One row by the boundary, weighted for many, can put the sample's peak far beyond the
        # true one, from where the way back is slower than the way up.
        if peak.converged[0]:
            return reached, peak
    return solve_with_restarts(problem, problem.start[np.newaxis], _run)


def _pilot_estimate(problem: LikelihoodProblem, sample: BinomialBlock) -> Floats:
    """The sample's own peak: its weights make up all the rows, so the penalty counts as it will."""
    start = pilot_estimate(problem)[0]
    peak = newton(
        firth_objective(split_for_threads(sample)), start, step_tolerance(0.05), most_steps=40
    )
    return peak.coefficients if peak.converged[0] else start


def _run(problem: LikelihoodProblem, start: Floats) -> OptimizeResult:
    settled = step_tolerance(1e-8)
    return newton(firth_objective(problem.blocks), start, settled, most_steps=STEPS_PER_RESTART)


def flic_intercept_shift(
    blocks: Stream[BinomialBlock], coefficients: Floats
) -> tuple[float, float]:
    """What to add to the intercept so that the mean prediction is the event rate (Puhr 2017).

    The log-likelihood there comes second.
    """
    with blocks.map(partial(_intercept_only, coefficients[np.newaxis])).cached() as shifted:
        peak = newton(likelihood_objective(shifted), np.zeros((1, 1)), step_tolerance(1e-8))
    return (
        (peak.coefficients.item(), peak.value.item())
        if peak.converged[0]
        else raise_not_converged()
    )


def _intercept_only(coefficients: Floats, block: BinomialBlock) -> BinomialBlock:
    return BinomialBlock(
        np.ones((1, len(block))), block.yes, block.no, offset=block.log_odds(coefficients)[0]
    )


def _firth_iterate(blocks: Stream[BinomialBlock], coefficients: Floats, _fits: Array) -> Iterate:
    if isinstance(blocks, SingleChunk):  # One block's probabilities serve both passes.
        known = tail_probabilities(coefficients, blocks.part)
        sums = sums_from_tails(known, True, blocks.part)
    else:
        known, sums = None, likelihood_sums(blocks, coefficients)
    assert sums.information is not None
    inverse = invert(sums.information)
    pull = blocks.fold(partial(_penalty_gradient, coefficients, known, inverse))
    value = sums.loglik + log_determinants(sums.information) / 2
    return Iterate(value, sums.gradient + pull, inverse, sums.max_loss, exact=False)


def _penalty_gradient(
    coefficients: Floats, known: TailProbabilities | None, inverse: Floats, block: BinomialBlock
) -> Floats:
    """X' (h (1/2 - p)), where h is each row's leverage."""
    rows = known or tail_probabilities(coefficients, block)
    pulls = block.quadratic_forms(inverse)
    pulls *= rows.minority_probability
    pulls /= rows.inverse_majority_probability
    pulls *= 0.5 - rows.minority_probability
    pulls *= block.totals * block.sides
    return block.rmatvec(pulls)
