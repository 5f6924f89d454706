"""The special columns: those that say how a row counts, or which rows belong together."""

from dataclasses import dataclass, fields

from oddsmith.core.lazy import lazy

# These identify groups of rows, and may be of any kind. The others are numbers.
GROUP_KEYS = frozenset({"strata", "matched", "cluster", "group"})
# These become part of the response. The others travel with the rows as they are.
FREQUENCIES = frozenset({"counts", "trials"})


@dataclass(frozen=True)
class SpecialColumns:
    """Each field is an option of `fit`, and holds the name of a column."""

    counts: str | None = None
    trials: str | None = None
    weights: str | None = None
    offset: str | None = None
    cluster: str | None = None
    strata: str | None = None
    group: str | None = None  # Of a random intercept. It comes from the formula, and is no option.
    matched: str | None = None

    @lazy
    def given(self) -> dict[str, str]:
        """The columns by option."""
        named = ((each.name, getattr(self, each.name)) for each in fields(self))
        return {option: column for option, column in named if column is not None}

    @property
    def unit(self) -> str | None:
        """The column whose rows are resampled together, and count as one in a sandwich."""
        return self.cluster or self.group

    @property
    def is_survey(self) -> bool:
        """Whether these describe a sampling design, whose primary units are any clusters."""
        return self.strata is not None or (self.weights is not None and self.cluster is not None)

    @property
    def numeric(self) -> set[str]:
        """The columns that must hold numbers."""
        return {column for option, column in self.given.items() if option not in GROUP_KEYS}
