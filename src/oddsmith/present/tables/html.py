"""A table as HTML: a fragment for notebooks and reports, or a page of its own."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from oddsmith.core.table import TableData
from oddsmith.present.formatting import FormattedTable, escape_cells, format_table, group_spans
from oddsmith.present.wrapping import WORDS

# Colours and fonts are inherited, so the table suits a dark notebook as well as a printed page.
TABLE_CSS = """
.oddsmith-table { margin: 1em 0; overflow-x: auto; }
.oddsmith-table table { border-collapse: collapse; border: 0; margin: 0; table-layout: auto;
  font-variant-numeric: tabular-nums; }
.oddsmith-table caption { caption-side: top; text-align: left; font-weight: bold; color: inherit;
  padding: 0 0 .4em; white-space: pre-wrap; }
.oddsmith-table table th, .oddsmith-table table td { padding: .25em .7em; border: 0;
  text-align: left; vertical-align: top; white-space: pre-wrap; }
.oddsmith-table table th { vertical-align: bottom; font-weight: 600; }
.oddsmith-table table tr.level td:first-child { padding-left: 1.9em; }
.oddsmith-table .whole { white-space: pre; }
.oddsmith-table table .number { text-align: right; }
.oddsmith-table table td.number { white-space: nowrap; }
.oddsmith-table table th.group { text-align: center; padding-bottom: 0; }
.oddsmith-table th.group div { border-bottom: 1px solid; padding-bottom: .25em; }
.oddsmith-table table thead { border-top: 2px solid; border-bottom: 1px solid; }
.oddsmith-table table tbody { border-bottom: 2px solid; }
.oddsmith-table tr { break-inside: avoid; }
.oddsmith-table p { font-size: .875em; margin: .4em 0 0; max-width: 52em; white-space: pre-wrap; }
@media print { .oddsmith-table { overflow-x: visible; font-size: 9pt; } }
"""


def cells_html(cells: FormattedTable, row_names: Sequence[str] = ()) -> str:
    """Formatted rows as an HTML fragment, which `TABLE_CSS` styles.

    Any `row_names` go in hidden rows, which a narrow screen shows in place of the leading texts.
    """
    kinds = [' class="number"' if numeric else "" for numeric in cells.numeric]
    if row_names:
        leading = cells.numeric.index(True)
        kinds[:leading] = [' class="folded"'] * leading
    # The other two classes stop a notebook's MathJax from typesetting a level such as $x_1$.
    lines = ['<div class="oddsmith-table tex2jax_ignore mathjax_ignore">', "<table>"]
    if cells.title:
        lines.append(f"<caption>{_text(cells.title)}</caption>")
    lines.append("<thead>")
    if any(cells.groups):
        groups = (
            f'<th class="group" colspan="{stop - start}"><div>{_text(name)}</div></th>'
            if name
            else f'<td colspan="{stop - start}"></td>'
            for name, start, stop in group_spans(cells.groups)
        )
        lines.append(f"<tr>{''.join(groups)}</tr>")
    headings = (
        f'<th scope="col"{kind}>{_heading(heading)}</th>'
        for kind, heading in zip(kinds, cells.headings, strict=True)
    )
    lines += [f"<tr>{''.join(headings)}</tr>", "</thead>", "<tbody>"]
    template = f"<tr%s>{''.join(f'<td{kind}>%s</td>' for kind in kinds)}</tr>"
    classes = [' class="level"' * indented for indented in cells.indented]
    columns = (escape_cells(column, _text) for column in zip(*cells.rows, strict=True))
    rows = [template % row for row in zip(classes, *columns, strict=True)]
    if row_names:
        above = f'<tr class="row-name" hidden><td colspan="{len(kinds)}"><b>%s</b></td></tr>\n'
        rows = [above % _text(name) + row for name, row in zip(row_names, rows, strict=True)]
    lines += rows
    lines += ["</tbody>", "</table>", *(f"<p>{_text(note)}</p>" for note in cells.notes), "</div>"]
    return "\n".join(lines)


def write(table: TableData, path: Path) -> None:
    cells = format_table(table)
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(cells.title or "Table")}</title>
<style>
body {{ font-family: system-ui, sans-serif; margin: 1.5em; }}{TABLE_CSS}</style>
</head>
<body>
{cells_html(cells)}
</body>
</html>
"""
    path.write_text(page, encoding="utf-8")


def _heading(text: str) -> str:
    """A heading that may wrap, but not inside `>= 5` or `(95% CI)`."""
    parts = []
    for part in WORDS.findall(text):
        word = part.lstrip(" ")
        markup = f'<span class="whole">{_text(word)}</span>' if " " in word else _text(word)
        parts.append(part.removesuffix(word) + markup)
    return "".join(parts)


def _text(text: str) -> str:
    # Each dollar sign gets its own element, so that no typesetter pairs two as mathematics.
    return escape(text).replace("$", "<span>$</span>")
