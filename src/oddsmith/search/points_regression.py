"""Ridge logistic regression on values looked up by code, for scorecards and risk scores."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import likelihood_sums
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import (
    Iterate,
    OptimizeResult,
    newton,
    raise_not_converged,
    step_tolerance,
)
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData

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
    """The log-likelihood less sum(ridge * b^2) / 2 at b = `at`, (1, k); and its information."""
    sums = likelihood_sums(blocks, at)
    assert sums.information is not None
    information = sums.information + np.diag(ridge)
    value, gradient = sums.loglik - at**2 @ ridge / 2, sums.gradient - ridge * at
    return Iterate(value, gradient, invert(information), sums.max_loss), information[0]


def ridge_fit(
    blocks: Stream[BinomialBlock], ridge: Floats, initial: float | Floats, tolerance: float
) -> OptimizeResult:
    """Ridge estimates to within `tolerance` standard errors, from `initial` padded with zeros."""
    start = np.zeros((1, len(ridge)))
    start[0, : np.size(initial)] = initial
    optimum = newton(
        lambda at, _: ridge_iterate(blocks, ridge, at)[0], start, step_tolerance(tolerance)
    )
    if not optimum.converged[0]:
        raise_not_converged()
    return optimum
