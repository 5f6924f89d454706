"""What `oddsmith score` and `oddsmith scorecard` share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from oddsmith.cli.output import Output

if TYPE_CHECKING:
    from oddsmith.api.points import PointsModel
    from oddsmith.api.table import Table


@Parameter(name="*", group="The rows")
@dataclass(frozen=True)
class Outcomes:
    event: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The outcome's value that is the event."""
    counts: str | None = None
    """The column of how many observations each row stands for."""
    trials: str | None = None
    """The column of totals, where the outcome is a number of events."""
    weights: str | None = None
    """The column of sampling weights."""


def write_points(
    model: "PointsModel",
    output: Output,
    in_summary: "Mapping[str, Table]",
    more: "Mapping[str, Table]",
) -> None:
    """The text has the card, the risks and `in_summary` already. JSON needs them by name."""
    own = {"card": model.card(), "risks": model.risks(), **in_summary} if output.json else {}
    output.write(model, {**own, **more})
