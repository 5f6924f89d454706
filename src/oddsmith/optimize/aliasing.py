"""Independent, well-conditioned columns to fit on, and the aliased columns that are left over.

A column that nearly repeats earlier ones, such as a timestamp beside the intercept, is replaced by
what is left of it after regressing on them. If only rounding error is left, it is aliased.
Repeating this gives the accuracy of a QR factorisation from sums alone.
"""

from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream
from oddsmith.design.matrix import DesignMatrix

B = TypeVar("B", bound=DesignMatrix)

# The least share of a column's square that earlier columns must leave unexplained.
COLLINEARITY_TOLERANCE = 1e-6
_ROUNDING = 1e-12
_PANEL = 128


@dataclass(frozen=True)
class Aliases:
    """X times each row of `null_vectors` is 0, to within `tolerances`; each has a 1 at its own
    column.
    """

    columns: Array
    null_vectors: Floats
    tolerances: Floats

    @staticmethod
    def none(width: int) -> "Aliases":
        return Aliases(np.empty(0, np.intp), np.empty((0, width)), np.empty(0))


@dataclass(frozen=True)
class Basis:
    """The `kept` columns, of which those at `replaced` are replaced by X times a row of
    `combinations`.
    """

    kept: Array
    replaced: Array
    combinations: Floats
    aliases: Aliases

    @staticmethod
    def identity(width: int) -> "Basis":
        nothing = Aliases.none(width)
        return Basis(np.arange(width), nothing.columns, nothing.null_vectors, nothing)

    @property
    def n_original_columns(self) -> int:
        return int(self.combinations.shape[1])

    @property
    def is_identity(self) -> bool:
        return len(self.kept) == self.n_original_columns and not len(self.replaced)

    def transform(self, block: B) -> B:
        if self.is_identity:
            return block
        if len(self.replaced):
            block = block.extended(block.matvec(self.combinations))
        return block.select(self._columns)

    def transform_stream(self, blocks: Stream[B]) -> Stream[B]:
        return blocks if self.is_identity else blocks.map(self.transform)

    def to_original(self, coefficients: Floats) -> Floats:
        """Coefficients of these columns, in the last axis, as those of X; 0 where aliased."""
        if self.is_identity:
            return coefficients
        full = np.zeros((*coefficients.shape[:-1], self.n_original_columns + len(self.replaced)))
        full[..., self._columns] = coefficients
        return (
            full[..., : self.n_original_columns]
            + full[..., self.n_original_columns :] @ self.combinations
        )

    def from_original(self, coefficients: Floats) -> Floats:
        """The reverse of `to_original`, for (m, k) coefficients that are 0 where aliased."""
        kept = coefficients[:, self.kept]
        if not len(self.replaced):
            return kept
        return np.asarray(np.linalg.solve(self.contrasts(self.kept), kept.T).T, np.float64)

    def covariance(self, inverse: Floats) -> Floats:
        cov = self.to_original(self.to_original(inverse).T)
        # Exact symmetry, so that half of it in a model file is all of it.
        return (cov + cov.T) / 2

    def covariance_root(self, inverse: Floats) -> Floats | None:
        """R with R'R the covariance in X's columns, if any were too alike to use as they are."""
        if not len(self.replaced):
            return None
        scales = np.sqrt(np.maximum(inverse.diagonal(), 1e-300))
        sizes, directions = np.linalg.eigh(inverse / np.outer(scales, scales))
        return self.to_original((directions * np.sqrt(np.maximum(sizes, 0))).T * scales)

    def contrasts(self, columns: Array) -> Floats:
        """For each column of X, the vector whose product with the coefficients gives its own."""
        contrasts = (columns[:, np.newaxis] == self.kept).astype(np.float64)
        contrasts[:, np.searchsorted(self.kept, self.replaced)] = self.combinations[:, columns].T
        return np.asarray(contrasts)

    @lazy
    def _columns(self) -> Array:
        columns = self.kept.copy()
        columns[np.searchsorted(self.kept, self.replaced)] = self.n_original_columns + np.arange(
            len(self.replaced)
        )
        return columns


