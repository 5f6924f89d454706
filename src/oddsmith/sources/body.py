"""The rows below a header, without those that are empty, repeat it, or are notes or totals."""

import re
from dataclasses import dataclass, field

import numpy as np

from oddsmith.batch import Mask
from oddsmith.errors import pluralize
from oddsmith.sources import kernels, layout
from oddsmith.sources.buffers import Arrow, equal_to, from_numpy
from oddsmith.sources.layout import SAMPLE_ROWS, Row, RowSample, is_value, table_rows
from oddsmith.sources.options import ReadOptions
from oddsmith.sources.totals import TotalRowDetector

_NOTE_ROWS = 30
_NOTE = re.compile(
    r"#(?!\d)|[*†‡©※`]|(?:sources?|(?:foot)?notes?|quelle|exported|generated)\b|\(\d+ rows?\b", re.I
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
        notes = layout.skipped_row_notes(self.totals, "of totals")
        notes |= layout.skipped_row_notes(self.foot, "below the data")
        if self.empty:
            notes["empty"] = f"Passed over {pluralize(self.empty, 'empty row')}."
        if self.repeats:
            notes["repeats"] = f"Passed over {pluralize(self.repeats, 'repeat')} of the header."
        return notes


def data_rows(
    table: Arrow, header: Row, name: str, options: ReadOptions, last: bool = True
) -> tuple[Mask, SkippedRows]:
    """Which rows of a table of text are data. Only the `last` table of a file can end in notes."""
    blank = layout.blank_rows(table)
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
    return table if rows.all() else kernels.filter(table, from_numpy(rows))


def is_name(cells: Arrow, name: str) -> Mask:
    """Of files joined end to end, each may have brought its byte order mark."""
    return equal_to(cells, name, f"\ufeff{name}", f'\ufeff"{name}"')


def _note_rows(table: Arrow, apart: Mask, name: str, options: ReadOptions) -> int:
    """How many of the last rows are notes. The more a row is like data, the more signs it needs."""
    rows = table_rows(table.slice(max(table.num_rows - _NOTE_ROWS - SAMPLE_ROWS, 0)))
    notes, doubt = 0, None
    for count, row in enumerate(rows[:0:-1][:_NOTE_ROWS], 1):
        at, first = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
        sample = rows[: min(len(rows) - count, (len(rows) + 1) // 2)]
        data, above = RowSample(sample, options.notation), [each[at] for each in sample]
        marked = bool(_NOTE.match(first)) and not any(map(_NOTE.match, above))
        prose = _is_prose(first) and not any(map(_is_prose, above))
        words = data.words(row)
        worded = first in words or any(" " in cell for cell in words)
        signs = 2 * marked + prose + worded + bool(apart[table.num_rows - count])
        alike = data.resembles(row)
        needed = 2 + alike + ((alike or all(row)) and not words)
        if signs >= needed:
            notes, doubt = count, None  # Rows below a note are part of it.
        elif signs == needed - 1 and (marked or (prose and (signs > 1 or not any(row[at + 1 :])))):
            doubt = row
        elif needed > 2:
            break
    if doubt and not options.rows:
        raise layout.ambiguous_row_error(name, doubt, "a note")
    return notes


def _is_prose(cell: str) -> bool:
    return (len(cell.split()) > 2 or ":" in cell) and not is_value(cell)
