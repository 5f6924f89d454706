"""Rubin's rules (1987), with Barnard and Rubin's degrees of freedom (1999).

From m completed copies of the data, the estimate is the mean of theirs. Its variance is T = W + B,
where W is the mean of their variances and B is (1 + 1/m) times the variance among their estimates.
"""

from dataclasses import dataclass
from math import inf

import numpy as np

from oddsmith.core.batch import Floats


@dataclass(frozen=True, eq=False)
class Pooling:
    """What a pooled covariance matrix T needs, to give any contrast its degrees of freedom."""

    imputations: int
    between: Floats  # B, with its factor 1 + 1/m.
    complete_df: float  # Had no value been missing.

    def df(self, total: Floats, contrasts: Floats | None = None) -> Floats:
        """Of each row of `contrasts`, or else of each parameter."""
        if contrasts is None:
            return self.df_from(self.between.diagonal(), total.diagonal())
        return self.df_from(
            *(np.vecdot(contrasts @ np.nan_to_num(x), contrasts) for x in (self.between, total))
        )

    def df_from(self, between: Floats, total: Floats) -> Floats:
        """The df of estimates with these between-imputation and total variances."""
        return barnard_rubin_df(_share(between, total), self.imputations, self.complete_df)

    def missing_information(self, total: Floats) -> Floats:
        """Each parameter's fraction of missing information."""
        shares = _share(self.between.diagonal(), total.diagonal())
        return shares + (1 - shares) * 2 / (self.df(total) + 3)

    def test_variance(self, total: Floats, contrasts: Floats) -> tuple[Floats, float]:
        """For the joint Wald test D1 (Li and others 1991): its matrix, and its denominator's df.

        B has only m - 1 degrees of freedom, so it is taken to be proportional to W.
        """
        between = contrasts @ np.nan_to_num(self.between) @ contrasts.T
        within = contrasts @ np.nan_to_num(total) @ contrasts.T - between
        scales = np.outer(*[np.sqrt(within.diagonal())] * 2)
        size, m = len(contrasts), self.imputations
        increase = np.trace(np.linalg.pinv(within / scales) @ (between / scales)) / size
        share, t = increase / (1 + increase), size * (m - 1)
        with np.errstate(divide="ignore", over="ignore"):
            if size == 1 or t <= 4:
                large_sample = t * (1 + 1 / size) / 2 / share**2
            else:
                large_sample = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
        df = _limited(np.array([large_sample]), np.array([share]), self.complete_df)
        return (1 + increase) * within, df.item()


def pool_estimates(
    estimates: Floats, std_errors: Floats, complete_df: float
) -> tuple[Floats, Floats, Floats]:
    """From a row for each copy: each column's estimate, standard error and degrees of freedom."""
    m = len(estimates)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = np.square(std_errors).mean(axis=0) + between
    df = barnard_rubin_df(_share(between, total), m, complete_df)
    return estimates.mean(axis=0), np.sqrt(total), df


def between_root(estimates: Floats) -> Floats:
    """R with R'R = B, from a row of estimates for each copy."""
    m = len(estimates)
    return np.asarray((estimates - estimates.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1)))


def barnard_rubin_df(shares: Floats, imputations: int, complete_df: float) -> Floats:
    """Barnard and Rubin's df. `shares` are the between-imputation variances over the totals."""
    with np.errstate(divide="ignore", over="ignore"):
        return _limited((imputations - 1) / shares**2, shares, complete_df)


def _limited(large_sample: Floats, shares: Floats, complete_df: float) -> Floats:
    """Degrees of freedom that never exceed those of complete data."""
    if complete_df == inf:
        return large_sample
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - shares)
    with np.errstate(divide="ignore"):
        return np.asarray(1 / (1 / large_sample + 1 / observed))


def _share(between: Floats, total: Floats) -> Floats:
    return np.asarray(np.clip(between / np.where(total == 0, 1, total), 0, 1))
