"""The profile likelihood: the maximum with a contrast of the coefficients fixed at a value.

`optimum` is the unconstrained maximum of `objective`. Contrasts are the rows of a matrix, and are
profiled as one batch. A `RecordedObjective` may have several modes. Its interval then spans every
point that any search has found above the cutoff, and its test agrees with that interval.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.threads import one_blas_thread
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.modes import MODE_TOLERANCE, RecordedObjective
from oddsmith.optimize.newton import (
    Iterate,
    Objective,
    OptimizeResult,
    StoppingRule,
    batched_matvec,
    newton,
    project_onto_constraints,
)

_VENZON_MOOLGAVKAR_STEPS = 8
_MAX_BRACKET_STEPS = 100
_MAX_FAILURES = 12
# For one bound, which usually takes under fifty. Far out, a separated fit's information can vanish.
_MAX_EVALUATIONS = 3_000
_SKEWED = 0.25  # A bound this far from Wald's, in half-widths, may hide a second mode.
_START_SCALES = (0.0, 0.5, 1.5, 2.0, 3.0, 5.0)  # Multiples of the estimates to restart from.
_MAX_BOUNDS_AS_STARTS = 12
_CONSTRAINED_TOLERANCE = 1e-5  # The Newton decrement at which a constrained fit stops.
# Away from the cutoff, a fit stops once its next gain is this share of its distance from it.
_BRACKET_SHARE, _SCREENING_SHARE = 1e-3, 1e-2


class Profiles(NamedTuple):
    lower: Floats
    upper: Floats
    chi2: Floats


@one_blas_thread()
def profile_contrasts(
    objective: Objective, optimum: OptimizeResult, contrasts: Floats, z: float | Floats
) -> Profiles:
    """Each contrast's `profile_bounds`, and its likelihood-ratio statistic against 0."""
    chi2 = lr_statistic(objective, optimum, contrasts[:, np.newaxis])
    lower, upper = profile_bounds(objective, optimum, contrasts, z)
    if isinstance(objective, RecordedObjective):
        chi2 = _with_points_beyond_zero(objective, optimum, contrasts, chi2)
    return Profiles(lower, upper, chi2)


