"""`oddsmith sample-size`."""

import oddsmith as om
from oddsmith.cli.table_output import TableOutput


def command(
    parameters: int,
    prevalence: float,
    /,
    *,
    auc: float | None = None,
    r2: float | None = None,
    shrinkage: float = 0.9,
    margin: float = 0.05,
    output: TableOutput = TableOutput(),
) -> None:
    """Find the least sample for developing a prediction model, by Riley's criteria.

    Args:
        parameters: The number of candidate coefficients, without the intercept.
        prevalence: The expected share of events, such as 0.1.
        auc: The expected AUC.
        r2: The expected Cox-Snell R-squared, in place of the AUC.
        shrinkage: The least expected calibration slope.
        margin: The 95% margin of error of the overall risk.
    """
    output.write(
        om.sample_size(parameters, prevalence, auc, r2=r2, shrinkage=shrinkage, margin=margin)
    )
