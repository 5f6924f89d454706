"""The information within each cluster, for any family."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.family import Binary
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.families.family import Family

B = TypeVar("B", bound=DesignMatrix)
_Pieces = list[tuple[Array, Floats]]  # Positions among the clusters, and a matrix for each.


def cluster_information(
    family: Family[B],
    parts: Stream[Rows],
    block_of: Callable[[Rows], B],
    parameters: Floats,
    keys: Array,
) -> Floats:
    """For the clusters with these sorted keys: (count, k, k)."""

    def of_part(rows: Rows) -> _Pieces:
        own, units = cluster_keys(rows.special)
        wanted = np.isin(own, keys)
        if not (count := int(wanted.sum())):
            return []
        # The smallest integers sort fastest.
        units = np.where(wanted, np.cumsum(wanted) - 1, count).astype(np.uint16)[units]
        order = np.argsort(units, kind="stable")[: np.count_nonzero(units < count)]
        rows, edges = rows.take(order), np.searchsorted(units[order], np.arange(count + 1))
        runs = [slice(*each) for each in pairwise(edges.tolist())]
        if type(family) is Binary:
            matrices = _binary_information(parameters, cast(BinomialBlock, block_of(rows)), runs)
        else:
            sums = (family.sums(parameters[np.newaxis], True, block_of(rows.take(x))) for x in runs)
            matrices = np.concatenate([np.asarray(each.information) for each in sums])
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


def _binary_information(parameters: Floats, block: BinomialBlock, runs: list[slice]) -> Floats:
    """X' W X for each run of rows, without the cost of a block for each."""
    p, q = event_probabilities(block.log_odds(parameters[np.newaxis])[0])
    weights = block.totals * p * q
    if block.coded:
        return np.array([block.take(run).weighted_gram(weights[run]) for run in runs])
    rows = np.multiply(block.to_dense(), np.sqrt(weights)[:, np.newaxis], order="C")
    return np.array([np.dot(rows[run].T, rows[run]) for run in runs])
