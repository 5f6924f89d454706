"""Codes such as 07, or 250.10 beside 250.1, that first appear after a column has been judged."""

import pyarrow as pa

from oddsmith.sources import kernels
from oddsmith.sources.buffers import Arrow, combine_chunks, from_strings, is_text
from oddsmith.sources.judging import are_codes
from oddsmith.sources.source import CellParseError


class CodeCheck:
    """Checks each piece of a column whose numbers serve as levels, during one pass."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._decimals = from_strings([])  # 250.1 and 250.10 may lie in different pieces.

    def check(self, cells: Arrow) -> None:
        """Raises `CellParseError` if the column must be read as text to keep its levels apart."""
        if not is_text(cells.type):
            return
        distinct = kernels.cast(
            kernels.dictionary_encode(combine_chunks(cells)).dictionary, pa.string()
        )
        seen = kernels.dictionary_encode(pa.concat_arrays([self._decimals, distinct])).dictionary
        if are_codes(seen):
            raise CellParseError(f"Column {self._name!r} holds codes, not numbers.", self._name)
        self._decimals = kernels.filter(seen, kernels.match_substring_regex(seen, r"\."))
