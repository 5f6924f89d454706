"""A result table as plain data: its columns, how to show them, and its notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from oddsmith.core.batch import Array


class Format(Enum):
    TEXT = auto()  # As it is; true and false as yes and no; None as an empty cell.
    COUNT = auto()  # 1,234
    NUMBER = auto()  # Three or four significant digits, at any scale: -4.659, 6.87e+08
    RATIO = auto()  # Odds and their ratios, as journals round them: 0.00947, 0.98, 2.24, 171
    PERCENT = auto()  # A share of one: 31.2%, and never 0.0% or 100.0% unless exactly so
    P = auto()  # 0.32, 0.048, <0.001


@dataclass(frozen=True)
class DisplayColumn:
    """One printed column, made of one or more columns of data."""

    heading: str
    column: str
    format: Format = Format.TEXT
    interval: tuple[str, str] | None = None  # Its lower and upper bound: 2.24 (1.01-4.95)
    denominator: str | None = None  # The column of its total: 29/115
    overrides: Mapping[int, str] = field(default_factory=dict)  # By row: "reference", "aliased"
    nan_text: str = "-"  # What stands for NaN.
    group: str = ""  # A heading above neighbours that share it: "Observed", "Model"
    per_group: bool = False  # Shown once for each run of `row_groups`, in its heading row.


@dataclass(frozen=True)
class TableData:
    """`columns` are the full-precision data, under fixed names; `display` is what people read.

    `logs` has, by column, the logarithms of ratios or the logits of probabilities. They are printed
    from there when a float has overflowed to inf, or rounded to 0 or 1.

    `row_groups` has a heading, or "", for each row. Neighbours that share one are shown indented
    beneath it. If the first of them is labelled with that heading, it is itself the heading row.

    `methods` are sentences for a Methods paragraph, on how the table was computed.
    """

    title: str
    columns: Mapping[str, Array]
    display: tuple[DisplayColumn, ...]
    notes: tuple[str, ...] = ()
    logs: Mapping[str, Array] = field(default_factory=dict)
    row_groups: Sequence[str] = ()
    methods: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Users' names as a table's columns: one that is already in use gets `_` after it."""
    used, distinct = set(taken), []
    for name in names:
        while name in used:
            name += "_"
        used.add(name)
        distinct.append(name)
    return distinct


def interval_heading(measure: str, level: float) -> str:
    return f"{measure} ({100 * level:.6g}% CI)"
