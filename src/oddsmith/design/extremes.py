"""The least and the greatest value of each number and date among the predictors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Batch, Floats, Kind, Mask
from oddsmith.design.plan import Plan
from oddsmith.formula.functions import special_codes
from oddsmith.formula.tree import Call, Name, strip_parentheses


class Extremes(NamedTuple):
    """With no values, `low` is infinity and `high` is minus infinity."""

    low: float
    high: float
    zero_one: bool


def measured_columns(plan: Plan) -> list[str]:
    """An offset is not among them, since nothing is estimated for it."""
    return [
        name
        for name, kind in plan.predictors.items()
        if kind in (Kind.NUMBER, Kind.DATE) and name != plan.special.offset
    ]


def special_values(plan: Plan, name: str) -> list[float]:
    """The codes in a column that `bins(..., special=)` sets apart from its range."""
    calls = (node for node in plan.terms.factors if isinstance(node, Call))
    binned = (
        x for x in calls if x.function == "bins" and strip_parentheses(x.arguments[0]) == Name(name)
    )
    return [code.value for call in binned for code in special_codes(call)]


def column_extremes(plan: Plan, batch: Batch, used: Mask | None) -> dict[str, Extremes]:
    found = {}
    for name in measured_columns(plan):
        values = batch.columns[name].floats()
        values = values if used is None else values[used]
        low, high = _ends(values)
        zero_one = low >= 0 and high <= 1 and not ((values > 0) & (values < 1)).any()
        if special := special_values(plan, name):
            low, high = _ends(values[~np.isin(values, special)])
        found[name] = Extremes(low, high, zero_one)
    return found


def merged_extremes(
    first: Mapping[str, Extremes], second: Mapping[str, Extremes]
) -> dict[str, Extremes]:
    merged = {**first, **second}
    for name in first.keys() & second.keys():
        lows, highs, zero_ones = zip(first[name], second[name], strict=True)
        merged[name] = Extremes(min(lows), max(highs), all(zero_ones))
    return merged


def _ends(values: Floats) -> tuple[float, float]:
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return float(low), float(high)