@one_blas_thread()
@np.errstate(all="ignore")  # A far trial may have no information, and is then dropped.
def profile_bounds(
    objective: Objective, optimum: OptimizeResult, contrasts: Floats, z: float | Floats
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
    recorded = objective if isinstance(objective, RecordedObjective) else None
    inside = np.repeat(optimum.coefficients, len(signed), axis=0)
    pending, unchecked = ~found, np.ones(len(signed), bool)
    while True:
        if pending.any():
            if recorded:
                inside = recorded.farthest(signed, target + MODE_TOLERANCE)
            solutions[pending], evaluations[pending] = _bracketed_search(
                objective, optimum, *(x[pending] for x in (signed, inside, z, evaluations))
            )
            unchecked |= pending
        if recorded is None or recorded.above(optimum) is not None:
            break  # The limits around a lower mode are not worth refining.
        bounds = np.vecdot(signed, solutions)
        widths = (bounds - signed @ optimum.coefficients[0]) / (z * std_errors)
        skewed = np.flatnonzero(np.abs(widths - 1) > _SKEWED)
        if recorded.multistart and len(checked := skewed[unchecked[skewed]]):
            others = solutions[skewed[np.argsort(-widths[skewed])[:_MAX_BOUNDS_AS_STARTS]]]
            _multistart_maximum(
                objective,
                optimum,
                signed[checked, np.newaxis],
                (bounds + 1e-4 * std_errors)[checked, np.newaxis],
                np.concatenate([np.outer(_START_SCALES, optimum.coefficients), others]),
                _settled(target, _SCREENING_SHARE, 1e-3),
            )
        unchecked[:] = False
        reach = np.vecdot(signed, recorded.farthest(signed, target + MODE_TOLERANCE))
        if not (pending := reach > bounds + 1e-6 * std_errors).any():
            break
    lower, upper = np.split(np.vecdot(signed, solutions), 2)
    return -lower, upper


@one_blas_thread()
@np.errstate(all="ignore")
def lr_statistic(objective: Objective, optimum: OptimizeResult, constraints: Floats) -> Floats:
    """Likelihood-ratio statistics that each set of contrasts in (m, c, k) is 0.

    One is NaN if no maximum is found there, or if that is above `optimum`.
    """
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
    multistart = isinstance(objective, RecordedObjective) and objective.multistart
    if multistart:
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
        seeds = np.outer(_START_SCALES if multistart else [0], optimum.coefficients)
        again = _multistart_maximum(
            objective, optimum, constraints[doubtful], zeros[doubtful], seeds, _has_converged
        )
        again[np.isinf(again)] = np.nan
        chi2[doubtful] = np.fmin(chi2[doubtful], 2 * (optimum.value - again))
    if not isinstance(objective, RecordedObjective):
        return np.maximum(chi2, 0)
    if constraints.shape[1] == 1:
        return _with_points_beyond_zero(objective, optimum, constraints[:, 0], chi2)
    return _unless_negative(chi2)


def _with_points_beyond_zero(
    objective: RecordedObjective, optimum: OptimizeResult, contrasts: Floats, chi2: Floats
) -> Floats:
    """An interval that reaches a mode on the far side of 0 holds 0, so the test must keep 0 too."""
    away = -np.sign(contrasts @ optimum.coefficients.T) * contrasts
    std_errors = np.sqrt(np.vecdot(contrasts @ optimum.inverse_information[0], contrasts))
    heights = objective.highest(away, -1e-9 * std_errors).values
    return _unless_negative(np.minimum(chi2, 2 * (optimum.value - heights)))


def _unless_negative(chi2: Floats) -> Floats:
    return np.where(chi2 < -1e-3, np.nan, np.maximum(chi2, 0))


def _settled(targets: Floats, share: float, tolerance: float) -> StoppingRule:
    """Stop as soon as it is clear on which side of each of `targets` the maximum lies."""
    distinct = np.unique(targets)[:, np.newaxis]
    return lambda point, _step, decrement: (
        decrement**2 < share * np.abs(point.value - distinct).min(axis=0) + tolerance**2
    )


def _constrained_newton(
    objective: Objective,
    starts: Floats,
    has_converged: StoppingRule,
    constraints: Floats,
    max_steps: int = 200,
) -> OptimizeResult:
    """Constrained Newton. A fit fails if rounding has let its constraints drift."""
    best = newton(
        objective,
        starts,
        has_converged,
        constraints=constraints,
        max_steps=max_steps,
        max_secant_decrement=np.inf if isinstance(objective, RecordedObjective) else 1.0,
    )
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
    inverse = objective(inside, np.arange(len(inside))).inverse_information.copy()
    low, high = np.vecdot(contrasts, inside), np.full(len(inside), np.inf)
    multimodal = isinstance(objective, RecordedObjective)
    trial = low + std_errors / 2 * (low < centre + 1e-6 * std_errors)  # Else climb there first.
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
            _settled(
                optimum.value - z * z / 2, _BRACKET_SHARE * multimodal, _CONSTRAINED_TOLERANCE
            ),
            constraints[:, np.newaxis],
            max_steps=60,
        )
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
        if multimodal:  # The fit that closed the bracket may have been on a lower mode.
            again = fits[within & (guess > high[fits]) & (high[fits] < np.inf)]
            trial[again], high[again] = high[again], np.inf
        failures[fits] += ~best.converged
        fits = fits[~done & (failures[fits] < _MAX_FAILURES)]
    return solutions, evaluations


def _multistart_maximum(
    objective: Objective,
    optimum: OptimizeResult,
    contrasts: Floats,
    values: Floats,
    seeds: Floats,
    has_converged: StoppingRule,
) -> Floats:
    """For each set of contrasts (m, c, k) fixed at its values, the best value from `seeds`."""
    constraints, wanted = (
        np.repeat(contrasts, len(seeds), axis=0),
        np.repeat(values, len(seeds), axis=0),
    )
    starts = project_onto_constraints(
        np.tile(seeds, (len(contrasts), 1)), optimum.inverse_information, constraints, wanted
    )
    found = _constrained_newton(objective, starts, has_converged, constraints, max_steps=80)
    maxima = np.where(found.converged, found.value, -np.inf).reshape(len(contrasts), len(seeds))
    return np.asarray(maxima.max(axis=1))
