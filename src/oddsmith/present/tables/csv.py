"""A table's data as CSV, at full precision, safe to open in a spreadsheet."""

import csv
import re
from pathlib import Path
from typing import Any

from oddsmith.present.cells import plain_values, safe_text
from oddsmith.table import TableData

# What a spreadsheet takes for a formula. A signed number is only ever a number.
_FORMULA = re.compile(r"\s*(?![-+][0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?$)[-+=@＝＋－＠]")


def inert(text: str) -> str:
    """Text that a spreadsheet will not run: an apostrophe goes before a would-be formula.

    >>> inert("=1+1"), inert("-1.5")
    ("'=1+1", '-1.5')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def write(table: TableData, path: Path) -> None:
    columns = (map(_field, plain_values(column)) for column in table.columns.values())
    # Without the byte-order mark, Excel reads the file in the system's legacy encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_field, table.columns))
        writer.writerows(zip(*columns, strict=True))


def _field(value: Any) -> Any:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if value is None or value != value:
        return ""
    return value if isinstance(value, int | float) else inert(safe_text(str(value)))
