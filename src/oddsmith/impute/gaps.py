"""Counts and patterns of missing values, in one pass over data of any size."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Batch, Kind
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.io.source import CellParseError, Source

_MAX_PATTERNS = 20  # The commonest are listed.


def missing_value_tables(
    source: Source, names: Sequence[str], *, by_gaps: bool
) -> tuple[TableData, TableData]:
    """By column; and by pattern, with a true/false column for each column that has gaps."""
    found = _count_patterns(source, {name: source.field(name).kind for name in names})
    ranked = sorted(found.items(), key=lambda pair: (-pair[1], pair[0]))
    rows = np.array([count for _, count in ranked], np.int64)
    packed = np.frombuffer(b"".join(pattern for pattern, _ in ranked), np.uint8)
    patterns = np.unpackbits(packed.reshape(-1, (len(names) + 7) // 8), 1, len(names)).astype(bool)
    total, missing = int(rows.sum()), rows @ patterns
    complete = int(rows[~patterns.any(axis=1)].sum())
    order = np.argsort(-missing, kind="stable") if by_gaps else slice(None)
    listed, missing = np.array(names, object)[order], missing[order]
    by_column = TableData(
        "Missing values",
        {"column": listed, "missing": missing, "share": missing / max(total, 1)},
        (
            DisplayColumn("column", "column"),
            DisplayColumn("missing", "missing", Format.COUNT),
            DisplayColumn("share", "share", Format.PERCENT),
        ),
        (f"No value is missing in {complete:,} of {pluralize(total, 'row')}.",),
    )
    return by_column, _pattern_table(names, patterns, rows)


def _pattern_table(names: Sequence[str], patterns: Array, rows: Array) -> TableData:
    shown, listed = patterns[:_MAX_PATTERNS], rows[:_MAX_PATTERNS]
    texts = [
        join_words(names[at] for at in np.flatnonzero(each).tolist()) or "(none)" for each in shown
    ]
    columns = {"missing": np.array(texts, object), "rows": listed, "share": listed / rows.sum()}
    counts = rows @ patterns
    gapped = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    own = distinct_names((names[at] for at in gapped), columns)
    columns |= dict(zip(own, shown.T[gapped], strict=True))
    others = rows[_MAX_PATTERNS:]
    note = f"Rarer patterns, in {pluralize(others.sum(), 'row')}, are not shown."
    return TableData(
        "Patterns of missing values",
        columns,
        (
            DisplayColumn("missing", "missing"),
            DisplayColumn("rows", "rows", Format.COUNT),
            DisplayColumn("share", "share", Format.PERCENT),
        ),
        (note,) * bool(len(others)),
    )


def _count_patterns(source: Source, kinds: dict[str, Kind]) -> Counter[bytes]:
    try:
        return source.batches(kinds).fold(partial(_batch_patterns, list(kinds)))
    except CellParseError as error:  # A cell that is no number is still not missing.
        if kinds.get(error.column, Kind.TEXT) is Kind.TEXT:
            raise
        return _count_patterns(source, kinds | {error.column: Kind.TEXT})


def _batch_patterns(names: list[str], batch: Batch) -> Counter[bytes]:
    missing = np.zeros((batch.n_rows, len(names)), bool)
    for at, name in enumerate(names):
        if (gaps := batch.columns[name].missing()) is not None:
            missing[:, at] = gaps
    packed = np.packbits(missing, axis=1)
    patterns, counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)
    return Counter(dict(zip(patterns.tolist(), counts.tolist(), strict=True)))
