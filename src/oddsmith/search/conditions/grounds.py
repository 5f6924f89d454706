"""The rows under a base model, ready for one more condition to be tried on them.

Where the model is all conditions and categories, one pass makes a table of its patterns by every
candidate's codes, and all else is done on that table. Otherwise each question is a pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.design.packing import Packer
from oddsmith.model.estimate import problem_of
from oddsmith.search.candidates.reading import Candidates, Part
from oddsmith.search.conditions.splits import Chosen, Run, Split
from oddsmith.solvers.basis import Basis
from oddsmith.solvers.likelihood import chances
from oddsmith.sources.stream import Ready, Stream, add_each

_MOST_TABLE_CELLS = 4_000_000


class Ground(ABC):
    """The base model's columns are the terms that stay, then its conditions."""

    blocks: Stream[Block]
    size: int  # The rows of `blocks`.

    @abstractmethod
    def by_code(self, coefficients: Floats) -> list[Floats]:
        """For each candidate, (codes, 1 + k): the residuals' sum, then X' times the variances."""

    @abstractmethod
    def trying(self, runs: Sequence[Run]) -> Callable[[Array], Stream[Block]]:
        """Many fits, each of the base model and one condition, as `supremum` takes them.

        Each row comes twice, with the condition false and true, and a fit counts just one of them.
        """

    @abstractmethod
    def with_columns(self, column: int, by_code: Floats) -> Stream[Block]:
        """With more columns, whose values (j, codes) follow from one candidate's codes."""


@dataclass(frozen=True)
class _Staying:
    """Makes blocks of the terms that stay, less any that are aliased."""

    packer: Packer
    basis: Basis

    def block(self, splits: Sequence[Split], part: Part) -> Block:
        block = self.basis.block(self.packer.block_of(part.rows))
        truths = [split.holds.take(part.codes[split.column]) for split in splits]
        return block.extended(np.array(truths, np.float64)) if truths else block


@dataclass(frozen=True)
class _Table:
    """Observations by pattern and code, with the candidates' codes end to end."""

    splits: Chosen
    staying: Block
    truths: Floats  # (splits, patterns)
    yes: Floats
    no: Floats


class Grounds:
    """Gives the ground of any base model, and keeps the last table for those that it covers."""

    def __init__(self, found: Candidates) -> None:
        problem = problem_of(found.prepared)
        self.start = problem.start
        self._found, self._staying = found, _Staying(found.prepared.packer, problem.basis)
        self._sizes = [each.size for each in found.candidates]
        self._table: _Table | None = None

    def under(self, base: Chosen, within: Chosen) -> Ground:
        """`within` has all of `base`, and whatever the next few bases will have."""
        table = self._table
        if table is None or not set(base) <= set(table.splits):
            table = self._table = self._tabled(within)
        if table is None:
            block_of = partial(self._staying.block, base)
            return _Passes(self._found.parts, block_of, self._sizes, self._found.prepared.size)
        truths = table.truths[[table.splits.index(split) for split in base]]
        return _Tabled(table.staying.extended(truths), table, self._sizes)

    def _tabled(self, splits: Chosen) -> _Table | None:
        design, staying = self._found.prepared.design, self._staying
        shape = [2] * len(splits) + [factor.size for factor in design.factors]
        if (
            design.plan.options.offset is not None
            or not all(factor.discrete for factor in design.factors)
            or prod(shape) * max(sum(self._sizes), design.width) > _MOST_TABLE_CELLS
        ):
            return None
        count = partial(_counted, splits, shape, self._sizes, design.weight_scale)
        no, yes = self._found.parts.fold(count)
        first = slice(self._sizes[0])
        all_yes, all_no = yes[:, first].sum(axis=1), no[:, first].sum(axis=1)
        seen = np.flatnonzero(all_yes + all_no)
        values = np.unravel_index(seen, shape) if shape else ()
        block = staying.packer.block(values[len(splits) :], all_yes[seen], all_no[seen])
        truths = np.array(values[: len(splits)], np.float64).reshape(len(splits), len(seen))
        return _Table(splits, staying.basis.block(block).densified(), truths, yes[seen], no[seen])


