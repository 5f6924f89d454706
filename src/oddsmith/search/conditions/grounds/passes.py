"""A ground that is the rows themselves, as a model with a number or an offset needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.design.packing import Packer
from oddsmith.search.candidates.reading import Part
from oddsmith.search.conditions.climbing import Seen, Trials
from oddsmith.search.conditions.grounds.ground import Ground, Scanned
from oddsmith.search.conditions.splits import Chosen, Run
from oddsmith.solvers.basis import Basis
from oddsmith.solvers.likelihood import sums_at, tails
from oddsmith.solvers.sums import add_sums
from oddsmith.sources.stream import Ready, Stream


class Piece(NamedTuple):
    """A block of the terms that stay, less any that are aliased, and its rows' codes."""

    block: Block
    codes: tuple[Array, ...]

    def under(self, base: Chosen) -> Block:
        truths = [split.truths(self.codes) for split in base]
        return self.block.extended(np.array(truths)) if truths else self.block


def pieces_of(parts: Stream[Part], packer: Packer, basis: Basis) -> Stream[Piece]:
    if isinstance(parts, Ready):
        return Ready(_piece(packer, basis, parts.part, slice(None)))
    return parts.flat_map(partial(_each_piece, packer, basis))


def _each_piece(packer: Packer, basis: Basis, part: Part) -> Iterator[Piece]:
    return (_piece(packer, basis, part, cut) for cut in packer.cuts(len(part.rows)))


def _piece(packer: Packer, basis: Basis, part: Part, cut: slice) -> Piece:
    block = basis.block(packer.block_of(part.rows.take(cut)))
    return Piece(block, tuple(each[cut] for each in part.codes))


@dataclass(frozen=True)
class Passes(Ground):
    pieces: Stream[Piece]
    sample: Stream[Piece] | None
    size: int
    sizes: list[int]  # How many codes each candidate has.
    base: Chosen = ()

    def scanned(self, coefficients: Floats) -> Scanned:
        return self.pieces.fold(partial(_scanned, self.base, coefficients, self.sizes), _add)

    def alone(self, start: Floats) -> Trials:
        return self._trials(partial(_alone, self.base), start[np.newaxis])

    def trying(self, runs: Sequence[Run], starts: Floats) -> Trials:
        return self._trials(partial(_trying, self.base, runs), starts)

    def with_columns(self, column: int, by_code: Floats, start: Floats) -> Trials:
        return self._trials(partial(_with_columns, self.base, column, by_code), start[np.newaxis])

    def _trials(self, see: Callable[[Piece], Seen], starts: Floats) -> Trials:
        return Trials(self.pieces, self.sample, see, starts)


def _scanned(base: Chosen, coefficients: Floats, sizes: list[int], piece: Piece) -> Scanned:
    block, by_code = piece.under(base), list[Array]()
    rows = tails(coefficients[np.newaxis], block)
    expected = rows.wrong[0] * block.totals
    variances = expected / rows.over_right[0]
    residuals = ((0 if block.rarer is None else block.rarer) - expected) * block.sides
    for narrow, size in zip(piece.codes, sizes, strict=True):
        codes = narrow.astype(np.intp)
        both = np.bincount(codes, residuals, size), block.grouped(variances, codes, size).T
        by_code.append(np.vstack(both))
    return Scanned(sums_at(rows, True, block), np.hstack(by_code))


def _add(first: Scanned, second: Scanned) -> Scanned:
    return Scanned(add_sums(first.sums, second.sums), first.by_code + second.by_code)


def _alone(base: Chosen, piece: Piece) -> Seen:
    block = piece.under(base)
    return lambda _: block


def _with_columns(base: Chosen, column: int, by_code: Floats, piece: Piece) -> Seen:
    block = piece.under(base).extended(by_code.take(piece.codes[column], axis=1))
    return lambda _: block


def _trying(base: Chosen, runs: Sequence[Run], piece: Piece) -> Seen:
    shared = piece.under(base)
    truths = np.concatenate(
        [run.rank.take(piece.codes[run.column]) >= run.cuts[:, np.newaxis] for run in runs],
        dtype=np.float64,
    )
    return lambda fits: _WithOwn.of(shared, truths if len(fits) == len(truths) else truths[fits])


@dataclass(frozen=True, kw_only=True)
class _WithOwn(Block):
    """A block's products, where each of m fits has one last column of 0 and 1 that is its own."""

    shared: Block
    own: Floats  # (m, n)

    @staticmethod
    def of(x: Block, own: Floats) -> "_WithOwn":
        return _WithOwn(x.dense, x.yes, x.no, offset=x.offset, single=x.single, shared=x, own=own)

    @property
    def width(self) -> int:
        return self.shared.width + 1

    def times(self, vectors: Floats) -> Floats:
        product = self.shared.times(vectors[:, :-1])
        product += vectors[:, -1:] * self.own
        return product

    def transposed(self, amounts: Floats) -> Floats:
        return np.column_stack([self.shared.transposed(amounts), np.vecdot(amounts, self.own)])

    def gram(self, weights: Floats) -> Floats:
        full = np.empty((len(weights), self.width, self.width))
        full[:, :-1, :-1] = self.shared.gram(weights)
        full[:, -1] = full[:, :, -1] = self.transposed(weights * self.own)
        return full
