"""`oddsmith review`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, warn_of_notes
from oddsmith.cli.output import Output, refuse_to_overwrite, write_points
from oddsmith.cli.review_options import ReviewOptions
from oddsmith.core.errors import OddsmithError


def command(
    model: Annotated[str, Parameter(help="A saved scorecard's JSON file.")],
    data: DataPath,
    /,
    *,
    woe: str | None = None,
    labels: list[str] | None = None,
    review: ReviewOptions = ReviewOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Test a saved scorecard on newer rows: gains, stability, cut-offs and results by group.

    Args:
        woe: Write the rows, with their weights of evidence, to this .csv, .tsv or .parquet file.
        labels: NAME=LABEL: what to call the outcome, a column or a level. Repeat it for more.
    """
    card = om.load(model)
    if not isinstance(card, om.PointsModel) or not card.supports("gains"):
        raise OddsmithError(
            f"'{model}' is not a scorecard. Make one with oddsmith scorecard --save."
        )
    for path in (output.save, output.report, woe):
        refuse_to_overwrite(model, path, "the card")
    with output.fitting(data):
        rows = reading.open(data)
    card = review.with_sampling(card, rows)
    tables = review.tables(card, rows, rows) | {"stability": card.stability(rows)}
    warn_of_notes(rows)
    write_woe = partial(card.write_woe, rows, woe) if woe else lambda: None
    write_points(card, output, {"information": card.information()}, tables, labels, rows, write_woe)
