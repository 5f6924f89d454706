"""Factor values to blocks of the design matrix, small enough to stay in cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import product, takewhile
from math import ceil, prod
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design, Role, Term
from oddsmith.design.learning.splines import spline_columns
from oddsmith.design.matrix import DesignMatrix, IndicatorColumns
from oddsmith.design.model_frame import Rows

_MAX_DUMMIES = 4  # Up to here, columns of 0 and 1 are faster than codes.
_DENSE_BLOCK = 510_000, 40_000  # The most cells and rows that stay in cache.
_CODED_BLOCK = 700_000, 75_000  # Larger, since each block pays for many small steps and tables.
_WIDE_BLOCK = 2_000_000, 4_096  # With many columns, longer runs outweigh the cache.
_MIN_COLUMNS_AS_ONE = 4
_MAX_KEPT = 6  # Up to this many blocks are built once for all passes.
_SMALL_WORK = 20_000_000  # Rows x columns^2 below which plain dense products are fastest.

B = TypeVar("B", bound=DesignMatrix)
# Puts a response beside the matrix, given its rows and the scale of their sampling weights.
WithResponse = Callable[[DesignMatrix, Rows, float], B]

_Part = tuple[int, int]  # A factor, and a level or a spline's piece of it.


class _DenseColumn(NamedTuple):
    """One column: the product of `numbers`, in the rows that have all of `levels`."""

    numbers: tuple[_Part, ...]
    levels: tuple[_Part, ...] = ()


class _CodedColumns(NamedTuple):
    """Many columns as codes. A row's code is the sum of its levels' `shares`, capped at `size`."""

    numbers: tuple[_Part, ...]
    shares: tuple[tuple[int, Array], ...]
    size: int


class DesignMatrixBuilder:
    """Builds a design's matrix from its factors' values, with wide categories kept as codes."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._dense = [_DenseColumn(())] if design.intercept else []
        self._sparse: list[_CodedColumns] = []
        self._widest: list[int] = []
        dense_columns, sparse_columns = [0] * len(self._dense), []
        for term in design.terms:
            for columns, piece in _pieces(design, term):
                if isinstance(piece, _DenseColumn):
                    self._dense.append(piece)
                    dense_columns += columns
                else:
                    self._sparse.append(piece)
                    self._widest = max(self._widest, columns, key=len)
                    # The last code is for rows at a reference level, and belongs to no column.
                    sparse_columns += [*columns, design.n_columns]
        stored = dense_columns + sparse_columns
        in_place = not self._sparse and stored == list(range(design.n_columns))
        self._order = None if in_place else np.argsort(stored)[: design.n_columns]
        self._knots = {at: each.knots for at, each in enumerate(design.factors) if each.knots}
        unchanged = takewhile(self._is_plain_number, self._dense[design.intercept :])
        self._leading_factors = [column.numbers[0][0] for column in unchanged]
        self.n_dense_columns = max(len(self._dense), 1)
        cells, most = _CODED_BLOCK if self._sparse else _DENSE_BLOCK
        wide_cells, wide_rows = _WIDE_BLOCK
        least = max(min(wide_cells // self.n_dense_columns, wide_rows), 1024)
        self._rows_in_block = min(max(cells // self.n_dense_columns, least), most)

    def _is_plain_number(self, column: _DenseColumn) -> bool:
        numbers, levels = column
        return len(numbers) == 1 and not levels and numbers[0][0] not in self._knots

    def widest_category(self) -> Mask:
        """The columns of the largest set that is kept as codes, if there is one."""
        return np.isin(np.arange(self.design.n_columns), self._widest)

    def matrix(
        self,
        values: Sequence[Array],
        rows: int,
        offset: Floats | None = None,
        leading: Array | None = None,
    ) -> DesignMatrix:
        """`values` has each factor's; a category's are positions among its levels.

        `leading` may repeat, as one array, the columns that come first after the intercept.
        """
        splines = {at: spline_columns(values[at], knots) for at, knots in self._knots.items()}

        def numbers(parts: tuple[_Part, ...]) -> list[Array]:
            return [splines[at][piece] if at in splines else values[at] for at, piece in parts]

        by_rows = leading is not None and leading.strides[0] < leading.strides[1]
        dense, done = np.empty((len(self._dense), rows), order="F" if by_rows else "C"), 0
        if leading is not None:
            first = int(self.design.intercept)
            done = first + len(leading)
            dense[:first], dense[first:done] = 1.0, leading
        for row, column in zip(dense[done:], self._dense[done:], strict=True):
            arrays = numbers(column.numbers) + [values[at] == level for at, level in column.levels]
            row[:] = arrays[0] if arrays else 1.0
            for array in arrays[1:]:
                row *= array
        coded = []
        for piece in self._sparse:
            codes = reduce(np.add, (shares.take(values[at]) for at, shares in piece.shares))
            if len(piece.shares) > 1:
                np.minimum(codes, piece.size, out=codes)
            scales = [each.astype(np.float64, copy=False) for each in numbers(piece.numbers)]
            coded.append(
                IndicatorColumns(
                    codes, piece.size + 1, reduce(np.multiply, scales) if scales else None
                )
            )
        return DesignMatrix(dense, offset=offset, coded=tuple(coded), order=self._order)

    def matrix_of(self, rows: Rows) -> DesignMatrix:
        """The design matrix of rows from `recode_rows`."""
        return self.matrix(rows.values, len(rows), rows.offset)

    def from_values(
        self, values: Sequence[Array], yes: Floats, no: Floats, offset: Floats | None = None
    ) -> BinomialBlock:
        return BinomialBlock.from_matrix(self.matrix(values, yes.shape[-1], offset), yes, no)

    def from_rows(self, rows: Rows) -> BinomialBlock:
        return self.build_block(BinomialBlock.from_rows, rows)

    def build_block(self, with_response: WithResponse[B], rows: Rows) -> B:
        return with_response(self.matrix_of(rows), rows, self.design.weight_scale)

    def block_slices(self, rows: int) -> list[slice]:
        """Nearly equal runs of rows, each a block's worth."""
        if rows <= self._rows_in_block:
            return [slice(0, max(rows, 1))]
        size = ceil(rows / ceil(rows / self._rows_in_block))
        return [slice(start, start + size) for start in range(0, rows, size)]

    def split_rows(self, rows: Stream[Rows]) -> Stream[Rows]:
        """The rows in parts of a block's worth."""
        if not isinstance(rows, SingleChunk):
            return rows.flat_map(self._each_cut)
        cuts = self.block_slices(len(rows.part))
        return (
            rows
            if len(cuts) == 1
            else InMemoryStream([partial(rows.part.take, cut) for cut in cuts], 0)
        )

    def blocks(self, rows: Stream[Rows], with_response: WithResponse[B]) -> Stream[B]:
        """The design matrix of rows from `recode_rows`, in blocks with their response."""
        pack = partial(self.build_block, with_response)
        if not isinstance(rows, SingleChunk):
            return rows.flat_map(partial(self._each_block, with_response))
        whole, cuts = rows.part, self.block_slices(len(rows.part))
        if len(cuts) == 1:
            block = pack(whole)
            return SingleChunk(
                block.densified() if len(block) * block.n_columns**2 <= _SMALL_WORK else block
            )

        def packed(at: int) -> B:
            return pack(whole.take(cuts[at]))

        make = cache(packed) if len(cuts) <= _MAX_KEPT else packed
        return InMemoryStream([partial(make, at) for at in range(len(cuts))], 0)

    def _each_block(self, with_response: WithResponse[B], rows: Rows) -> Iterator[B]:
        leading = _as_one_array([rows.values[at] for at in self._leading_factors])

        def block(cut: slice) -> B:
            part, own = rows.take(cut), None if leading is None else leading[:, cut]
            matrix = self.matrix(part.values, len(part), part.offset, own)
            return with_response(matrix, part, self.design.weight_scale)

        return map(block, self.block_slices(len(rows)))

    def _each_cut(self, rows: Rows) -> Iterator[Rows]:
        return map(rows.take, self.block_slices(len(rows)))


def _as_one_array(columns: Sequence[Array]) -> Array | None:
    """A view of the first columns, if most lie evenly in memory, as a frame's or an array's do.

    One copy of it is faster than one for each column, above all from an array stored by rows.
    """
    if len(columns) < _MIN_COLUMNS_AS_ONE:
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


def recode_rows(design: Design, rows: Rows) -> Rows:
    """The rows with each category's values as positions among the design's levels; -1 if unseen."""
    if (outcome := design.response) and rows.response_labels != outcome.levels:
        codes = outcome.level_indices(rows.response_labels or ()).take(rows.response)
        rows = replace(rows, response=codes, response_labels=outcome.levels)
    stale = [
        labels not in (None, factor.levels)
        for factor, labels in zip(design.factors, rows.labels, strict=True)
    ]
    if not any(stale):
        return rows
    values = (
        factor.level_indices(labels or ()).take(codes) if changed else codes
        for factor, labels, codes, changed in zip(
            design.factors, rows.labels, rows.values, stale, strict=True
        )
    )
    return replace(
        rows, values=tuple(values), labels=tuple(each.levels or None for each in design.factors)
    )


def _pieces(design: Design, term: Term) -> Iterator[tuple[list[int], _DenseColumn | _CodedColumns]]:
    """The term's columns, dense one by one or coded together, with their positions."""
    if len(term.columns) == len(term.factors) == 1 and not design.factors[term.factors[0]].levels:
        yield [term.columns.start], _DenseColumn(((term.factors[0], 1),))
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
        if len(cells) <= _MAX_DUMMIES:
            for column, cell in zip(columns, cells, strict=True):
                yield [column], _DenseColumn(numbers, tuple(part for part, _ in cell))
            continue
        shares, stride = [], len(cells)
        for options in choices[True]:
            stride //= len(options)
            factor = options[0][0][0]
            share = np.full(design.factors[factor].n_levels, len(cells), np.intp)
            share[[level for (_, level), _ in options]] = np.arange(len(options)) * stride
            shares.append((factor, share))
        yield columns, _CodedColumns(numbers, tuple(shares), len(cells))
