"""The quoted cells of delimited text, inside which a line break ends no row."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oddsmith.io.formats.decoding import last_line_end
from oddsmith.io.text.notation import is_numeric


class OpenQuoteError(Exception):
    """A quote opens a cell and nothing closes it. Holds the start of the cell."""


def _has_regular_quotes(data: bytes, delimiter: str) -> bool:
    """Whether quotes open and close cells and do nothing else, so that counting them is enough."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.zeros(256, bool)
    is_edge[list(b'"\r\n' + delimiter.encode())] = True
    before = codes[np.maximum(quotes[0::2] - 1, 0)]
    after = codes[np.minimum(quotes[1::2] + 1, len(codes) - 1)]
    return bool(is_edge[before].all() and is_edge[after].all())


def _quoted_cells(data: bytes, delimiter: str) -> Iterator[re.Match[bytes]]:
    """Groups: the spaces before, the cell, its closing quote, and any text after that."""
    edge = re.escape(delimiter.encode()) + rb"\r\n"
    spaces = b"" if delimiter == " " else b" *"
    return re.finditer(
        rb'(?<![^%s])(%s)("[^"]*(?:""[^"]*)*("?))([^%s]*)' % (edge, spaces, edge), data
    )


def last_row_end(data: bytes, delimiter: str) -> int:
    """The position after the last line break that is outside quotes."""
    end = last_line_end(data)
    if b'"' not in data:
        return end
    if _has_regular_quotes(data, delimiter):
        inside = data.count(b'"', 0, end) % 2
        while inside and end:
            later, end = end, last_line_end(data, max(data.rfind(b'"', 0, end), 0))
            inside ^= data.count(b'"', end, later) % 2
        return end
    for cell in reversed(list(_quoted_cells(data, delimiter))):
        if cell.start() < end <= cell.end(2):
            end = last_line_end(data, cell.start() + 1)
    return end


def strip_before_quotes(data: bytes, delimiter: str) -> bytes:
    """Whole rows without the spaces before their quotes. Raises `OpenQuoteError`."""
    if b'"' not in data or (_has_regular_quotes(data, delimiter) and data.count(b'"') % 2 == 0):
        return data
    pieces, done = [], 0
    for cell in _quoted_cells(data, delimiter):
        # A later cell's opening quote can pass for the closing one, and the rows between vanish.
        if not cell[3] or (cell[4].strip() and len(cell[2].splitlines()) > 1):
            raise OpenQuoteError(cell[2].splitlines()[0][:60].decode(errors="replace"))
        pieces.append(data[done : cell.start(1)])
        done = cell.end(1)
    return b"".join([*pieces, data[done:]])


def has_quoted_breaks(data: bytes) -> bool:
    """Whether some line ends after an odd number of quotes."""
    codes = np.frombuffer(data, np.uint8)
    quotes, ends = (
        np.flatnonzero(codes == ord('"')),
        np.flatnonzero(codes == (10 if 10 in data else 13)),
    )
    return bool((np.searchsorted(quotes, ends) % 2).any())


def swallowed_rows(rows: Iterable[Sequence[str]], delimiter: str) -> str | None:
    """The start of the first cell whose lines are really rows, caught between two stray quotes."""
    for row in rows:
        numeric = [at for at, cell in enumerate(row) if is_numeric(cell.strip())]
        for at, cell in enumerate(row):
            if "\n" in cell or "\r" in cell:
                spread = delimiter.join([*[""] * at, cell, *[""] * (len(row) - at - 1)])
                lines = [line.split(delimiter) for line in re.split(r"\r\n?|\n", spread)]
                if all(len(line) == len(row) for line in lines) and any(
                    is_numeric(line[index].strip()) for line in lines for index in numeric
                ):
                    return cell.strip()[:60]
    return None
