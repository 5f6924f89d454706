"""A Gaussian process prior for the effect of a number.

Along the number's normal scores, the log odds are a straight line plus a random walk, with a jump
wherever the data clearly show one. Thresholds chosen on this smoothed curve vary far less from
sample to sample than those chosen on the raw outcomes.
"""

from math import log
from statistics import NormalDist

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.stream import SingleChunk
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.search.points_regression import ridge_fit

_SLOPE_VARIANCE, _WALK_VARIANCE = 0.25, 0.08  # Of the log odds, over one unit of normal score.
_SCALES = (
    4.0,
    1.0,
    0.1,
    1e-4,
)  # Of those variances, from which the data choose if there is a jump.
_MAX_JUMPS = 4
_PRIOR_ODDS_AGAINST_JUMP = 5


def prior_basis(yes: Floats, no: Floats, max_curves: int) -> tuple[Floats, Floats]:
    """The prior's `max_curves` leading eigenvectors over the bins, and its jumps; one to a row.

    They are scaled so that their coefficients have standard normal priors.
    """
    shares = (yes + no) / (yes + no).sum()
    ranks = np.clip(np.cumsum(shares) - shares / 2, 1e-4, 1 - 1e-4)
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks.tolist()])
    covariance = _SLOPE_VARIANCE * np.outer(scores, scores)
    covariance -= _WALK_VARIANCE / 2 * np.abs(scores - scores[:, np.newaxis])
    centring = np.eye(len(shares)) - shares
    covariance = centring @ covariance @ centring.T
    scale, starts = 1.0, list[int]()
    if yes.any() and no.any() and len(shares) > 2:
        tried = [(*_select_jumps(each * covariance, yes, no), each) for each in _SCALES]
        _, starts, scale = max(tried)
    variances, curves = np.linalg.eigh(covariance * (scale if starts else 1))
    leading = slice(-1, -1 - min(max_curves, len(shares) - 1), -1)
    steps = np.arange(len(shares)) >= np.array(starts, np.intp)[:, np.newaxis]
    return (curves[:, leading] * np.sqrt(variances[leading].clip(0))).T, steps @ centring.T


def _select_jumps(covariance: Floats, yes: Floats, no: Floats) -> tuple[float, list[int]]:
    """Add jumps while the marginal likelihood favours them. Returns its log, and their bins.

    It uses a normal approximation to each bin's log odds.
    """
    rate = yes.sum() / (yes + no).sum()
    weights = np.maximum((yes + no) * rate * (1 - rate), 1e-9)
    effects = (yes - (yes + no) * rate) / weights
    covariance = covariance + np.diag(1 / weights) + 1
    precision = np.linalg.inv(covariance)
    log_marginal = -(np.linalg.slogdet(covariance).logabsdet + effects @ precision @ effects) / 2
    starts: list[int] = []
    for _ in range(_MAX_JUMPS):
        tail_sums = np.cumsum(precision[::-1], axis=0)[
            ::-1
        ]  # For the step that starts at each bin.
        spread = 1 + np.triu(tail_sums).sum(axis=1)
        gains = ((tail_sums @ effects) ** 2 / spread - np.log(spread)) / 2
        best = 1 + int(gains[1:].argmax())
        if (gain := gains[best] - log(_PRIOR_ODDS_AGAINST_JUMP * len(yes))) <= 0:
            break
        starts.append(best)
        log_marginal += gain
        precision = precision - np.outer(tail_sums[best], tail_sums[best]) / spread[best]
    return float(log_marginal), starts


def smoothed_events(yes: Floats, no: Floats) -> Floats:
    """The expected events in each of a number's bins, at the posterior mode."""
    if not yes.any() or not no.any():
        return yes
    columns = np.vstack([np.ones(len(yes)), *prior_basis(yes, no, len(yes))])
    ridge = np.append(0.0, np.ones(len(columns) - 1))
    optimum = ridge_fit(
        SingleChunk(BinomialBlock(columns, yes, no)), ridge, log(yes.sum() / no.sum()), 0.01
    )
    return np.asarray((yes + no) * sigmoid(optimum.coefficients[0] @ columns))
