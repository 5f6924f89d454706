"""The range of each number and date in a fit's rows, rounded outward to hide the extreme rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from math import floor, isfinite

import numpy as np

from oddsmith.core.batch import Kind
from oddsmith.design.extremes import Extremes
from oddsmith.design.plan import Plan

_MAX_STEPS = 10  # Of the rounding grid, between the least and the greatest value.


@dataclass(frozen=True)
class ColumnRange:
    """Dates are days since 1970. A `zero_one` column held no value but 0 and 1."""

    low: float
    high: float
    zero_one: bool = False

    def __post_init__(self) -> None:
        if not (isfinite(self.low) and isfinite(self.high) and self.low <= self.high):
            raise ValueError("a column's range has its ends out of order")


def column_ranges(plan: Plan, extremes: Mapping[str, Extremes]) -> Mapping[str, ColumnRange]:
    return {
        name: _whole_years(low, high)
        if plan.kinds[name] is Kind.DATE
        else ColumnRange(*rounded_outward(low, high), zero_one)
        for name, (low, high, zero_one) in extremes.items()
        if isfinite(high)
    }


def rounded_outward(low: float, high: float) -> tuple[float, float]:
    """Each end on a grid of at most ten steps, or at one significant digit if that is nearer.

    >>> rounded_outward(83, 251.5), rounded_outward(1.005, 1.025), rounded_outward(512, 1234567)
    ((80.0, 260.0), (1.004, 1.026), (500.0, 1400000.0))
    """
    least, greatest = Decimal(repr(low)), Decimal(repr(high))
    needed = (greatest - least or abs(greatest) or Decimal(1)) / _MAX_STEPS
    steps = (Decimal(digit).scaleb(needed.adjusted()) for digit in (1, 2, 5, 10))
    step = next(each for each in steps if each >= needed)

    def down(end: Decimal) -> Decimal:
        return max(floor(end / x) * x for x in (step, Decimal(1).scaleb(end.adjusted())))

    return float(down(least)), 0.0 - float(down(-greatest))


def _whole_years(low: float, high: float) -> ColumnRange:
    years = np.floor([low, high]).astype("datetime64[D]").astype("datetime64[Y]")
    first, after = (
        (years + np.array([0, 1], "timedelta64[Y]")).astype("datetime64[D]").view(np.int64)
    )
    return ColumnRange(float(first), float(after - 1))
