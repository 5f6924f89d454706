"""The forest plot of a subgroup analysis."""

import numpy as np
from matplotlib.figure import Figure

from oddsmith.core.table import Format, TableData
from oddsmith.present.formatting import texts_by_column
from oddsmith.present.plots.axes import TextColumn, table_axes
from oddsmith.present.plots.canvas import BLUE, GUIDE, Canvas, wrap_label
from oddsmith.present.plots.scales import draw_intervals, ratio_axis, ratio_span

_SMALLEST, _LARGEST = 3.0, 9.0  # The sides of the squares, in points.


def draw_subgroups(canvas: Canvas, table: TableData, xlim: object = None) -> Figure:
    """A heading for each variable, with its p-value; then its levels. A diamond marks the whole."""
    shown = texts_by_column(table)
    keys = {each.column: texts for each, texts in shown if each.format is Format.TEXT}
    is_overall = table.columns["level"] == ""
    comparisons = [
        ", ".join(x[row] for name, x in keys.items() if name not in ("by", "level"))
        for row in range(len(table))
    ]
    lines: list[tuple[str, int, bool]] = []  # A name, its row, and whether it is a heading.
    current = ""
    for row, (comparison, variable) in enumerate(zip(comparisons, keys["by"], strict=True)):
        if variable and comparison != current:
            lines.append((current := comparison, -1, True))
        if variable and not is_overall[row]:
            lines.append((variable, row, True))
        lines.append((variable if is_overall[row] else keys["level"][row], row, False))
    bold = {at for at, (_, row, heading) in enumerate(lines) if heading or is_overall[row]}
    left, right = [TextColumn("Subgroup", [x for x, *_ in lines], names=True, headings=bold)], []
    for each, texts in shown[len(keys) :]:
        on_heading = each.format is Format.P
        cells = [
            texts[row] if row >= 0 and heading == on_heading else "" for _, row, heading in lines
        ]
        title = (
            wrap_label(each.heading, 14).replace("\nCI", " CI")
            if each.format is not Format.RATIO
            else each.heading.replace(" (", "\n(")
        )
        title = f"{title}\n{each.group}" if each.group else title[0].upper() + title[1:]
        (left if each.format is Format.COUNT else right).append(TextColumn(title, cells))

    estimate, lower, upper = (table.columns[x] for x in ("odds_ratio", "lower", "upper"))
    span = ratio_span(estimate, np.append(lower, upper), xlim)
    ax, y = table_axes(canvas, left, right)
    y = y[[not heading for *_, heading in lines]]
    ratio_axis(canvas, ax, span, "Odds ratio (log scale)")
    ax.axvline(1, **GUIDE)
    # A square's area follows the estimate's precision.
    widths = table.logs["upper"] - table.logs["lower"]
    sides = np.nan_to_num(_LARGEST * np.nanmin(widths[~is_overall], initial=np.inf) / widths)
    for row, side in enumerate(sides.clip(_SMALLEST, _LARGEST)):
        values = [each[[row]] for each in (estimate, lower, upper)]
        mark = {"marker": "D", "ms": 7} if is_overall[row] else {"marker": "s", "ms": side}
        draw_intervals(ax, y[[row]], values, "black" if is_overall[row] else BLUE, **mark)
    if np.count_nonzero(is_overall) == 1:
        ax.axvline(estimate[is_overall].item(), color="black", linewidth=0.6, ls=":", zorder=1)
    return canvas.finish()
