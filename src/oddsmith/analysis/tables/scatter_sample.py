"""What a scatter plot shows: a bounded sample by outcome, and the model's thresholds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.seeds import make_rng
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.formula.functions import bin_edges
from oddsmith.formula.levels import literal_days
from oddsmith.formula.ordered_scales import ordinal_threshold
from oddsmith.formula.tree import Call, Name, Number, OperatorChain, Text, strip_parentheses, walk

MAX_SCATTER_POINTS = 2_500  # For each outcome: more would only hide one another.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def column_thresholds(design: Design, name: str) -> Mapping[float, str]:
    """Each value at which a term cuts a column, with how it does so: `>= 5`."""
    return dict(sorted(_thresholds(design, name)))


def _thresholds(design: Design, name: str) -> Iterator[tuple[float, str]]:
    for node in (each for factor in design.factors for each in walk(factor.node)):
        if isinstance(node, Call) and node.function == "bins":
            if strip_parentheses(node.arguments[0]) == Name(name):
                yield from ((edge.value, edge.typed) for edge in bin_edges(node))
        elif isinstance(node, OperatorChain):
            for left, sign, right in node.links():
                # A threshold on an ordered scale has no place on a numeric axis.
                if sign not in _MIRRORED or ordinal_threshold(left, sign, right):
                    continue
                left, right = strip_parentheses(left), strip_parentheses(right)
                if right == Name(name):
                    left, sign, right = right, _MIRRORED[sign], left
                if left == Name(name) and isinstance(right, Number):
                    yield right.value, f"{sign} {right.typed}"
                elif left == Name(name) and isinstance(right, Text):
                    yield literal_days(right), f"{sign} {right.value}"


@dataclass(frozen=True)
class ScatterSample:
    """Rows with one outcome. `values` has an array for each column: numbers, or a level's name."""

    values: tuple[Array, ...]
    counts: Floats  # The observations that each row stands for.
    keys: Floats  # Random; the rows with the lowest are kept.
    rows: int  # Before sampling.


def sample_by_outcome(
    plan: Plan, batches: Stream[Batch], names: list[str], seed: int
) -> tuple[ScatterSample, ScatterSample]:
    """Rows without the event and with it, sampled apart so that a rare outcome is still seen."""
    return batches.fold(
        partial(_sampled, plan, names, seed),
        lambda first, second: (_merged(first[0], second[0]), _merged(first[1], second[1])),
    )


def _sampled(
    plan: Plan, names: list[str], seed: int, batch: Batch
) -> tuple[ScatterSample, ScatterSample]:
    rows, columns = encode_rows(plan, batch), [batch.columns[name] for name in names]
    places = rows.batch_positions
    complete = np.ones(len(places), bool)
    for column in columns:
        if (missing := column.missing()) is not None:
            complete &= ~missing[places]
    keys = make_rng(seed, batch.start or 0).random(len(places))

    def sample(counts: Array) -> ScatterSample:
        having = np.flatnonzero(complete & (counts > 0))
        kept = having[_lowest(keys[having])]
        values = tuple(_plotted_values(column.take(places[kept])) for column in columns)
        return ScatterSample(values, counts[kept].astype(np.float64), keys[kept], len(having))

    non_events = (1 if rows.totals is None else rows.totals) - rows.response
    return sample(non_events), sample(rows.response)


def _lowest(keys: Floats) -> Array:
    if len(keys) <= MAX_SCATTER_POINTS:
        return np.arange(len(keys))
    return np.sort(np.argpartition(keys, MAX_SCATTER_POINTS)[:MAX_SCATTER_POINTS])


def _merged(first: ScatterSample, second: ScatterSample) -> ScatterSample:
    keys = np.append(first.keys, second.keys)
    kept = _lowest(keys)
    values = (np.append(*pair)[kept] for pair in zip(first.values, second.values, strict=True))
    counts = np.append(first.counts, second.counts)[kept]
    return ScatterSample(tuple(values), counts, keys[kept], first.rows + second.rows)


def _plotted_values(column: Column) -> Array:
    if column.kind is Kind.TEXT:
        return np.asarray(np.array(column.labels, object)[column.values])
    if column.kind is Kind.BOOLEAN:
        return np.array(["false", "true"], object)[column.values.astype(np.intp)]
    return column.floats()


def default_columns(design: Design, x: str | None, y: str | None) -> list[str]:
    """The columns to plot: first those with thresholds, then other numbers, then the rest."""
    plan = design.plan
    coded = {each.name for each in design.factors if each.discrete and each.node == Name(each.name)}
    coded |= {each.name for each in design.factors if each.levels}
    others = sorted(
        (name for name in list(plan.predictors)[:100] if name not in (x, y, plan.special.offset)),
        key=lambda name: (
            not column_thresholds(design, name),
            plan.kinds[name] in (Kind.TEXT, Kind.BOOLEAN) or name in coded,
        ),
    )
    names = [name or (others.pop(0) if others else None) for name in (x, y)]
    if not any(names):
        raise OddsmithError("The model has no column to plot. Name one with x= and data=.")
    return [name for name in names if name]
