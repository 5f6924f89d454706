"""Parquet files, of which only the columns used are decoded."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import inf

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from oddsmith.io.buffers import Arrow
from oddsmith.io.files import DataFile
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.frames.arrays import declared_orders, ordered_columns, with_order
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.tabular import batch_rows

WHOLE_CELLS = 1_000_000  # A file with no more is read at once.
_BUFFER_BYTES = 1 << 20
_UNCOMPRESSED = 0.75  # Columns stored at over this share of their size are cheap to read again.


class ParquetReader(Reader):
    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        super().__init__([file], options.notation)
        with self._opened() as parquet:
            self._schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
            self.header = tuple(self._schema.names)
            self._ordered = declared_orders(self._schema)
            self.ordered = partial(ordered_columns, self._schema)
            self.complete = rows * len(self.header) <= WHOLE_CELLS
            self._stored = {} if self.complete else _bytes_in_a_row(parquet.metadata.row_group(0))
            if self.complete:
                self.head = self._with_orders(parquet.read())
        self.steps = -(-rows // batch_rows(1))

    def typed(self, position: int) -> Arrow:
        field = self._schema.field(position)
        has_levels = field.name in self._ordered or pa.types.is_dictionary(field.type)
        return None if has_levels else pa.nulls(0, field.type)

    def plain_bytes(self, positions: Sequence[int]) -> float:
        fields = [self._schema.field(at) for at in positions]
        if not all(pa.types.is_primitive(each.type) for each in fields):
            return inf
        decoded = sum(each.type.bit_width for each in fields) / 8
        stored = sum(self._stored.get(each.name, 0) for each in fields)
        return stored * batch_rows(len(fields)) if stored > _UNCOMPRESSED * decoded else inf

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        if self.complete:
            yield self.head.select(list(positions))
            return
        names = [self.header[at] for at in positions]
        with self._opened() as parquet:
            for batch in parquet.iter_batches(batch_rows(len(names)), columns=names):
                yield self._with_orders(pa.Table.from_batches([batch]).select(names))

    def _with_orders(self, table: Arrow) -> Arrow:
        for index, name in enumerate(table.schema.names):
            if name in self._ordered:
                table = table.set_column(index, name, with_order(table[name], self._ordered[name]))
        return table

    @contextmanager
    def _opened(self) -> Iterator[Arrow]:
        file = self.files[0]
        with file.opened() as stream:
            # Arrow reads its own kinds of file without the interpreter lock.
            direct = stream
            if isinstance(stream, io.BytesIO):
                direct = pa.BufferReader(file.copy)
            elif file.copy is None and isinstance(stream, io.BufferedReader):
                direct = pa.OSFile(file.path)
            try:
                with direct:
                    # As nanoseconds, Spark's timestamps would wrap round after the year 2262.
                    yield ParquetFile(
                        direct,
                        buffer_size=_BUFFER_BYTES,
                        pre_buffer=False,
                        coerce_int96_timestamp_unit="us",
                    )
            except pa.ArrowException as error:
                raise file.unreadable(error) from error


def _bytes_in_a_row(group: Arrow) -> dict[str, float]:
    """By column, as they are stored."""
    columns = map(group.column, range(group.num_columns))
    return {x.path_in_schema: x.total_compressed_size / max(group.num_rows, 1) for x in columns}
