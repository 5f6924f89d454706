"""Where a table's data end: above any notes and totals."""

import re
from collections.abc import Sequence
from math import isclose

import numpy as np

from oddsmith.batch import Floats, Mask
from oddsmith.errors import OddsmithError
from oddsmith.sources import kernels
from oddsmith.sources.buffers import Arrow, equal_to, may_start_with, truths, whole
from oddsmith.sources.judging import judge
from oddsmith.sources.layout import (
    JUDGED_ROWS,
    Row,
    column_sorts,
    is_value,
    passed_over,
    rows_of,
    without,
)
from oddsmith.sources.notation import Notation, is_numeric
from oddsmith.sources.text import read_numbers

_FOOT_ROWS = 30
_FEW_ROWS = 50  # In a shorter table a level may occur once, so a word alone makes no total.
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|mean|average|median|min(?:imum)?|max(?:imum)?|s\.?d\.?|std"
    r"|count|summe|gesamt|totale?|合計|総計|平均):?",
    re.I,
)
_SUBTOTAL = r"(?i)^\s*(sub-?total|zwischensumme|小計)"
_NOTE = re.compile(
    r"#(?!\d)|[*†©※`]|(?:sources?|notes?|quelle|exported|generated)\b|\(\d+ rows?\b", re.I
)


@np.errstate(all="ignore")
def find_foot(table: Arrow, blank: Mask, notation: Notation) -> tuple[int, dict[str, str]]:
    """How many rows of a table of text come before its notes and totals, and a note of those."""
    used = np.flatnonzero(~blank)[-_FOOT_ROWS - JUDGED_ROWS :]
    if not len(used):
        return 0, {}
    rows = rows_of(without(table.slice(used[0]), blank[used[0] :]))
    end = len(rows)
    while end > 1 and len(rows) - end < _FOOT_ROWS and _could_be_foot(rows[end - 1], notation):
        end -= 1
    _, typed = column_sorts(rows[:end][-JUDGED_ROWS:], notation)
    while end < len(rows) and not _starts_foot(
        rows[end], typed, bool(blank[used[end] - 1]), table.slice(0, used[end] + 1), notation
    ):
        end += 1
    if end > 3 and _adds_up(
        rows[max(end - JUDGED_ROWS, 0) : end], typed, table.slice(0, used[end - 1] + 1), notation
    ):
        end -= 1
    _refuse_subtotals(table.slice(0, used[end - 1] + 1), typed)
    note = {"foot": passed_over(rows[end:], "below the data")} if end < len(rows) else {}
    return int(used[end - 1]) + 1, note


def _could_be_foot(row: Row, notation: Notation) -> bool:
    first = next(filter(None, row), "")
    if _SUMMARY.fullmatch(first) or _NOTE.match(first):
        return True
    return not any(row[1:]) and not is_value(first) and first.lower() not in notation.markers


def _starts_foot(row: Row, typed: list[int], apart: bool, table: Arrow, notation: Notation) -> bool:
    """Whether the table's last row, which could be a note or a total, is one, and not data."""
    index, first = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
    if equal_to(table.column(index).slice(0, table.num_rows - 1), first, f" {first}").any():
        return False
    if _SUMMARY.fullmatch(first):
        if (
            apart
            or index in typed
            or table.num_rows > _FEW_ROWS
            or not all(row[at] for at in typed)
        ):
            return len(row) > 1
        columns = (_numbers(table, at, notation) for at in typed)
        return bool(typed) and all(_summarises(x[-1], x[:-1]) for x in columns)
    if any(is_value(row[at]) for at in typed):
        return False
    if len(row) == 1:
        return bool(_NOTE.match(first)) and (apart or index in typed)
    is_sentence = len(first.split()) > 2 or ":" in first
    return bool(_NOTE.match(first)) or apart + is_sentence + (index in typed) > 1


def _numbers(table: Arrow, position: int, notation: Notation) -> Floats:
    cells = whole(table.column(position))
    verdict = judge(cells.slice(max(len(cells) - 200, 0)), notation)
    return read_numbers(cells, verdict[1] if verdict else notation)[0].floats()


def _summarises(value: float, above: Floats) -> bool:
    """Whether a value could be a total, or is the mean or an extreme, of those above it."""
    above = above[np.isfinite(above)]
    if not len(above) or value >= above.max():
        return True
    return bool(np.isclose(value, [above.sum(), above.mean(), above.min()], 0.005, 0.005).any())


def _adds_up(rows: Sequence[Row], typed: list[int], table: Arrow, notation: Notation) -> bool:
    """Whether the last row, whatever its label, holds the sums of two or more columns above it."""
    # Most tables are settled by their last rows, without reading the rest as numbers.
    highest = [at for at in typed if _may_end_highest([row[at] for row in rows], notation)]
    if len(highest) < 2:
        return False
    columns = (np.nan_to_num(_numbers(table, at, notation)) for at in highest)
    sums = (x[-1] > x[:-1].max() and isclose(x[-1], x[:-1].sum(), rel_tol=1e-9) for x in columns)
    return sum(sums) > 1


def _may_end_highest(cells: list[str], notation: Notation) -> bool:
    if not is_numeric(cells[-1]):
        return False
    values = [cell for cell in cells if cell.lower() not in notation.markers]
    if notation.other_mark in "".join(values):
        return True
    try:
        *above, last = [float(cell.replace(",", ".")) for cell in values]
    except ValueError:
        return True
    return last > max(above, default=0)


def _refuse_subtotals(table: Arrow, typed: list[int]) -> None:
    for at in sorted(set(range(table.num_columns)) - set(typed))[:3] if typed else ():
        cells = whole(table.column(at))
        if not may_start_with(cells, b"SsZz"):
            continue
        if (found := truths(kernels.match_substring_regex(cells, _SUBTOTAL))).any():
            raise OddsmithError(
                f"The data have rows such as {cells[int(found.argmax())].as_py()!r} among them, "
                "which would count other rows twice. Delete the subtotals."
            )
