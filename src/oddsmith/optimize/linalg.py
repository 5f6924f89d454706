"""Inverses of curvatures, at any scale of the columns."""

import numpy as np

from oddsmith.core.batch import Array, Floats

_SINGULAR_VIF = 1e13  # A variance inflated more than this is rounding error.
LARGE_MATRIX_SIZE = 200  # From here, SciPy's symmetric inverse repays its import.


def invert(curvatures: Floats) -> Floats:
    """The inverse of each of (m, k, k) matrices; all NaN for one that is singular."""
    scales, unit = _unit_diagonal(curvatures)
    inverses: Array
    if unit.shape[1] >= LARGE_MATRIX_SIZE:
        inverses = np.array([_large_inverse(each) for each in unit])
    else:
        try:
            inverses = np.linalg.inv(unit)
        except np.linalg.LinAlgError:
            if len(unit) == 1:
                return np.full_like(unit, np.nan)
            return np.concatenate([invert(each[np.newaxis]) for each in curvatures])
    inflated = inverses.diagonal(axis1=1, axis2=2)
    sound = (inflated > 0.5) & (inflated < _SINGULAR_VIF)
    if np.count_nonzero(sound) < sound.size:
        inverses[~sound.all(axis=1)] = np.nan
    inverses *= scales[:, :, np.newaxis]
    inverses *= scales[:, np.newaxis, :]
    return inverses


def max_vif(curvatures: Floats, inverses: Floats) -> Floats:
    """For each fit, the most by which the other columns inflate a variance."""
    inflated = curvatures.diagonal(axis1=1, axis2=2) * inverses.diagonal(axis1=1, axis2=2)
    return np.asarray(inflated.max(axis=1))


def log_determinants(curvatures: Floats) -> Floats:
    scales, unit = _unit_diagonal(curvatures)
    return np.asarray(np.linalg.slogdet(unit).logabsdet - 2 * np.log(scales).sum(axis=1))


def _unit_diagonal(curvatures: Floats) -> tuple[Floats, Floats]:
    scales = np.maximum(curvatures.diagonal(axis1=1, axis2=2), 1e-290) ** -0.5
    unit = curvatures * scales[:, :, np.newaxis]
    unit *= scales[:, np.newaxis, :]
    return scales, unit


def _large_inverse(matrix: Floats) -> Floats:
    from scipy.linalg.lapack import dpotrf, dpotri

    factor, failed = dpotrf(matrix.T, overwrite_a=True)
    if failed:
        return np.full_like(matrix, np.nan)
    upper, _ = dpotri(factor, overwrite_c=True)
    inverse: Floats = upper + upper.T
    np.fill_diagonal(inverse, upper.diagonal())
    return inverse
