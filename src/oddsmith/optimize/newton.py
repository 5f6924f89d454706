"""Newton's method with step halving, for any likelihood and for m fits at once.

With gradient g and information I (minus the Hessian), the step is I^-1 g. Its length in standard
errors is the Newton decrement, sqrt(g' I^-1 g).
"""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.optimize.linalg import invert

_MAX_HALVINGS = 25
_LBFGS_MEMORY = 6
ARMIJO_SHARE = 0.01  # The share of its predicted gain that a step must achieve.


class Iterate(NamedTuple):
    """An objective, evaluated at one parameter vector for each fit.

    Unless `exact`, `inverse_information` only approximates the inverse of minus its Hessian.
    """

    value: Floats
    gradient: Floats
    inverse_information: Floats
    max_loss: Floats
    exact: bool = True

    def take(self, fits: Array) -> "Iterate":
        return Iterate(
            self.value[fits],
            self.gradient[fits],
            self.inverse_information[fits],
            self.max_loss[fits],
            self.exact,
        )


class OptimizeResult(NamedTuple):
    """Each fit's maximum if it has `converged`, and otherwise its last iterate."""

    coefficients: Floats
    value: Floats
    gradient: Floats
    inverse_information: Floats
    converged: Mask


# Takes the coefficients of the fits that are still running, and those fits' indices.
Objective = Callable[[Floats, Array], Iterate]
# Takes an iterate, the Newton step from it and the Newton decrement.
StoppingRule = Callable[[Iterate, Floats, Floats], Mask]
_Secant = tuple[Floats, Floats, Floats]  # The s, y and rho of L-BFGS.


def step_tolerance(tolerance: float) -> StoppingRule:
    return lambda _point, _step, decrement: decrement < tolerance


def newton(
    objective: Objective,
    start: Floats,
    has_converged: StoppingRule,
    *,
    constraints: Floats | None = None,
    max_steps: int = 200,
    max_secant_decrement: float = 1.0,
    initial: Iterate | None = None,
) -> OptimizeResult:
    """Maximise from each row of `start`, keeping `constraints` (m, c, k) times it constant.

    An inexact information is corrected as in L-BFGS (Nocedal 1980), from the last few steps whose
    decrement is below `max_secant_decrement`. `initial` is the objective at `start`, if known.
    """
    fits: Array = np.arange(len(start))
    coefficients = start
    point = initial or objective(coefficients, fits)
    result: OptimizeResult | None = None
    secants: list[_Secant] = []
    for remaining in reversed(range(max_steps)):
        step = _search_direction(point, constraints, secants)
        gain = np.vecdot(step, point.gradient)
        decrement = np.sqrt(np.abs(gain))
        done = has_converged(point, step, decrement)
        ended = done | ~(decrement < np.inf) if remaining else np.ones_like(done)
        if count := np.count_nonzero(ended):
            end = np.where(done[:, np.newaxis], coefficients + step, coefficients)
            value = point.value + np.where(done, gain / 2, 0)
            current = OptimizeResult(end, value, point.gradient, point.inverse_information, done)
            if result is None:  # No fit has ended before, so this has a row for each.
                result = OptimizeResult._make(each.copy() for each in current)
            else:
                for record, values in zip(result, current, strict=True):
                    record[fits[ended]] = values[ended]
            if count == len(fits):
                break
            running = ~ended
            fits = fits[running]
            coefficients, step, gain, decrement = (
                coefficients[running],
                step[running],
                gain[running],
                decrement[running],
            )
            point, constraints = (
                point.take(running),
                None if constraints is None else constraints[running],
            )
            secants = [(s[running], y[running], r[running]) for s, y, r in secants]
        step, trial = _line_search(objective, coefficients, step, gain, point, fits)
        if trial.exact:
            secants = []
        else:
            y = point.gradient - trial.gradient
            sy = np.vecdot(step, y)
            usable = (sy > 0) & (decrement < max_secant_decrement)
            secants = [*secants, (step, y, usable / np.where(usable, sy, 1))][-_LBFGS_MEMORY:]
        coefficients, point = coefficients + step, trial
    assert result is not None
    return result


def raise_not_converged() -> NoReturn:
    raise OddsmithError(
        "The fit did not converge, so there are no estimates to report. Look for extreme values "
        "in the columns and in any offset, and for terms that nearly repeat others."
    )


def batched_matvec(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, np.newaxis])[:, :, 0]


def project_onto_constraints(
    points: Floats, inverse: Floats, constraints: Floats, values: Floats | float
) -> Floats:
    """The nearest points, in the information metric, at which `constraints` give `values`."""
    directions = inverse @ constraints.transpose(0, 2, 1)
    covariance, residuals = constraints @ directions, values - batched_matvec(constraints, points)
    multipliers = (
        residuals / covariance[:, 0]
        if constraints.shape[1] == 1
        else batched_matvec(invert(covariance), residuals)
    )
    return points + batched_matvec(directions, multipliers)


def max_allowed_loss(current: Floats) -> Floats:
    """The largest loss that a step may give any one observation, given the largest now.

    Without this bound a step can raise the likelihood as a whole, yet push the rows of a rare level
    so far to the wrong side that their information vanishes.
    """
    return 1.5 * current + 8


def _search_direction(point: Iterate, constraints: Floats | None, secants: list[_Secant]) -> Floats:
    """The L-BFGS two-loop recursion. With no secants, this is the Newton step."""
    gradient, alphas = point.gradient, []
    for s, y, rho in reversed(secants):
        alphas.append((rho * np.vecdot(s, gradient))[:, np.newaxis])
        gradient = gradient - alphas[-1] * y
    direction = batched_matvec(point.inverse_information, gradient)
    if constraints is not None:
        direction = project_onto_constraints(direction, point.inverse_information, constraints, 0.0)
    for s, y, rho in secants:
        direction += s * (alphas.pop() - (rho * np.vecdot(y, direction))[:, np.newaxis])
    return direction


def _line_search(
    objective: Objective,
    coefficients: Floats,
    step: Floats,
    gain: Floats,
    point: Iterate,
    fits: Array,
) -> tuple[Floats, Iterate]:
    """Backtrack until each step meets Armijo's condition and leaves the information invertible.

    A fit for which no step does gets a gradient of NaN, which ends it.
    """
    floor = point.value - 1e-12 * (np.abs(point.value) + 1e3)  # Allows for rounding.
    allowed = max_allowed_loss(point.max_loss)
    trial = objective(coefficients + step, fits)
    for _ in range(_MAX_HALVINGS):
        accepted = (trial.value >= floor + ARMIJO_SHARE * gain) & (trial.max_loss <= allowed)
        accepted &= trial.inverse_information[:, 0, 0] > 0
        if accepted.all():
            return step, trial
        rejected = np.flatnonzero(~accepted)
        shrink = np.where(accepted, 1, np.fmin(0.5, allowed / np.maximum(trial.max_loss, 1)))
        step, gain = step * shrink[:, np.newaxis], gain * shrink
        shorter = objective(coefficients[rejected] + step[rejected], fits[rejected])
        if len(rejected) == len(fits):
            trial = shorter
        else:
            for whole, part in zip(trial[:4], shorter[:4], strict=True):
                whole[rejected] = part
    trial.gradient[rejected] = np.nan
    return step, trial
