"""The columns that a model uses, held in memory, and a source that gives a copy of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.core.batch import Batch, Column, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.plan import Plan
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import lookup_by_code
from oddsmith.io.source import CellParseError, ColumnInfo, Source

MAX_HELD_CELLS = 20_000_000  # Rows x columns. Each thread works on several copies of them.


class HeldSource(Source):
    """A source of one batch in memory. It is built on use, so that many copies take little room."""

    def __init__(self, fields: Mapping[str, ColumnInfo], make: Callable[[], Batch]) -> None:
        self.names, self.fields, self.batch = tuple(fields), fields, make

    def field(self, name: str) -> ColumnInfo:
        return self.fields[name]

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        return SingleChunk(self.batch())

    def retain(self, names: Iterable[str]) -> "HeldSource":
        return self

    @property
    def is_repeatable(self) -> bool:
        return True


def hold(plan: Plan, source: Source, others: Sequence[str]) -> HeldSource:
    """The plan's columns and some others. Each marks its gaps in `missing_mask`."""
    fields = {**plan.fields, **{name: source.field(name) for name in others}}
    kinds = {name: Kind.TEXT if fields[name].codes else fields[name].kind for name in others}
    kinds |= plan.kinds
    parts, rows = [], 0
    try:
        for part in source.checked_batches(kinds, plan.numeric_levels):
            parts.append(part)
            if (rows := rows + part.n_rows) * len(kinds) > MAX_HELD_CELLS:
                raise OddsmithError(
                    "Multiple imputation holds its columns in memory, and the limit is "
                    f"{MAX_HELD_CELLS:,} values. Use a sample of the rows, or fewer columns."
                )
    except CellParseError as error:
        if (as_text := plan.reading_as_text(error.column)) is None:
            raise
        return hold(as_text, source, others)
    joined = concatenate_batches(parts)
    whole = joined.with_columns({name: Evaluator(joined).column(name) for name in kinds})
    fields |= {x: replace(fields[x], kind=Kind.TEXT) for x in kinds if kinds[x] is Kind.TEXT}
    return HeldSource(fields, lambda: whole)


def concatenate_batches(parts: Sequence[Batch]) -> Batch:
    """A private copy of the batches, end to end."""
    columns = {name: _joined([x.columns[name] for x in parts]) for name in parts[0].columns}
    excluded = [part.excluded for part in parts if part.excluded is not None]
    rows = sum(part.n_rows for part in parts)
    return Batch(columns, rows, excluded=np.concatenate(excluded) if excluded else None)


def _joined(parts: Sequence[Column]) -> Column:
    if parts[0].kind is Kind.TEXT:
        shared: dict[str, int] = {}
        codes = [
            lookup_by_code(
                [shared.setdefault(x, len(shared)) for x in part.labels], -1, part.values
            )
            for part in parts
        ]
        return Column(Kind.TEXT, np.concatenate(codes), labels=tuple(shared))
    missing = np.concatenate([np.isnan(part.floats()) for part in parts])
    values = np.concatenate([part.values for part in parts])
    if values.dtype.kind == "f":
        values[missing] = np.nan
    return Column(parts[0].kind, values, missing if missing.any() else None)
