"""The rows below a header, without those that are empty, repeat it, or are notes or totals."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow.compute as pc

from oddsmith.core.batch import Array, Floats, Kind, Mask
from oddsmith.core.errors import pluralize
from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    combine_chunks,
    equal_to,
    from_numpy,
    numpy_view,
)
from oddsmith.io.formats import table_layout
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_layout import (
    SAMPLE_ROWS,
    Row,
    RowSample,
    ambiguous_row_error,
    is_value,
    table_rows,
)
from oddsmith.io.text.notation import is_numeric
from oddsmith.io.text.type_inference import infer_kind
from oddsmith.io.text.value_parsing import read_numbers

# Rows that total or summarise others. Neither a label alone nor arithmetic alone makes one.

_PLAINLY = r"(?:grand |sub-?)?tota(?:ls?|le|al)|(?:zwischen)?summe|(?:ins)?gesamt|合計|総計|小計"
_LABEL = (  # These also name levels: "Total hip", "All of the time".
    rf"(?i)^\s*(?:(?:.*[ (])?(?:{_PLAINLY})|sum|(?:over)?all|both|combined|計)(?:[ :)*/].*)?$"
)
_STEMS = (b"tota", b"sum", b"gesamt", b"all", b"both", b"combined", "計".encode())
# Between a large file's first and last block, only these are looked for, as they are quick to find.
CLUES = (b"otal", b"OTAL", b"summe", b"All", b"verall", "計".encode())
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    **dict.fromkeys(("mean", "average", "avg", "平均"), np.mean),
    **dict.fromkeys(("sd", "std", "stdev", "stddev"), lambda x: np.std(x, ddof=len(x) > 1)),
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum"), np.max),
    "median": np.median,
    **dict.fromkeys(("count", "n"), len),
}
_JUDGED = 12  # So many rows show whether a label is a level.
_MARGIN_ROWS = 10_000  # No longer table is searched for the margins of a cross table.
_CHANCE_ROWS = 5  # Over so few rows, two columns may add up by chance.
_FEW_ROWS = 50  # Among so few rows, a level may occur once and have the largest values.


class Verdict(IntEnum):
    DATA = 0
    COPY = 1  # Equal to one other row, as the total of a group of one would be.
    DOUBT = 2
    TOTAL = 3


def contains_word(data: bytes, word: bytes) -> bool:
    """`word in data`, several times faster for megabytes, and without holding the interpreter."""
    if not all(letter in data for letter in word):
        return False
    codes, pair = np.frombuffer(data, np.uint8), np.frombuffer(word, np.uint16, 1)
    for shift in (0, 1):
        pairs = np.frombuffer(data, np.uint16, (len(data) - shift) // 2, shift)
        starts = 2 * np.flatnonzero(pairs == pair) + shift
        starts = starts[starts <= len(data) - len(word)]
        for at in range(2, len(word)):
            starts = starts[codes[starts + at] == word[at]]
        if len(starts):
            return True
    return False


class TotalRowDetector:
    def __init__(self, table: Arrow, apart: Mask, name: str, options: ReadOptions) -> None:
        """`apart` marks the rows that have an empty row above them."""
        self._table, self._apart, self._name, self._options = table, apart, name, options
        self._numbers = cache(self._read_numbers)

    @np.errstate(all="ignore")
    def find(self, last: bool) -> list[int]:
        """The positions of the totals. Raises for a row that could be one or be data."""
        labels = list(self._labels())
        plain = np.ones(self._table.num_rows, bool)
        for _, rows in labels:
            plain[rows] = False
        tail = range(len(plain) - 1, max(len(plain) - SAMPLE_ROWS, 0), -1) if last else ()
        foot = takewhile(lambda at: not plain[at] or _statistic(self._first(at)[1]), tail)
        summaries = [at for at in foot if plain[at]]
        plain[summaries] = False
        verdicts = {at: self._summary(at, plain, len(summaries) > 1) for at in summaries}
        for column, rows in labels:
            # A label that mostly stands on ordinary rows is a level, as in "Total hip".
            first = [self._labelled(at, column, rows, plain) for at in rows[:_JUDGED]]
            if all(first) or 2 * sum(each > Verdict.COPY for each in first) >= len(first):
                first += [self._labelled(at, column, rows, plain) for at in rows[_JUDGED:]]
                for at, verdict in zip(rows.tolist(), first, strict=True):
                    verdicts[at] = max(verdicts.get(at, Verdict.DATA), verdict or Verdict.DOUBT)
        if last and len(plain) > 2 and not verdicts.get(at := len(plain) - 1):
            verdicts[at] = self._unlabelled(at)
        copies_are_totals = Verdict.TOTAL in verdicts.values() or len(plain) == 2
        totals = (Verdict.TOTAL, Verdict.COPY) if copies_are_totals else (Verdict.TOTAL,)
        for at, verdict in sorted(verdicts.items()):
            if verdict and verdict not in totals and not self._options.rows:
                raise ambiguous_row_error(self._name, self._row(at), "a total of other rows")
        return [at for at, verdict in verdicts.items() if verdict in totals]

    def _labels(self) -> Iterator[tuple[int, Array]]:
        """For each word for a total, its column and its rows."""
        for column, cells in enumerate(map(combine_chunks, self._table.columns)):
            data = bytes_of(cells)[0]
            letters = (
                data.lower() if np.frombuffer(data, np.uint8).max(initial=0) > ord("@") else b""
            )
            if any(contains_word(letters, stem) for stem in _STEMS):
                coded = pc.dictionary_encode(cells)
                codes = numpy_view(coded.indices)
                found = np.flatnonzero(
                    boolean_values(pc.match_substring_regex(coded.dictionary, _LABEL))
                )
                # Very many labels, as in free text, are judged as one.
                for some in [found] if len(found) > _FEW_ROWS else found:
                    yield column, np.flatnonzero(np.isin(codes, some))

    def _labelled(self, at: int, column: int, namesakes: Array, plain: Mask) -> Verdict:
        row, best = self._row(at), Verdict.DATA
        columns = self._number_columns(at)
        at_edge = len(namesakes) == 1 and not (plain[at:].any() and plain[:at].any())
        is_plain_word = plain.any() and re.fullmatch(f"(?i)({_PLAINLY})[:*]?", row[column])
        has_gap = is_plain_word and at_edge and self._leaves_gap(at, plain)
        if not columns:
            if has_gap and not any(row[1:]):  # As where a formula's result was never stored.
                return Verdict.TOTAL
            counts = is_plain_word and at_edge and any(map(is_numeric, row))
            return Verdict.DOUBT if counts or has_gap else Verdict.DATA
        own = np.array([each[at] for each in columns])
        for group in self._groups(at, column, len(namesakes) == 1, plain):
            if len(values := np.nan_to_num([each[group] for each in columns]).T):
                sums = np.isclose(own, values.sum(0), 1e-3 * (own % 1 != 0), 1e-9)
                real_sums = int((sums & (np.count_nonzero(values, 0) > 1)).sum())
                agrees = (sums | (values == own).all(0)).all()  # A key such as a year is repeated.
                if real_sums > 1 or (real_sums and agrees):
                    return Verdict.TOTAL
                if (
                    real_sums
                    or (np.isclose(own, values.sum(0), 0.05) & (own > values.max(0))).all()
                ):
                    best = Verdict.DOUBT
                elif agrees and len(values) == 1 and own.max() > 1:
                    best = max(best, Verdict.COPY)
        if not is_plain_word:
            return best
        # The sums may be out of date, or be over rows of earlier blocks.
        highest = np.array([np.fmax.reduce(each * plain) for each in columns])
        stands_out = ((own >= highest) | (own % 1 != 0)).all() and (own > 1.5 * highest).any()
        is_no_level = self._holds_numbers(column) or (at_edge and len(plain) > _FEW_ROWS)
        if stands_out and is_no_level and at_edge:
            return Verdict.TOTAL
        is_odd = (
            stands_out or is_no_level or has_gap or (at_edge and self._is_odd(at, column, plain))
        )
        return Verdict.DOUBT if is_odd else best

    def _groups(self, at: int, column: int, only: bool, plain: Mask) -> Iterator[Mask | slice]:
        """The rows that one could total: the run above or below, its margin, or all of them."""
        yield slice(at - int(np.argmin(np.append(plain[:at][::-1], False))), at)
        yield slice(at + 1, at + 1 + int(np.argmin(np.append(plain[at + 1 :], False))))
        if only:
            yield from (plain, np.arange(len(plain)) != at)
        if len(plain) < _MARGIN_ROWS:
            margin = plain.copy()
            for each, cell in enumerate(self._row(at)):
                same = plain & equal_to(self._table.column(each), cell, f" {cell}")
                if each != column and same.any() and not self._holds_numbers(each):
                    margin &= same
            yield margin

    def _summary(self, at: int, plain: Mask, several: bool) -> Verdict:
        """A last row such as "Mean". "Average" and "Max" are also a rating and a name."""
        column, label = self._first(at)
        function = _statistic(label)
        if not function or equal_to(self._table.column(column), label, f" {label}").sum() > 1:
            return Verdict.DATA
        pairs = [(each[at], each[plain & ~np.isnan(each)]) for each in self._number_columns(at)]
        agrees = pairs and all(len(x) and np.isclose(y, function(x), 0.005, 0.05) for y, x in pairs)
        is_odd = self._is_odd(at, column, plain)
        if agrees and (is_odd or several):
            return Verdict.TOTAL
        return Verdict.DOUBT if is_odd or (agrees and at > _CHANCE_ROWS) else Verdict.DATA

    def _unlabelled(self, at: int) -> Verdict:
        """A last row that holds sums. Most tables are settled without reading their numbers."""
        rows = table_rows(self._table.slice(max(at - SAMPLE_ROWS, 0)))
        highest = (x for x, cells in enumerate(zip(*rows, strict=True)) if _may_end_highest(cells))
        columns = [np.nan_to_num(self._numbers(each)) for each in highest]
        columns = [each for each in columns if each[-1] > each[:-1].max() > 0]
        sums = sum(np.isclose(each[-1], each[:-1].sum(), 1e-9) for each in columns)
        if sums < 2 <= sum(at > _FEW_ROWS and x[-1] > np.abs(x[:-1]).sum() for x in columns):
            return Verdict.DOUBT  # They may be sums over earlier blocks too.
        gap = sums and self._leaves_gap(at, np.arange(at + 1) < at)
        if sums < 2 and not (gap and sums == sum(map(bool, rows[-1]))):
            return Verdict.DATA
        return (Verdict.DATA, Verdict.DOUBT, Verdict.TOTAL)[bool(gap) + (at > _CHANCE_ROWS)]

    def _leaves_gap(self, at: int, plain: Mask) -> bool:
        rows = [self._row(each) for each in np.flatnonzero(plain)[-SAMPLE_ROWS:]]
        row = self._row(at)
        return any(not row[each] for each in RowSample(rows, self._options.notation).filled)

    def _is_odd(self, at: int, label: int, plain: Mask) -> bool:
        """Whether a row is set apart, or has its label or a fraction among whole numbers."""
        fractions = (each % 1 > 0 for each in self._number_columns(at))
        is_apart = self._apart[at] or self._holds_numbers(label)
        return bool(is_apart or any(each[at] and not each[plain].any() for each in fractions))

    def _number_columns(self, at: int) -> list[Floats]:
        """The columns in which the row has a number, but for those that never vary."""
        columns = (self._numbers(x) for x, cell in enumerate(self._row(at)) if is_numeric(cell))
        return [x for x in columns if not np.isnan(x[at]) and (len(x) == 2 or (x != x[at]).any())]

    def _holds_numbers(self, column: int) -> bool:
        return not np.isnan(self._numbers(column)).all()

    def _first(self, at: int) -> tuple[int, str]:
        return next((each for each in enumerate(self._row(at)) if each[1]), (0, ""))

    def _row(self, at: int) -> Row:
        return table_rows(self._table.slice(at, 1))[0]

    def _read_numbers(self, column: int) -> Floats:
        cells = combine_chunks(self._table.column(column))
        kind, notation = infer_kind(cells[-1000:], self._options.notation) or (
            None,
            self._options.notation,
        )
        if kind is not Kind.NUMBER:
            return np.full(len(cells), np.nan)
        return read_numbers(cells, notation)[0].floats()


def _statistic(cell: str) -> Callable[[Floats], Any] | None:
    return _STATISTICS.get(cell.lower().replace(".", "").replace(" ", "").rstrip(":"))


def _may_end_highest(cells: Row) -> bool:
    plain = [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]
    if not cells[-1].replace(".", "", 1).isdecimal():
        return is_numeric(cells[-1]) and cells[-1][0] != "-"
    return plain[-1] > max(plain[:-1], default=0)


# The rows below a header, without those that are empty, repeat it, or are notes or totals.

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
        notes = table_layout.skipped_row_notes(self.totals, "of totals")
        notes |= table_layout.skipped_row_notes(self.foot, "below the data")
        if self.empty:
            notes["empty"] = f"Passed over {pluralize(self.empty, 'empty row')}."
        if self.repeats:
            notes["repeats"] = f"Passed over {pluralize(self.repeats, 'repeat')} of the header."
        return notes


def data_rows(
    table: Arrow, header: Row, name: str, options: ReadOptions, last: bool = True
) -> tuple[Mask, SkippedRows]:
    """Which rows of a table of text are data. Only the `last` table of a file can end in notes."""
    blank = table_layout.blank_rows(table)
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
        raise table_layout.ambiguous_row_error(name, doubt, "a note")
    return notes


def _is_prose(cell: str) -> bool:
    return (len(cell.split()) > 2 or ":" in cell) and not is_value(cell)
