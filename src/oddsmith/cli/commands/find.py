"""`oddsmith find`."""

import oddsmith as om
from oddsmith.cli.options import Counting, DataPath, FormulaText, Reading
from oddsmith.cli.output import Output
from oddsmith.cli.table_options import Tables, Validating, labelled


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    max_conditions: int = 5,
    min_share: float | None = None,
    alpha: float = 0.05,
    counting: Counting = Counting(),
    tables: Tables = Tables(),
    validating: Validating = Validating(),
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """Find thresholds and groups of levels, with p-values that allow for the search.

    Each bare column is searched. Conditions, I(age) and C(race) stay as adjustment.

    Args:
        max_conditions: A ceiling. The data decide how many are kept, which may be none.
        min_share: The least share of the rows on each side of a condition.
        alpha: Keep a condition if its p-value, allowing for the search, is at most this.
    """
    from oddsmith.api.found_model import find_conditions

    with output.fitting(data):
        source = reading.open(data)
        model = find_conditions(
            formula,
            source,
            max_conditions=max_conditions,
            min_share=min_share,
            alpha=alpha,
            seed=tables.seed,
            **counting.arguments(),
        )
    chosen = tables.of(
        model, lambda other: om.fit(other, source, **counting.arguments()), for_json=output.json
    )
    # Odds ratios that were asked for take the place of the summary's own table of conditions.
    if output.json or "odds_ratios" in chosen:
        chosen = (
            labelled(model, {"conditions": model.conditions(tables.level)}, tables.named_labels())
            | chosen
        )
    output.write(model, chosen | validating.of(model, tables.seed), tables.named_labels())
