"""Draws of a regression's parameters from their posterior, for any family.

A weak normal prior keeps the mode finite and unique, so separation and aliasing need no handling.
The draw is from the normal approximation at the mode.
"""

from functools import partial
from typing import Any

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.design.matrix import DesignMatrix
from oddsmith.families.family import Family
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.newton import Iterate, batched_matvec, newton, step_tolerance

# Of a log odds ratio for a level, or for a standard deviation: a standard deviation of 4.
_PRIOR_PRECISION = 1 / 16
_TOLERANCE = 2.0  # In standard errors: the step from so near lands much nearer still.
_MIN_EIGENVALUE = 1e-10


class Posterior:
    """Of one regression in a chain. Each draw starts from the last mode, and so takes few steps."""

    def __init__(self, family: Family[Any], n_columns: int) -> None:
        self._family = family
        self._mode = family.feasible(np.zeros_like(family.embed(np.ones((1, n_columns)))[:1]))

    def draw(self, block: DesignMatrix, rng: np.random.Generator) -> Floats:
        found = newton(partial(self._log_posterior, block), self._mode, step_tolerance(_TOLERANCE))
        self._mode = self._family.feasible(found.coefficients)
        root = np.linalg.cholesky(found.inverse_information[0])
        drawn = self._mode + root @ rng.standard_normal(len(root))
        return np.asarray(self._family.feasible(drawn)[0])

    def _log_posterior(self, block: DesignMatrix, parameters: Floats, _fits: Array) -> Iterate:
        at = self._family.feasible(parameters)
        sums = self._family.sums(at, True, block)
        assert sums.information is not None
        loglik = sums.loglik - _PRIOR_PRECISION * np.vecdot(at, at) / 2
        gradient = sums.gradient - _PRIOR_PRECISION * at
        information = sums.information + _PRIOR_PRECISION * np.eye(at.size)
        if (at != parameters).any():
            loglik, gradient = loglik - np.inf, batched_matvec(information, at - parameters)
        return iterate_from_sums(
            sums._replace(loglik=loglik, gradient=gradient, information=information)
        )


def level_probabilities(family: Family[Any], parameters: Floats, matrix: DesignMatrix) -> Floats:
    """Of every level, even of a binary outcome's first: (L, n)."""
    p = family.probabilities(parameters, matrix)
    return p if len(p) > 1 else np.concatenate([1 - p, p])


def standardiser(columns: Floats) -> Floats:
    """The matrix that takes columns, of which the first is the intercept, to the prior's scale.

    All others are centred. Those that are not indicators are also made orthonormal, so that the
    prior is as weak for the nearly collinear columns of a spline as for one number.
    """
    transform = np.eye(len(columns))
    transform[1:, 0] = -columns[1:].mean(axis=1)
    numbers = np.flatnonzero(((columns != 0) & (columns != 1)).any(axis=1))
    if len(numbers):
        centred = transform[numbers] @ columns
        varies = np.ptp(columns[numbers], axis=1) > 0
        scales = varies / np.where(varies, centred.std(axis=1), 1)
        centred *= scales[:, np.newaxis]
        values, vectors = np.linalg.eigh(centred @ centred.T / columns.shape[1])
        inverse_roots = (values > _MIN_EIGENVALUE) / np.sqrt(np.maximum(values, _MIN_EIGENVALUE))
        transform[numbers] = (vectors * inverse_roots).T * scales @ transform[numbers]
    return transform
