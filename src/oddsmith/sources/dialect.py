"""The delimiter of a text file, from its first lines."""

import csv
import io
import re
from collections import Counter
from functools import partial
from itertools import islice

from oddsmith.sources.layout import TOP_ROWS
from oddsmith.sources.notation import is_numeric

NO_DELIMITER = "\x1f"  # For a file of one column, where a comma is part of the cell.
_DELIMITERS = "\t;|,"  # The first of equals wins, for commas also occur in numbers and text.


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
    scores = {(each, 0): _agreement(text, each) for each in given or _DELIMITERS if each in text}
    # Spaces also stand beside other delimiters, so they must do twice as well as those.
    rival = not given and any(scores.values()) and re.search(r"[\t;|]|\D,|,\D", text)
    if " " in text and not (rival and 2 * max(scores.values()) > min(text.count("\n"), TOP_ROWS)):
        for gap in (1, 2):
            tabbed = gaps_as_tabs(text.encode(), gap).decode()
            # Words hold single spaces too, so some cell must be quoted or be a number.
            cells = tabbed.split("\n", 1)[-1].split()
            if given or gap > 1 or '"\t"' in tabbed or any(map(is_numeric, cells)):
                scores["\t", gap] = _agreement(tabbed, "\t", spaced=True) // (2 if rival else 1)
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


def _agreement(text: str, delimiter: str, spaced: bool = False) -> int:
    """How many of the first rows split into the same number of cells, two or more."""
    if '"' in text:
        text = re.sub(f'{re.escape(delimiter)} +"', f'{delimiter}"', text)
    rows = [row for row in records(text, delimiter, TOP_ROWS)[0] if "".join(row).strip()]
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0
    ((width, agreeing),) = Counter(map(len, split)).most_common(1)
    if spaced:
        # A name above each column, or above each but the row names.
        start = next(at for at, row in enumerate(rows) if len(row) == width)
        if start and len(rows[start - 1]) == width - 1 > 1:
            return agreeing + 1
        if 2 * agreeing <= len(rows) or (start and any(map(is_numeric, rows[start]))):
            return 0
    # Under a header of one cell, `1,5` and a few `Smith, J` are cells, not rows of two.
    if split[0] is not rows[0] and (
        is_numeric(delimiter.join(split[0]).strip())
        or (len(rows[-1]) == 1 and 2 * agreeing < len(rows))
    ):
        return 0
    return agreeing
