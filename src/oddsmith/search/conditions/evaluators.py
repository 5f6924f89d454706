"""Fits and score sums for a base model plus one more condition.

If the model has only conditions and categories, one pass builds a contingency table of its
covariate patterns by each candidate's codes, and the fits use that table. A continuous term, an
offset or too many patterns rules out the table, and the fits then use the rows.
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
from oddsmith.core.stream import SingleChunk, Stream, add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.families.binary.family import likelihood_problem
from oddsmith.families.binary.likelihood import (
    block_sums,
    event_probabilities,
    minority_probabilities,
    sums_from_minority,
)
from oddsmith.optimize.aliasing import Basis
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData
from oddsmith.search.conditions.candidate_fits import TrialFits
from oddsmith.search.conditions.splits import NestedSplits, Splits

_MAX_CELLS = 4_000_000  # In a contingency table.
_SPARSE_PRODUCT_CELLS = 200_000  # A smaller block does not repay SciPy's import.
_CANDIDATES_PER_PRODUCT = 8  # With more, their sums no longer fit in the cache.


class ScoreSums(NamedTuple):
    sums: LikelihoodSums
    by_code: Floats  # (1 + k, all the codes): sums of y - p, then of X'W.


class SplitEvaluator(ABC):
    """Evaluates splits beside a base model: the fixed terms, then the conditions chosen so far."""

    n_rows: int  # Rows, or patterns.

    @abstractmethod
    def score_sums(self, coefficients: Floats) -> ScoreSums:
        """The base model's log-likelihood, gradient and information, and its sums by code."""

    @abstractmethod
    def base_fit(self, start: Floats) -> TrialFits:
        """One fit of the base model."""

    @abstractmethod
    def split_fits(self, runs: Sequence[NestedSplits], starts: Floats) -> TrialFits:
        """Many fits, each of the base model and one condition."""

    @abstractmethod
    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        """One fit with more columns, whose values (j, codes) follow from one candidate's codes."""


class CodedBlock(NamedTuple):
    """Some rows' design matrix for the fixed terms, without aliased columns, and their codes."""

    block: BinomialBlock
    codes: tuple[Array, ...]

    def with_splits(self, base: Splits) -> BinomialBlock:
        indicators = [split.indicator(self.codes) for split in base]
        return self.block.extended(np.array(indicators)) if indicators else self.block


def coded_blocks(
    parts: Stream[BinnedChunk], builder: DesignMatrixBuilder, basis: Basis
) -> Stream[CodedBlock]:
    if isinstance(parts, SingleChunk):
        return SingleChunk(_coded_block(builder, basis, parts.part, slice(None)))
    return parts.flat_map(partial(_iter_coded_blocks, builder, basis))


def _iter_coded_blocks(
    builder: DesignMatrixBuilder, basis: Basis, part: BinnedChunk
) -> Iterator[CodedBlock]:
    return (_coded_block(builder, basis, part, cut) for cut in builder.block_slices(len(part.rows)))


def _coded_block(
    builder: DesignMatrixBuilder, basis: Basis, part: BinnedChunk, cut: slice
) -> CodedBlock:
    block = basis.transform(builder.from_rows(part.rows.take(cut)))
    return CodedBlock(block, tuple(each[cut] for each in part.codes))


@dataclass(frozen=True)
class RowEvaluator(SplitEvaluator):
    """Evaluates splits on the rows, with one pass for each Newton step."""

    blocks: Stream[CodedBlock]
    pilot_sample: Stream[CodedBlock] | None
    n_rows: int
    sizes: list[int]  # How many codes each candidate has.
    base: Splits = ()

    def score_sums(self, coefficients: Floats) -> ScoreSums:
        return self.blocks.fold(
            partial(_score_sums, self.base, coefficients, self.sizes), _add_score_sums
        )

    def base_fit(self, start: Floats) -> TrialFits:
        return self._trials(lambda chunk, _: chunk.with_splits(self.base), start[np.newaxis])

    def split_fits(self, runs: Sequence[NestedSplits], starts: Floats) -> TrialFits:
        return self._trials(partial(_block_with_splits, self.base, runs), starts)

    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        def make_block(chunk: CodedBlock, _: Array) -> BinomialBlock:
            return chunk.with_splits(self.base).extended(by_code.take(chunk.codes[column], axis=1))

        return self._trials(make_block, start[np.newaxis])

    def _trials(
        self, make_block: Callable[[CodedBlock, Array], BinomialBlock], starts: Floats
    ) -> TrialFits:
        return TrialFits(self.blocks, self.pilot_sample, make_block, starts)


