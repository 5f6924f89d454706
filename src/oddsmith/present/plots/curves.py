"""A measure along one number."""

import numpy as np
from matplotlib.figure import Figure

from oddsmith.batch import number_label
from oddsmith.errors import join_words
from oddsmith.present.plots.canvas import GUIDE, Canvas
from oddsmith.present.plots.overlay import Overlay
from oddsmith.present.plots.rows import ratio_span
from oddsmith.present.plots.scales import log_scale, percent_scale
from oddsmith.table import TableData


def curve(
    canvas: Canvas,
    table: TableData,
    label: str,
    outcome: str | None,
    level: float,
    *,
    searched: bool,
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
    model = Overlay(canvas, ax)
    if outcome is None:
        log_scale(ax.yaxis)
        low, high = ax.set_ylim(ratio_span(y, np.append(lower, upper)))
        y, lower, upper = (each.clip(low / 2, high * 2) for each in (y, lower, upper))
        ax.axhline(1, **GUIDE)
    line = ax.plot(
        x, y, ls=model.dashes, color=model.colour, linewidth=1.6, marker="o" if len(x) < 10 else ""
    )
    if not np.isnan(lower).all():
        band = ax.fill_between(x, lower, upper, color=model.colour, alpha=0.15, linewidth=0)
        caveat = " (not adjusted for the search)" if searched else ""
        entries = [(line[0], "Estimate"), (band, f"{100 * level:.6g}% CI{caveat}")]
    if outcome is not None:
        ax.set_ylim(0, min(1.05 * np.nanmax([y, upper], initial=0), 1.02) or 1)
        percent_scale(ax.yaxis)
    ax.set_xmargin(0.01)
    canvas.label(ax, label, "Odds ratio (log scale)" if outcome is None else f"Risk of {outcome}")
    model.finish(entries, key=line[0])
    return canvas.finish()


def threshold(canvas: Canvas, table: TableData, label: str) -> Figure:
    """The likelihood at each threshold that a search tried."""
    x, y, chosen, plausible = (
        table.columns[name] for name in ("threshold", "loglik", "chosen", "plausible")
    )
    ax = canvas.axes()
    model = Overlay(canvas, ax)
    line = ax.plot(x, y, color=model.colour, linewidth=1, marker="." if len(x) < 60 else "")
    near = ax.plot(x[plausible], y[plausible], "o", color=model.colour, ms=4)
    best = ax.plot(x[chosen], y[chosen], "D", color=model.colour, mec="black", ms=8)
    for value in x[chosen]:
        ax.axvline(value, **GUIDE)
    ax.ticklabel_format(useOffset=False)
    canvas.label(ax, f"Threshold of {label}", "Log-likelihood")
    values = join_words(map(number_label, x[chosen]))
    entries = [(best[0], f"Chosen: {values}"), (near[0], "Plausible (95%)"), (line[0], "Tried")]
    model.finish(entries)
    return canvas.finish()
