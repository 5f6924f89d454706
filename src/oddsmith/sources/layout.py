"""Which rows of a sheet or a text file are its table: below any title."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from oddsmith.batch import Mask
from oddsmith.errors import OddsmithError, counted, listing
from oddsmith.sources import kernels
from oddsmith.sources.buffers import (
    Arrow,
    bytes_of,
    from_numpy,
    is_text,
    may_start_with,
    nulls,
    truths,
    whole,
)
from oddsmith.sources.dates import looks_like_date
from oddsmith.sources.notation import Notation, is_numeric

Row = Sequence[str]  # Trimmed cells.

TOP_ROWS = 120  # The header is looked for among these.
JUDGED_ROWS = 24
_DECIMALS = re.compile(r"(?:-?[0-9]++\.?+[0-9]*+(?:\0(?!\Z)|\Z))+")  # The usual values, at one go.


@dataclass(frozen=True)
class Top:
    header: tuple[str, ...]
    rows: int  # How many come before the data, the header included.
    notes: dict[str, str]


def is_value(cell: str) -> bool:
    return is_numeric(cell) or looks_like_date(cell) or cell.lower() in ("true", "false")


def _cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""


def column_sorts(rows: Sequence[Row], notation: Notation) -> tuple[list[int], list[int]]:
    """The columns that most of these rows fill, and those that mostly hold values, not words."""
    filled, typed, markers = [], [], notation.markers
    for index, column in enumerate(zip_longest(*rows, fillvalue="")):
        if 2 * column.count("") < len(rows):
            filled.append(index)
        cells = [cell for cell in column if cell.lower() not in markers]
        half = (len(cells) + 1) // 2
        if cells and (
            _DECIMALS.fullmatch("\0".join(cells[:half]))
            or len(list(islice(filter(is_value, cells), half))) == half
        ):
            typed.append(index)
    return filled, typed


def find_top(rows: Sequence[Row], name: str, notation: Notation, units: bool) -> Top:
    """The header among the first rows of the file called `name`."""
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        raise OddsmithError(f"{name!r} is empty. It needs a row of column names, then the data.")
    several = [index for index in used if len(rows[index]) - rows[index].count("") > 1]
    body = [rows[index] for index in (several if len(several) > 1 else used)]
    filled, typed = column_sorts(body[len(body) // 2 :][-JUDGED_ROWS:], notation)
    at = _header_row(rows, used, filled, typed, notation)
    header = list(rows[at])
    if any(re.fullmatch(r"[-+]?\d*[.,]\d+", cell) for cell in header) and all(
        is_value(_cell(header, index)) for index in typed
    ):
        raise OddsmithError(
            f"{name!r} has no header: its first row holds {listing(map(repr, header), 4)}. "
            "Add a row of column names."
        )
    notes = {}
    if above := [rows[index] for index in used if index < at]:
        notes["title"] = passed_over(above, "above the header")
    if unnamed := [index + 1 for index in filled if index < len(header) and not header[index]]:
        notes["unnamed"] = f"Left out column {listing(unnamed)}, which the header does not name."
    below = next((index for index in used if index > at), None)
    if below is not None and units:
        notes["units"] = passed_over([rows[below]], "of units")
        at = below
    elif below is not None and _is_units(rows[below], typed, notation):
        cells = listing((repr(cell) for cell in rows[below] if cell), 4)
        raise OddsmithError(
            f"Row 1 of {name!r} holds {cells} above columns of numbers, and looks like a row of "
            "units. Delete it, or pass over it with om.source(..., units=True) or --units."
        )
    return Top(tuple(header), at + 1, notes)


def _header_row(
    rows: Sequence[Row], used: list[int], filled: list[int], typed: list[int], notation: Notation
) -> int:
    markers = notation.markers

    def cover(at: int) -> int:
        row = rows[at]
        return (
            bisect_left(filled, len(row)) if all(row) else sum(bool(_cell(row, x)) for x in filled)
        )

    def has_values(at: int) -> bool:
        cells = [cell for index in typed if (cell := _cell(rows[at], index))]
        return any(map(is_value, cells)) or all(cell.lower() in markers for cell in cells)

    def is_distinct(at: int) -> bool:
        return len(set(filter(None, rows[at]))) == sum(map(bool, rows[at]))

    # pandas and R leave the first column, of row names, without a name.
    wide = [
        at
        for at in used
        if 2 * cover(at) > len(filled)
        or (len(filled) == 2 and _cell(rows[at], 1) and not rows[at][0])
    ] or used
    # The data begin with two rows of values: one alone may be a detail of the export.
    pairs = zip(wide, [*wide[1:], wide[-1]], strict=True)
    data = next((at for at, after in pairs if has_values(at) and has_values(after)), wide[-1])
    words = [at for at in wide if at < data and not has_values(at)]
    if not words:
        gap = next((at for at in wide[1:6] if not any(rows[at - 1])), None)
        is_details = gap is not None and all(cover(at) < cover(gap) for at in wide if at < gap)
        return gap if gap is not None and is_details and cover(wide[0]) <= 2 else wide[0]
    best = words[0]
    for at in words[1:]:
        if any(has_values(each) and cover(each) > 2 for each in wide if each < at):
            break
        apart = not any(rows[at - 1]) and cover(at) >= cover(best)
        fuller = cover(at) > cover(best) and is_distinct(at)
        under_groups = cover(at) == cover(best) and is_distinct(at) and not is_distinct(best)
        if apart or fuller or under_groups:
            best = at
    return best


def _is_units(row: Row, typed: list[int], notation: Notation) -> bool:
    cells = [cell for index in typed if (cell := _cell(row, index)).lower() not in notation.markers]
    if any(is_value(cell) or re.match(r"[<>≤≥~]", cell) for cell in cells):
        return False
    return len(cells) > 1 or (len(cells) == 1 and (cells[0][0] in "([" or not all(row)))


def passed_over(rows: Sequence[Row], where: str) -> str:
    first = " ".join(filter(None, rows[0]))
    shown = first if len(first) <= 50 else first[:50] + "..."
    return (
        f"Passed over {counted(len(rows), 'row')} {where}: {shown!r}{' and on' * (len(rows) > 1)}."
    )


def empty_note(count: int) -> dict[str, str]:
    return {"empty": f"Passed over {counted(count, 'empty row')}."} if count else {}


def rows_of(table: Arrow) -> list[Row]:
    columns = ([(cell or "").strip() for cell in each.to_pylist()] for each in table.columns)
    return list(zip(*columns, strict=True))


def blank_rows(table: Arrow) -> Mask:
    blank = np.ones(table.num_rows, bool)
    for cells in map(whole, table.itercolumns()):
        gaps = nulls(cells)
        empty = np.zeros(len(cells), bool) if gaps is None else gaps
        if is_text(cells.type) and may_start_with(cells):
            empty |= (np.diff(bytes_of(cells)[1]) == 0) | truths(kernels.utf8_is_space(cells))
        blank &= empty
        if not blank.any():
            break
    return blank


def without(table: Arrow, rows: Mask) -> Arrow:
    return kernels.filter(table, from_numpy(~rows)) if rows.any() else table
