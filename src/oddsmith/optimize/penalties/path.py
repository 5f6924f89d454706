"""Penalised fits at one strength, or along a decreasing sequence with warm starts."""

from collections.abc import Iterator
from math import ceil, log10

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.optimize.penalties.proximal_newton import (
    PenalisedProblem,
    PenaltyWeights,
    ProximalIterate,
    proximal_newton,
)

_STRENGTHS_PER_DECADE, _MAX_STRENGTHS = 12, 100
_MIN_MIX = 1e-3  # Ridge has no strength that zeroes everything, so it starts as this mix would.
_EXACT_TOLERANCE = 1e-7  # The last step leaves an error of about its square.
_WARM_START_TOLERANCE, _NULL_TOLERANCE = 0.02, 1e-11


def null_iterate(problem: PenalisedProblem) -> ProximalIterate:
    """Each sample's fit of the intercept alone."""
    factors = problem.scaling.penalty_factors
    infinite_l1 = PenaltyWeights(np.where(factors > 0, 1e100, 0.0), np.zeros_like(factors))
    return proximal_newton(
        problem, problem.start(), infinite_l1, np.full(len(factors), _NULL_TOLERANCE)
    )[1]


def strength_grid(
    problem: PenalisedProblem, null: ProximalIterate, mix: float, min_ratio: float
) -> Floats:
    """From the least strength that zeroes every slope, down to `min_ratio` times that.

    Columns that are not standardised enter at strengths as varied as their sizes, so the grid
    goes on until the penalty on the smallest has fallen as far.
    """
    scaling = problem.scaling
    penalised = (scaling.penalty_factors[0] > 0) & (scaling.scales[0] > 0)
    gradients, factors = np.abs(null.gradient[0, penalised]), scaling.penalty_factors[0, penalised]
    if gradients.max(initial=0) < 1e-14:
        return np.ones(1)
    top = (gradients / np.maximum(mix * factors, _MIN_MIX * (1 - mix) * factors**2)).max()
    bottom = min_ratio * gradients.max() / (mix * factors + (1 - mix) * factors**2).max()
    count = ceil(_STRENGTHS_PER_DECADE * log10(top / bottom) - 1e-6) + 1
    return np.geomspace(top, bottom, min(count, _MAX_STRENGTHS))


def follow_path(
    problem: PenalisedProblem,
    point: ProximalIterate,
    strengths: Floats,
    mix: float,
    tolerances: Floats,
    at_once: int,
) -> Iterator[Floats]:
    """The coefficients, (s, k), at each strength. `at_once` strengths share their passes."""
    count = len(tolerances)
    for start in range(0, len(strengths), at_once):
        batch = strengths[start : start + at_once]
        fits = np.tile(np.arange(count), len(batch))
        penalties = problem.penalties(fits, batch.repeat(count), mix)
        coefficients, point = proximal_newton(
            problem, point.take(fits), penalties, tolerances[fits]
        )
        point = point.take(slice(-count, None))
        yield from coefficients.reshape(len(batch), count, -1)


def approximate_solution(
    problem: PenalisedProblem, strength: float, mix: float
) -> tuple[Floats, ProximalIterate]:
    """A rough minimum, as a warm start for a fit to more rows."""
    start = problem.start()
    penalties = problem.penalties(start.samples, np.array([strength]), mix)
    return proximal_newton(problem, start, penalties, np.array([_WARM_START_TOLERANCE]))


def solve_exactly(
    problem: PenalisedProblem, point: ProximalIterate, strength: float, mix: float
) -> tuple[Floats, ProximalIterate]:
    """One fit's minimum, and the last iterate before it, with its exact information."""
    penalties = problem.penalties(point.samples, np.array([strength]), mix)
    coefficients, point = proximal_newton(
        problem, point, penalties, np.array([_EXACT_TOLERANCE]), exact=True
    )
    return coefficients[0], point


def penalised_df(
    problem: PenalisedProblem, point: ProximalIterate, coefficients: Floats, ridge: float
) -> float:
    """The trace of the hat matrix of the columns in the model; for the lasso, their rank."""
    intercept = problem.scaling.intercept
    factors = problem.scaling.penalty_factors[point.samples[0]]
    columns = np.flatnonzero(((coefficients != 0) | (factors == 0))[intercept:]) + intercept
    l2 = ridge * factors[columns] ** 2
    return intercept + problem.effective_df(point, columns, l2)
