"""`quantiles(x, 4)`: the cut points are learned first, and the term becomes `bins(x, [...])`."""

from dataclasses import replace
from decimal import ROUND_FLOOR, Decimal
from functools import partial

import numpy as np

from oddsmith.core.batch import Batch, number_label
from oddsmith.core.errors import join_words
from oddsmith.design.design import Design
from oddsmith.design.learning.quantiles import WeightedValues, empirical_distribution
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.formula.functions import bin_edges, quantile_groups
from oddsmith.formula.parser import parse_formula
from oddsmith.formula.tree import Call, ListLiteral, Node, Number, columns_in, unparse, walk
from oddsmith.io.source import Source

_NAMES = {2: "median", 3: "tertiles", 4: "quartiles", 5: "quintiles", 10: "deciles"}


def with_cut_points(plan: Plan, source: Source) -> Plan:
    """Each number's quantiles, among the rows that have it and an outcome.

    Gaps in other predictors do not count, so that all the models of one data set share the groups.
    """
    factors = tuple(
        _as_bins(x, plan, source) if isinstance(x, Call) and x.function == "quantiles" else x
        for x in plan.terms.factors
    )
    return replace(plan, terms=replace(plan.terms, factors=factors))


def quantile_terms(formula: str) -> list[Call]:
    nodes = walk(parse_formula(formula, random_intercept=True).right)
    return list(
        dict.fromkeys(x for x in nodes if isinstance(x, Call) and x.function == "quantiles")
    )


def bins_of(call: Call, design: Design) -> Call | None:
    """What a `quantiles` term of the formula became."""
    nodes = (each.node for each in design.factors if isinstance(each.node, Call))
    same = (x for x in nodes if x.function == "bins" and x.arguments[0] == call.arguments[0])
    return next(same, None)


def cut_point_notes(formula: str, design: Design) -> tuple[str, ...]:
    notes = []
    for call in quantile_terms(formula):
        if bins := bins_of(call, design):
            wanted, edges = quantile_groups(call), [edge.typed for edge in bin_edges(bins)]
            ties = f" Equal values left {len(edges) + 1} groups in place of {wanted}."
            notes.append(
                f"{unparse(call.arguments[0])} was divided at its "
                f"{_NAMES.get(wanted, f'{wanted}-quantiles')}, with cut "
                f"point{'s' * (len(edges) > 1)} {join_words(edges, 20)}."
                + ties
                * (len(edges) + 1 < wanted)
            )
    return tuple(notes)


def _as_bins(call: Call, plan: Plan, source: Source) -> Node:
    number, groups = call.arguments[0], quantile_groups(call)
    alone = replace(plan, terms=replace(plan.terms, factors=(number,), terms=((0,),)))
    assert plan.outcome is not None
    names = (*columns_in(number), *columns_in(plan.outcome.node), *plan.special.given.values())
    batches = source.batches({name: plan.kinds[name] for name in names})
    with batches.map(partial(_values, alone)).cached() as parts:
        size = parts.fold(lambda part: len(part[0]))
        distribution = empirical_distribution(parts, size) if size else None
    edges: list[float] = []
    if distribution is not None:
        values = distribution.values
        # A value that equals a quantile goes in the lower group, as with R's cut and Stata's xtile.
        ranks = np.arange(1, groups, dtype=np.float64) * (distribution.n - 1) // groups
        limits = distribution.order_statistics(np.asarray(ranks))
        above: list[int] = np.unique(np.searchsorted(values, limits, "right")).tolist()
        edges = [_shortest_between(values[at - 1], values[at]) for at in above if at < len(values)]
    if not edges:
        name = unparse(number, backticks=True)
        raise call.span.error(
            f"{name} has too few different values to make {groups} groups of like size. "
            f"Give the cut points, as in bins({name}, [1, 5]), or write C({name})."
        )
    listed = ListLiteral(tuple(Number(edge, number_label(edge)) for edge in edges))
    return Call("bins", (number, listed), span=call.span)


def _values(plan: Plan, batch: Batch) -> WeightedValues:
    rows = encode_rows(plan, batch)
    values = rows.values[0]
    return values if values.dtype.kind == "f" else values.astype(np.float64), rows.totals


def _shortest_between(low: np.floating, high: np.floating) -> float:
    """The number with the fewest decimals that is above `low` and not above `high`."""
    start, end = Decimal(str(low)), Decimal(str(high))
    for decimals in range(-min(int(end.as_tuple().exponent), 0)):
        edge = float((start.scaleb(decimals).to_integral_value(ROUND_FLOOR) + 1).scaleb(-decimals))
        if low < type(low)(edge) <= high:
            return edge
    return float(end)
