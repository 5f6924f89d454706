"""Newton's method with step halving, for m fits at once and any likelihood."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.optimize.linalg import invert

_MAX_HALVINGS = 25
_LBFGS_MEMORY = 6


class Iterate(NamedTuple):
    """A likelihood at one place for each fit. `inverse_information` is of its curvature, or of
    one near it.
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
    """Where each fit ended. Unless it has `converged`, that is only the best point so far."""

    coefficients: Floats
    value: Floats
    gradient: Floats
    inverse_information: Floats
    converged: Mask


# Given the coefficients of the fits that are still running, and which fits those are.
Objective = Callable[[Floats, Array], Iterate]
# Given the point, the step from it, and the step's length in standard errors.
StoppingRule = Callable[[Iterate, Floats, Floats], Mask]
_Secant = tuple[Floats, Floats, Floats]  # A step, the fall in the gradient, 1 / their product.


def step_tolerance(tolerance: float) -> StoppingRule:
    return lambda _point, _step, length: length < tolerance


def newton(
    objective: Objective,
    start: Floats,
    settled: StoppingRule,
    *,
    held: Floats | None = None,
    most_steps: int = 200,
    secants_within: float = 1.0,
    first: Iterate | None = None,
) -> OptimizeResult:
    """Climb from each row of `start`, keeping its products with its `held` (m, c, k) as they are.

    Where the curvature is not exact, the last few steps shorter than `secants_within` standard
    errors correct it, as in L-BFGS (Nocedal 1980). `first` is the objective at `start`, if known.
    """
    fits: Array = np.arange(len(start))
    at = start
    point = first or objective(at, fits)
    peak: OptimizeResult | None = None
    secants: list[_Secant] = []
    for remaining in reversed(range(most_steps)):
        step = _search_direction(point, held, secants)
        gain = np.vecdot(step, point.gradient)
        length = np.sqrt(np.abs(gain))
        done = settled(point, step, length)
        ended = done | ~(length < np.inf) if remaining else np.ones_like(done)
        if count := np.count_nonzero(ended):
            end = np.where(done[:, np.newaxis], at + step, at)
            value = point.value + np.where(done, gain / 2, 0)
            found = OptimizeResult(end, value, point.gradient, point.inverse_information, done)
            if peak is None:  # It has a place for every fit, for none has left yet.
                peak = OptimizeResult._make(each.copy() for each in found)
            else:
                for record, values in zip(peak, found, strict=True):
                    record[fits[ended]] = values[ended]
            if count == len(fits):
                break
            going = ~ended
            fits = fits[going]
            at, step, gain, length = at[going], step[going], gain[going], length[going]
            point, held = point.take(going), None if held is None else held[going]
            secants = [(s[going], y[going], r[going]) for s, y, r in secants]
        step, after = _line_search(objective, at, step, gain, point, fits)
        if after.exact:
            secants = []
        else:
            fall = point.gradient - after.gradient
            bend = np.vecdot(step, fall)
            usable = (bend > 0) & (length < secants_within)
            secants = [*secants, (step, fall, usable / np.where(usable, bend, 1))][-_LBFGS_MEMORY:]
        at, point = at + step, after
    assert peak is not None
    return peak


def raise_not_converged() -> NoReturn:
    raise OddsmithError(
        "The fit did not converge, so there are no estimates to report. Look for extreme values "
        "in the columns and in any offset, and for terms that nearly repeat others."
    )


def batched_matvec(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, np.newaxis])[:, :, 0]


def project_onto_constraints(
    points: Floats, inverse: Floats, held: Floats, values: Floats | float
) -> Floats:
    """The nearest points, in standard errors, whose products with `held` (m, c, k) are `values`."""
    along = inverse @ held.transpose(0, 2, 1)
    spread, miss = held @ along, values - batched_matvec(held, points)
    shares = miss / spread[:, 0] if held.shape[1] == 1 else batched_matvec(invert(spread), miss)
    return points + batched_matvec(along, shares)


def _search_direction(point: Iterate, held: Floats | None, secants: list[_Secant]) -> Floats:
    pull, shares = point.gradient, []
    for step, fall, reciprocal in reversed(secants):
        shares.append((reciprocal * np.vecdot(step, pull))[:, np.newaxis])
        pull = pull - shares[-1] * fall
    direction = batched_matvec(point.inverse_information, pull)
    if held is not None:
        direction = project_onto_constraints(direction, point.inverse_information, held, 0.0)
    for step, fall, reciprocal in secants:
        direction += step * (
            shares.pop() - (reciprocal * np.vecdot(fall, direction))[:, np.newaxis]
        )
    return direction


def _line_search(
    objective: Objective, at: Floats, step: Floats, gain: Floats, point: Iterate, fits: Array
) -> tuple[Floats, Iterate]:
    """Shorten each step until it gains, and throws no row far to the wrong side.

    A rare level can be thrown to where its curvature vanishes while the other rows still gain.
    """
    floor = point.value - 1e-12 * (np.abs(point.value) + 1e3)
    allowed = 1.5 * point.max_loss + 8
    after = objective(at + step, fits)
    for _ in range(_MAX_HALVINGS):
        good = (after.value >= floor + 0.01 * gain) & (after.max_loss <= allowed)
        good &= after.inverse_information[:, 0, 0] > 0
        if np.count_nonzero(good) == len(good):
            return step, after
        bad = np.flatnonzero(~good)
        shrink = np.where(good, 1, np.fmin(0.5, allowed / np.maximum(after.max_loss, 1)))
        step, gain = step * shrink[:, np.newaxis], gain * shrink
        again = objective(at[bad] + step[bad], fits[bad])
        if len(bad) == len(fits):
            after = again
        else:
            for whole, part in zip(after[:4], again[:4], strict=True):
                whole[bad] = part
    after.gradient[bad] = np.nan
    return step, after
