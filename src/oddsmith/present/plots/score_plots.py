"""A scorecard's plots: the scores of goods and bads, KS, gains and cut-offs."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oddsmith.analysis.scorecard.counts import ScoreCounts
from oddsmith.analysis.scorecard.strategy import discrimination
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import BLUE, GREY, GUIDE, ORANGE, SQUARE, Canvas
from oddsmith.present.plots.scales import percent_scale

_BARS = 25


def _shares(counts: ScoreCounts) -> tuple[Floats, Floats]:
    """Each score's share of the goods, and of the bads."""
    if not counts.goods.any() or not counts.bads.any():
        raise OddsmithError("This plot needs both goods and bads. Give rows that have both.")
    return counts.goods / counts.goods.sum(), counts.bads / counts.bads.sum()


def distributions(canvas: Canvas, counts: ScoreCounts, title: str) -> Figure:
    shares, ax, scores = _shares(counts), canvas.axes(), counts.scores
    ticks = MaxNLocator(_BARS, integer=True).tick_values(scores[0], scores[-1] + 1)
    entries = []
    for share, name, colour, dashes in zip(
        shares, ("Goods", "Bads"), (BLUE, ORANGE), ("-", "--"), strict=True
    ):
        heights = np.histogram(scores, ticks, weights=share)[0]
        ax.stairs(heights, ticks, fill=True, color=colour, alpha=0.15)
        entries.append((ax.stairs(heights, ticks, color=colour, ls=dashes, lw=1.5), name))
    percent_scale(ax.yaxis)
    canvas.label(ax, "Score", "Share of goods, or of bads", title)
    canvas.legend(ax, entries, "best")
    return canvas.finish()


def ks(canvas: Canvas, counts: ScoreCounts, title: str) -> Figure:
    goods, bads = (np.append(0, each.cumsum()) for each in _shares(counts))
    ax, scores = canvas.axes(), np.append(counts.scores[0] - 1, counts.scores)
    at = int(np.abs(bads - goods).argmax())
    entries = [
        (ax.step(scores, bads, "--", where="post", color=ORANGE, lw=1.6)[0], "Bads"),
        (ax.step(scores, goods, "-", where="post", color=BLUE, lw=1.6)[0], "Goods"),
        (
            ax.plot(scores[[at, at]], [goods[at], bads[at]], color=GREY, lw=1.2, marker="_")[0],
            f"KS {abs(bads[at] - goods[at]):.3f}, at {scores[at]}",
        ),
    ]
    percent_scale(ax.yaxis)
    canvas.label(ax, "Score", "Share at or below the score", title)
    canvas.legend(ax, entries, "upper left")
    return canvas.finish()


def gains(canvas: Canvas, counts: ScoreCounts, title: str) -> Figure:
    bads, rows = _shares(counts)[1], counts.n / counts.n.sum()
    ax, rate = canvas.axes(SQUARE, "compressed"), counts.bads.sum() / counts.n.sum()
    own = ax.plot(np.append(0, rows.cumsum()), np.append(0, bads.cumsum()), color=BLUE, lw=1.6)
    entries = [
        (own[0], f"Card, Gini {discrimination(counts)[0]:.3f}"),
        (ax.plot([0, rate, 1], [0, 1, 1], ":", color=GREY, lw=1)[0], "Perfect"),
        (ax.plot([0, 1], [0, 1], **GUIDE)[0], "Random"),
    ]
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        percent_scale(axis)
    canvas.label(ax, "Applicants, lowest scores first", "Share of bads", title)
    canvas.legend(ax, entries, "lower right")
    return canvas.finish()


def cutoffs(canvas: Canvas, table: TableData, title: str) -> Figure:
    """The rates above, and the profit below. The user's own axes hold the rates alone."""
    columns, (rates, *lower) = table.columns, canvas.panels(2, (5.4, 4.6), "constrained")
    x, best = columns["cutoff"], int(columns["profit"].argmax())
    entries = [
        (rates.plot(x, columns["approval_rate"], color=BLUE, lw=1.6)[0], "Approval rate"),
        (
            rates.plot(x, columns["bad_rate"], "--", color=ORANGE, lw=1.6)[0],
            "Bad rate of the approved",
        ),
        (rates.axvline(x[best], **GUIDE), f"Most profit, at {x[best]}"),
    ]
    percent_scale(rates.yaxis)
    canvas.label(rates, "" if lower else "Cut-off score", "Rate", title)
    canvas.legend(rates, entries, "best")
    for ax in lower:
        ax.axhline(0, color=GREY, lw=0.5)
        ax.axvline(x[best], **GUIDE)
        ax.plot(x, columns["profit_per_applicant"], color=BLUE, lw=1.6)
        canvas.label(ax, "Cut-off score", "Profit per applicant")
    return canvas.finish()
