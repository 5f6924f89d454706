"""Some rows of the design matrix X, behind the few products that every solver needs.

Each product takes m vectors at once, as the rows of a matrix, so that many small fits can run as
one. Shapes: n rows, k columns.

Sums over rows use `np.dot`, for `@` keeps the interpreter lock when its result is small.
"""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, combinations, pairwise
from typing import Any, Self

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.lazy import lazy

_MANY_ROWS = 16_000  # From here, a sparse product is faster than `bincount`.
_MAX_PAIR_CELLS = 4_000_000

# The products; the two columns of each; and where the product of any two columns stands.
_Pairs = tuple[Floats, tuple[Array, Array], Array]


@dataclass(frozen=True)
class IndicatorColumns:
    """`size` indicator columns, stored as each row's code. They are multiplied by any `scale`."""

    codes: Array
    size: int
    scale: Array | None = None
    brief: bool = False  # Whether the job is too small to be worth importing SciPy for.

    def scaled(self, amounts: Floats) -> Floats:
        return amounts if self.scale is None else amounts * self.scale

    def sums(self, amounts: Floats) -> Array:
        """The sum for each code of each row of `amounts`: (m, n) to (m, size)."""
        if self.brief or len(self.codes) < _MANY_ROWS:
            return np.array([np.bincount(self.codes, x, self.size) for x in self.scaled(amounts)])
        return np.asarray(self._sparse @ amounts.T).T

    @lazy
    def _sparse(self) -> Any:
        """Unlike `bincount`, its products let other threads run."""
        from scipy.sparse import csc_array

        ones, starts = _ones_and_starts(len(self.codes))
        entries = (ones if self.scale is None else self.scale, self.codes, starts)
        return csc_array(entries, shape=(self.size, len(ones)))


@lru_cache(maxsize=4)
def _ones_and_starts(rows: int) -> tuple[Floats, Array]:
    return np.ones(rows), np.arange(rows + 1)


