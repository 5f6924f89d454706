"""How well a model predicts: the ROC, calibration and decision curves."""

import numpy as np
from matplotlib.figure import Figure

from oddsmith.present.plots.canvas import BLUE, GREY, GUIDE, ORANGE, SQUARE, Canvas
from oddsmith.present.plots.scales import percent_scale
from oddsmith.table import TableData


def roc(canvas: Canvas, table: TableData) -> Figure:
    ax, columns = canvas.axes(SQUARE, "compressed"), table.columns
    chance = ax.plot([0, 1], [0, 1], **GUIDE)
    line = ax.plot(1 - columns["specificity"], columns["sensitivity"], color=BLUE, linewidth=1.6)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        percent_scale(axis)
    area = next(note for note in table.notes if note.startswith("AUC")).removesuffix(".")
    canvas.label(ax, "1 \N{MINUS SIGN} specificity", "Sensitivity", table.title)
    canvas.legend(ax, [(line[0], f"Model, {area}"), (chance[0], "Chance")], "lower right")
    return canvas.finished()


def calibration(canvas: Canvas, table: TableData, level: float) -> Figure:
    ax, columns = canvas.axes(SQUARE, "compressed"), table.columns
    x, y = columns["predicted"], columns["observed"]
    # A rare event's curve would be lost in the corner of the whole square.
    top = min(1.15 * max(x.max(), y.max()), 1)
    top = 1 if top > 0.6 else top
    ideal = ax.plot([0, top], [0, top], **GUIDE)
    band = ax.fill_between(x, columns["lower"], columns["upper"], color=BLUE, alpha=0.15, lw=0)
    line = ax.plot(x, y, color=BLUE, linewidth=1.6, marker="o" if len(x) == 1 else "")
    ends = -0.02 * top, 1.02 * top
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        percent_scale(axis)
    canvas.label(ax, "Predicted probability", "Observed share", table.title)
    above = np.interp(0.2 * top, x, y) > 0.5 * top
    entries = [(line[0], "Smooth curve"), (band, f"{100 * level:.6g}% CI"), (ideal[0], "Ideal")]
    canvas.legend(ax, entries, "lower right" if above else "upper left")
    return canvas.finished()


def decision(canvas: Canvas, table: TableData) -> Figure:
    ax, columns = canvas.axes(), table.columns
    x, marker = columns["threshold"], "o" if len(table) < 10 else ""
    entries = [
        (
            ax.plot(
                x, columns[name], dashes, color=colour, lw=width, marker=marker, zorder=2 + width
            )[0],
            text,
        )
        for name, text, dashes, colour, width in (
            ("net_benefit", "Model", "-", BLUE, 1.6),
            ("treat_all", "Treat all", "--", ORANGE, 1.2),
            ("treat_none", "Treat none", ":", GREY, 1.2),
        )
    ]
    top = max(columns["net_benefit"].max(), columns["treat_all"].max())
    if top > 0:
        ax.set_ylim(
            -0.2 * top,
            1.1 * top + 0.25 * top * (columns["net_benefit"][-len(x) // 3 :].max() > 0.6 * top),
        )  # Treating all plunges without limit.
    percent_scale(ax.xaxis)
    canvas.label(ax, "Threshold probability", "Net benefit", table.title)
    canvas.legend(ax, entries, "upper right")
    return canvas.finished()
