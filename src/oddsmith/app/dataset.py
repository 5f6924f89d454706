"""A data file as the screens need it: each column's kind, levels and a sample of its values."""

from collections import Counter
from dataclasses import dataclass, field
from math import floor, log10
from pathlib import Path

import numpy as np

import oddsmith as om
from oddsmith.app.choices import Reading
from oddsmith.core.batch import BOOLEAN_WORDS, Batch, Column, Floats, Kind, number_label
from oddsmith.core.progress import track
from oddsmith.io.column_summary import first_rows

MAX_LEVELS = 100
_MAX_CODES = 5  # Whole numbers with so few values are taken for a category until the user says not.
_SAMPLE = 20_000
_BARS = 20


@dataclass
class Variable:
    name: str
    kind: str
    missing: float
    values: str
    label: str
    problem: str
    counts: Counter[str] | None = field(default_factory=Counter)  # None past MAX_LEVELS.
    order: tuple[str, ...] = ()
    sample: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def levels(self) -> list[str]:
        if self.is_number:
            return sorted(self.counts or (), key=float)
        rank = {level: at for at, level in enumerate(self.order)}
        return sorted(self.counts or (), key=lambda level: (rank.get(level, len(rank)), level))

    @property
    def is_number(self) -> bool:
        return self.kind == Kind.NUMBER

    @property
    def is_measurement(self) -> bool:
        return self.is_number and len(self.sample) > 0 and len(self.counts or "...") > 2

    @property
    def is_category(self) -> bool:
        codes = len(self.levels) <= _MAX_CODES and all(map(str.isdigit, self.levels))
        return bool(self.counts) and (not self.is_measurement or codes)

    @property
    def is_identifier(self) -> bool:
        """By its name, or as text that seldom repeats."""
        if self.name.casefold().replace(" ", "_").rpartition("_")[2] == "id":
            return True
        return self.kind == Kind.TEXT and (not self.counts or max(self.counts.values()) == 1)

    @property
    def usual_event(self) -> str | None:
        """Yes, true or 1 if the column has it; otherwise the rarest level."""
        for level in self.levels:
            if BOOLEAN_WORDS.get(level.casefold()) or (level == "1" and self.levels[0] == "0"):
                return level
        return min(reversed(self.levels), key=(self.counts or Counter()).__getitem__, default=None)

    @property
    def decimals(self) -> int:
        """The decimal places that give a dragged threshold from 20 to 200 stops."""
        low, high = np.quantile(self.sample, [0.01, 0.99])
        return -floor(log10((high - low or np.ptp(self.sample) or 1) / 20))

    @property
    def middle(self) -> float:
        return round(float(np.median(self.sample)), self.decimals) if len(self.sample) else 0.0

    @property
    def bars(self) -> list[float]:
        """The heights of a small histogram, up to 1."""
        if self.counts and len(self.counts) <= _BARS:
            heights = np.array([self.counts[level] for level in self.levels])
        elif len(self.sample) and np.ptp(self.sample):
            heights = np.histogram(self.sample - self.sample.min(), _BARS)[0]
        else:
            return []
        return list(heights / heights.max())

    def count(self, column: Column) -> None:
        if self.counts is None:
            return
        missing = column.missing()
        present = column.values if missing is None else column.values[~missing]
        values, counts = np.unique(present, return_counts=True)
        labels = column.labels if column.kind is Kind.TEXT else ("false", "true")
        for value, count in zip(values[: MAX_LEVELS + 1], counts, strict=False):
            self.counts[number_label(value) if self.is_number else labels[int(value)]] += int(count)
        if len(self.counts) > MAX_LEVELS:
            self.counts = None


class Dataset:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.source = om.source(path, **reading.arguments())
        summary = om.inspect(self.source)
        self.size, self.notes = summary.title, summary.notes
        self.first_rows = first_rows(self.source, 10)
        self.variables = {row["column"]: Variable(row.pop("column"), **row) for row in summary}
        # A column whose levels differ only by case still reads; any other problem stops it.
        readable = {
            name: Kind(each.kind)
            for name, each in self.variables.items()
            if each.kind and (not each.problem or each.kind == Kind.TEXT)
        }
        for name, kind in readable.items():
            self.variables[name].order = self.source.field(name).order or ()
            if kind is Kind.DATE:
                self.variables[name].counts = None
        self._rows, self._stride = 0, 1
        for batch in track(self.source.batches(readable) if readable else (), "Reading the rows"):
            self._add(batch)

    def _add(self, batch: Batch) -> None:
        self._rows += batch.n_rows
        thinning = 1
        while self._rows > _SAMPLE * self._stride * thinning:
            thinning *= 2
        self._stride *= thinning
        for name, column in batch.columns.items():
            variable = self.variables[name]
            variable.count(column)
            if column.kind in (Kind.NUMBER, Kind.DATE):
                values = column.floats()
                values = values[np.isfinite(values)][:: self._stride]
                variable.sample = np.append(variable.sample[::thinning], values)

    def __getitem__(self, name: str) -> Variable:
        return self.variables[self.source.resolve_name(name)]
