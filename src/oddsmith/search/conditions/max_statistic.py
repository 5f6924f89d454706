"""The distribution of the largest statistic in a search where there is nothing to find.

Along one column's thresholds the standardised scores form an Ornstein-Uhlenbeck process, so the
chance that any passes z follows from the span that they cover (Miller and Siegmund 1982), with a
correction for the gaps between them (Siegmund and Yakir 2007). Level groups get Bonferroni's bound.
Columns combine by Sidak's rule, which errs on the safe side under any correlation.
"""

from math import erf, erfc, exp, expm1, log, log1p, pi, sqrt

from oddsmith.inference.distributions import critical_value
from oddsmith.model.search_record import Multiplicity

# What choosing a real threshold's best place adds to its chi-squared, on average (Ninomiya 2005).
THRESHOLD_OPTIMISM = 3
_FARTHEST = 40.0  # Beyond, the normal tail is 0 in float64.


def selection_adjusted_p(family: Multiplicity, z: float) -> float:
    """The chance that some column's best condition is as extreme as `z` is in this column.

    >>> round(selection_adjusted_p(Multiplicity(), 1.96), 3)
    0.05
    >>> round(selection_adjusted_p(Multiplicity(1, 240, 4.39, 5), 1.96), 2)
    0.96
    """
    tail = _tail_probability(family, abs(z))
    return 1.0 if tail >= 1 else -expm1(family.columns * log1p(-tail))


def simultaneous_critical_value(family: Multiplicity, level: float) -> float:
    """The z for intervals that hold at `level` for every condition searched, all at once."""
    z = critical_value(level)
    if family == Multiplicity():
        return z
    wanted = -expm1(log(level) / family.columns)
    low, high = z, _FARTHEST * sqrt(family.excess)
    slope, last = -0.5, None
    for _ in range(100):
        # The log of the tail is nearly straight in z squared, so secants on that scale land close.
        miss = log(max(_tail_probability(family, z), 1e-320) / wanted)
        if abs(miss) < 1e-9:
            break
        if last is not None and z != last[0]:
            slope = min((miss - last[1]) / (z * z - last[0] ** 2), -0.05)
        low, high = (z, high) if miss > 0 else (low, z)
        guess, last = sqrt(max(z * z - miss / slope, 0)), (z, miss)
        z = guess if low < guess < high else (low + high) / 2
    return z


def _tail_probability(family: Multiplicity, z: float) -> float:
    """The chance that a run starts beyond z, plus the expected crossings along the runs."""
    z /= sqrt(family.excess)
    tail = family.runs * erfc(z / sqrt(2))
    if family.steps and family.span:
        z = min(max(z, 1.0), _FARTHEST)  # Below 1, the formula would fall where the truth rises.
        # Equal steps give the most crossings that a span can.
        tail += (
            z
            * _density(z)
            * family.span
            * _discreteness_correction(z * sqrt(family.span / family.steps))
        )
    return tail


def _density(z: float) -> float:
    return exp(-z * z / 2) / sqrt(2 * pi)


def _discreteness_correction(step: float) -> float:
    """The share of a continuous path's crossings that show at steps of this size."""
    half = max(step / 2, 1e-12)
    inner = erf(half / sqrt(2)) / 2
    return inner / half / (half * (0.5 + inner) + _density(half))
