"""The best few conditions and their whole points: by likelihood, then by AUC among near ties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import Stream
from oddsmith.design.aggregation import sums_by_pattern
from oddsmith.search.candidates.binned_data import BinnedChunk

# The best few conditions and their whole points, on a quadratic. No row is read here.

_SCALES = 40

PointsByCondition = dict[int, int]  # Points by condition.


@dataclass(frozen=True)
class SubsetProblem:
    """Log odds ratios b save a deviance of 2 b'linear - b'curvature b. Conditions have costs."""

    information: Floats
    gradient: Floats
    costs: Floats

    def information_of(self, chosen: list[int]) -> Floats:
        return self.information[np.ix_(chosen, chosen)]

    def log_odds_ratios(self, chosen: list[int]) -> Floats:
        return np.asarray(np.linalg.solve(self.information_of(chosen), self.gradient[chosen]))

    def deviance_reduction(self, chosen: list[int]) -> float:
        return float(
            self.gradient[chosen] @ self.log_odds_ratios(chosen) - self.costs[chosen].sum()
        )

    def gains(self, chosen: list[int]) -> Floats:
        """What each other condition would save beside those chosen, beyond what it must."""
        rows = self.information[chosen]
        explained = np.linalg.inv(rows[:, chosen]) @ rows
        left = self.information.diagonal() - np.einsum("km,km->m", explained, rows)
        left[chosen] = np.inf
        gains = (self.gradient - self.gradient[chosen] @ explained) ** 2 / left
        # Rounding makes equal conditions tie, so that the first wins from every source.
        return np.asarray(np.round(gains - self.costs, 6))


def best_subset(problem: SubsetProblem, most: int) -> list[int]:
    """Add and swap one at a time; then try again without each pair."""
    chosen = _grown(problem, [], most)
    for pair in combinations(range(min(len(chosen), 8)), 2):
        other = _grown(problem, [x for at, x in enumerate(chosen[::-1]) if at not in pair], most)
        if problem.deviance_reduction(other) > problem.deviance_reduction(chosen) + 1e-6:
            chosen = other[::-1]
    return chosen


def _grown(problem: SubsetProblem, chosen: list[int], most: int) -> list[int]:
    while len(chosen) < most and (gains := problem.gains(chosen)).max() > 0:
        chosen = [*chosen, int(gains.argmax())]
    unchanged = 0
    while unchanged < len(chosen):
        oldest, *chosen = chosen
        gains = problem.gains(chosen)
        best = int(gains.argmax())
        if gains[best] > max(gains[oldest], 0) + 1e-5:
            chosen, unchanged = [*chosen, best], 1
        elif gains[oldest] > 0:
            chosen, unchanged = [*chosen, oldest], unchanged + 1
        else:
            unchanged = 0
    return chosen


def integer_points(
    problem: SubsetProblem, chosen: list[int], most: int, count: int
) -> list[tuple[float, PointsByCondition]]:
    """The `count` best roundings of the log odds ratios at any scale, and what each saves."""
    ratios = problem.log_odds_ratios(chosen)
    scales = np.linspace(1, 1.4 * most + 1, _SCALES)[:, np.newaxis] / np.abs(ratios).max()
    points = np.clip(np.rint(scales * ratios), -most, most).astype(np.intp)
    points //= np.gcd.reduce(points, axis=1, keepdims=True)
    points = points[np.append(True, (points[1:] != points[:-1]).any(axis=1))]
    spread = np.vecdot(points @ problem.information_of(chosen), points)
    saved = (points @ problem.gradient[chosen]) ** 2 / spread
    return [
        (saved.item(row), {at: x for at, x in zip(chosen, points[row].tolist(), strict=True) if x})
        for row in np.argsort(-saved.round(6), kind="stable")[:count]
    ]


# Among scores of nearly the same likelihood, the one that ranks the rows best.

_ROUNDS, _RIVALS, _ROUNDINGS = 3, 6, 3
_MAX_EXTRA_COST = 1.5  # A rival may cost only this much more, for the AUC knows nothing of costs.
_DEVIANCE_TOLERANCE = 12  # In deviance.
_MIN_RISE = 2e-4  # In AUC.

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
    for _ in range(_ROUNDS):
        rivals = [best]
        for leaving in best:
            others = [at for at in best if at != leaving]
            gains = problem.gains(others)
            gains[problem.costs > _MAX_EXTRA_COST * problem.costs[leaving]] = 0
            nearest = np.argsort(-gains, kind="stable")[:_RIVALS]
            for at in nearest[gains[nearest] > 0].tolist():
                roundings = integer_points(problem, [*others, at], max_points, _ROUNDINGS)
                rivals += [
                    score for saved, score in roundings if saved > likeliest - _DEVIANCE_TOLERANCE
                ]
        measured = aucs(rivals).round(9)
        if measured.max() < measured[0] + _MIN_RISE:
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
