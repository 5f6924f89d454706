"""Logistic regression on values that are looked up by each row's codes."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.search.candidates.reading import Candidates, Part
from oddsmith.solvers.likelihood import total
from oddsmith.solvers.matrices import invert
from oddsmith.solvers.newton import Peak, Point, newton, not_converged, within
from oddsmith.sources.stream import Ready, Stream

_CELLS_IN_CACHE = 400_000


def looked_up(
    found: Candidates, tables: Mapping[int, Floats], sample: Part | None = None
) -> Stream[Block]:
    """An intercept, then each row of each table. A table has a column for each of its codes."""
    parts = found.parts if sample is None else Ready(sample)
    return parts.flat_map(partial(_blocks, tables, found.prepared.design.weight_scale))


def _blocks(tables: Mapping[int, Floats], weight_scale: float, part: Part) -> Iterator[Block]:
    width = 1 + sum(map(len, tables.values()))
    yes, no = part.rows.weighted(weight_scale)
    step = max(_CELLS_IN_CACHE // width, 1024)
    for start in range(0, max(len(yes), 1), step):
        cut = slice(start, start + step)
        dense, row = np.empty((width, len(yes[cut]))), 1
        dense[0] = 1
        for at, table in tables.items():
            table.take(part.codes[at][cut], 1, dense[row : (row := row + len(table))], "clip")
        yield Block(dense, yes[cut], no[cut])


def added_up(tables: Mapping[int, Array], part: Part) -> Array:
    """Each row's sum of one value from each table."""
    start = np.zeros(len(part.rows), np.intp)
    return sum((table.take(part.codes[at]) for at, table in tables.items()), start)


def penalised_point(blocks: Stream[Block], ridge: Floats, at: Floats) -> tuple[Point, Floats]:
    """The likelihood at (1, k) coefficients, less half of `ridge` x squares; and its curvature."""
    sums = total(blocks, at)
    assert sums.curvature is not None
    curvature = sums.curvature + np.diag(ridge)
    value, gradient = sums.loglik - at**2 @ ridge / 2, sums.gradient - ridge * at
    return Point(value, gradient, invert(curvature), sums.worst), curvature[0]


def ridge_fit(
    blocks: Stream[Block], ridge: Floats, first: float | Floats, tolerance: float
) -> Peak:
    """The fit to within `tolerance` standard errors. It starts from `first`, then zeros."""
    start = np.zeros((1, len(ridge)))
    start[0, : np.size(first)] = first
    peak = newton(lambda at, _: penalised_point(blocks, ridge, at)[0], start, within(tolerance))
    if not peak.converged[0]:
        not_converged()
    return peak
