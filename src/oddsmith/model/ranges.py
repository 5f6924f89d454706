"""The range of each number and date in a fit's rows, rounded outward to hide the extreme rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from math import floor, isfinite

import numpy as np

from oddsmith.core.batch import Batch, Floats, Kind
from oddsmith.core.stream import Stream
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.formula.functions import special_codes
from oddsmith.formula.tree import Call, Name, strip_parentheses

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


def column_ranges(plan: Plan, batches: Stream[Batch]) -> Mapping[str, ColumnRange]:
    """One pass over the rows used. An offset has no range, since nothing is estimated for it."""
    names = [
        name
        for name, kind in plan.predictors.items()
        if kind in (Kind.NUMBER, Kind.DATE) and name != plan.special.offset
    ]
    if not names:
        return {}
    extremes = batches.fold(partial(_extremes, plan, names), _maximum)
    return {
        name: _whole_years(-minus_low, high)
        if plan.kinds[name] is Kind.DATE
        else ColumnRange(*rounded_outward(-minus_low, high), zero_one=not other_values)
        for name, (minus_low, high, other_values) in zip(names, extremes.tolist(), strict=True)
        if isfinite(high)
    }


def special_values(plan: Plan, name: str) -> list[float]:
    """The codes in a column that `bins(..., special=)` sets apart from its range."""
    calls = (node for node in plan.terms.factors if isinstance(node, Call))
    binned = (
        x for x in calls if x.function == "bins" and strip_parentheses(x.arguments[0]) == Name(name)
    )
    return [code.value for call in binned for code in special_codes(call)]


def _maximum(first: Floats, second: Floats) -> Floats:
    return np.maximum(first, second)


def _extremes(plan: Plan, names: list[str], batch: Batch) -> Floats:
    """For each column: minus its minimum, its maximum, and 1 if any value is not 0 or 1."""
    used, found = encode_rows(plan, batch).used, []
    for name in names:
        values = batch.columns[name].floats()
        values = values if used is None else values[used]
        other_values = ((values != 0) & (values != 1) & ~np.isnan(values)).any()
        if special := special_values(plan, name):
            values = values[~np.isin(values, special)]
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        found.append([-low, high, other_values])
    return np.array(found, np.float64)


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