def _score_sums(
    base: Splits, coefficients: Floats, sizes: list[int], chunk: CodedBlock
) -> ScoreSums:
    block = chunk.with_splits(base)
    rows = minority_probabilities(coefficients[np.newaxis], block)
    expected = rows.minority_probability[0] * block.totals
    variances = expected / rows.inverse_majority_probability[0]
    residuals = (
        (0 if block.minority_counts is None else block.minority_counts) - expected
    ) * block.minority_signs
    if block.order is None and block.dense.size > _SPARSE_PRODUCT_CELLS:
        by_code = _sparse_sums(np.vstack([residuals, block.dense * variances]), chunk.codes, sizes)
    else:
        by_code = [
            np.vstack(
                [np.bincount(codes, residuals, size), block.group_sums(variances, codes, size).T]
            )
            for codes, size in zip((x.astype(np.intp) for x in chunk.codes), sizes, strict=True)
        ]
    return ScoreSums(sums_from_minority(rows, True, block), np.hstack(by_code))


def _sparse_sums(amounts: Floats, codes: Sequence[Array], sizes: list[int]) -> list[Array]:
    """Each row of `amounts` summed by code, as products with the codes' indicator matrix."""
    from scipy.sparse import csc_array

    by_row, sums = np.ascontiguousarray(amounts.T), []
    ones = np.ones(len(by_row) * _CANDIDATES_PER_PRODUCT)
    for first in range(0, len(codes), _CANDIDATES_PER_PRODUCT):
        group = slice(first, first + _CANDIDATES_PER_PRODUCT)
        offsets = np.cumsum([0, *sizes[group]], dtype=np.int32)
        indices = np.add(np.array(codes[group]).T, offsets[:-1], order="C").ravel()
        starts = np.arange(0, len(indices) + 1, len(offsets) - 1, dtype=np.int32)
        indicators = csc_array((ones[: len(indices)], indices, starts), (offsets[-1], len(by_row)))
        sums.append((indicators @ by_row).T)
    return sums


def _indicator_gains(
    base: Splits, coefficients: Floats, sizes: list[int], chunk: CodedBlock
) -> list[Array]:
    block, gains = chunk.with_splits(base), []
    log_odds = block.log_odds(coefficients[np.newaxis])[0]
    log_normaliser = np.logaddexp(0, log_odds)
    for split, effect in zip(base, coefficients[-len(base) :], strict=True):
        sign = 1 - 2.0 * split.indicator(chunk.codes)  # The indicator's change, if it is flipped.
        change = np.logaddexp(0, log_odds + sign * effect) - log_normaliser
        gain = block.yes * effect - sign * block.totals * change
        gains.append(np.bincount(chunk.codes[split.column], gain, sizes[split.column]))
    return gains


def _add_score_sums(first: ScoreSums, second: ScoreSums) -> ScoreSums:
    return ScoreSums(add_sums(first.sums, second.sums), first.by_code + second.by_code)


def _block_with_splits(
    base: Splits, runs: Sequence[NestedSplits], chunk: CodedBlock, fits: Array
) -> BinomialBlock:
    x = chunk.with_splits(base)
    indicators = np.concatenate(
        [run.rank.take(chunk.codes[run.column]) >= run.cuts[:, np.newaxis] for run in runs]
    )
    own = indicators[fits].astype(np.float64)
    return _BlockWithSplit(
        x.dense, x.yes, x.no, offset=x.offset, single=x.single, shared=x, own=own
    )


@dataclass(frozen=True, kw_only=True)
class _BlockWithSplit(BinomialBlock):
    """A block's products, where each of m fits has one last column of 0 and 1 that is its own."""

    shared: BinomialBlock
    own: Floats  # (m, n)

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
    no, yes = found.parts.fold(
        partial(_count_patterns, splits, shape, sizes, design.weight_scale), iadd
    )
    spans = found.code_slices
    all_yes, all_no = yes[:, spans[0]].sum(axis=1), no[:, spans[0]].sum(axis=1)
    occupied = np.flatnonzero(all_yes + all_no)
    values = np.unravel_index(occupied, shape) if shape else ()
    block = found.prepared.builder.from_values(
        values[len(splits) :], all_yes[occupied], all_no[occupied]
    )
    indicators = np.array(values[: len(splits)], np.float64).reshape(len(splits), len(occupied))
    return ContingencyTable(
        splits, basis.transform(block).densified(), indicators, yes[occupied], no[occupied], spans
    )


