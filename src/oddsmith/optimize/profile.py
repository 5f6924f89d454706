"""The profile likelihood: the maximum with a contrast of the coefficients fixed at a value.

`optimum` is the unconstrained maximum of `objective`. Contrasts are the rows of a matrix, and are
profiled as one batch. If `multimodal`, as Firth's penalised likelihood can be, doubtful results are
checked from several starts.
"""

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.threads import one_blas_thread
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import (
    Iterate,
    Objective,
    OptimizeResult,
    StoppingRule,
    batched_matvec,
    newton,
    project_onto_constraints,
    step_tolerance,
)

_VENZON_MOOLGAVKAR_STEPS = 8
_MAX_BRACKET_STEPS = 100
_MAX_FAILURES = 12
# For one bound, which usually takes under fifty. Far out, a separated fit's information can vanish.
_MAX_EVALUATIONS = 3_000
_SKEWED = 0.25  # A bound this far from Wald's, in half-widths, may hide a second mode.
_START_SCALES = (0.0, 0.5, 1.5, 2.0, 3.0, 5.0)  # Multiples of the estimates to restart from.
_MAX_BOUNDS_AS_STARTS = 12
_MODE_TOLERANCE = 1e-6  # The gain in log-likelihood that counts as a higher mode.
_CONSTRAINED_TOLERANCE = 1e-5  # The Newton decrement at which a constrained fit stops.


@one_blas_thread()
def profile_bounds(
    objective: Objective,
    optimum: OptimizeResult,
    contrasts: Floats,
    z: float | Floats,
    multimodal: bool,
) -> tuple[Floats, Floats]:
    """The lower and upper values at which the profile has fallen by z^2 / 2; NaN if not found.

    `z` is one for all the contrasts, or one for each.
    """
    signed = np.concatenate([-contrasts, contrasts])
    z, evaluations = np.resize(z, len(signed)), np.zeros(len(signed), int)
    directions = signed @ optimum.inverse_information[0]
    std_errors = np.sqrt(np.vecdot(signed, directions))
    target = float(optimum.value[0]) - z * z / 2
    solutions, found = _venzon_moolgavkar(
        objective,
        optimum.coefficients + directions * (z / std_errors)[:, np.newaxis],
        signed,
        target,
    )
    if not found.all():
        inside = np.repeat(optimum.coefficients, np.count_nonzero(~found), axis=0)
        solutions[~found], evaluations[~found] = _bracketed_search(
            objective, optimum, signed[~found], inside, z[~found], evaluations[~found]
        )
    widths = np.vecdot(signed, solutions - optimum.coefficients) / (z * std_errors)
    skewed = np.flatnonzero(np.abs(widths - 1) > _SKEWED)
    while multimodal and len(skewed):
        others = solutions[skewed[np.argsort(-widths[skewed])[:_MAX_BOUNDS_AS_STARTS]]]
        seeds = np.concatenate([np.outer(_START_SCALES, optimum.coefficients), others])
        values = np.vecdot(signed, solutions)[skewed, np.newaxis]
        best = _multistart_maximum(objective, optimum, signed[skewed, np.newaxis], values, seeds)
        higher = best.value > target[skewed] + _MODE_TOLERANCE
        if not higher.any():
            break
        skewed = skewed[higher]
        solutions[skewed], evaluations[skewed] = _bracketed_search(
            objective,
            optimum,
            signed[skewed],
            best.coefficients[higher],
            z[skewed],
            evaluations[skewed],
        )
        skewed = skewed[np.isfinite(solutions[skewed, 0])]
    lower, upper = np.split(np.vecdot(signed, solutions), 2)
    return -lower, upper


@one_blas_thread()
def lr_statistic(
    objective: Objective, optimum: OptimizeResult, constraints: Floats, multimodal: bool
) -> Floats:
    """Likelihood-ratio statistics that each set of contrasts in (m, c, k) is 0."""
    zeros = np.zeros(constraints.shape[:2])
    starts = project_onto_constraints(
        np.repeat(optimum.coefficients, len(constraints), axis=0),
        optimum.inverse_information,
        constraints,
        zeros,
    )
    best = _constrained_newton(objective, starts, _has_converged, constraints)
    chi2 = np.where(best.converged, 2 * (optimum.value - best.value), np.nan)
    doubtful = ~best.converged
    if multimodal:
        estimates = constraints @ optimum.coefficients[0]
        wald = np.vecdot(
            estimates,
            batched_matvec(
                invert(constraints @ optimum.inverse_information @ constraints.transpose(0, 2, 1)),
                estimates,
            ),
        )
        doubtful |= np.abs(np.sqrt(np.abs(chi2)) - np.sqrt(wald)) > _SKEWED * np.sqrt(wald) + 0.01
    if doubtful.any():
        seeds = np.outer(_START_SCALES if multimodal else [0], optimum.coefficients)
        again = _multistart_maximum(
            objective, optimum, constraints[doubtful], zeros[doubtful], seeds
        )
        chi2[doubtful] = np.fmin(
            chi2[doubtful], np.where(again.converged, 2 * (optimum.value - again.value), np.nan)
        )
    return np.maximum(chi2, 0)


def _constrained_newton(
    objective: Objective,
    starts: Floats,
    has_converged: StoppingRule,
    constraints: Floats,
    max_steps: int = 200,
) -> OptimizeResult:
    """Constrained Newton. A fit fails if rounding has let its constraints drift."""
    best = newton(objective, starts, has_converged, constraints=constraints, max_steps=max_steps)
    drift = np.abs(batched_matvec(constraints, best.coefficients - starts))
    scale = batched_matvec(np.abs(constraints), np.abs(starts) + np.abs(best.coefficients))
    return best._replace(converged=best.converged & (drift <= 1e-6 * scale + 1e-9).all(axis=1))


