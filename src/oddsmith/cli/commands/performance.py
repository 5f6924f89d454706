"""`oddsmith performance`."""

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, warn_of_notes
from oddsmith.cli.output import refuse_to_overwrite
from oddsmith.cli.table_output import OutcomeOptions, TableOutput
from oddsmith.core.errors import OddsmithError


def command(
    model: str,
    data: DataPath,
    /,
    *,
    by: str | None = None,
    against: str | None = None,
    level: float = 0.95,
    columns: OutcomeOptions = OutcomeOptions(),
    output: TableOutput = TableOutput(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Measure a saved model on new rows: in all, by group, or against another model.

    Args:
        model: A file that `--save` wrote.
        by: A column or condition, for the measures in each group.
        against: Another saved model, as Model 1. The table has the paired differences.
        level: The confidence level.
    """
    if by is not None and against is not None:
        raise OddsmithError("Give --by or --against, not both: they make different tables.")
    refuse_to_overwrite(data, output.output, "the data")
    loaded, rows, named = om.load(model), reading.open(data), columns.arguments()
    if against is None:
        output.write(loaded.performance(rows, by=by, level=level, **named))
    else:
        output.write(om.compare_performance(om.load(against), loaded, rows, level=level, **named))
    warn_of_notes(rows)
