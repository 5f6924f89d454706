"""`oddsmith recalibrate`."""

from typing import Annotated

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, warn_of_notes
from oddsmith.cli.output import Output, refuse_to_overwrite
from oddsmith.cli.table_output import OutcomeOptions


def command(
    model: str,
    data: DataPath,
    /,
    *,
    slope: Annotated[bool, Parameter(negative="--no-slope")] = True,
    columns: OutcomeOptions = OutcomeOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Refit a saved model's intercept and calibration slope to new rows.

    Args:
        model: A file that `--save` wrote.
        slope: Whether to refit the slope as well as the intercept.
    """
    for path in (output.save, output.report):
        refuse_to_overwrite(model, path, "the original model")
    with output.fitting(data):
        loaded, rows = om.load(model), reading.open(data)
        updated = loaded.recalibrate(rows, slope, **columns.arguments())
    warn_of_notes(rows)
    output.write(updated, {})
