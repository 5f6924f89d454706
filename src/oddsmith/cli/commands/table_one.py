"""`oddsmith table-one`."""

from json import dumps
from typing import Annotated

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, parse_pairs, warn_of_notes
from oddsmith.cli.output import refuse_to_overwrite


def command(
    data: DataPath,
    formula: str,
    /,
    *,
    median: list[str] | None = None,
    smd: Annotated[bool, Parameter(negative="--no-smd")] = True,
    p: bool = False,
    labels: list[str] | None = None,
    counts: str | None = None,
    weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    subset: str | None = None,
    output: str | None = None,
    json: bool = False,
    reading: FileOptions = FileOptions(),
) -> None:
    """Show characteristics by group: a paper's Table 1.

    Args:
        formula: The groups, ~, and the variables, in quotes. Begin with ~ for no groups.
        median: A variable to show as median (IQR), or . for all. Repeat it for more.
        smd: Whether to show standardised mean differences.
        p: Test each variable's difference between the groups.
        labels: NAME=LABEL for a variable, or NAME[LEVEL]=LABEL. Repeat it for more.
        counts: The column of how many observations each row stands for.
        weights: The column of sampling or propensity weights.
        strata: The column of a survey's strata, for the tests.
        cluster: The column of clusters or sampling units, for the tests.
        subset: A condition for the rows to describe, such as "age >= 20".
        output: Save the table to this .docx, .xlsx, .html, .tex, .md, .csv or .txt file.
        json: Print one JSON object, at full precision, in place of the text.
    """
    refuse_to_overwrite(data, output, "the data")
    source = reading.open(data)
    table = om.table_one(
        formula,
        source,
        median=median == ["."] or median or False,
        smd=smd,
        p=p,
        labels=parse_pairs(labels, "--labels age=Age"),
        counts=counts,
        weights=weights,
        strata=strata,
        cluster=cluster,
        subset=subset,
    )
    warn_of_notes(source)
    if output:
        table.save(output)
    print(dumps(table.to_dict()) if json else table)
