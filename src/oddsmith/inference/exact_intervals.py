"""Exact conditional limits for the odds ratio of a two-by-two table (Cornfield 1956)."""

import numpy as np

from oddsmith.core.batch import Floats

_MAX_CELLS = 2_000_000


def exact_odds_ratio_interval(
    yes: Floats, no: Floats, base_yes: float, base_no: float, level: float
) -> tuple[Floats, Floats]:
    """For each pair of counts against the baseline's. An empty margin gives 0 to infinity."""
    pairs, back = np.unique(yes + 1j * no, return_inverse=True)
    tail = (1 - level) / 2
    lower = _log_lower(pairs.real, pairs.imag, base_yes, base_no, tail)
    upper = -_log_lower(pairs.imag, pairs.real, base_no, base_yes, tail)
    return np.exp(lower)[back], np.exp(upper)[back]


def _log_lower(a: Floats, b: Floats, c: float, d: float, tail: float) -> Floats:
    """The log odds ratio at which a first cell of `a` or more has probability `tail`."""
    spread = (1 / (a + 0.5) + 1 / (b + 0.5) + 1 / (c + 0.5) + 1 / (d + 0.5)) ** -0.5
    # Counts further than this from `a` have no probability to speak of.
    reach = np.minimum(12 * spread + 40, np.maximum(np.minimum(a, d), np.minimum(b, c)) + 1)
    widths = 2 ** np.ceil(np.log2(reach)).astype(int)
    limits = np.log((a + 0.5) * (d + 0.5) / ((b + 0.5) * (c + 0.5))) - 2 / spread
    bounded = (a > 0) & (d > 0)
    for width in np.unique(widths[bounded]):
        alike = np.flatnonzero(bounded & (widths == width))
        for some in np.array_split(alike, -(-len(alike) * width // _MAX_CELLS)):
            limits[some] = _solve(
                a[some, np.newaxis], b[some, np.newaxis], c, d, limits[some], tail, width
            )
    return np.where(bounded, limits, -np.inf)


def _solve(
    a: Floats, b: Floats, c: float, d: float, start: Floats, tail: float, width: int
) -> Floats:
    moves = np.arange(width)
    with np.errstate(divide="ignore"):
        up = np.log(
            np.maximum(b - moves, 0)
            * np.maximum(c - moves, 0)
            / ((a + moves + 1) * (d + moves + 1))
        )
        down = np.log(
            np.maximum(a - moves, 0)
            * np.maximum(d - moves, 0)
            / ((b + moves + 1) * (c + moves + 1))
        )
    ways = np.hstack([down.cumsum(axis=1)[:, ::-1], np.zeros_like(a), up.cumsum(axis=1)])
    shifts, limit = np.arange(-width, width + 1.0), start
    # The log of the tail is concave in the log odds ratio, so Newton's steps close in on it.
    for _ in range(100):
        logs = ways + limit[:, np.newaxis] * shifts
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        whole, above = weights.sum(axis=1), weights[:, width:].sum(axis=1)
        slope = weights[:, width:] @ shifts[width:] / above - weights @ shifts / whole
        step = np.clip(np.log(tail * whole / above) / slope, -3, 3)
        limit = limit + step
        if np.abs(step).max() < 1e-7:
            break
    return limit
