"""Inverses and determinants of information matrices, at any scale of the columns."""

import numpy as np

from oddsmith.core.batch import Array, Floats

SINGULAR_VIF = 1e13  # A larger variance inflation factor (VIF) is rounding error.
LARGE_MATRIX_SIZE = 200  # From here, SciPy's symmetric inverse repays its import.
_STRIP = 64


def invert(matrices: Floats) -> Floats:
    """The inverse of each of (m, k, k) matrices; all NaN for one that is singular."""
    scales, equilibrated = _equilibrate(matrices)
    inverses: Array
    if equilibrated.shape[1] >= LARGE_MATRIX_SIZE:
        inverses = np.array([_cholesky_inverse(each) for each in equilibrated])
    else:
        try:
            inverses = np.linalg.inv(equilibrated)
        except np.linalg.LinAlgError:
            # One singular matrix fails the whole batch. `slogdet` meets the same zero pivot.
            with np.errstate(all="ignore"):
                regular = np.abs(np.linalg.slogdet(equilibrated).logabsdet) < np.inf
            inverses = np.full_like(equilibrated, np.nan)
            inverses[regular] = np.linalg.inv(equilibrated[regular])
    vifs = inverses.diagonal(axis1=1, axis2=2)
    # A true VIF is at least 1.
    inverses[~((vifs > 0.5) & (vifs < SINGULAR_VIF)).all(axis=1)] = np.nan
    inverses *= scales[:, :, np.newaxis]
    inverses *= scales[:, np.newaxis, :]
    return inverses


def max_vif(matrices: Floats, inverses: Floats) -> Floats:
    """The largest variance inflation factor of each of (m, k, k) information matrices."""
    vifs = matrices.diagonal(axis1=1, axis2=2) * inverses.diagonal(axis1=1, axis2=2)
    return np.asarray(vifs.max(axis=1))


def is_symmetric(matrix: Floats) -> bool:
    """Compared in strips, as a transposed copy of a large matrix costs much time and memory."""
    strips = (slice(start, start + _STRIP) for start in range(0, len(matrix), _STRIP))
    return all(np.array_equal(matrix[at, at.start :].T, matrix[at.start :, at]) for at in strips)


def log_determinants(matrices: Floats) -> Floats:
    scales, equilibrated = _equilibrate(matrices)
    return np.asarray(np.linalg.slogdet(equilibrated).logabsdet - 2 * np.log(scales).sum(axis=1))


def _equilibrate(matrices: Floats) -> tuple[Floats, Floats]:
    scales = np.maximum(matrices.diagonal(axis1=1, axis2=2), 1e-290) ** -0.5
    equilibrated = matrices * scales[:, :, np.newaxis]
    equilibrated *= scales[:, np.newaxis, :]
    return scales, equilibrated


def _cholesky_inverse(matrix: Floats) -> Floats:
    """By Cholesky factorisation, which takes half the arithmetic of a general inverse."""
    from scipy.linalg.lapack import dpotrf, dpotri

    factor, failed = dpotrf(matrix.T, overwrite_a=True)
    if failed:
        return np.full_like(matrix, np.nan)
    upper, _ = dpotri(factor, overwrite_c=True)
    inverse: Floats = upper + upper.T
    np.fill_diagonal(inverse, upper.diagonal())
    return inverse
