"""The exact conditional interval for the odds ratio of a two-by-two table (Cornfield 1956).

Given the margins of the table [[a, b], [c, d]], its first cell has Fisher's noncentral
hypergeometric distribution. Each bound is the odds ratio that leaves (1 - level) / 2 in one tail.
"""

import numpy as np

from oddsmith.core.batch import Floats

_MAX_CELLS = 2_000_000  # Tables times support points, in one array.
_MAX_STEPS = 100
_MAX_STEP_SIZE = 3.0
_TOLERANCE = 1e-7


def exact_odds_ratio_interval(
    yes: Floats, no: Floats, base_yes: float, base_no: float, level: float
) -> tuple[Floats, Floats]:
    """For each level's counts against the baseline's. An empty margin gives 0 to infinity."""
    pairs, inverse = np.unique(yes + 1j * no, return_inverse=True)
    tail = (1 - level) / 2
    lower = _log_lower(pairs.real, pairs.imag, base_yes, base_no, tail)
    upper = -_log_lower(pairs.imag, pairs.real, base_no, base_yes, tail)
    return np.exp(lower)[inverse], np.exp(upper)[inverse]


def _log_lower(a: Floats, b: Floats, c: float, d: float, tail: float) -> Floats:
    """The log odds ratio at which a first cell of `a` or more has probability `tail`."""
    cell_sd = (1 / (a + 0.5) + 1 / (b + 0.5) + 1 / (c + 0.5) + 1 / (d + 0.5)) ** -0.5
    # Counts further than this from `a` have negligible probability.
    half_width = np.minimum(12 * cell_sd + 40, np.maximum(np.minimum(a, d), np.minimum(b, c)) + 1)
    # Tables with the same width, rounded up to a power of 2, are solved together.
    widths = 2 ** np.ceil(np.log2(half_width)).astype(int)
    bounds = np.log((a + 0.5) * (d + 0.5) / ((b + 0.5) * (c + 0.5))) - 2 / cell_sd
    bounded = (a > 0) & (d > 0)
    for width in np.unique(widths[bounded]):
        same_width = np.flatnonzero(bounded & (widths == width))
        for batch in np.array_split(same_width, -(-len(same_width) * width // _MAX_CELLS)):
            bounds[batch] = _solve(
                a[batch, np.newaxis], b[batch, np.newaxis], c, d, bounds[batch], tail, width
            )
    return np.where(bounded, bounds, -np.inf)


def _solve(
    a: Floats, b: Floats, c: float, d: float, start: Floats, tail: float, width: int
) -> Floats:
    """Newton's method on the log of the tail, over the counts within `width` of `a`."""
    distances = np.arange(width)
    with np.errstate(divide="ignore"):
        log_ratios_up = np.log(
            np.maximum(b - distances, 0)
            * np.maximum(c - distances, 0)
            / ((a + distances + 1) * (d + distances + 1))
        )
        log_ratios_down = np.log(
            np.maximum(a - distances, 0)
            * np.maximum(d - distances, 0)
            / ((b + distances + 1) * (c + distances + 1))
        )
    log_coefficients = np.hstack(
        [log_ratios_down.cumsum(axis=1)[:, ::-1], np.zeros_like(a), log_ratios_up.cumsum(axis=1)]
    )
    shifts, log_odds_ratio = np.arange(-width, width + 1.0), start
    # The log of the tail is concave in the log odds ratio, so Newton's method converges.
    for _ in range(_MAX_STEPS):
        logs = log_coefficients + log_odds_ratio[:, np.newaxis] * shifts
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        total, above = weights.sum(axis=1), weights[:, width:].sum(axis=1)
        slope = weights[:, width:] @ shifts[width:] / above - weights @ shifts / total
        step = np.clip(np.log(tail * total / above) / slope, -_MAX_STEP_SIZE, _MAX_STEP_SIZE)
        log_odds_ratio = log_odds_ratio + step
        if np.abs(step).max() < _TOLERANCE:
            break
    return log_odds_ratio
