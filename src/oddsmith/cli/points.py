"""What `oddsmith score` and `oddsmith scorecard` share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from oddsmith.cli.options import pairs
from oddsmith.cli.output import Output
from oddsmith.cli.tables import labelled

if TYPE_CHECKING:
    from oddsmith.api.points import PointsModel
    from oddsmith.api.table import Table


def write_points(
    model: "PointsModel",
    output: Output,
    in_summary: "Mapping[str, Table]",
    more: "Mapping[str, Table]",
    labels: list[str] | None,
) -> None:
    """The text has the card, the risks and `in_summary` already. JSON needs them by name."""
    own = {"card": model.card(), "risks": model.risks(), **in_summary} if output.json else {}
    names = pairs(labels, "--labels age=Age")
    output.write(model, labelled(model, {**own, **more}, names), names)
