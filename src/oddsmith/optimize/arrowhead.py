"""The inverse of an information matrix in which one large block is diagonal.

With the columns in two groups, the matrix is [[A, B'], [B, D]]. Its inverse is U U', plus 1 / D on
that part of the diagonal. Here U = [I; -B / D] R, and R R' is the inverse of the Schur complement,
A - B' D^-1 B. Only U and D are stored.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask


class Arrowhead(NamedTuple):
    """The blocks A, B and the diagonal of D."""

    corner: Floats
    border: Floats
    diagonal: Floats


@dataclass(frozen=True)
class ArrowheadInverse:
    """Stands in for a (1, k, k) array in `newton`. It is NaN if the matrix is singular."""

    factor: Floats  # U
    reciprocals: Floats  # 1 / D, and 0 in the other columns.
    max_vif: float

    @staticmethod
    def of(matrix: Arrowhead, in_diagonal: Mask) -> "ArrowheadInverse":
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
        vifs = squares * (np.vecdot(factor, factor) + reciprocals)
        return ArrowheadInverse(factor, reciprocals, float(vifs.max()))

    def __matmul__(self, vectors: Floats) -> Floats:
        return self.factor @ (self.factor.T @ vectors) + self.reciprocals[:, np.newaxis] * vectors

    def __getitem__(self, at: tuple[slice, int, int]) -> Array:
        fits, row, column = at
        entry = self.factor[row] @ self.factor[column] + (row == column) * self.reciprocals[row]
        return np.array([entry])[fits]

    def copy(self) -> Self:
        return self

    def to_dense(self) -> Floats:
        """(1, k, k), and exactly symmetric."""
        inverse = self.factor @ self.factor.T
        np.fill_diagonal(inverse, inverse.diagonal() + self.reciprocals)
        return inverse[np.newaxis]
