"""Profile likelihood: the best fit with one contrast of the coefficients held at a value.

`peak` is one fit's maximum of `objective`. The contrasts are rows of a matrix, and run as a batch.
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

_QUICK_STEPS = 8
_MAX_FAILURES = 12
# For one limit, which usually takes under fifty. Far out, a separated fit's curvature can vanish.
_MAX_EVALUATIONS = 3_000
_SKEWED = 0.25  # A limit this far from Wald's, in half-widths, may hide a second peak.
_RAYS = (0.0, 0.5, 1.5, 2.0, 3.0, 5.0)


@one_blas_thread()
def profile_bounds(
    objective: Objective,
    peak: OptimizeResult,
    contrasts: Floats,
    z: float | Floats,
    several_peaks: bool,
) -> tuple[Floats, Floats]:
    """The lower and upper values at which the profile has fallen by z^2 / 2; NaN if not found.

    `z` is one for all the contrasts, or one for each.
    """
    both = np.concatenate([-contrasts, contrasts])
    z, spent = np.resize(z, len(both)), np.zeros(len(both), int)
    along = both @ peak.inverse_information[0]
    errors = np.sqrt(np.vecdot(both, along))
    target = float(peak.value[0]) - z * z / 2
    ends, found = _venzon_moolgavkar(
        objective, peak.coefficients + along * (z / errors)[:, np.newaxis], both, target
    )
    if not found.all():
        inside = np.repeat(peak.coefficients, np.count_nonzero(~found), axis=0)
        ends[~found], spent[~found] = _bracketed_search(
            objective, peak, both[~found], inside, z[~found], spent[~found]
        )
    widths = np.vecdot(both, ends - peak.coefficients) / (z * errors)
    skewed = np.flatnonzero(np.abs(widths - 1) > _SKEWED)
    while several_peaks and len(skewed):
        others = ends[skewed[np.argsort(-widths[skewed])[:12]]]
        seeds = np.concatenate([np.outer(_RAYS, peak.coefficients), others])
        values = np.vecdot(both, ends)[skewed, np.newaxis]
        best = _constrained_maximum(objective, peak, both[skewed, np.newaxis], values, seeds)
        higher = best.value > target[skewed] + 1e-6
        if not higher.any():
            break
        skewed = skewed[higher]
        ends[skewed], spent[skewed] = _bracketed_search(
            objective, peak, both[skewed], best.coefficients[higher], z[skewed], spent[skewed]
        )
        skewed = skewed[np.isfinite(ends[skewed, 0])]
    lower, upper = np.split(np.vecdot(both, ends), 2)
    return -lower, upper


@one_blas_thread()
def lr_statistic(
    objective: Objective, peak: OptimizeResult, held: Floats, several_peaks: bool
) -> Floats:
    """Likelihood-ratio statistics that each set of contrasts in `held` (m, c, k) is 0."""
    zeros = np.zeros(held.shape[:2])
    starts = project_onto_constraints(
        np.repeat(peak.coefficients, len(held), axis=0), peak.inverse_information, held, zeros
    )
    best = _constrained(objective, starts, _has_converged, held)
    chi2 = np.where(best.converged, 2 * (peak.value - best.value), np.nan)
    doubtful = ~best.converged
    if several_peaks:
        sizes = held @ peak.coefficients[0]
        wald = np.vecdot(
            sizes,
            batched_matvec(
                invert(held @ peak.inverse_information @ held.transpose(0, 2, 1)), sizes
            ),
        )
        doubtful |= np.abs(np.sqrt(np.abs(chi2)) - np.sqrt(wald)) > _SKEWED * np.sqrt(wald) + 0.01
    if doubtful.any():
        seeds = np.outer(_RAYS if several_peaks else [0], peak.coefficients)
        again = _constrained_maximum(objective, peak, held[doubtful], zeros[doubtful], seeds)
        chi2[doubtful] = np.fmin(
            chi2[doubtful], np.where(again.converged, 2 * (peak.value - again.value), np.nan)
        )
    return np.maximum(chi2, 0)


def _constrained(
    objective: Objective, starts: Floats, settled: StoppingRule, held: Floats, most_steps: int = 200
) -> OptimizeResult:
    """Where the information all but vanishes, rounding can lose a constraint. Such a fit fails."""
    best = newton(objective, starts, settled, held=held, most_steps=most_steps)
    drift = np.abs(batched_matvec(held, best.coefficients - starts))
    scale = batched_matvec(np.abs(held), np.abs(starts) + np.abs(best.coefficients))
    return best._replace(converged=best.converged & (drift <= 1e-6 * scale + 1e-9).all(axis=1))


def _has_converged(point: Iterate, _step: Floats, length: Floats) -> Mask:
    """The height is off by about the last step's cube; by its square on inexact curvature."""
    return length < (3e-3 if point.exact else 3e-4)


