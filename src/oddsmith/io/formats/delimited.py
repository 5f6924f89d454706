"""CSV and its kin. Blocks of rows are cut in sequence and parsed on threads."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, pairwise, takewhile

import pyarrow as pa
from pyarrow import csv

from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.threads import run_in_order, thread_count
from oddsmith.io.buffers import Arrow, from_strings, is_text
from oddsmith.io.files import COMPRESSED_SUFFIXES, DataFile
from oddsmith.io.formats import decoding, table_layout
from oddsmith.io.formats.csv_dialect import (
    OpenQuoteError,
    find_delimiter,
    gaps_as_tabs,
    has_quoted_breaks,
    last_row_end,
    records,
    swallowed_rows,
    tidied,
)
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_body import (
    CLUES,
    SkippedRows,
    contains_word,
    data_rows,
    filter_rows,
    is_name,
)
from oddsmith.io.formats.table_layout import Row, find_header
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.text.notation import usual_decimal
from oddsmith.io.text.value_parsing import has_rounded_floats

# A block of delimited rows as a table, without the rows that are not data.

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
    clues: tuple[bytes, ...] = CLUES  # A block with one of these is searched for totals.

    def parse(
        self,
        block: bytes,
        last: bool,
        positions: Sequence[int],
        marks: Mapping[int, str],
        threads: int = 1,
    ) -> ParsedBlock:
        """The quickest parse that leaves no doubt: floats, else text, else every column."""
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
                null_values=list(self.options.notation.usual_gaps) if marks else [],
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
            return tidied(block, self.delimiter)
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


# CSV and its kin. Blocks of rows are cut in sequence and parsed on threads.


class DelimitedReader(Reader):
    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        super().__init__([file], options.notation)
        self._decoder = decoding.Decoder(options.encoding, self.notes)
        self._lines = options.rows
        with closing(self._chunks()) as chunks:
            first = next(chunks)
            text = b"".join(_top_lines(first)[: 4 * table_layout.TOP_ROWS]).decode(errors="ignore")
            self._parser, self._skip = self._read_top(text, options)
            block, self.complete = next(self._blocks(chain([first], chunks)))
        self._first = self._parser.parse(
            block, self.complete, range(len(self.header)), {}, thread_count()
        )
        if not self.complete and not self._first.skipped.totals:
            # A word that the data hold throughout, as in "Total hip", is no sign of a total.
            rare = (each for each in self._parser.clues if block.count(each, 0, 1 << 18) < 10)
            self._parser = replace(self._parser, clues=tuple(rare))
        (self.head,) = self._tables([self._first])
        self.steps = (
            None
            if file.name.endswith(COMPRESSED_SUFFIXES)
            else round(file.size / decoding.BLOCK_BYTES)
        )

    def _chunks(self) -> Generator[bytes, None, None]:
        """The file in UTF-8, or the lines of it that `rows=` gives."""
        with closing(self._decoder.chunks(self.files[0])) as chunks:
            if self._lines is None:
                yield from chunks
                return
            blocks = decoding.blocks(chunks, decoding.last_line_end, self.files[0])
            lines = chain.from_iterable(block.splitlines(keepends=True) for block, _ in blocks)
            wanted = islice(lines, self._lines[0] - 1, self._lines[1])
            while chunk := b"".join(_enough(wanted)):
                yield chunk
            yield b""

    def _read_top(self, typed: str, options: ReadOptions) -> tuple[BlockParser, int]:
        """A parser for the rows below the header, and how many bytes come before those."""
        name = self.files[0].name
        delimiter, gap = find_delimiter(typed, options.delimiter)
        text = gaps_as_tabs(typed.encode(), gap).decode()
        found, end = records(text, delimiter, table_layout.TOP_ROWS)
        if ' "' in text:
            with suppress(OpenQuoteError):
                tidy = tidied(text[:end].encode(), delimiter).decode()
                if len(cells := records(tidy, delimiter)[0]) == len(found):
                    found = cells
        rows: list[Row] = [list(map(str.strip, row)) for row in found]
        if text[:8].lower().lstrip('"').startswith(f"sep={delimiter}"):
            rows[0] = []
        if options.header and (gap or delimiter == " " or '\n"' in text):
            _align_with_row_names(rows)
        top = find_header(rows, name, options)
        above = text[: records(text, delimiter, top.rows)[1]].encode()
        self.header = top.header
        self.notes |= top.notes
        cells_below = list(islice(chain.from_iterable(rows[top.rows :]), 2000))
        usual = usual_decimal(cells_below, "," if delimiter == ";" else ".")
        self.notation = replace(self.notation, usual_decimal=usual)
        options = replace(options, notation=self.notation)
        parser = BlockParser(name, top.header, delimiter, options, gap)
        parser.tidied(above)
        lines = typed.encode().splitlines(keepends=True)[: len(above.splitlines())]
        return parser, sum(map(len, lines))

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        later = islice(self._blocks(self._chunks()), 1, None)
        tasks = (partial(self._parser.parse, *each, positions, marks) for each in later)
        return self._tables(chain([self._first.of(positions)], run_in_order(tasks)))

    def _blocks(self, chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
        below_header = chain([next(chunks)[self._skip :]], chunks)
        cut = partial(last_row_end, delimiter=self._parser.delimiter)
        return decoding.blocks(below_header, cut, self.files[0])

    def _tables(self, pieces: Iterable[ParsedBlock]) -> Iterator[Arrow]:
        rows, skipped = 0, SkippedRows()
        for piece in pieces:
            if piece.ragged:
                raise self._parser.ragged_error(rows + piece.ragged[0] + 1, piece.ragged[1])
            rows, skipped = rows + piece.table.num_rows, skipped + piece.skipped
            yield piece.table
        self.notes |= skipped.notes()


def _align_with_row_names(rows: list[Row]) -> None:
    """R writes no heading above its row names, so its header is one cell short."""
    used = [at for at, row in enumerate(rows) if row]
    for at, after in pairwise(used[:3]):
        below = list(takewhile(bool, rows[after:]))
        unique = len({row[0] for row in below}) == len(below)
        if unique and all(len(row) == len(rows[at]) + 1 and row[-1] for row in below):
            if not any(map(table_layout.is_value, rows[at])) and (at == used[0] or len(below) > 1):
                rows[at] = ["", *rows[at]]
            return


def _enough(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Lines until they fill a block."""
    size = 0
    for line in lines:
        yield line
        if (size := size + len(line)) >= decoding.BLOCK_BYTES:
            return


def _top_lines(chunk: bytes) -> list[bytes]:
    """Enough whole lines to find the header in, without splitting the whole chunk."""
    size = 1 << 16
    while size < len(chunk) and chunk.count(b"\n", 0, size) < table_layout.TOP_ROWS:
        size *= 4
    lines = chunk[:size].splitlines(keepends=True)
    return lines[:-1] if size < len(chunk) else lines
