"""How far groups differ in one variable: standardised mean differences, and tests."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second and only p-values need.
from scipy.sparse import csr_array

from oddsmith.core.batch import Array, Floats
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.model_frame import Rows
from oddsmith.design.survey import SurveyDesign
from oddsmith.inference.wald import wald_chi2

_MIN_EXPECTED_COUNT = 5
_RANDOM_TABLES = 100_000
_RANDOM_CELLS = 20_000_000


class GroupTest(NamedTuple):
    name: str  # As a sentence would name it.
    p: float


def smd_of_means(means: Floats, deviations: Floats) -> float:
    """|m1 - m2| / sqrt((s1^2 + s2^2) / 2), averaged over the pairs of groups."""
    return _mean_distance(means[:, None], np.square(deviations)[:, None, None])


def smd_of_counts(counts: Floats) -> float:
    """Yang and Dalton's (2012) distance between the shares of levels. Rows are groups."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    return _mean_distance(shares, np.array([np.diag(p) - np.outer(p, p) for p in shares]))


def _mean_distance(means: Floats, covariances: Floats) -> float:
    if not np.isfinite(covariances).all():
        return np.nan
    distances = []
    for a, b in combinations(range(len(means)), 2):
        gap, pooled = means[a] - means[b], (covariances[a] + covariances[b]) / 2
        solved = np.linalg.pinv(pooled, 1e-12, hermitian=True) @ gap
        # Groups that differ where neither varies are infinitely far apart.
        overlap = np.abs(pooled @ solved - gap).max() <= 1e-6 * np.abs(gap).max()
        distances.append(np.sqrt(abs(gap @ solved)) if overlap else np.inf)
    return float(np.mean(distances))


def welch_test(n: Floats, means: Floats, deviations: Floats) -> GroupTest:
    """Welch's (1951) analysis of variance, which for two groups is his t test."""
    k, precision = len(n), n / np.square(deviations)
    if k == 2:
        found = scipy.stats.ttest_ind_from_stats(
            *np.ravel([means, deviations, n], "F"), equal_var=False
        )
        return GroupTest("Welch's t test", found.pvalue)
    share = precision / precision.sum()
    spread = np.sum((1 - share) ** 2 / (n - 1)) / (k**2 - 1)
    f = precision @ (means - share @ means) ** 2 / (k - 1) / (1 + 2 * (k - 2) * spread)
    return GroupTest("Welch's analysis of variance", scipy.stats.f.sf(f, k - 1, 1 / (3 * spread)))


