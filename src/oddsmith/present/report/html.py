"""A report as one HTML file, which needs no network."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oddsmith.core.table import TableData
from oddsmith.present.formatting import FormattedTable, format_table, safe_text
from oddsmith.present.report.document import Picture, Report
from oddsmith.present.tables.html import TABLE_CSS, cells_html
from oddsmith.present.wrapping import WORDS, widest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PHONE_LETTERS = 46  # Across a screen of 360 pixels.


def write(report: Report, path: Path) -> None:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "kind": lambda part: type(part).__name__,
        "text": safe_text,
        "table": _responsive_table,
        "image": _image,
    }
    page = templates.get_template("report.html").render(report=report, table_css=Markup(TABLE_CSS))
    path.write_text(page, encoding="utf-8")


def _image(draw: Callable[[], "Figure"]) -> dict[str, object]:
    content, width, height = Picture(draw, "").image("svg")
    return {
        "src": f"data:image/svg+xml;base64,{b64encode(content).decode()}",
        "width": round(104 * width),
        "height": round(104 * height),
    }


def _responsive_table(table: TableData) -> Markup:
    """A table as HTML, with each row's name on a line of its own if it is too wide for a phone."""
    cells = format_table(table)
    names = len(list(takewhile(lambda numeric: not numeric, cells.numeric)))
    folds = 0 < names < len(cells.numeric) and _min_width(cells) > _PHONE_LETTERS
    return Markup(cells_html(cells, _row_names(cells, names) if folds else ()))


def _min_width(cells: FormattedTable) -> int:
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
