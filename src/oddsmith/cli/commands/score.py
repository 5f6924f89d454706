"""`oddsmith score`."""

from dataclasses import asdict

from oddsmith.cli.options import DataPath, FormulaText, Outcomes, Reading
from oddsmith.cli.output import Output, write_points
from oddsmith.cli.table_options import Validating


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    max_conditions: int = 7,
    max_points: int = 5,
    seed: int = 0,
    labels: list[str] | None = None,
    outcomes: Outcomes = Outcomes(),
    validating: Validating = Validating(),
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """Find a risk score: a few conditions worth whole points, and the risk at each total.

    Args:
        max_conditions: The most conditions.
        max_points: The most that one condition is worth.
        seed: The same seed gives the same resamples in validation.
        labels: NAME=LABEL: what to call the outcome, a column or a level. Repeat it for more.
    """
    from oddsmith.api.points import risk_score

    with output.fitting(data):
        model = risk_score(
            formula,
            reading.open(data),
            max_conditions=max_conditions,
            max_points=max_points,
            **asdict(outcomes),
        )
    write_points(model, output, {}, validating.of(model, seed), labels)
