"""The one-step cluster jackknife (MacKinnon, Nielsen and Webb 2025; Mancl and DeRouen 2001).

With information I, and a cluster's own score s and information I_g, leaving the cluster out moves
the estimates by about d = (I - I_g)^-1 s. The covariance is (G - 1) / G times the sum of d d'.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats

# The largest clusters get their own information: as many as these bounds allow.
_FEWEST_EXACT, _MOST_EXACT, _MAX_CELLS = 30, 1_000, 20_000_000
_CELLS_IN_PASS = 4_000_000
_FULL_LEVERAGE = 1 - 1e-4  # From here, the other clusters say nothing about a direction.

# Given the sorted keys of some clusters, the information in each: (count, k, k).
ClusterInformation = Callable[[Array], Floats]


class Jackknife(NamedTuple):
    matrix: Floats
    unsupported: Floats  # (m, k): directions that one cluster determines alone, 1 std error long.


def cluster_jackknife(
    keys: Array,
    scores: Floats,
    sizes: Floats,
    inverse: Floats,
    information: ClusterInformation | None,
) -> Jackknife:
    """For one of very many clusters, or with no `information`, I_g is its share by size of I."""
    count, width = scores.shape
    shares = sizes / sizes.sum()
    changes = scores @ inverse / (1 - shares)[:, np.newaxis]
    limit = np.clip(_MAX_CELLS // width**2, _FEWEST_EXACT, _MOST_EXACT)
    exact = np.flatnonzero((count <= limit) | (shares > 1 / limit))
    unsupported, step = [np.empty((0, width))], max(_CELLS_IN_PASS // width**2, 1)
    if information is not None and len(exact):
        root = _square_root(inverse)
        for at in np.split(exact, range(step, len(exact), step)):
            leverage = root.T @ information(keys[at]) @ root
            standardised, directions = _leave_out(leverage, scores[at] @ root)
            changes[at] = standardised @ root.T
            unsupported.append(directions @ root.T)
    return Jackknife(changes.T @ changes * ((count - 1) / count), np.concatenate(unsupported))


def _square_root(inverse: Floats) -> Floats:
    """R with R R' = `inverse`, at any scale of the parameters."""
    scales = np.sqrt(inverse.diagonal())
    values, vectors = np.linalg.eigh(inverse / np.outer(scales, scales))
    return np.asarray(scales[:, np.newaxis] * vectors * np.sqrt(np.maximum(values, 0)))


def _leave_out(leverage: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """(1 - H)^-1 s for each cluster's H, and the directions in which 1 - H is singular."""
    changes = np.empty_like(scores)
    # No eigenvalue exceeds the trace, and solving is several times as fast as decomposing.
    safe = np.trace(leverage, axis1=1, axis2=2) < _FULL_LEVERAGE
    rest = np.eye(scores.shape[1]) - leverage[safe]
    changes[safe] = np.linalg.solve(rest, scores[safe, :, np.newaxis])[..., 0]
    values, vectors = np.linalg.eigh(leverage[~safe])
    singular, directions = values >= _FULL_LEVERAGE, vectors.transpose(0, 2, 1)
    along = np.vecdot(directions, scores[~safe, np.newaxis]) / np.where(
        singular, np.inf, 1 - values
    )
    changes[~safe] = np.vecdot(vectors, along[:, np.newaxis])
    return changes, directions[singular]
