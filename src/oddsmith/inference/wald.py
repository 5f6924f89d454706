"""Intervals and tests from estimates and their covariance."""

from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.inference.distributions import critical_values, two_sided_p
from oddsmith.optimize.linalg import invert


@dataclass(frozen=True)
class Intervals:
    """An interval and a p-value for each estimate."""

    kind: str  # "wald", "profile", or the name of another method.
    level: float
    lower: Floats
    upper: Floats
    p: Floats
    notes: tuple[str, ...] = ()


def wald_intervals(
    estimates: Floats, std_errors: Floats, df: Floats | float, level: float
) -> Intervals:
    """`df` is shared by the estimates, or has a value for each."""
    margin = critical_values(level, df) * std_errors
    with np.errstate(divide="ignore", invalid="ignore"):
        p = two_sided_p(estimates / std_errors, df)
        return Intervals("wald", level, estimates - margin, estimates + margin, p)


def wald_chi2(estimates: Floats, cov: Floats) -> float:
    """The Wald statistic b' V^-1 b for the hypothesis b = 0; NaN if V is singular."""
    if not np.isfinite(cov).all():
        return np.nan
    return float(estimates @ invert(cov[np.newaxis])[0] @ estimates)
