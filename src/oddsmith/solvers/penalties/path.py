"""Fits along a falling sequence of strengths, each started from the one before."""

from collections.abc import Iterator
from math import ceil, log10

import numpy as np

from oddsmith.batch import Floats
from oddsmith.solvers.penalties.descent import (
    PenalisedProblem,
    PenaltyWeights,
    ProximalIterate,
    proximal_newton,
)

_STRENGTHS_PER_DECADE, _MAX_STRENGTHS = 12, 100
_MIN_MIX = 1e-3  # Ridge has no strength that zeroes everything, so it starts as this mix would.
_EXACT = 1e-7  # One more exact step leaves about the square of this.


def null_iterate(surface: PenalisedProblem) -> ProximalIterate:
    """Each sample's fit of the intercept alone."""
    factors = surface.scaling.penalty_factors
    barred = PenaltyWeights(np.where(factors > 0, 1e100, 0.0), np.zeros_like(factors))
    return proximal_newton(surface, surface.start(), barred, np.full(len(factors), 1e-11))[1]


def strength_grid(
    surface: PenalisedProblem, null: ProximalIterate, mix: float, depth: float
) -> Floats:
    """From where the first sample's coefficients all vanish, down to `depth` times that.

    Columns that are not standardised enter at strengths as varied as their sizes, so the grid
    goes on until the penalty on the smallest has fallen as far.
    """
    scaling = surface.scaling
    live = (scaling.penalty_factors[0] > 0) & (scaling.scales[0] > 0)
    pulls, factors = np.abs(null.gradient[0, live]), scaling.penalty_factors[0, live]
    if pulls.max(initial=0) < 1e-14:
        return np.ones(1)
    top = (pulls / np.maximum(mix * factors, _MIN_MIX * (1 - mix) * factors**2)).max()
    bottom = depth * pulls.max() / (mix * factors + (1 - mix) * factors**2).max()
    count = ceil(_STRENGTHS_PER_DECADE * log10(top / bottom) - 1e-6) + 1
    return np.geomspace(top, bottom, min(count, _MAX_STRENGTHS))


def follow_path(
    surface: PenalisedProblem,
    place: ProximalIterate,
    strengths: Floats,
    mix: float,
    tolerances: Floats,
    at_once: int,
) -> Iterator[Floats]:
    """The coefficients, (s, k), at each strength. `at_once` strengths share their passes."""
    count = len(tolerances)
    for start in range(0, len(strengths), at_once):
        some = strengths[start : start + at_once]
        fits = np.tile(np.arange(count), len(some))
        penalties = surface.penalties(fits, some.repeat(count), mix)
        found, place = proximal_newton(surface, place.take(fits), penalties, tolerances[fits])
        place = place.take(slice(-count, None))
        yield from found.reshape(len(some), count, -1)


def approximate_solution(
    surface: PenalisedProblem, strength: float, mix: float
) -> tuple[Floats, ProximalIterate]:
    """Near enough to a subsample's minimum to start from."""
    start = surface.start()
    penalties = surface.penalties(start.samples, np.array([strength]), mix)
    return proximal_newton(surface, start, penalties, np.array([0.02]))


def solve_exactly(
    surface: PenalisedProblem, place: ProximalIterate, strength: float, mix: float
) -> tuple[Floats, ProximalIterate]:
    """One fit's minimum, and a place beside it with its exact curvature."""
    penalties = surface.penalties(place.samples, np.array([strength]), mix)
    found, place = proximal_newton(surface, place, penalties, np.array([_EXACT]), exact=True)
    return found[0], place


def penalised_df(
    surface: PenalisedProblem, place: ProximalIterate, found: Floats, ridge: float
) -> float:
    """The trace of the hat matrix of the columns in the model; for the lasso, their rank."""
    intercept = surface.scaling.intercept
    columns = np.flatnonzero(found[intercept:]) + intercept
    ridges = ridge * surface.scaling.penalty_factors[place.samples[0], columns] ** 2
    return intercept + surface.effective_df(place, columns, ridges)
