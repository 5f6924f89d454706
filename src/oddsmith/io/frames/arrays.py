"""A column of any library as cells: a view in NumPy where one will do, else an Arrow array."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.core.batch import Array, Column, Kind, number_label
from oddsmith.core.errors import OddsmithError
from oddsmith.io.buffers import Arrow, combine_chunks, from_numpy, from_strings
from oddsmith.io.conversion import RawColumn, unsupported_type_error
from oddsmith.io.text.value_parsing import may_be_rounded, text_column

_MAX_CODED = 1000  # A category with more levels is written as plain text.


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a library that is not worth importing if the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_raw_column(values: Any, name: str) -> RawColumn:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ma.MaskedArray):
        cells = _from_numpy(np.asarray(values), name)
        if isinstance(cells, Column) and cells.kind is not Kind.DATE:
            return from_numpy(cells.values, np.ma.getmaskarray(values))
        return _from_objects(values.tolist(), name)
    if is_instance(values, "polars", "Series"):
        return _from_polars(values, name)
    if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Index"):
        return _from_pandas(values.array, name)
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(values, name)
    if hasattr(values, "__array__"):
        return _from_numpy(np.asarray(values), name)
    return _from_objects(list(values), name)


def _from_numpy(values: Array, name: str) -> RawColumn:
    if values.ndim != 1:
        raise OddsmithError(
            f"Column {name!r} has the shape {values.shape}. Give it one value for each row."
        )
    dtype = values.dtype
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return Column(Kind.NUMBER, values.astype(np.float32 if dtype.itemsize < 4 else float))
    if dtype.kind in "fiu":
        return Column(Kind.NUMBER, values if dtype.isnative else values.astype(dtype.name))
    if dtype.kind == "b":
        return Column(Kind.BOOLEAN, values)
    if dtype.kind == "M":
        seconds = values.astype(np.promote_types(dtype, "M8[s]"), copy=False)
        return Column(Kind.DATE, (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    if dtype.kind in "OUST":
        return _from_objects(values if dtype.kind == "O" else values.tolist(), name)
    raise unsupported_type_error(name, dtype)


def _from_polars(series: Any, name: str) -> RawColumn:
    polars = sys.modules["polars"]
    if series.dtype == polars.Object:
        return _from_objects(series.to_list(), name)
    if series.dtype == polars.Enum:
        codes, levels = (
            combine_chunks(pa.chunked_array(series.to_physical())),
            series.dtype.categories,
        )
        return pa.DictionaryArray.from_arrays(codes, from_strings(levels), ordered=True)
    if series.dtype in (polars.Int128, polars.UInt128):
        series = series.cast(polars.String)
    return pa.chunked_array(series)


def _from_pandas(array: Any, name: str) -> RawColumn:
    pandas = sys.modules["pandas"]
    if isinstance(array, pandas.Categorical):
        labels = tuple(_text(each, name) or "" for each in _categories(array.categories))
        return Column(Kind.TEXT, array.codes, labels=labels)
    if isinstance(array, pandas.arrays.PeriodArray):
        array = array.to_timestamp()
    if isinstance(array, pandas.arrays.DatetimeArray):
        return _from_numpy(np.asarray(array.tz_localize(None)), name)
    if hasattr(array, "__arrow_array__") and not isinstance(array, pandas.arrays.IntervalArray):
        return array.__arrow_array__()
    return _from_numpy(np.asarray(array), name)


def _categories(index: Any) -> Any:
    return index.to_numpy() if index.dtype == np.float32 else index.tolist()


def _from_objects(values: Sequence[Any] | Array, name: str) -> RawColumn:
    types = set(map(type, values))
    if types <= {int, float} or types == {bool}:
        plain = np.array(list(values))
        if plain.dtype.kind in "biu" or (plain.dtype.kind == "f" and not may_be_rounded(plain)):
            return _from_numpy(plain, name)
    # Arrow is quicker, but imports pandas, and would read a mixture as its first type.
    kinds = {each for each in types if each.__name__ not in ("NoneType", "NAType", "NaTType")}
    if "pandas" in sys.modules and (len(kinds) == 1 or kinds == {str, float}):
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            if not any(issubclass(each, date) for each in kinds):
                return pa.array(values, from_pandas=True)
    if kinds == {np.float32}:
        return Column(Kind.NUMBER, np.array([_text(each, name) or "nan" for each in values], "f4"))
    return from_strings(_text(each, name) for each in values)


def _text(value: Any, name: str) -> str | None:
    """A Python value as a cell of text, which is then read like a file's."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else number_label(value)
    if isinstance(value, date | np.datetime64):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple | dict | set | np.ndarray | complex | np.timedelta64):
        raise unsupported_type_error(name, type(value).__name__)
    if hasattr(value, "total_seconds"):
        raise unsupported_type_error(name, type(value).__name__)
    return str(value)


