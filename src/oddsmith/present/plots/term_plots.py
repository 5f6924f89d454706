"""What each term contributes: a card's points by bin, and one prediction's chain of factors."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import Format, TableData
from oddsmith.present.formatting import format_log, texts_by_column
from oddsmith.present.plots.axes import TextColumn, table_axes
from oddsmith.present.plots.canvas import BLUE, GREY, ORANGE, Canvas
from oddsmith.present.plots.scales import ratio_axis, ratio_span


def bins(canvas: Canvas, card: TableData, rows: Array) -> Figure:
    """Bars of weight of evidence, or of points, for these `rows`, on the whole card's scale."""
    texts = {
        shown.column: TextColumn(
            shown.heading[:1].upper() + shown.heading[1:], cells, shown.format is Format.TEXT
        )
        for shown, cells in texts_by_column(card, rows)
    }
    is_scorecard = "woe" in card.columns
    left = [texts[name] for name in (("column", "bin") if is_scorecard else ("condition",))]
    ax, y = table_axes(
        canvas, left, [texts[x] for x in ("goods", "events", "rate", "points") if x in texts]
    )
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


def explanation(canvas: Canvas, names: Sequence[str], log_odds: Floats) -> Figure:
    """One prediction, term by term. `log_odds` is the intercept, then each term's part."""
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
