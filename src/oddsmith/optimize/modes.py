"""An objective that may have several modes, as Firth's penalised likelihood can."""

from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.optimize.newton import Iterate, Objective, OptimizeResult, newton, step_tolerance

MODE_TOLERANCE = 1e-5  # The gain in log-likelihood that counts as a higher point.
_RESTART_TOLERANCE = 1e-2  # A Newton decrement.
_DISTINCT = 0.3  # Standard errors between two modes.
_SCALES = (0.0, 2.0, 4.0, 8.0, 0.5, 1.0, 16.0)  # Multiples of the estimates to restart from.
_SPREADS = (1.0, 2.0, 1.5)  # Of the noise that is added to those, in standard errors.


class Points(NamedTuple):
    coefficients: Floats
    values: Floats


class RecordedObjective:
    """Keeps every point that it is evaluated at, so that each search gains from all the others.

    If `multistart`, doubtful points of a profile are checked from several starts.
    """

    def __init__(self, objective: Objective, multistart: bool, known: Points) -> None:
        self.multistart, self._objective, self._points = multistart, objective, [known]

    def __call__(self, coefficients: Floats, fits: Array) -> Iterate:
        point = self._objective(coefficients, fits)
        # The determinant of a singular information is rounding error.
        valid = (point.inverse_information[:, 0, 0] > 0) & np.isfinite(point.value)
        self._points.append(Points(coefficients[valid], point.value[valid]))
        return point

    @property
    def points(self) -> Points:
        if len(self._points) > 1:
            self._points = [Points(*map(np.concatenate, zip(*self._points, strict=True)))]
        return self._points[0]

    def copy(self) -> "RecordedObjective":
        return RecordedObjective(self._objective, self.multistart, self.points)

    def above(self, optimum: OptimizeResult) -> Floats | None:
        """The highest point so far, (1, k), if it is above `optimum`."""
        coefficients, values = self.points
        best, level = values.argmax(), optimum.value[0]
        higher = values[best] > level + MODE_TOLERANCE + 1e-11 * abs(level)
        return coefficients[[best]] if higher else None

    def farthest(self, contrasts: Floats, floors: Floats) -> Floats:
        """For each contrast, the point at which it is largest, of those above its floor."""
        coefficients, values = self.points
        reach = np.where(values > floors[:, np.newaxis], contrasts @ coefficients.T, -np.inf)
        return np.asarray(coefficients[reach.argmax(axis=1)])

    def highest(self, contrasts: Floats, least: Floats) -> Points:
        """For each contrast, the highest point at which it is `least` or more; -inf if none."""
        coefficients, values = self.points
        heights = np.where(contrasts @ coefficients.T >= least[:, np.newaxis], values, -np.inf)
        return Points(coefficients[heights.argmax(axis=1)], heights.max(axis=1))


def restart(objective: Objective, optimum: OptimizeResult, count: int, seed: int) -> bool:
    """Climb from `count` points around `optimum`, and say whether any reached another mode."""
    centre, inverse = optimum.coefficients, optimum.inverse_information[0]
    scales = np.sqrt(inverse.diagonal())
    variances, axes = np.linalg.eigh(inverse / np.outer(scales, scales))
    deviations = np.sqrt(np.maximum(variances, 1e-16))
    draws = np.random.default_rng(seed).normal(size=(count, len(scales)))
    draws[: len(_SCALES) * (not seed)] = 0
    noise = np.resize(_SPREADS, (count, 1)) * (draws * deviations) @ axes.T * scales
    with np.errstate(all="ignore"):  # A far start may have no information, and is then dropped.
        found = newton(
            objective,
            np.resize(_SCALES, (count, 1)) * centre + noise,
            step_tolerance(_RESTART_TOLERANCE),
            max_steps=40,
            max_secant_decrement=np.inf,
        )
    moves = (found.coefficients[found.converged] - centre) / scales @ axes / deviations
    return bool((np.vecdot(moves, moves) > _DISTINCT**2).any())