def _venzon_moolgavkar(
    objective: Objective, at: Floats, contrasts: Floats, target: Floats
) -> tuple[Floats, Mask]:
    """Solve for the limit and the other coefficients at once (Venzon and Moolgavkar 1988)."""
    found = np.zeros(len(at), bool)
    fits = np.arange(len(at))
    for _ in range(_QUICK_STEPS):
        point, held = objective(at[fits], fits), contrasts[fits]
        climb, along = (
            batched_matvec(point.inverse_information, point.gradient),
            batched_matvec(point.inverse_information, held),
        )
        room = 2 * (point.value - target[fits]) + np.vecdot(climb, point.gradient)
        push = np.sqrt(np.maximum(room / np.vecdot(held, along), 0))[:, np.newaxis]
        step = climb + push * along
        squared = np.vecdot(step, point.gradient + push * held)
        at[fits] += step
        # The error in the limit is of the order of the last step's square.
        found[fits] = (np.abs(squared) < 1e-7) & (room > 0)
        fits = fits[~found[fits] & (squared < 25)]
        if not len(fits):
            break
    return at, found


def _bracketed_search(
    objective: Objective,
    peak: OptimizeResult,
    contrasts: Floats,
    inside: Floats,
    z: Floats,
    spent: Array,
) -> tuple[Floats, Array]:
    """Walk out from points inside the limits: bracketed Newton on the root of the fall.

    Each limit's evaluations are added to those that it has `spent`.
    """

    def counted(coefficients: Floats, running: Array) -> Iterate:
        spent[fits[running]] += 1
        return objective(coefficients, running)

    centre = contrasts @ peak.coefficients[0]
    errors = np.sqrt(np.vecdot(contrasts @ peak.inverse_information[0], contrasts))
    inside, ends = inside.copy(), np.full_like(inside, np.nan)
    inverse = np.repeat(peak.inverse_information, len(inside), axis=0)
    low, high = np.vecdot(contrasts, inside), np.full(len(inside), np.inf)
    trial = low + errors / 2
    fits, failures = np.arange(len(inside)), np.zeros(len(inside), int)
    for _ in range(100):
        fits = fits[spent[fits] < _MAX_EVALUATIONS]
        if not len(fits):
            break
        held, value, wanted = contrasts[fits], trial[fits], z[fits]
        starts = project_onto_constraints(
            inside[fits], inverse[fits], held[:, np.newaxis], value[:, np.newaxis]
        )
        best = _constrained(
            counted, starts, step_tolerance(1e-5), held[:, np.newaxis], most_steps=60
        )
        with np.errstate(all="ignore"):
            root = np.sqrt(2 * np.maximum(peak.value - best.value, 0))
            along = batched_matvec(best.inverse_information, held)
            slope = np.vecdot(along, best.gradient) / np.vecdot(along, held)
            guess = value + (root - wanted) * root / slope
        within_limit, beyond = best.converged & (root < wanted), best.converged & (root >= wanted)
        inside[fits[within_limit]] = best.coefficients[within_limit]
        inverse[fits[within_limit]] = best.inverse_information[within_limit]
        low[fits[within_limit]], high[fits[beyond]] = value[within_limit], value[beyond]
        # A jump between peaks closes the bracket without meeting the target.
        done = best.converged & (
            (np.abs(root - wanted) < 2e-8) | (high[fits] - low[fits] < 1e-8 * errors[fits])
        )
        ends[fits[done]] = best.coefficients[done]
        farthest = np.minimum(
            np.where(best.converged, high[fits], value),
            2 * low[fits] - centre[fits] + 2 * errors[fits],
        )
        sensible = best.converged & (guess > low[fits]) & (guess < farthest)
        trial[fits] = np.where(sensible, guess, (low[fits] + farthest) / 2)
        failures[fits] += ~best.converged
        fits = fits[~done & (failures[fits] < _MAX_FAILURES)]
    return ends, spent


def _constrained_maximum(
    objective: Objective, peak: OptimizeResult, contrasts: Floats, values: Floats, seeds: Floats
) -> OptimizeResult:
    """For each set of contrasts (m, c, k) held at its values, the best of several climbs."""
    held, wanted = np.repeat(contrasts, len(seeds), axis=0), np.repeat(values, len(seeds), axis=0)
    starts = project_onto_constraints(
        np.tile(seeds, (len(contrasts), 1)), peak.inverse_information, held, wanted
    )
    found = _constrained(objective, starts, step_tolerance(1e-5), held, most_steps=80)
    heights = np.where(found.converged, found.value, -np.inf).reshape(len(contrasts), len(seeds))
    best = heights.argmax(axis=1) + len(seeds) * np.arange(len(contrasts))
    return OptimizeResult(
        found.coefficients[best], heights.max(axis=1), *(each[best] for each in found[2:])
    )
