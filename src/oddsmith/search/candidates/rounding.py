"""The roundest threshold between two values."""

import numpy as np

from oddsmith.batch import Array, Floats

_EXACT_POWERS = 22  # A float64 holds the powers of ten up to here.


def roundest(low: Array, high: Array) -> Floats:
    """For each pair, a number t for which `x >= t` is false at `low` and true at `high`.

    It has the fewest significant digits, of which 0 has none, and then is nearest the middle; the
    higher of two as near. Float32 values are compared at their own precision, as a formula does.

    >>> roundest(np.array([4.9, 1.6, -3, -27, 0]), np.array([5.0, 1.7, 8, -21, 1]))
    array([  5. ,   1.7,   0. , -24. ,   0.5])
    """
    precision = np.float32 if high.dtype == np.float32 else np.float64
    low, high = low.astype(precision), high.astype(precision)
    middle = low.astype(np.float64) / 2 + high.astype(np.float64) / 2
    found = np.where((low < 0) & (high >= 0), 0.0, high.astype(np.float64))
    left = np.flatnonzero(((low >= 0) | (high < 0)) & (np.abs(middle) > 1e-290))
    for digits in range(1, 17):
        if not len(left):
            break
        centre = middle[left]
        power = np.floor(np.log10(np.abs(centre))) - digits + 1
        units = centre / 10.0**power
        below = np.floor(units)
        with np.errstate(over="ignore"):
            pair = _decimal(np.stack([below, below + 1]), power)
            seen = pair.astype(precision)
        inside = (seen > low[left]) & (seen <= high[left])
        upper = inside[1] & (~inside[0] | (units - below > 0.5 - 1e-6))
        done = inside.any(axis=0)
        found[left[done]] = np.where(upper, pair[1], pair[0])[done]
        left = left[~done]
    return found


def _decimal(units: Floats, power: Floats) -> Floats:
    """`units` times ten to the `power`: the very number that its decimal text would give."""
    scale = 10.0 ** np.abs(power)
    numbers = np.where(power < 0, units / scale, units * scale)
    for at in np.flatnonzero(np.abs(power) > _EXACT_POWERS):
        numbers[:, at] = [float(f"{each:.0f}e{power[at]:.0f}") for each in units[:, at]]
    return numbers
