"""Whatever the user hands over as data, as a source."""

import os
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith.core.allocator import raise_mmap_threshold
from oddsmith.core.errors import OddsmithError
from oddsmith.io.formats.read_options import (
    Missing,
    ReadOptions,
    checked_delimiter,
    checked_encoding,
    checked_header,
    checked_notation,
    checked_rows,
)
from oddsmith.io.frames.arrays import is_instance
from oddsmith.io.frames.in_memory import InMemorySource, from_arrow, from_columns, from_pandas
from oddsmith.io.source import Source
from oddsmith.io.text.notation import Notation


def source(
    path: object,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    missing: Missing | None = None,
    dates: str | None = None,
    units: bool = False,
    header: bool = True,
    rows: tuple[int, int] | None = None,
) -> Source:
    """Data with what they leave ambiguous settled, to use wherever data are asked for.

    Args:
        path: A file's path, a glob, `"-"` for standard input, or a table in memory.
        sheet: A workbook's sheet, by name or by number from 1.
        encoding: A text file's encoding, such as `"cp1250"`.
        delimiter: The character between cells, or `"tab"`.
        decimal: The decimal mark, `"."` or `","`. The other one then groups thousands.
        missing: Codes for no value, beside `NA` and the like: one, a list, or a dict from column
            to either. An empty list, or one that holds `""`, replaces the usual codes.
        dates: The order in dates such as 03/04/2024: `"dmy"`, `"mdy"` or `"ymd"`.
        units: Whether the row below the header holds units, and is to be passed over.
        header: Whether the table begins with its columns' names. If not, they are `x0, x1, ...`.
        rows: The first and last line of the table, header included, counted from 1.

    >>> data = source({"dose": ["1,250", "<5", "900"]}, decimal=".", missing="<5")
    >>> print(data.field("dose").kind)
    number
    """
    if isinstance(path, Source):
        raise OddsmithError("These data are a source already. Give all options in one om.source.")
    notation = checked_notation(missing, decimal, dates)
    encoding, delimiter = checked_encoding(encoding), checked_delimiter(delimiter)
    header, rows = checked_header(header), checked_rows(rows)
    options = ReadOptions(notation, sheet, encoding, delimiter, bool(units), header, rows)
    opened = _open(path, options, False)
    for name, _ in notation.by_column:
        try:
            opened.resolve_name(name)
        except OddsmithError as error:
            raise OddsmithError(f"missing= (--missing) names {name!r}. {error}") from None
    return opened


def open_source(data: object, *, one_row: bool = False) -> Source:
    """`data` as a source. With `one_row`, a dict or pandas Series of single values is one row."""
    return data if isinstance(data, Source) else _open(data, ReadOptions(), one_row)


def _open(data: Any, options: ReadOptions, one_row: bool) -> Source:
    raise_mmap_threshold()
    if isinstance(data, str | os.PathLike):
        from oddsmith.io.files import find_files
        from oddsmith.io.formats.detection import MultiFileReader, reader_of
        from oddsmith.io.frames.streamed import source_of

        files = find_files(os.fsdecode(data))
        return source_of(
            MultiFileReader(files, options) if files[1:] else reader_of(files[0], options)
        )
    options.allow("data that are not in a file")
    if is_instance(data, "pyspark.sql", "DataFrame"):
        from oddsmith.io.spark.dataframe import SparkSource

        return SparkSource(data, options.notation)
    is_lazy = is_instance(data, "polars", "LazyFrame")
    if is_lazy or is_instance(data, "duckdb", "DuckDBPyRelation"):
        from oddsmith.io.frames.queries import DuckDBReader, PolarsLazyReader
        from oddsmith.io.frames.streamed import StreamedSource

        return StreamedSource(
            (PolarsLazyReader if is_lazy else DuckDBReader)(data, options.notation)
        )
    return _in_memory(data, options.notation, one_row)


def _in_memory(data: Any, notation: Notation, one_row: bool) -> InMemorySource:
    if is_instance(data, "pandas", "DataFrame"):
        return from_pandas(data, notation)
    if is_instance(data, "polars", "DataFrame"):
        return InMemorySource(data.columns, data.height, data.to_series, notation)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(data, notation)
    if isinstance(data, Mapping):
        return _from_mapping(data, notation, one_row)
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return from_columns({name: data[name] for name in data.dtype.names}, notation)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        grid = np.asarray(data) if isinstance(data, np.matrix) else data
        names = [f"x{index}" for index in range(grid.shape[1])]
        return InMemorySource(names, len(grid), lambda index: grid[:, index], notation)
    if is_instance(data, "pandas", "Series") and one_row:
        return InMemorySource(data.index, 1, lambda index: [data.iloc[index]], notation)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return from_columns({key: [row.get(key) for row in data] for key in keys}, notation)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return from_arrow(pa.RecordBatchReader.from_stream(data).read_all(), notation)
        except pa.ArrowInvalid as error:
            raise _not_a_table(data) from error
    raise _not_a_table(data)


def _from_mapping(data: Mapping[Any, Any], notation: Notation, one_row: bool) -> InMemorySource:
    indexes = [
        (name, each.index) for name, each in data.items() if is_instance(each, "pandas", "Series")
    ]
    for name, index in indexes[1:]:
        if len(index) == len(indexes[0][1]) and not index.equals(indexes[0][1]):
            raise OddsmithError(
                f"The Series {indexes[0][0]!r} and {name!r} have different indexes. To match rows "
                "by index, give pd.DataFrame(columns); to match by position, give each one's "
                ".array."
            )
    single = [name for name, values in data.items() if not _is_column(values)]
    if not single:
        return from_columns(data, notation)
    if not one_row:
        raise OddsmithError(
            f"Column {single[0]!r} is not a list of values. "
            "Give each column as a list or an array, with one value for each row."
        )
    rows = next((len(values) for values in data.values() if _is_column(values)), 1)
    repeated = {name: [data[name]] * rows for name in single}
    return from_columns({**data, **repeated}, notation)


def _is_column(values: object) -> bool:
    if isinstance(values, str | bytes | Mapping | set | frozenset | pa.Scalar):
        return False
    return isinstance(values, Sized) and getattr(values, "ndim", 1) != 0


def _not_a_table(data: object) -> OddsmithError:
    shape = f" of shape {data.shape}" if isinstance(data, np.ndarray) else ""
    return OddsmithError(
        f"Cannot read data of type {type(data).__name__}{shape}. Give a file's path or a glob, a "
        "pandas, Polars or Arrow table, a Polars lazy frame, a DuckDB relation, a Spark "
        "DataFrame, a dict of columns, a list of dicts or a 2-D NumPy array."
    )
