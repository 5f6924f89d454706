"""Counts, means and quartiles of variables by group, for `describe` and `table_one`."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.stream import SingleChunk, Stream, add_elementwise
from oddsmith.core.table import distinct_names
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.learning.quantiles import (
    MAX_EXACT_ROWS,
    WeightedValues,
    empirical_distribution,
)
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import Call, Name, Node, columns_in, is_call, walk
from oddsmith.model.fitted import Fit

_KEYS = ("variable", "level", "statistic")
_COMPARISONS = ("smd", "p")
STATISTIC_SUFFIXES = ("", "_share", "_sd", "_lower", "_upper")
_UNUSED_LEVEL = "(only in dropped rows)"
_MAX_HELD = 3 * MAX_EXACT_ROWS  # Values in memory at once; more variables take more passes.

# A variable, a level, a statistic, and for each suffix its value in each outcome group.
_TableRow = tuple[str, str, str, dict[str, Floats]]


class VariableSummary(NamedTuple):
    """Each has a row for all the observations, and then one for each outcome."""

    counts: Floats  # In each level, then in any other, then missing. A number has no levels.
    statistics: Floats | None  # A number's mean, standard deviation, median and outer quartiles.


class _Chunk(NamedTuple):
    by_outcome: tuple[WeightedValues, ...]  # The places of the rows with each outcome.
    columns: tuple[Column, ...]


class _NumericPiece(NamedTuple):
    """Some of a number's values, in rows with one outcome."""

    points: WeightedValues
    moments: tuple[float, float, float]  # The count, mean and centred sum of squares.


def summarise_variables(
    plan: Plan,
    variables: list[Factor],
    scale: float,
    batches: Stream[Batch],
    rows: int,
    response: Factor | None = None,
) -> tuple[Floats, list[VariableSummary]]:
    """The observations in each group, and each variable's summary. There are `rows` at most."""
    numbers = np.cumsum([not each.discrete for each in variables], dtype=np.intp)
    passes = np.maximum(numbers - 1, 0) // (_MAX_HELD // min(rows, MAX_EXACT_ROWS))
    count, found = int(passes.max(initial=0)) + 1, list[VariableSummary]()
    weighted = plan.special.weights is not None
    parts = batches.map(partial(_chunk, plan, response, variables, scale))
    with parts.cached() if count > 1 else nullcontext(parts) as parts:
        for number in range(count):
            some = {at: variables[at] for at in np.flatnonzero(passes == number).tolist()}
            totals, *sums = parts.fold(partial(_chunk_sums, some, rows), add_elementwise)
            for counts, pieces in zip(sums[::2], sums[1::2], strict=True):
                found.append(
                    VariableSummary(
                        _with_all(counts),
                        _statistics_by_group(pieces, len(totals), weighted) if pieces else None,
                    )
                )
    return _with_all(totals), found


def _with_all(by_outcome: Floats) -> Floats:
    return np.array([by_outcome.sum(axis=0), *by_outcome])


def _chunk(
    plan: Plan, response: Factor | None, variables: list[Factor], scale: float, batch: Batch
) -> _Chunk:
    rows, evaluator = encode_rows(plan, batch), Evaluator(batch)
    by_outcome: list[WeightedValues]
    if response is not None:
        # The last group is for any level that occurs only in rows that the fit dropped.
        size = response.n_levels + 1
        levels = (response.level_indices(rows.response_labels or ()) % size)[rows.response]
        weights = None if rows.single else rows.case_weights(scale)
        groups = (np.flatnonzero(levels == level) for level in range(size))
        by_outcome = [(at, None if weights is None else weights[at]) for at in groups]
    elif rows.single:
        by_outcome = [(np.flatnonzero(~rows.response), None), (np.flatnonzero(rows.response), None)]
    else:
        by_outcome = [(np.flatnonzero(x), x[x > 0]) for x in rows.weighted_outcomes(scale)[::-1]]
    if rows.used is not None:
        by_outcome = [(rows.batch_positions[at], weights) for at, weights in by_outcome]
    return _Chunk(tuple(by_outcome), tuple(evaluator.value(each.node) for each in variables))


