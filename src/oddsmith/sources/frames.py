"""Tables in memory."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from math import ceil
from typing import Any

import pyarrow as pa

from oddsmith.batch import Batch, Column, Kind
from oddsmith.errors import OddsmithError, counted
from oddsmith.sources.arrays import (
    cells_of,
    declared_orders,
    is_ranked,
    ranked_columns,
    to_arrow,
    with_order,
)
from oddsmith.sources.buffers import Arrow, whole
from oddsmith.sources.convert import Cells, Profile, column_notation, convert, profile, readied
from oddsmith.sources.late_codes import CodeCheck
from oddsmith.sources.notation import Notation
from oddsmith.sources.source import Field
from oddsmith.sources.stream import Ready, Slices, Stream
from oddsmith.sources.tabular import Tabular, batch_rows

SMALL_BYTES = 50 << 20
_FIELDS = {kind: Field(kind) for kind in Kind}
_SAMPLE_PIECES, _PIECE_ROWS = 16, 1024
_JUDGED_WHOLE = 65_536  # Up to so many rows, a sample would save little.


class Frame(Tabular):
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
        ranked: Callable[[], Collection[str]] = tuple,
    ) -> None:
        super().__init__(map(str, names))
        self._rows, self._fetch, self._notation = rows, fetch, notation
        self._labels, self._notes, self._private = labels or {}, tuple(notes), private
        self._cells: dict[str, Cells] = {}
        self._ranked = ranked

    @property
    def known_rows(self) -> int:
        return self._rows

    @property
    def steady(self) -> bool:
        return self._private

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    def _profile(self, name: str) -> Profile:
        cells, notation = self._column(name), self._notation_of(name)
        if isinstance(cells, Column) and cells.kind is not Kind.TEXT:
            return Profile(name, _FIELDS[cells.kind], notation)
        if self._rows <= min(_JUDGED_WHOLE, SMALL_BYTES // (8 * len(self.header))):
            cells = self._cells[name] = readied(cells, name, notation)
        return profile(name, samples(cells), notation, self._labels.get(name))

    def _notation_of(self, name: str) -> Notation:
        return column_notation(self._notation, name, self.positions)

    def _is_ranked(self, name: str) -> bool:
        return is_ranked(self._fetch(self.positions[name])) or name in self._ranked()

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        plan = [
            (name, self._cells_for(each.name, kind), each, kind)
            for name, (each, kind) in self.wanted(kinds).items()
        ]
        step = batch_rows(len(plan))
        if len(plan) <= 16:
            # Threads queue for the interpreter between columns, so fewer turns are faster.
            step *= min(max(self._rows // (7 * step), 1), 4)
        if self._rows <= step:
            columns = {name: convert(cells, each, kind, 0) for name, cells, each, kind in plan}
            return Ready(Batch(columns, self._rows))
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
        return Slices([partial(read, start) for start in range(0, self._rows, step)], int(budget))

    def checked_batches(self, kinds: Mapping[str, Kind], levels: Collection[str]) -> Stream[Batch]:
        for name in levels if self._rows > _JUDGED_WHOLE else ():
            if not isinstance(cells := self._column(self.locate(name)), Column):
                CodeCheck(name).check(cells)
        return self.batches(kinds)

    def keep(self, names: Iterable[str]) -> "Frame":
        if self._private:
            return self
        used = {name: self._column(name) for name in map(self.locate, names)}
        if sum(map(_size, used.values())) > SMALL_BYTES:
            return self
        copies = [_copied(cells) for cells in used.values()]
        kept = Frame(used, self._rows, copies.__getitem__, self._notation, private=True)
        kept._cells = dict(zip(used, copies, strict=True))
        kept._profiles, kept._gaps = copy(self._profiles), self._gaps
        return kept

    def tables(self) -> Iterator[Arrow]:
        columns = [to_arrow(cells_of(self._fetch(at), name)) for at, name in enumerate(self.header)]
        table, step = pa.Table.from_arrays(columns, list(self.header)), batch_rows(len(columns))
        return (table.slice(start, step) for start in range(0, max(self._rows, 1), step))

    def cells_in(self, table: Arrow, start: int, name: str, kind: Kind) -> Cells:
        return _slice(self._cells_for(name, kind), start, start + table.num_rows)

    def _cells_for(self, name: str, kind: Kind) -> Cells:
        """The column, in the form from which `kind` is soonest made."""
        return self._column(name)

    def _column(self, name: str) -> Cells:
        cells = self._cells.get(name)
        if cells is None:
            cells = self._cells[name] = cells_of(self._fetch(self.positions[name]), name)
        return cells


def from_arrow(table: Arrow, notation: Notation) -> Frame:
    orders, names = declared_orders(table.schema), table.schema.names

    def fetch(index: int) -> Arrow:
        column = table.column(index)
        return with_order(column, orders[names[index]]) if names[index] in orders else column

    return Frame(
        names, table.num_rows, fetch, notation, ranked=partial(ranked_columns, table.schema)
    )


def from_pandas(frame: Any, notation: Notation) -> Frame:
    # Making a Series of each column would take longer than a small fit.
    fetch = getattr(frame, "_get_column_array", lambda index: frame.iloc[:, index])
    return Frame(frame.columns.tolist(), len(frame), fetch, notation)


def from_columns(columns: Mapping[Any, Any], notation: Notation) -> Frame:
    names, values = list(columns), list(columns.values())
    rows = len(values[0]) if values else 0
    for name, each in columns.items():
        if len(each) != rows:
            raise OddsmithError(
                f"Column {name!r} has {counted(len(each), 'value')}, but {names[0]!r} has "
                f"{rows:,}. Give every column one value for each row."
            )
    return Frame(names, rows, values.__getitem__, notation)


def samples(cells: Cells) -> Iterator[Cells]:
    """Pieces spread over the column and then, in case those are empty, all of it."""
    if isinstance(cells, Column) or len(cells) <= _JUDGED_WHOLE:
        yield cells
        return
    step = (len(cells) - _PIECE_ROWS) // (_SAMPLE_PIECES - 1)
    pieces = [whole(cells.slice(step * index, _PIECE_ROWS)) for index in range(_SAMPLE_PIECES)]
    yield pa.chunked_array(pieces)
    step = batch_rows(1)
    yield from (cells.slice(start, step) for start in range(0, len(cells), step))


def _slice(cells: Cells, start: int, stop: int) -> Cells:
    if isinstance(cells, Column):
        return cells.take(slice(start, stop))
    return cells.slice(start, stop - start)


def _size(cells: Cells) -> int:
    if isinstance(cells, Column):
        return int(cells.values.nbytes)
    # Older versions of Arrow cannot measure a slice of string views.
    return int(cells.get_total_buffer_size() if cells.type == pa.string_view() else cells.nbytes)


def _copied(cells: Cells) -> Cells:
    if isinstance(cells, Column):
        return Column(cells.kind, cells.values.copy(), cells.gaps, cells.labels)
    # Arrow never changes its numbers, but they may be a view of a NumPy array that does.
    return pa.concat_arrays([whole(cells)]) if pa.types.is_primitive(cells.type) else cells
