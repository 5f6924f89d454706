"""Many ordinary fits in the same passes over the rows, where their maxima are plain to see.

Whichever is not, for it separates or aliases, is left to `estimate`, which fits one at a time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.analysis.fitted_rows import elementwise_max
from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import likelihood_sums, max_log_odds_change
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.linalg import max_vif
from oddsmith.optimize.newton import Iterate, OptimizeResult, batched_matvec, newton, step_tolerance

# The last step, in standard errors, that leaves exact the errors, the coefficients, or the height.
STD_ERROR_TOLERANCE, COEFFICIENT_TOLERANCE, LOGLIK_TOLERANCE = 1e-7, 1e-4, 3e-3
_MAX_STEPS = 12
# A last step that moves no log odds farther proves that the maximum is finite.
_FINAL_STEP_BOUND = 0.01
_MAX_INFLATION = 1e7  # Of a variance: beyond, the columns need the basis that `estimate` finds.

# The rows as the given fits take them.
BlocksForFits = Callable[[Array | slice], Stream[BinomialBlock]]


class UnivariableBlock(BinomialBlock):
    """Each fit has an intercept and a column of its own, which is its row of `dense`."""

    def matvec(self, vectors: Floats) -> Floats:
        product = vectors[:, 1:] * self.dense
        product += vectors[:, :1]
        return product

    def rmatvec(self, amounts: Floats) -> Floats:
        return np.array([amounts.sum(axis=1), np.vecdot(amounts, self.dense)]).T

    def gram(self, weights: Floats) -> Floats:
        once = weights * self.dense
        across = once.sum(axis=1)
        return np.array([[weights.sum(axis=1), across], [across, np.vecdot(once, self.dense)]]).T


def batched_newton(blocks: BlocksForFits, start: Floats, step: float) -> OptimizeResult:
    """Newton's method from each row of `start`."""
    return newton(partial(_evaluate, blocks), start, step_tolerance(step), most_steps=_MAX_STEPS)


def batched_mle(blocks: BlocksForFits, start: Floats, step: float) -> OptimizeResult:
    """As `climb`, with NaN for a fit that is not soon within a `step` of a sure maximum."""
    peak = batched_newton(blocks, start, step)
    steps = batched_matvec(peak.inverse_information, peak.gradient)
    moved = blocks(slice(None)).fold(partial(max_log_odds_change, steps), elementwise_max)
    sure = peak.converged & (moved < _FINAL_STEP_BOUND)
    return peak._replace(
        coefficients=np.where(sure[:, np.newaxis], peak.coefficients, np.nan), converged=sure
    )


def _evaluate(blocks: BlocksForFits, coefficients: Floats, fits: Array) -> Iterate:
    sums = likelihood_sums(blocks(fits), coefficients)
    assert sums.information is not None
    point = iterate_from_sums(sums)
    point.inverse_information[
        max_vif(sums.information, point.inverse_information) > _MAX_INFLATION
    ] = np.nan
    return point
