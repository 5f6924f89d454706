"""`oddsmith validate`."""

import oddsmith as om
from oddsmith.cli.imputation_options import ImputeOptions
from oddsmith.cli.options import (
    DataPath,
    FamilyOptions,
    FileOptions,
    FormulaText,
    MethodOptions,
    RowOptions,
)
from oddsmith.cli.output import Output
from oddsmith.cli.table_options import ValidationOptions


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    bootstrap: int | None = None,
    folds: int | None = None,
    seed: int = 0,
    level: float = 0.95,
    row_options: RowOptions = RowOptions(),
    family: FamilyOptions = FamilyOptions(),
    method: MethodOptions = MethodOptions(),
    imputation: ImputeOptions = ImputeOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Fit a model, and estimate how well it will do on new rows.

    To validate a search, give --validate to find, score or scorecard.

    Args:
        bootstrap: Correct by this many bootstrap resamples, in place of cross-validation.
        folds: The number of folds for stratified cross-validation, in place of 10.
        seed: The same seed gives the same resamples.
        level: The confidence level of the corrected figures' intervals.
    """
    with output.fitting(data):
        model = om.fit(
            formula,
            reading.open(data),
            method=method.chosen(seed),
            **family.arguments(),
            **row_options.arguments(),
            **imputation.arguments(seed),
        )
        validation = ValidationOptions(True, folds, bootstrap).tables(model, seed, level)
    output.write(model, validation)
