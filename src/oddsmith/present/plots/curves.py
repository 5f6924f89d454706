"""A measure along one number."""

import numpy as np
from matplotlib.figure import Figure

from oddsmith.present.plots.canvas import BLUE, GUIDE, Canvas
from oddsmith.present.plots.rows import ratio_span
from oddsmith.present.plots.scales import log_scale, percent_scale
from oddsmith.table import TableData


def curve(
    canvas: Canvas, table: TableData, label: str, outcome: str | None, level: float
) -> Figure:
    """The odds ratio; or, given the `outcome`'s name, its standardised risk."""
    names = (
        ("odds_ratio", "lower", "upper")
        if outcome is None
        else ("risk", "risk_lower", "risk_upper")
    )
    order = np.argsort(table.columns["value"])
    x, y, lower, upper = (table.columns[name][order] for name in ("value", *names))
    ax, entries = canvas.axes(), []
    if outcome is None:
        log_scale(ax.yaxis)
        low, high = ax.set_ylim(ratio_span(y, np.append(lower, upper)))
        y, lower, upper = (each.clip(low / 2, high * 2) for each in (y, lower, upper))
        ax.axhline(1, **GUIDE)
    line = ax.plot(x, y, color=BLUE, linewidth=1.6, marker="o" if len(x) < 10 else "")
    if not np.isnan(lower).all():
        band = ax.fill_between(x, lower, upper, color=BLUE, alpha=0.15, linewidth=0)
        entries = [(line[0], "Estimate"), (band, f"{100 * level:.6g}% CI")]
        canvas.legend(ax, entries)
    if outcome is not None:
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
        percent_scale(ax.yaxis)
    ax.set_xmargin(0.01)
    canvas.label(ax, label, "Odds ratio (log scale)" if outcome is None else f"Risk of {outcome}")
    return canvas.finished()
