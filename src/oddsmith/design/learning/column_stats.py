"""One pass over the rows: which levels occur, how often, and the means of the numbers."""

from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.aggregation import aggregate_rows
from oddsmith.design.design import factor_name
from oddsmith.design.model_frame import LevelLabels, RowCounts, Rows, concatenate_rows
from oddsmith.design.plan import Plan
from oddsmith.formula.evaluate import fast_sum
from oddsmith.formula.tree import Node

MAX_LEVELS = 10_000
_MAX_CELLS = 200_000  # A larger table of counts stays a stream.

# Observations and binary events by level. A number that is not all 0 and 1 has none.
LevelCounts = dict[str, tuple[float, float]] | None


@dataclass(frozen=True)
class ColumnStats:
    row_counts: RowCounts
    n_rows: int  # Rows in the stream, after any reduction to counts.
    level_counts: tuple[LevelCounts, ...]
    sums: tuple[float, ...]  # Weighted.
    aggregated: tuple[Rows, ...] | None  # All the rows, if they reduced to few counts.


def collect_column_stats(plan: Plan, rows: Stream[Rows]) -> ColumnStats:
    nodes = plan.terms.factors
    return rows.fold(lambda part: _chunk_stats(nodes, part), lambda a, b: _merge(nodes, a, b))


def _chunk_stats(nodes: tuple[Node, ...], rows: Rows) -> ColumnStats:
    weights = None if rows.single else rows.case_weights()
    levels: list[LevelCounts] = []
    sums: list[float] = []
    known = rows.sums or (None,) * len(nodes)
    for node, values, labels, total in zip(nodes, rows.values, rows.labels, known, strict=True):
        counted = labels is not None or values.dtype == bool
        levels.append(
            _check_level_count(node, _level_counts(rows, values, labels)) if counted else None
        )
        if weights is None and values.dtype == bool:
            total = float(np.count_nonzero(values))
        elif total is None and labels is None:
            # Not a dot product: on a busy machine, waking BLAS's threads takes far longer.
            total = fast_sum(values if weights is None else weights * values)
        sums.append(total or 0.0)
    return ColumnStats(
        rows.row_counts,
        len(rows),
        tuple(levels),
        tuple(sums),
        (rows,) if rows.is_aggregated else None,
    )


def _level_counts(rows: Rows, values: Array, labels: LevelLabels) -> dict[str, tuple[float, float]]:
    names = ("0", "1") if labels is None else labels
    counts: tuple[Array, Array]
    if rows.response_labels is not None:
        counts = np.bincount(values, rows.totals, len(names)), np.zeros(len(names))
    elif rows.totals is not None:
        counts = (
            np.bincount(values, rows.totals, len(names)),
            np.bincount(values, rows.response, len(names)),
        )
    elif labels is None:
        n, events = int(np.count_nonzero(values)), int(np.count_nonzero(values & rows.response))
        return {"0": (len(rows) - n, rows.row_counts.events - events), "1": (n, events)}
    else:
        key = np.multiply(values, 2, dtype=np.intp)
        key += rows.response
        both = np.bincount(key, minlength=2 * len(names))
        counts = both[::2] + both[1::2], both[1::2]
    pairs = zip(counts[0].tolist(), counts[1].tolist(), strict=True)
    return {name: pair for name, pair in zip(names, pairs, strict=True) if pair[0]}


def _merge(nodes: tuple[Node, ...], first: ColumnStats, second: ColumnStats) -> ColumnStats:
    cells = first.aggregated + second.aggregated if first.aggregated and second.aggregated else None
    if cells and sum(map(len, cells)) > 2 * _MAX_CELLS:
        merged = aggregate_rows(concatenate_rows(cells))
        cells = (merged,) if len(merged) <= _MAX_CELLS else None
    return ColumnStats(
        first.row_counts + second.row_counts,
        first.n_rows + second.n_rows,
        tuple(map(_merge_levels, nodes, first.level_counts, second.level_counts)),
        tuple(a + b for a, b in zip(first.sums, second.sums, strict=True)),
        cells,
    )


def _merge_levels(node: Node, first: LevelCounts, second: LevelCounts) -> LevelCounts:
    if first is None or second is None:
        return None
    for label, (n, events) in second.items():
        before = first.get(label, (0, 0))
        first[label] = (before[0] + n, before[1] + events)
    return _check_level_count(node, first)


def _check_level_count(node: Node, levels: dict[str, tuple[float, float]]) -> LevelCounts:
    if len(levels) > MAX_LEVELS:
        raise OddsmithError(
            f"{factor_name(node)!r} has more than {MAX_LEVELS:,} levels, which is the limit; "
            f"{next(iter(levels))!r} is one. If it is an identifier, leave it out of the formula. "
            "If not, group its levels."
        )
    return levels
