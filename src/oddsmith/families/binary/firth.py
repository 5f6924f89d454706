"""Firth's (1993) penalised likelihood, loglik + log det(information) / 2.

Its maximum is finite even under separation, but need not be its only mode.
"""

from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.accelerated_newton import pilot_estimate
from oddsmith.families.binary.likelihood import (
    MinorityProbabilities,
    event_probabilities,
    likelihood_sums,
    minority_probabilities,
    sums_from_minority,
)
from oddsmith.families.binary.objectives import exact_iterate, split_for_threads
from oddsmith.families.binary.problem import (
    STEPS_PER_RESTART,
    LikelihoodProblem,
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

_TOLERANCE, _RESTART_TOLERANCE, _PILOT_TOLERANCE = 1e-8, 1e-3, 0.05  # Newton decrements.
_MAX_COLUMNS_TO_REPARAMETERIZE = 60
_HIGH_LEVERAGE = 0.1  # If no row has this much, other modes are not looked for.
_MODE_TOLERANCE = 1e-5  # The gain in penalised log-likelihood that counts as a higher mode.
_RESTART_SCALES = (2.0, 4.0, 8.0, 0.5, 1.0, 16.0)
_MAX_RESTARTS = 60
_MAX_MODES = 5
_RESTART_WORK = 1e7  # Restarts x rows x columns^2.


def firth_objective(blocks: Stream[BinomialBlock]) -> Objective:
    return partial(_firth_iterate, blocks)


def fit_firth(
    problem: LikelihoodProblem, unpenalised: Floats | None
) -> tuple[LikelihoodProblem, OptimizeResult]:
    """The problem in the basis that the fit ended in, and the penalised maximum.

    `unpenalised` is the ordinary maximum, where there is one: a close start on large data.
    """
    problem, optimum = _maximise(problem, unpenalised)
    small = (
        isinstance(problem.blocks, SingleChunk)
        and len(problem.start) <= _MAX_COLUMNS_TO_REPARAMETERIZE
    )
    if unpenalised is None and small and optimum.converged[0]:
        # Profiles go further out, where conditioning is worse, so choose the basis here.
        problem, optimum = solve_with_restarts(*reparameterize(problem, optimum.coefficients), _run)
    if not optimum.converged[0]:
        raise_not_converged()
    for _ in range(_MAX_MODES):
        if (start := _higher_mode(problem.blocks, optimum)) is None:
            break
        refitted, higher = solve_with_restarts(*reparameterize(problem, start), _run)
        if not higher.converged[0]:
            break
        problem, optimum = refitted, higher
    return problem, optimum


@one_blas_thread()
def _higher_mode(blocks: Stream[BinomialBlock], optimum: OptimizeResult) -> Floats | None:
    """A point above `optimum`, if restarts find one. Only small data are searched.

    The penalty acts as half an event and half a non-event for each unit of leverage. Where single
    rows have much leverage, a different set of rows can take it over and make another mode.
    """
    if not isinstance(blocks, SingleChunk):
        return None
    block, width = blocks.part, optimum.coefficients.shape[1]
    count = min(int(_RESTART_WORK / (len(block) * (width**2 + 50))), _MAX_RESTARTS)
    if count < len(_RESTART_SCALES):
        return None
    p, q = event_probabilities(block.log_odds(optimum.coefficients))
    if (p * q * block.quadratic_forms(optimum.inverse_information)).max() < _HIGH_LEVERAGE:
        return None
    variances, axes = np.linalg.eigh(optimum.inverse_information[0])
    draws = np.random.default_rng(0).normal(size=(count, width))
    draws[: len(_RESTART_SCALES)] = 0
    nearby = optimum.coefficients + (draws * np.sqrt(np.abs(variances))) @ axes.T
    starts = np.resize(_RESTART_SCALES, (count, 1)) * nearby
    with np.errstate(all="ignore"):  # A far start may have no information, and is then dropped.
        found = newton(
            firth_objective(SingleChunk(block.densified())),
            starts,
            step_tolerance(_RESTART_TOLERANCE),
            max_steps=30,
        )
    best = np.argmax(np.nan_to_num(found.value, nan=-np.inf))
    return (
        found.coefficients[[best]]
        if found.value[best] > optimum.value[0] + _MODE_TOLERANCE
        else None
    )


def _maximise(
    problem: LikelihoodProblem, unpenalised: Floats | None
) -> tuple[LikelihoodProblem, OptimizeResult]:
    if problem.pilot_sample is not None:
        if unpenalised is not None:
            return solve_with_restarts(problem, unpenalised, _run)
        solved, optimum = solve_with_restarts(
            problem, _pilot_estimate(problem, problem.pilot_sample), _run, rounds=2
        )
        # One heavily weighted row by the boundary can put the sample's maximum far beyond the true
        # one. Starting again is then quicker than coming back.
        if optimum.converged[0]:
            return solved, optimum
    return solve_with_restarts(problem, problem.start[np.newaxis], _run)


def _pilot_estimate(problem: LikelihoodProblem, sample: BinomialBlock) -> Floats:
    """The sample's Firth estimates. It is weighted up to all the rows, so the penalty is too."""
    start = pilot_estimate(problem)[0]
    optimum = newton(
        firth_objective(split_for_threads(sample)),
        start,
        step_tolerance(_PILOT_TOLERANCE),
        max_steps=40,
    )
    return optimum.coefficients if optimum.converged[0] else start


def _run(problem: LikelihoodProblem, start: Floats) -> OptimizeResult:
    has_converged = step_tolerance(_TOLERANCE)
    return newton(
        firth_objective(problem.blocks), start, has_converged, max_steps=STEPS_PER_RESTART
    )


def flic_intercept_shift(
    blocks: Stream[BinomialBlock], coefficients: Floats
) -> tuple[float, float]:
    """What to add to the intercept so that the mean prediction is the event rate (Puhr 2017).

    Also returns the log-likelihood with that intercept.
    """
    with blocks.map(partial(_intercept_only, coefficients[np.newaxis])).cached() as shifted:
        optimum = newton(
            partial(exact_iterate, shifted), np.zeros((1, 1)), step_tolerance(_TOLERANCE)
        )
    if not optimum.converged[0]:
        raise_not_converged()
    return optimum.coefficients.item(), optimum.value.item()


def _intercept_only(coefficients: Floats, block: BinomialBlock) -> BinomialBlock:
    return BinomialBlock(
        np.ones((1, len(block))), block.yes, block.no, offset=block.log_odds(coefficients)[0]
    )


def _firth_iterate(blocks: Stream[BinomialBlock], coefficients: Floats, _fits: Array) -> Iterate:
    if isinstance(blocks, SingleChunk):  # One block's probabilities serve both passes.
        tails = minority_probabilities(coefficients, blocks.part)
        sums = sums_from_minority(tails, True, blocks.part)
    else:
        tails, sums = None, likelihood_sums(blocks, coefficients)
    assert sums.information is not None
    inverse = invert(sums.information)
    penalty_gradient = blocks.fold(partial(_penalty_gradient, coefficients, tails, inverse))
    value = sums.loglik + log_determinants(sums.information) / 2
    return Iterate(value, sums.gradient + penalty_gradient, inverse, sums.max_loss, exact=False)


def _penalty_gradient(
    coefficients: Floats, tails: MinorityProbabilities | None, inverse: Floats, block: BinomialBlock
) -> Floats:
    """X' (h (1/2 - p)), where h is each row's leverage."""
    rows = tails or minority_probabilities(coefficients, block)
    adjustments = block.quadratic_forms(inverse)
    adjustments *= rows.minority_probability
    adjustments /= rows.inverse_majority_probability
    adjustments *= 0.5 - rows.minority_probability
    adjustments *= block.totals * block.minority_signs
    return block.rmatvec(adjustments)