def _chunk_sums(variables: dict[int, Factor], rows: int, part: _Chunk) -> list[Any]:
    """The observations by outcome; then each variable's counts, and its pieces by outcome."""
    sums: list[Any] = [np.array([_count(side) for side in part.by_outcome])]
    for at, factor in variables.items():
        counts, pieces = [], []
        for places, weights in part.by_outcome:
            column, missing = part.columns[at].take(places), 0.0
            values = column.values
            if (is_missing := column.missing_mask) is not None:
                missing = float(
                    np.count_nonzero(is_missing) if weights is None else weights[is_missing].sum()
                )
                values, weights = (
                    values[~is_missing],
                    None if weights is None else weights[~is_missing],
                )
            if factor.discrete:
                counts.append([*_by_level(factor, column.labels, values, weights), missing])
            else:
                counts.append([_count((values, weights)), missing])
                pieces.append(_numeric_piece(values, weights, rows))
        sums += [np.array(counts, np.float64), pieces]
    return sums


def _count(points: WeightedValues) -> float:
    return float(len(points[0]) if points[1] is None else points[1].sum())


def _by_level(factor: Factor, labels: Sequence[str], values: Array, weights: Array | None) -> Array:
    if factor.levels:
        levels = factor.level_indices(labels) % (factor.n_levels + 1)
    else:
        levels = np.arange(3)
        values = values if values.dtype == bool else (values != 0) * (2 - (values == 1))
    return np.bincount(levels, np.bincount(values, weights, len(levels)), factor.n_levels + 1)


def _numeric_piece(values: Array, weights: Array | None, rows: int) -> _NumericPiece:
    if not (n := _count((values, weights))):
        return _NumericPiece((values, weights), (0, 0, 0))
    mean = (values.sum(dtype=np.float64) if weights is None else np.dot(weights, values)) / n
    deviations = np.subtract(values, mean, dtype=np.float64)
    squares = np.dot(deviations, deviations if weights is None else deviations * weights)
    if rows > MAX_EXACT_ROWS:
        thinned = empirical_distribution(SingleChunk((values, weights)), rows)
        values, weights = thinned.values, np.diff(thinned.cumulative_counts, prepend=0)
    return _NumericPiece((values, weights), (n, mean, squares))


def _statistics_by_group(pieces: list[_NumericPiece], groups: int, weighted: bool) -> Floats:
    """`_statistics` for all the rows, then for each group. The pieces cycle through the groups."""
    by_group = (pieces[at::groups] for at in range(groups))
    return np.array([_statistics(each, weighted) for each in (pieces, *by_group)])


def _statistics(pieces: list[_NumericPiece], weighted: bool) -> Floats:
    """The pooled mean and standard deviation (Chan and others 1979), and the quartiles.

    Sampling weights are not counts, so nothing may depend on their scale: the variance is then
    divided by their sum, and the quartiles invert the weighted distribution function.
    """
    counts, means, squares = np.array([each.moments for each in pieces], np.float64).T
    if not (n := counts.sum()):
        return np.full(5, np.nan)
    mean = counts @ means / n
    with np.errstate(all="ignore"):
        deviation = np.sqrt(
            (squares.sum() + counts @ (means - mean) ** 2) / (n if weighted else n - 1)
        )
    values, weights = zip(*(each.points for each in pieces if each.moments[0]), strict=True)
    points = np.concatenate(values), None if weights[0] is None else np.concatenate(weights)
    distribution = empirical_distribution(SingleChunk(points), 1)  # Any thinning is done.
    shares = np.array([0.5, 0.25, 0.75])
    if weighted:
        quartiles = distribution.order_statistics(shares * distribution.n * (1 - 1e-12))
    else:
        quartiles = distribution.quantiles(shares)
    return np.array([mean, deviation, *quartiles])


class DescriptiveStatistics(NamedTuple):
    columns: dict[str, Array]
    dates: dict[str, str]  # For each variable that is in days since 1970, its column's label.
    groups: dict[str, str]  # The column of all rows and of each group, with its heading.
    summaries: list[VariableSummary]
    rows: list[range]  # Each variable's rows of the table.


def descriptive_statistics(
    fit: Fit, labels: DisplayLabels, complete: bool
) -> DescriptiveStatistics:
    """Of the rows with a known outcome; or, if `complete`, of those that the fit used."""
    design = fit.model.design
    variables = dict.fromkeys(_variables(design), ("mean", "median"))
    if not complete:
        plan = with_factors(design.plan, ())
        special = replace(plan.special, offset=None, cluster=None, strata=None, group=None)
        design = replace(design, plan=replace(plan, special=special))
    return statistics_by_group(design, variables, fit.batches(), fit.row_counts.rows, labels)


