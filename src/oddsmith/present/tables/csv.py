"""A table's data as CSV, at full precision, safe to open in a spreadsheet."""

import codecs
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith.core.batch import Array
from oddsmith.core.table import TableData
from oddsmith.core.threads import run_in_order
from oddsmith.io.buffers import Arrow, from_numpy, from_strings
from oddsmith.io.writers import data_writer_for
from oddsmith.present.formatting import plain_values, safe_text

# What a spreadsheet takes for a formula. A signed number is only ever a number.
_FORMULA = re.compile(r"\s*(?![-+][0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?$)[-+=@＝＋－＠]")
_ROWS_AT_ONCE = 20_000


def escape_formula(text: str) -> str:
    """Text that a spreadsheet will not run: an apostrophe goes before a would-be formula.

    >>> escape_formula("=1+1"), escape_formula("-1.5")
    ("'=1+1", '-1.5')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def write(table: TableData, path: Path) -> None:
    as_lines, _ = data_writer_for("table.csv")
    names = [escape_formula(safe_text(name)) for name in table.columns]

    def lines(start: int) -> Any:
        cells = [_cells(each[start : start + _ROWS_AT_ONCE]) for each in table.columns.values()]
        return as_lines(pa.Table.from_arrays(cells, names), not start)

    with path.open("wb") as file:
        # Without the byte-order mark, Excel reads the file in the system's legacy encoding.
        file.write(codecs.BOM_UTF8)
        starts = range(0, max(len(table), 1), _ROWS_AT_ONCE)
        file.writelines(run_in_order(partial(lines, start) for start in starts))


def _cells(column: Array) -> Arrow:
    if column.dtype.kind in "fiu":
        return from_numpy(np.ascontiguousarray(column), column != column)
    return from_strings(map(_text, plain_values(column)))


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if value is None or value != value:
        return ""
    return str(value) if isinstance(value, int | float) else escape_formula(safe_text(str(value)))
