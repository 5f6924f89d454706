"""How high the likelihood can go with one more condition, for many conditions and with no fit.

One Newton step from the base model gives a lower bound. Any expected counts that match the observed
ones in every column give an upper bound, the likelihood of those counts as if they were the data
(Fenchel's duality). The counts that the step predicts are such, and so are the observed ones.
"""

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.search.conditions.scan import inverse_root
from oddsmith.solvers.likelihood import event_probabilities

_TINY = 1e-200
_FARTHEST = 30  # In log odds. A step beyond is wild, and is cut short.


def likelihood_bounds(base: BinomialBlock, coefficients: Floats, yes: Floats, no: Floats) -> Floats:
    """(2, conditions), from counts of shape (false and true, the base's rows, conditions)."""
    log_odds = base.log_odds(coefficients[np.newaxis])[0]
    p, q = event_probabilities(log_odds)
    slopes, totals = p * q, yes + no
    columns = inverse_root(base.gram((base.totals * slopes)[np.newaxis])[0]) @ base.dense
    p += slopes * ((columns @ (base.yes * q - base.no * p)) @ columns)  # The base's own last step.

    explained = (columns * slopes) @ totals[1]
    variance = slopes @ totals[1] - np.einsum("km,km->m", explained, explained)
    ratios = (yes[1].sum(axis=0) - p @ totals[1]) / np.maximum(variance, 1e-7)
    steps = np.empty_like(totals)
    np.matmul(columns.T, -ratios * explained, out=steps[0])
    np.add(steps[0], ratios, out=steps[1])

    # From the observed counts towards the predicted ones, as far as none falls below 0.
    way = totals * (p[:, np.newaxis] + slopes[:, np.newaxis] * steps) - yes
    way /= np.maximum(way / (no + _TINY), -way / (yes + _TINY)).max(axis=(0, 1), initial=1)
    highest = _entropy(yes + way) + _entropy(no - way) - _entropy(totals)

    steps /= np.abs(steps).max(axis=(0, 1), initial=_FARTHEST) / _FARTHEST
    steps += log_odds[:, np.newaxis]
    lowest = _summed(yes, steps) - _summed(totals, np.log(1 + np.exp(steps)))
    return np.array([lowest, highest])


def _entropy(counts: Floats) -> Floats:
    return _summed(counts, np.log(np.maximum(counts, _TINY)))


def _summed(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("snm,snm->m", first, second))
