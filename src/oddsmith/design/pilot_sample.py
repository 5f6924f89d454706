"""A weighted subsample, whose fit gives a large fit its starting values."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Mask
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design
from oddsmith.design.model_frame import RowCounts, Rows, concatenate_rows

_RUN_LENGTH = 32  # Neighbouring rows share cache lines, so they come almost free.
_MIN_ROWS_PER_LEVEL = 40  # Sampled rows of a level, below which all of its rows are taken.
_MAX_CELLS = 3_000_000
_MIN_ROWS, _MAX_ROWS = 8_000, 150_000
_USUAL_STRIDE, _MIN_STRIDE = 24, 4  # One row in so many is sampled.


def draw_pilot_sample(
    design: Design, tally: RowCounts, rows: Stream[Rows], size: int, dense: int
) -> Rows | None:
    """A systematic sample, with all the rows of a rare outcome or level, and expansion weights.

    None if the data are too small to gain from it. `dense` is the number of dense columns.
    """
    wanted = max(size // _USUAL_STRIDE, 100 * design.n_columns, _MIN_ROWS)
    wanted = min(wanted, _MAX_ROWS, _MAX_CELLS // dense)
    stride = size // wanted
    if stride < _MIN_STRIDE or wanted < 5 * design.n_columns:
        return None
    rare_rows = _MIN_ROWS_PER_LEVEL * stride * tally.n / size
    counts = sorted(n for factor in design.factors for n in factor.n if n < rare_rows)
    affordable = np.searchsorted(np.cumsum(counts), wanted * tally.n / size, side="right")
    limit = counts[affordable] if affordable < len(counts) else rare_rows
    rare = {
        at: np.array(factor.n) < limit
        for at, factor in enumerate(design.factors)
        if min(factor.n, default=limit) < limit
    }
    by_outcome = design.response.n if design.response else (tally.n - tally.events, tally.events)
    rare_outcomes = np.array(by_outcome) / tally.n * size <= wanted / len(by_outcome)
    return concatenate_rows(rows.fold(partial(_sample, stride, rare, rare_outcomes)))


def _sample(stride: int, rare: dict[int, Mask], rare_outcomes: Mask, rows: Rows) -> list[Rows]:
    starts = np.arange(0, len(rows), _RUN_LENGTH * stride)
    at: Array = (starts[:, np.newaxis] + np.arange(_RUN_LENGTH)).ravel()
    at = at[at < len(rows)]
    expansion = np.full(len(at), len(rows) / max(len(at), 1))
    if rare or rare_outcomes.any():
        always = _has_outcome(rows, rare_outcomes)
        for factor, is_rare in rare.items():
            always |= is_rare.take(rows.values[factor])
        sampled = ~always[at]
        at = np.concatenate([at[sampled], np.flatnonzero(always)])
        expansion = np.append(expansion[sampled], np.ones(np.count_nonzero(always)))
    chosen = rows.take(at)
    totals = expansion if chosen.totals is None else expansion * chosen.totals
    response = chosen.response * expansion if chosen.response_labels is None else chosen.response
    return [replace(chosen, response=response, totals=totals)]


def _has_outcome(rows: Rows, outcomes: Mask) -> Mask:
    """The rows with any of these levels; for a binary outcome, non-events then events."""
    if rows.response_labels is not None:
        return outcomes.take(rows.response)
    non_events = rows.response < (1 if rows.totals is None else rows.totals)
    return np.asarray((outcomes[0] & non_events) | (outcomes[1] & (rows.response > 0)))