def _has_converged(point: Iterate, _step: Floats, decrement: Floats) -> Mask:
    """The maximum's error is about the decrement cubed, or squared with inexact information."""
    return decrement < (3e-3 if point.exact else 3e-4)


def _venzon_moolgavkar(
    objective: Objective, coefficients: Floats, contrasts: Floats, target: Floats
) -> tuple[Floats, Mask]:
    """Solve for the bound and the other coefficients at once (Venzon and Moolgavkar 1988)."""
    found = np.zeros(len(coefficients), bool)
    fits = np.arange(len(coefficients))
    for _ in range(_VENZON_MOOLGAVKAR_STEPS):
        point, constraints = objective(coefficients[fits], fits), contrasts[fits]
        newton_step, directions = (
            batched_matvec(point.inverse_information, point.gradient),
            batched_matvec(point.inverse_information, constraints),
        )
        slack = 2 * (point.value - target[fits]) + np.vecdot(newton_step, point.gradient)
        multiplier = np.sqrt(np.maximum(slack / np.vecdot(constraints, directions), 0))[
            :, np.newaxis
        ]
        step = newton_step + multiplier * directions
        squared = np.vecdot(step, point.gradient + multiplier * constraints)
        coefficients[fits] += step
        # The error in the bound is of the order of the last step's square.
        found[fits] = (np.abs(squared) < 1e-7) & (slack > 0)
        fits = fits[~found[fits] & (squared < 25)]
        if not len(fits):
            break
    return coefficients, found


def _bracketed_search(
    objective: Objective,
    optimum: OptimizeResult,
    contrasts: Floats,
    inside: Floats,
    z: Floats,
    evaluations: Array,
) -> tuple[Floats, Array]:
    """Solve sqrt(likelihood ratio) = z by Newton's method, safeguarded by bisection.

    The search starts from points `inside` the interval, and adds to each bound's `evaluations`.
    """

    def counted(coefficients: Floats, running: Array) -> Iterate:
        evaluations[fits[running]] += 1
        return objective(coefficients, running)

    centre = contrasts @ optimum.coefficients[0]
    std_errors = np.sqrt(np.vecdot(contrasts @ optimum.inverse_information[0], contrasts))
    inside, solutions = inside.copy(), np.full_like(inside, np.nan)
    inverse = np.repeat(optimum.inverse_information, len(inside), axis=0)
    low, high = np.vecdot(contrasts, inside), np.full(len(inside), np.inf)
    trial = low + std_errors / 2
    fits, failures = np.arange(len(inside)), np.zeros(len(inside), int)
    for _ in range(_MAX_BRACKET_STEPS):
        fits = fits[evaluations[fits] < _MAX_EVALUATIONS]
        if not len(fits):
            break
        constraints, value, wanted = contrasts[fits], trial[fits], z[fits]
        starts = project_onto_constraints(
            inside[fits], inverse[fits], constraints[:, np.newaxis], value[:, np.newaxis]
        )
        best = _constrained_newton(
            counted,
            starts,
            step_tolerance(_CONSTRAINED_TOLERANCE),
            constraints[:, np.newaxis],
            max_steps=60,
        )
        with np.errstate(all="ignore"):
            root = np.sqrt(2 * np.maximum(optimum.value - best.value, 0))
            directions = batched_matvec(best.inverse_information, constraints)
            slope = np.vecdot(directions, best.gradient) / np.vecdot(directions, constraints)
            guess = value + (root - wanted) * root / slope
        within, beyond = best.converged & (root < wanted), best.converged & (root >= wanted)
        inside[fits[within]] = best.coefficients[within]
        inverse[fits[within]] = best.inverse_information[within]
        low[fits[within]], high[fits[beyond]] = value[within], value[beyond]
        # A jump between modes closes the bracket without meeting the target.
        done = best.converged & (
            (np.abs(root - wanted) < 2e-8) | (high[fits] - low[fits] < 1e-8 * std_errors[fits])
        )
        solutions[fits[done]] = best.coefficients[done]
        farthest = np.minimum(
            np.where(best.converged, high[fits], value),
            2 * low[fits] - centre[fits] + 2 * std_errors[fits],
        )
        bracketed = best.converged & (guess > low[fits]) & (guess < farthest)
        trial[fits] = np.where(bracketed, guess, (low[fits] + farthest) / 2)
        failures[fits] += ~best.converged
        fits = fits[~done & (failures[fits] < _MAX_FAILURES)]
    return solutions, evaluations


def _multistart_maximum(
    objective: Objective, optimum: OptimizeResult, contrasts: Floats, values: Floats, seeds: Floats
) -> OptimizeResult:
    """For each set of contrasts (m, c, k) fixed at its values, the best maximum from `seeds`."""
    constraints, wanted = (
        np.repeat(contrasts, len(seeds), axis=0),
        np.repeat(values, len(seeds), axis=0),
    )
    starts = project_onto_constraints(
        np.tile(seeds, (len(contrasts), 1)), optimum.inverse_information, constraints, wanted
    )
    found = _constrained_newton(
        objective, starts, step_tolerance(_CONSTRAINED_TOLERANCE), constraints, max_steps=80
    )
    maxima = np.where(found.converged, found.value, -np.inf).reshape(len(contrasts), len(seeds))
    best = maxima.argmax(axis=1) + len(seeds) * np.arange(len(contrasts))
    return OptimizeResult(
        found.coefficients[best], maxima.max(axis=1), *(each[best] for each in found[2:])
    )
