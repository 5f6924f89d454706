"""Rows that total or summarise others. Neither a label alone nor arithmetic alone makes one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cache

import numpy as np

from oddsmith.batch import Floats, Kind, Mask
from oddsmith.sources import kernels
from oddsmith.sources.buffers import Arrow, bytes_of, equal_to, truths, whole
from oddsmith.sources.judging import judge
from oddsmith.sources.layout import SAMPLE_ROWS, Row, Sample, doubtful, rows_of
from oddsmith.sources.notation import is_numeric
from oddsmith.sources.options import Options
from oddsmith.sources.text import read_numbers

_WORDS = r"(?:sub-?)?tota(?:ls?|le|al|ux)|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|(?:over)?all"
_TOTAL = rf"(?i)^\s*(?:.*[ (])?(?:{_WORDS}|both)(?:[ :)].*)?$|(?:合計|総計|小計|^計)$"
_STEMS = (b"tota", b"sum", b"gesamt", b"all", b"both", "計".encode())
_STATISTICS = {
    r"mean|average|avg|平均": np.mean,
    r"median": np.median,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
    r"s\.?d\.?|std?\.? ?(dev)?": lambda values: np.std(values, ddof=len(values) > 1),
    r"count|n": len,
}
_STATISTIC = re.compile(f"(?:{'|'.join(_STATISTICS)}):?", re.I)
_CHANCE_ROWS = 5  # Over so few rows, two columns may add up by chance.
_FEW_ROWS = 50  # Among so few rows, a level may occur once and have the largest values.


class Verdict(IntEnum):
    DATA = 0
    COPY = 1  # Equal to one other row, as the total of a group of one would be.
    DOUBT = 2
    TOTAL = 3


def may_hold_totals(block: bytes) -> bool:
    """A quick test for the middle of a large file. A search for one byte is the fastest."""
    stems = (b"otal", b"OTAL", b"summe", b"gesamt", b"All", "計".encode())
    return any(stem[-1:] in block and stem[:1] in block and stem in block for stem in stems)


class Totals:
    def __init__(self, table: Arrow, apart: Mask, name: str, options: Options) -> None:
        """`apart` marks the rows that have an empty row above them."""
        self._table, self._apart, self._name, self._options = table, apart, name, options
        self._numbers = cache(self._read_numbers)

    @np.errstate(all="ignore")
    def find(self, last: bool) -> list[int]:
        """The positions of the totals. Raises for a row that could be one or be data."""
        labels = self._labels()
        plain = np.ones(self._table.num_rows, bool)
        plain[[at for rows in labels.values() for at in rows]] = False
        verdicts: dict[int, Verdict] = {}
        end = len(plain) - 1
        while (
            last and end > 0 and (not plain[end] or any(map(_STATISTIC.fullmatch, self._row(end))))
        ):
            end -= 1
            if len(plain) - end > SAMPLE_ROWS:
                end, last = len(plain) - 1, False
        statistics = [at for at in range(end + 1, len(plain)) if plain[at]]
        plain[statistics] = False
        verdicts |= {at: self._statistic(at, plain, len(statistics) > 1) for at in statistics}
        for (column, _), rows in labels.items():
            # A label that mostly stands on ordinary rows is a level, as in "Total hip".
            first = [self._labelled(at, column, rows, plain) for at in rows[:SAMPLE_ROWS]]
            if 2 * sum(map(bool, first)) >= len(first):
                first += [self._labelled(at, column, rows, plain) for at in rows[SAMPLE_ROWS:]]
                for at, verdict in zip(rows, first, strict=True):
                    verdicts[at] = max(verdicts.get(at, Verdict.DATA), verdict or Verdict.DOUBT)
        if last and len(plain) > 2 and not verdicts.get(at := len(plain) - 1):
            verdicts[at] = self._unlabelled(at)
        copies_are_totals = Verdict.TOTAL in verdicts.values() or len(plain) == 2
        totals = (Verdict.TOTAL, Verdict.COPY) if copies_are_totals else (Verdict.TOTAL,)
        for at, verdict in sorted(verdicts.items()):
            if verdict and verdict not in totals and not self._options.rows:
                raise doubtful(self._name, self._row(at), "a total of other rows")
        return [at for at, verdict in verdicts.items() if verdict in totals]

    def _labels(self) -> dict[tuple[int, str], list[int]]:
        """The rows that have a word for a total, by column and label."""
        labels = defaultdict(list)
        for column, cells in enumerate(map(whole, self._table.columns)):
            letters = bytes_of(cells)[0].translate(None, b"0123456789.-").lower()
            if any(stem in letters for stem in _STEMS):
                found = kernels.match_substring_regex(cells, _TOTAL)
                words = kernels.filter(cells, found).to_pylist()
                is_free_text = len(set(words)) > _FEW_ROWS
                for at, word in zip(np.flatnonzero(truths(found)).tolist(), words, strict=True):
                    labels[column, "" if is_free_text else word].append(at)
        return labels

    def _labelled(self, at: int, column: int, namesakes: list[int], plain: Mask) -> Verdict:
        row, best = self._row(at), Verdict.DATA
        columns = [each for each in range(len(row)) if self._has_number(at, each)]
        at_edge = len(namesakes) == 1 and not (plain[at:].any() and plain[:at].any())
        if not columns:  # As where a formula's result was never stored.
            is_bare = at_edge and not any(row[1:]) and self._leaves_gap(at, plain)
            return Verdict.TOTAL if is_bare else Verdict.DATA
        own = np.array([self._numbers(each)[at] for each in columns])
        for group in self._groups(at, column, namesakes, plain):
            if len(values := np.nan_to_num([self._numbers(each)[group] for each in columns]).T):
                sums = np.isclose(own, values.sum(0), 1e-3 * (own % 1 != 0), 1e-9)
                grown = int((sums & (np.count_nonzero(values, 0) > 1)).sum())
                agrees = (sums | (values == own).all(0)).all()  # A key such as a year is repeated.
                if grown > 1 or (grown and agrees):
                    return Verdict.TOTAL
                nearly = np.isclose(own, values.sum(0), 0.05) & (own > values.max(0))
                if grown or nearly.all():
                    best = Verdict.DOUBT
                elif agrees and own.max() > 1:
                    best = max(best, Verdict.COPY)
        highest = np.array([np.nan_to_num(self._numbers(x)[plain]).max(initial=0) for x in columns])
        stands_out = ((own >= highest) | (own % 1 != 0)).all() and (own > 1.5 * highest).any()
        is_out_of_place = not np.isnan(self._numbers(column)).all()
        if stands_out and at_edge and (is_out_of_place or len(plain) > _FEW_ROWS):
            return Verdict.TOTAL
        alone = self._apart[at] or (len(plain) > _FEW_ROWS and " " not in row[column])
        odd = is_out_of_place or (at_edge and (alone or self._has_fraction(at, plain)))
        return Verdict.DOUBT if plain.any() and (stands_out or odd) else best

    def _groups(self, at: int, column: int, namesakes: list[int], plain: Mask) -> Iterator[Mask]:
        """The rows that one could total: the run above or below, its margin, or all of them."""
        position, breaks = np.arange(len(plain)), np.flatnonzero(~plain)
        yield (position < at) & (position > breaks[breaks < at].max(initial=-1))
        yield (position > at) & (position < breaks[breaks > at].min(initial=len(plain)))
        margin = plain.copy()
        for each, cell in enumerate(self._row(at)):
            same = plain & equal_to(self._table.column(each), cell, f" {cell}")
            if each != column and same.any() and not self._has_number(at, each):
                margin &= same
        yield from (margin, plain, ~np.isin(position, namesakes))

    def _statistic(self, at: int, plain: Mask, several: bool) -> Verdict:
        """A last row such as "Mean". "Average" and "Max" are also a rating and a name."""
        row = self._row(at)
        column, label = next(each for each in enumerate(row) if _STATISTIC.fullmatch(each[1]))
        if equal_to(self._table.column(column), label, f" {label}").sum() > 1:
            return Verdict.DATA
        function = next(
            f for name, f in _STATISTICS.items() if re.fullmatch(f"(?i)({name}):?", label)
        )
        columns = [self._numbers(each) for each in range(len(row)) if self._has_number(at, each)]
        above = [each[plain & ~np.isnan(each)] for each in columns]
        agrees = bool(columns) and all(
            len(values) and np.isclose(each[at], function(values), 0.005, 0.05)  # type: ignore[operator]
            for each, values in zip(columns, above, strict=True)
        )
        is_out_of_place = not np.isnan(self._numbers(column)).all()
        odd = self._apart[at] or is_out_of_place or self._has_fraction(at, plain)
        if agrees and (odd or several):
            return Verdict.TOTAL
        return Verdict.DOUBT if odd or (agrees and at > _CHANCE_ROWS) else Verdict.DATA

    def _unlabelled(self, at: int) -> Verdict:
        """A last row that holds sums. Most tables are settled without reading their numbers."""
        rows = rows_of(self._table.slice(max(at - SAMPLE_ROWS, 0)))
        highest = (x for x, cells in enumerate(zip(*rows, strict=True)) if _may_end_highest(cells))
        sums = sum(
            np.count_nonzero(values[:-1]) > 1 and np.isclose(values[-1], values[:-1].sum(), 1e-9)
            for values in map(np.nan_to_num, map(self._numbers, highest))
        )
        gap = sums and self._leaves_gap(at, np.arange(at + 1) < at)
        if sums < 2 and not (gap and sums == sum(map(bool, rows[-1]))):
            return Verdict.DATA
        return (Verdict.DATA, Verdict.DOUBT, Verdict.TOTAL)[bool(gap) + (at > _CHANCE_ROWS)]

    def _leaves_gap(self, at: int, plain: Mask) -> bool:
        rows = [self._row(each) for each in np.flatnonzero(plain)[-SAMPLE_ROWS:]]
        row = self._row(at)
        return any(not row[each] for each in Sample(rows, self._options.notation).filled)

    def _has_fraction(self, at: int, plain: Mask) -> bool:
        """Whether the row has a fraction in a column of whole numbers."""
        fractions = (self._numbers(each) % 1 > 0 for each in range(self._table.num_columns))
        return any(each[at] and not each[plain].any() for each in fractions)

    def _has_number(self, at: int, column: int) -> bool:
        return not np.isnan(self._numbers(column)[at])

    def _row(self, at: int) -> Row:
        return rows_of(self._table.slice(at, 1))[0]

    def _read_numbers(self, column: int) -> Floats:
        cells = whole(self._table.column(column))
        kind, notation = judge(cells.slice(0, 200), self._options.notation) or (Kind.NUMBER, None)
        if kind is not Kind.NUMBER:
            return np.full(len(cells), np.nan)
        return read_numbers(cells, notation or self._options.notation)[0].floats()


def _may_end_highest(cells: Row) -> bool:
    plain = [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]
    if not cells[-1].replace(".", "", 1).isdecimal():
        return is_numeric(cells[-1]) and cells[-1][0] != "-"
    return plain[-1] > max(plain[:-1], default=0)
