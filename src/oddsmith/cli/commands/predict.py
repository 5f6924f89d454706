"""`oddsmith predict`."""

from typing import Annotated

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, warn_of_notes
from oddsmith.cli.output import refuse_to_overwrite


def command(
    model: str,
    data: DataPath,
    /,
    *,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    threshold: float | None = None,
    reading: FileOptions = FileOptions(),
) -> None:
    """Write the input's columns, then each row's probability and class.

    A multinomial or ordinal model gives each level's probability, and the likeliest level.

    Args:
        model: A file that `--save` wrote. A risk score or scorecard adds its points too.
        output: A .csv, .tsv or .parquet file. Left out, CSV goes to standard output.
        threshold: The probability from which the class is 1; by default 0.5.
    """
    refuse_to_overwrite(model, output, "the model")
    loaded, source = om.load(model), reading.open(data)
    loaded.write_predictions(source, output or "-", threshold)
    warn_of_notes(source)
