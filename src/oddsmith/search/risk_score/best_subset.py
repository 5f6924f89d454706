"""Best-subset selection and rounding to whole points, on a quadratic log-likelihood."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oddsmith.core.batch import Floats

_SCALES = 40

PointsByCondition = dict[int, int]


@dataclass(frozen=True)
class SubsetProblem:
    """Coefficients b reduce the deviance by 2 b'gradient - b'information b, less their costs."""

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
        """The deviance that each other condition would save beside those chosen, less its cost."""
        rows = self.information[chosen]
        explained = np.linalg.inv(rows[:, chosen]) @ rows
        residual_variance = self.information.diagonal() - np.einsum("km,km->m", explained, rows)
        residual_variance[chosen] = np.inf
        gains = (self.gradient - self.gradient[chosen] @ explained) ** 2 / residual_variance
        # Rounding makes equal conditions tie, so that the first wins from every source.
        return np.asarray(np.round(gains - self.costs, 6))


def best_subset(problem: SubsetProblem, limit: int) -> list[int]:
    """Add and swap one at a time; then try again without each pair."""
    chosen = _add_and_swap(problem, [], limit)
    for pair in combinations(range(min(len(chosen), 8)), 2):
        other = _add_and_swap(
            problem, [x for at, x in enumerate(chosen[::-1]) if at not in pair], limit
        )
        if problem.deviance_reduction(other) > problem.deviance_reduction(chosen) + 1e-6:
            chosen = other[::-1]
    return chosen


def _add_and_swap(problem: SubsetProblem, chosen: list[int], limit: int) -> list[int]:
    while len(chosen) < limit and (gains := problem.gains(chosen)).max() > 0:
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
    problem: SubsetProblem, chosen: list[int], limit: int, count: int
) -> list[tuple[float, PointsByCondition]]:
    """The `count` best roundings of the log odds ratios at any scale, and what each saves."""
    ratios = problem.log_odds_ratios(chosen)
    scales = np.linspace(1, 1.4 * limit + 1, _SCALES)[:, np.newaxis] / np.abs(ratios).max()
    points = np.clip(np.rint(scales * ratios), -limit, limit).astype(np.intp)
    points //= np.gcd.reduce(points, axis=1, keepdims=True)
    points = points[np.append(True, (points[1:] != points[:-1]).any(axis=1))]
    variance = np.vecdot(points @ problem.information_of(chosen), points)
    saved = (points @ problem.gradient[chosen]) ** 2 / variance
    return [
        (saved.item(row), {at: x for at, x in zip(chosen, points[row].tolist(), strict=True) if x})
        for row in np.argsort(-saved.round(6), kind="stable")[:count]
    ]
