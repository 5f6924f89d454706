"""Tests from estimates and their covariance."""

import numpy as np

from oddsmith.batch import Floats
from oddsmith.solvers.matrices import invert


def wald_chi2(estimates: Floats, cov: Floats) -> float:
    """The statistic for all the estimates being 0; NaN where their covariance is singular."""
    if not np.isfinite(cov).all():
        return np.nan
    return float(estimates @ invert(cov[np.newaxis])[0] @ estimates)


def chi2_p(chi2: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, chi2)) if df else np.nan