def _count_patterns(
    splits: Splits, shape: list[int], sizes: list[int], weight_scale: float, part: BinnedChunk
) -> Floats:
    """(2, patterns, codes): the observations without the event, and with it."""
    patterns, indicators = prod(shape), [split.indicator(part.codes) for split in splits]
    pattern = np.zeros(len(part.rows), np.min_scalar_type(patterns))
    for values, size in zip((*indicators, *part.rows.values), shape, strict=True):
        pattern *= size
        np.add(pattern, values, out=pattern, casting="unsafe")
    return part.counts_by_code(sizes, weight_scale, pattern, patterns)


class TableEvaluator(SplitEvaluator):
    """Evaluates splits on a contingency table, without reading the rows."""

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
        design = dense.reshape(len(dense), -1)
        return _trials(lambda fits: _FitMajorBlock(design, *both.take(fits, axis=2).mT), starts)

    def _split_counts(self, runs: Sequence[NestedSplits]) -> Floats:
        """(yes and no, false and true, patterns, conditions): the observations."""
        counts, start = np.empty((2, 2, self.n_rows, sum(len(run.cuts) for run in runs))), 0
        for run in runs:
            own = slice(start, start := start + len(run.cuts))
            codes = self._spans[run.column].start + run.rank.argsort(kind="stable")
            for by_side, table in zip(counts[..., own], (self._yes, self._no), strict=True):
                running = table.take(codes, axis=1).cumsum(axis=1)
                by_side[0] = below = running.take(run.cuts - 1, axis=1)
                by_side[1] = running[:, -1:] - below
        return counts

    def extended_fit(self, column: int, by_code: Floats, start: Floats) -> TrialFits:
        yes, no = self._yes[:, self._spans[column]], self._no[:, self._spans[column]]
        at = patterns, codes = np.nonzero(yes + no)
        block = (
            self._block.take(patterns).with_response(yes[at], no[at]).extended(by_code[:, codes])
        )
        return _trials(lambda _: block, start[np.newaxis])


class _FitMajorBlock(BinomialBlock):
    """Many fits to a few rows, stored with the fits adjacent so that NumPy's loops are long."""

    def matvec(self, vectors: Floats) -> Floats:
        return (self.dense.T @ vectors.T).T


def _trials(make_block: Callable[[Array], BinomialBlock], starts: Floats) -> TrialFits:
    return TrialFits(SingleChunk(None), None, lambda _, fits: make_block(fits), starts)


class EvaluatorCache:
    """Chooses the evaluator for a base model, and reuses the last contingency table if it can."""

    def __init__(self, found: BinnedData) -> None:
        self._found = found
        self.start, self._basis = _start_and_basis(found)
        self._table: ContingencyTable | None = None

    def for_base(self, base: Splits, superset: Splits) -> SplitEvaluator:
        """A new table is built on `superset`, so that it also serves the other subsets."""
        if self._table is None or not set(base) <= set(self._table.splits):
            if not can_tabulate(self._found, len(superset)):
                return replace(self._row_evaluator, base=base)
            self._table = tabulate(self._found, self._basis, superset)
        return TableEvaluator(self._table, base)

    def indicator_gains(self, base: Splits, coefficients: Floats) -> Sequence[Array]:
        """For each split, by code: the log-likelihood if it holds, less that if it does not."""
        rows = self._row_evaluator
        return rows.blocks.fold(
            partial(_indicator_gains, base, coefficients, rows.sizes), add_elementwise
        )

    @lazy
    def _row_evaluator(self) -> RowEvaluator:
        found, builder, sample = self._found, self._found.prepared.builder, self._found.pilot_sample
        return RowEvaluator(
            coded_blocks(found.parts, builder, self._basis),
            None if sample is None else coded_blocks(SingleChunk(sample), builder, self._basis),
            found.prepared.n_rows,
            [each.n_codes for each in found.candidates],
        )


def _start_and_basis(found: BinnedData) -> tuple[Floats, Basis]:
    """Starting values for the fixed terms, and the basis that drops aliased columns."""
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
