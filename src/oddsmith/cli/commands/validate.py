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


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    bootstrap: int | None = None,
    folds: int = 10,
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
        folds: The number of folds for stratified cross-validation.
        seed: The same seed gives the same resamples.
        level: The confidence level of the corrected figures' intervals.
    """
    with output.fitting(data):
        model = om.fit(
            formula,
            reading.open(data),
            method=method.chosen(),
            **family.arguments(),
            **row_options.arguments(),
            **imputation.arguments(seed),
        )
        validation = model.validate(bootstrap, folds, seed, level=level)
    output.write(model, {"validation": validation})
