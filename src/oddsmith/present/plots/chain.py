"""One prediction as a chain: the baseline odds, moved by each term's factor in turn."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from oddsmith.batch import Floats
from oddsmith.present.cells import format_log
from oddsmith.present.plots.canvas import BLUE, GREY, ORANGE, Canvas
from oddsmith.present.plots.rows import TextColumn, ratio_axis, ratio_span, table_axes
from oddsmith.table import Format


def chain(canvas: Canvas, names: Sequence[str], log_odds: Floats) -> Figure:
    """`log_odds` has the baseline's, then what each of `names` adds."""
    running = np.cumsum(np.append(log_odds, 0))
    with np.errstate(over="ignore"):
        odds = np.exp(running)
    times = ["", *(f"× {format_log(each)}" for each in log_odds[1:]), ""]
    right = [
        TextColumn("Factor", times),
        TextColumn("Odds", [format_log(each) for each in running]),
        TextColumn("Probability", [format_log(each, Format.PERCENT) for each in running]),
    ]
    ax, y = table_axes(
        canvas, [TextColumn("Step", ["Baseline", *names, "This case"], names=True)], right
    )
    span = ratio_span(odds, odds)
    ratio_axis(canvas, ax, span, "Odds (log scale)")
    x = odds.clip(*span)
    ax.vlines(x[:-1], y[:-1], y[1:], GREY, linewidth=0.6)
    for moved, colour, head in ((log_odds[1:] > 0, ORANGE, ">"), (log_odds[1:] < 0, BLUE, "<")):
        rows = np.flatnonzero(moved) + 1
        ax.hlines(y[rows], x[rows - 1], x[rows], colour, linewidth=2.5)
        ax.plot(x[rows], y[rows], head, color=colour, ms=7)
    ax.plot(x[0], y[0], "o", color=GREY, mfc="white", ms=6)
    ax.plot(x[-1], y[-1], "D", color=GREY, ms=6)
    return canvas.finish()
