"""A fit's covariance: the inverse information, or the sandwich estimator built on it."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from oddsmith.core.batch import Array, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import grouped_merge
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import Family
from oddsmith.formula.levels import factorize
from oddsmith.inference.covariance import Covariance, CovarianceKind
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.newton import OptimizeResult

B = TypeVar("B", bound=DesignMatrix)

_FEW_CLUSTERS = 30
_CLUSTERS_BEFORE_MERGING = 500_000
_Scores = list[tuple[Array, Floats]]  # Cluster labels, and the summed scores of each.


def covariance_of(
    family: Family[B], prepared: PreparedData, basis: Basis, optimum: OptimizeResult, robust: bool
) -> tuple[Covariance, tuple[str, ...]]:
    """The covariance that the special columns and `robust` call for, and any notes on it."""
    special, builder = prepared.design.plan.special, prepared.builder
    if not robust and special.weights is None and special.cluster is None:
        return Covariance(CovarianceKind.MODEL, optimum.inverse_information[0]).from_basis(
            basis
        ), ()

    def block_of(rows: Rows) -> B:
        return family.in_basis(basis, builder.pack(family.block, rows))

    covariance = sandwich(family, prepared, block_of, optimum).from_basis(basis)
    few = (
        f"With only {covariance.clusters} clusters, sandwich errors tend to be too small, and the "
        "intervals too narrow.",
    )
    return covariance, few if 0 < covariance.clusters < _FEW_CLUSTERS else ()


def sandwich(
    family: Family[B],
    prepared: PreparedData,
    block_of: Callable[[Rows], B],
    optimum: OptimizeResult,
) -> Covariance:
    """The sandwich estimator I^-1 (sum of s s') I^-1, in the basis of `optimum`.

    Each s is an observation's score (HC0; White 1980), or the summed scores of one of G clusters,
    in which case the result is multiplied by G / (G - 1).
    """
    special, builder = prepared.design.plan.special, prepared.builder
    parameters, bread = optimum.coefficients[0], optimum.inverse_information[0]

    def score_products(rows: Rows) -> Floats:
        weights = None if rows.weights is None else rows.weights * builder.design.weight_scale
        return family.score_products(parameters, block_of(rows), weights)

    parts = family.parts(prepared)
    if special.cluster is None:
        meat = parts.fold(score_products)
        return Covariance(CovarianceKind.ROBUST, bread @ meat @ bread)
    merge = grouped_merge(_merge_clusters, lambda part: len(part[0]), _CLUSTERS_BEFORE_MERGING)
    _, scores = _merge_clusters(
        parts.fold(partial(_cluster_scores, family, parameters, block_of), merge)
    )
    if (clusters := len(scores)) < 2:
        raise OddsmithError(
            f"cluster={special.cluster!r} has one value in the rows used. It needs two or more."
        )
    meat = scores.T @ scores * (clusters / (clusters - 1))
    return Covariance(CovarianceKind.CLUSTER, bread @ meat @ bread, clusters=clusters)


def cluster_groups(rows: Rows, text: DTypeLike) -> tuple[Array, Array]:
    """The distinct cluster labels, of type `text` if they are text, and each row's index."""
    assert rows.cluster is not None
    labels, groups = factorize(rows.cluster.values)
    if rows.cluster.kind is Kind.TEXT:
        labels = np.array([rows.cluster.labels[code] for code in labels.tolist()], text)
    return labels, groups


def _cluster_scores(
    family: Family[B], parameters: Floats, block_of: Callable[[Rows], B], rows: Rows
) -> _Scores:
    labels, groups = cluster_groups(rows, np.dtypes.StringDType())
    return [
        (labels, family.scores(parameters, block_of(rows), groups.astype(np.intp), len(labels)))
    ]


def _merge_clusters(parts: _Scores) -> tuple[Array, Floats]:
    """Add up the scores of clusters whose rows came in several chunks."""
    if len(parts) == 1:
        return parts[0]
    labels, groups = factorize(
        np.concatenate([labels for labels, _ in parts if len(labels)] or [parts[0][0]])
    )
    scores = np.concatenate([sums.T for _, sums in parts], axis=1)
    return labels, np.array(
        [np.bincount(groups, each, len(labels)) for each in scores], np.float64
    ).T
