"""Which rows sway the fit."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from oddsmith.present.plots.canvas import GUIDE, Canvas
from oddsmith.present.plots.overlay import Overlay
from oddsmith.table import TableData

_NAMED, _MAX_SWAYING, _MAX_OTHERS = 5, 500, 2500


def influence(canvas: Canvas, table: TableData) -> Figure:
    """Residual against leverage. A mark's area is its Cook's distance."""
    x, y, rows = (table.columns[name] for name in ("leverage", "residual", "row"))
    used = np.flatnonzero(~np.isnan(y))
    # A row of leverage 1 has no distance: it settles a coefficient all alone.
    sway = np.nan_to_num(table.columns["influence"], nan=0)
    drawn = used
    if len(used) > _MAX_SWAYING + _MAX_OTHERS:
        ends = [
            used[np.argpartition(each[used], -_MAX_SWAYING // 2)[-_MAX_SWAYING // 2 :]]
            for each in (sway, x)
        ]
        drawn = np.unique(np.concatenate([*ends, used[:: len(used) // _MAX_OTHERS + 1]]))
    areas = 6 + 220 * sway / (sway.max() or 1)
    ax = canvas.axes()
    model = Overlay(canvas, ax)
    ax.axhline(0, **GUIDE)
    top = drawn[np.argsort(-sway[drawn], kind="stable")[:_NAMED]]

    rings = ax.scatter(
        x[drawn],
        y[drawn],
        areas[drawn],
        edgecolors=model.colour,
        alpha=0.6,
        facecolors="none",
        linewidths=0.8,
    )
    ax.scatter(x[top], y[top], areas[top], edgecolors=model.colour, facecolors="none", linewidths=2)
    ax.margins(0.12)
    ax.autoscale_view()
    taken: list[Bbox] = []
    for at in top:
        text, shift = f"row {rows[at]:,}", np.sqrt(areas[at]) / 2 + 2
        centre = ax.transData.transform((x[at], y[at])) * 72 / ax.figure.dpi
        width = canvas.width(text)
        for side in (1, -1):
            box = Bbox.from_bounds(centre[0] - width / 2, centre[1] + side * (shift + 5), width, 11)
            if not any(box.overlaps(each) for each in taken):
                taken.append(box)
                ax.annotate(
                    text,
                    (x[at], y[at]),
                    (0, side * (shift + 5)),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    color=model.colour,
                    **canvas.font(text, 8),
                )
                break
    shown = f"; {len(drawn):,} of {len(used):,} rows shown" if len(drawn) < len(used) else ""
    canvas.label(ax, "Leverage", "Deviance residual")
    model.finish([], inside="best", title=f"Area shows Cook's distance{shown}", key=rings)
    return canvas.finish()