def count_test(counts: Floats) -> GroupTest:
    """Pearson's test, or Fisher's where an expected count is small. Rows are groups."""
    table = np.rint(counts[:, counts.any(axis=0)]).astype(np.int64)
    pearson = scipy.stats.chi2_contingency(table, correction=False)
    if pearson.expected_freq.min() >= _MIN_EXPECTED_COUNT or not pearson.dof:
        return GroupTest("Pearson's chi-squared test", pearson.pvalue if pearson.dof else np.nan)
    if table.shape == (2, 2):
        return GroupTest("Fisher's exact test", scipy.stats.fisher_exact(table).pvalue)
    null = scipy.stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=0)
    size = max(min(_RANDOM_TABLES, _RANDOM_CELLS // table.size), 2_000)
    as_extreme = np.sum(null.logpmf(null.rvs(size)) <= null.logpmf(table) + 1e-7)
    return GroupTest("Fisher's exact test (Monte Carlo)", (as_extreme + 1) / (size + 1))


def rank_test(rows: Rows, groups: Array) -> GroupTest:
    """Kruskal and Wallis's test, corrected for ties. For two groups it is Wilcoxon's."""
    counts = rows.case_weights()
    ranks, n = _midranks(rows.values[0], counts) - 0.5, np.bincount(groups, counts)
    between = np.sum(np.bincount(groups, counts * ranks) ** 2 / n)
    h = (n.sum() - 1) * between / (counts @ ranks**2)
    name = "the Wilcoxon rank-sum test" if len(n) == 2 else "the Kruskal-Wallis test"
    return GroupTest(name, scipy.stats.chi2.sf(h, len(n) - 1))


def _midranks(values: Array, weights: Floats) -> Floats:
    """As shares of the total weight."""
    codes = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(codes, weights)
    return np.asarray((np.cumsum(tied) - tied / 2)[codes] / tied.sum())


def survey_mean_test(rows: Rows, groups: Array, survey: SurveyDesign, ranks: bool) -> GroupTest:
    """A Wald F test that the groups' weighted means, or mean ranks, are equal."""
    weights = rows.case_weights()
    values = _midranks(rows.values[0], weights) if ranks else rows.values[0].astype(np.float64)
    totals = np.bincount(groups, weights)
    means, k = np.bincount(groups, weights * values) / totals, len(totals) - 1
    influence = weights * (values - means[groups]) / totals[groups]
    covariance, df = _covariance_of_totals(rows, groups, influence, survey)
    contrasts = np.diff(np.eye(k + 1), axis=0)
    f = wald_chi2(contrasts @ means, contrasts @ covariance @ contrasts.T) / k
    name = "a design-based rank test" if ranks else "a design-based Wald test"
    return GroupTest(name, scipy.stats.f.sf(f, k, df - k))


def survey_count_test(rows: Rows, groups: Array, levels: Array, survey: SurveyDesign) -> GroupTest:
    """Pearson's statistic with the second-order correction of Rao and Scott (1984)."""
    name, weights = "the Rao-Scott chi-squared test", rows.case_weights()
    r, c = groups.max() + 1, levels.max() + 1
    if c == 1:
        return GroupTest(name, np.nan)
    cells, weights = groups * c + levels, weights / weights.sum()
    shares = np.bincount(cells, weights, r * c)
    totals, df = _covariance_of_totals(rows, cells, weights, survey, r * c)
    to_shares = np.eye(r * c) - shares[:, None]
    contrasts = np.kron(np.diff(np.eye(r), axis=0), np.diff(np.eye(c), axis=0))
    scaled = contrasts * np.divide(1, shares, out=np.zeros(r * c), where=shares > 0)
    variance = scaled @ to_shares @ totals @ to_shares.T @ scaled.T
    effects = np.linalg.pinv(scaled @ contrasts.T) @ variance
    table = shares.reshape(r, c)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    f = np.sum((table - expected) ** 2 / expected) / np.trace(effects)
    numerator = np.trace(effects) ** 2 / np.trace(effects @ effects)
    return GroupTest(name, scipy.stats.f.sf(f, numerator, numerator * df))


def _covariance_of_totals(
    rows: Rows, cells: Array, amounts: Floats, survey: SurveyDesign, size: int | None = None
) -> tuple[Floats, float]:
    """Of the amounts' sum in each cell, with the df: the units less the strata that have rows."""
    strata, size = survey.stratum_codes(rows.special, len(rows)), size or cells.max() + 1
    repeats = np.ones(len(rows)) if rows.totals is None else rows.totals
    units = np.arange(len(rows))
    if rows.cluster is not None:
        keys, units = cluster_keys(rows.special)
        repeats = np.ones(len(keys))
    stratum = np.zeros(len(repeats), np.intp)
    stratum[units] = strata
    by_unit = csr_array((amounts, (units, cells)), (len(repeats), size))
    by_stratum = csr_array((amounts, (strata, cells)), (len(survey.units), size)).toarray()
    spare = np.maximum(survey.units - 1, 1)
    products = by_unit.T @ (by_unit * ((survey.units / spare)[stratum] / repeats)[:, None])
    df = repeats.sum() - len(np.unique(strata))
    return products.toarray() - by_stratum.T / spare @ by_stratum, df
