"""What the rules for headers, notes and totals share.

A row that could be data is never passed over on a guess, and a row that is plainly not data is
never fitted. Where the file cannot tell, the error quotes the row and names the option.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyarrow.compute as pc

from oddsmith.core.batch import Mask
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    combine_chunks,
    is_text,
    may_start_with,
    null_mask,
)
from oddsmith.io.text.dates import looks_like_date
from oddsmith.io.text.notation import Notation, is_numeric

Row = Sequence[str]  # Trimmed cells.

TOP_ROWS = 120  # The header is looked for among these.
SAMPLE_ROWS = 24  # A doubtful row is compared with so many others.
CHANCE_ROWS = 5  # Over so few rows, numbers may add up by chance.
ROWS_OPTION = "om.source(..., rows=(first, last)) or --rows FIRST LAST"


def is_value(cell: str) -> bool:
    return is_numeric(cell) or looks_like_date(cell) or cell.lower() in ("true", "false")


class RowSample:
    """Rows of data, against which a doubtful row is compared."""

    def __init__(self, rows: Sequence[Row], notation: Notation) -> None:
        self.markers = markers = notation.markers
        self.filled_columns: list[int] = []  # Columns that most rows fill.
        self.value_columns: list[int] = []  # Columns of numbers, dates or truth values.
        self.levels: dict[int, Counter[str]] = {}  # The cells of the other columns.
        for at, column in enumerate(zip_longest(*rows, fillvalue="")):
            if 2 * column.count("") < len(rows):
                self.filled_columns.append(at)
            cells = [cell for cell in column if cell.lower() not in markers]
            if cells and 2 * sum(map(is_value, cells)) >= len(cells):
                self.value_columns.append(at)
            else:
                self.levels[at] = Counter(cells)

    def resembles(self, row: Row) -> bool:
        """Whether some cell is one that its column's data could hold."""
        return any(
            cell in self.levels[at] if at in self.levels else is_value(cell.lstrip("<>≤≥~= "))
            for at, cell in enumerate(row)
        )

    def words(self, row: Row) -> list[str]:
        """The row's words in columns of values."""
        cells = (row[at] for at in self.value_columns if at < len(row))
        return [cell for cell in cells if not is_value(cell) and cell.lower() not in self.markers]

    def leaves_gap(self, row: Row) -> bool:
        """Whether the row is empty in a column that most rows fill."""
        return any(not row[at] for at in self.filled_columns)


def first_cell(row: Row) -> tuple[int, str]:
    """The position and text of the first cell that is not empty."""
    return next((each for each in enumerate(row) if each[1]), (0, ""))


def quote_row(row: Row) -> str:
    text = " ".join(filter(None, row))
    return repr(text if len(text) <= 60 else text[:60] + "...")


def ambiguous_row_error(name: str, row: Row, what: str) -> OddsmithError:
    return OddsmithError(
        f"In {name!r}, the row {quote_row(row)} could be {what}, or data. Delete it if it is not "
        f"data, or give the lines that hold the table, header included, with {ROWS_OPTION}."
    )


def skipped_row_notes(rows: Sequence[Row], where: str) -> dict[str, str]:
    if not rows:
        return {}
    shown = quote_row(rows[0]) + " and on" * (len(rows) > 1)
    return {where: f"Passed over {pluralize(len(rows), 'row')} {where}: {shown}."}


def table_rows(table: Arrow) -> list[Row]:
    columns = ([(cell or "").strip() for cell in each.to_pylist()] for each in table.columns)
    return list(zip(*columns, strict=True))


def blank_rows(table: Arrow) -> Mask:
    blank = np.ones(table.num_rows, bool)
    for cells in map(combine_chunks, table.itercolumns()):
        is_missing = null_mask(cells)
        empty = np.zeros(len(cells), bool) if is_missing is None else is_missing
        if is_text(cells.type) and may_start_with(cells):
            empty |= (np.diff(bytes_of(cells)[1]) == 0) | boolean_values(pc.utf8_is_space(cells))
        blank &= empty
        if not blank.any():
            break
    return blank
