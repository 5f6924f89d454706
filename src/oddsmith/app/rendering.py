"""The templates, which escape all text, and what they share."""

from functools import cache
from hashlib import sha1

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oddsmith.app.glossary import GLOSSARY
from oddsmith.app.remedies import remedy_for
from oddsmith.core.batch import number_label
from oddsmith.present.formatting import format_for_screen, safe_text
from oddsmith.present.tables.html import cells_html


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("oddsmith.app"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["glossary"] = GLOSSARY
    templates.filters |= {
        "caution": lambda text: safe_text(text).replace(" (impute=True)", ""),
        "digest": lambda text: sha1(str(text).encode()).hexdigest()[:10],
        "kind": lambda part: type(part).__name__,
        "number": number_label,
        "remedy": remedy_for,
        "table": lambda table: Markup(cells_html(format_for_screen(table))),
        "text": safe_text,
    }
    return templates


def render(template: str, **values: object) -> str:
    # A browser would turn a carriage return in a column's name into a line feed.
    return _templates().get_template(f"{template}.html").render(values).replace("\r", "&#13;")
