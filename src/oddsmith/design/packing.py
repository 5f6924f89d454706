"""Factor values to blocks of the design matrix, small enough to stay in cache."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import product, takewhile
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block, Coded
from oddsmith.design.design import Design, Role, Term
from oddsmith.design.gram import RUN, aligned
from oddsmith.design.rows import Rows
from oddsmith.design.splines import spline_columns
from oddsmith.sources.stream import Ready, Slices, Stream

_MOST_DUMMIES = 4  # Up to here, columns of 0 and 1 are faster than codes.
_DENSE_BLOCK = 510_000, 40_000  # The most cells and rows that stay in cache.
_CODED_BLOCK = 700_000, 75_000  # Larger, since each block pays for many small steps and tables.
_STRETCH = 1.3  # Rows that are so few more than a block are sooner done as one than as two.
_MOST_KEPT = 6  # Up to this many blocks are packed once for all passes.
_SMALL_WORK = 20_000_000  # Rows x columns^2 below which plain dense products are fastest.

_Part = tuple[int, int]  # A factor, and a level or a spline's piece of it.


class _Dense(NamedTuple):
    """One column: the product of `numbers`, in the rows that have all of `levels`."""

    numbers: tuple[_Part, ...]
    levels: tuple[_Part, ...] = ()


class _Sparse(NamedTuple):
    """Many columns as codes. A row's code is the sum of its levels' shares, and at most `size`."""

    numbers: tuple[_Part, ...]
    shares: tuple[tuple[int, Array], ...]
    size: int


class Packer:
    """Knows where each coefficient's column comes from."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._dense = [_Dense(())] if design.intercept else []
        self._sparse: list[_Sparse] = []
        dense_columns, sparse_columns = [0] * len(self._dense), []
        for term in design.terms:
            for columns, piece in _pieces(design, term):
                if isinstance(piece, _Dense):
                    self._dense.append(piece)
                    dense_columns += columns
                else:
                    self._sparse.append(piece)
                    # The last code is for rows at a reference level, and belongs to no column.
                    sparse_columns += [*columns, design.width]
        stored = dense_columns + sparse_columns
        in_place = not self._sparse and stored == list(range(design.width))
        self._order = None if in_place else np.argsort(stored)[: design.width]
        self._knots = {at: each.knots for at, each in enumerate(design.factors) if each.knots}
        # The factors of the first run of columns that are just numbers.
        plain = takewhile(
            lambda each: (
                len(each.numbers) == 1 and not each.levels and each.numbers[0][0] not in self._knots
            ),
            self._dense[design.intercept :],
        )
        self._plain = [each.numbers[0][0] for each in plain]
        self.dense_width = max(len(self._dense), 1)
        cells, most = _CODED_BLOCK if self._sparse else _DENSE_BLOCK
        self._rows_in_block = min(max(cells // self.dense_width, 1024), most)

    def block(
        self,
        values: Sequence[Array],
        yes: Floats,
        no: Floats,
        offset: Floats | None = None,
        single: bool = False,
    ) -> Block:
        """`values` has each factor's; a category's are positions among its levels."""
        dense, coded = self._columns(values, slice(None), len(yes), None)
        return Block(dense, yes, no, offset, coded, self._order, single)

    def _columns(
        self, values: Sequence[Array], cut: slice, rows: int, grid: Array | None
    ) -> tuple[Floats, tuple[Coded, ...]]:
        """The columns of the rows in `cut`. `grid` has the first plain factors as one array."""
        splines = {at: spline_columns(values[at][cut], knots) for at, knots in self._knots.items()}

        def numbers(parts: tuple[_Part, ...]) -> list[Array]:
            return [splines[at][piece] if at in splines else values[at][cut] for at, piece in parts]

        row_major = grid is not None and grid.strides[0] < grid.strides[1]
        width = len(self._dense)
        dense = aligned(rows, width).T if row_major else aligned(width, rows)
        first = int(self.design.intercept)
        rest = first + len(self._plain if grid is None else grid)
        dense[:first] = 1.0
        if grid is not None:
            dense[first:rest] = grid[:, cut]
        elif self._plain:
            np.concatenate([values[at][cut] for at in self._plain], out=dense[first:rest].ravel())
        for row, column in zip(dense[rest:], self._dense[rest:], strict=True):
            arrays = numbers(column.numbers)
            arrays += [values[at][cut] == level for at, level in column.levels]
            row[:] = arrays[0]
            for array in arrays[1:]:
                row *= array
        coded = []
        for piece in self._sparse:
            codes = reduce(np.add, (shares.take(values[at][cut]) for at, shares in piece.shares))
            if len(piece.shares) > 1:
                np.minimum(codes, piece.size, out=codes)
            scales = [each.astype(np.float64, copy=False) for each in numbers(piece.numbers)]
            coded.append(
                Coded(codes, piece.size + 1, reduce(np.multiply, scales) if scales else None)
            )
        return dense, tuple(coded)

    def block_of(self, rows: Rows) -> Block:
        """`rows` must be recoded."""
        yes, no = rows.weighted(self.design.weight_scale)
        return self.block(rows.values, yes, no, rows.offset, rows.single)

    def cuts(self, rows: int) -> list[slice]:
        """Nearly equal runs of rows, each a block's worth."""
        if rows <= _STRETCH * self._rows_in_block:
            return [slice(0, max(rows, 1))]
        size = -(-rows // -(-rows // self._rows_in_block))
        size += -size % RUN
        return [slice(start, start + size) for start in range(0, rows, size)]

    def cut(self, rows: Stream[Rows]) -> Stream[Rows]:
        """The rows in parts of a block's worth."""
        if not isinstance(rows, Ready):
            return rows.flat_map(self._each_cut)
        cuts = self.cuts(len(rows.part))
        return rows if len(cuts) == 1 else Slices([partial(rows.part.take, cut) for cut in cuts], 0)

    def blocks(self, rows: Stream[Rows]) -> Stream[Block]:
        """`rows` must be recoded."""
        if not isinstance(rows, Ready):
            return rows.flat_map(self.each_block)
        whole, cuts = rows.part, self.cuts(len(rows.part))
        if len(cuts) == 1:
            block = self.block_of(whole)
            return Ready(block.densified() if len(block) * block.width**2 <= _SMALL_WORK else block)

        def packed(at: int) -> Block:
            return self.block_of(whole.take(cuts[at]))

        make = cache(packed) if len(cuts) <= _MOST_KEPT else packed
        return Slices([partial(make, at) for at in range(len(cuts))], 0)

    def each_block(self, rows: Rows) -> Iterator[Block]:
        grid = _as_grid([rows.values[at] for at in self._plain])
        yes, no = rows.weighted(self.design.weight_scale)

        # Nothing here outlives its block, so that the next one reuses memory that is in cache.
        def block(cut: slice) -> Block:
            dense, coded = self._columns(rows.values, cut, len(yes[cut]), grid)
            offset = None if rows.offset is None else rows.offset[cut]
            return Block(dense, yes[cut], no[cut], offset, coded, self._order, rows.single)

        return map(block, self.cuts(len(rows)))

    def _each_cut(self, rows: Rows) -> Iterator[Rows]:
        return map(rows.take, self.cuts(len(rows)))


def _as_grid(columns: list[Array]) -> Array | None:
    """The first columns as one view, where they lie evenly in memory as an array's or a frame's do.

    One copy of that is faster than one for each column, above all from a row-major array.
    """
    if len(columns) < 4:
        return None
    first, start = columns[0], columns[0].ctypes.data
    spacing, layout, count = columns[1].ctypes.data - start, (first.dtype, first.strides), 0
    for each in columns:
        if (each.dtype, each.strides) != layout or each.ctypes.data != start + count * spacing:
            break
        count += 1
    if 2 * count <= len(columns):
        return None
    return as_strided(first, (count, len(first)), (spacing, *first.strides), writeable=False)


def recoded(design: Design, rows: Rows) -> Rows:
    """The rows with each category's values as positions among the design's levels."""
    stale = [
        labels not in (None, factor.levels)
        for factor, labels in zip(design.factors, rows.labels, strict=True)
    ]
    if not any(stale):
        return rows
    values = (
        factor.positions(labels or ()).take(codes) if changed else codes
        for factor, labels, codes, changed in zip(
            design.factors, rows.labels, rows.values, stale, strict=True
        )
    )
    return replace(
        rows, values=tuple(values), labels=tuple(each.levels or None for each in design.factors)
    )


def _pieces(design: Design, term: Term) -> Iterator[tuple[list[int], _Dense | _Sparse]]:
    """The term's columns, dense one by one or coded together, with their coefficients' places."""
    if len(term.columns) == len(term.factors) == 1 and not design.factors[term.factors[0]].levels:
        yield [term.columns.start], _Dense(((term.factors[0], 1),))
        return
    strides = [prod(map(len, term.parts[:at])) for at in range(len(term.factors))]
    choices: dict[bool, list[list[tuple[_Part, int]]]] = {True: [], False: []}
    for factor, parts, stride in zip(term.factors, term.parts, strides, strict=True):
        options = [((factor, part), at * stride) for at, part in enumerate(parts)]
        choices[design.factors[factor].role is Role.CATEGORY].append(options)
    cells = list(product(*choices[True]))
    for chosen in product(*choices[False]):
        numbers = tuple(part for part, _ in chosen)
        first = term.columns.start + sum(step for _, step in chosen)
        columns = [first + sum(step for _, step in cell) for cell in cells]
        if len(cells) <= _MOST_DUMMIES:
            for column, cell in zip(columns, cells, strict=True):
                yield [column], _Dense(numbers, tuple(part for part, _ in cell))
            continue
        shares, stride = [], len(cells)
        for options in choices[True]:
            stride //= len(options)
            factor = options[0][0][0]
            share = np.full(design.factors[factor].size, len(cells), np.intp)
            share[[level for (_, level), _ in options]] = np.arange(len(options)) * stride
            shares.append((factor, share))
        yield columns, _Sparse(numbers, tuple(shares), len(cells))
