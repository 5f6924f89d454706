"""A ground that is a table of observations, by the model's patterns and the candidates' codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import iadd

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.search.candidates.reading import Candidates, Part
from oddsmith.search.conditions.climbing import Seen, Trials
from oddsmith.search.conditions.grounds.bounds import likelihood_bounds
from oddsmith.search.conditions.grounds.ground import Ground, Scanned
from oddsmith.search.conditions.splits import Chosen, Run
from oddsmith.solvers.basis import Basis
from oddsmith.solvers.likelihood import block_sums, chances
from oddsmith.sources.stream import Ready

_MOST_CELLS = 4_000_000
_NO_ROWS = Ready(None)


@dataclass(frozen=True)
class Table:
    """Observations by pattern and code, with the candidates' codes end to end."""

    splits: Chosen
    staying: Block
    truths: Floats  # (splits, patterns)
    yes: Floats
    no: Floats
    spans: list[slice]  # Each candidate's codes.


def can_table(found: Candidates, conditions: int) -> bool:
    design = found.prepared.design
    if design.plan.options.offset is not None or not all(x.discrete for x in design.factors):
        return False
    patterns = 2**conditions * prod(factor.size for factor in design.factors)
    return bool(patterns * max(sum(x.size for x in found.candidates), design.width) <= _MOST_CELLS)


def table_of(found: Candidates, basis: Basis, splits: Chosen) -> Table:
    design, sizes = found.prepared.design, [each.size for each in found.candidates]
    shape = [2] * len(splits) + [factor.size for factor in design.factors]
    no, yes = found.parts.fold(partial(_counted, splits, shape, sizes, design.weight_scale), iadd)
    spans = found.spans
    all_yes, all_no = yes[:, spans[0]].sum(axis=1), no[:, spans[0]].sum(axis=1)
    seen = np.flatnonzero(all_yes + all_no)
    values = np.unravel_index(seen, shape) if shape else ()
    block = found.prepared.packer.block(values[len(splits) :], all_yes[seen], all_no[seen])
    truths = np.array(values[: len(splits)], np.float64).reshape(len(splits), len(seen))
    return Table(splits, basis.block(block).densified(), truths, yes[seen], no[seen], spans)


def _counted(
    splits: Chosen, shape: list[int], sizes: list[int], weight_scale: float, part: Part
) -> Floats:
    """(2, patterns, codes): the observations without the event, and with it."""
    patterns, truths = prod(shape), [split.truths(part.codes) for split in splits]
    pattern = np.zeros(len(part.rows), np.min_scalar_type(patterns))
    for values, size in zip((*truths, *part.rows.values), shape, strict=True):
        pattern *= size
        np.add(pattern, values, out=pattern, casting="unsafe")
    return part.counted(sizes, weight_scale, pattern, patterns)


class Tabled(Ground):
    def __init__(self, table: Table, base: Chosen) -> None:
        self._block = table.staying.extended(table.truths[list(map(table.splits.index, base))])
        self._yes, self._no, self._spans = table.yes, table.no, table.spans
        self.size = len(self._block)

    def scanned(self, coefficients: Floats) -> Scanned:
        p, q = chances(self._block.log_odds(coefficients[np.newaxis])[0])
        weighted = self._block.dense * p * q
        sums = np.vstack([q @ self._yes - p @ self._no, weighted @ self._yes + weighted @ self._no])
        return Scanned(block_sums(coefficients[np.newaxis], True, self._block), sums)

    def alone(self, start: Floats) -> Trials:
        return _trials(lambda _: self._block, start[np.newaxis])

    def trying(self, runs: Sequence[Run], starts: Floats) -> Trials:
        """Each pattern comes twice, with the condition false and true."""
        both = self._halves(runs).reshape(2, 2 * self.size, -1)
        dense = np.zeros((self._block.width + 1, 2, self.size))
        dense[:-1], dense[-1, 1] = self._block.dense[:, np.newaxis], 1
        block = _ByFit(dense.reshape(len(dense), -1), *both.mT)

        def seen(fits: Array) -> Block:
            if len(fits) == len(starts):
                return block
            yes, no = both.take(fits, axis=2).mT
            return replace(block, yes=yes, no=no)

        return _trials(seen, starts)

    def bounds(self, runs: Sequence[Run], coefficients: Floats) -> Floats:
        return likelihood_bounds(self._block, coefficients, *self._halves(runs))

    def _halves(self, runs: Sequence[Run]) -> Floats:
        """(yes and no, false and true, patterns, conditions): the observations."""
        halves, start = np.empty((2, 2, self.size, sum(len(run.cuts) for run in runs))), 0
        for run in runs:
            own = slice(start, start := start + len(run.cuts))
            codes = self._spans[run.column].start + run.rank.argsort(kind="stable")
            for half, table in zip(halves[..., own], (self._yes, self._no), strict=True):
                running = table.take(codes, axis=1).cumsum(axis=1)
                half[0] = below = running.take(run.cuts - 1, axis=1)
                half[1] = running[:, -1:] - below
        return halves

    def with_columns(self, column: int, by_code: Floats, start: Floats) -> Trials:
        yes, no = self._yes[:, self._spans[column]], self._no[:, self._spans[column]]
        at = patterns, codes = np.nonzero(yes + no)
        block = self._block.take(patterns).counting(yes[at], no[at]).extended(by_code[:, codes])
        return _trials(lambda _: block, start[np.newaxis])


class _ByFit(Block):
    """Many fits to a few rows, held fit beside fit in memory, where NumPy's loops are longest."""

    def times(self, vectors: Floats) -> Floats:
        return (self.dense.T @ vectors.T).T


def _trials(seen: Seen, starts: Floats) -> Trials:
    return Trials(_NO_ROWS, None, lambda _: seen, starts)
