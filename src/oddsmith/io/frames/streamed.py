"""Files and queries, which are read a piece at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from math import inf
from typing import Self

from oddsmith.core.batch import Batch, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.sequential import SequentialStream
from oddsmith.core.stream import Stream
from oddsmith.io.buffers import Arrow
from oddsmith.io.conversion import (
    ColumnProfile,
    column_notation,
    convert,
    profile_column,
)
from oddsmith.io.files import DataFile
from oddsmith.io.frames.in_memory import SMALL_BYTES, InMemorySource, samples
from oddsmith.io.tabular import LocalSource
from oddsmith.io.text.codes import CodeCheck
from oddsmith.io.text.notation import Notation


class Reader(ABC):
    """Reads the unconverted cells of one file format or kind of query."""

    def __init__(self, files: Sequence[DataFile], notation: Notation) -> None:
        self.files, self.notation = tuple(files), notation
        self.header: tuple[str, ...] = ()
        self.labels: Mapping[str, str] = {}
        # By column: a labelled category's levels by code, and the codes that are off its scale.
        self.value_labels: dict[str, dict[float, str]] = {}
        self.off_scale: dict[str, dict[float, str]] = {}
        self.ordered: Callable[[], Collection[str]] = tuple  # Gives the ordered categories.
        self.notes: dict[str, str] = {}  # By topic, so that a later pass can bring one up to date.
        self.head: Arrow = None  # The first rows of every column, if opening had to read them.
        self.complete = False  # Whether `head` is all the rows.
        self.steps: int | None = None  # About how many tables a pass gives.

    @abstractmethod
    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        """One or more tables of the columns at `positions`.

        `marks` has the decimal mark of each column that a parser may hand over as floats.
        """

    def typed(self, position: int) -> Arrow:
        """An empty array of the column's type, where that may spare reading any of it."""
        return None

    def plain_bytes(self, positions: Sequence[int]) -> float:
        """What one of `read`'s tables takes in the file, if it is stored as plain numbers."""
        return inf

    def with_value_labels(self, profile: ColumnProfile) -> ColumnProfile:
        levels = tuple(self.value_labels.get(profile.name, {}).items())
        off_scale = tuple(self.off_scale.get(profile.name, {}).items())
        field = replace(profile.field, value_labels=levels, off_scale=off_scale)
        return replace(profile, field=field)

    def in_memory(self) -> Self:
        kept = copy(self)
        kept.files = tuple(file.in_memory() for file in self.files)
        return kept


def source_of(reader: Reader) -> LocalSource:
    return _WholeFile(reader) if reader.complete else StreamedSource(reader)


class _WholeFile(InMemorySource):
    """A file that is small enough to be read at once."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(
            reader.header,
            reader.head.num_rows,
            reader.head.column,
            reader.notation,
            labels=reader.labels,
            notes=tuple(reader.notes.values()),
            private=True,
            ordered=reader.ordered,
        )
        self.paths = _paths(reader)
        self._reader = reader

    def _profile(self, name: str) -> ColumnProfile:
        return self._reader.with_value_labels(super()._profile(name))


def _paths(reader: Reader) -> tuple[str, ...]:
    return tuple(file.path for file in reader.files if file.path)


class StreamedSource(LocalSource):
    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.header)
        self.paths = _paths(reader)
        self._reader = reader
        self._rows: int | None = None

    @property
    def is_repeatable(self) -> bool:
        return bool(self._reader.files)

    @property
    def is_slow_to_read(self) -> bool:
        return True

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._reader.notes.values())

    def _profile(self, name: str) -> ColumnProfile:
        reader, cells = self._reader, self._samples(self.positions[name])
        notation = column_notation(reader.notation, name, self.positions)
        found = profile_column(name, cells, notation, reader.labels.get(name))
        return reader.with_value_labels(found)

    def _is_ordered(self, name: str) -> bool:
        return name in self._reader.ordered()

    def _samples(self, position: int) -> Iterator[Arrow]:
        if self._reader.head is not None:
            yield from samples(self._reader.head.column(position))
        elif (typed := self._reader.typed(position)) is not None:
            yield typed
        for table in self._reader.read([position], {}):
            yield from samples(table.column(0))

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        return self.checked_batches(kinds, ())

    def checked_batches(self, kinds: Mapping[str, Kind], levels: Collection[str]) -> Stream[Batch]:
        wanted = self.wanted(kinds)
        places = {name: self.positions[each.name] for name, (each, _) in wanted.items()}
        positions = sorted(set(places.values())) or [0]
        order = {position: index for index, position in enumerate(positions)}
        marks = {places[name]: each.notation.mark for name, (each, _) in wanted.items()}
        for name, (each, kind) in wanted.items():
            if name in levels or not kind is each.field.kind is Kind.NUMBER:
                marks.pop(places[name], None)

        def to_batch(table: Arrow, start: int) -> Batch:
            columns = {
                name: convert(table.column(order[places[name]]), each, kind, start)
                for name, (each, kind) in wanted.items()
            }
            return Batch(columns, table.num_rows, start)

        def tasks() -> Iterator[Callable[[], Batch]]:
            start, checks = 0, {order[places[name]]: CodeCheck(name) for name in levels}
            for table in self._reader.read(positions, marks):
                for at, codes in checks.items():
                    codes.check(table.column(at))
                yield partial(to_batch, table, start)
                start += table.num_rows
            self._check(start)

        return SequentialStream(
            tasks, "Reading the rows", self._reader.steps, self._reader.plain_bytes(positions)
        )

    def tables(self) -> Iterator[Arrow]:
        return self._reader.read(range(len(self.header)), {})

    def retain(self, names: Iterable[str]) -> "StreamedSource":
        if sum(file.size for file in self._reader.files) > SMALL_BYTES:
            return self
        kept = copy(self)
        kept._reader = self._reader.in_memory()
        return kept

    def _check(self, rows: int) -> None:
        if self._rows not in (None, rows):
            raise OddsmithError(
                f"The data changed between passes, from {self._rows:,} rows to {rows:,}. "
                "Save them to a file first, or start again once nothing is changing them."
            )
        self._rows = rows
