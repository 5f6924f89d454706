"""A card of points, with each bin's weight of evidence or each condition's points as a bar."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oddsmith.batch import Array
from oddsmith.present.cells import format_table
from oddsmith.present.plots.canvas import BLUE, GREY, ORANGE, Canvas
from oddsmith.present.plots.rows import TextColumn, table_axes
from oddsmith.table import Format, TableData


def bins(canvas: Canvas, card: TableData, rows: Array) -> Figure:
    """These `rows` of the card, on a scale that is the same for any of them."""
    by_column = zip(
        card.display, zip(*format_table(card, rows.tolist()).rows, strict=True), strict=True
    )
    texts = {
        shown.column: TextColumn(
            shown.heading[0].upper() + shown.heading[1:], cells, shown.format is Format.TEXT
        )
        for shown, cells in by_column
    }
    is_scorecard = "woe" in card.columns
    left = [texts[name] for name in (("column", "bin") if is_scorecard else ("condition",))]
    ax, y = table_axes(canvas, left, [texts[name] for name in ("events", "rate", "points")])
    every = card.columns["woe" if is_scorecard else "points"]
    values = every[rows]
    riskier = values < 0 if is_scorecard else values > 0
    ax.barh(y, values, 0.6, color=np.where(riskier, ORANGE, BLUE))
    ax.axvline(0, color=GREY, linewidth=0.8)
    low, high = min(every.min(), 0), max(every.max(), 0)
    margin = 0.05 * (high - low) or 1
    ax.set_xlim(low - margin, high + margin)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not is_scorecard))
    for row in np.flatnonzero(left[0].cells)[1:] if is_scorecard else ():
        ax.axhline((y[row - 1] + y[row]) / 2, color=GREY, linewidth=0.3)
    label = "Weight of evidence (higher is safer)" if is_scorecard else "Points"
    ax.set_xlabel(label, **canvas.font(label))
    return canvas.finish()
