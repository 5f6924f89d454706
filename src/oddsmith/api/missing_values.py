"""A look at the gaps in data."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import TableData
from oddsmith.impute.gaps import missing_value_tables
from oddsmith.io.open_source import open_source
from oddsmith.present.progress_bar import showing_progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class MissingValues(Table):
    """Each `column`, with its `missing` values and their `share`; and a table of `patterns`."""

    def __init__(self, by_column: TableData, patterns: TableData) -> None:
        super().__init__(by_column)
        self.patterns = Table(patterns)

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Which columns are missing together, in the commonest patterns."""
        from oddsmith.present.plots.canvas import Canvas
        from oddsmith.present.plots.missing_data import patterns

        if not self["missing"].any():
            raise OddsmithError("No value is missing, so there are no patterns to plot.")
        return patterns(Canvas(ax), self.patterns.data)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.patterns!r}"

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}\n{self.patterns._repr_html_()}"


def missing_values(data: Any, columns: Iterable[str] | None = None) -> MissingValues:
    """How many values each column lacks, and which columns are missing together.

    Unless `columns` are named, those with the most gaps come first.

    >>> gaps = om.missing_values({"age": [50, None, 61], "bmi": [None, None, 24.5]})
    >>> gaps["missing"], gaps.patterns["missing"].tolist()
    (array([2, 1]), ['(none)', 'bmi', 'age and bmi'])
    """
    source = open_source(data)
    chosen = source.names if columns is None else columns
    if isinstance(chosen, str) or not isinstance(chosen, Iterable) or not (chosen := list(chosen)):
        raise OddsmithError(f"columns= takes a list of columns' names, not {columns!r}.")
    names = list(dict.fromkeys(source.resolve_name(str(name)) for name in chosen))
    with showing_progress():
        return MissingValues(*missing_value_tables(source, names, by_gaps=columns is None))
