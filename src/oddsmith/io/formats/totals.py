"""Rows that total or summarise others. Neither a label alone nor arithmetic alone makes one."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow.compute as pc

from oddsmith.core.batch import Array, Floats, Kind, Mask
from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    combine_chunks,
    equal_to,
    numpy_view,
)
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_layout import (
    CHANCE_ROWS,
    SAMPLE_ROWS,
    Row,
    RowSample,
    ambiguous_row_error,
    first_cell,
    table_rows,
)
from oddsmith.io.text.notation import is_numeric
from oddsmith.io.text.type_inference import infer_kind
from oddsmith.io.text.value_parsing import read_numbers

_TOTAL_WORDS = (
    r"(?:grand |sub-?)?tota(?:ls?|le|al)|(?:zwischen)?summe|(?:ins)?gesamt|合計|総計|小計"
)
_LABEL = (  # These also name levels: "Total hip", "All of the time".
    rf"(?i)^\s*(?:(?:.*[ (])?(?:{_TOTAL_WORDS})|sum|(?:over)?all|both|combined|計)(?:[ :)*/].*)?$"
)
_STEMS = (b"tota", b"sum", b"gesamt", b"all", b"both", b"combined", "計".encode())
# Between a large file's first and last block, only these are looked for, as they are quick to find.
TOTAL_CLUES = (b"otal", b"OTAL", b"summe", b"All", b"verall", "計".encode())
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    **dict.fromkeys(("mean", "average", "avg", "平均"), np.mean),
    **dict.fromkeys(("sd", "std", "stdev", "stddev"), lambda x: np.std(x, ddof=len(x) > 1)),
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum"), np.max),
    "median": np.median,
    **dict.fromkeys(("count", "n"), len),
}
_JUDGED_ROWS = 12  # So many rows show whether a label is a level.
_MARGIN_ROWS = 10_000  # No longer table is searched for the margins of a cross table.
_FEW_ROWS = 50  # Among so few rows, a level may occur once and have the largest values.
_ROUNDED = 1e-3  # The relative error allowed in a sum that is no whole number.
_NEARLY = 0.05  # A number this close to a sum may be one that is out of date.
_FAR_ABOVE = 1.5  # A number this many times the largest of the others stands out.


class Verdict(IntEnum):
    DATA = 0
    COPY = 1  # Equal to one other row, as the total of a group of one would be.
    DOUBT = 2
    NOT_DATA = 3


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
    """Finds the totals in a table of text. In its methods, `ordinary` marks the rows that have no
    label of a total or a statistic, and `at` is the position of the row in question."""

    def __init__(self, table: Arrow, apart: Mask, name: str, options: ReadOptions) -> None:
        """`apart` marks the rows that have an empty row above them."""
        self._table, self._apart, self._name, self._options = table, apart, name, options
        self._numbers = cache(self._read_numbers)

    @np.errstate(all="ignore")
    def find(self, last: bool) -> list[int]:
        """The positions of the totals. Raises for a row that could be one or be data."""
        labels = list(self._labels())
        ordinary = np.ones(self._table.num_rows, bool)
        for _, rows in labels:
            ordinary[rows] = False
        tail = range(len(ordinary) - 1, max(len(ordinary) - SAMPLE_ROWS, 0), -1) if last else ()
        foot = takewhile(
            lambda at: not ordinary[at] or _statistic(first_cell(self._row(at))[1]), tail
        )
        summaries = [at for at in foot if ordinary[at]]
        ordinary[summaries] = False
        verdicts = {at: self._as_statistic(at, ordinary, len(summaries) > 1) for at in summaries}
        for column, rows in labels:
            # A label that mostly stands on ordinary rows is a level, as in "Total hip".
            first = [
                self._as_labelled_total(at, column, rows, ordinary) for at in rows[:_JUDGED_ROWS]
            ]
            if all(first) or 2 * sum(each > Verdict.COPY for each in first) >= len(first):
                first += [
                    self._as_labelled_total(at, column, rows, ordinary)
                    for at in rows[_JUDGED_ROWS:]
                ]
                for at, verdict in zip(rows.tolist(), first, strict=True):
                    verdicts[at] = max(verdicts.get(at, Verdict.DATA), verdict or Verdict.DOUBT)
        if last and len(ordinary) > 2 and not verdicts.get(at := len(ordinary) - 1):
            verdicts[at] = self._as_unlabelled_total(at)
        copies_are_totals = Verdict.NOT_DATA in verdicts.values() or len(ordinary) == 2
        totals = (Verdict.NOT_DATA, Verdict.COPY) if copies_are_totals else (Verdict.NOT_DATA,)
        for at, verdict in sorted(verdicts.items()):
            if verdict and verdict not in totals and not self._options.rows:
                raise ambiguous_row_error(self._name, self._row(at), "a total of other rows")
        return [at for at, verdict in verdicts.items() if verdict in totals]

    def _labels(self) -> Iterator[tuple[int, Array]]:
        """For each word for a total, its column and its rows."""
        for column, cells in enumerate(map(combine_chunks, self._table.columns)):
            data = bytes_of(cells)[0]
            has_letters = np.frombuffer(data, np.uint8).max(initial=0) >= ord("A")
            letters = data.lower() if has_letters else b""
            if any(contains_word(letters, stem) for stem in _STEMS):
                coded = pc.dictionary_encode(cells)
                codes = numpy_view(coded.indices)
                found = np.flatnonzero(
                    boolean_values(pc.match_substring_regex(coded.dictionary, _LABEL))
                )
                # Very many labels, as in free text, are judged as one.
                for some in [found] if len(found) > _FEW_ROWS else found:
                    yield column, np.flatnonzero(np.isin(codes, some))

    def _as_labelled_total(self, at: int, column: int, namesakes: Array, ordinary: Mask) -> Verdict:
        """A row with a word for a total in `column`. `namesakes` are all rows with that word."""
        row, columns = self._row(at), self._number_columns(at)
        at_edge = len(namesakes) == 1 and not (ordinary[at:].any() and ordinary[:at].any())
        is_total_word = ordinary.any() and re.fullmatch(f"(?i)({_TOTAL_WORDS})[:*]?", row[column])
        has_gap = is_total_word and at_edge and self._leaves_gap(at, ordinary)
        if not columns:
            if has_gap and not any(row[1:]):  # As where a formula's result was never stored.
                return Verdict.NOT_DATA
            counts = is_total_word and at_edge and any(map(is_numeric, row))
            return Verdict.DOUBT if counts or has_gap else Verdict.DATA
        own = np.array([each[at] for each in columns])
        groups = self._groups(at, column, len(namesakes) == 1, ordinary)
        best = max(
            _compare_with_sums(own, np.nan_to_num([x[group] for x in columns]).T)
            for group in groups
        )
        if best is Verdict.NOT_DATA or not is_total_word:
            return best
        # The sums may be out of date, or be over rows of earlier blocks.
        highest = np.array([np.fmax.reduce(each * ordinary) for each in columns])
        stands_out = ((own >= highest) | (own % 1 != 0)).all() and (
            own > _FAR_ABOVE * highest
        ).any()
        is_no_level = self._holds_numbers(column) or (at_edge and len(ordinary) > _FEW_ROWS)
        if stands_out and is_no_level and at_edge:
            return Verdict.NOT_DATA
        is_unusual = (
            stands_out
            or is_no_level
            or has_gap
            or (at_edge and self._is_unusual(at, column, ordinary))
        )
        return Verdict.DOUBT if is_unusual else best

    def _groups(self, at: int, column: int, only: bool, ordinary: Mask) -> Iterator[Mask | slice]:
        """The rows that one could total: the run above or below, its margin, or all of them."""
        yield slice(at - int(np.argmin(np.append(ordinary[:at][::-1], False))), at)
        yield slice(at + 1, at + 1 + int(np.argmin(np.append(ordinary[at + 1 :], False))))
        if only:
            yield from (ordinary, np.arange(len(ordinary)) != at)
        if len(ordinary) < _MARGIN_ROWS:
            margin = ordinary.copy()
            for each, cell in enumerate(self._row(at)):
                same = ordinary & equal_to(self._table.column(each), cell, f" {cell}")
                if each != column and same.any() and not self._holds_numbers(each):
                    margin &= same
            yield margin

    def _as_statistic(self, at: int, ordinary: Mask, several: bool) -> Verdict:
        """A last row such as "Mean". "Average" and "Max" are also a rating and a name."""
        column, label = first_cell(self._row(at))
        function = _statistic(label)
        if not function or equal_to(self._table.column(column), label, f" {label}").sum() > 1:
            return Verdict.DATA
        pairs = [(each[at], each[ordinary & ~np.isnan(each)]) for each in self._number_columns(at)]
        agrees = pairs and all(len(x) and np.isclose(y, function(x), 0.005, 0.05) for y, x in pairs)
        is_unusual = self._is_unusual(at, column, ordinary)
        if agrees and (is_unusual or several):
            return Verdict.NOT_DATA
        return Verdict.DOUBT if is_unusual or (agrees and at > CHANCE_ROWS) else Verdict.DATA

    def _as_unlabelled_total(self, at: int) -> Verdict:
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
        return (Verdict.DATA, Verdict.DOUBT, Verdict.NOT_DATA)[bool(gap) + (at > CHANCE_ROWS)]

    def _leaves_gap(self, at: int, ordinary: Mask) -> bool:
        rows = [self._row(each) for each in np.flatnonzero(ordinary)[-SAMPLE_ROWS:]]
        return RowSample(rows, self._options.notation).leaves_gap(self._row(at))

    def _is_unusual(self, at: int, label: int, ordinary: Mask) -> bool:
        """Whether a row is set apart, or has its label or a fraction among whole numbers."""
        fractions = (each % 1 > 0 for each in self._number_columns(at))
        is_apart = self._apart[at] or self._holds_numbers(label)
        return bool(is_apart or any(each[at] and not each[ordinary].any() for each in fractions))

    def _number_columns(self, at: int) -> list[Floats]:
        """The columns in which the row has a number, but for those that never vary."""
        columns = (self._numbers(x) for x, cell in enumerate(self._row(at)) if is_numeric(cell))
        return [x for x in columns if not np.isnan(x[at]) and (len(x) == 2 or (x != x[at]).any())]

    def _holds_numbers(self, column: int) -> bool:
        return not np.isnan(self._numbers(column)).all()

    def _row(self, at: int) -> Row:
        return table_rows(self._table.slice(at, 1))[0]

    def _read_numbers(self, column: int) -> Floats:
        cells = combine_chunks(self._table.column(column))
        inferred = infer_kind(cells[-1000:], self._options.notation)
        if inferred is None or inferred[0] is not Kind.NUMBER:
            return np.full(len(cells), np.nan)
        return read_numbers(cells, inferred[1])[0].floats()


def _compare_with_sums(row: Floats, group: Floats) -> Verdict:
    """Whether the numbers of a labelled row are the column sums of a group of rows."""
    if not len(group):
        return Verdict.DATA
    is_sum = np.isclose(row, group.sum(0), _ROUNDED * (row % 1 != 0), 1e-9)
    n_sums = int((is_sum & (np.count_nonzero(group, 0) > 1)).sum())
    agrees = (is_sum | (group == row).all(0)).all()  # A key such as a year is repeated.
    if n_sums > 1 or (n_sums and agrees):
        return Verdict.NOT_DATA
    if n_sums or (np.isclose(row, group.sum(0), _NEARLY) & (row > group.max(0))).all():
        return Verdict.DOUBT
    return Verdict.COPY if agrees and len(group) == 1 and row.max() > 1 else Verdict.DATA


def _statistic(cell: str) -> Callable[[Floats], Any] | None:
    return _STATISTICS.get(cell.lower().replace(".", "").replace(" ", "").rstrip(":"))


def _may_end_highest(cells: Row) -> bool:
    """Whether the last cell could be the largest number, as a sum of counts is."""
    numbers = [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]
    if not cells[-1].replace(".", "", 1).isdecimal():
        return is_numeric(cells[-1]) and cells[-1][0] != "-"
    return numbers[-1] > max(numbers[:-1], default=0)
