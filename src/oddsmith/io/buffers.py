"""Arrow to NumPy and back, through Arrow's documented buffer layout.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, which would about
double the time of a small command.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.core.batch import Array, Mask

Arrow = Any  # An Arrow array, type, record batch or table: pyarrow ships no annotations.

_STRING, _LARGE_STRING = pa.string(), pa.large_string()
_VISIBLE = bytes(range(ord("!"), ord("~") + 1))


def combine_chunks(array: Arrow) -> Arrow:
    """A chunked array as one array, with no copy if it has one chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    chunks = [chunk for chunk in array.chunks if len(chunk)] or array.chunks[:1]
    if len(chunks) == 1:
        return chunks[0]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, array.type)


def numpy_view(array: Arrow, dtype: Any = None) -> Array:
    """The stored values of a fixed-width array, which are arbitrary where it is null."""
    if dtype is None:
        letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
        dtype = f"{letter}{array.type.byte_width}"
    if not len(array):
        return np.empty(0, dtype)
    offset = array.offset * array.type.byte_width
    return np.frombuffer(array.buffers()[1], dtype, len(array), offset)


def null_mask(array: Arrow) -> Mask | None:
    if not array.null_count:
        return None
    return np.ones(len(array), bool) if array.null_count == len(array) else ~_bits(array, 0)


def boolean_values(array: Arrow) -> Mask:
    """A boolean array, false where it is null."""
    if array.null_count == len(array):
        return np.zeros(len(array), bool)
    return _bits(array, 1) & _bits(array, 0) if array.null_count else _bits(array, 1).copy()


def _bits(array: Arrow, buffer: int) -> Mask:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def from_numpy(values: Array, missing: Mask | None = None) -> Arrow:
    """Numbers or booleans as an Arrow array that is null where `missing` is true."""
    valid = None if missing is None else _packed(~missing)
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


def bytes_of(text: Arrow) -> tuple[bytes, Array]:
    """The cells of an array of text end to end, and where each begins and the last ends."""
    data, edges = _stored(text)
    return bytes(data[edges[0] : edges[-1]]), np.subtract(edges, edges[0], dtype=np.int64)


def _stored(text: Arrow) -> tuple[memoryview, Array]:
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return memoryview(b""), np.zeros(len(text) + 1, np.int64)
    width = 4 if text.type == _STRING else 8
    return memoryview(data), np.frombuffer(offsets, f"i{width}", len(text) + 1, width * text.offset)


def initials(text: Arrow) -> bytes:
    """The first byte of each cell, or a space if it has none: enough to rule out most searches."""
    data, edges = _stored(text)
    if not len(data):
        return b" " * len(text)
    first = np.frombuffer(data, np.uint8).take(edges[:-1], mode="clip")
    first[edges[1:] == edges[:-1]] = ord(" ")
    return first.tobytes()


def equal_to(text: Arrow, *cells: str) -> Mask:
    """Where an array of text holds one of `cells`."""
    text = combine_chunks(text)
    first = initials(text)
    if not any((cell or " ").encode(errors="replace")[0] in first for cell in cells):
        return np.zeros(len(text), bool)
    return boolean_values(pc.is_in(text, pc.cast(from_strings(cells), text.type)))


def may_start_with(text: Arrow, letters: bytes = b"") -> bool:
    """False if every cell begins with a visible ASCII character that is not one of `letters`."""
    return bool(initials(text).translate(None, _VISIBLE.translate(None, letters)))


def is_text(arrow_type: Arrow) -> bool:
    return arrow_type in (_STRING, _LARGE_STRING)
