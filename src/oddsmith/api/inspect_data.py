"""A look at data before any model."""

from typing import Any

from oddsmith.api.table import Table
from oddsmith.io.column_summary import describe_columns, first_rows
from oddsmith.io.open_source import open_source
from oddsmith.present.progress_bar import showing_progress


def inspect(data: Any) -> Table:
    """Each column as Oddsmith reads it: its kind, missing values, range or levels, and any problem.

    >>> om.inspect("examples/iris.csv")["kind"].tolist()
    ['number', 'number', 'number', 'number', 'text']
    """
    with showing_progress():
        return Table(describe_columns(open_source(data)))


def columns_and_first_rows(data: Any) -> tuple[Table, Table]:
    source = open_source(data)
    return inspect(source), Table(first_rows(source))
