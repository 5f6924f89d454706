"""How sure a threshold is: the likelihood of every other place for it."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from oddsmith.batch import Floats, Mask
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.choosing import Slot, affordable, heights
from oddsmith.search.conditions.grounds import Ground
from oddsmith.search.conditions.splits import Run, Split
from oddsmith.table import Format, Shown, TableData

# How far the log-likelihood of the true threshold may lie below the best, at 95% (Siegmund 1988).
PLAUSIBLE_FALL = -log(1 - sqrt(0.95))
_FEWEST_POINTS = 12


@dataclass(frozen=True)
class Curve:
    """By threshold, with the other conditions held and every coefficient refitted."""

    thresholds: Floats
    logliks: Floats
    chosen: Mask
    plausible: Mask
    lowest: float
    highest: float


def curve_of(
    candidate: Candidate, split: Split, slot: Slot, ground: Ground, inflation: float
) -> Curve:
    """`inflation` is how many times the model's own variance the sandwich's is, or 1."""
    run = _places(split, slot)
    cuts, scores = run.cuts - (not split.holds[-1]), run.scores  # Gaps that are false rank first.
    # Where exact fits are dear, they go to the highest scores and to an even spread of the rest.
    count = max(3 * affordable(slot, ground), _FEWEST_POINTS)
    tried = np.arange(len(cuts))
    if count < len(cuts):
        spread = np.linspace(0, len(cuts) - 1, count // 3).astype(np.intp)
        near = np.argsort(-scores, kind="stable")[: count - count // 3]
        tried = np.unique(np.concatenate([spread, near, np.flatnonzero(cuts == split.cut)]))
    groups = np.array_split(tried, -(-len(tried) // max(affordable(slot, ground), 4)))
    logliks = np.concatenate([heights(slot, ground, [run.take(each)]) for each in groups])
    chosen = cuts[tried] == split.cut
    plausible = chosen | (logliks >= logliks.max() - PLAUSIBLE_FALL * inflation)

    # A place that was not tried is judged by the lowest score that was found plausible, or the
    # highest that was not.
    doubtful = scores >= min(
        scores[tried][plausible].min(), scores[tried][~plausible].max(initial=0)
    )
    doubtful[tried] = plausible
    ends = cuts[doubtful][[0, -1]] - 1
    if not candidate.every_value:  # The true threshold may lie inside the next bin.
        ends = np.clip(ends + np.array([-1, 1]), 0, len(candidate.edges) - 1)
    lowest, highest = candidate.edges[ends].tolist()
    return Curve(candidate.edges[cuts[tried] - 1], logliks, chosen, plausible, lowest, highest)


def _places(split: Split, slot: Slot) -> Run:
    """Every threshold that the condition could have, with the gaps on the same side."""
    size, gaps_first = len(split.holds), not split.holds[-1]
    rank = np.roll(np.arange(size, dtype=np.int16), -gaps_first)
    scores = np.full(size, np.nan)
    scores[split.cut + gaps_first] = 0
    for run in slot.scan.runs:
        if run.column == split.column and np.array_equal(run.rank, rank):
            scores[run.cuts] = run.scores
    cuts = np.flatnonzero(~np.isnan(scores[: size - 1 + gaps_first]))
    return Run(split.column, rank, cuts, scores[cuts])


def curve_table(column: str, curves: list[Curve], constant: float) -> TableData:
    """With several thresholds on one column, each place gets the best of moving any one there."""
    thresholds, at = np.unique(np.concatenate([x.thresholds for x in curves]), return_inverse=True)
    logliks = np.full(len(thresholds), -np.inf)
    np.maximum.at(logliks, at, np.concatenate([each.logliks for each in curves]))
    columns = {
        "threshold": thresholds,
        "loglik": logliks + constant,
        "chosen": np.bincount(at, np.concatenate([each.chosen for each in curves])) > 0,
        "plausible": np.bincount(at, np.concatenate([each.plausible for each in curves])) > 0,
    }
    shown = (
        Shown("threshold", "threshold"),
        Shown("log-likelihood", "loglik", Format.NUMBER),
        Shown("chosen", "chosen"),
        Shown("plausible", "plausible"),
    )
    note = (
        "The other conditions stay, and every coefficient is refitted. The plausible thresholds "
        "form a 95% likelihood-ratio set."
    )
    return TableData(f"Thresholds of {column}", columns, shown, (note,))
