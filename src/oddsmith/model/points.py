"""Whole points that add up to a model's log odds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import log

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.design.design import Design
from oddsmith.model.population import Population

SPARSE_BIN = 10  # With fewer rows of either outcome, a scorecard's bin has its points shrunk.
_GRID_STEP = 2.0**-44  # About 6e-14.


@dataclass(frozen=True)
class Item:
    """One term's points at each of its levels. A condition's levels are false, then true."""

    points: tuple[int, ...]
    woe: tuple[float, ...] = ()  # On a scorecard, each bin's weight of evidence.
    # Under sampling weights, each level's unweighted rows and events.
    n: tuple[float, ...] = ()
    events: tuple[float, ...] = ()
    fitted_woe: tuple[float, ...] = ()  # As the regression takes it: shrunk in a sparse bin.

    def __post_init__(self) -> None:
        if len(self.fitted_woe) not in (0, len(self.points)):
            raise ValueError("its weights of evidence do not match its points")
        if len(self.n) != len(self.events) or len(self.n) not in (0, len(self.points)):
            raise ValueError("its unweighted counts do not match its points")


@dataclass(frozen=True)
class Totals:
    """The total scores in increasing order, with the weighted events and non-events at each."""

    points: tuple[int, ...] = ()
    event_weights: tuple[float, ...] = ()
    non_event_weights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        increasing = all(low < high for low, high in pairwise(self.points))
        if not increasing or not len(self.points) == len(self.event_weights) == len(
            self.non_event_weights
        ):
            raise ValueError("its totals of points do not match their counts")


@dataclass(frozen=True)
class Scaling:
    """At `base_score` the odds against the event are `base_odds`; `pdo` more points double them."""

    base_score: float = 600
    base_odds: float = 50
    pdo: float = 20

    def line(self) -> tuple[float, float]:
        """The log odds of the event at a total of 0, and their change with each point."""
        per_point = round_for_exact_sums(-log(2) / self.pdo)
        return round_for_exact_sums(-log(self.base_odds) - per_point * self.base_score), per_point


@dataclass(frozen=True)
class LeftOut:
    """A column that is not on the scorecard."""

    column: str
    iv: float
    reason: str
    chi2: float | None = None  # The score test for adding it to the card.
    displaced_by: str | None = None
    correlation: float | None = None  # Of its weight of evidence with that column's.
    # By bin.
    bins: tuple[str, ...] = ()
    n: tuple[float, ...] = ()
    events: tuple[float, ...] = ()
    woe: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.bins) == len(self.n) == len(self.events) == len(self.woe):
            raise ValueError(f"the bins of {self.column} do not match their counts")


@dataclass(frozen=True)
class WoeRegression:
    """The log of the good:bad odds is the intercept plus each coefficient times its WoE."""

    intercept: float
    coefficients: tuple[float, ...]
    correlations: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        size = len(self.coefficients)
        if list(map(len, self.correlations)) != [size] * size:
            raise ValueError("its correlations do not match its coefficients")


@dataclass(frozen=True)
class Points:
    """A card of points. The log odds are linear in its total. Only a scorecard has a `scaling`."""

    log_odds_at_zero: float
    log_odds_per_point: float
    items: tuple[Item, ...] = ()  # One for each of the design's factors.
    base: int = 0  # The total on a scorecard that has no column.
    totals: Totals = Totals()
    scaling: Scaling | None = None
    left_out: tuple[LeftOut, ...] = ()
    fixed: tuple[str, ...] = ()  # The columns whose bins were given, and not searched for.
    regression: WoeRegression | None = None  # Model files of format 1 lack it.
    population: Population | None = None  # Where the fitting rows were oversampled.

    def __post_init__(self) -> None:
        fitted = sum(bool(item.fitted_woe) for item in self.items)
        if self.regression and not len(self.regression.coefficients) == len(self.items) == fitted:
            raise ValueError("its regression does not match its points")
        if not self.log_odds_per_point:
            raise ValueError("its points are worth nothing")

    def coefficients(self) -> Floats:
        """The intercept, then each level's log odds against its item's first level."""
        first = self.base + sum(item.points[0] for item in self.items)
        steps = [each - item.points[0] for item in self.items for each in item.points[1:]]
        return np.array(
            [
                self.log_odds_at_zero + self.log_odds_per_point * first,
                *np.multiply(steps, self.log_odds_per_point),
            ]
        )

    def describes(self, design: Design, coefficients: Floats) -> bool:
        """Whether the card and the predictions agree. In a damaged file they may not."""
        sizes = [len(item.points) for item in self.items]
        return (
            sizes == [len(factor.n) for factor in design.factors]
            and all(sizes)
            and not any(factor.reference for factor in design.factors)
            and (self.scaling is None or sizes == [len(item.woe) for item in self.items])
            and sum(self.totals.event_weights) > 0 < sum(self.totals.non_event_weights)
            and len(own := self.coefficients()) == len(coefficients)
            and np.allclose(own, coefficients, rtol=0, atol=1e-9)
        )


def reachable_totals(item_points: Iterable[Array]) -> Array:
    """Every sum of one of the points from each array, in increasing order."""
    totals, least = np.zeros(1, np.intp), 0
    for points in item_points:
        above = np.flatnonzero(np.bincount(points - points.min()))
        totals = np.flatnonzero(np.bincount(np.add.outer(totals, above).ravel()))
        least += int(points.min())
    return totals + least


def round_for_exact_sums(log_odds: float) -> float:
    """Round to a binary grid, on which sums are exact, so that equal totals tie exactly."""
    return round(log_odds / _GRID_STEP) * _GRID_STEP
