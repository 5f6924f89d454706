"""`oddsmith find`."""

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, FormulaText, RowOptions, warn_of_unused_seed
from oddsmith.cli.output import Output
from oddsmith.cli.table_options import TableOptions, ValidationOptions, labelled


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    max_conditions: int = 5,
    min_share: float | None = None,
    alpha: float = 0.05,
    row_options: RowOptions = RowOptions(),
    tables: TableOptions = TableOptions(),
    validation: ValidationOptions = ValidationOptions(),
    output: Output = Output(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Find thresholds and groups of levels, with p-values that allow for the search.

    Each bare column is searched. Conditions, I(age) and C(race) stay as adjustment.

    Args:
        max_conditions: A ceiling. The data decide how many are kept, which may be none.
        min_share: The least share of the rows on each side of a condition.
        alpha: Keep a condition if its p-value, allowing for the search, is at most this.
    """
    for option in sorted(row_options.arguments().keys() & {"matched", "strata", "correlation"}):
        raise om.OddsmithError(
            f"A search cannot allow for --{option}. Find the conditions with --cluster in its "
            "place, and then give them to `oddsmith fit`."
        )
    warn_of_unused_seed(tables.seed, used=validation.is_wanted or tables.multiplicativity)
    with output.fitting(data):
        source = reading.open(data)
        model = om.find_conditions(
            formula,
            source,
            max_conditions=max_conditions,
            min_share=min_share,
            alpha=alpha,
            seed=tables.seed,
            **row_options.arguments(),
        )
    chosen = tables.build(
        model, lambda other: om.fit(other, source, **row_options.arguments()), for_json=output.json
    )
    # Odds ratios that were asked for take the place of the summary's own table of conditions.
    if output.json or "odds_ratios" in chosen:
        chosen = (
            labelled(model, {"conditions": model.conditions(tables.level)}, tables.named_labels())
            | chosen
        )
    chosen |= validation.tables(model, tables.seed, tables.level)
    output.write(model, chosen, tables.named_labels(), options=tables)
