"""How much each column's weight of evidence counts, given the others."""

from collections.abc import Mapping

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.search.candidates.reading import BinnedData
from oddsmith.search.points.lookups import lookup_blocks, ridge_iterate
from oddsmith.solvers.newton import Iterate, newton, raise_not_converged, step_tolerance

_RIDGE = 0.3


def fit_woe_regression(
    found: BinnedData, woe: Mapping[int, Floats], optimism: Floats
) -> tuple[float, Floats, Mask]:
    """The intercept; each column's weight, of 0 or more; and which would have a negative one.

    The log odds are the intercept less each weight times its `woe`, which goes by code. Each unit
    of weight is charged its column's `optimism`. Columns leave within Newton's steps, so that
    removing them takes no more passes over the rows.
    """
    blocks = lookup_blocks(found, {at: -each[np.newaxis] for at, each in woe.items()})
    ridge, charges = np.append(0.0, np.full(len(woe), _RIDGE)), np.append(0.0, optimism)
    target, pull = np.zeros((2, len(ridge)))

    def point(at: Floats, _fits: Array) -> Iterate:
        plain, curvature = ridge_iterate(blocks, ridge, at)
        if not np.isfinite(plain.inverse_information).all():
            return plain
        target[:], pull[:] = _nonnegative_maximum(
            curvature, curvature @ at[0] + plain.gradient[0] - charges
        )
        # With this gradient, Newton's step goes to the top of the quadratic within the bounds.
        return plain._replace(value=plain.value - at @ charges, gradient=(target - at) @ curvature)

    start = np.append(found.log_odds, np.full(len(woe), min(0.8, 8 / max(len(woe), 1))))
    if not newton(point, start[np.newaxis], step_tolerance(0.1)).converged[0]:
        raise_not_converged()
    return float(target[0]), target[1:], ((target == 0) & (pull + charges < 0))[1:]


def _nonnegative_maximum(curvature: Floats, linear: Floats) -> tuple[Floats, Floats]:
    """A quadratic's highest point with no negative value after the first, and its gradient there.

    By Murty's pivoting, after a few bolder rounds that move every offender at once.
    """
    free = np.ones(len(linear), bool)
    for done in range(20 * len(linear)):
        top = np.zeros(len(linear))
        top[free] = np.linalg.solve(curvature[np.ix_(free, free)], linear[free])
        gradient = linear - curvature @ top
        wrong = 1 + np.flatnonzero(np.where(free, top < 0, gradient > 1e-7)[1:])
        if not len(wrong):
            break
        free[wrong if done < 10 else wrong[-1]] ^= True
    else:
        raise_not_converged()
    return top, gradient
