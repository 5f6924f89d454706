"""A fit's covariance: the inverse information, or a sandwich estimator built on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.stream import add_elementwise
from oddsmith.design.clusters import ClusterSums, cluster_keys, sums_by_cluster
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData, design_columns
from oddsmith.design.survey import SurveyDesign, survey_design
from oddsmith.families.family import Family
from oddsmith.formula.tree import quoted_name
from oddsmith.inference.cluster_information import cluster_information
from oddsmith.inference.covariance import Covariance, CovarianceKind
from oddsmith.inference.jackknife import ClusterInformation, cluster_jackknife
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.newton import OptimizeResult

B = TypeVar("B", bound=DesignMatrix)

MIN_CLUSTERS = 4  # With fewer, one side of any comparison between clusters is a single cluster.
_FEW_CLUSTERS = 30
_UNSUPPORTED_SHARE = 1e-3  # Of a parameter's model-based variance.


def covariance_of(
    family: Family[B], prepared: PreparedData, basis: Basis, optimum: OptimizeResult, robust: bool
) -> tuple[Covariance, tuple[str, ...]]:
    """The covariance that the special columns and `robust` call for, and any notes on it."""
    special, builder = prepared.design.plan.special, prepared.builder
    if not (robust or special.weights or special.cluster or special.strata):
        model_based = Covariance(CovarianceKind.MODEL, optimum.inverse_information[0])
        return model_based.from_basis(basis), ()

    def block_of(rows: Rows) -> B:
        return family.in_basis(basis, builder.build_block(family.block, rows))

    by_cluster = partial(
        cluster_information, family, family.parts(prepared), block_of, optimum.coefficients[0]
    )
    covariance = sandwich(family, prepared, block_of, optimum, basis, by_cluster)
    return covariance, covariance_notes(prepared.design.plan, covariance)


def covariance_notes(plan: Plan, covariance: Covariance) -> tuple[str, ...]:
    """How the errors were estimated, as a paper's methods would say."""
    if too_few_clusters(covariance):
        return ()
    t = f"intervals and tests use t on {covariance.df:,.0f} df"
    if covariance.parameter_df is not None:
        t += ", or fewer for a term whose information is in few of the clusters"
    if covariance.kind is CovarianceKind.SURVEY and plan.survey:
        note = f"The design has {survey_size(plan)}, taken as sampled with replacement; {t}."
        if 0 < covariance.clusters < _FEW_CLUSTERS:
            note += " With so few units, linearised intervals tend to be too narrow."
        return (note,)
    if covariance.kind is not CovarianceKind.CLUSTER:
        return ()
    if plan.small_sample:
        return (f"The errors are from the one-step cluster jackknife; {t}.",)
    few = (
        f"With only {covariance.clusters} clusters and no small-sample correction, sandwich errors "
        "tend to be too small, and the intervals too narrow."
    )
    return (few,) if covariance.clusters < _FEW_CLUSTERS else ()


def survey_size(plan: Plan) -> str:
    assert plan.survey is not None
    units = "observations" if plan.special.cluster is None else "primary sampling units"
    strata = len(plan.survey.strata)
    return f"{plan.survey.units.sum():,.0f} {units}" + f" in {strata:,} strata" * (strata > 1)


def too_few_clusters(covariance: Covariance) -> bool:
    return bool(np.isfinite(covariance.df)) and 0 < covariance.clusters < MIN_CLUSTERS


def few_clusters_warning(plan: Plan, covariance: Covariance) -> str:
    term = f"C({quoted_name(plan.special.cluster or '')})"
    remedy = f"To compare rows within these clusters, make {term} a term in place of cluster=."
    return (
        "No errors, intervals or p-values: the rows are in only "
        f"{pluralize(covariance.clusters, 'cluster')}, and cluster errors need at least "
        f"{MIN_CLUSTERS}. {'Fit more of the survey.' if plan.special.strata else remedy}"
    )


