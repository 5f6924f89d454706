"""A paper's table of baseline characteristics."""

from collections.abc import Collection, Mapping
from typing import Any

from oddsmith.analysis.tables.table_one import table_one_statistics
from oddsmith.api.provenance import traced
from oddsmith.api.table import Table
from oddsmith.design.special import SpecialColumns
from oddsmith.design.subset import subset_of
from oddsmith.io.open_source import open_source
from oddsmith.present.descriptive_table import table_one_table
from oddsmith.present.progress_bar import showing_progress


@traced
def table_one(
    formula: str,
    data: Any,
    *,
    median: bool | Collection[str] = False,
    smd: bool = True,
    p: bool = False,
    labels: Mapping[str, str] | None = None,
    counts: str | None = None,
    weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    subset: str | None = None,
) -> Table:
    """Characteristics by group, with missing values and standardised mean differences.

    Args:
        formula: The groups, `~`, and the variables: `"arm ~ age + sex"`. `"~ age"` has no groups.
        data: Anything that `fit` takes.
        median: The continuous variables to show as median (IQR), or True for all. The rest are
            shown as mean (SD).
        smd: Whether to show the standardised mean differences between groups.
        p: Whether to test each variable's difference between groups.
        labels: What to call variables and levels: `{"sbp": "Systolic BP", "arm[1]": "Drug"}`.
        counts: The column of how many observations each row stands for.
        weights: The column of sampling or propensity weights. Counts stay unweighted.
        strata: The column of a survey's strata, for the tests.
        cluster: The column of clusters or primary sampling units, for the tests.
        subset: A condition, such as `"age >= 20"`, for the rows to describe.

    >>> table = om.table_one("species ~ petal_width", "examples/iris.csv")
    >>> table["virginica"].round(3)
    array([50.   ,  2.026])
    """
    special = SpecialColumns(counts=counts, weights=weights, strata=strata, cluster=cluster)
    with showing_progress():
        source = subset_of(open_source(data), subset, special)
        found = table_one_statistics(formula, source, special, median, smd, p, labels)
    return Table(table_one_table(found, subset))
