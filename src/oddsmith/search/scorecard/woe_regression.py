"""Nonnegative logistic regression on the columns' weights of evidence."""

from collections.abc import Mapping

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.optimize.newton import Iterate, newton, raise_not_converged, step_tolerance
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.points_regression import lookup_blocks, ridge_iterate

_RIDGE = 0.3


def fit_woe_regression(
    found: BinnedData, woe: Mapping[int, Floats], optimism: Floats
) -> tuple[float, Floats]:
    """The intercept, and each column's weight, of 0 or more.

    The log odds are the intercept less each weight times its `woe`, which goes by code. Each unit
    of weight is charged its column's `optimism`. Columns leave within Newton's steps, so that
    removing them takes no more passes over the rows.
    """
    blocks = lookup_blocks(found, {at: -each[np.newaxis] for at, each in woe.items()})
    ridge, penalties = np.append(0.0, np.full(len(woe), _RIDGE)), np.append(0.0, optimism)
    target = np.zeros(len(ridge))

    def objective(at: Floats, _fits: Array) -> Iterate:
        iterate, information = ridge_iterate(blocks, ridge, at)
        if not np.isfinite(iterate.inverse_information).all():
            return iterate
        target[:] = _nonnegative_maximum(
            information, information @ at[0] + iterate.gradient[0] - penalties
        )
        # With this gradient, Newton's step goes to the quadratic's constrained maximum.
        return iterate._replace(
            value=iterate.value - at @ penalties, gradient=(target - at) @ information
        )

    start = np.append(found.log_odds, np.full(len(woe), min(0.8, 8 / max(len(woe), 1))))
    if not newton(objective, start[np.newaxis], step_tolerance(0.1)).converged[0]:
        raise_not_converged()
    return float(target[0]), target[1:]


def _nonnegative_maximum(information: Floats, linear: Floats) -> Floats:
    """A quadratic's maximum with all values but the first nonnegative.

    By Murty's pivoting, after a few rounds of block pivoting.
    """
    free = np.ones(len(linear), bool)
    for done in range(20 * len(linear)):
        maximum = np.zeros(len(linear))
        maximum[free] = np.linalg.solve(information[np.ix_(free, free)], linear[free])
        gradient = linear - information @ maximum
        infeasible = 1 + np.flatnonzero(np.where(free, maximum < 0, gradient > 1e-7)[1:])
        if not len(infeasible):
            break
        free[infeasible if done < 10 else infeasible[-1]] ^= True
    else:
        raise_not_converged()
    return maximum
