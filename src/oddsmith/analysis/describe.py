"""The predictors by outcome, with their missing values: a paper's first table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.summaries import VariableSummary, summarise_variables
from oddsmith.batch import Array, Floats, Kind
from oddsmith.design.design import Design, Factor, Role
from oddsmith.formula.tree import Call, Name, Node, columns_in, is_call, walk
from oddsmith.model.fit import Fit

OUTCOME_GROUPS = ("all", "no", "yes")
STATISTIC_SUFFIXES = ("", "_share", "_sd", "_lower", "_upper")
_ELSEWHERE = "(only in dropped rows)"

# A variable, a level, a statistic, and for each of the PARTS its value in each of the GROUPS.
_Line = tuple[str, str, str, dict[str, Floats]]


class DescriptiveStatistics(NamedTuple):
    columns: dict[str, Array]
    dates: dict[str, str]  # For each variable that is in days since 1970, its column's label.


def descriptive_statistics(
    fit: Fit, labels: DisplayLabels, complete: bool
) -> DescriptiveStatistics:
    """Of the rows with a known outcome; or, if `complete`, of those that the fit used."""
    design = fit.model.design
    variables, plan = _variables(design), design.plan
    if not complete:
        plan = replace(
            plan,
            terms=replace(plan.terms, factors=(), terms=()),
            special=replace(plan.special, offset=None, cluster=None),
        )
    totals, found = summarise_variables(
        plan, variables, design.weight_scale, fit.batches(), fit.tally.rows
    )
    lines: list[_Line] = [("Observations", "", "count", {"": totals})]
    for factor, summary in zip(variables, found, strict=True):
        with np.errstate(all="ignore"):
            lines += _lines(factor, labels, summary, totals)
    columns: dict[str, Array] = {
        name: np.array([line[at] for line in lines], object)
        for at, name in enumerate(("variable", "level", "statistic"))
    }
    for at, group in enumerate(OUTCOME_GROUPS):
        columns |= {
            group + part: np.array(
                [values[part][at] if part in values else np.nan for *_, values in lines]
            )
            for part in STATISTIC_SUFFIXES
        }
    dates = {
        labels.of(each.name): labels.of(name)
        for each in variables
        if is_call(each.node, "days")
        for name in columns_in(each.node)
    }
    return DescriptiveStatistics(columns, dates)


def _variables(design: Design) -> list[Factor]:
    """Conditions and categories as they are; for log(x) or a spline, the column under it."""
    variables: dict[Node, Factor] = {}
    for factor in design.factors:
        names = [name for name in columns_in(factor.node) if design.plan.kinds[name] is Kind.NUMBER]
        if factor.discrete:
            variables.setdefault(factor.node, factor)
            continue
        inner = factor.node
        if isinstance(inner, Call) and factor.role is Role.SPLINE:
            inner = inner.arguments[0]
        if len(set(columns_in(inner))) == 1:  # A date, and not the time between two.
            inner = next((each for each in walk(inner) if is_call(each, "days")), inner)
        for node in list[Node](map(Name, names)) or [inner]:
            variables.setdefault(node, Factor(node, Role.NUMBER))
    return list(variables.values())


def _lines(
    factor: Factor, labels: DisplayLabels, summary: VariableSummary, totals: Floats
) -> Iterator[_Line]:
    name, counts, missing = labels.of(factor.name), summary.counts[:, :-1], summary.counts[:, -1]
    if summary.statistics is None:
        levels = [labels.level(factor, at) for at in range(factor.n_levels)] + [_ELSEWHERE]
        for level, each in zip(levels, counts.T, strict=True):
            if each[0] or level is not _ELSEWHERE:
                yield name, level, "count", {"": each, "_share": each / counts.sum(axis=1)}
    else:
        mean, deviation, median, lower, upper = summary.statistics.T
        yield name, "", "mean", {"": mean, "_sd": deviation}
        yield name, "", "median", {"": median, "_lower": lower, "_upper": upper}
    if missing[0]:
        yield name, "", "missing", {"": missing, "_share": missing / totals}
