"""`oddsmith fit`."""

from functools import partial

import oddsmith as om
from oddsmith.cli.imputation_options import ImputationOptions
from oddsmith.cli.options import (
    DataPath,
    FamilyOptions,
    FileOptions,
    FormulaText,
    MethodOptions,
    RowOptions,
    warn_of_unused_seed,
)
from oddsmith.cli.output import Output
from oddsmith.cli.table_options import TableOptions


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    row_options: RowOptions = RowOptions(),
    family: FamilyOptions = FamilyOptions(),
    method: MethodOptions = MethodOptions(),
    imputation: ImputationOptions = ImputationOptions(),
    tables: TableOptions = TableOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Fit a model, and show its odds ratios and its odds table."""
    random = method.is_random or imputation.impute or tables.multiplicativity
    warn_of_unused_seed(tables.seed, used=random)
    with output.fitting(data):
        fit = partial(
            om.fit,
            data=reading.open(data),
            method=method.chosen(tables.seed),
            **family.arguments(),
            **imputation.fit_arguments(data, tables.seed),
            **row_options.arguments(),
        )
        model = fit(formula=formula)
    output.write(
        model,
        tables.build(model, lambda other: fit(formula=other, reference=None), for_json=output.json)
        | imputation.tables(model, tables),
        tables.named_labels(),
        options=tables,
        other_files=partial(imputation.save, model),
    )
