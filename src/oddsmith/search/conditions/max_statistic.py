"""The null distribution of the maximal statistic of a search.

Along one column's thresholds the standardised scores form an Ornstein-Uhlenbeck process, so the
probability that any exceeds z follows from the span that they cover (Miller and Siegmund 1982),
with a correction for discrete steps (Siegmund and Yakir 2007). Level groups get Bonferroni's bound.
Columns combine by Sidak's rule, which is conservative under any correlation.
"""

from math import erf, erfc, exp, expm1, log, log1p, pi, sqrt

from oddsmith.inference.distributions import critical_value
from oddsmith.model.search_record import Multiplicity

# The mean rise in chi-squared from estimating a true threshold's location (Ninomiya 2005).
THRESHOLD_OPTIMISM = 3
_MAX_Z = 40.0  # Beyond, the normal tail is 0 in float64.


def selection_adjusted_p(multiplicity: Multiplicity, z: float) -> float:
    """The null probability that some column's best condition is as extreme as `z` is in its own.

    >>> round(selection_adjusted_p(Multiplicity(), 1.96), 3)
    0.05
    >>> round(selection_adjusted_p(Multiplicity(1, 240, 4.39, 5), 1.96), 2)
    0.96
    """
    tail = _tail_probability(multiplicity, abs(z))
    return 1.0 if tail >= 1 else -expm1(multiplicity.columns * log1p(-tail))


def simultaneous_critical_value(multiplicity: Multiplicity, level: float) -> float:
    """The z for intervals that hold at `level` for every condition searched, all at once."""
    z = critical_value(level)
    if multiplicity == Multiplicity():
        return z
    target = -expm1(log(level) / multiplicity.columns)
    low, high = z, _MAX_Z * sqrt(multiplicity.bartlett_factor)
    slope, last = -0.5, None
    for _ in range(100):
        # The log of the tail is nearly straight in z squared, so secants on that scale land close.
        log_ratio = log(max(_tail_probability(multiplicity, z), 1e-320) / target)
        if abs(log_ratio) < 1e-9:
            break
        if last is not None and z != last[0]:
            slope = min((log_ratio - last[1]) / (z * z - last[0] ** 2), -0.05)
        low, high = (z, high) if log_ratio > 0 else (low, z)
        guess, last = sqrt(max(z * z - log_ratio / slope, 0)), (z, log_ratio)
        z = guess if low < guess < high else (low + high) / 2
    return z


def _tail_probability(multiplicity: Multiplicity, z: float) -> float:
    """The probability that a run starts beyond z, plus the expected crossings along the runs."""
    z /= sqrt(multiplicity.bartlett_factor)
    tail = multiplicity.runs * erfc(z / sqrt(2))
    if multiplicity.steps and multiplicity.span:
        z = min(max(z, 1.0), _MAX_Z)  # Below 1, the formula would fall where the truth rises.
        # Equal steps give the most crossings that a span can.
        tail += (
            z
            * _density(z)
            * multiplicity.span
            * _discreteness_correction(z * sqrt(multiplicity.span / multiplicity.steps))
        )
    return tail


def _density(z: float) -> float:
    return exp(-z * z / 2) / sqrt(2 * pi)


def _discreteness_correction(step: float) -> float:
    """The share of a continuous path's crossings that show at steps of this size."""
    half = max(step / 2, 1e-12)
    inner = erf(half / sqrt(2)) / 2
    return inner / half / (half * (0.5 + inner) + _density(half))
