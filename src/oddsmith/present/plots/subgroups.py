"""The forest plot of a subgroup analysis."""

import numpy as np
from matplotlib.figure import Figure

from oddsmith.analysis.labels import with_symbols
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.present.formatting import texts_by_column, with_heading_rows
from oddsmith.present.plots.axes import TextColumn, table_axes
from oddsmith.present.plots.canvas import BLUE, GUIDE, Canvas, wrap_label
from oddsmith.present.plots.scales import draw_intervals, ratio_axis, ratio_span

_SMALLEST, _LARGEST = 3.0, 9.0  # The sides of the squares, in points.


def draw_subgroups(canvas: Canvas, table: TableData, xlim: object = None) -> Figure:
    """A heading for each variable, with its p-value; then its levels. A diamond marks the whole."""
    laid_out, indented = with_heading_rows(table)
    (_, names), *others = texts_by_column(laid_out)
    names = list(map(with_symbols, names))
    headings = {row for row, under in enumerate(indented) if not under}
    left, right = [TextColumn("Subgroup", names, names=True, headings=headings)], list[TextColumn]()
    for shown, cells in others:
        (left if shown.format is Format.COUNT else right).append(TextColumn(_heading(shown), cells))

    estimate, lower, upper = (table.columns[x] for x in ("odds_ratio", "lower", "upper"))
    span = ratio_span(estimate, np.append(lower, upper), xlim)
    ax, y = table_axes(canvas, left, right)
    y = y[[bool(text) for text in right[0].cells]]
    ratio_axis(canvas, ax, span, "Odds ratio (log scale)")
    ax.axvline(1, **GUIDE)
    # A square's area follows the estimate's precision.
    is_overall = np.array([not heading for heading in table.row_groups])
    widths = np.nan_to_num(table.logs["upper"] - table.logs["lower"], nan=1e9, posinf=1e9)
    sides = (_LARGEST * widths[~is_overall].min() / widths).clip(_SMALLEST, _LARGEST)
    for row, side in enumerate(sides):
        values = [each[[row]] for each in (estimate, lower, upper)]
        mark = {"marker": "D", "ms": 7} if is_overall[row] else {"marker": "s", "ms": side}
        draw_intervals(ax, y[[row]], values, "black" if is_overall[row] else BLUE, **mark)
    if np.count_nonzero(is_overall) == 1:
        ax.axvline(estimate[is_overall].item(), color="black", linewidth=0.6, ls=":", zorder=1)
    return canvas.finish()


def _heading(shown: DisplayColumn) -> str:
    if shown.group:
        return f"{wrap_label(shown.heading, 14)}\n{shown.group.lower()}"
    text = shown.heading.replace(" (", "\n(").replace("for ", "for\n")
    return text if text == "n" else text[0].upper() + text[1:]