def sandwich(
    family: Family[B],
    prepared: PreparedData,
    block_of: Callable[[Rows], B],
    optimum: OptimizeResult,
    basis: Basis | None = None,
    information: ClusterInformation | None = None,
) -> Covariance:
    """I^-1 (sum of s s') I^-1, for the scores s of observations (HC0), clusters or survey units.

    `optimum` and the blocks are in `basis`, and the result is in the model's own parameters.
    """
    plan, parts = prepared.design.plan, family.parts(prepared)
    parameters, bread = optimum.coefficients[0], optimum.inverse_information[0]
    basis, survey = basis or Basis.identity(len(bread)), None
    if plan.special.is_survey and plan.small_sample:
        clustered = plan.special.cluster is not None
        survey = plan.survey or survey_design(prepared.rows.map(design_columns), clustered)

    # The functions below are sent to Spark's executors, so they must not hold `prepared`.
    weight_scale = prepared.design.weight_scale

    def row_weights(rows: Rows) -> Floats | None:
        return None if rows.weights is None else rows.weights * weight_scale

    def score_products(rows: Rows) -> Floats:
        return family.score_products(parameters, block_of(rows), row_weights(rows))

    def stratum_sums(design: SurveyDesign, rows: Rows) -> tuple[Floats, Floats]:
        block, weights = block_of(rows), row_weights(rows)
        strata = design.stratum_codes(rows.special, len(rows))
        factors = _stratum_factors(design)[strata] * (1.0 if weights is None else weights)
        totals = family.scores(parameters, block, strata, len(design.strata))
        return family.score_products(parameters, block, factors), totals

    def cluster_sums(rows: Rows) -> ClusterSums:
        """Each cluster's scores; then its size, or in a survey its rows and their strata's sum."""
        keys, units = cluster_keys(rows.special)
        units = units.astype(np.intp)
        scores = family.scores(parameters, block_of(rows), units, len(keys))
        amounts: list[Array | None] = [rows.case_weights()]
        if survey is not None:
            amounts = [None, survey.stratum_codes(rows.special, len(rows))]
        more = [np.bincount(units, each, len(keys)) for each in amounts]
        return ClusterSums(keys, np.vstack([scores.T, *more]).T)

    if plan.special.cluster is None:
        if survey is not None:
            products, totals = parts.fold(partial(stratum_sums, survey), add_elementwise)
            return _linearised(survey, products, totals, bread).from_basis(basis)
        meat = parts.fold(score_products)
        return Covariance(CovarianceKind.ROBUST, bread @ meat @ bread).from_basis(basis)
    keys, sums = sums_by_cluster(parts, cluster_sums)
    if survey is None:
        return cluster_covariance(plan, keys, sums[:, :-1], sums[:, -1], bread, basis, information)
    _check_several(plan, int(survey.units.sum()))
    scores, strata = sums[:, :-2], np.rint(sums[:, -1] / sums[:, -2]).astype(np.intp)
    totals = np.array([np.bincount(strata, each, len(survey.strata)) for each in scores.T], float).T
    products = scores.T * _stratum_factors(survey)[strata] @ scores
    covariance = replace(_linearised(survey, products, totals, bread), clusters=len(keys))
    return _if_enough_clusters(covariance.from_basis(basis))


def cluster_covariance(
    plan: Plan,
    keys: Array,
    scores: Floats,
    sizes: Floats,
    bread: Floats,
    basis: Basis,
    information: ClusterInformation | None,
) -> Covariance:
    """The jackknife with t limits; or without `small_sample`, the sandwich times G / (G - 1)."""
    _check_several(plan, count := len(keys))
    if not plan.small_sample:
        matrix = bread @ (scores.T @ scores * (count / (count - 1))) @ bread
        return Covariance(CovarianceKind.CLUSTER, matrix, clusters=count).from_basis(basis)
    matrix, unsupported, df = cluster_jackknife(keys, scores, sizes, bread, basis, information)
    covariance = Covariance(CovarianceKind.CLUSTER, matrix, count - 1, count, parameter_df=df)
    covariance = covariance.from_basis(basis)
    variances = np.square(basis.to_original(unsupported)).sum(axis=0)
    lost = variances > _UNSUPPORTED_SHARE * basis.covariance(bread).diagonal()
    return _if_enough_clusters(covariance.without_std_errors(np.flatnonzero(lost)))


def _stratum_factors(survey: SurveyDesign) -> Floats:
    return survey.units / np.maximum(survey.units - 1, 1)


def _linearised(
    survey: SurveyDesign, products: Floats, totals: Floats, bread: Floats
) -> Covariance:
    """Binder (1983), for units sampled with replacement. A unit with no row used scores 0.

    Each stratum of n units adds n / (n - 1) times the sum of its centred scores' products.
    `products` has that factor but is not centred, and `totals` are the strata's summed scores.
    """
    centring = (survey.units > 1) / np.maximum(survey.units - 1, 1)
    meat = products - totals.T * centring @ totals
    units, strata = int(survey.units.sum()), len(survey.strata)
    matrix = bread @ meat @ bread
    return Covariance(CovarianceKind.SURVEY, matrix, max(units - strata, 1))


def _check_several(plan: Plan, clusters: int) -> None:
    if clusters < 2:
        raise OddsmithError(
            f"cluster={plan.special.cluster!r} has one value in the rows used. "
            "It needs two or more."
        )


def _if_enough_clusters(covariance: Covariance) -> Covariance:
    if not too_few_clusters(covariance):
        return covariance
    return covariance.without_std_errors(np.arange(len(covariance.matrix)))
