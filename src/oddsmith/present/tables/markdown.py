"""A table as a Markdown pipe table."""

import re
from pathlib import Path

from oddsmith.core.table import TableData
from oddsmith.present.formatting import escape_cells, format_table
from oddsmith.present.wrapping import padded, widest

# Only what could be read as markup, so that `petal_length >= 5` and `<0.001` stay legible.
_MARKUP = re.compile(r"[\\`*\[\]|$~^_](?<![^\W_]_(?=[^\W_]))")
_HTML = re.compile(r"<(?![\d =-])|&(?=[#\w])")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+>#=:])")

_MAX_PADDING = 60  # One very long cell does not pad out all the others.


def write(table: TableData, path: Path) -> None:
    cells = format_table(table)
    headings = [  # Markdown has one row of headings, so each carries its group.
        f"{group}: {heading}" if group else heading
        for group, heading in zip(cells.groups, cells.headings, strict=True)
    ]
    body = cells.indented_rows("\N{EM SPACE}")  # Ordinary spaces would be stripped.
    columns = [escape_cells(column, _escaped) for column in zip(headings, *body, strict=True)]
    widths = [min(widest(["---", *column]), _MAX_PADDING) for column in columns]
    head, *rows = zip(*map(padded, columns, widths, cells.numeric), strict=True)
    rule = [
        ":".rjust(width, "-") if numeric else ":".ljust(width, "-")
        for width, numeric in zip(widths, cells.numeric, strict=True)
    ]
    blocks = [f"**{_escaped(cells.title.strip())}**"] if cells.title else []
    blocks.append("\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows]))
    blocks += [_BLOCK_START.sub(r"\1\\\2", _escaped(note.strip())) for note in cells.notes]
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _escaped(text: str) -> str:
    # Entities, because not every dialect lets a backslash disarm a tag.
    text = _HTML.sub(lambda found: "&lt;" if found[0] == "<" else "&amp;", text)
    return _MARKUP.sub(lambda found: "\\" + found[0], text)