def declared_orders(schema: Arrow) -> dict[str, Sequence[str]]:
    """The columns that pandas or Polars saved as categories, with the levels if they are listed."""
    orders: dict[str, Sequence[str]] = {}
    for each in (schema.pandas_metadata or {}).get("columns", ()):
        if each["pandas_type"] == "categorical":
            orders[each.get("field_name", each["name"])] = ()
    for field in schema:
        if listed := (field.metadata or {}).get(b"_PL_ENUM_VALUES2"):
            orders[field.name] = list(_enum_levels(listed))
    return orders


def ordered_columns(schema: Arrow) -> set[str]:
    """The columns that were saved as ordered categories."""
    saved = (schema.pandas_metadata or {}).get("columns", ())
    return {
        each.get("field_name", each["name"])
        for each in saved
        if (each.get("metadata") or {}).get("ordered")
    } | {field.name for field in schema if getattr(field.type, "ordered", False)}


def is_ordered(values: Any) -> bool:
    """Whether a pandas or Polars column is an ordered category."""
    dtype = getattr(values, "dtype", None)
    return bool(getattr(dtype, "ordered", False)) or is_instance(dtype, "polars", "Enum")


def _enum_levels(listed: bytes) -> Iterator[str]:
    """Polars writes each level after its length in bytes: `3;low4;high`."""
    end = 0
    while end < len(listed):
        start = listed.index(b";", end) + 1
        end = start + int(listed[end : start - 1])
        yield listed[start:end].decode()


def with_order(array: Arrow, levels: Sequence[str]) -> Arrow:
    """A column as an ordered dictionary: of `levels`, else its own, else its values sorted."""
    array = combine_chunks(array)
    if pa.types.is_dictionary(array.type) and not levels:
        return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True)
    if levels:
        array, known = array.cast(pa.string()), from_strings(levels)
    else:  # Parquet gives categories that are not text back as plain values.
        known = array.unique().drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(array, known), known, ordered=True)


def _category(column: Column) -> Arrow:
    """A file repeats a dictionary for each batch, and must not name levels that no row has."""
    if len(column.labels) > _MAX_CODED:
        return from_strings(column.labels).take(from_numpy(column.values, column.missing()))
    used = np.zeros(len(column.labels) + 1, bool)
    used[column.values] = True
    names = [label if used[at] else None for at, label in enumerate(column.labels)]
    kept = text_column(column.values, names)
    codes = from_numpy(kept.values.astype(column.values.dtype, copy=False), kept.missing())
    return pa.DictionaryArray.from_arrays(codes, from_strings(kept.labels), safe=False)


def to_arrow(cells: RawColumn) -> Arrow:
    if not isinstance(cells, Column):
        return cells
    if cells.kind is Kind.TEXT:
        return _category(cells)
    if cells.kind is Kind.DATE:
        micros = np.round(np.nan_to_num(cells.values) * 86_400e3).astype(np.int64) * 1000
        return from_numpy(micros, cells.missing()).view(pa.timestamp("us"))
    return from_numpy(cells.values, cells.missing())
