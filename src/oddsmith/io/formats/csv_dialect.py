"""The delimiter of a text file, inferred from its first lines."""

import csv
import io
import re
import threading
from collections import Counter
from functools import partial
from itertools import islice

from oddsmith.io.formats.table_layout import TOP_ROWS
from oddsmith.io.text.notation import is_numeric

NO_DELIMITER = "\x1f"  # For a file of one column, where a comma is part of the cell.
_DELIMITERS = "\t;|,"  # The first of equals wins, for commas also occur in numbers and text.
_FEW_ROWS = 8  # So few cells of one column may all have the same number of words.
_FIELD_LIMIT_LOCK = threading.Lock()  # The csv module has one limit for the whole process.


def records(text: str, delimiter: str, most: int | None = None) -> tuple[list[list[str]], int]:
    """The first rows' cells as typed, and the position in `text` at which those rows end."""
    lines = io.StringIO(text, newline="")
    with _FIELD_LIMIT_LOCK:
        previous = csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        try:
            return list(islice(csv.reader(lines, delimiter=delimiter), most)), lines.tell()
        finally:
            csv.field_size_limit(previous)


def find_delimiter(text: str, given: str | None) -> tuple[str, int]:
    """The delimiter, and the `gap` for `gaps_as_tabs` if the cells are parted by spaces."""
    if not given and (told := re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE)):
        return told[1], 0
    if given not in (None, " ") or (given and not re.search("  |^ ", text, re.MULTILINE)):
        return given, 0
    # Quoted cells hold no delimiter, and nor do R's matrix headings, [1,] and [,1].
    bare = re.sub(r'(?m)"[^"\n]*"|^ *\[\d+,\]|\[,\d+\]', "_", text)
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
