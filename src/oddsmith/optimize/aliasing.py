"""Independent, well-conditioned columns to fit on, and the aliased columns that are left over.

A column that nearly repeats earlier ones, such as a timestamp beside the intercept, is replaced by
its residual from a regression on them. If the residual is only rounding error, it is aliased.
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
from oddsmith.optimize.linalg import is_symmetric

B = TypeVar("B", bound=DesignMatrix)

# The least 1 - R^2 (uncentred) that a column may have on the earlier ones.
COLLINEARITY_TOLERANCE = 1e-6
# Relative to the size of the terms that cancel in a residual:
_ROUNDING = 1e-12  # A smaller residual is rounding error.
_NEGLIGIBLE_TERM = 1e-13  # A smaller term is dropped from a null vector.
_ALIAS_TOLERANCE = 1e-10  # How far a row may be from satisfying an alias.
_PANEL = 128  # Columns in each block of the Cholesky factorisation.


@dataclass(frozen=True)
class Aliases:
    """The `columns` that are linear combinations of earlier ones.

    Each has a row of `null_vectors`, v, with a 1 at that column and X v = 0 to within `tolerances`.
    """

    columns: Array
    null_vectors: Floats
    tolerances: Floats

    @staticmethod
    def none(width: int) -> "Aliases":
        return Aliases(np.empty(0, np.intp), np.empty((0, width)), np.empty(0))


@dataclass(frozen=True)
class Basis:
    """The columns of X that a fit uses, and the way back to X's own coefficients.

    Of the `kept` columns, each in `replaced` gives way to X times its row of `combinations`.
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
        return cov if is_symmetric(cov) else (cov + cov.T) / 2

    def covariance_root(self, inverse: Floats) -> Floats | None:
        """R with R'R the covariance of X's coefficients, if any column had to be replaced."""
        if not len(self.replaced):
            return None
        scales = np.sqrt(np.maximum(inverse.diagonal(), 1e-300))
        eigenvalues, directions = np.linalg.eigh(inverse / np.outer(scales, scales))
        return self.to_original((directions * np.sqrt(np.maximum(eigenvalues, 0))).T * scales)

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
    blocks: Stream[B],
    width: int,
    start: Basis | None = None,
    tolerance: float = COLLINEARITY_TOLERANCE,
) -> Basis:
    """Replace or drop columns until each has 1 - R^2 above `tolerance` on the earlier ones.

    The regressions are weighted by the blocks' totals. `start` is a basis to refine.
    """
    basis = start or Basis.identity(width)
    original_norms = (
        None
        if start is None
        else np.sqrt(blocks.fold(partial(_gram, Basis.identity(width)), _add)[0].diagonal())
    )
    while len(basis.kept):
        gram, rows = blocks.fold(partial(_gram, basis), _add)
        if not np.isfinite(gram).all():
            raise OddsmithError("A term's values are too large to square. Rescale its columns.")
        norms = np.sqrt(gram.diagonal())
        original_norms = norms if original_norms is None else original_norms
        scales = 1 / np.where(norms > 0, norms, 1)
        gram *= scales
        gram *= scales[:, np.newaxis]
        # A replaced column's rounding error is independent of the other columns, but is no signal.
        thresholds, replaced = (
            np.full(len(gram), tolerance),
            np.searchsorted(basis.kept, basis.replaced),
        )
        noise = _ROUNDING / 2 * (np.abs(basis.combinations) @ original_norms) * scales[replaced]
        thresholds[replaced] = np.maximum(noise**2, tolerance)
        dependent, unexplained, regressions = _nearly_dependent_columns(gram, thresholds)
        if not len(dependent):
            break
        residuals = -regressions * scales * np.where(norms > 0, norms, 1)[dependent, np.newaxis]
        residuals[np.arange(len(dependent)), dependent] = 1
        residuals = basis.to_original(residuals)
        magnitude = np.abs(residuals) @ original_norms
        aliased = (
            np.sqrt(np.maximum(unexplained, COLLINEARITY_TOLERANCE)) * norms[dependent]
            <= _ROUNDING * magnitude
        )
        vectors = residuals[aliased]
        vectors[
            np.abs(vectors) * original_norms < _NEGLIGIBLE_TERM * magnitude[aliased, np.newaxis]
        ] = 0
        columns = basis.kept[dependent]
        vectors[np.arange(len(vectors)), columns[aliased]] = 1
        found, unchanged = basis.aliases, ~np.isin(basis.replaced, columns)
        basis = Basis(
            np.setdiff1d(basis.kept, columns[aliased]),
            np.append(basis.replaced[unchanged], columns[~aliased]),
            np.concatenate([basis.combinations[unchanged], residuals[~aliased]]),
            Aliases(
                np.append(found.columns, columns[aliased]),
                np.concatenate([found.null_vectors, vectors]),
                np.append(
                    found.tolerances,
                    _ALIAS_TOLERANCE * magnitude[aliased] / np.sqrt(max(rows, 1e-300)),
                ),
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


def _nearly_dependent_columns(gram: Floats, thresholds: Floats) -> tuple[Array, Floats, Floats]:
    """The columns whose 1 - R^2 is below its threshold, those values, and their regressions."""
    width = len(gram)
    try:
        if (np.linalg.cholesky(gram).diagonal() ** 2 > thresholds).all():
            return np.empty(0, np.intp), np.empty(0), np.empty((0, width))
    except np.linalg.LinAlgError:
        pass
    # Cholesky again, skipping dependent columns. LAPACK's pivoting would reorder them.
    factor, unexplained = np.zeros((width, width)), np.zeros(width)
    for start in range(0, width, _PANEL):
        panel = slice(start, min(start + _PANEL, width))
        rest = gram[start:, panel] - factor[start:, :start] @ factor[panel, :start].T
        for at in range(start, panel.stop):
            column = rest[at - start :, at - start] - factor[at:, start:at] @ factor[at, start:at]
            unexplained[at] = column[0]
            if column[0] > thresholds[at]:
                factor[at:, at] = column / np.sqrt(column[0])
    independent, dependent = (
        np.flatnonzero(unexplained > thresholds),
        np.flatnonzero(unexplained <= thresholds),
    )
    regressions = np.zeros((len(dependent), width))
    upper = factor[np.ix_(independent, independent)].T
    regressions[:, independent] = np.linalg.solve(upper, factor[np.ix_(dependent, independent)].T).T
    return dependent, unexplained[dependent], regressions
