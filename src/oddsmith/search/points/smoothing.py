"""What is believed of a number's effect before its outcomes are seen.

Along the number's normal scores, the log odds are a straight line plus a random walk, with a
sudden step wherever the data clearly show one. Thresholds that are chosen against that curve move
far less from sample to sample.
"""

from math import log
from statistics import NormalDist

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.search.points.lookups import ridge_fit
from oddsmith.solvers.likelihood import sigmoid
from oddsmith.sources.stream import SingleChunk

_SLOPE_VARIANCE, _WALK_VARIANCE = 0.25, 0.08  # Of the log odds, over one unit of normal score.
_SCALES = (4.0, 1.0, 0.1, 1e-4)  # Of those variances, from which the data choose beside a step.
_MAX_STEPS = 4
_STEP_ODDS = 5  # Against a number's having one more step, anywhere.


def prior_basis(yes: Floats, no: Floats, most: int) -> tuple[Floats, Floats]:
    """The `most` leading curves over a number's bins, and its steps; one to a row.

    They are scaled so that their coefficients are believed to be standard normal.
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
        tried = [(*_steps(each * covariance, yes, no), each) for each in _SCALES]
        _, starts, scale = max(tried)
    variances, curves = np.linalg.eigh(covariance * (scale if starts else 1))
    leading = slice(-1, -1 - min(most, len(shares) - 1), -1)
    steps = np.arange(len(shares)) >= np.array(starts, np.intp)[:, np.newaxis]
    return (curves[:, leading] * np.sqrt(variances[leading].clip(0))).T, steps @ centring.T


def _steps(covariance: Floats, yes: Floats, no: Floats) -> tuple[float, list[int]]:
    """The log evidence for this curve with the steps that earn a place, and where those start.

    The bins' rates are taken as normal about the curve.
    """
    rate = yes.sum() / (yes + no).sum()
    weights = np.maximum((yes + no) * rate * (1 - rate), 1e-9)
    effects = (yes - (yes + no) * rate) / weights
    covariance = covariance + np.diag(1 / weights) + 1
    precision = np.linalg.inv(covariance)
    evidence = -(np.linalg.slogdet(covariance).logabsdet + effects @ precision @ effects) / 2
    starts: list[int] = []
    for _ in range(_MAX_STEPS):
        onward = np.cumsum(precision[::-1], axis=0)[::-1]  # For the step that starts at each bin.
        spread = 1 + np.triu(onward).sum(axis=1)
        gains = ((onward @ effects) ** 2 / spread - np.log(spread)) / 2
        best = 1 + int(gains[1:].argmax())
        if (gain := gains[best] - log(_STEP_ODDS * len(yes))) <= 0:
            break
        starts.append(best)
        evidence += gain
        precision = precision - np.outer(onward[best], onward[best]) / spread[best]
    return float(evidence), starts


def smoothed_events(yes: Floats, no: Floats) -> Floats:
    """The events that the curve expects in each of a number's bins."""
    if not yes.any() or not no.any():
        return yes
    columns = np.vstack([np.ones(len(yes)), *prior_basis(yes, no, len(yes))])
    ridge = np.append(0.0, np.ones(len(columns) - 1))
    peak = ridge_fit(
        SingleChunk(BinomialBlock(columns, yes, no)), ridge, log(yes.sum() / no.sum()), 0.01
    )
    return np.asarray((yes + no) * sigmoid(peak.coefficients[0] @ columns))
