"""A report's wide tables on a narrow screen: each row's name on a line above its figures."""

from collections.abc import Iterator
from itertools import accumulate, takewhile

from markupsafe import Markup

from oddsmith.present.cells import FormattedTable, format_table
from oddsmith.present.tables.html import cells_html
from oddsmith.present.wrapping import WORDS, widest
from oddsmith.table import TableData

_PHONE_LETTERS = 46  # Across a screen of 360 pixels.


def responsive_table(table: TableData) -> Markup:
    """A table as HTML, with the lines that report.css shows if it is too wide for a phone."""
    cells = format_table(table)
    names = len(list(takewhile(lambda numeric: not numeric, cells.numeric)))
    folds = 0 < names < len(cells.numeric) and _letters(cells) > _PHONE_LETTERS
    return Markup(cells_html(cells, _row_names(cells, names) if folds else ()))


def _letters(cells: FormattedTable) -> int:
    """The table's least width. Headings and text can wrap, and figures cannot."""
    columns = zip(cells.numeric, cells.headings, *cells.rows, strict=True)
    return sum(
        2 + max(widest([heading], WORDS), widest(texts, None if numeric else WORDS))
        for numeric, heading, *texts in columns
    )


def _row_names(cells: FormattedTable, count: int) -> list[str]:
    """The first `count` cells of each row as one name. A blank first cell repeats the one above."""
    column = [row[0] for row in cells.rows]
    firsts: Iterator[str] = accumulate(column, lambda above, text: text or above)
    rows = [[first, *row[1:count]] for first, row in zip(firsts, cells.rows, strict=True)]
    if count == 1 or not all(column):
        return [": ".join(row) for row in rows]
    return [
        ", ".join(
            f"{name}: {text}" for name, text in zip(cells.headings, row, strict=False) if text
        )
        for row in rows
    ]
