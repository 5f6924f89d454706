"""Options of the commands that test a saved model, or give one table."""

from dataclasses import asdict, dataclass
from json import dumps
from typing import TYPE_CHECKING, Annotated, cast

from cyclopts import Parameter

import oddsmith as om

if TYPE_CHECKING:
    from oddsmith.analysis.performance.evaluation_data import OutcomeColumns


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class TableOutput:
    output: str | None = None
    """Save the table to this .docx, .xlsx, .html, .tex, .md, .csv or .txt file."""
    json: bool = False
    """Print one JSON object, at full precision, in place of the text."""

    def write(self, table: "om.Table") -> None:
        if self.output:
            table.save(self.output)
        print(dumps(table.to_dict()) if self.json else table)


@Parameter(name="*", group="Where the data differ from those of the fit")
@dataclass(frozen=True)
class OutcomeOptions:
    outcome: str | None = None
    """The outcome, written like the left side of a formula."""
    event: str | None = None
    """The outcome's level that is the event."""
    counts: str | None = None
    """The column of how many observations each row stands for."""
    trials: str | None = None
    """The column of trials, where the outcome counts events."""
    weights: str | None = None
    """The column of sampling weights."""
    cluster: str | None = None
    """The column of clusters or sampling units."""
    strata: str | None = None
    """The column of a survey's strata."""
    oversampled: Annotated[bool | None, Parameter(negative="--no-oversampled")] = None
    """For a scorecard with a population rate: whether the rows were oversampled as its own were."""

    def arguments(self) -> "OutcomeColumns":
        return cast("OutcomeColumns", {x: y for x, y in asdict(self).items() if y is not None})
