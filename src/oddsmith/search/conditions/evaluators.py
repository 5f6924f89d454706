"""The rows under a base model, ready for one more condition to be tried on them.

Where the model is all conditions and categories, one pass makes a table of its patterns by every
candidate's codes, and all else is done on that table. Otherwise each question is a pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import iadd
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.families.binary.family import likelihood_problem
from oddsmith.families.binary.likelihood import (
    block_sums,
    event_probabilities,
    sums_from_tails,
    tail_probabilities,
)
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData
from oddsmith.search.conditions.candidate_fits import BlockForFits, TrialFits
from oddsmith.search.conditions.score_scan import likelihood_bounds
from oddsmith.search.conditions.splits import NestedSplits, Splits

# What the search asks of the rows.


class ScoreSums(NamedTuple):
    sums: LikelihoodSums
    by_code: Floats  # (1 + k, all the codes): the residuals' sum, then X' times the variances.


class SplitEvaluator(ABC):
    """The base model's columns are the terms that stay, then its conditions."""

    n_rows: int  # Rows, or patterns.

    @abstractmethod
    def score_sums(self, coefficients: Floats) -> ScoreSums:
        """The base model's sums over all rows, and by code."""

    @abstractmethod
    def base_fit(self, start: Floats) -> TrialFits:
        """One fit of the base model."""

    @abstractmethod
    def split_fits(self, runs: Sequence[NestedSplits], starts: Floats) -> TrialFits:
        """Many fits, each of the base model and one condition."""

    def loglik_bounds(self, runs: Sequence[NestedSplits], coefficients: Floats) -> Floats | None:
        """(2, conditions): the least and the most that each one's log-likelihood can be.

        `coefficients` are the base model's best. None where fitting them all is about as quick.
        """
        return None

    @abstractmethod
    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        """One fit with more columns, whose values (j, codes) follow from one candidate's codes."""


# A ground that is the rows themselves, as a model with a number or an offset needs.


class CodedBlock(NamedTuple):
    """A block of the terms that stay, less any that are aliased, and its rows' codes."""

    block: BinomialBlock
    codes: tuple[Array, ...]

    def with_splits(self, base: Splits) -> BinomialBlock:
        truths = [split.indicator(self.codes) for split in base]
        return self.block.extended(np.array(truths)) if truths else self.block


def coded_blocks(
    parts: Stream[BinnedChunk], packer: DesignMatrixBuilder, basis: Basis
) -> Stream[CodedBlock]:
    if isinstance(parts, SingleChunk):
        return SingleChunk(_coded_block(packer, basis, parts.part, slice(None)))
    return parts.flat_map(partial(_iter_coded_blocks, packer, basis))


def _iter_coded_blocks(
    packer: DesignMatrixBuilder, basis: Basis, part: BinnedChunk
) -> Iterator[CodedBlock]:
    return (_coded_block(packer, basis, part, cut) for cut in packer.block_slices(len(part.rows)))


def _coded_block(
    packer: DesignMatrixBuilder, basis: Basis, part: BinnedChunk, cut: slice
) -> CodedBlock:
    block = basis.transform(packer.from_rows(part.rows.take(cut)))
    return CodedBlock(block, tuple(each[cut] for each in part.codes))


@dataclass(frozen=True)
class RowEvaluator(SplitEvaluator):
    blocks: Stream[CodedBlock]
    pilot_sample: Stream[CodedBlock] | None
    n_rows: int
    sizes: list[int]  # How many codes each candidate has.
    base: Splits = ()

    def score_sums(self, coefficients: Floats) -> ScoreSums:
        return self.blocks.fold(partial(_score_sums, self.base, coefficients, self.sizes), _add)

    def base_fit(self, start: Floats) -> TrialFits:
        return self._trials(partial(_base_blocks, self.base), start[np.newaxis])

    def split_fits(self, runs: Sequence[NestedSplits], starts: Floats) -> TrialFits:
        return self._trials(partial(_split_blocks, self.base, runs), starts)

    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        return self._trials(
            partial(_extended_blocks, self.base, column, by_code), start[np.newaxis]
        )

    def _trials(self, see: Callable[[CodedBlock], BlockForFits], starts: Floats) -> TrialFits:
        return TrialFits(self.blocks, self.pilot_sample, see, starts)


