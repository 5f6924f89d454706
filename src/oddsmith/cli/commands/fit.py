"""`oddsmith fit`."""

from functools import partial

import oddsmith as om
from oddsmith.cli.options import Counting, DataPath, FormulaText, MethodOptions, Reading
from oddsmith.cli.output import Output
from oddsmith.cli.table_options import Tables


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    counting: Counting = Counting(),
    method: MethodOptions = MethodOptions(),
    tables: Tables = Tables(),
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """Fit a model, and show its odds ratios and its odds table."""
    with output.fitting(data):
        fit = partial(
            om.fit, data=reading.open(data), method=method.chosen(), **counting.arguments()
        )
        model = fit(formula=formula)
    output.write(
        model,
        tables.of(model, lambda other: fit(formula=other, reference=None), for_json=output.json),
        tables.named_labels(),
    )
