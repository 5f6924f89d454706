"""The roundest threshold between two numbers, or two dates."""

import numpy as np

from oddsmith.core.batch import Array, Floats

_EXACT_POWERS = 22  # A float64 holds the powers of ten up to here.
_MAX_DIGITS = 16
_NEIGHBOURS = np.array([[0.0], [1.0]])
_UNITS = ("Y", "M", "D", "h", "m", "s")
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Of the years 1 and 9999, which a formula can name.


def roundest_between(low: Array, high: Array) -> Floats:
    """For each pair, a number t for which `x >= t` is false at `low` and true at `high`.

    It has the fewest significant digits, of which 0 has none, and then is nearest the middle; the
    higher of two as near. Float32 values are compared at their own precision, as a formula does.

    >>> roundest_between(np.array([4.9, 1.6, -3, -27, 0]), np.array([5.0, 1.7, 8, -21, 1]))
    array([  5. ,   1.7,   0. , -24. ,   0.5])
    """
    precision = np.float32 if high.dtype == np.float32 else np.float64
    low, high = low.astype(precision), high.astype(precision)
    middle = low.astype(np.float64) / 2 + high.astype(np.float64) / 2
    found = np.where((low < 0) & (high >= 0), 0.0, high.astype(np.float64))
    left = np.flatnonzero(((low >= 0) | (high < 0)) & (np.abs(middle) > 1e-290))
    with np.errstate(divide="ignore", over="ignore"):
        leading = np.floor(np.log10(np.abs(middle)))
        # A gap holds at most one multiple of the next power above its width, so none is rounder.
        powers = np.minimum(leading, np.floor(np.log10(high.astype(np.float64) - low)) + 1)
        while len(left := left[powers[left] > leading[left] - _MAX_DIGITS]):
            power = powers[left]
            units = middle[left] / 10.0**power
            below = np.floor(units)
            pair = _decimal(below + _NEIGHBOURS, power)
            seen = pair.astype(precision, copy=False)
            lower, upper = (seen > low[left]) & (seen <= high[left])
            upper &= ~lower | (units - below > 0.5 - 1e-6)
            done = lower | upper
            found[left[done]] = np.where(upper, pair[1], pair[0])[done]
            left = left[~done]
            powers -= 1
    return found


def _decimal(units: Floats, power: Floats) -> Floats:
    """`units` times ten to the `power`: the very number that its decimal text would give."""
    scale = 10.0 ** np.abs(power)
    numbers = np.where(power < 0, units / scale, units * scale)
    for at in np.flatnonzero(np.abs(power) > _EXACT_POWERS):
        numbers[:, at] = [float(f"{each:.0f}e{power[at]:.0f}") for each in units[:, at]]
    return numbers


def roundest_date_between(low: Floats, high: Floats) -> Floats:
    """As `roundest_between`, in days since 1970: the start of a year, else of a month, and so on.

    A pair that has no whole second between its two gets no threshold.

    >>> # January, March 1971.
    >>> roundest_date_between(np.array([360.0, 400.0]), np.array([380.0, 430.0]))
    array([365., 424.])
    """
    middle, found = (low / 2 + high / 2).clip(_FIRST_DAY, _LAST_DAY), np.full(len(low), np.nan)
    for unit in reversed(_UNITS):
        before, after = (_start(middle, unit, later) for later in (0, 1))
        fit = [(low < each) & (each <= np.minimum(high, _LAST_DAY)) for each in (before, after)]
        upper = fit[1] & (~fit[0] | (after - middle <= middle - before))
        found = np.where(upper, after, np.where(fit[0], before, found))
    return np.asarray(found[~np.isnan(found)])


def significant_digits(edges: Floats) -> Array:
    """The significant digits of each number."""
    return np.array([len(f"{abs(x):.14e}".partition("e")[0].rstrip("0")) - 1 for x in edges])


def date_parts(edges: Floats) -> Array:
    """How many of year, month, day and so on it takes to name each date."""
    return np.asarray(1 + sum(_start(edges, unit, 0) != edges for unit in _UNITS))


def _start(days: Floats, unit: str, later: int) -> Floats:
    """When the unit of time that holds each date starts, or a `later` one."""
    moments = np.rint(days * 86_400e3).astype(np.int64).view("datetime64[ms]")
    starts = moments.astype(f"datetime64[{unit}]") + np.timedelta64(later, unit)  # type: ignore[call-overload]
    return np.asarray(starts.astype("datetime64[s]").view(np.int64) / 86_400)


def rounded_down(values: Array) -> Array:
    """Integers as floats that are no greater, so that each is on its own side of any threshold."""
    if values.dtype.kind == "f":
        return values
    floats = values.astype(np.float64)
    if values.itemsize < 8 or np.abs(floats).max(initial=0) < 2**53:
        return floats
    floats = np.minimum(floats, np.nextafter(np.iinfo(values.dtype).max, 0))
    return np.where(floats.astype(values.dtype) > values, np.nextafter(floats, -np.inf), floats)
