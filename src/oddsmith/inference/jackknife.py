"""The one-step cluster jackknife (MacKinnon, Nielsen and Webb 2025; Mancl and DeRouen 2001).

With information I, and a cluster's own score s and information I_g, leaving the cluster out moves
the estimates by about d = (I - I_g)^-1 s. The covariance is (G - 1) / G times the sum of d d'.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.inference.cluster_df import VarianceMoments
from oddsmith.optimize.aliasing import Basis

# The largest clusters get their own information: as many as these bounds allow.
_FEWEST_EXACT, _MOST_EXACT, _MAX_CELLS = 30, 1_000, 20_000_000
_CELLS_IN_PASS = 4_000_000
_INFLUENTIAL_SHARE = 0.05  # Of some parameter's variance.
_FULL_LEVERAGE = 1 - 1e-4  # From here, the other clusters say nothing about a direction.

# Given the sorted keys of some clusters, the information in each: (count, k, k).
ClusterInformation = Callable[[Array], Floats]


class Jackknife(NamedTuple):
    matrix: Floats
    unsupported: Floats  # (m, k): directions that one cluster determines alone, 1 std error long.
    df: Floats | None  # Of each original parameter. None where all have G - 1.


def cluster_jackknife(
    keys: Array,
    scores: Floats,
    sizes: Floats,
    inverse: Floats,
    basis: Basis,
    information: ClusterInformation | None,
) -> Jackknife:
    """For one of very many clusters, or with no `information`, I_g is its share by size of I."""
    count, width = scores.shape
    shares = sizes / sizes.sum()
    changes = scores @ inverse / (1 - shares)[:, np.newaxis]
    unsupported, df = [np.empty((0, width))], None
    if information is not None and len(exact := _exact(shares, basis.to_original(changes))):
        root, step = _square_root(inverse), max(_CELLS_IN_PASS // width**2, 1)
        moments = VarianceMoments(basis.to_original(root.T), len(exact))
        for at in np.split(exact, range(step, len(exact), step)):
            leverage = root.T @ information(keys[at]) @ root
            inflation, directions = _leave_out(leverage)
            changes[at] = np.vecdot(inflation, (scores[at] @ root)[:, np.newaxis]) @ root.T
            unsupported.append(directions @ root.T)
            moments.add(leverage, inflation)
        df = moments.df(np.delete(shares, exact))
    matrix = changes.T @ changes * ((count - 1) / count)
    return Jackknife(matrix, np.concatenate(unsupported), df)


def _exact(shares: Floats, changes: Floats) -> Array:
    """The clusters that get their own information: all, or the largest and most influential."""
    limit = int(np.clip(_MAX_CELLS // changes.shape[1] ** 2, _FEWEST_EXACT, _MOST_EXACT))
    if len(shares) <= limit:
        return np.arange(len(shares))
    squares = np.square(changes)
    influence = (squares / np.maximum(squares.sum(axis=0), np.finfo(float).tiny)).max(axis=1)
    exact = shares > 1 / limit
    if influence.max() > _INFLUENTIAL_SHARE:  # Some term rests on a few of the clusters.
        exact[np.argsort(-influence, kind="stable")[:limit]] = True
    return np.flatnonzero(exact)


def _square_root(inverse: Floats) -> Floats:
    """R with R R' = `inverse`, at any scale of the parameters."""
    scales = np.sqrt(inverse.diagonal())
    values, vectors = np.linalg.eigh(inverse / np.outer(scales, scales))
    return np.asarray(scales[:, np.newaxis] * vectors * np.sqrt(np.maximum(values, 0)))


def _leave_out(leverage: Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverse of 1 - H for each cluster's H, and the directions of its null space."""
    inflation = np.empty_like(leverage)
    # No eigenvalue exceeds the trace, and inverting is several times as fast as decomposing.
    safe = np.trace(leverage, axis1=1, axis2=2) < _FULL_LEVERAGE
    inflation[safe] = np.linalg.inv(np.eye(leverage.shape[1]) - leverage[safe])
    values, vectors = np.linalg.eigh(leverage[~safe])
    singular, directions = values >= _FULL_LEVERAGE, vectors.transpose(0, 2, 1)
    inflation[~safe] = vectors / np.where(singular, np.inf, 1 - values)[:, np.newaxis] @ directions
    return inflation, directions[singular]
