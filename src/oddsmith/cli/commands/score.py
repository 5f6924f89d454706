"""`oddsmith score`."""

from dataclasses import asdict

import oddsmith as om
from oddsmith.cli.options import (
    DataPath,
    FileOptions,
    FormulaText,
    OutcomeOptions,
    warn_of_unused_seed,
)
from oddsmith.cli.output import Output, write_points
from oddsmith.cli.table_options import ValidationOptions


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    max_conditions: int = 7,
    max_points: int = 5,
    seed: int = 0,
    labels: list[str] | None = None,
    outcomes: OutcomeOptions = OutcomeOptions(),
    validation: ValidationOptions = ValidationOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Find a risk score: a few conditions worth whole points, and the risk at each total.

    Args:
        max_conditions: The most conditions.
        max_points: The most that one condition is worth.
        seed: The same seed gives the same resamples in validation.
        labels: NAME=LABEL: what to call the outcome, a column or a level. Repeat it for more.
    """
    warn_of_unused_seed(seed, used=validation.is_wanted)
    with output.fitting(data):
        model = om.risk_score(
            formula,
            reading.open(data),
            max_conditions=max_conditions,
            max_points=max_points,
            **asdict(outcomes),
        )
    write_points(model, output, {}, validation.tables(model, seed), labels)
