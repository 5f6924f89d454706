"""Generalised estimating equations with an exchangeable correlation (Liang and Zeger 1986).

With each observation's Pearson residual r and a = x sqrt(p q), a cluster of n observations has

    score       = sum(a r)  - c sum(a) sum(r)
    information = sum(a a') - c sum(a) sum(a)',     c = alpha / (1 + (n - 1) alpha),

up to a factor that all clusters share. So each step needs only sums by cluster, from one pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream, held
from oddsmith.design.block import BinomialBlock
from oddsmith.design.clusters import ClusterSums, cluster_keys, sums_by_cluster
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.family import Binary
from oddsmith.families.binary.likelihood import event_probabilities, log_likelihood
from oddsmith.families.family import Solution
from oddsmith.inference.cluster_information import cluster_information
from oddsmith.inference.sandwich import cluster_covariance, covariance_notes
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.estimators.maximum_likelihood import estimate_from_solution
from oddsmith.model.fitted import Estimate
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.linalg import invert

_TOLERANCE = 1e-6  # The last step, in standard errors.
_UNDAMPED_STEPS, _MAX_STEPS = 15, 200
# The least eigenvalue that a working correlation matrix may have, so that it stays invertible.
_MIN_EIGENVALUE = 0.05
_MAX_KEPT_CELLS = 5_000_000  # A design matrix of up to this size is built once for all steps.


class _Part(NamedTuple):
    block: BinomialBlock
    keys: Array
    units: Array


class _Moments(NamedTuple):
    """Sums within each cluster."""

    keys: Array
    sizes: Floats
    residuals: Floats  # Of r.
    squares: Floats  # Of r^2.
    columns: Floats  # Of a, (G, k).


@dataclass(frozen=True)
class ExchangeableGEE(Estimator):
    """Fisher scoring from the maximum-likelihood fit, with a moment estimate of the correlation."""

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        family, design = Binary(), prepared.design
        start = family.solve(prepared, "auto")
        if start.separation is not None:
            raise OddsmithError(
                f"{family.separation_sentence(design, start.separation)} GEE has no finite "
                "estimates then. Leave out correlation= for Firth's estimates with cluster errors, "
                "or take those terms out."
            )
        basis, rows = start.basis, family.parts(prepared)
        block_of = partial(_block, prepared.builder, basis)
        parts = rows.map(partial(_part, block_of))
        if prepared.n_rows * design.n_columns <= _MAX_KEPT_CELLS and isinstance(
            parts, SingleChunk | InMemoryStream
        ):
            parts = held(list(parts))
        parameters, alpha, moments, inverse = _solve(parts, start.optimum.coefficients[0])
        shrinkage = _shrinkage(alpha, moments.sizes)

        optimum = start.optimum._replace(
            coefficients=parameters[np.newaxis], inverse_information=inverse[np.newaxis]
        )

        def information(keys: Array) -> Floats:
            at = np.searchsorted(moments.keys, keys)
            outer = np.einsum("g,gi,gj->gij", shrinkage[at], *[moments.columns[at]] * 2)
            return np.asarray(cluster_information(family, rows, block_of, parameters, keys) - outer)

        def scores_of(part: _Part) -> ClusterSums:
            scores = family.scores(parameters, part.block, part.units, len(part.keys))
            return ClusterSums(part.keys, scores)

        scores = sums_by_cluster(parts, scores_of).sums
        scores -= moments.columns * (shrinkage * moments.residuals)[:, np.newaxis]
        covariance = cluster_covariance(
            design.plan, moments.keys, scores, moments.sizes, inverse, basis, information
        )
        notes = covariance_notes(design.plan, covariance)
        if not np.isclose(alpha, unbounded := _correlation(moments), atol=1e-3):
            notes += (
                f"The estimated correlation, {unbounded:.3g}, is at or beyond the edge of what "
                f"clusters of these sizes allow, so the fit used {alpha:.3g}.",
            )
        solution = Solution(
            "gee",
            basis.to_original(parameters).copy(),
            log_likelihood(parts.map(lambda part: part.block), parameters),
            basis,
            optimum,
            statistics={"correlation": alpha},
        )
        return estimate_from_solution(prepared, solution, covariance, notes, "auto")


def _block(builder: DesignMatrixBuilder, basis: Basis, rows: Rows) -> BinomialBlock:
    return basis.transform(builder.from_rows(rows))


def _part(block_of: Callable[[Rows], BinomialBlock], rows: Rows) -> _Part:
    keys, units = cluster_keys(rows.special)
    return _Part(block_of(rows), keys, units.astype(np.intp))


@np.errstate(all="ignore")  # A fit that diverges ends in the error below.
def _solve(parts: Stream[_Part], parameters: Floats) -> tuple[Floats, float, _Moments, Floats]:
    """The estimates, the correlation, the clusters' sums, and the inverse information."""
    alpha = 0.0
    for number in range(_MAX_STEPS):
        keys, sums = sums_by_cluster(parts, partial(_cluster_sums, parameters))
        moments = _Moments(keys, sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3:])
        if (largest := moments.sizes.max()) < 2:
            raise OddsmithError(
                "Every cluster has one observation, so there is no correlation to estimate. "
                "Check cluster=, or leave out correlation=."
            )
        bound = 1 - _MIN_EIGENVALUE
        target = float(np.clip(_correlation(moments), -bound / (largest - 1), bound))
        # The correlation and the estimates can chase each other round a cycle; averaging ends it.
        alpha += (target - alpha) * (1 if number < _UNDAMPED_STEPS else 0.5 ** (number // 10))
        totals = Binary().total(parts.map(lambda part: part.block), parameters[np.newaxis])
        assert totals.information is not None
        weighted = moments.columns.T * _shrinkage(alpha, moments.sizes)
        score = totals.gradient[0] - weighted @ moments.residuals
        inverse = invert(totals.information - weighted @ moments.columns)[0]
        step = inverse @ score
        if not np.isfinite(step).all():
            break
        if step @ score < _TOLERANCE**2:
            return parameters, alpha, moments, inverse
        parameters = parameters + step * (1 if number < _UNDAMPED_STEPS else 0.5)
    raise OddsmithError(
        "GEE did not converge. Leave out correlation=: cluster errors alone are valid whatever "
        "the correlation is."
    )


@np.errstate(all="ignore")
def _cluster_sums(parameters: Floats, part: _Part) -> ClusterSums:
    block, count = part.block, len(part.keys)
    p, q = event_probabilities(block.log_odds(parameters[np.newaxis])[0])
    deviation = np.sqrt(p * q)
    residuals = (block.yes * q - block.no * p) / deviation
    squares = block.yes * q / p + block.no * p / q
    sums = [np.bincount(part.units, each, count) for each in (block.totals, residuals, squares)]
    columns = block.group_sums(block.totals * deviation, part.units, count)
    return ClusterSums(part.keys, np.vstack([*sums, columns.T]).T)


def _correlation(moments: _Moments) -> float:
    """The mean product of two residuals in a cluster, over the mean squared residual."""
    sizes, squares = moments.sizes, moments.squares.sum()
    products = moments.residuals @ moments.residuals - squares
    return float(products / (sizes @ (sizes - 1)) / (squares / sizes.sum()))


def _shrinkage(alpha: float, sizes: Floats) -> Floats:
    return alpha / (1 + (sizes - 1) * alpha)
