"""What a search of the data chose, for the statistics that must allow for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Multiplicity:
    """The conditions that were tried in one column, as much as their maximal statistic needs.

    They lie in `runs` of nested conditions, with `steps` from one to the next in all. `span` sums
    -2 log of the correlation across each step. `columns` such families competed.
    """

    runs: float = 1.0
    steps: int = 0
    span: float = 0.0
    columns: int = 1
    excess: float = 1.0  # How much a likelihood ratio runs above chi-squared in groups this small.

    def __post_init__(self) -> None:
        if min(self.runs, self.columns, self.excess) < 1 or min(self.steps, self.span) < 0:
            raise ValueError("its search tried no condition")


@dataclass(frozen=True)
class FoundCondition:
    """One condition, under its coefficient's name. A threshold has a range of plausible values."""

    name: str
    column: str
    family: Multiplicity
    chi2: float  # What it adds to twice the log-likelihood, beside the other terms.
    threshold: float | None = None
    lowest: float | None = None
    highest: float | None = None


@dataclass(frozen=True)
class Profile:
    """A coefficient's limits where its profile likelihood has fallen by each `z` squared over 2."""

    name: str
    chi2: float  # Twice the fall at 0.
    z: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.z) == len(self.lower) == len(self.upper) or min(self.z, default=0) <= 0:
            raise ValueError(f"the limits of {self.name} are not whole")


@dataclass(frozen=True)
class SearchRecord:
    conditions: tuple[FoundCondition, ...]
    remarks: tuple[str, ...] = ()  # That none was found, or that a smooth term fits better.
    profiles: tuple[Profile, ...] = ()  # Kept in a file, which has no rows to work them out from.
