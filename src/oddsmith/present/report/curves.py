"""A curve in words: which way the odds go, whether they bend, and by how much they change."""

import numpy as np

from oddsmith.analysis.contrasts import curve_shape
from oddsmith.analysis.odds_ratios import value_label
from oddsmith.design.variables import ContinuousEffect
from oddsmith.errors import join_words
from oddsmith.model.model import FittedModel
from oddsmith.present.cells import p_phrase

_SMALLEST_SWING = 0.05  # Of the curve's height. A smaller change of direction is not described.


def direction(model: FittedModel, curve: ContinuousEffect, nonlinearity_p: float) -> str:
    """`the odds rise between 28 and 61`, or where they turn. Only a clear bend is described."""
    design = model.design
    if not design.factors[curve.factors[0]].percentiles:
        return "the odds vary with it"
    x, log_odds = curve_shape(model, curve)
    if len(x) < 2 or not np.ptp(log_odds):
        return "the odds vary with it"
    turns = _turning_points(log_odds)
    straight = nonlinearity_p >= 0.05
    stops = [0, *([] if straight else turns), len(x) - 1]
    moves = ["rise" if change > 0 else "fall" for change in np.diff(log_odds[stops])]
    low, *middle, high = (value_label(design, curve, x[at], x[-1] - x[0]) for at in stops)
    if middle:
        return (
            f"between {low} and {high} the odds {', then '.join(moves)}, "
            f"turning near {join_words(middle)}"
        )
    return f"the odds {moves[0]}{' on the whole' * bool(turns)} as it goes from {low} to {high}"


def nonlinearity_sentence(p: float) -> str:
    if np.isnan(p):
        return ""
    verdict = (
        "The relation is non-linear" if p < 0.05 else "There is no clear evidence of non-linearity"
    )
    return f" {verdict} ({p_phrase(p)})."


def _turning_points(y: np.ndarray) -> list[int]:
    from scipy.signal import find_peaks

    peaks = (find_peaks(each, prominence=_SMALLEST_SWING * np.ptp(y))[0] for each in (y, -y))
    return sorted(at for each in peaks for at in each.tolist())
