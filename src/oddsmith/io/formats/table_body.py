"""The rows below a header, without those that are empty, repeat it, or are notes or totals."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from oddsmith.core.batch import Mask
from oddsmith.core.errors import pluralize
from oddsmith.io.buffers import (
    Arrow,
    equal_to,
    from_numpy,
)
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_layout import (
    CHANCE_ROWS,
    SAMPLE_ROWS,
    Row,
    RowSample,
    ambiguous_row_error,
    blank_rows,
    first_cell,
    is_value,
    skipped_row_notes,
    table_rows,
)
from oddsmith.io.formats.totals import TotalRowDetector, Verdict
from oddsmith.io.text.dates import looks_like_date

_NOTE_ROWS = 30  # Notes are looked for among so many last rows.
_NOTE = re.compile(
    r"#(?!\d)|[*†‡©※`]|(?:sources?|(?:foot)?notes?|quelle|exported|generated)\b|\(\d+ rows?\b", re.I
)
_DETAIL = re.compile(  # The label of a footer such as "Printed on,2024-03-01".
    r"(?:total|number of|no\. of) .+|.*[:=]|(?:exported|generated|printed|created|updated|date"
    r"|version|page|rows|records)(?: on| at)?",
    re.I,
)


@dataclass
class SkippedRows:
    empty: int = 0
    repeats: int = 0  # Of the header, as when files were joined end to end.
    totals: list[Row] = field(default_factory=list)  # Those among the data.
    foot: list[Row] = field(default_factory=list)

    def __add__(self, other: "SkippedRows") -> "SkippedRows":
        return SkippedRows(*(value + vars(other)[key] for key, value in vars(self).items()))

    def notes(self) -> dict[str, str]:
        notes = skipped_row_notes(self.totals, "of totals")
        notes |= skipped_row_notes(self.foot, "below the data")
        if self.empty:
            notes["empty"] = f"Passed over {pluralize(self.empty, 'empty row')}."
        if self.repeats:
            notes["repeats"] = f"Passed over {pluralize(self.repeats, 'repeat')} of the header."
        return notes


def data_rows(
    table: Arrow, header: Row, name: str, options: ReadOptions, last: bool = True
) -> tuple[Mask, SkippedRows]:
    """Which rows of a table of text are data. Only the `last` table of a file can end in notes."""
    blank = blank_rows(table)
    repeats = np.full(len(blank), len(header) > 1)
    for column, heading in zip(table.itercolumns(), header, strict=True):
        if repeats.any():
            repeats &= is_name(column, heading)
    used = np.flatnonzero(~(blank | repeats))
    apart = blank[used - 1] & (used > 0) & (len(header) > 1)
    body = filter_rows(table, ~(blank | repeats))
    end = len(used) - (_note_rows(body, apart, name, options) if last else 0)
    totals = TotalRowDetector(body.slice(0, end), apart, name, options).find(last)
    keep = np.zeros(len(blank), bool)
    keep[np.delete(used[:end], totals)] = True
    stop = int(np.flatnonzero(keep).max(initial=-1)) + 1 if last else len(keep)
    others = [(at, table_rows(table.slice(at, 1))[0]) for at in used[~keep[used]].tolist()]
    if len(header) == 1:  # In a file of one column, an empty line is a missing value.
        keep[:stop] |= blank[:stop]
    among, foot = [row for at, row in others if at < stop], [r for at, r in others if at >= stop]
    return keep, SkippedRows(int((blank & ~keep)[:stop].sum()), int(repeats.sum()), among, foot)


def filter_rows(table: Arrow, rows: Mask) -> Arrow:
    return table if rows.all() else pc.filter(table, from_numpy(rows))


def is_name(cells: Arrow, name: str) -> Mask:
    """Of files joined end to end, each may have brought its byte order mark."""
    return equal_to(cells, name, f"\ufeff{name}", f'\ufeff"{name}"')


def _note_rows(table: Arrow, apart: Mask, name: str, options: ReadOptions) -> int:
    """How many of the last rows are notes. `apart` marks the rows below an empty row."""
    rows = table_rows(table.slice(max(table.num_rows - _NOTE_ROWS - SAMPLE_ROWS, 0)))
    notes, doubtful = 0, None
    for count, row in enumerate(rows[:0:-1][:_NOTE_ROWS], 1):
        sample = rows[: min(len(rows) - count, (len(rows) + 1) // 2)]
        data, position = RowSample(sample, options.notation), table.num_rows - count
        verdict = max(
            _as_note(row, sample, data, bool(apart[position])),
            _as_detail(row, sample, data, position),
        )
        if verdict is Verdict.NOT_DATA:
            notes, doubtful = count, None  # Rows below a note are part of it.
        elif verdict is Verdict.DOUBT:
            doubtful = row
        elif _likeness(row, data):
            break
    if doubtful and not options.rows:
        raise ambiguous_row_error(name, doubtful, "a note")
    return notes


def _as_note(row: Row, sample: list[Row], data: RowSample, is_apart: bool) -> Verdict:
    """A note needs two signs, and one more for each way in which it is like data."""
    at, first = first_cell(row)
    above, words = [each[at] for each in sample], data.words(row)
    is_marked = bool(_NOTE.match(first)) and not any(map(_NOTE.match, above))
    is_prose = _is_prose(first) and not any(map(_is_prose, above))
    is_misplaced = first in words or any(" " in cell for cell in words)
    signs = 2 * is_marked + is_prose + is_misplaced + is_apart
    lacking = 2 + _likeness(row, data) - signs
    if lacking <= 0:
        return Verdict.NOT_DATA
    is_suspect = is_marked or (is_prose and (signs > 1 or not any(row[at + 1 :])))
    return Verdict.DOUBT if lacking == 1 and is_suspect else Verdict.DATA


def _likeness(row: Row, data: RowSample) -> int:
    """One for a cell that data could hold, and one for having no word in a column of values."""
    resembles = data.resembles(row)
    return resembles + ((resembles or all(row)) and not data.words(row))


def _as_detail(row: Row, sample: list[Row], data: RowSample, rows_above: int) -> Verdict:
    """A footer of one label and one value, such as "Total patients,12"."""
    cells = [(at, cell) for at, cell in enumerate(row) if cell]
    if len(cells) != 2 or is_value(cells[0][1]) or not is_value(cells[1][1]):
        return Verdict.DATA
    (label_at, label), (value_at, value) = cells
    is_labelled = _DETAIL.fullmatch(label) and not any(
        _DETAIL.fullmatch(each[label_at]) for each in sample
    )
    above = [each[value_at] for each in sample if each[value_at].lower() not in data.markers]
    is_odd_date = looks_like_date(value) and above and not any(map(looks_like_date, above))
    has_gap, counts_rows = data.leaves_gap(row), value == str(rows_above)
    is_misplaced = is_odd_date or label in data.words(row)
    if is_labelled and (is_misplaced or (has_gap and counts_rows and rows_above > CHANCE_ROWS)):
        return Verdict.NOT_DATA
    if (is_labelled and (has_gap or counts_rows)) or (is_odd_date and has_gap):
        return Verdict.DOUBT
    return Verdict.DATA


def _is_prose(cell: str) -> bool:
    return (len(cell.split()) > 2 or ":" in cell) and not is_value(cell)
