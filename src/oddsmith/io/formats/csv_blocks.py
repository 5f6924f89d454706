"""A block of delimited rows as a table, without the rows that are not data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyarrow import csv

from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.io.buffers import Arrow, from_strings, is_text
from oddsmith.io.formats import table_layout
from oddsmith.io.formats.csv_dialect import (
    gaps_as_tabs,
    records,
)
from oddsmith.io.formats.csv_quoting import (
    OpenQuoteError,
    has_quoted_breaks,
    strip_before_quotes,
    swallowed_rows,
)
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_body import (
    SkippedRows,
    data_rows,
    filter_rows,
    is_name,
)
from oddsmith.io.formats.totals import TOTAL_CLUES, contains_word
from oddsmith.io.text.value_parsing import has_rounded_floats

_THREAD_BYTES = 128 << 10  # Less is not worth a thread.


@dataclass(frozen=True)
class ParsedBlock:
    table: Arrow
    skipped: SkippedRows = field(default_factory=SkippedRows)
    ragged: tuple[int, list[str]] | None = None  # The first row with too many or too few cells.

    def of(self, positions: Sequence[int]) -> "ParsedBlock":
        return replace(self, table=self.table.select(list(positions)))


@dataclass(frozen=True)
class BlockParser:
    name: str  # The file's, for messages.
    header: tuple[str, ...]
    delimiter: str
    options: ReadOptions
    gap: int = 0  # In a table lined up with spaces, the fewest that part two cells.
    clues: tuple[bytes, ...] = TOTAL_CLUES  # A block with one of these is searched for totals.

    def parse(
        self,
        block: bytes,
        last: bool,
        positions: Sequence[int],
        marks: Mapping[int, str],
        threads: int = 1,
    ) -> ParsedBlock:
        """Parse the columns at `positions`: as floats if they have a decimal mark in `marks`.

        A block that may hold rows other than data is parsed whole, as text, and filtered.
        """
        block = self.tidied(gaps_as_tabs(block, self.gap))
        if b'"' in block and has_quoted_breaks(block):
            self._refuse_swallowed(block)
        if not last and not any(contains_word(block, clue) for clue in self.clues):
            for numbers in (marks, {}) if marks else ({},):
                with suppress(pa.ArrowInvalid):
                    table = self._by_arrow(block, positions, numbers, threads)
                    if self._is_plain(table, positions):
                        return ParsedBlock(table)
        return self._parse_all(block, last, threads).of(positions)

    def _is_plain(self, table: Arrow, positions: Sequence[int]) -> bool:
        # A repeat of the header would have failed as a float.
        all_text = all(map(is_text, table.schema.types))
        if all_text and is_name(table.column(0), self.header[positions[0]]).any():
            return False
        return not (has_rounded_floats(table) or table_layout.blank_rows(table).any())

    def _parse_all(self, block: bytes, last: bool, threads: int) -> ParsedBlock:
        width = len(self.header)
        ragged: dict[int, list[str]] = {}
        try:
            table = self._by_arrow(block, range(width), {}, threads)
        except pa.ArrowInvalid:
            table, ragged = self._by_python(block)
        keep, skipped = data_rows(table, self.header, self.name, self.options, last)
        fault = next(((int(keep[:at].sum()), row) for at, row in ragged.items() if keep[at]), None)
        return ParsedBlock(filter_rows(table, keep), skipped, fault)

    def _by_arrow(
        self, block: bytes, positions: Sequence[int], marks: Mapping[int, str], threads: int
    ) -> Arrow:
        mark = next(iter(marks.values()), ".")
        types = {
            str(at): pa.float64() if marks.get(at) == mark else pa.string() for at in positions
        }
        names = [str(index) for index in range(len(self.header))]
        parts = max(min(threads, len(block) // _THREAD_BYTES), 1)
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                use_threads=parts > 1, block_size=len(block) // parts + 1, column_names=names
            ),
            csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=b'"' in block, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=list(self.options.notation.exact_markers) if marks else [],
                decimal_point=mark,
            ),
        ).combine_chunks()

    def _by_python(self, block: bytes) -> tuple[Arrow, dict[int, list[str]]]:
        """For blocks with rows of other lengths, which Arrow refuses: a table, and those rows."""
        width, named = len(self.header), self._named
        rows, _ = records(block.decode(), self.delimiter)
        ragged = {}
        for index, row in enumerate(rows):
            if len(row) != width:
                if "".join(row[width:] if len(row) >= named else row).strip():
                    ragged[index] = row
                rows[index] = (row + [""] * width)[:width]
        columns = [from_strings(row[index] for row in rows) for index in range(width)]
        return pa.Table.from_arrays(columns, [str(index) for index in range(width)]), ragged

    @property
    def _named(self) -> int:
        """How many cells a row needs: as far as the last column with a name."""
        return max(index for index, each in enumerate(self.header) if each) + 1

    def tidied(self, block: bytes) -> bytes:
        try:
            return strip_before_quotes(block, self.delimiter)
        except OpenQuoteError as error:
            raise OddsmithError(
                f"In {self.name!r}, the quote that opens {str(error)!r} is never closed, "
                "so the rows after it would be read as one cell. Close the quote, or remove it."
            ) from None

    def _refuse_swallowed(self, block: bytes) -> None:
        rows, _ = records(block.decode(), self.delimiter)
        broken = (row for row in rows if len(row) > 1 and any("\n" in x or "\r" in x for x in row))
        if start := swallowed_rows(broken, self.delimiter):
            raise OddsmithError(
                f"In {self.name!r}, the rows from {start!r} lie between two stray quotes, "
                "such as ditto or inch marks, and would be read as one cell. Remove the quotes."
            )

    def ragged_error(self, number: int, cells: list[str]) -> OddsmithError:
        delimiter = " " if self.gap else self.delimiter
        line = delimiter.join(cells)
        return OddsmithError(
            f"Row {number:,} of {self.name!r} has {pluralize(len(cells), 'cell')}, but the "
            f"header has {self._named:,}: {line[:80]!r}. Give it one cell for each column, with "
            f"quotes round any cell that holds {delimiter!r}, or name another delimiter "
            "with delimiter= or --delimiter, or the table's lines with rows= or --rows."
        )
