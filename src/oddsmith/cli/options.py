"""Options that several commands share. They mirror the Python names."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import oddsmith as om
from oddsmith.core.errors import warn

if TYPE_CHECKING:
    from oddsmith.io.source import Source

DataPath = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="A file or a glob; - for standard input.")
]
FormulaText = Annotated[str, Parameter(help="The outcome, ~, and the terms, in quotes.")]


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True)
class FileOptions:
    sheet: str | None = None
    """The sheet of an Excel workbook."""
    encoding: str | None = None
    """The text encoding, where it is not UTF-8, UTF-16, Shift JIS or Windows-1252."""
    delimiter: str | None = None
    """The character between cells."""
    decimal: str | None = None
    """The decimal mark: . or ,"""
    dates: str | None = None
    """The order of a date's parts: dmy, mdy or ymd."""
    units: bool = False
    """Pass over a row of units below the header."""
    header: Annotated[bool, Parameter(negative="--no-header")] = True
    """Whether the table begins with its columns' names. If not, they are x0, x1, ..."""
    rows: tuple[int, int] | None = None
    """FIRST LAST: the lines that hold the table, header included, counted from 1."""
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """A code that means a missing value, or COLUMN=CODE for one column. Repeat it for more."""

    def open(self, data: str) -> "Source":
        options = asdict(self)
        if self.missing:
            options["missing"] = list(map(_missing_code, self.missing))
        return om.source(data, **options)


def warn_of_notes(*sources: "Source | None") -> None:
    """Say how the files were read, such as which sheet, where no model's summary does."""
    for note in dict.fromkeys(note for each in sources if each is not None for note in each.notes):
        warn(note)


def warn_of_unused_seed(seed: int, *, used: object) -> None:
    from oddsmith.core.seeds import checked_seed

    if checked_seed(seed) and not used:
        warn("--seed has no effect, because nothing in this command is random.")


def _missing_code(text: str) -> str | dict[str, str]:
    """COLUMN=CODE, or a code for every column, which may be one such as <=5."""
    match = re.fullmatch(r"([^=]*[^=<>!])=(.*)", text, re.DOTALL)
    return {match[1].strip(): match[2]} if match else text


@Parameter(name="*", group="The rows")
@dataclass(frozen=True)
class OutcomeOptions:
    event: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The outcome's value that is the event."""
    counts: str | None = None
    """The column of how many observations each row stands for."""
    trials: str | None = None
    """The column of totals, where the outcome is a number of events."""
    weights: str | None = None
    """The column of sampling weights."""
    subset: str | None = None
    """A condition for the rows to fit, such as "age >= 20". In a survey, a domain."""


@Parameter(name="*", group="The rows")
@dataclass(frozen=True)
class RowOptions(OutcomeOptions):
    reference: list[str] | None = None
    """COLUMN=LEVEL: the level that a category's others are compared with. Repeat it for more."""
    offset: str | None = None
    """A column that is added to the log odds."""
    matched: str | None = None
    """The column of matched sets, for conditional logistic regression."""
    cluster: str | None = None
    """The column that groups rows which are not independent; a survey's sampling unit."""
    strata: str | None = None
    """The column of a survey's sampling strata."""
    correlation: Literal["exchangeable"] | None = None
    """With --cluster: fit GEE with this working correlation."""
    small_sample: Annotated[bool, Parameter(negative="--no-small-sample")] = True
    """With --cluster: whether to correct the errors for few clusters, and use t limits."""
    robust: bool = False
    """Use robust (HC0) standard errors."""

    def arguments(self) -> dict[str, Any]:
        """Those that were given, as `om.fit` takes them."""
        given = asdict(self) | {"reference": parse_pairs(self.reference, "--reference race=white")}
        defaults = asdict(RowOptions())
        return {name: value for name, value in given.items() if value != defaults[name]}


@Parameter(name="*", group="The outcome's levels")
@dataclass(frozen=True)
class FamilyOptions:
    family: Literal["binary", "multinomial", "ordinal"] = "binary"
    """For an outcome with more than two levels: ordinal if they have an order."""
    order: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """The levels from lowest to highest, as none,mild,severe. Or repeat it, once for each level."""

    def arguments(self) -> dict[str, Any]:
        order = self.order
        if order is not None and len(order) == 1:
            order = [level.strip() for level in order[0].split(",")]
        return {"family": self.family, "order": order}


@Parameter(name="*", group="The method")
@dataclass(frozen=True)
class MethodOptions:
    method: Literal["auto", "ml", "firth", "flic", "ascent", "ridge", "lasso", "elastic-net"] = (
        "auto"
    )
    """auto is maximum likelihood, or FLIC where separation leaves that no answer."""
    rate: float | None = None
    """For ascent: the share of the gradient that each step adds."""
    steps: int | None = None
    """For ascent: how many steps to take."""
    start: float | None = None
    """For ascent: where every coefficient starts."""
    strength: float | None = None
    """For a penalty: its strength. Cross-validation picks it if this is left out."""
    mix: float | None = None
    """For elastic-net: the lasso's share of the penalty."""
    standardize: Annotated[bool | None, Parameter(negative="--no-standardize")] = None
    """For a penalty: whether it applies to standardised columns, as it does by default."""

    @property
    def is_random(self) -> bool:
        """Whether cross-validation picks a penalty."""
        return self.method in ("ridge", "lasso", "elastic-net") and self.strength is None

    def chosen(self, seed: int) -> Any:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        name, accepted = _METHOD_OBJECTS.get(given.pop("method"), (None, ()))
        for option in given.keys() - accepted:
            raise om.OddsmithError(
                f"--{option} has no meaning with --method {self.method}. Choose the method that "
                "takes it."
            )
        given |= {"seed": seed} if self.is_random else {}
        return self.method if name is None else getattr(om, name)(**given)


_METHOD_OBJECTS: dict[str, tuple[str | None, tuple[str, ...]]] = {
    "ascent": ("GradientAscent", ("rate", "steps", "start")),
    "ridge": ("Ridge", ("strength", "standardize")),
    "lasso": ("Lasso", ("strength", "standardize")),
    "elastic-net": ("ElasticNet", ("strength", "standardize", "mix")),
}


def name_and_value(text: str) -> tuple[str, str | None]:
    """NAME or NAME=VALUE. The name may be a condition or a level, with = inside it."""
    match = re.fullmatch(r"((?:\[[^]]*]|[<>=!]=(?= )|[^=])++)=(.*)", text, re.DOTALL)
    return (text.strip(), None) if match is None else (match[1].strip(), match[2].strip())


def by_name(given: Iterable[str] | None) -> dict[str, str | None]:
    """Repeated NAME or NAME=VALUE options as a dict."""
    found: dict[str, str | None] = {}
    for name, value in map(name_and_value, given or ()):
        if found.setdefault(name, value) != value:
            raise om.OddsmithError(
                f"One option names {name!r} twice, with different values. Keep one of them."
            )
    return found


def parse_pairs(given: Iterable[str] | None, example: str) -> dict[str, str] | None:
    """Repeated NAME=VALUE options as a dict."""
    found = {}
    for name, value in by_name(given).items():
        if value is None:
            raise om.OddsmithError(f"{name!r} needs = and a value, as in {example}.")
        found[name] = value
    return found or None
