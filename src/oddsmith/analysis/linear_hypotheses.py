"""Wald and likelihood-ratio tests of linear hypotheses about a model's parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.delta_method import covariance_phrase
from oddsmith.analysis.equations import in_each_equation
from oddsmith.analysis.parameters import parameters_of
from oddsmith.core.batch import Array, Floats
from oddsmith.core.progress import track
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.inference.covariance import Covariance, CovarianceKind
from oddsmith.inference.distributions import chi2_p
from oddsmith.inference.wald import wald_chi2
from oddsmith.model.between_groups import lr_p
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.intervals import check_likelihood_valid, fits_per_batch, objective_of
from oddsmith.model.model import FittedModel
from oddsmith.optimize.profile import lr_statistic

_RANK_TOLERANCE = 1e-8  # For the singular values of rows of unit length.
TEST_COLUMNS = (
    DisplayColumn("chi-squared", "chi2", Format.NUMBER),
    DisplayColumn("df", "df", Format.COUNT),
    DisplayColumn("p", "p", Format.P),
)


class Hypothesis(NamedTuple):
    """That `constraints @ coefficients[parameters]` is 0."""

    parameters: Array
    constraints: Floats


class ChiSquaredTest(NamedTuple):
    chi2: float
    df: int
    p: float


def drop_columns_hypothesis(
    model: FittedModel, columns: Sequence[int], retained: Floats | None = None
) -> Hypothesis:
    """That the model needs none of `columns`, beyond the combinations of them in `retained`.

    An aliased column that stays in the model spans what it repeats, so that is not tested either.
    """
    aliases, dropped = model.aliases, parameters_of(model, columns)
    tested = np.setdiff1d(dropped, parameters_of(model, aliases.columns))
    staying = in_each_equation(model, aliases.null_vectors[~np.isin(aliases.columns, columns)])
    spanned = (staying if retained is None else np.vstack([staying, retained]))[:, tested]
    spanned = spanned[spanned.any(axis=1)]
    if not len(spanned):
        return Hypothesis(tested, np.eye(len(tested)))
    scales = np.nan_to_num(model.std_errors[tested], nan=1.0)
    spanned = spanned / scales
    _, sizes, directions = np.linalg.svd(spanned / np.linalg.norm(spanned, axis=1, keepdims=True))
    return Hypothesis(tested, directions[np.count_nonzero(sizes > _RANK_TOLERANCE) :] / scales)


def wald_test(estimates: Floats, covariance: Covariance, hypothesis: Hypothesis) -> ChiSquaredTest:
    """If the covariance has finite degrees of freedom, chi2 / df is referred to F."""
    at, constraints = hypothesis
    if not (df := len(constraints)):
        return ChiSquaredTest(0.0, 0, np.nan)
    matrix = constraints @ covariance.matrix[np.ix_(at, at)] @ constraints.T
    denominator_df = covariance.df
    contrasts = np.zeros((df, len(estimates)))
    contrasts[:, at] = constraints
    if covariance.pooling and np.isfinite(matrix).all():
        matrix, denominator_df = covariance.pooling.test_variance(covariance.matrix, contrasts)
    chi2 = wald_chi2(constraints @ estimates[at], matrix)
    if np.isfinite(design_df := _design_df(covariance)):
        # Hotelling's T-squared (Korn and Graubard 1990). The plain F rejects far too often when
        # the test has nearly as many degrees of freedom as the covariance.
        if df > design_df:
            return ChiSquaredTest(np.nan, df, np.nan)
        share = (design_df - df + 1) / design_df
        denominator_df *= share
        if covariance.parameter_df is not None:
            denominator_df = min(denominator_df, covariance.cluster_df(contrasts).min())
        return ChiSquaredTest(chi2, df, chi2_p(chi2 * share, df, denominator_df))
    return ChiSquaredTest(chi2, df, chi2_p(chi2, df, denominator_df))


def _design_df(covariance: Covariance) -> float:
    """The degrees of freedom that clusters or a survey give a covariance; else infinity."""
    if covariance.kind not in (CovarianceKind.CLUSTER, CovarianceKind.SURVEY):
        return np.inf
    return covariance.pooling.complete_df if covariance.pooling else covariance.df


def likelihood_ratio_test(chi2: float, df: int) -> ChiSquaredTest:
    return ChiSquaredTest(chi2, df, chi2_p(chi2, df))


def run_tests(fit: Fit, hypotheses: Sequence[Hypothesis]) -> tuple[list[ChiSquaredTest], str]:
    """Likelihood-ratio tests, or Wald tests under a sandwich covariance; and the method's name."""
    model = fit.model
    if model.covariance.sandwich:
        tests = [wald_test(model.coefficients, model.covariance, each) for each in hypotheses]
        adjusted = "Adjusted " * bool(
            np.isfinite(_design_df(model.covariance)) and any(x.df > 1 for x in tests)
        )
        return tests, f"{adjusted}Wald tests{covariance_phrase(model.covariance)}."
    check_likelihood_valid(model, "Likelihood-ratio tests")
    with fit.open() as prepared:
        tests = _likelihood_ratio_tests(fit.estimate, prepared, hypotheses)
    kind = "Penalised likelihood-ratio" if model.method in FIRTH_METHODS else "Likelihood-ratio"
    return tests, f"{kind} tests."


def _likelihood_ratio_tests(
    estimate: Estimate, prepared: PreparedData, hypotheses: Sequence[Hypothesis]
) -> list[ChiSquaredTest]:
    """Maximise the family's objective under each hypothesis, those of equal rank in batches."""
    basis, optimum = estimate.basis, estimate.optimum
    assert basis is not None and optimum is not None
    objective = objective_of(estimate, prepared)
    df, size = [len(each.constraints) for each in hypotheses], fits_per_batch(prepared)
    batches = [
        same_rank[start : start + size]
        for same_rank in (np.flatnonzero(np.equal(df, rank)) for rank in set(df) - {0})
        for start in range(0, len(same_rank), size)
    ]
    chi2 = np.zeros(len(df))
    for batch in track(batches, "Testing terms", len(batches)):
        chosen = (hypotheses[at] for at in batch)
        constraints = np.array([x.constraints @ basis.contrasts(x.parameters) for x in chosen])
        chi2[batch] = lr_statistic(objective, optimum, constraints)
    return [
        ChiSquaredTest(value, rank, lr_p(estimate.model, each.parameters, value, rank))
        for each, value, rank in zip(hypotheses, chi2.tolist(), df, strict=True)
    ]


def hypothesis_table(
    title: str, names: Sequence[str], fit: Fit, hypotheses: Sequence[Hypothesis], *notes: str
) -> TableData:
    tests, kind = run_tests(fit, hypotheses)
    chi2, df, p = np.array(tests, np.float64).reshape(-1, 3).T
    if (df == 0).any():
        notes += ("With 0 degrees of freedom, other terms give all that the term does.",)
    if np.isnan(chi2).any():
        notes += (
            "A term has no Wald test if it lacks standard errors, or has more coefficients than "
            "clusters.",
        )
    columns = {"term": np.array(names, object), "chi2": chi2, "df": df.astype(np.int64), "p": p}
    return TableData(title, columns, (DisplayColumn("term", "term"), *TEST_COLUMNS), (kind, *notes))