def _counted(
    splits: Sequence[Split], shape: list[int], sizes: list[int], weight_scale: float, part: Part
) -> Floats:
    """(2, patterns, codes): the observations without the event, and with it."""
    rows, patterns = part.rows, prod(shape)
    plain = rows.totals is None and rows.weights is None
    pattern = rows.events.astype(np.intp) if plain else np.zeros(len(rows), np.intp)
    truths = [split.holds.take(part.codes[split.column]) for split in splits]
    for values, size in zip((*truths, *rows.values), shape, strict=True):
        pattern *= size
        pattern += values
    amounts = () if plain else rows.weighted(weight_scale)[::-1]
    tables = []
    for codes, size in zip(part.codes, sizes, strict=True):
        key = pattern * size
        key += codes
        if plain:
            sums: Array = np.bincount(key, minlength=2 * patterns * size)
        else:
            sums = np.array([np.bincount(key, each, patterns * size) for each in amounts])
        tables.append(sums.reshape(2, patterns, size))
    return np.concatenate(tables, axis=2, dtype=np.float64)


class _Tabled(Ground):
    def __init__(self, block: Block, table: _Table, sizes: list[int]) -> None:
        self.blocks, self.size = Ready(block), len(block)
        self._block, self._yes, self._no = block, table.yes, table.no
        self._spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    def by_code(self, coefficients: Floats) -> list[Floats]:
        p, q = chances(self._block.log_odds(coefficients[np.newaxis])[0])
        weighted = self._block.dense * p * q
        sums = np.vstack([q @ self._yes - p @ self._no, weighted @ self._yes + weighted @ self._no])
        return [sums.T[span] for span in self._spans]

    def trying(self, runs: Sequence[Run]) -> Callable[[Array], Stream[Block]]:
        both = np.hstack([self._halves(run) for run in runs])
        block = _twice(self._block, np.arange(2 * self.size))
        return lambda fits: Ready(block.counting(*both[:, fits]))

    def _halves(self, run: Run) -> Floats:
        """(yes and no, cuts, twice the patterns): the sums below each cut, then from it on."""
        codes = self._spans[run.column].start + np.argsort(run.rank)
        table = np.array([self._yes[:, codes].T, self._no[:, codes].T])
        below = np.cumsum(table, axis=1)[:, run.cuts - 1]
        above = np.cumsum(table[:, ::-1], axis=1)[:, -1 - run.cuts]
        return np.concatenate([below, above], axis=2)

    def with_columns(self, column: int, by_code: Floats) -> Stream[Block]:
        yes, no = self._yes[:, self._spans[column]], self._no[:, self._spans[column]]
        at = patterns, codes = np.nonzero(yes + no)
        block = self._block.take(patterns).counting(yes[at], no[at])
        return Ready(block.extended(by_code[:, codes]))


class _Passes(Ground):
    def __init__(
        self, parts: Stream[Part], block_of: Callable[[Part], Block], sizes: list[int], size: int
    ) -> None:
        self._pairs = parts.map(lambda part: (block_of(part), part.codes))
        self.blocks, self.size, self._sizes = self._pairs.map(lambda pair: pair[0]), size, sizes

    def by_code(self, coefficients: Floats) -> list[Floats]:
        return list(self._pairs.fold(partial(_by_code, coefficients, self._sizes), add_each))

    def trying(self, runs: Sequence[Run]) -> Callable[[Array], Stream[Block]]:
        halved = self._pairs.map(partial(_halved, runs))
        return lambda fits: halved.map(lambda each: each.counting(each.yes[fits], each.no[fits]))

    def with_columns(self, column: int, by_code: Floats) -> Stream[Block]:
        return self._pairs.map(lambda pair: pair[0].extended(by_code.take(pair[1][column], axis=1)))


_Pair = tuple[Block, tuple[Array, ...]]


def _by_code(coefficients: Floats, sizes: list[int], pair: _Pair) -> list[Floats]:
    block = pair[0]
    sums: list[Array] = []
    p, q = chances(block.log_odds(coefficients[np.newaxis])[0])
    residuals, variances = block.yes * q - block.no * p, block.totals * p * q
    for narrow, size in zip(pair[1], sizes, strict=True):
        codes = narrow.astype(np.intp)
        both = np.bincount(codes, residuals, size), block.grouped(variances, codes, size)
        sums.append(np.column_stack(both))
    return sums


def _halved(runs: Sequence[Run], pair: _Pair) -> Block:
    block, codes = pair
    truths = np.vstack(
        [run.rank.take(codes[run.column]) >= run.cuts[:, np.newaxis] for run in runs]
    )
    counted = np.hstack([~truths, truths])
    needed = np.flatnonzero(counted.any(axis=0))
    twice, counted = _twice(block, needed), counted[:, needed]
    return twice.counting(twice.yes * counted, twice.no * counted)


def _twice(block: Block, needed: Array) -> Block:
    """Those `needed` of the rows with a last column of 0, then the rows with 1."""
    second = needed >= len(block)
    return block.take(needed - len(block) * second).extended(second[np.newaxis].astype(np.float64))
