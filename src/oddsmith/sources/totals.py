"""Rows that total or summarise others. Neither a label alone nor arithmetic alone makes one."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from oddsmith.batch import Array, Floats, Kind, Mask
from oddsmith.sources import kernels
from oddsmith.sources.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    combine_chunks,
    equal_to,
    numpy_view,
)
from oddsmith.sources.judging import infer_kind
from oddsmith.sources.layout import SAMPLE_ROWS, Row, RowSample, ambiguous_row_error, table_rows
from oddsmith.sources.notation import is_numeric
from oddsmith.sources.options import ReadOptions
from oddsmith.sources.text import read_numbers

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
                coded = kernels.dictionary_encode(cells)
                codes = numpy_view(coded.indices)
                found = np.flatnonzero(
                    boolean_values(kernels.match_substring_regex(coded.dictionary, _LABEL))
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
