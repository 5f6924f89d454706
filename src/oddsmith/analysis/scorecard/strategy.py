"""Gains by score band, and what a cut-off does to all applicants and to groups of them.

An applicant is approved at the cut-off score or above it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.analysis.performance.by_group import group_order
from oddsmith.analysis.performance.discrimination import auc_and_ks
from oddsmith.analysis.scorecard.counts import ScoreCounts, ScoredSample
from oddsmith.analysis.tables.points_tables import fixed_decimals, whole_counts
from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import DisplayColumn, Format, TableData

_MAX_CUTOFFS = 25
_STEPS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """NaN for 0 / 0, and infinity for any other division by 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(top, bottom))


def discrimination(counts: ScoreCounts) -> tuple[float, float]:
    """The Gini coefficient and the Kolmogorov-Smirnov statistic."""
    if not counts.goods.any() or not counts.bads.any():
        return np.nan, np.nan
    auc, ks = auc_and_ks(counts.bads[::-1], counts.goods[::-1])
    return 2 * float(auc) - 1, float(ks)


def gains_table(sample: ScoredSample, bands: int | Sequence[int]) -> TableData:
    """From the lowest scores up. `bands` is how many of about equal size, or where each starts."""
    counts = sample.overall
    if isinstance(bands, int):
        # All the rows at one score go to the band that holds their middle rank.
        keys = np.floor((np.cumsum(counts.n) - counts.n / 2) * bands / counts.n.sum() + 1e-9)
    else:
        keys = np.searchsorted(bands, counts.scores, "right")
    _, first, band = np.unique(keys, return_index=True, return_inverse=True)
    goods, bads, expected = (
        np.bincount(band, each) for each in (counts.goods, counts.bads, counts.n * counts.predicted)
    )
    n, low, high = goods + bads, counts.scores[first], np.maximum.reduceat(counts.scores, first)
    below, goods_below, bads_below = (ratio(x.cumsum(), x.cumsum()[-1]) for x in (n, goods, bads))
    columns: dict[str, Array] = {
        "points": low,
        "up_to": high,
        "n": n,
        "goods": goods,
        "bads": bads,
        "bad_rate": bads / n,
        "expected_bad_rate": expected / n,
        "odds": ratio(goods, bads),
        "cumulative_share": below,
        "cumulative_goods": goods_below,
        "cumulative_bads": bads_below,
        "lift": ratio(bads / n, bads.sum() / n.sum()),
        "cumulative_lift": bads_below / below,
        "ks": np.abs(bads_below - goods_below),
    }
    names = _band_names(low, high, None if isinstance(bands, int) else bands)
    shown = (
        DisplayColumn("score band", "points", overrides=dict(enumerate(names))),
        whole_counts("goods", "goods", goods),
        whole_counts("bads", "bads", bads),
        DisplayColumn("actual", "bad_rate", Format.PERCENT, group="Bad rate"),
        DisplayColumn("expected", "expected_bad_rate", Format.PERCENT, group="Bad rate"),
        fixed_decimals("odds", "odds", columns["odds"], 1),
        DisplayColumn("goods", "cumulative_goods", Format.PERCENT, group="Cumulative"),
        DisplayColumn("bads", "cumulative_bads", Format.PERCENT, group="Cumulative"),
        fixed_decimals("lift", "lift", columns["lift"], 2),
        fixed_decimals("KS", "ks", columns["ks"]),
    )
    gini, ks = discrimination(counts)
    guide = "Odds are good:bad. Lift is the band's bad rate over that of all rows."
    overall = [] if np.isnan(gini) else [f"Over all scores, Gini is {gini:.3f} and KS is {ks:.3f}."]
    return TableData("Gains by score band", columns, shown, (*overall, guide, *sample.notes))


def _band_names(low: Array, high: Array, starts: Sequence[int] | None) -> list[str]:
    if starts is None:
        return [_span(*each) for each in zip(low.tolist(), high.tolist(), strict=True)]
    inner = (_span(start, stop - 1) for start, stop in pairwise(starts))
    names = [f"<{starts[0]}", *inner, f">={starts[-1]}"]
    return [names[at] for at in np.searchsorted(starts, low, "right")]


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}{' to ' if low < 0 else '-'}{high}"


def _approved(counts: ScoreCounts, cutoffs: ArrayLike) -> tuple[Floats, Floats]:
    """The goods and the bads at or above each cut-off."""
    at = np.searchsorted(counts.scores, cutoffs)
    goods, bads = (np.append(x[::-1].cumsum()[::-1], 0)[at] for x in (counts.goods, counts.bads))
    return goods, bads


