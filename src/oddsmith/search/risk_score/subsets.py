"""The best few conditions and their whole points, on a quadratic. No row is read here."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oddsmith.batch import Floats

_SCALES = 40

Score = dict[int, int]  # Points by condition.


@dataclass(frozen=True)
class Problem:
    """Log odds ratios b save a deviance of 2 b'linear - b'curvature b. Conditions have costs."""

    curvature: Floats
    linear: Floats
    costs: Floats

    def among(self, chosen: list[int]) -> Floats:
        return self.curvature[np.ix_(chosen, chosen)]

    def ratios(self, chosen: list[int]) -> Floats:
        return np.asarray(np.linalg.solve(self.among(chosen), self.linear[chosen]))

    def saved(self, chosen: list[int]) -> float:
        return float(self.linear[chosen] @ self.ratios(chosen) - self.costs[chosen].sum())

    def gains(self, chosen: list[int]) -> Floats:
        """What each other condition would save beside those chosen, beyond what it must."""
        rows = self.curvature[chosen]
        explained = np.linalg.inv(rows[:, chosen]) @ rows
        left = self.curvature.diagonal() - np.einsum("km,km->m", explained, rows)
        left[chosen] = np.inf
        gains = (self.linear - self.linear[chosen] @ explained) ** 2 / left
        # Rounding makes equal conditions tie, so that the first wins from every source.
        return np.asarray(np.round(gains - self.costs, 6))


def best_subset(problem: Problem, most: int) -> list[int]:
    """Add and swap one at a time; then try again without each pair."""
    chosen = _grown(problem, [], most)
    for pair in combinations(range(min(len(chosen), 8)), 2):
        other = _grown(problem, [x for at, x in enumerate(chosen[::-1]) if at not in pair], most)
        if problem.saved(other) > problem.saved(chosen) + 1e-6:
            chosen = other[::-1]
    return chosen


def _grown(problem: Problem, chosen: list[int], most: int) -> list[int]:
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


def whole_points(
    problem: Problem, chosen: list[int], most: int, count: int
) -> list[tuple[float, Score]]:
    """The `count` best roundings of the log odds ratios at any scale, and what each saves."""
    ratios = problem.ratios(chosen)
    scales = np.linspace(1, 1.4 * most + 1, _SCALES)[:, np.newaxis] / np.abs(ratios).max()
    points = np.clip(np.rint(scales * ratios), -most, most).astype(np.intp)
    points //= np.gcd.reduce(points, axis=1, keepdims=True)
    points = points[np.append(True, (points[1:] != points[:-1]).any(axis=1))]
    spread = np.vecdot(points @ problem.among(chosen), points)
    saved = (points @ problem.linear[chosen]) ** 2 / spread
    return [
        (saved.item(row), {at: x for at, x in zip(chosen, points[row].tolist(), strict=True) if x})
        for row in np.argsort(-saved.round(6), kind="stable")[:count]
    ]
