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
_Scores = list[tuple[Array, Floats]]  # Clusters' names, and the sum of the scores in each.


def covariance_of(
    family: Family[B], prepared: PreparedData, basis: Basis, peak: OptimizeResult, robust: bool
) -> tuple[Covariance, tuple[str, ...]]:
    """The covariance that the special columns and `robust` call for, and any notes on it."""
    special, packer = prepared.design.plan.special, prepared.builder
    if not robust and special.weights is None and special.cluster is None:
        return Covariance(CovarianceKind.MODEL, peak.inverse_information[0]).from_basis(basis), ()

    def block_of(rows: Rows) -> B:
        return family.in_basis(basis, packer.pack(family.block, rows))

    covariance = sandwich(family, prepared, block_of, peak).from_basis(basis)
    few = (
        f"With only {covariance.clusters} clusters, sandwich errors tend to be too small, and the "
        "intervals too narrow.",
    )
    return covariance, few if 0 < covariance.clusters < _FEW_CLUSTERS else ()


def sandwich(
    family: Family[B], prepared: PreparedData, block_of: Callable[[Rows], B], peak: OptimizeResult
) -> Covariance:
    """By cluster if the rows have clusters, else HC0; of the parameters that `peak` is in."""
    special, packer = prepared.design.plan.special, prepared.builder
    parameters, bread = peak.coefficients[0], peak.inverse_information[0]

    def score_products(rows: Rows) -> Floats:
        weights = None if rows.weights is None else rows.weights * packer.design.weight_scale
        return family.score_products(parameters, block_of(rows), weights)

    parts = packer.split_rows(prepared.rows)
    if special.cluster is None:
        meat = parts.fold(score_products)
        return Covariance(CovarianceKind.ROBUST, bread @ meat @ bread)
    merge = grouped_merge(_combined, lambda part: len(part[0]), _CLUSTERS_BEFORE_MERGING)
    _, scores = _combined(parts.fold(partial(_cluster_scores, family, parameters, block_of), merge))
    if (clusters := len(scores)) < 2:
        raise OddsmithError(
            f"cluster={special.cluster!r} has one value in the rows used. It needs two or more."
        )
    meat = scores.T @ scores * (clusters / (clusters - 1))
    return Covariance(CovarianceKind.CLUSTER, bread @ meat @ bread, clusters=clusters)


def cluster_groups(rows: Rows, text: DTypeLike) -> tuple[Array, Array]:
    """The names of the clusters, of type `text` if they are words; and each row's among them."""
    assert rows.cluster is not None
    names, groups = factorize(rows.cluster.values)
    if rows.cluster.kind is Kind.TEXT:
        names = np.array([rows.cluster.labels[code] for code in names.tolist()], text)
    return names, groups


def _cluster_scores(
    family: Family[B], parameters: Floats, block_of: Callable[[Rows], B], rows: Rows
) -> _Scores:
    names, groups = cluster_groups(rows, np.dtypes.StringDType())
    return [(names, family.scores(parameters, block_of(rows), groups.astype(np.intp), len(names)))]


def _combined(parts: _Scores) -> tuple[Array, Floats]:
    if len(parts) == 1:
        return parts[0]
    names, groups = factorize(
        np.concatenate([names for names, _ in parts if len(names)] or [parts[0][0]])
    )
    scores = np.concatenate([sums.T for _, sums in parts], axis=1)
    return names, np.array([np.bincount(groups, each, len(names)) for each in scores], np.float64).T
