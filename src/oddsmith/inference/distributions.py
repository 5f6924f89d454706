"""Critical values and p-values. Infinite degrees of freedom mean the normal or chi-squared."""

from math import erfc, inf, sqrt
from numbers import Real
from statistics import NormalDist

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError

# From here F is chi-squared for any purpose, and SciPy 1.15's F is spoilt by rounding.
_LARGE_DF = 1e10


def critical_value(level: float, df: float = inf) -> float:
    """The c for which P(-c < T < c) = `level`, where T has a t distribution."""
    given: object = level
    if not isinstance(given, Real) or not 0 < level < 1:
        raise OddsmithError(f"level must lie between 0 and 1, as in 0.95, not {level!r}.")
    if df == inf:  # SciPy takes longer to import than most fits take.
        return -NormalDist().inv_cdf((1 - level) / 2)
    from scipy.special import stdtrit

    return float(-stdtrit(df, (1 - level) / 2))


def critical_values(level: float, df: Floats | float) -> Floats | float:
    """As `critical_value`, for each of many degrees of freedom."""
    if not isinstance(df, np.ndarray):
        return critical_value(level, df)
    from scipy.special import stdtrit

    critical_value(level)  # Refuses a level that is not a probability.
    return np.asarray(-stdtrit(df, (1 - level) / 2))


def two_sided_p(statistics: Floats, df: Floats | float = inf) -> Floats:
    if not isinstance(df, np.ndarray) and df == inf:
        return np.array([erfc(abs(each) / sqrt(2)) for each in statistics.tolist()])
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(statistics)))


def chi2_p(chi2: float, df: int, denominator_df: float = inf) -> float:
    """With finite `denominator_df`, chi2 / df is referred to the F distribution."""
    from scipy.special import chdtrc, fdtrc

    if not df:
        return np.nan
    chi2 = max(chi2, 0.0)  # Rounding can take it below 0, where SciPy gives NaN.
    if denominator_df > _LARGE_DF:
        return float(chdtrc(df, chi2))
    return float(fdtrc(df, denominator_df, chi2 / df))
