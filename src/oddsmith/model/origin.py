"""Where a model's terms and coefficients came from, which decides what may be said of them."""

from dataclasses import dataclass

from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord


@dataclass(frozen=True)
class KnownOdds:
    """The user stated the odds ratios; there were no data."""


@dataclass(frozen=True)
class Recalibrated(KnownOdds):
    """Another model's coefficients times `slope`, with intercepts refitted to new rows."""

    slope: float
    n: float
    events: float
    loglik: float  # In those rows, by which they are recognised.


@dataclass(frozen=True)
class Prespecified:
    """The user's formula gave the terms, and they were estimated with no shrinkage."""


@dataclass(frozen=True)
class Penalty:
    """The coefficients were shrunk by a ridge, lasso or elastic-net penalty."""

    strength: float
    mix: float  # 0 for ridge, 1 for lasso.
    standardize: bool
    folds: int = 0  # Of the cross-validation that chose the strength; 0 if it was given.
    seed: int = 0


Origin = KnownOdds | Prespecified | Penalty | SearchRecord | Points

# By the name that a model file gives each.
ORIGINS: dict[str, type[Origin]] = {
    "recalibrated": Recalibrated,  # Before its base class.
    "known odds": KnownOdds,
    "prespecified": Prespecified,
    "penalty": Penalty,
    "search": SearchRecord,
    "points": Points,
}
