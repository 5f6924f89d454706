"""A ground that is the rows themselves, as a model with a number or an offset needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.design.packing import DesignMatrixBuilder
from oddsmith.search.candidates.reading import BinnedChunk
from oddsmith.search.conditions.climbing import BlockForFits, TrialFits
from oddsmith.search.conditions.grounds.ground import ScoreSums, SplitEvaluator
from oddsmith.search.conditions.splits import NestedSplits, Splits
from oddsmith.solvers.basis import Basis
from oddsmith.solvers.likelihood import sums_from_tails, tail_probabilities
from oddsmith.solvers.sums import add_sums
from oddsmith.sources.stream import SingleChunk, Stream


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
