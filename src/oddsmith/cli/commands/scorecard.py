"""`oddsmith scorecard`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import (
    DataPath,
    FileOptions,
    FormulaText,
    OutcomeOptions,
    name_and_value,
    parse_pairs,
)
from oddsmith.cli.output import Output, write_points
from oddsmith.cli.table_options import ValidationOptions
from oddsmith.core.errors import OddsmithError


@Parameter(name="*", group="The card")
@dataclass(frozen=True)
class CardOptions:
    base_score: float = 600
    """The total at which the odds against the event are --base-odds to 1."""
    base_odds: float = 50
    """The odds against the event at --base-score."""
    pdo: float = 20
    """The points that double the odds against the event."""
    monotone: list[str] | None = None
    """SHAPE, or COLUMN=SHAPE repeated: auto, true, false, increasing, decreasing, peak, valley."""
    min_share: float | None = None
    """The least share of the rows in a bin: by default 0.05, or less for a rare flag."""
    max_bins: int = 8
    """The most bins in a column, besides those of missing values and special codes."""
    min_iv: float = 0
    """Leave out a column whose information value is lower."""
    special: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """Codes that get a bin each: -9,-1 for every number, or COLUMN=-9,-1 repeated."""
    bins: list[str] | None = None
    """Your own bins: age=25,40 for edges, or 'job=a,b;c' for groups. Repeat it for more."""
    unseen: list[str] | None = None
    """COLUMN=LEVEL: the level whose bin takes unseen levels. Repeat it for more."""

    def arguments(self) -> dict[str, Any]:
        bins = parse_pairs(self.bins, "--bins age=25,40") or {}
        return asdict(self) | {
            "monotone": _by_column("--monotone", self.monotone or ["auto"], _shape),
            "special": _by_column("--special", self.special or [], _items),
            "bins": {name: _bins(text) for name, text in bins.items()},
            "unseen": parse_pairs(self.unseen, "--unseen job=other"),
        }


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    stability: str | None = None,
    seed: int = 0,
    labels: list[str] | None = None,
    card: CardOptions = CardOptions(),
    outcomes: OutcomeOptions = OutcomeOptions(),
    validation: ValidationOptions = ValidationOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Build a credit scorecard: bins for each column, with more points for lower risk.

    Args:
        stability: A file of newer rows, whose population stability to show.
        seed: The same seed gives the same resamples in validation.
        labels: NAME=LABEL: what to call the outcome, a column or a level. Repeat it for more.
    """
    with output.fitting(data), output.fitting(stability or data):
        model = om.scorecard(formula, reading.open(data), **card.arguments(), **asdict(outcomes))
        more = {"stability": model.stability(reading.open(stability))} if stability else {}
    more |= validation.tables(model, seed)
    write_points(model, output, {"information": model.information()}, more, labels)


def _by_column(option: str, given: list[str], read: Callable[[str], object]) -> object:
    """NAME=VALUE options as a dict, or else one value for every column."""
    split = [name_and_value(each) for each in given]
    named = {name: read(value) for name, value in split if value is not None}
    if named and any(value is None for _, value in split):
        raise OddsmithError(f"Give {option} either for every column, or as COLUMN=VALUE for each.")
    return named or read(",".join(given))


def _shape(text: str) -> str | bool:
    return {"true": True, "false": False}.get(text.lower(), text)


def _items(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _bins(text: str) -> list[Any]:
    return [_items(group) for group in text.split(";") if group] if ";" in text else _items(text)