@dataclass(frozen=True)
class DesignMatrix:
    """X is the `order` columns of `dense` (one column to a row) and `coded`, side by side.

    It holds no response. Each family extends it with its own, and then overrides `totals` and
    `take`.
    """

    dense: Floats
    _: KW_ONLY
    offset: Floats | None = None
    coded: tuple[IndicatorColumns, ...] = ()
    order: Array | None = None  # None for just the dense columns, as they stand.
    _cache: dict[str, _Pairs] = field(default_factory=dict, repr=False)  # Of the columns alone.

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    @property
    def n_columns(self) -> int:
        return len(self.dense if self.order is None else self.order)

    @lazy
    def totals(self) -> Floats:
        """Each row's case weight."""
        return np.ones(len(self))

    def shared_fields(self) -> dict[str, Any]:
        """The keyword arguments that give a subclass these same columns."""
        return {name: getattr(self, name) for name in ("offset", "coded", "order", "_cache")}

    def log_odds(self, coefficients: Floats) -> Floats:
        """The linear predictor, X b + offset: (m, k) to (m, n)."""
        product = self.matvec(coefficients)
        return product if self.offset is None else product + self.offset

    def matvec(self, vectors: Floats) -> Floats:
        """X b: (m, k) to (m, n)."""
        if self.order is None:
            return vectors @ self.dense
        full = np.zeros((len(vectors), self._stored))
        full[:, self.order] = vectors
        product = full[:, : len(self.dense)] @ self.dense
        for part, at in self._spans:
            product += part.scaled(full[:, at].take(part.codes, axis=1))
        return product

    def rmatvec(self, amounts: Floats) -> Floats:
        """X' a: (m, n) to (m, k)."""
        product: Floats = np.dot(amounts, self.dense.T)
        if self.order is None:
            return product
        coded = (part.sums(amounts) for part in self.coded)
        return np.concatenate([product, *coded], axis=1)[:, self.order]

    def gram(self, weights: Floats) -> Floats:
        """X' diag(w) X: (m, n) to (m, k, k)."""
        if len(weights) == 1:
            return self.weighted_gram(weights[0])[np.newaxis]
        if self._pairs is None:
            return np.array([self.weighted_gram(each) for each in weights])
        products, _, position = self._pairs
        return (weights @ products.T).take(position, axis=1)

    def counted_gram(self) -> Floats:
        """X' diag(totals) X: (k, k)."""
        return self.weighted_gram(self.totals)

    def quadratic_forms(self, matrices: Floats) -> Floats:
        """Each row's x' A x for symmetric A: (m, k, k) to (m, n)."""
        if len(matrices) == 1 or self._pairs is None:
            return np.array([self._one_quadratic(each) for each in matrices])
        products, (first, second), _ = self._pairs
        return np.asarray((matrices[:, first, second] * np.where(first == second, 1, 2)) @ products)

    def group_sums(self, amounts: Floats, groups: Array, count: int) -> Floats:
        """X' a within each group of rows: (n,) to (count, k)."""
        sums = [np.bincount(groups, column * amounts, count)[np.newaxis] for column in self.dense]
        for part in self.coded:
            both = IndicatorColumns(part.codes * count + groups, part.size * count, part.scale)
            sums.append(both.sums(amounts[np.newaxis]).reshape(part.size, count))
        stored = np.concatenate(sums, dtype=np.float64)
        return (stored if self.order is None else stored[self.order]).T

    def to_dense(self) -> Floats:
        """X in full, (n, k)."""
        if self.order is None:
            return self.dense.T
        full = np.zeros((self._stored, len(self)))
        full[: len(self.dense)] = self.dense
        for part, at in self._spans:
            full[at.start + part.codes, np.arange(len(self))] = (
                1 if part.scale is None else part.scale
            )
        return full[self.order].T

    def densified(self) -> Self:
        if self.order is None:
            return self
        return self._with(np.ascontiguousarray(self.to_dense().T), (), None)

    def select(self, columns: Array) -> Self:
        """Only these columns, in this order."""
        if self.order is None:
            return self._with(self.dense[columns], (), None)
        return self._with(self.dense, self.coded, self.order[columns])

    def extended(self, columns: Floats) -> Self:
        """With more columns, (m, n), after those that it has."""
        dense, before = np.concatenate([self.dense, columns]), len(self.dense)
        if self.order is None:
            return self._with(dense, (), None)
        moved = self.order + len(columns) * (self.order >= before)
        return self._with(dense, self.coded, np.append(moved, np.arange(before, len(dense))))

    def with_category(self, codes: Array, size: int) -> Self:
        """With a column of 0 and 1 for each code, after those that it has."""
        order = np.arange(len(self.dense)) if self.order is None else self.order
        order = np.append(order, self._stored + np.arange(size))
        return self._with(self.dense, (*self.coded, IndicatorColumns(codes, size)), order)

    def take(self, rows: Array | slice) -> Self:
        coded = tuple(
            IndicatorColumns(
                part.codes[rows], part.size, None if part.scale is None else part.scale[rows]
            )
            for part in self.coded
        )
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, dense=self.dense[:, rows], offset=offset, coded=coded, _cache={})

    def _with(
        self, dense: Floats, coded: tuple[IndicatorColumns, ...], order: Array | None
    ) -> Self:
        return replace(self, dense=dense, coded=coded, order=order, _cache={})

    @lazy
    def _spans(self) -> list[tuple[IndicatorColumns, slice]]:
        edges = accumulate((part.size for part in self.coded), initial=len(self.dense))
        return [(part, slice(*at)) for part, at in zip(self.coded, pairwise(edges), strict=True)]

    @property
    def _stored(self) -> int:
        return len(self.dense) + sum(part.size for part in self.coded)

    @property
    def _pairs(self) -> _Pairs | None:
        """The product of each pair of columns, so that one product gives many Gram matrices."""
        width = self.n_columns
        if self.order is not None or width * width * len(self) > 2 * _MAX_PAIR_CELLS:
            return None
        if not self._cache:
            first, second = np.triu_indices(width)
            position = np.empty((width, width), np.intp)
            position[first, second] = position[second, first] = np.arange(len(first))
            products = np.concatenate([self.dense[at] * self.dense[at:] for at in range(width)])
            self._cache["pairs"] = products, (first, second), position
        return self._cache["pairs"]

    def weighted_gram(self, weights: Floats | None) -> Floats:
        """X' diag(w) X for one vector of weights, or None for all 1: (k, k)."""
        inner = _dense_gram(self.dense, weights)
        if self.order is None:
            return inner
        weights = np.ones(len(self)) if weights is None else weights
        full = np.zeros((self._stored, self._stored))
        full[: len(inner), : len(inner)] = inner
        if self.coded:
            weighted = np.multiply(self.dense, weights, order="F")
        for part, at in self._spans:
            full[: len(inner), at] = part.sums(weighted)
            full[at, : len(inner)] = full[: len(inner), at].T
            np.fill_diagonal(full[at, at], part.sums(part.scaled(weights)[np.newaxis]))
        for (one, rows), (other, columns) in combinations(self._spans, 2):
            codes = one.codes * other.size + other.codes
            both = IndicatorColumns(codes, one.size * other.size, other.scale, one.brief)
            table = both.sums(one.scaled(weights)[np.newaxis]).reshape(one.size, other.size)
            full[rows, columns], full[columns, rows] = table, table.T
        return full.take(self.order, axis=0).take(self.order, axis=1)

    def split_gram(self, weights: Floats, is_level: Mask) -> tuple[Floats, Floats, Floats]:
        """X' diag(w) X in blocks, where `is_level` marks the columns of one `IndicatorColumns`.

        They are the other columns by themselves, the levels by those, and the levels' diagonal.
        """
        assert self.order is not None
        levels, others = self.order[is_level], self.order[~is_level]
        part, at = next(each for each in self._spans if levels[0] < each[1].stop)
        coded = tuple(each for each in self.coded if each is not part)
        rest = self._with(self.dense, coded, others - part.size * (others >= at.stop))
        scaled, codes = part.scaled(weights), levels - at.start
        border = rest.group_sums(scaled, part.codes, part.size)[codes]
        return rest.weighted_gram(weights), border, part.sums(scaled[np.newaxis])[0, codes]

    def _one_quadratic(self, matrix: Floats) -> Floats:
        full, width = matrix, len(self.dense)
        if self.order is not None:
            full = np.zeros((self._stored, self._stored))
            full[np.ix_(self.order, self.order)] = matrix
        halfway = full[:width, :width] @ self.dense
        for part, at in self._spans:
            halfway += part.scaled((2 * full[:width, at]).take(part.codes, axis=1))
        total: Floats = np.einsum("kn,kn->n", halfway, self.dense)
        for part, at in self._spans:
            total += part.scaled(part.scaled(full.diagonal()[at].take(part.codes)))
        for (one, rows), (other, columns) in combinations(self._spans, 2):
            table = 2 * full[rows, columns]
            total += one.scaled(other.scaled(table.take(one.codes * other.size + other.codes)))
        return total


def _dense_gram(columns: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        left = right = columns
    elif weights.min(initial=0) < 0:
        left, right = columns * weights, columns
    else:  # BLAS computes only half of a product with its own transpose.
        left = right = columns * np.sqrt(weights)
    gram: Floats = np.dot(left, right.T)
    return gram
