"""What a search of the data chose, for the statistics that must allow for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Multiplicity:
    """The candidate conditions of one column, summarised for the p-value of their maximum.

    They form `runs` sequences of nested conditions, with `steps` neighbouring pairs in all. `span`
    is the sum of -2 log(correlation) over those pairs. `columns` columns were searched.
    """

    runs: float = 1.0
    steps: int = 0
    span: float = 0.0
    columns: int = 1
    # Bartlett's factor for the likelihood ratio statistic in small groups.
    bartlett_factor: float = 1.0

    def __post_init__(self) -> None:
        if min(self.runs, self.columns, self.bartlett_factor) < 1 or min(self.steps, self.span) < 0:
            raise ValueError("its search tried no condition")


@dataclass(frozen=True)
class FoundCondition:
    """One condition, under its coefficient's name. A threshold has a range of plausible values."""

    name: str
    column: str
    multiplicity: Multiplicity
    chi2: float  # The likelihood ratio statistic, adjusted for the other terms.
    threshold: float | None = None
    threshold_lower: float | None = None
    threshold_upper: float | None = None


@dataclass(frozen=True)
class Profile:
    """A coefficient's profile likelihood intervals, one for each critical value `z`."""

    name: str
    chi2: float  # The likelihood ratio statistic for a coefficient of 0.
    z: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.z) == len(self.lower) == len(self.upper) or min(self.z, default=0) <= 0:
            raise ValueError(f"the intervals of {self.name} are incomplete")


@dataclass(frozen=True)
class SearchRecord:
    conditions: tuple[FoundCondition, ...]
    remarks: tuple[str, ...] = ()  # That none was found, or that a smooth term fits better.
    profiles: tuple[Profile, ...] = ()  # Saved, since a model file has no rows to profile.
