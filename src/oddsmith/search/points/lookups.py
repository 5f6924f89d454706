"""Logistic regression on values that are looked up by each row's codes."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.search.candidates.reading import BinnedChunk, BinnedData
from oddsmith.solvers.likelihood import likelihood_sums
from oddsmith.solvers.matrices import invert
from oddsmith.solvers.newton import (
    Iterate,
    OptimizeResult,
    newton,
    raise_not_converged,
    step_tolerance,
)
from oddsmith.sources.stream import SingleChunk, Stream

_CELLS_IN_CACHE = 400_000


def lookup_blocks(
    found: BinnedData, tables: Mapping[int, Floats], sample: BinnedChunk | None = None
) -> Stream[BinomialBlock]:
    """An intercept, then each row of each table. A table has a column for each of its codes."""
    parts = found.parts if sample is None else SingleChunk(sample)
    return parts.flat_map(partial(_blocks, tables, found.prepared.design.weight_scale))


def _blocks(
    tables: Mapping[int, Floats], weight_scale: float, part: BinnedChunk
) -> Iterator[BinomialBlock]:
    width = 1 + sum(map(len, tables.values()))
    yes, no = part.rows.weighted_outcomes(weight_scale)
    step = max(_CELLS_IN_CACHE // width, 1024)
    for start in range(0, max(len(yes), 1), step):
        cut = slice(start, start + step)
        dense, row = np.empty((width, len(yes[cut]))), 1
        dense[0] = 1
        for at, table in tables.items():
            table.take(part.codes[at][cut], 1, dense[row : (row := row + len(table))], "clip")
        yield BinomialBlock(dense, yes[cut], no[cut])


def sum_lookups(tables: Mapping[int, Array], part: BinnedChunk) -> Array:
    """Each row's sum of one value from each table."""
    start = np.zeros(len(part.rows), np.intp)
    return sum((table.take(part.codes[at]) for at, table in tables.items()), start)


def ridge_iterate(
    blocks: Stream[BinomialBlock], ridge: Floats, at: Floats
) -> tuple[Iterate, Floats]:
    """The likelihood at (1, k) coefficients, less half of `ridge` x squares; and its curvature."""
    sums = likelihood_sums(blocks, at)
    assert sums.information is not None
    curvature = sums.information + np.diag(ridge)
    value, gradient = sums.loglik - at**2 @ ridge / 2, sums.gradient - ridge * at
    return Iterate(value, gradient, invert(curvature), sums.max_loss), curvature[0]


def ridge_fit(
    blocks: Stream[BinomialBlock], ridge: Floats, first: float | Floats, tolerance: float
) -> OptimizeResult:
    """The fit to within `tolerance` standard errors. It starts from `first`, then zeros."""
    start = np.zeros((1, len(ridge)))
    start[0, : np.size(first)] = first
    peak = newton(
        lambda at, _: ridge_iterate(blocks, ridge, at)[0], start, step_tolerance(tolerance)
    )
    if not peak.converged[0]:
        raise_not_converged()
    return peak
