"""The table that users hold: print it, read its columns, convert it, or save it."""

import math
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.table import TableData
from oddsmith.core.temporary_files import PathLike
from oddsmith.present.formatting import format_for_screen, plain_values
from oddsmith.present.terminal import table_text


class UnknownColumnError(OddsmithError, KeyError):
    """A table has no column of that name."""

    __str__ = OddsmithError.__str__  # KeyError would put the message in quotes.


class Table:
    """A result: rounded when printed, at full precision in its columns.

    >>> import numpy as np
    >>> from oddsmith.core.table import Format, DisplayColumn
    >>> columns = {"term": np.array(["smoke"]), "odds_ratio": np.array([2.0219])}
    >>> ratio = DisplayColumn("odds ratio", "odds_ratio", Format.RATIO)
    >>> shown = DisplayColumn("term", "term"), ratio
    >>> table = Table(TableData("Odds ratios", columns, shown))
    >>> table
    Odds ratios
    -----------------
    term   odds ratio
    -----------------
    smoke        2.02
    -----------------
    >>> table["odds_ratio"]
    array([2.0219])
    >>> table.to_dict()
    {'term': ['smoke'], 'odds_ratio': [2.0219]}
    """

    def __init__(self, data: TableData) -> None:
        self.data = data

    @property
    def title(self) -> str:
        """The line above the table."""
        return self.data.title

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences beneath the table."""
        return self.data.notes

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that `table[name]` takes."""
        return tuple(self.data.columns)

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            hint = did_you_mean(str(name), self.columns, "column")
            raise UnknownColumnError(f"The table has no column {name!r}. {hint}")
        # A copy, so that arithmetic in place cannot change the table or the model behind it.
        return self.data.columns[name].copy()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.data.columns

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dictionary, which is also how `pandas.DataFrame(table)` reads it."""
        for values in zip(*self.data.columns.values(), strict=True):
            yield dict(zip(self.data.columns, values, strict=True))

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return table_text(self.data)

    def _repr_html_(self) -> str:
        from oddsmith.present.tables.html import TABLE_CSS, cells_html

        return f"<style>{TABLE_CSS}</style>\n{cells_html(format_for_screen(self.data))}"

    def to_dict(self) -> dict[str, list[Any]]:
        """The columns as lists that JSON can hold: NaN is None, infinities "inf" and "-inf"."""
        return {
            name: [_for_json(value) for value in plain_values(column)]
            for name, column in self.data.columns.items()
        }

    def to_pandas(self) -> Any:
        """The columns as a pandas DataFrame."""
        return _library("pandas").DataFrame(dict(self.data.columns), copy=True)

    def to_polars(self) -> Any:
        """The columns as a Polars DataFrame."""
        polars = _library("polars")
        columns = {
            name: plain_values(column) if column.dtype.kind in "OT" else column.copy()
            for name, column in self.data.columns.items()
        }
        return polars.DataFrame(columns, strict=False)

    def save(self, path: PathLike) -> None:
        """Write the table as its extension says: .docx, .xlsx, .csv, .html, .md, .tex or .txt."""
        from oddsmith.present.tables import save_table

        save_table(self.data, path)


def _for_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise OddsmithError(
            f"to_{name}() needs {name}. Install it with 'pip install {name}', or use to_dict()."
        ) from error
