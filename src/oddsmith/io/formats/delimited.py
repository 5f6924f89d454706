"""CSV and other delimited text. Blocks of rows are cut in sequence and parsed on threads."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, takewhile

from oddsmith.core.threads import run_in_order, thread_count
from oddsmith.io.buffers import Arrow
from oddsmith.io.files import COMPRESSED_SUFFIXES, DataFile
from oddsmith.io.formats import decoding, table_layout
from oddsmith.io.formats.csv_blocks import BlockParser, ParsedBlock
from oddsmith.io.formats.csv_dialect import (
    find_delimiter,
    gaps_as_tabs,
    records,
)
from oddsmith.io.formats.csv_quoting import (
    OpenQuoteError,
    last_row_end,
    strip_before_quotes,
)
from oddsmith.io.formats.header import find_header
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_body import (
    SkippedRows,
)
from oddsmith.io.formats.table_layout import Row
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.text.notation import usual_decimal

# A word that occurs this often in so many bytes is a level, as in "Total hip", not a total.
_LEVEL_COUNT, _LEVEL_BYTES = 10, 1 << 18
_DECIMAL_CELLS = 2000  # So many cells are searched for the decimal mark.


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
            rare = (
                each
                for each in self._parser.clues
                if block.count(each, 0, _LEVEL_BYTES) < _LEVEL_COUNT
            )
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
            while chunk := b"".join(_one_block(wanted)):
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
                tidy = strip_before_quotes(text[:end].encode(), delimiter).decode()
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
        cells_below = list(islice(chain.from_iterable(rows[top.rows :]), _DECIMAL_CELLS))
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


def _one_block(lines: Iterator[bytes]) -> Iterator[bytes]:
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
