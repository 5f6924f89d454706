"""Arrow to NumPy and back through the buffers, since pyarrow's own converters import pandas."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.batch import Array, Mask

Arrow = Any  # An Arrow array, type, record batch or table: pyarrow ships no annotations.


def whole(array: Arrow) -> Arrow:
    """A chunked array as one array, with no copy if it has one chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    chunks = [chunk for chunk in array.chunks if len(chunk)] or array.chunks[:1]
    if len(chunks) == 1:
        return chunks[0]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, array.type)


def view(array: Arrow, dtype: Any = None) -> Array:
    """The stored values of a fixed-width array, which are arbitrary where it is null."""
    if dtype is None:
        letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
        dtype = f"{letter}{array.type.byte_width}"
    if not len(array):
        return np.empty(0, dtype)
    offset = array.offset * array.type.byte_width
    return np.frombuffer(array.buffers()[1], dtype, len(array), offset)


def nulls(array: Arrow) -> Mask | None:
    if not array.null_count:
        return None
    return np.ones(len(array), bool) if array.null_count == len(array) else ~_bits(array, 0)


def truths(array: Arrow) -> Mask:
    """A boolean array, false where it is null."""
    if array.null_count == len(array):
        return np.zeros(len(array), bool)
    return _bits(array, 1) & _bits(array, 0) if array.null_count else _bits(array, 1).copy()


def _bits(array: Arrow, buffer: int) -> Mask:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def from_numpy(values: Array, gaps: Mask | None = None) -> Arrow:
    """Numbers or truths as an Arrow array that is null at `gaps`."""
    valid = None if gaps is None else _packed(~gaps)
    data = _packed(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def from_strings(cells: Iterable[str | None]) -> Arrow:
    cells = list(cells)
    encoded = [(cell or "").encode(errors="replace") for cell in cells]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    valid = _packed(np.array([cell is not None for cell in cells], bool))
    buffers = [valid, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def _packed(mask: Mask) -> Arrow:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def equal_to(text: Arrow, *cells: str) -> Mask:
    """Where an array of text holds one of `cells`."""
    return truths(pc.is_in(whole(text), value_set=from_strings(cells).cast(text.type)))


def is_text(arrow_type: Arrow) -> bool:
    return bool(arrow_type == pa.string() or arrow_type == pa.large_string())
