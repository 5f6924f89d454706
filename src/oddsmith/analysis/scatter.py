"""A bounded sample of columns by outcome, and the thresholds that a model puts on them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.batch import Array, Batch, Column, Floats, Kind
from oddsmith.design.design import Design
from oddsmith.design.plan import Plan
from oddsmith.design.rows import encode
from oddsmith.formula.functions import bin_edges
from oddsmith.formula.kinds import literal_days
from oddsmith.formula.tree import Call, Chain, Name, Number, Text, bare, walk
from oddsmith.model.random import generator
from oddsmith.sources.stream import Stream

MOST_POINTS = 2_500  # For each outcome: more would only hide one another.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Sample:
    """Rows with one outcome. `values` has an array for each column: numbers, or a level's name."""

    values: tuple[Array, ...]
    counts: Floats  # The observations that each row stands for.
    keys: Floats  # Random; the rows with the lowest are kept.
    rows: int  # Before sampling.


def sample_by_outcome(
    plan: Plan, batches: Stream[Batch], names: list[str], seed: int
) -> tuple[Sample, Sample]:
    """Rows without the event and with it, sampled apart so that a rare outcome is still seen."""
    return batches.fold(
        partial(_sampled, plan, names, seed),
        lambda first, second: (_merged(first[0], second[0]), _merged(first[1], second[1])),
    )


def _sampled(plan: Plan, names: list[str], seed: int, batch: Batch) -> tuple[Sample, Sample]:
    rows, columns = encode(plan, batch), [batch.columns[name] for name in names]
    places = rows.places
    complete = np.ones(len(places), bool)
    for column in columns:
        if (gaps := column.missing()) is not None:
            complete &= ~gaps[places]
    keys = generator(seed, batch.start or 0).random(len(places))

    def sample(counts: Array) -> Sample:
        having = np.flatnonzero(complete & (counts > 0))
        kept = having[_lowest(keys[having])]
        values = tuple(_plain(column.take(places[kept])) for column in columns)
        return Sample(values, counts[kept].astype(np.float64), keys[kept], len(having))

    return sample((1 if rows.totals is None else rows.totals) - rows.events), sample(rows.events)


def _lowest(keys: Floats) -> Array:
    if len(keys) <= MOST_POINTS:
        return np.arange(len(keys))
    return np.sort(np.argpartition(keys, MOST_POINTS)[:MOST_POINTS])


def _merged(first: Sample, second: Sample) -> Sample:
    keys = np.append(first.keys, second.keys)
    kept = _lowest(keys)
    values = (np.append(*pair)[kept] for pair in zip(first.values, second.values, strict=True))
    counts = np.append(first.counts, second.counts)[kept]
    return Sample(tuple(values), counts, keys[kept], first.rows + second.rows)


def _plain(column: Column) -> Array:
    if column.kind is Kind.TEXT:
        return np.asarray(np.array(column.labels, object)[column.values])
    if column.kind is Kind.FLAG:
        return np.array(["false", "true"], object)[column.values.astype(np.intp)]
    return column.floats()


def thresholds(design: Design, name: str) -> Mapping[float, str]:
    """Each value at which a term cuts a column, with how it does so: `>= 5`."""
    return dict(sorted(_cuts(design, name)))


def _cuts(design: Design, name: str) -> Iterator[tuple[float, str]]:
    for node in (each for factor in design.factors for each in walk(factor.node)):
        if isinstance(node, Call) and node.function == "bins":
            if bare(node.arguments[0]) == Name(name):
                yield from ((edge.value, edge.typed) for edge in bin_edges(node))
        elif isinstance(node, Chain):
            for left, sign, right in node.links():
                if sign not in _MIRRORED:
                    continue
                left, right = bare(left), bare(right)
                if right == Name(name):
                    left, sign, right = right, _MIRRORED[sign], left
                if left == Name(name) and isinstance(right, Number):
                    yield right.value, f"{sign} {right.typed}"
                elif left == Name(name) and isinstance(right, Text):
                    yield literal_days(right), f"{sign} {right.value}"
