"""CSV and its kin. Blocks of rows are cut in sequence and parsed on threads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from pyarrow import csv

from oddsmith.errors import OddsmithError, counted
from oddsmith.sources import decoding, layout
from oddsmith.sources.buffers import Arrow, equal_to, from_strings, is_text, whole
from oddsmith.sources.dialect import find_delimiter, records
from oddsmith.sources.files import PACKED, DataFile
from oddsmith.sources.foot import find_foot
from oddsmith.sources.notation import decimal_shown
from oddsmith.sources.options import Options
from oddsmith.sources.quoting import (
    OpenQuoteError,
    has_quoted_breaks,
    last_row_end,
    swallowed_rows,
    tidied,
)
from oddsmith.sources.streamed import Reader
from oddsmith.sources.text import floats_of, may_be_rounded
from oddsmith.sources.threads import in_order


@dataclass(frozen=True)
class _Piece:
    table: Arrow
    empty: int = 0
    repeats: int = 0  # Of the header, as when files were joined end to end.
    ragged: tuple[int, list[str]] | None = None  # The first row with too many or too few cells.
    notes: dict[str, str] = field(default_factory=dict)


class Delimited(Reader):
    def __init__(self, file: DataFile, options: Options) -> None:
        super().__init__([file], options.notation)
        self._decoder = decoding.Decoder(options.encoding, self.notes)
        with closing(self._decoder.chunks(file)) as chunks:
            first = next(chunks)
            lines = _top_lines(first)
            text = b"".join(lines[: 4 * layout.TOP_ROWS]).decode(errors="ignore")
            self._delimiter = options.delimiter or find_delimiter(text)
            self._read_top(text, options.units)
            block, self.complete = next(self._blocks(chain([first], chunks)))
        everything = range(len(self.header))
        (self.head,) = self._tables(iter([(block, self.complete)]), everything, {})
        self.steps = None if file.name.endswith(PACKED) else round(file.size / decoding.BLOCK_BYTES)

    def _read_top(self, text: str, units: bool) -> None:
        name = self.files[0].name
        found = list(islice(records(text, self._delimiter), layout.TOP_ROWS))
        if ' "' in text:
            with suppress(OpenQuoteError):
                tidy = tidied(text[: found[-1][1]].encode(), self._delimiter).decode()
                cells = [row for row, _ in records(tidy, self._delimiter)]
                if len(cells) == len(found):
                    found = [(row, end) for row, (_, end) in zip(cells, found, strict=True)]
        rows = [[cell.strip() for cell in row] for row, _ in found]
        if text.lower().lstrip('"').startswith(f"sep={self._delimiter}"):
            rows[0] = []
        top = layout.find_top(rows, name, self.notation, units)
        above = text[: found[top.rows - 1][1]].encode()
        self._tidied(above)
        self.header, self._skip = top.header, len(above)
        self._named = max(index for index, each in enumerate(self.header) if each) + 1
        self.notes |= top.notes
        cells_below = set(islice(chain.from_iterable(rows[top.rows :]), 2000))
        usual = decimal_shown(cells_below) or ("," if self._delimiter == ";" else ".")
        self.notation = replace(self.notation, usual_decimal=usual)

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        return self._tables(self._blocks(self._decoder.chunks(self.files[0])), positions, marks)

    def _blocks(self, chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
        below_header = chain([next(chunks)[self._skip :]], chunks)
        cut = partial(last_row_end, delimiter=self._delimiter)
        return decoding.blocks(below_header, cut, self.files[0])

    def _tables(
        self,
        blocks: Iterator[tuple[bytes, bool]],
        positions: Sequence[int],
        marks: Mapping[int, str],
    ) -> Iterator[Arrow]:
        rows = empty = repeats = 0
        for piece in in_order(partial(self._parse, *each, positions, marks) for each in blocks):
            if piece.ragged:
                raise self._ragged(rows + piece.ragged[0] + 1, piece.ragged[1])
            rows += piece.table.num_rows
            empty, repeats = empty + piece.empty, repeats + piece.repeats
            self.notes |= piece.notes
            yield piece.table
        self.notes |= layout.empty_note(empty)
        if repeats:
            self.notes["repeats"] = f"Passed over {counted(repeats, 'repeat')} of the header."

    def _parse(
        self, block: bytes, last: bool, positions: Sequence[int], marks: Mapping[int, str]
    ) -> _Piece:
        """The quickest parse that leaves no doubt: floats, else text, else every column."""
        block = self._tidied(block)
        if b'"' in block and has_quoted_breaks(block):
            self._refuse_swallowed(block)
        if not last:
            for numbers in (marks, {}) if marks else ({},):
                with suppress(pa.ArrowInvalid):
                    table = self._by_arrow(block, positions, numbers)
                    if self._is_plain(table, positions):
                        return _Piece(table)
        piece = self._parse_all(block, last)
        return replace(piece, table=piece.table.select(list(positions)))

    def _is_plain(self, table: Arrow, positions: Sequence[int]) -> bool:
        floats = [whole(each) for each in table.columns if not is_text(each.type)]
        if any(may_be_rounded(floats_of(each)) for each in floats):
            return False
        if not floats and equal_to(table.column(0), self.header[positions[0]]).any():
            return False
        return not layout.blank_rows(table).any()

    def _parse_all(self, block: bytes, last: bool) -> _Piece:
        width = len(self.header)
        ragged: dict[int, list[str]] = {}
        try:
            table = self._by_arrow(block, range(width), {})
        except pa.ArrowInvalid:
            table, ragged = self._by_python(block)
        blank = layout.blank_rows(table)
        end, notes = find_foot(table, blank, self.notation) if last else (len(blank), {})
        # In a file of one column, an empty line is how a missing value is written.
        empty = blank & (width > 1)
        repeats = np.full(len(blank), width > 1)
        for column, name in zip(table.columns, self.header, strict=True):
            if repeats.any():
                repeats &= equal_to(column, name)
        gone = (empty | repeats)[:end]
        fault = next(
            ((at - int(gone[:at].sum()), row) for at, row in ragged.items() if at < end), None
        )
        table = layout.without(table.slice(0, end), gone)
        return _Piece(table, int(empty[:end].sum()), int(repeats.sum()), fault, notes)

    def _by_arrow(self, block: bytes, positions: Sequence[int], marks: Mapping[int, str]) -> Arrow:
        mark = next(iter(marks.values()), ".")
        types = {
            str(at): pa.float64() if marks.get(at) == mark else pa.string() for at in positions
        }
        markers = self.notation.missing or {"NA", "N/A", "NULL", "#N/A", *self.notation.markers}
        names = [str(index) for index in range(len(self.header))]
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=["", *(markers if self.notation.markers != {""} else ())],
                decimal_point=mark,
            ),
        )

    def _by_python(self, block: bytes) -> tuple[Arrow, dict[int, list[str]]]:
        """For blocks with rows of other lengths, which Arrow refuses: a table, and those rows."""
        width = len(self.header)
        rows = [row for row, _ in records(block.decode(), self._delimiter)]
        ragged = {}
        for index, row in enumerate(rows):
            if len(row) != width:
                if "".join(row[width:] if len(row) >= self._named else row).strip():
                    ragged[index] = row
                rows[index] = (row + [""] * width)[:width]
        columns = [from_strings(row[index] for row in rows) for index in range(width)]
        return pa.Table.from_arrays(columns, [str(index) for index in range(width)]), ragged

    def _tidied(self, block: bytes) -> bytes:
        try:
            return tidied(block, self._delimiter)
        except OpenQuoteError as error:
            raise OddsmithError(
                f"In {self.files[0].name!r}, the quote that opens {str(error)!r} is never closed, "
                "so the rows after it would be read as one cell. Close the quote, or remove it."
            ) from None

    def _refuse_swallowed(self, block: bytes) -> None:
        rows = (row for row, _ in records(block.decode(), self._delimiter))
        broken = (row for row in rows if len(row) > 1 and any("\n" in x or "\r" in x for x in row))
        if start := swallowed_rows(broken, self._delimiter):
            raise OddsmithError(
                f"In {self.files[0].name!r}, the rows from {start!r} lie between two stray quotes, "
                "such as ditto or inch marks, and would be read as one cell. Remove the quotes."
            )

    def _ragged(self, number: int, cells: list[str]) -> OddsmithError:
        line = self._delimiter.join(cells)
        return OddsmithError(
            f"Row {number:,} of {self.files[0].name!r} has {counted(len(cells), 'cell')}, but the "
            f"header has {self._named:,}: {line[:80]!r}. Give it one cell for each column, with "
            f"quotes round any cell that holds {self._delimiter!r}, or name another delimiter "
            "with delimiter= or --delimiter."
        )


def _top_lines(chunk: bytes) -> list[bytes]:
    """Enough whole lines to find the header in, without splitting the whole chunk."""
    size = 1 << 16
    while size < len(chunk) and chunk.count(b"\n", 0, size) < layout.TOP_ROWS:
        size *= 4
    lines = chunk[:size].splitlines(keepends=True)
    return lines[:-1] if size < len(chunk) else lines