def find_basis(
    blocks: Stream[B], width: int, start: Basis | None = None, sound: float = COLLINEARITY_TOLERANCE
) -> Basis:
    """Earlier columns win over later ones. Rows that count for nothing are ignored."""
    basis = start or Basis.identity(width)
    sizes = (
        None
        if start is None
        else np.sqrt(blocks.fold(partial(_gram, Basis.identity(width)), _add)[0].diagonal())
    )
    while len(basis.kept):
        gram, rows = blocks.fold(partial(_gram, basis), _add)
        if not np.isfinite(gram).all():
            raise OddsmithError("A term's values are too large to square. Rescale its columns.")
        norms = np.sqrt(gram.diagonal())
        sizes = norms if sizes is None else sizes
        scales = 1 / np.where(norms > 0, norms, 1)
        gram *= scales
        gram *= scales[:, np.newaxis]
        # What is left of a column may be nothing but rounding error, which no other column gives.
        least, mixed = np.full(len(gram), sound), np.searchsorted(basis.kept, basis.replaced)
        noise = _ROUNDING / 2 * (np.abs(basis.combinations) @ sizes) * scales[mixed]
        least[mixed] = np.maximum(noise**2, sound)
        suspects, left, regressions = _nearly_dependent_columns(gram, least)
        if not len(suspects):
            break
        remainders = -regressions * scales * np.where(norms > 0, norms, 1)[suspects, np.newaxis]
        remainders[np.arange(len(suspects)), suspects] = 1
        remainders = basis.to_original(remainders)
        extent = np.abs(remainders) @ sizes
        aliased = (
            np.sqrt(np.maximum(left, COLLINEARITY_TOLERANCE)) * norms[suspects]
            <= _ROUNDING * extent
        )
        vectors = remainders[aliased]
        vectors[np.abs(vectors) * sizes < 1e-13 * extent[aliased, np.newaxis]] = 0
        columns = basis.kept[suspects]
        vectors[np.arange(len(vectors)), columns[aliased]] = 1
        found, still = basis.aliases, ~np.isin(basis.replaced, columns)
        basis = Basis(
            np.setdiff1d(basis.kept, columns[aliased]),
            np.append(basis.replaced[still], columns[~aliased]),
            np.concatenate([basis.combinations[still], remainders[~aliased]]),
            Aliases(
                np.append(found.columns, columns[aliased]),
                np.concatenate([found.null_vectors, vectors]),
                np.append(found.tolerances, 1e-10 * extent[aliased] / np.sqrt(max(rows, 1e-300))),
            ),
        )
        if aliased.all():
            break
    return basis


def _gram(basis: Basis, block: DesignMatrix) -> tuple[Floats, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        return basis.transform(block).counted_gram(), float(block.totals.sum())


def _add(first: tuple[Floats, float], second: tuple[Floats, float]) -> tuple[Floats, float]:
    return np.add(first[0], second[0], out=first[0]), first[1] + second[1]


def _nearly_dependent_columns(gram: Floats, least: Floats) -> tuple[Array, Floats, Floats]:
    """The columns that earlier ones nearly give, the share of each left, and their regressions."""
    width = len(gram)
    try:
        if (np.linalg.cholesky(gram).diagonal() ** 2 > least).all():
            return np.empty(0, np.intp), np.empty(0), np.empty((0, width))
    except np.linalg.LinAlgError:
        pass
    # Cholesky again, passing over each suspect. LAPACK's pivoting would lose the columns' order.
    factor, left = np.zeros((width, width)), np.zeros(width)
    for start in range(0, width, _PANEL):
        panel = slice(start, min(start + _PANEL, width))
        rest = gram[start:, panel] - factor[start:, :start] @ factor[panel, :start].T
        for at in range(start, panel.stop):
            column = rest[at - start :, at - start] - factor[at:, start:at] @ factor[at, start:at]
            left[at] = column[0]
            if column[0] > least[at]:
                factor[at:, at] = column / np.sqrt(column[0])
    sound, suspects = np.flatnonzero(left > least), np.flatnonzero(left <= least)
    regressions = np.zeros((len(suspects), width))
    upper = factor[np.ix_(sound, sound)].T
    regressions[:, sound] = np.linalg.solve(upper, factor[np.ix_(suspects, sound)].T).T
    return suspects, left[suspects], regressions
