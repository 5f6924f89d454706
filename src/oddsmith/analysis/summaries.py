"""Each variable's counts by outcome, and a number's moments and quartiles, in few passes."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith.analysis.parts import run_all
from oddsmith.batch import Array, Batch, Column, Floats
from oddsmith.design.design import Factor
from oddsmith.design.plan import Plan
from oddsmith.design.quantiles import MAX_EXACT_ROWS, empirical_distribution
from oddsmith.design.rows import encode_rows
from oddsmith.formula.evaluate import Evaluator
from oddsmith.sources.stream import SingleChunk, Stream, add_elementwise

_MAX_HELD = 3 * MAX_EXACT_ROWS  # Values gathered in one pass.

_Points = tuple[Array, Array | None]  # Values, and what each counts for: None for 1.


class VariableSummary(NamedTuple):
    """Each has a row for all the observations, for those without the event, and for those with."""

    counts: Floats  # In each level, then in any other, then missing. A number has no levels.
    statistics: Floats | None  # A number's mean, standard deviation, median and outer quartiles.


class _Part(NamedTuple):
    sides: tuple[_Points, ...]  # The places of the rows without the event, and with it.
    columns: tuple[Column, ...]


class _Piece(NamedTuple):
    """Some of a number's values, in rows with one outcome."""

    points: _Points
    moments: tuple[float, float, float]  # The count, the mean, and the squares about it.


def summarise_variables(
    plan: Plan, variables: list[Factor], scale: float, batches: Stream[Batch], rows: int
) -> tuple[Floats, list[VariableSummary]]:
    """The observations in each group, and each variable's summary. There are `rows` at most."""
    numbers = np.cumsum([not each.discrete for each in variables], dtype=np.intp)
    turns = np.maximum(numbers - 1, 0) // (_MAX_HELD // min(rows, MAX_EXACT_ROWS))
    count, found = int(turns.max(initial=0)) + 1, list[VariableSummary]()
    parts = batches.map(partial(_part, plan, variables, scale))
    with parts.cached() if count > 1 else nullcontext(parts) as parts:
        for turn in range(count):
            some = {at: variables[at] for at in np.flatnonzero(turns == turn).tolist()}
            totals, *sums = parts.fold(partial(_sums, some, rows), add_elementwise)
            for counts, pieces in zip(sums[::2], sums[1::2], strict=True):
                found.append(
                    VariableSummary(_with_all(counts), _figures(pieces) if pieces else None)
                )
    return _with_all(totals), found


def _with_all(by_outcome: Floats) -> Floats:
    return np.array([by_outcome.sum(axis=0), *by_outcome])


def _part(plan: Plan, variables: list[Factor], scale: float, batch: Batch) -> _Part:
    rows, evaluator = encode_rows(plan, batch), Evaluator(batch)
    sides: list[_Points]
    if rows.single:
        sides = [(np.flatnonzero(~rows.response), None), (np.flatnonzero(rows.response), None)]
    else:
        sides = [(np.flatnonzero(x), x[x > 0]) for x in rows.weighted_outcomes(scale)[::-1]]
    if rows.used is not None:
        sides = [(rows.places[at], amounts) for at, amounts in sides]
    return _Part(tuple(sides), tuple(evaluator.value(each.node) for each in variables))


def _sums(variables: dict[int, Factor], rows: int, part: _Part) -> list[Any]:
    """The observations by outcome; then each variable's counts, and its pieces by outcome."""
    sums: list[Any] = [np.array([_count(side) for side in part.sides])]
    for at, factor in variables.items():
        counts, pieces = [], []
        for places, amounts in part.sides:
            column, missing = part.columns[at].take(places), 0.0
            values = column.values
            if (gaps := column.missing_mask) is not None:
                missing = float(np.count_nonzero(gaps) if amounts is None else amounts[gaps].sum())
                values, amounts = values[~gaps], None if amounts is None else amounts[~gaps]
            if factor.discrete:
                counts.append([*_by_level(factor, column.labels, values, amounts), missing])
            else:
                counts.append([_count((values, amounts)), missing])
                pieces.append(_piece(values, amounts, rows))
        sums += [np.array(counts, np.float64), pieces]
    return sums


def _count(points: _Points) -> float:
    return float(len(points[0]) if points[1] is None else points[1].sum())


def _by_level(factor: Factor, labels: Sequence[str], values: Array, amounts: Array | None) -> Array:
    if factor.levels:
        levels = factor.level_indices(labels) % (factor.n_levels + 1)
    else:
        levels = np.arange(3)
        values = values if values.dtype == bool else (values != 0) * (2 - (values == 1))
    return np.bincount(levels, np.bincount(values, amounts, len(levels)), factor.n_levels + 1)


def _piece(values: Array, amounts: Array | None, rows: int) -> _Piece:
    if not (n := _count((values, amounts))):
        return _Piece((values, amounts), (0, 0, 0))
    mean = (values.sum(dtype=np.float64) if amounts is None else np.dot(amounts, values)) / n
    gaps = np.subtract(values, mean, dtype=np.float64)
    squares = np.dot(gaps, gaps if amounts is None else gaps * amounts)
    if rows > MAX_EXACT_ROWS:
        thinned = empirical_distribution(SingleChunk((values, amounts)), rows)
        values, amounts = thinned.values, np.diff(thinned.cumulative_counts, prepend=0)
    return _Piece((values, amounts), (n, mean, squares))


def _figures(pieces: list[_Piece]) -> Floats:
    size = sum(len(each.points[0]) for each in pieces)
    groups = pieces, pieces[::2], pieces[1::2]
    return np.array(run_all((partial(_of_group, each) for each in groups), size))


def _of_group(pieces: list[_Piece]) -> Floats:
    counts, means, squares = np.array([each.moments for each in pieces], np.float64).T
    if not (n := counts.sum()):
        return np.full(5, np.nan)
    mean = counts @ means / n
    with np.errstate(all="ignore"):
        deviation = np.sqrt((squares.sum() + counts @ (means - mean) ** 2) / (n - 1))
    values, amounts = zip(*(each.points for each in pieces if each.moments[0]), strict=True)
    points = np.concatenate(values), None if amounts[0] is None else np.concatenate(amounts)
    spread = empirical_distribution(SingleChunk(points), 1)  # Any thinning is done.
    return np.array([mean, deviation, *spread.quantiles([0.5, 0.25, 0.75])])
