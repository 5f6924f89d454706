"""Polars lazy frames and DuckDB relations, which are run anew for each pass."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from oddsmith.core.errors import OddsmithError
from oddsmith.io.buffers import Arrow
from oddsmith.io.frames.arrays import to_arrow, to_raw_column, with_order
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.tabular import batch_rows
from oddsmith.io.text.notation import Notation


class PolarsLazyReader(Reader):
    def __init__(self, frame: Any, notation: Notation) -> None:
        super().__init__([], notation)
        self._frame = frame
        with self._running():
            self._empty = sys.modules["polars"].DataFrame(schema=frame.collect_schema())
        self.header = tuple(self._empty.columns)

    def typed(self, position: int) -> Arrow:
        return _from_polars(self._empty[:, [position]]).column(0)

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        query = self._frame.select(sys.modules["polars"].nth(list(positions)))
        none = True
        with self._running():
            for frame in query.collect_batches(chunk_size=batch_rows(len(positions))):
                none = False
                yield _from_polars(frame)
        if none:
            yield _from_polars(self._empty[:, list(positions)])

    def _running(self) -> Any:
        return _failing_as(sys.modules["polars"].exceptions.PolarsError, "Polars")


def _from_polars(frame: Any) -> Arrow:
    columns = [to_arrow(to_raw_column(series, series.name)) for series in frame.get_columns()]
    return pa.Table.from_arrays(columns, frame.columns)


class DuckDBReader(Reader):
    def __init__(self, relation: Any, notation: Notation) -> None:
        super().__init__([], notation)
        self._relation = relation
        self.header = tuple(relation.columns)
        self._types = relation.types

    def typed(self, position: int) -> Arrow:
        return next(self._run(self._relation.limit(0), [position])).column(0)

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        return self._run(self._relation, positions)

    def _run(self, relation: Any, positions: Sequence[int]) -> Iterator[Arrow]:
        with _failing_as((sys.modules["duckdb"].Error, OSError, pa.ArrowInvalid), "DuckDB"):
            query = relation.project(", ".join(f"#{at + 1}" for at in positions))
            batches = query.to_arrow_reader(batch_rows(len(positions)))
            none = True
            for batch in batches:
                none = False
                yield self._table(batch.columns, positions)
            if none:
                yield self._table([pa.nulls(0, each) for each in batches.schema.types], positions)

    def _table(self, columns: list[Arrow], positions: Sequence[int]) -> Arrow:
        for index, at in enumerate(positions):
            if self._types[at].id == "enum":
                columns[index] = with_order(
                    columns[index], dict(self._types[at].children)["values"]
                )
        return pa.Table.from_arrays(columns, [self.header[at] for at in positions])


@contextmanager
def _failing_as(errors: Any, library: str) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise OddsmithError(f"{library} could not run the query: {error}") from error
