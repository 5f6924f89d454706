"""Newton's method for many binary maximum-likelihood fits in the same passes over the rows.

A fit that is separated or nearly aliased is not solved here, and needs an `Estimator`.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import likelihood_sums, max_log_odds_change
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.linalg import max_vif
from oddsmith.optimize.newton import Iterate, OptimizeResult, batched_matvec, newton, step_tolerance

# The size of the last Newton step, in standard errors, at which each quantity is accurate.
STD_ERROR_TOLERANCE, COEFFICIENT_TOLERANCE = 1e-7, 1e-4
_MAX_STEPS = 12
# Under separation, every Newton step moves some row's linear predictor by more than this.
_FINAL_STEP_BOUND = 0.01
_MAX_VIF = 1e7  # Beyond this, the fit needs a well-conditioned basis.

# From the numbers of some fits to their blocks.
BlocksForFits = Callable[[Array | slice], Stream[BinomialBlock]]


class UnivariableBlock(BinomialBlock):
    """Each fit has an intercept and a column of its own, which is its row of `dense`."""

    def matvec(self, vectors: Floats) -> Floats:
        product = vectors[:, 1:] * self.dense
        product += vectors[:, :1]
        return product

    def rmatvec(self, residuals: Floats) -> Floats:
        return np.array([residuals.sum(axis=1), np.vecdot(residuals, self.dense)]).T

    def gram(self, weights: Floats) -> Floats:
        weighted = weights * self.dense
        cross = weighted.sum(axis=1)
        return np.array([[weights.sum(axis=1), cross], [cross, np.vecdot(weighted, self.dense)]]).T


def batched_newton(blocks: BlocksForFits, start: Floats, tolerance: float) -> OptimizeResult:
    """Newton's method from each row of `start`."""
    return newton(
        partial(_evaluate, blocks), start, step_tolerance(tolerance), max_steps=_MAX_STEPS
    )


def batched_mle(blocks: BlocksForFits, start: Floats, tolerance: float) -> OptimizeResult:
    """Newton's method, with NaN for a fit that does not soon reach a finite maximum."""
    optimum = batched_newton(blocks, start, tolerance)
    steps = batched_matvec(optimum.inverse_information, optimum.gradient)
    moved = reduce(np.maximum, blocks(slice(None)).map(partial(max_log_odds_change, steps)))
    converged = optimum.converged & (moved < _FINAL_STEP_BOUND)
    return optimum._replace(
        coefficients=np.where(converged[:, np.newaxis], optimum.coefficients, np.nan),
        converged=converged,
    )


def _evaluate(blocks: BlocksForFits, coefficients: Floats, fits: Array) -> Iterate:
    sums = likelihood_sums(blocks(fits), coefficients)
    assert sums.information is not None
    iterate = iterate_from_sums(sums)
    iterate.inverse_information[
        max_vif(sums.information, iterate.inverse_information) > _MAX_VIF
    ] = np.nan
    return iterate
