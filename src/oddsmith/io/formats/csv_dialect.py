"""The delimiter and the quoting of a delimited text file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from oddsmith.io.formats.decoding import last_line_end
from oddsmith.io.formats.table_layout import TOP_ROWS
from oddsmith.io.text.notation import is_numeric

# The delimiter of a text file, from its first lines.

NO_DELIMITER = "\x1f"  # For a file of one column, where a comma is part of the cell.
_DELIMITERS = "\t;|,"  # The first of equals wins, for commas also occur in numbers and text.
_FEW_ROWS = 8  # So few cells of one column may all have the same number of words.


def records(text: str, delimiter: str, most: int | None = None) -> tuple[list[list[str]], int]:
    """The first rows' cells as typed, and the position in `text` at which those rows end."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline="")
    return list(islice(csv.reader(lines, delimiter=delimiter), most)), lines.tell()


def find_delimiter(text: str, given: str | None) -> tuple[str, int]:
    """The delimiter, and the `gap` for `gaps_as_tabs` if the cells are parted by spaces."""
    if not given and (told := re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE)):
        return told[1], 0
    if given not in (None, " ") or (given and not re.search("  |^ ", text, re.MULTILINE)):
        return given, 0
    bare = re.sub(r'"[^"\n]*"', "_", text)
    scores = {(each, 0): _agreement(text, each) for each in given or _DELIMITERS if each in bare}
    # Spaces also stand beside other delimiters, so they must do twice as well as those.
    rival = not given and any(scores.values()) and re.search(r"[\t;|]|\D,|,\D", bare)
    if " " in bare and not (rival and 2 * max(scores.values()) > min(text.count("\n"), TOP_ROWS)):
        for gap in (1, 2):
            tabbed = gaps_as_tabs(text.encode(), gap).decode()
            scores["\t", gap] = _spaced_agreement(
                tabbed, bool(given or "  " in bare or bare != text)
            )
            scores["\t", gap] //= 2 if rival else 1
    best = max(reversed(scores) if given else scores, key=scores.__getitem__, default=("", 0))
    return best if scores.get(best) else (given or NO_DELIMITER, 0)


def gaps_as_tabs(data: bytes, gap: int) -> bytes:
    """Lines whose cells are parted by `gap` or more spaces, with tabs in their place."""
    if not gap:
        return data
    data = re.sub(rb"(?m)^[-=+_ ]*---[-=+_ ]*(?=\r?$)", b"", data) if b"---" in data else data
    lines = b"\n".join([line.strip() for line in data.splitlines()]) + b"\n" * bool(data)
    parts = lines.split(b'"')
    parts[::2] = map(partial(re.compile(rb" *\t[ \t]*| {%d,}" % gap).sub, b"\t"), parts[::2])
    return b'"'.join(parts)


def _agreement(text: str, delimiter: str) -> int:
    """How many of the first rows split into the same number of cells, two or more."""
    if '"' in text:
        text = re.sub(f'{re.escape(delimiter)} +"', f'{delimiter}"', text)
    rows = [row for row in records(text, delimiter, TOP_ROWS)[0] if "".join(row).strip()]
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0
    agreeing = max(Counter(map(len, split)).values())
    # Under a header of one cell, `1,5` and a few `Smith, J` are cells, not rows of two.
    if split[0] is not rows[0] and (
        is_numeric(delimiter.join(split[0]).strip())
        or (len(rows[-1]) == 1 and 2 * agreeing < len(rows))
    ):
        return 0
    return agreeing


def _spaced_agreement(tabbed: str, likely: bool) -> int:
    """As `_agreement`. Words hold spaces too, so the rows must also have a header that fits."""
    rows = [row for row in records(tabbed, "\t", TOP_ROWS)[0] if row]
    width, agreeing = max(Counter(map(len, rows)).items(), key=lambda x: x[::-1], default=(0, 0))
    start = next((at for at, row in enumerate(rows) if len(row) == width), 0)
    has_row_names = start > 0 and len(rows[start - 1]) == width - 1 > 1
    if width < 2 or (start and not has_row_names and any(map(is_numeric, rows[start]))):
        return 0
    agreeing += has_row_names
    if any(is_numeric(cell) for row in rows[1:] for cell in row):
        return agreeing if 2 * agreeing > len(rows) else 0
    return agreeing if agreeing == len(rows) and (likely or agreeing > _FEW_ROWS) else 0


# Where the quoted cells of delimited text are, since a line break in one ends no row.


class OpenQuoteError(Exception):
    """A quote opens a cell and nothing closes it. Holds the start of the cell."""


def is_regular(data: bytes, delimiter: str) -> bool:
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
    end = last_line_end(data)
    if b'"' not in data:
        return end
    if is_regular(data, delimiter):
        inside = data.count(b'"', 0, end) % 2
        while inside and end:
            later, end = end, last_line_end(data, max(data.rfind(b'"', 0, end), 0))
            inside ^= data.count(b'"', end, later) % 2
        return end
    for cell in reversed(list(_quoted_cells(data, delimiter))):
        if cell.start() < end <= cell.end(2):
            end = last_line_end(data, cell.start() + 1)
    return end


def tidied(data: bytes, delimiter: str) -> bytes:
    """Whole rows without the spaces before their quotes. Raises `OpenQuoteError`."""
    if b'"' not in data or (is_regular(data, delimiter) and data.count(b'"') % 2 == 0):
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
