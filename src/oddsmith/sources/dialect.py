"""The delimiter of a text file, from its first lines."""

import csv
import io
import re
from collections import Counter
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


def find_delimiter(text: str) -> str:
    if told := re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE):
        return told[1]
    scores = {each: _agreement(text, each) for each in _DELIMITERS if each in text}
    best = max(scores, key=scores.__getitem__, default=NO_DELIMITER)
    return best if scores.get(best) else NO_DELIMITER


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
