"""The functions that a formula may call, and the settings of those that take any."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import did_you_mean
from oddsmith.formula.levels import level_key, literal_days, literal_label
from oddsmith.formula.tree import Boolean, Call, ListLiteral, Node, Number, Text, children, is_call

MATH_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
MISSING_LEVEL = "(missing)"
MIN_KNOTS, MAX_KNOTS, DEFAULT_KNOTS = 3, 20, 4
MAX_QUANTILE_GROUPS = 100

# For each function: how it is written, its most arguments by position, and its named ones.
_FORMS: dict[str, tuple[str, int, tuple[str, ...]]] = {
    **{
        name: (f"{name}(x)", 1, ())
        for name in (*MATH_FUNCTIONS, "I", "C", "lower", "missing", "year", "days")
    },
    "bins": (
        "bins(age, [40, 65]) or bins(age, [40, 65], missing=True)",
        2,
        ("missing", "special", "whole", "lowest"),
    ),
    "groups": ("groups(race, [['a', 'b'], ['c', 'd']])", 2, ("missing", "other")),
    "quantiles": ("quantiles(bmi, 4)", 2, ()),
    "spline": ("spline(x, 4) or spline(x, knots=[1, 2, 5])", 2, ("knots",)),
}
_HABITS = {
    **dict.fromkeys(("factor", "as.factor", "c"), "Write C(x) to make a category."),
    **dict.fromkeys(("ln", "np.log"), "Write log(x)."),
    **dict.fromkeys(("rcs", "ns", "bs", "cr"), "Write spline(x, 4)."),
    **dict.fromkeys(("is.na", "isna"), "Write missing(x)."),
    "offset": "Name the column with offset= instead.",
    "cbind": "Write the events as the outcome, and name the totals' column with trials=.",
    "cut": "Write bins(x, [40, 65]).",
    **dict.fromkeys(("ntile", "qcut", "xtile"), "Write quantiles(x, 4)."),
    "poly": "Write x + I(x^2).",
    "Q": "Put the column's name in `backticks`.",
}


def check_call(call: Call) -> None:
    if call.function not in _FORMS:
        advice = _HABITS.get(call.function) or (
            did_you_mean(call.function, _FORMS, "function")
            + " A column's name with brackets in it goes in `backticks`."
        )
        raise call.span.error(f"There is no function {call.function!r}. {advice}")
    form, most, named = _FORMS[call.function]
    if not 1 <= len(call.arguments) <= most or any(name not in named for name, _ in call.options):
        choose = " Choose its reference level with reference=." if call.function == "C" else ""
        raise call.span.error(f"Write this as {form}.{choose}")
    if call.function == "bins":
        bin_labels(call)
    elif call.function == "groups":
        group_labels(call)
    elif call.function == "spline":
        spline_knots(call)
    elif call.function == "quantiles":
        quantile_groups(call)


def bin_edges(call: Call) -> tuple[Number, ...]:
    """The edges of `days(d)` may be dates in quotes, by which its ranges are then named."""
    listed = call.argument("edges", 1) or call
    if isinstance(listed, ListLiteral) and is_call(call.arguments[0], "days"):
        edges = (
            Number(literal_days(x), x.value) if isinstance(x, Text) else x for x in listed.items
        )
        listed = ListLiteral(tuple(edges), span=listed.span)
    return _rising(listed, 0 if call.options else 1, "bins(age, [40, 65])")


def special_codes(call: Call) -> tuple[Number, ...]:
    """The values that are binned apart, whatever range they lie in, in rising order."""
    codes = (code for _, pool in special_pools(call) for code in pool)
    ordered = tuple(sorted(codes, key=lambda code: code.value))
    return _rising(ListLiteral(ordered, span=call.span), 0, "special=[-9, -1]")


def special_pools(call: Call) -> list[tuple[str | None, tuple[Number, ...]]]:
    """The codes of each special bin, after its name if it has one: `[['no file', -9, -8], -1]`."""
    listed = call.argument("special") or ListLiteral(())
    if not any(isinstance(each, ListLiteral) for each in children(listed)):
        return [(None, (code,)) for code in _rising(listed, 0, "special=[-9, -1]")]
    pools = []
    for pool in children(listed):
        items = pool.items if isinstance(pool, ListLiteral) else (pool,)
        name = items[0].value if items and isinstance(items[0], Text) else None
        codes = ListLiteral(items[name is not None :], span=pool.span)
        pools.append((name, _rising(codes, 1, "special=[['no file', -9, -8], -1]")))
    return pools


def keeps_missing(call: Call) -> bool:
    """Whether missing values get a level: their own, or one that they share."""
    return missing_host(call) is not None or _flag(call, "missing")


def missing_host(call: Call) -> float | None:
    """In `bins(x, [1, 5], missing=0)`, the value whose bin also takes the missing values."""
    setting = call.argument("missing") if call.function == "bins" else None
    if isinstance(setting, Text) and is_call(call.arguments[0], "days"):
        return literal_days(setting)
    return setting.value if isinstance(setting, Number) else None


def missing_label(call: Call) -> str:
    """The level of the missing values, in a `groups` call that keeps them."""
    return group_labels(call)[0].get(MISSING_LEVEL, MISSING_LEVEL)


def _flag(call: Call, name: str) -> bool:
    setting = call.argument(name) or Boolean(False)
    if not isinstance(setting, Boolean):
        raise setting.span.error(f"Write {name}=True or {name}=False.")
    return setting.value


def bin_labels(call: Call) -> tuple[str, ...]:
    """The bin of each range, from the lowest; of each special code; and of missing values.

    A label is repeated where codes are pooled, or where missing values share a bin.
    """
    by_code = {
        code.value: name or f"={', '.join(each.typed for each in pool)}"
        for name, pool in special_pools(call)
        for code in pool
    }
    labels = [*_range_labels(call), *(by_code[code.value] for code in special_codes(call))]
    if (value := missing_host(call)) is None:
        return (*labels, *([MISSING_LEVEL] if keeps_missing(call) else []))
    edges = [edge.value for edge in bin_edges(call)]
    host = by_code.get(value) or labels[bisect_right(edges, value)]
    return tuple(f"{x}, {MISSING_LEVEL}" if x == host else x for x in (*labels, host))


def _range_labels(call: Call) -> list[str]:
    edges, lowest = bin_edges(call), call.argument("lowest")
    if not _flag(call, "whole"):
        if lowest is not None:
            raise lowest.span.error("lowest= labels a bin of whole numbers. Add whole=True.")
        inner = (f"{low.typed} to <{high.typed}" for low, high in pairwise(edges))
        return [f"<{edges[0].typed}", *inner, f">={edges[-1].typed}"] if edges else ["any"]
    if not edges or any(edge.value % 1 for edge in edges):
        raise call.span.error("With whole=True, the edges are whole numbers: bins(n, [1, 2, 5]).")
    starts = [int(edge.value) for edge in edges]
    first = f"<={starts[0] - 1}"
    if lowest is not None:
        if not isinstance(lowest, Number) or lowest.value % 1 or lowest.value >= starts[0]:
            raise lowest.span.error("lowest= is a whole number below the first edge.")
        first = _whole_range(int(lowest.value), starts[0])
    return [first, *(_whole_range(*each) for each in pairwise(starts)), f">={starts[-1]}"]


def _whole_range(start: int, stop: int) -> str:
    if stop == start + 1:
        return str(start)
    return f"{start}{' to ' if start < 0 else '-'}{stop - 1}"


def level_groups(call: Call) -> tuple[tuple[Node, ...], ...]:
    """The listed values of each group."""
    listed = call.argument("groups", 1) or call
    groups = [group.items if isinstance(group, ListLiteral) else () for group in children(listed)]
    members = [member for group in groups for member in group]
    literal = all(isinstance(member, Text | Number | Boolean) for member in members)
    if not isinstance(listed, ListLiteral) or not all(groups) or not literal:
        raise listed.span.error("List the levels of each group: [['a', 'b'], ['c', 'd']].")
    if len({level_key(literal_label(member)) for member in members}) < len(members):
        raise listed.span.error("A level is listed twice. Put each in one group.")
    return tuple(groups)


def group_labels(call: Call) -> tuple[dict[str, str], str | None]:
    """Each listed level's group, by its `level_key`; and the group of all others, if one is named.

    Without `other=`, a level that is not listed stays a level of its own.
    """
    labels: dict[str, str] = {}
    for group in level_groups(call):
        members = [literal_label(member) for member in group]
        labels |= dict.fromkeys(map(level_key, members), ", ".join(members))
    keeps_missing(call)
    other = call.argument("other")
    if other is None:
        return labels, None
    if (key := level_key(literal_label(other))) not in labels:
        raise other.span.error("other= names a listed level, whose group takes all unlisted ones.")
    return labels, labels[key]


def spline_knots(call: Call) -> tuple[float, ...] | int:
    """The knots where the user gave them, else how many to place."""
    setting = call.argument("knots", 1)
    if setting is None:
        return DEFAULT_KNOTS
    knots: tuple[float, ...] | float
    if isinstance(setting, Number):
        knots = count = setting.value
    else:
        listed = _rising(setting, MIN_KNOTS, "spline(x, knots=[1, 2, 5])")
        knots, count = tuple(float(knot.value) for knot in listed), len(listed)
    if count not in range(MIN_KNOTS, MAX_KNOTS + 1) or len(call.arguments + call.options) > 2:
        raise setting.span.error(f"A spline takes {MIN_KNOTS} to {MAX_KNOTS} knots, given once.")
    return knots if isinstance(knots, tuple) else int(knots)


def quantile_groups(call: Call) -> int:
    setting = call.argument("groups", 1) or call
    if not isinstance(setting, Number) or setting.value not in range(2, MAX_QUANTILE_GROUPS + 1):
        raise setting.span.error(
            f"Give the number of groups, from 2 to {MAX_QUANTILE_GROUPS}: quantiles(bmi, 4)."
        )
    return int(setting.value)


def _rising(node: Node, fewest: int, example: str) -> tuple[Number, ...]:
    items = node.items if isinstance(node, ListLiteral) else ()
    numbers = tuple(item for item in items if isinstance(item, Number))
    rising = all(low.value < high.value for low, high in pairwise(numbers))
    if not isinstance(node, ListLiteral) or len(numbers) < max(len(items), fewest) or not rising:
        raise node.span.error(
            f"List {max(fewest, 1)} or more numbers, each above the last: {example}."
        )
    return numbers