def _score_sums(
    base: Splits, coefficients: Floats, sizes: list[int], piece: CodedBlock
) -> ScoreSums:
    block, by_code = piece.with_splits(base), list[Array]()
    rows = tail_probabilities(coefficients[np.newaxis], block)
    expected = rows.minority_probability[0] * block.totals
    variances = expected / rows.inverse_majority_probability[0]
    residuals = ((0 if block.rarer is None else block.rarer) - expected) * block.sides
    for narrow, size in zip(piece.codes, sizes, strict=True):
        codes = narrow.astype(np.intp)
        both = np.bincount(codes, residuals, size), block.group_sums(variances, codes, size).T
        by_code.append(np.vstack(both))
    return ScoreSums(sums_from_tails(rows, True, block), np.hstack(by_code))


def _add(first: ScoreSums, second: ScoreSums) -> ScoreSums:
    return ScoreSums(add_sums(first.sums, second.sums), first.by_code + second.by_code)


def _base_blocks(base: Splits, piece: CodedBlock) -> BlockForFits:
    block = piece.with_splits(base)
    return lambda _: block


def _extended_blocks(base: Splits, column: int, by_code: Floats, piece: CodedBlock) -> BlockForFits:
    block = piece.with_splits(base).extended(by_code.take(piece.codes[column], axis=1))
    return lambda _: block


def _split_blocks(base: Splits, runs: Sequence[NestedSplits], piece: CodedBlock) -> BlockForFits:
    shared = piece.with_splits(base)
    truths = np.concatenate(
        [run.rank.take(piece.codes[run.column]) >= run.cuts[:, np.newaxis] for run in runs],
        dtype=np.float64,
    )
    return lambda fits: _BlockWithSplit.of(
        shared, truths if len(fits) == len(truths) else truths[fits]
    )


@dataclass(frozen=True, kw_only=True)
class _BlockWithSplit(BinomialBlock):
    """A block's products, where each of m fits has one last column of 0 and 1 that is its own."""

    shared: BinomialBlock
    own: Floats  # (m, n)

    @staticmethod
    def of(x: BinomialBlock, own: Floats) -> "_BlockWithSplit":
        return _BlockWithSplit(
            x.dense, x.yes, x.no, offset=x.offset, single=x.single, shared=x, own=own
        )

    @property
    def n_columns(self) -> int:
        return self.shared.n_columns + 1

    def matvec(self, vectors: Floats) -> Floats:
        product = self.shared.matvec(vectors[:, :-1])
        product += vectors[:, -1:] * self.own
        return product

    def rmatvec(self, amounts: Floats) -> Floats:
        return np.column_stack([self.shared.rmatvec(amounts), np.vecdot(amounts, self.own)])

    def gram(self, weights: Floats) -> Floats:
        full = np.empty((len(weights), self.n_columns, self.n_columns))
        full[:, :-1, :-1] = self.shared.gram(weights)
        full[:, -1] = full[:, :, -1] = self.rmatvec(weights * self.own)
        return full


# A ground that is a table of observations, by the model's patterns and the candidates' codes.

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


# Which ground a base model gets, and what is kept from one to the next.


class EvaluatorCache:
    """Gives the ground of any base model, and keeps the last table for those that it covers."""

    def __init__(self, found: BinnedData) -> None:
        self._found = found
        self.start, self._basis = _start_and_basis(found)
        self._table: ContingencyTable | None = None

    def for_base(self, base: Splits, within: Splits) -> SplitEvaluator:
        """`within` has all of `base`, and whatever the next few bases will have."""
        if self._table is None or not set(base) <= set(self._table.splits):
            if not can_tabulate(self._found, len(within)):
                return replace(self._row_evaluator, base=base)
            self._table = tabulate(self._found, self._basis, within)
        return TableEvaluator(self._table, base)

    @lazy
    def _row_evaluator(self) -> RowEvaluator:
        found, packer, sample = self._found, self._found.prepared.builder, self._found.pilot_sample
        return RowEvaluator(
            coded_blocks(found.parts, packer, self._basis),
            None if sample is None else coded_blocks(SingleChunk(sample), packer, self._basis),
            found.prepared.n_rows,
            [each.n_codes for each in found.candidates],
        )


def _start_and_basis(found: BinnedData) -> tuple[Floats, Basis]:
    """Of the terms that stay, at the cost of as few passes as may be."""
    prepared, design = found.prepared, found.prepared.design
    if design.n_columns == 1 and design.plan.special.offset is None:
        return np.array([found.log_odds]), Basis.identity(1)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if (sample := found.pilot_sample) is not None:
        problem = likelihood_problem(
            replace(prepared, rows=SingleChunk(sample.rows), n_rows=len(sample.rows))
        )
    if sample is None or len(problem.start) < design.n_columns:
        problem = likelihood_problem(prepared)
    return problem.start, problem.basis
