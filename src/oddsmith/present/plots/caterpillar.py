"""Each group's random intercept with its interval, in rank order."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import BLUE, GUIDE, WIDE, Canvas, shorten_labels
from oddsmith.present.plots.scales import ratio_axis, ratio_span

_MAX_NAMED = 40
_MAX_VECTOR_MARKS = 2_000
_ROW_INCHES = 0.17


def caterpillar(canvas: Canvas, table: TableData, column: str) -> Figure:
    """The groups are named where there is room, and otherwise ranked."""
    order, named = np.argsort(table.columns["estimate"], kind="stable"), len(table) <= _MAX_NAMED
    ratio, lower, upper = (np.exp(table.columns[x][order]) for x in ("estimate", "lower", "upper"))
    ax = canvas.axes((WIDE[0], 1 + _ROW_INCHES * max(len(table), 6) if named else 4.2))
    y, raster = np.arange(1, len(table) + 1), len(table) > _MAX_VECTOR_MARKS
    ax.hlines(y, lower, upper, BLUE if named else "#9CC7E0", linewidth=1, rasterized=raster)
    ax.plot(ratio, y, "o", color=BLUE, ms=4 if named else 2, rasterized=raster)
    ax.axvline(1, **GUIDE | {"zorder": 3})
    span = ratio_span(ratio, np.append(lower, upper))
    ratio_axis(canvas, ax, span, "Odds ratio against a typical group (log scale)")
    ax.set_ylim(0.3 - 0.01 * len(y), 0.7 + 1.01 * len(y))
    if named:
        names = shorten_labels(table.columns["group"][order].tolist(), 30, 1)
        ax.set_yticks(y, names, **canvas.font("".join(names)))
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.label(ax, y=column if named else f"Rank of {column}")
    return canvas.finish()
