"""Sandwich covariances: the inverse curvature on each side of the scores' sum of squares."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from oddsmith.batch import Array, Floats, Kind
from oddsmith.design.block import Block
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError
from oddsmith.formula.levels import distinct_codes
from oddsmith.solvers.likelihood import chances
from oddsmith.solvers.newton import Peak
from oddsmith.sources.stream import gathering

_Scores = list[tuple[Array, Floats]]  # Clusters' names, and the sum of the scores in each.


def sandwich(
    prepared: Prepared, block_of: Callable[[Rows], Block], peak: Peak
) -> tuple[Floats, int]:
    """The covariance, HC0 or by cluster, and the number of clusters (0 for none)."""
    cluster, parts = prepared.design.plan.options.cluster, prepared.packer.cut(prepared.rows)
    bread, count = peak.inverse[0], 0
    if cluster is None:
        scale = prepared.design.weight_scale
        middle = parts.fold(lambda rows: _squares(block_of(rows), rows, scale, peak.coefficients))
    else:
        found = parts.fold(
            lambda rows: _cluster_scores(block_of(rows), rows, peak.coefficients),
            gathering(_combined, lambda part: len(part[0]), 500_000),
        )
        _, scores = _combined(found)
        if (count := len(scores)) < 2:
            raise OddsmithError(
                f"cluster={cluster!r} has one value in the rows used. It needs two or more."
            )
        middle = scores.T @ scores * (count / (count - 1))
    return bread @ middle @ bread, count


def _squares(block: Block, rows: Rows, scale: float, coefficients: Floats) -> Floats:
    """Each observation's score is squared on its own, though a row may count many."""
    p, q = chances(block.log_odds(coefficients))
    squares = block.yes * q * q + block.no * p * p
    return np.asarray(
        block.gram(squares if rows.weights is None else squares * rows.weights * scale)[0]
    )


def cluster_groups(rows: Rows, text: DTypeLike) -> tuple[Array, Array]:
    """The names of the clusters, of type `text` if they are words; and each row's among them."""
    assert rows.cluster is not None
    names, groups = distinct_codes(rows.cluster.values)
    if rows.cluster.kind is Kind.TEXT:
        names = np.array([rows.cluster.labels[code] for code in names.tolist()], text)
    return names, groups


def _cluster_scores(block: Block, rows: Rows, coefficients: Floats) -> _Scores:
    p, q = chances(block.log_odds(coefficients)[0])
    names, groups = cluster_groups(rows, np.dtypes.StringDType())
    return [
        (names, block.grouped(block.yes * q - block.no * p, groups.astype(np.intp), len(names)))
    ]


def _combined(parts: _Scores) -> tuple[Array, Floats]:
    if len(parts) == 1:
        return parts[0]
    names, groups = distinct_codes(
        np.concatenate([names for names, _ in parts if len(names)] or [parts[0][0]])
    )
    scores = np.concatenate([sums.T for _, sums in parts], axis=1)
    return names, np.array([np.bincount(groups, each, len(names)) for each in scores], np.float64).T
