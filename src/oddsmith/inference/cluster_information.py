"""The information within each cluster, for any family."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.families.family import Family
from oddsmith.optimize.newton import OptimizeResult

B = TypeVar("B", bound=DesignMatrix)
_Pieces = list[tuple[Array, Floats]]  # Positions among the clusters, and a matrix for each.

_STEP = 1e-3  # Of a central difference, in standard errors.


def cluster_information(
    family: Family[B],
    parts: Stream[Rows],
    block_of: Callable[[Rows], B],
    optimum: OptimizeResult,
    keys: Array,
) -> Floats:
    """For the clusters with these sorted keys: (count, k, k)."""
    parameters = optimum.coefficients[0]
    steps = _STEP * np.sqrt(optimum.inverse_information[0].diagonal())

    def of_part(rows: Rows) -> _Pieces:
        own, units = cluster_keys(rows.special)
        wanted = np.isin(own, keys)
        if not (count := int(wanted.sum())):
            return []
        # The smallest integers sort fastest.
        units = np.where(wanted, np.cumsum(wanted) - 1, count).astype(np.uint16)[units]
        order = np.argsort(units, kind="stable")[: np.count_nonzero(units < count)]
        block, units = block_of(rows.take(order)), units[order].astype(np.intp)
        if type(block) is BinomialBlock:
            matrices = _binary_information(parameters, block, units, count)
        else:
            matrices = _score_derivatives(family, parameters, steps, block, units, count)
        return [(np.searchsorted(keys, own[wanted]), matrices)]

    def merge(first: _Pieces, second: _Pieces) -> _Pieces:
        if not first or len(first[0][0]) < len(keys):
            total = np.zeros((len(keys), len(parameters), len(parameters)))
            first, second = [(np.arange(len(keys)), total)], first + second
        positions, total = first[0]
        for at, matrices in second:
            total[np.argsort(positions)[at]] += matrices
        return first

    return merge([], parts.fold(of_part, merge))[0][1]


def _score_derivatives(
    family: Family[B], parameters: Floats, steps: Floats, block: B, units: Array, count: int
) -> Floats:
    """Minus the derivative of each unit's score, which treats all the units at once."""
    matrices = np.empty((count, len(steps), len(steps)))
    for at, step in enumerate(np.diag(steps)):
        below, above = (family.scores(parameters + x, block, units, count) for x in (-step, step))
        matrices[:, at] = (below - above) / (2 * steps[at])
    return np.asarray((matrices + matrices.transpose(0, 2, 1)) / 2)


def _binary_information(
    parameters: Floats, block: BinomialBlock, units: Array, count: int
) -> Floats:
    """X' W X for each run of rows that share a unit."""
    p, q = event_probabilities(block.log_odds(parameters[np.newaxis])[0])
    weights = block.totals * p * q
    runs = [slice(*each) for each in pairwise(np.searchsorted(units, np.arange(count + 1)))]
    if block.coded:
        return np.array([block.take(run).weighted_gram(weights[run]) for run in runs])
    rows = np.multiply(block.to_dense(), np.sqrt(weights)[:, np.newaxis], order="C")
    return np.array([np.dot(rows[run].T, rows[run]) for run in runs])
