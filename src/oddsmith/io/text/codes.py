"""Codes that are equal as numbers but differ as text: 07 and 7, or 250.10 and 250.1."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    from_numpy,
    from_strings,
    is_text,
    numpy_view,
)
from oddsmith.io.source import CellParseError
from oddsmith.io.text.value_parsing import trimmed

_ZERO = ord("0")
_PADDED = r"^\d+\.\d+0$"


def are_codes(text: Arrow) -> bool:
    """Whether numbers have zeros that only a code would have: 042, or 1.10 beside 1.1."""
    data, edges = bytes_of(text)
    if b" " in data or not data.isascii():
        text = trimmed(text)
        data, edges = bytes_of(text)
    if len(data) <= len(text) and (np.diff(edges) <= 1).all():
        return False
    letters, starts, ends = np.frombuffer(data, np.uint8), edges[:-1], edges[1:]
    first, second, last = (
        each.take(at, mode="clip")
        for each, at in ((letters, starts), (letters[1:], starts), (letters, ends - 1))
    )
    lengths = ends - starts
    if ((first == _ZERO) & (second - _ZERO < 10) & (lengths > 1)).any():
        return True
    padded = np.flatnonzero((last == _ZERO) & (lengths > 3))
    if b"." not in data or (letters[ends[padded] - 2] == ord(".")).all():
        return False
    points = numpy_view(pc.find_substring(text, "."))
    places = (lengths - points)[points > 0]
    if not len(places) or places.min() == places.max():
        return False
    candidates = text.take(from_numpy(padded))
    return bool(boolean_values(pc.match_substring_regex(candidates, _PADDED)).any())


class CodeCheck:
    """Checks each piece of a column whose numbers serve as levels, during one pass."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._decimals = from_strings([])  # 250.1 and 250.10 may lie in different pieces.

    def check(self, cells: Arrow) -> None:
        """Raises `CellParseError` if the column must be read as text to keep its levels apart."""
        if not is_text(cells.type):
            return
        distinct = cells.unique().drop_null().cast(pa.string())
        seen = pa.concat_arrays([self._decimals, distinct]).unique()
        if are_codes(seen):
            raise CellParseError(f"Column {self._name!r} holds codes, not numbers.", self._name)
        self._decimals = pc.filter(seen, pc.match_substring_regex(seen, r"\."))
