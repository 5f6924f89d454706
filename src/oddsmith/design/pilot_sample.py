"""A subsample that stands for all the rows, to start a large fit from."""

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


def draw_pilot_sample(
    design: Design, tally: RowCounts, rows: Stream[Rows], size: int, dense: int
) -> Rows | None:
    """Evenly spread rows, and all those of a rare outcome or level, each weighted for the rest.

    None if the data are too small to gain from it. `dense` is the columns that a row packs to.
    """
    wanted = min(max(size // 24, 100 * design.n_columns, 8_000), 150_000, _MAX_CELLS // dense)
    stride = size // wanted
    if stride < 4 or wanted < 5 * design.n_columns:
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
    fewer = min(tally.events, tally.n - tally.events)
    rare_outcome = None if fewer / tally.n * size > wanted / 2 else fewer == tally.events
    return concatenate_rows(rows.fold(partial(_thinned, stride, rare, rare_outcome)))


def _thinned(
    stride: int, rare: dict[int, Mask], rare_outcome: bool | None, rows: Rows
) -> list[Rows]:
    starts = np.arange(0, len(rows), _RUN_LENGTH * stride)
    at: Array = (starts[:, np.newaxis] + np.arange(_RUN_LENGTH)).ravel()
    at = at[at < len(rows)]
    stands_for = np.full(len(at), len(rows) / max(len(at), 1))
    if rare or rare_outcome is not None:
        always = np.zeros(len(rows), bool)
        for factor, is_rare in rare.items():
            always |= is_rare.take(rows.values[factor])
        if rare_outcome is not None:
            always |= (
                rows.response > 0
                if rare_outcome
                else rows.response < (1 if rows.totals is None else rows.totals)
            )
        sampled = ~always[at]
        at = np.concatenate([at[sampled], np.flatnonzero(always)])
        stands_for = np.concatenate(
            [stands_for[sampled], np.ones(len(at) - np.count_nonzero(sampled))]
        )
    chosen = rows.take(at)
    totals = stands_for if chosen.totals is None else stands_for * chosen.totals
    return [replace(chosen, response=chosen.response * stands_for, totals=totals)]
