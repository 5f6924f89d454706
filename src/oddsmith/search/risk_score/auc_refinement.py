"""Among scores of nearly the same likelihood, the one with the highest AUC."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import Stream
from oddsmith.design.aggregation import sums_by_pattern
from oddsmith.search.candidates.binned_data import BinnedChunk
from oddsmith.search.risk_score.best_subset import PointsByCondition, SubsetProblem, integer_points

_MAX_ROUNDS, _SWAPS_PER_CONDITION, _ROUNDINGS = 3, 6, 3
_MAX_EXTRA_COST = 1.5  # The largest ratio of costs in a swap, because the AUC ignores costs.
_DEVIANCE_TOLERANCE = 12
_MIN_AUC_GAIN = 2e-4

CodedCondition = tuple[int, Mask]  # A candidate, and the codes in which a condition on it holds.
EventWeights = Callable[[BinnedChunk], tuple[Floats, Floats]]


def refine_by_auc(
    problem: SubsetProblem,
    chosen: list[int],
    max_points: int,
    aucs: Callable[[Sequence[PointsByCondition]], Floats],
) -> PointsByCondition:
    """Swap one condition at a time for one of its nearest rivals, while the AUC rises."""
    likeliest, best = integer_points(problem, chosen, max_points, 1)[0]
    for _ in range(_MAX_ROUNDS):
        rivals = [best]
        for leaving in best:
            others = [at for at in best if at != leaving]
            gains = problem.gains(others)
            gains[problem.costs > _MAX_EXTRA_COST * problem.costs[leaving]] = 0
            nearest = np.argsort(-gains, kind="stable")[:_SWAPS_PER_CONDITION]
            for at in nearest[gains[nearest] > 0].tolist():
                roundings = integer_points(problem, [*others, at], max_points, _ROUNDINGS)
                rivals += [
                    score for saved, score in roundings if saved > likeliest - _DEVIANCE_TOLERANCE
                ]
        measured = aucs(rivals).round(9)
        if measured.max() < measured[0] + _MIN_AUC_GAIN:
            break
        best = rivals[measured.argmax()]
    return best


def measure_aucs(
    parts: Stream[BinnedChunk],
    tests: Sequence[CodedCondition],
    events: EventWeights,
    scores: Sequence[PointsByCondition],
) -> Floats:
    """Each score's AUC, from one pass."""
    used = sorted({at for score in scores for at in score})
    points = np.array([[score.get(at, 0) for at in used] for score in scores])
    yes, no = parts.fold(partial(_by_total, [tests[at] for at in used], points, events))
    return np.asarray(np.vecdot(yes, no.cumsum(axis=1) - no / 2) / yes[0].sum() / no[0].sum())


def _by_total(
    tests: Sequence[CodedCondition], points: Array, events: EventWeights, part: BinnedChunk
) -> Floats:
    holds = [by_code.take(part.codes[at]) for at, by_code in tests]
    patterns, amounts = sums_by_pattern(holds, [2] * len(holds), len(part.rows), events(part))
    met = np.array(patterns, np.float32)
    sums = np.zeros((2, len(points), np.abs(points).sum(axis=1).max() + 1))
    for row, each in enumerate(points):
        own = np.flatnonzero(each)
        totals = (each[own].astype(np.float32) @ met[own] - each.clip(max=0).sum()).astype(np.intp)
        sums[:, row] = [np.bincount(totals, amount, sums.shape[2]) for amount in amounts]
    return sums