def best_cutoff(counts: ScoreCounts, gain: float, loss: float) -> int:
    """The lowest of the cut-offs with the most profit. It may approve nobody."""
    cutoffs = np.append(counts.scores, counts.scores[-1] + 1)
    goods, bads = _approved(counts, cutoffs)
    return int(cutoffs[np.argmax(gain * goods - loss * bads)])


def cutoffs_table(sample: ScoredSample, gain: float, loss: float, step: int | None) -> TableData:
    """The multiples of `step` that span the scores, and the cut-off with the most profit."""
    counts = sample.overall
    low, high, best = counts.scores[0], counts.scores[-1], best_cutoff(counts, gain, loss)
    step = step or next((x for x in _STEPS if (high - low) / x <= _MAX_CUTOFFS), _STEPS[-1])
    cutoffs = np.union1d(np.arange(low // step * step, high + 1, step), [best])
    goods, bads = _approved(counts, cutoffs)
    (all_goods,), (all_bads,) = _approved(counts, [low])
    profit = gain * goods - loss * bads
    columns: dict[str, Array] = {
        "cutoff": cutoffs,
        "approved": goods + bads,
        "approval_rate": (goods + bads) / (all_goods + all_bads),
        "bad_rate": ratio(bads, goods + bads),
        "goods_declined": 1 - ratio(goods, all_goods),
        "bads_approved": ratio(bads, all_bads),
        "profit": profit,
        "profit_per_applicant": profit / (all_goods + all_bads),
    }
    shown = (
        DisplayColumn("cut-off", "cutoff", Format.COUNT),
        DisplayColumn("approved", "approval_rate", Format.PERCENT),
        DisplayColumn("bad rate", "bad_rate", Format.PERCENT),
        DisplayColumn("goods declined", "goods_declined", Format.PERCENT),
        DisplayColumn("bads approved", "bads_approved", Format.PERCENT),
        fixed_decimals("profit", "profit", profit, 0 if np.abs(profit).max() >= 100 else 2),
    )
    notes = (
        "Scores at or above the cut-off are approved. The bad rate is among those approved.",
        f"With a gain of {gain:,.10g} on a good and a loss of {loss:,.10g} on a bad, profit is "
        f"highest at a cut-off of {best}.",
    )
    return TableData("Cut-offs", columns, shown, (*notes, *sample.notes))


def groups_table(sample: ScoredSample, by: str, cutoff: float) -> TableData:
    names = sorted(sample.groups, key=group_order)
    groups = [sample.groups[name] for name in names]
    n, bads, expected, points = np.array(
        [[x.n.sum(), x.bads.sum(), x.n @ x.predicted, x.n @ x.scores] for x in groups]
    ).T
    gini, ks = np.array([discrimination(each) for each in groups]).T
    goods_approved, bads_approved = np.array([_approved(each, cutoff) for each in groups]).T
    approval = (goods_approved + bads_approved) / n
    largest = int(n.argmax())
    columns: dict[str, Array] = {
        "group": np.array(names, object),
        "n": n,
        "bads": bads,
        "bad_rate": bads / n,
        "expected_bad_rate": expected / n,
        "mean_points": points / n,
        "gini": gini,
        "ks": ks,
        "approval_rate": approval,
        "approval_ratio": ratio(approval, approval[largest]),
        "approved_bad_rate": ratio(bads_approved, goods_approved + bads_approved),
        "goods_declined": 1 - ratio(goods_approved, [each.goods.sum() for each in groups]),
        "bads_approved": ratio(bads_approved, bads),
    }
    shown = (
        DisplayColumn("group", "group"),
        whole_counts("n", "n", n),
        DisplayColumn("actual", "bad_rate", Format.PERCENT, group="Bad rate"),
        DisplayColumn("expected", "expected_bad_rate", Format.PERCENT, group="Bad rate"),
        fixed_decimals("Gini", "gini", gini, 2),
        DisplayColumn("rate", "approval_rate", Format.PERCENT, group="Approval"),
        fixed_decimals("ratio", "approval_ratio", columns["approval_ratio"], 2, "Approval"),
        DisplayColumn("declined", "goods_declined", Format.PERCENT, group="Goods"),
        DisplayColumn("approved", "bads_approved", Format.PERCENT, group="Bads"),
    )
    note = f"Approval ratios are against the largest group, {names[largest]}."
    return TableData(
        f"Results by {by}, at a cut-off of {cutoff:.10g}", columns, shown, (note, *sample.notes)
    )
