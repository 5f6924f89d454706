"""A ground that is a table of observations, by the model's patterns and the candidates' codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import iadd

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.search.candidates.reading import BinnedChunk, BinnedData
from oddsmith.search.conditions.climbing import BlockForFits, TrialFits
from oddsmith.search.conditions.grounds.bounds import likelihood_bounds
from oddsmith.search.conditions.grounds.ground import ScoreSums, SplitEvaluator
from oddsmith.search.conditions.splits import NestedSplits, Splits
from oddsmith.solvers.basis import Basis
from oddsmith.solvers.likelihood import block_sums, event_probabilities
from oddsmith.sources.stream import SingleChunk

_MAX_CELLS = 4_000_000
_NO_ROWS = SingleChunk(None)


@dataclass(frozen=True)
class ContingencyTable:
    """Observations by pattern and code, with the candidates' codes end to end."""

    splits: Splits
    fixed_terms: BinomialBlock
    indicators: Floats  # (splits, patterns)
    yes: Floats
    no: Floats
    code_slices: list[slice]  # Each candidate's codes.


def can_tabulate(found: BinnedData, conditions: int) -> bool:
    design = found.prepared.design
    if design.plan.special.offset is not None or not all(x.discrete for x in design.factors):
        return False
    patterns = 2**conditions * prod(factor.n_levels for factor in design.factors)
    return bool(
        patterns * max(sum(x.n_codes for x in found.candidates), design.n_columns) <= _MAX_CELLS
    )


def tabulate(found: BinnedData, basis: Basis, splits: Splits) -> ContingencyTable:
    design, sizes = found.prepared.design, [each.n_codes for each in found.candidates]
    shape = [2] * len(splits) + [factor.n_levels for factor in design.factors]
    no, yes = found.parts.fold(partial(_counted, splits, shape, sizes, design.weight_scale), iadd)
    spans = found.code_slices
    all_yes, all_no = yes[:, spans[0]].sum(axis=1), no[:, spans[0]].sum(axis=1)
    seen = np.flatnonzero(all_yes + all_no)
    values = np.unravel_index(seen, shape) if shape else ()
    block = found.prepared.builder.from_values(values[len(splits) :], all_yes[seen], all_no[seen])
    truths = np.array(values[: len(splits)], np.float64).reshape(len(splits), len(seen))
    return ContingencyTable(
        splits, basis.transform(block).densified(), truths, yes[seen], no[seen], spans
    )


def _counted(
    splits: Splits, shape: list[int], sizes: list[int], weight_scale: float, part: BinnedChunk
) -> Floats:
    """(2, patterns, codes): the observations without the event, and with it."""
    patterns, truths = prod(shape), [split.indicator(part.codes) for split in splits]
    pattern = np.zeros(len(part.rows), np.min_scalar_type(patterns))
    for values, size in zip((*truths, *part.rows.values), shape, strict=True):
        pattern *= size
        np.add(pattern, values, out=pattern, casting="unsafe")
    return part.counts_by_code(sizes, weight_scale, pattern, patterns)


class TableEvaluator(SplitEvaluator):
    def __init__(self, table: ContingencyTable, base: Splits) -> None:
        self._block = table.fixed_terms.extended(
            table.indicators[list(map(table.splits.index, base))]
        )
        self._yes, self._no, self._spans = table.yes, table.no, table.code_slices
        self.n_rows = len(self._block)

    def score_sums(self, coefficients: Floats) -> ScoreSums:
        p, q = event_probabilities(self._block.log_odds(coefficients[np.newaxis])[0])
        weighted = self._block.dense * p * q
        sums = np.vstack([q @ self._yes - p @ self._no, weighted @ self._yes + weighted @ self._no])
        return ScoreSums(block_sums(coefficients[np.newaxis], True, self._block), sums)

    def base_fit(self, start: Floats) -> TrialFits:
        return _trials(lambda _: self._block, start[np.newaxis])

    def split_fits(self, runs: Sequence[NestedSplits], starts: Floats) -> TrialFits:
        """Each pattern comes twice, with the condition false and true."""
        both = self._split_counts(runs).reshape(2, 2 * self.n_rows, -1)
        dense = np.zeros((self._block.n_columns + 1, 2, self.n_rows))
        dense[:-1], dense[-1, 1] = self._block.dense[:, np.newaxis], 1
        block = _FitMajorBlock(dense.reshape(len(dense), -1), *both.mT)

        def seen(fits: Array) -> BinomialBlock:
            if len(fits) == len(starts):
                return block
            yes, no = both.take(fits, axis=2).mT
            return replace(block, yes=yes, no=no)

        return _trials(seen, starts)

    def loglik_bounds(self, runs: Sequence[NestedSplits], coefficients: Floats) -> Floats:
        return likelihood_bounds(self._block, coefficients, *self._split_counts(runs))

    def _split_counts(self, runs: Sequence[NestedSplits]) -> Floats:
        """(yes and no, false and true, patterns, conditions): the observations."""
        halves, start = np.empty((2, 2, self.n_rows, sum(len(run.cuts) for run in runs))), 0
        for run in runs:
            own = slice(start, start := start + len(run.cuts))
            codes = self._spans[run.column].start + run.rank.argsort(kind="stable")
            for half, table in zip(halves[..., own], (self._yes, self._no), strict=True):
                running = table.take(codes, axis=1).cumsum(axis=1)
                half[0] = below = running.take(run.cuts - 1, axis=1)
                half[1] = running[:, -1:] - below
        return halves

    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        yes, no = self._yes[:, self._spans[column]], self._no[:, self._spans[column]]
        at = patterns, codes = np.nonzero(yes + no)
        block = (
            self._block.take(patterns).with_response(yes[at], no[at]).extended(by_code[:, codes])
        )
        return _trials(lambda _: block, start[np.newaxis])


class _FitMajorBlock(BinomialBlock):
    """Many fits to a few rows, held fit beside fit in memory, where NumPy's loops are longest."""

    def matvec(self, vectors: Floats) -> Floats:
        return (self.dense.T @ vectors.T).T


def _trials(seen: BlockForFits, starts: Floats) -> TrialFits:
    return TrialFits(_NO_ROWS, None, lambda _: seen, starts)
