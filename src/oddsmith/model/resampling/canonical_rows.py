"""A fit's rows in a form that is the same for every source, so that their resamples are too.

A fit may aggregate equal rows batch by batch, and batches differ from one source to another.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import or_

import numpy as np

from oddsmith.core.batch import Batch
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.aggregation import ALWAYS_AGGREGATE_ROWS, aggregate_rows
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.model_frame import Rows, concatenate_rows, encode_rows
from oddsmith.design.prepare import PreparedData

_MAX_PATTERNS = 200_000

_Tables = list[Rows] | None  # None once there are too many patterns.


@contextmanager
def canonical_rows(
    prepared: PreparedData, batches: Callable[[], Stream[Batch]]
) -> Iterator[PreparedData]:
    """One sorted table of counts where few rows differ, and otherwise the rows as they came."""
    design, tally = prepared.design, prepared.row_counts
    used = tally.rows - tally.dropped - tally.excluded
    table = _pattern_table(prepared, max(min(used // 2, _MAX_PATTERNS), ALWAYS_AGGREGATE_ROWS))
    if table is not None:
        yield replace(prepared, rows=SingleChunk(_sorted(table)), n_rows=len(table))
    elif prepared.rows.fold(lambda chunk: chunk.is_aggregated, or_):
        with batches().map(partial(encode_rows, design.plan)).cached() as rows:
            yield replace(prepared, rows=rows.map(partial(recode_rows, design)), n_rows=used)
    else:
        yield prepared


def _pattern_table(prepared: PreparedData, max_patterns: int) -> Rows | None:
    design, rows = prepared.design, prepared.rows
    if design.plan.special.given.keys() - {"counts", "trials"} or not all(
        factor.discrete for factor in design.factors
    ):
        return None
    if isinstance(rows, SingleChunk):
        tables = [rows.part] if rows.part.is_aggregated else None
    else:
        tables = rows.fold(
            lambda chunk: [_aggregate([chunk])], partial(_merge_tables, max_patterns)
        )
    if tables is None:
        return None
    table = tables[0] if len(tables) == 1 else _aggregate(tables)
    return replace(table, row_counts=prepared.row_counts) if len(table) <= max_patterns else None


def _aggregate(chunks: list[Rows]) -> Rows:
    rows = concatenate_rows(chunks)
    return aggregate_rows(
        rows if rows.totals is not None else replace(rows, totals=np.ones(len(rows)))
    )


def _merge_tables(max_patterns: int, first: _Tables, second: _Tables) -> _Tables:
    if first is None or second is None:
        return None
    if sum(map(len, tables := first + second)) <= 2 * max_patterns:
        return tables
    table = _aggregate(tables)
    return [table] if len(table) <= max_patterns else None


def _sorted(table: Rows) -> Rows:
    """Sort by the levels' labels, since only some sources can declare an order of levels."""
    if not any(table.labels):
        return table
    keys = [
        values if labels is None else np.argsort(np.argsort(np.array(labels, object)))[values]
        for values, labels in zip(table.values, table.labels, strict=True)
    ]
    return replace(
        table.take(np.lexsort(keys[::-1])), row_counts=table.row_counts, is_aggregated=True
    )
