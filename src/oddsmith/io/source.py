"""What every source of rows offers."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from types import MappingProxyType
from typing import Self

from oddsmith.core.batch import Batch, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream
from oddsmith.formula.response_labels import is_no_answer
from oddsmith.formula.tree import OrdinalScale


@dataclass(frozen=True)
class ColumnInfo:
    """What a column holds."""

    kind: Kind
    order: tuple[str, ...] | None = None  # The declared order of a categorical column's levels.
    label: str | None = None  # The variable label of a Stata, SPSS or SAS file.
    codes: bool = False  # Numbers typed as codes are, such as 042: as levels, they stay as typed.
    missing: frozenset[str] = frozenset()  # What `missing=` named, which a model never scores.
    ordered: bool = False  # Whether `order` is a scale, from low to high, and not just a listing.
    empty: bool = False  # Whether no cell has a value, so that `kind` says nothing.
    value_labels: tuple[tuple[float, str], ...] = ()  # A labelled category's codes and levels.
    off_scale: tuple[tuple[float, str], ...] = ()  # Labelled codes that may be no measurement.

    @property
    def scale(self) -> OrdinalScale:
        """The levels that a threshold can part, from low to high; none if they have no order."""
        codes = {label: code for code, label in self.value_labels}
        off = dict(self.off_scale)
        levels = self.order if self.order and (self.ordered or codes) else ()
        return {x: codes.get(x) for x in levels if not (codes.get(x) in off or is_no_answer(x))}


@dataclass(frozen=True)
class MissingRule:
    """Which values of a column were missing when a model was fitted."""

    missing: frozenset[str]
    has_na: bool  # Whether `NA` is one of its levels, as it is for Namibia.


class CellParseError(OddsmithError):
    """A cell cannot be read as the kind that was asked of its column."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (str(self), self.column)


class Source(ABC):
    """A table whose columns are found by name and read in batches."""

    names: tuple[str, ...]
    _missing_rules: Mapping[str, MissingRule] = MappingProxyType({})

    @abstractmethod
    def field(self, name: str) -> ColumnInfo:
        """What the column holds. Text that is mostly numbers, booleans or dates is of that kind."""

    @abstractmethod
    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        """The named columns, each converted to the given kind, under the names as given.

        A cell that does not convert raises `CellParseError` during the pass.
        """

    def checked_batches(self, kinds: Mapping[str, Kind], levels: Collection[str]) -> Stream[Batch]:
        """As `batches`, but raises `CellParseError` if the numbers of a column in `levels` turn
        out to be codes, which `field` could not tell from the first rows."""
        return self.batches(kinds)

    @abstractmethod
    def retain(self, names: Iterable[str]) -> "Source":
        """These columns for later passes: a private copy if they are small, else a reference."""

    def with_missing_rules(self, rules: Mapping[str, MissingRule]) -> Self:
        """The same rows, in which these columns are read as a model's fit read them."""
        source = copy(self)
        source._missing_rules = rules
        return source

    @property
    def known_rows(self) -> int | None:
        """How many rows there are, if that takes no reading."""
        return None

    @property
    def is_repeatable(self) -> bool:
        """Whether every pass gives the same rows, or else raises an error of its own."""
        return False

    @property
    def is_slow_to_read(self) -> bool:
        """Whether a pass parses a file or runs a job, and does not just look at memory."""
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of how the data were read, such as the encoding taken."""
        return ()

    def resolve_name(self, name: str) -> str:
        """The source's own spelling of a name: an exact match, else the one near match."""
        matches = self._by_name.get(name) or self._by_plain_name.get(normalize_name(name), [])
        if not matches:
            raise OddsmithError(
                f"There is no column {name!r}. {did_you_mean(name, self.names, 'column')}"
            )
        if len(matches) == 1:
            return matches[0]
        if len(set(matches)) == 1:
            raise OddsmithError(
                f"The header has the duplicate name {matches[0]!r}, {len(matches)} times. "
                "Give each column a name of its own."
            )
        raise OddsmithError(
            f"{name!r} could mean column {join_words(map(repr, matches), last='or')}. "
            "Write the name exactly as the header has it."
        )

    @lazy
    def _by_name(self) -> dict[str, list[str]]:
        return _grouped(self.names, self.names)

    @lazy
    def _by_plain_name(self) -> dict[str, list[str]]:
        return _grouped(map(normalize_name, self.names), self.names)


def normalize_name(name: str) -> str:
    """A name without its letter case and spacing: `Petal Length` and `petal_length` agree."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _grouped(keys: Iterable[str], names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, name in zip(keys, names, strict=True):
        groups.setdefault(key, []).append(name)
    return groups


class ResampledSource(Source):
    """A resample of another source. `batches` already hold the columns as `kinds` names them.

    Any that the other source lacks are numbers.
    """

    def __init__(self, whole: Source, kinds: Mapping[str, Kind], batches: Stream[Batch]) -> None:
        self._added = [name for name in kinds if name not in whole.names]
        self.names = (*whole.names, *self._added)
        self._whole, self._kinds, self._batches = whole, kinds, batches

    def resolve_name(self, name: str) -> str:
        try:
            return name if name in self._added else self._whole.resolve_name(name)
        except OddsmithError:
            # A column that the formula only takes away, as in `. - id`, was not kept.
            return name

    def field(self, name: str) -> ColumnInfo:
        return ColumnInfo(Kind.NUMBER) if name in self._added else self._whole.field(name)

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        # Reading other columns could cut the rows into other batches, and so change the resample.
        assert kinds.keys() <= self._kinds.keys()
        return self._batches

    def retain(self, names: Iterable[str]) -> "ResampledSource":
        return self
