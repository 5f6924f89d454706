"""The predictors by outcome, with their missing values: a paper's first table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.analysis.labels import Labels
from oddsmith.batch import Array, Batch, Column, Floats, Kind
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.plan import Plan
from oddsmith.design.quantiles import distribution
from oddsmith.design.rows import encode
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import Name, Node, columns_in
from oddsmith.model.fit import Fit
from oddsmith.sources.stream import Stream

GROUPS = ("all", "no", "yes")
PARTS = ("", "_share", "_sd", "_lower", "_upper")
_ELSEWHERE = "(only in dropped rows)"

# A variable, a level, a statistic, and for each of the PARTS its value in each of the GROUPS.
_Line = tuple[str, str, str, dict[str, Floats]]


@dataclass(frozen=True)
class _Part:
    counts: Floats  # Each row's observations in each of the GROUPS.
    columns: tuple[Column, ...]


def description(fit: Fit, labels: Labels, complete: bool) -> dict[str, Array]:
    """Of the rows with a known outcome; or, if `complete`, of those that the fit used."""
    design = fit.model.design
    variables, plan = _variables(design), design.plan
    if not complete:
        plan = replace(
            plan,
            terms=replace(plan.terms, factors=(), terms=()),
            options=replace(plan.options, offset=None, cluster=None),
        )
    with fit.batches().map(partial(_part, plan, variables, design.weight_scale)).cached() as parts:
        totals = parts.fold(lambda part: part.counts.sum(axis=1))
        lines: list[_Line] = [("Observations", "", "count", {"": totals})]
        for at, factor in enumerate(variables):
            own = parts.map(partial(_one, at))
            name = labels.of(factor.name)
            missing = own.fold(_missing)
            with np.errstate(all="ignore"):
                found = (
                    _levels(factor, labels, own)
                    if factor.discrete
                    else _number(own, fit.tally.rows)
                )
                lines += [(name, *line) for line in found]
            if missing[0]:
                lines.append((name, "", "missing", {"": missing, "_share": missing / totals}))
    columns: dict[str, Array] = {
        name: np.array([line[at] for line in lines], object)
        for at, name in enumerate(("variable", "level", "statistic"))
    }
    for at, group in enumerate(GROUPS):
        columns |= {
            group + part: np.array(
                [values[part][at] if part in values else np.nan for *_, values in lines]
            )
            for part in PARTS
        }
    return columns


def _variables(design: Design) -> list[Factor]:
    """Conditions and categories as they are; for log(x) or a spline, the column under it."""
    variables: dict[Node, Factor] = {}
    for factor in design.factors:
        names = [name for name in columns_in(factor.node) if design.plan.kinds[name] is Kind.NUMBER]
        for each in (
            [factor]
            if factor.discrete or not names
            else [Factor(Name(name), Role.NUMBER) for name in names]
        ):
            variables.setdefault(each.node, each)
    return list(variables.values())


def _part(plan: Plan, variables: list[Factor], scale: float, batch: Batch) -> _Part:
    rows, evaluator = encode(plan, batch), Evaluator(batch)
    yes, no = rows.weighted(scale)
    columns = (evaluator.value(each.node) for each in variables)
    return _Part(
        np.array([yes + no, no, yes]),
        tuple(each if rows.used is None else each.take(rows.used) for each in columns),
    )


def _one(at: int, part: _Part) -> _Part:
    return _Part(part.counts, part.columns[at : at + 1])


def _missing(part: _Part) -> Floats:
    gaps = part.columns[0].gaps
    return np.zeros(len(GROUPS)) if gaps is None else part.counts[:, gaps].sum(axis=1)


def _present(part: _Part) -> tuple[Array, Floats]:
    column = part.columns[0]
    return (
        (column.values, part.counts)
        if column.gaps is None
        else (column.values[~column.gaps], part.counts[:, ~column.gaps])
    )


def _levels(
    factor: Factor, labels: Labels, parts: Stream[_Part]
) -> Iterator[tuple[str, str, dict[str, Floats]]]:
    def count(part: _Part) -> Floats:
        values, counts = _present(part)
        codes = (
            factor.positions(part.columns[0].labels).take(values)
            if factor.levels
            else np.select([values == 0, values == 1], [0, 1], -1)
        )
        return np.array(
            [np.bincount(codes % (factor.size + 1), each, factor.size + 1) for each in counts],
            np.float64,
        )

    counts = parts.fold(count)
    names = [labels.level(factor, at) for at in range(factor.size)] + [_ELSEWHERE]
    for name, each in zip(names, counts.T, strict=True):
        if each[0] or name is not _ELSEWHERE:
            yield name, "count", {"": each, "_share": each / counts.sum(axis=1)}


def _number(parts: Stream[_Part], rows: int) -> Iterator[tuple[str, str, dict[str, Floats]]]:
    present = parts.map(_present)
    n, sums = present.fold(lambda part: np.array([part[1].sum(axis=1), part[1] @ part[0]]))
    means = sums / n
    squares = present.fold(lambda part: np.vecdot(part[1], (part[0] - means[:, np.newaxis]) ** 2))
    yield "", "mean", {"": means, "_sd": np.sqrt(squares / (n - 1))}
    quartiles = np.array(
        [
            distribution(present.map(partial(_in_group, at)), rows).quantiles([0.5, 0.25, 0.75])
            for at in range(len(GROUPS))
        ]
    )
    yield "", "median", dict(zip(("", "_lower", "_upper"), quartiles.T, strict=True))


def _in_group(group: int, part: tuple[Array, Floats]) -> tuple[Array, Array | None]:
    inside = part[1][group] > 0
    return part[0][inside], part[1][group][inside]
