"""A batch of named columns: the one form in which every source hands over its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

SECONDS_PER_DAY = 86_400.0

# The words that mean an event or its absence, in any letter case.
BOOLEAN_WORDS = {"yes": True, "no": False, "true": True, "false": False}


class Kind(StrEnum):
    NUMBER = "number"
    BOOLEAN = "true/false"
    TEXT = "text"
    DATE = "date"


@dataclass(frozen=True, slots=True)
class Column:
    """One column of a batch. `values` may be a view of the user's data: never write to it.

    | kind   | values                                | missing where          |
    |--------|---------------------------------------|------------------------|
    | NUMBER | float32 or float64                    | NaN                    |
    | NUMBER | any integer type                      | `missing_mask`         |
    | FLAG   | bool                                  | `missing_mask`         |
    | TEXT   | signed integer positions in `labels`  | -1                     |
    | DATE   | float64 days since 1970-01-01, local  | NaN                    |

    `labels` are distinct, belong to this batch alone, and need not all occur.
    """

    kind: Kind
    values: Array
    missing_mask: Mask | None = None
    labels: tuple[str, ...] = ()

    def missing(self) -> Mask | None:
        """Where the column has no value, or None if it has one everywhere."""
        if self.kind is Kind.TEXT:
            return self.values < 0 if self.values.min(initial=0) < 0 else None
        if self.values.dtype.kind == "f":
            return np.isnan(self.values) if np.isnan(self.values.min(initial=0)) else None
        return (
            self.missing_mask if self.missing_mask is not None and self.missing_mask.any() else None
        )

    def floats(self) -> Floats:
        """A column of any kind but text as float64, NaN where missing."""
        if self.missing_mask is not None:
            return np.where(self.missing_mask, np.nan, self.values)
        return self.values.astype(np.float64, copy=False)

    def take(self, rows: Array | slice) -> "Column":
        mask = None if self.missing_mask is None else self.missing_mask[rows]
        return Column(self.kind, self.values[rows], mask, self.labels)


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive rows. `start` is how many rows come before them, where the source knows."""

    columns: Mapping[str, Column]
    n_rows: int
    start: int | None = 0
    excluded: Mask | None = None  # The rows outside a `subset`, whose values are all missing.

    def row_label(self, index: int) -> str:
        """A row as messages name it: the first row of data is row 1."""
        return "a row" if self.start is None else f"row {self.start + index + 1:,}"

    def with_columns(self, columns: Mapping[str, Column]) -> "Batch":
        return replace(self, columns={**self.columns, **columns})

    def take(self, rows: Array) -> "Batch":
        """The rows at the given positions, which no longer have a place in the source."""
        columns = {name: each.take(rows) for name, each in self.columns.items()}
        return Batch(
            columns, len(rows), None, None if self.excluded is None else self.excluded[rows]
        )


def number_label(value: float | np.number[Any]) -> str:
    """A number as the name of a level: `2` for 2.0, and `1.7` for a float32 1.7."""
    return str(int(value)) if abs(float(value)) < 1e19 and value == int(value) else str(value)


def date_label(days: float) -> str:
    """`2024-03-04`, with the time of day if there is one."""
    if not np.isfinite(days):
        return str(days)
    moment = np.datetime64(round(days * SECONDS_PER_DAY), "s")
    return str(moment).removesuffix("T00:00:00").replace("T", " ")
