"""What a family reports when its likelihood has no finite maximum."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Separation:
    """Some observations can be predicted perfectly; if `complete`, all of them can."""

    columns: tuple[int, ...]  # The positions of the parameters that have no finite estimate.
    n_perfectly_predicted: float
    complete: bool


@dataclass(frozen=True)
class NearSeparation(Separation):
    """There is a maximum, but so far out that its information is lost to rounding."""

    n_perfectly_predicted: float = 0
    complete: bool = False
