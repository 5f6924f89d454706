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
    by_name,
    parse_pairs,
    warn_of_notes,
    warn_of_unused_seed,
)
from oddsmith.cli.output import Output, write_points
from oddsmith.cli.review_options import ReviewOptions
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
    min_share: list[str] | None = None
    """The least share of the rows in a bin, or COLUMN=SHARE repeated: by default 0.05."""
    max_bins: list[str] | None = None
    """The most ordinary bins in a column, or COLUMN=BINS repeated: by default 8."""
    min_iv: list[str] | None = None
    """Leave out a column whose information value is lower; or COLUMN=IV repeated."""
    special: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """Codes that get a bin each: -9,-1 for every number, or COLUMN=-9,-1 repeated.
    Codes after a name share a bin: 'income=no file:-9,-8;-1'."""
    bins: list[str] | None = None
    """Your own bins: age=25,40 for edges, or 'job=a,b;c' for groups. Repeat it for more."""
    unseen: list[str] | None = None
    """worst, or COLUMN=LEVEL repeated: the level whose bin takes unseen levels."""
    missing_bin: list[str] | None = None
    """worst or nearest, or COLUMN=VALUE repeated: the bin that missing values join."""
    population_rate: float | None = None
    """The bad rate of the population from which the rows were oversampled."""

    def arguments(self) -> dict[str, Any]:
        bins = parse_pairs(self.bins, "--bins age=25,40") or {}
        limits = {
            name: _by_column(f"--{name.replace('_', '-')}", given or [default], _number)
            for name, given, default in (
                ("max_bins", self.max_bins, "8"),
                ("min_iv", self.min_iv, "0"),
                ("min_share", self.min_share, ""),
            )
        }
        return (
            asdict(self)
            | limits
            | {
                "monotone": _by_column("--monotone", self.monotone or ["auto"], _shape),
                "special": _by_column("--special", self.special or [], _special),
                "bins": {name: _bins(text) for name, text in bins.items()},
                "unseen": _by_column("--unseen", self.unseen or [], str) or None,
                "missing_bin": _by_column("--missing-bin", self.missing_bin or [], str) or None,
            }
        )


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    test: str | None = None,
    stability: str | None = None,
    seed: int = 0,
    labels: list[str] | None = None,
    card: CardOptions = CardOptions(),
    review: ReviewOptions = ReviewOptions(),
    outcomes: OutcomeOptions = OutcomeOptions(),
    validation: ValidationOptions = ValidationOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Build a credit scorecard: bins for each column, with more points for lower risk.

    Args:
        test: A file of newer rows with outcomes, on which to measure the card.
        stability: A file of newer rows, whose population stability to show.
        seed: The same seed gives the same resamples in validation.
        labels: NAME=LABEL: what to call the outcome, a column or a level. Repeat it for more.
    """
    warn_of_unused_seed(seed, used=validation.is_wanted)
    newer = stability or test
    with output.fitting(data), output.fitting(newer or data), output.fitting(test or data):
        rows, test_rows = reading.open(data), reading.open(test) if test else None
        model = om.scorecard(formula, rows, **card.arguments(), **asdict(outcomes))
    if review.by and not test and outcomes.subset:
        raise OddsmithError("--by would use the rows outside --subset too. Give --test as well.")
    model = review.with_sampling(model, newer)
    more = review.tables(model, test_rows, rows)
    if newer:
        newer_rows = reading.open(stability) if stability else test_rows
        more["stability"] = model.stability(newer_rows)
        warn_of_notes(test_rows, newer_rows)
    more |= validation.tables(model, seed)
    write_points(model, output, {"information": model.information()}, more, labels, test_rows)


def _by_column(option: str, given: list[str], read: Callable[[str], object]) -> object:
    """NAME=VALUE options as a dict, or else one value for every column."""
    split = by_name(given)
    named = {name: read(value) for name, value in split.items() if value is not None}
    if named and None in split.values():
        raise OddsmithError(f"Give {option} either for every column, or as COLUMN=VALUE for each.")
    return named or read(",".join(given))


def _shape(text: str) -> str | bool:
    return {"true": True, "false": False}.get(text.lower(), text)


def _number(text: str) -> object:
    """Text that is no number is left for `om.scorecard` to refuse."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text or None


def _special(text: str) -> list[Any]:
    pools: list[Any] = []
    for pool in text.split(";"):
        name, colon, codes = pool.rpartition(":")
        pools += [{name: _items(codes)}] if colon else _items(codes)
    return pools


def _items(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _bins(text: str) -> list[Any]:
    return [_items(group) for group in text.split(";") if group] if ";" in text else _items(text)
