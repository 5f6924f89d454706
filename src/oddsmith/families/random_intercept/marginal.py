"""Probabilities averaged over the distribution of the random intercept."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.families.binary.likelihood import event_probabilities, sigmoid

# The trapezoidal rule converges geometrically here. These give about 11 digits at any SD.
_STEP, _REACH = 0.7, 7.0


def _normal_grid(sd: float) -> Iterator[tuple[float, float]]:
    """Standard normal values and their weights. A rare event's integrand peaks at z = sd."""
    step = _STEP / max(abs(sd), 1)
    half = ceil((_REACH + abs(sd)) / step) if sd else 0
    z = np.arange(-half, half + 1) * step
    weights = np.exp(-z * z / 2)
    return zip(z.tolist(), (weights / weights.sum()).tolist(), strict=True)


def marginal_probabilities(log_odds: Floats, sd: float) -> Floats:
    return np.asarray(sum(weight * sigmoid(log_odds + sd * z) for z, weight in _normal_grid(sd)))


def marginal_log_odds(log_odds: Floats, sd: float) -> Floats:
    """The logit of the averaged probability, by the rarer outcome, to be exact in both tails."""
    rarer = np.maximum(marginal_probabilities(-np.abs(log_odds), sd), 1e-300)
    return np.asarray(np.sign(log_odds) * (np.log1p(-rarer) - np.log(rarer)))


def marginal_derivatives(log_odds: Floats, sd: float) -> Floats:
    """The averaged probabilities, and their derivatives in the log odds and in the SD: (3, n)."""
    sums = np.zeros((3, len(log_odds)))
    for z, weight in _normal_grid(sd):
        p, q = event_probabilities(log_odds + sd * z)
        p *= weight
        sums[0] += p
        p *= q
        sums[1] += p
        sums[2] += z * p
    return sums
