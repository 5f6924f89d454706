"""Calibration beyond the intercept and slope: the smooth curve's knots, the ICI, O:E and groups."""

from functools import partial

import numpy as np

from oddsmith.analysis.performance.discrimination import RankedOutcomes
from oddsmith.analysis.performance.predicted_outcomes import PredictedOutcomes, prediction_rows
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.formula.functions import MIN_KNOTS
from oddsmith.inference.distributions import critical_value

_MAX_ICI_POINTS = 10_000


def calibration_knots(predictions: PredictedOutcomes, ranking: RankedOutcomes) -> tuple[float, ...]:
    """Harrell's quantiles, with more knots for more events. Too few distinct values give none."""
    totals = predictions.totals
    rarer = min(totals.events, totals.n - totals.events)
    count = 3 if rarer < 100 else 4 if rarer < 500 else 5
    outer = 0.1 if count == 3 else 0.05
    found = sorted(set(ranking.quantiles(np.linspace(outer, 1 - outer, count)).tolist()))
    return tuple(found) if len(found) >= MIN_KNOTS else ()


def integrated_calibration_index(predictions: PredictedOutcomes, ranking: RankedOutcomes) -> float:
    """The mean distance of the smooth curve from the predictions (Austin and Steyerberg 2019)."""
    # Neighbouring predictions are merged at their mean, so that large data need no further pass.
    weights, scale = ranking.yes + ranking.no, predictions.totals.n / predictions.totals.weight
    starts = np.arange(0, len(weights), len(weights) // _MAX_ICI_POINTS + 1)
    yes, n, sums = (
        scale * np.add.reduceat(each, starts)
        for each in (ranking.yes, weights, weights * ranking.lower_edges)
    )
    log_odds, knots = sums / n, calibration_knots(predictions, ranking)
    merged = PredictedOutcomes.of(SingleChunk(prediction_rows(Rows((), (), yes, n), log_odds)))
    try:
        coefficients = np.nan_to_num(merged.calibration_fit(knots).coefficients)
    except OddsmithError:  # As for the slope, whose note says why.
        return np.nan
    smooth = sigmoid(merged.calibration_design(knots, log_odds) @ coefficients)
    return float(np.average(np.abs(smooth - sigmoid(log_odds)), weights=n))


def observed_over_expected(predictions: PredictedOutcomes) -> tuple[float, float]:
    """The ratio, and the standard error of its logarithm by the delta method."""
    observed = predictions.totals.yes
    expected, squares, among_events = predictions.rows.fold(_summed_probabilities)
    if not observed or not expected:
        return (0.0 if expected else np.nan), np.nan
    if predictions.independent:
        variance = (1 - 2 * among_events / expected) / observed + squares / expected / expected
    else:
        influence = partial(_ratio_influence, observed, expected)
        variance = predictions.covariance(influence, 1).matrix[0, 0]
    return observed / expected, float(np.sqrt(np.maximum(variance, 0)))


def _summed_probabilities(rows: Rows) -> Floats:
    p = sigmoid(rows.values[0])
    weighted = p if rows.single else p * rows.case_weights()
    return np.array([weighted.sum(), weighted @ p, weighted @ (rows.response > 0)])


def _ratio_influence(observed: float, expected: float, rows: Rows) -> Floats:
    return ((rows.response > 0) / observed - sigmoid(rows.values[0]) / expected)[np.newaxis]


def risk_groups(ranking: RankedOutcomes, count: int) -> tuple[Floats, Floats, Floats]:
    """The weight, mean prediction and event rate of `count` equal groups. Ties stay together."""
    weights = ranking.yes + ranking.no
    middles = (weights.cumsum() - weights / 2) / weights.sum()
    groups = (middles * count).astype(np.intp)
    n, expected, events = (
        np.bincount(groups, each)[np.bincount(groups) > 0]
        for each in (weights, weights * sigmoid(ranking.lower_edges), ranking.yes)
    )
    return np.asarray(n, np.float64), expected / n, events / n


def wilson_interval(shares: Floats, n: Floats, level: float, df: float) -> tuple[Floats, Floats]:
    z = critical_value(level, df)
    centre = (shares + z * z / (2 * n)) / (1 + z * z / n)
    width = z * np.sqrt(shares * (1 - shares) / n + (z / (2 * n)) ** 2) / (1 + z * z / n)
    return np.clip(centre - width, 0, shares), np.clip(centre + width, shares, 1)
