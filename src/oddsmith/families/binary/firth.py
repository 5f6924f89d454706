"""Firth's (1993) penalised likelihood, loglik + log det(information) / 2.

Its maximum is finite even under separation, but need not be its only mode.
"""

from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk, Stream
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

_TOLERANCE, _PILOT_TOLERANCE = 1e-8, 0.05  # Newton decrements.
_MAX_COLUMNS_TO_REPARAMETERIZE = 60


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
    return problem, optimum


def fit_firth_from(
    problem: LikelihoodProblem, start: Floats
) -> tuple[LikelihoodProblem, OptimizeResult]:
    """As `fit_firth`, for the mode that lies uphill of `start`."""
    return solve_with_restarts(*reparameterize(problem, start), _run)


def max_leverage(optimum: OptimizeResult, block: BinomialBlock) -> float:
    """Of any one observation."""
    p, q = event_probabilities(block.log_odds(optimum.coefficients))
    return float((p * q * block.quadratic_forms(optimum.inverse_information)).max(initial=0))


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
    rows = tails or minority_probabilities(coefficients, block)
    return leverage_gradient(block.quadratic_forms(inverse), rows, block)


def leverage_gradient(forms: Floats, rows: MinorityProbabilities, block: BinomialBlock) -> Floats:
    """X' (h (1/2 - p)), where the leverage h is w x' I^-1 x. It overwrites those `forms`."""
    forms *= rows.minority_probability
    forms /= rows.inverse_majority_probability
    forms *= 0.5 - rows.minority_probability
    forms *= block.totals * block.minority_signs
    return block.rmatvec(forms)
