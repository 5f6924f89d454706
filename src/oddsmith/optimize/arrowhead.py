"""The inverse of an information matrix in which one large block is diagonal.

With the columns in two groups, the matrix is [[A, B'], [B, D]]. Its inverse is U U', plus 1 / D on
that part of the diagonal. Here U = [I; -B / D] R, and R R' is the inverse of the Schur complement,
A - B' D^-1 B. Only U and D are stored.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.batch import Floats, Mask
from oddsmith.optimize.linalg import SINGULAR_VIF

_NULL_EIGENVALUE = 1e-11  # Of the Schur complement, with each column scaled to length 1.


class Arrowhead(NamedTuple):
    """The blocks A, B and the diagonal of D."""

    corner: Floats
    border: Floats
    diagonal: Floats

    def null_vectors(self, in_diagonal: Mask) -> Floats:
        """As rows, a basis of the null space, but for the columns in which D is 0.

        Entries that are only rounding error are 0.
        """
        corner, border, diagonal = self
        means = border / np.where(diagonal > 0, diagonal, 1)[:, np.newaxis]
        norms = np.sqrt(np.where(corner.diagonal() > 0, corner.diagonal(), 1))
        eigenvalues, axes = np.linalg.eigh((corner - border.T @ means) / np.outer(norms, norms))
        null = axes.T[eigenvalues < _NULL_EIGENVALUE]
        null = np.where(np.abs(null) > 1e-7, null, 0) / norms
        levels = -null @ means.T
        levels[np.abs(levels) < 1e-7 * (np.abs(null) @ np.abs(means.T))] = 0
        vectors = np.empty((len(null), len(in_diagonal)))
        vectors[:, ~in_diagonal], vectors[:, in_diagonal] = null, levels
        return vectors


@dataclass(frozen=True)
class ArrowheadInverse:
    """Stands in for an (m, k, k) array in `newton` and in profiles. Singular ones are NaN."""

    factor: Floats  # U, (m, k, r).
    reciprocals: Floats  # 1 / D, and 0 in the other columns: (m, k).
    log_determinant: Floats  # Of each matrix that was inverted.
    max_vif: Floats

    @staticmethod
    def of(matrices: list[Arrowhead], in_diagonal: Mask) -> "ArrowheadInverse":
        each = (_inverse(matrix, in_diagonal) for matrix in matrices)
        return ArrowheadInverse(*map(np.array, zip(*each, strict=True)))

    def __matmul__(self, vectors: Floats) -> Floats:
        diagonal_part = self.reciprocals[:, :, np.newaxis] * vectors
        return np.asarray(self.factor @ (self.factor.mT @ vectors) + diagonal_part)

    def __getitem__(self, at: Any) -> Any:
        """Some of the fits, or with [fits, row, column] one entry of each."""
        if not isinstance(at, tuple):
            return ArrowheadInverse(*(part[at] for part in vars(self).values()))
        fits, row, column = at
        entries = np.vecdot(self.factor[fits, row], self.factor[fits, column])
        return entries + (row == column) * self.reciprocals[fits, row]

    def __setitem__(self, fits: Any, other: "ArrowheadInverse") -> None:
        for name, part in vars(self).items():
            part[fits] = getattr(other, name)

    def copy(self) -> "ArrowheadInverse":
        return ArrowheadInverse(*(part.copy() for part in vars(self).values()))

    def to_dense(self) -> Floats:
        """The first fit's, (1, k, k), and exactly symmetric."""
        inverse: Floats = self.factor[0] @ self.factor[0].T
        np.fill_diagonal(inverse, inverse.diagonal() + self.reciprocals[0])
        return inverse[np.newaxis]


@np.errstate(all="ignore")
def _inverse(matrix: Arrowhead, in_diagonal: Mask) -> tuple[Floats, Floats, float, float]:
    corner, border, diagonal = matrix
    factor = np.empty((len(in_diagonal), len(corner)))
    reciprocals, squares = np.zeros((2, len(in_diagonal)))
    means = border / diagonal[:, np.newaxis]
    try:
        root = np.linalg.inv(np.linalg.cholesky(corner - border.T @ means)).T
    except np.linalg.LinAlgError:
        root = np.full_like(corner, np.nan)
    factor[~in_diagonal], factor[in_diagonal] = root, -means @ root
    reciprocals[in_diagonal] = 1 / diagonal
    squares[~in_diagonal], squares[in_diagonal] = corner.diagonal(), diagonal
    max_vif = float((squares * (np.vecdot(factor, factor) + reciprocals)).max())
    if not max_vif < SINGULAR_VIF:
        factor[:] = np.nan
    return factor, reciprocals, np.log(diagonal).sum() - 2 * np.log(root.diagonal()).sum(), max_vif
