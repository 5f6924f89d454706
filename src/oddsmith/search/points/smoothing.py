"""What is believed of a number's effect before its outcomes are seen.

Along the number's normal scores, the log odds are a straight line plus a random walk. Thresholds
that are chosen against that smooth curve move far less from sample to sample.
"""

from statistics import NormalDist

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.block import Block
from oddsmith.search.points.lookups import ridge_fit
from oddsmith.solvers.likelihood import sigmoid
from oddsmith.sources.stream import Ready

_SLOPE_VARIANCE, _WALK_VARIANCE = 0.25, 0.08  # Of the log odds, over one unit of normal score.


def curves(n: Floats, most: int) -> Floats:
    """The leading shapes over bins of `n` rows each, scaled for standard normal coefficients."""
    shares = n / n.sum()
    ranks = np.clip(np.cumsum(shares) - shares / 2, 1e-4, 1 - 1e-4)
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks.tolist()])
    covariance = _SLOPE_VARIANCE * np.outer(scores, scores)
    covariance -= _WALK_VARIANCE / 2 * np.abs(scores - scores[:, np.newaxis])
    centring = np.eye(len(n)) - shares
    variances, shapes = np.linalg.eigh(centring @ covariance @ centring.T)
    leading = slice(-1, -1 - min(most, len(n) - 1), -1)
    return np.asarray((shapes[:, leading] * np.sqrt(variances[leading].clip(0))).T)


def smoothed_events(yes: Floats, no: Floats) -> Floats:
    """The events that the smooth curve expects in each of a number's bins."""
    if not yes.any() or not no.any():
        return yes
    shapes = np.vstack([np.ones(len(yes)), curves(yes + no, len(yes))])
    ridge = np.append(0.0, np.ones(len(shapes) - 1))
    fitted = ridge_fit(Ready(Block(shapes, yes, no)), ridge, np.log(yes.sum() / no.sum()), 0.01)
    return np.asarray((yes + no) * sigmoid(fitted @ shapes))
