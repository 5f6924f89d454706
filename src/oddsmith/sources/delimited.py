"""CSV and its kin. Blocks of rows are cut in sequence and parsed on threads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from oddsmith.errors import counted
from oddsmith.sources import decoding, layout
from oddsmith.sources.buffers import Arrow
from oddsmith.sources.dialect import find_delimiter, records
from oddsmith.sources.files import PACKED, DataFile
from oddsmith.sources.notation import usual_decimal
from oddsmith.sources.options import Options
from oddsmith.sources.parsing import BlockParser, Piece
from oddsmith.sources.quoting import (
    OpenQuoteError,
    last_row_end,
    tidied,
)
from oddsmith.sources.streamed import Reader
from oddsmith.sources.threads import in_order, thread_count


class Delimited(Reader):
    def __init__(self, file: DataFile, options: Options) -> None:
        super().__init__([file], options.notation)
        self._decoder = decoding.Decoder(options.encoding, self.notes)
        with closing(self._decoder.chunks(file)) as chunks:
            first = next(chunks)
            lines = _top_lines(first)
            text = b"".join(lines[: 4 * layout.TOP_ROWS]).decode(errors="ignore")
            delimiter = options.delimiter or find_delimiter(text)
            self._parser, self._skip = self._read_top(text, delimiter, options.units)
            block, self.complete = next(self._blocks(chain([first], chunks)))
        self._first = self._parser.parse(
            block, self.complete, range(len(self.header)), {}, thread_count()
        )
        (self.head,) = self._tables([self._first])
        self.steps = None if file.name.endswith(PACKED) else round(file.size / decoding.BLOCK_BYTES)

    def _read_top(self, text: str, delimiter: str, units: bool) -> tuple[BlockParser, int]:
        """A parser for the rows below the header, and how many bytes come before those."""
        name = self.files[0].name
        found, end = records(text, delimiter, layout.TOP_ROWS)
        if ' "' in text:
            with suppress(OpenQuoteError):
                tidy = tidied(text[:end].encode(), delimiter).decode()
                if len(cells := records(tidy, delimiter)[0]) == len(found):
                    found = cells
        rows = [list(map(str.strip, row)) for row in found]
        if text[:8].lower().lstrip('"').startswith(f"sep={delimiter}"):
            rows[0] = []
        top = layout.find_top(rows, name, self.notation, units)
        above = text[: records(text, delimiter, top.rows)[1]].encode()
        self.header = top.header
        self.notes |= top.notes
        cells_below = list(islice(chain.from_iterable(rows[top.rows :]), 2000))
        usual = usual_decimal(cells_below, "," if delimiter == ";" else ".")
        self.notation = replace(self.notation, usual_decimal=usual)
        parser = BlockParser(name, top.header, delimiter, self.notation)
        parser.tidied(above)
        return parser, len(above)

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        later = islice(self._blocks(self._decoder.chunks(self.files[0])), 1, None)
        tasks = (partial(self._parser.parse, *each, positions, marks) for each in later)
        return self._tables(chain([self._first.of(positions)], in_order(tasks)))

    def _blocks(self, chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
        below_header = chain([next(chunks)[self._skip :]], chunks)
        cut = partial(last_row_end, delimiter=self._parser.delimiter)
        return decoding.blocks(below_header, cut, self.files[0])

    def _tables(self, pieces: Iterable[Piece]) -> Iterator[Arrow]:
        rows = empty = repeats = 0
        for piece in pieces:
            if piece.ragged:
                raise self._parser.ragged_error(rows + piece.ragged[0] + 1, piece.ragged[1])
            rows += piece.table.num_rows
            empty, repeats = empty + piece.empty, repeats + piece.repeats
            self.notes |= piece.notes
            yield piece.table
        self.notes |= layout.empty_note(empty)
        if repeats:
            self.notes["repeats"] = f"Passed over {counted(repeats, 'repeat')} of the header."


def _top_lines(chunk: bytes) -> list[bytes]:
    """Enough whole lines to find the header in, without splitting the whole chunk."""
    size = 1 << 16
    while size < len(chunk) and chunk.count(b"\n", 0, size) < layout.TOP_ROWS:
        size *= 4
    lines = chunk[:size].splitlines(keepends=True)
    return lines[:-1] if size < len(chunk) else lines
