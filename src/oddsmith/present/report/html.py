"""A report as one HTML file, which needs no network."""

from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oddsmith.present.cells import safe_text
from oddsmith.present.report.parts import Picture, Report
from oddsmith.present.report.phone import responsive_table
from oddsmith.present.tables.html import TABLE_CSS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        "table": responsive_table,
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
