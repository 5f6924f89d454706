"""Many ordinary fits in the same passes over the rows, where their maxima are plain to see.

Whichever is not, for it separates or aliases, is left to `estimate`, which fits one at a time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.analysis.parts import greater_of
from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.solvers.likelihood import reach, total
from oddsmith.solvers.matrices import inflation
from oddsmith.solvers.newton import Peak, Point, newton, times, within
from oddsmith.solvers.sums import point_of
from oddsmith.sources.stream import Stream

# The last step, in standard errors, that leaves exact the errors, the coefficients, or the height.
FOR_ERRORS, FOR_COEFFICIENTS, FOR_HEIGHT = 1e-7, 1e-4, 3e-3
_MOST_STEPS = 12
_SETTLED = 0.01  # A last step that moves no log odds farther proves that the maximum is finite.
_MOST_INFLATION = 1e7  # Of a variance: beyond, the columns need the basis that `estimate` finds.

# The rows as the given fits take them.
Blocks = Callable[[Array | slice], Stream[Block]]


class Lines(Block):
    """Each fit has an intercept and a column of its own, which is its row of `dense`."""

    def times(self, vectors: Floats) -> Floats:
        product = vectors[:, 1:] * self.dense
        product += vectors[:, :1]
        return product

    def transposed(self, amounts: Floats) -> Floats:
        return np.array([amounts.sum(axis=1), np.vecdot(amounts, self.dense)]).T

    def gram(self, weights: Floats) -> Floats:
        once = weights * self.dense
        across = once.sum(axis=1)
        return np.array([[weights.sum(axis=1), across], [across, np.vecdot(once, self.dense)]]).T


def climb(blocks: Blocks, start: Floats, step: float) -> Peak:
    """Newton's method from each row of `start`."""
    return newton(partial(_point, blocks), start, within(step), most_steps=_MOST_STEPS)


def maxima(blocks: Blocks, start: Floats, step: float) -> Peak:
    """As `climb`, with NaN for a fit that is not soon within a `step` of a sure maximum."""
    peak = climb(blocks, start, step)
    steps = times(peak.inverse, peak.gradient)
    moved = blocks(slice(None)).fold(partial(reach, steps), greater_of)
    sure = peak.converged & (moved < _SETTLED)
    return peak._replace(
        coefficients=np.where(sure[:, np.newaxis], peak.coefficients, np.nan), converged=sure
    )


def _point(blocks: Blocks, coefficients: Floats, fits: Array) -> Point:
    sums = total(blocks(fits), coefficients)
    assert sums.curvature is not None
    point = point_of(sums)
    point.inverse[inflation(sums.curvature, point.inverse) > _MOST_INFLATION] = np.nan
    return point