def with_factors(plan: Plan, factors: tuple[Node, ...]) -> Plan:
    """A plan that drops rows for gaps in these factors, but not in its own."""
    return replace(plan, terms=replace(plan.terms, factors=factors, terms=()))


def statistics_by_group(
    design: Design,
    shown: Mapping[Factor, Container[str]],
    batches: Stream[Batch],
    rows: int,
    labels: DisplayLabels,
) -> DescriptiveStatistics:
    """The groups are the design's outcomes. A number is `shown` by its "mean" or "median"."""
    plan, variables = design.plan, list(shown)
    totals, found = summarise_variables(
        plan, variables, design.weight_scale, batches, rows, design.response
    )
    n, unweighted = totals, found
    if plan.special.weights is not None:
        n, unweighted = _unweighted_summaries(design, variables, batches, rows)
    lines: list[_TableRow] = [("Observations", "", "count", {"": n})]
    spans = []
    for factor, summary, own in zip(variables, found, unweighted, strict=True):
        start = len(lines)
        with np.errstate(all="ignore"):
            if own is not summary and summary.statistics is not None:
                summary.statistics[:, 1] *= np.sqrt(own.counts[:, 0] / (own.counts[:, 0] - 1))
            lines += _table_rows(factor, labels, summary, totals, own.counts, shown[factor])
        spans.append(range(start, len(lines)))
    columns: dict[str, Array] = {
        name: np.array([line[at] for line in lines], object) for at, name in enumerate(_KEYS)
    }
    groups = _groups(design.response, labels)
    for at, group in enumerate(groups):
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
    return DescriptiveStatistics(columns, dates, groups, found, spans)


def _unweighted_summaries(
    design: Design, variables: list[Factor], batches: Stream[Batch], rows: int
) -> tuple[Floats, list[VariableSummary]]:
    """Of the same rows: a weight of 0 or a missing one still leaves its row out."""
    plan = design.plan
    weights, (name,) = plan.special.weights or "", distinct_names(["in sample"], plan.kinds)

    def with_unit_weights(batch: Batch) -> Batch:
        signs = np.sign(batch.columns[weights].floats())
        return batch.with_columns({name: Column(Kind.NUMBER, signs)})

    plan = replace(plan, special=replace(plan.special, weights=name))
    batches = batches.map(with_unit_weights)
    return summarise_variables(plan, variables, 1.0, batches, rows, design.response)


def _groups(response: Factor | None, labels: DisplayLabels) -> dict[str, str]:
    if response is None:
        return {name: name for name in ("all", "no", "yes")}
    derived = (x + part for x in ("all", *response.levels) for part in STATISTIC_SUFFIXES[1:])
    names = distinct_names(response.levels, ("all", *_KEYS, *_COMPARISONS, *derived))
    return {"all": "all"} | {name: labels.level(response, at) for at, name in enumerate(names)}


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


def _table_rows(
    factor: Factor,
    labels: DisplayLabels,
    summary: VariableSummary,
    totals: Floats,
    n: Floats,
    shown: Container[str],
) -> Iterator[_TableRow]:
    """`n` are the counts to show, which are the summary's own unless that is weighted."""
    name, counts, missing = labels.of(factor.name), summary.counts[:, :-1], summary.counts[:, -1]
    if summary.statistics is None:
        levels = [labels.level(factor, at) for at in range(factor.n_levels)] + [_UNUSED_LEVEL]
        for level, each, own in zip(levels, counts.T, n.T[:-1], strict=True):
            if each[0] or level is not _UNUSED_LEVEL:
                yield name, level, "count", {"": own, "_share": each / counts.sum(axis=1)}
    else:
        mean, deviation, median, lower, upper = summary.statistics.T
        if "mean" in shown:
            yield name, "", "mean", {"": mean, "_sd": deviation}
        if "median" in shown:
            yield name, "", "median", {"": median, "_lower": lower, "_upper": upper}
    if missing[0]:
        yield name, "", "missing", {"": n[:, -1], "_share": missing / totals}
