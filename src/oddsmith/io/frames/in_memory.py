"""Tables in memory."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from math import ceil
from typing import Any

import pyarrow as pa

from oddsmith.core.batch import Batch, Column, Kind
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream
from oddsmith.io.buffers import Arrow, combine_chunks
from oddsmith.io.conversion import (
    ColumnProfile,
    RawColumn,
    column_notation,
    convert,
    profile_column,
)
from oddsmith.io.frames.arrays import (
    declared_orders,
    is_ordered,
    ordered_columns,
    to_arrow,
    to_raw_column,
    with_order,
)
from oddsmith.io.tabular import LocalSource, batch_rows
from oddsmith.io.text.codes import CodeCheck
from oddsmith.io.text.notation import Notation

SMALL_BYTES = 50 << 20
_SAMPLE_PIECES, _PIECE_ROWS = 16, 1024
_MAX_UNSAMPLED_ROWS = 65_536  # Up to so many rows, a sample would save little.


class InMemorySource(LocalSource):
    """Columns that `fetch` gives by position, each looked at only when it is first used."""

    def __init__(
        self,
        names: Iterable[object],
        rows: int,
        fetch: Callable[[int], Any],
        notation: Notation,
        *,
        labels: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
        private: bool = False,
        ordered: Callable[[], Collection[str]] = tuple,
    ) -> None:
        super().__init__(map(str, names))
        self._rows, self._fetch, self._notation = rows, fetch, notation
        self._labels, self._notes, self._private = labels or {}, tuple(notes), private
        self._cells: dict[str, RawColumn] = {}
        self._ordered = ordered

    @property
    def known_rows(self) -> int:
        return self._rows

    @property
    def is_repeatable(self) -> bool:
        return self._private

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    def _profile(self, name: str) -> ColumnProfile:
        cells, notation = self._column(name), column_notation(self._notation, name, self.positions)
        return profile_column(name, samples(cells), notation, self._labels.get(name))

    def _is_ordered(self, name: str) -> bool:
        return is_ordered(self._fetch(self.positions[name])) or name in self._ordered()

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        plan = [
            (name, self._column(each.name), each, kind)
            for name, (each, kind) in self.wanted(kinds).items()
        ]
        step = batch_rows(len(plan))
        if len(plan) <= 16:
            # Threads queue for the interpreter between columns, so fewer turns are faster.
            step *= min(max(self._rows // (7 * step), 1), 4)
        if self._rows <= step:
            columns = {name: convert(cells, each, kind, 0) for name, cells, each, kind in plan}
            return SingleChunk(Batch(columns, self._rows))
        # An even number of equal batches keeps two threads busy to the end.
        step = ceil(self._rows / (2 * ceil(self._rows / (2 * step))))

        def read(start: int) -> Batch:
            stop = min(start + step, self._rows)
            columns = {
                name: convert(_slice(cells, start, stop), each, kind, start)
                for name, cells, each, kind in plan
            }
            return Batch(columns, stop - start, start)

        budget = SMALL_BYTES + 0.4 * sum(_size(cells) for _, cells, _, _ in plan)
        return InMemoryStream(
            [partial(read, start) for start in range(0, self._rows, step)], int(budget)
        )

    def checked_batches(self, kinds: Mapping[str, Kind], levels: Collection[str]) -> Stream[Batch]:
        for name in levels if self._rows > _MAX_UNSAMPLED_ROWS else ():
            if not isinstance(cells := self._column(self.resolve_name(name)), Column):
                CodeCheck(name).check(cells)
        return self.batches(kinds)

    def retain(self, names: Iterable[str]) -> "InMemorySource":
        if self._private:
            return self
        used = {name: self._column(name) for name in map(self.resolve_name, names)}
        if sum(map(_size, used.values())) > SMALL_BYTES:
            return self
        copies = [_copied(cells) for cells in used.values()]
        kept = InMemorySource(used, self._rows, copies.__getitem__, self._notation, private=True)
        kept._cells = dict(zip(used, copies, strict=True))
        kept._profiles, kept._missing_rules = copy(self._profiles), self._missing_rules
        return kept

    def tables(self) -> Iterator[Arrow]:
        columns = [
            to_arrow(to_raw_column(self._fetch(at), name)) for at, name in enumerate(self.header)
        ]
        table, step = pa.Table.from_arrays(columns, list(self.header)), batch_rows(len(columns))
        return (table.slice(start, step) for start in range(0, max(self._rows, 1), step))

    def cells_in(self, table: Arrow, start: int, name: str) -> RawColumn:
        return _slice(self._column(name), start, start + table.num_rows)

    def _column(self, name: str) -> RawColumn:
        cells = self._cells.get(name)
        if cells is None:
            cells = self._cells[name] = to_raw_column(self._fetch(self.positions[name]), name)
        return cells


def from_arrow(table: Arrow, notation: Notation) -> InMemorySource:
    orders, names = declared_orders(table.schema), table.schema.names

    def fetch(index: int) -> Arrow:
        column = table.column(index)
        return with_order(column, orders[names[index]]) if names[index] in orders else column

    return InMemorySource(
        names, table.num_rows, fetch, notation, ordered=partial(ordered_columns, table.schema)
    )


def from_pandas(frame: Any, notation: Notation) -> InMemorySource:
    names = frame.columns.tolist()
    # By name is over twice as fast, which tells with thousands of columns.
    by_name = frame.columns.is_unique and all(isinstance(name, str) for name in names)

    def fetch(index: int) -> Any:
        return frame[names[index]] if by_name else frame.iloc[:, index]

    return InMemorySource(names, len(frame), fetch, notation)


def from_columns(columns: Mapping[Any, Any], notation: Notation) -> InMemorySource:
    names, values = list(columns), list(columns.values())
    rows = len(values[0]) if values else 0
    for name, each in columns.items():
        if len(each) != rows:
            raise OddsmithError(
                f"Column {name!r} has {pluralize(len(each), 'value')}, but {names[0]!r} has "
                f"{rows:,}. Give every column one value for each row."
            )
    return InMemorySource(names, rows, values.__getitem__, notation)


def samples(cells: RawColumn) -> Iterator[RawColumn]:
    """Pieces spread over the column and then, in case those are empty, all of it."""
    if isinstance(cells, Column) or len(cells) <= _MAX_UNSAMPLED_ROWS:
        yield cells
        return
    step = (len(cells) - _PIECE_ROWS) // (_SAMPLE_PIECES - 1)
    pieces = [
        combine_chunks(cells.slice(step * index, _PIECE_ROWS)) for index in range(_SAMPLE_PIECES)
    ]
    yield pa.chunked_array(pieces)
    step = batch_rows(1)
    yield from (cells.slice(start, step) for start in range(0, len(cells), step))


def _slice(cells: RawColumn, start: int, stop: int) -> RawColumn:
    if isinstance(cells, Column):
        return cells.take(slice(start, stop))
    return cells.slice(start, stop - start)


def _size(cells: RawColumn) -> int:
    if isinstance(cells, Column):
        return int(cells.values.nbytes)
    # Older versions of Arrow cannot measure a slice of string views.
    return int(cells.get_total_buffer_size() if cells.type == pa.string_view() else cells.nbytes)


def _copied(cells: RawColumn) -> RawColumn:
    if isinstance(cells, Column):
        return Column(cells.kind, cells.values.copy(), cells.missing_mask, cells.labels)
    # Arrow never changes its numbers, but they may be a view of a NumPy array that does.
    return pa.concat_arrays([combine_chunks(cells)]) if pa.types.is_primitive(cells.type) else cells
