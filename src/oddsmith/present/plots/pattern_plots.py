"""Covariate patterns: observed against fitted odds ratios, and on the logistic curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oddsmith.core.table import Format, TableData
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.present.formatting import format_log, format_value, texts_by_column
from oddsmith.present.plots.axes import TextColumn, table_axes
from oddsmith.present.plots.canvas import BLUE, GREY, GUIDE, MARKERS, ORANGE, Canvas, shorten_labels
from oddsmith.present.plots.overlay import Overlay, colour
from oddsmith.present.plots.scales import draw_intervals, percent_scale, ratio_axis, ratio_span

_MAX_DOTS, _LEGEND_LETTERS = 2000, 44


def draw_odds_table(canvas: Canvas, table: TableData, names: Sequence[str], xlim: object) -> Figure:
    columns, observed = table.columns, "yes" in table.columns
    texts = {x.column: TextColumn(x.heading, cells) for x, cells in texts_by_column(table)}
    left, model = [TextColumn("Pattern", names, names=True)], columns["model_odds_ratio"]
    right = [TextColumn("Model\nOR", texts["model_odds_ratio"].cells)]
    seen = [columns[name] for name in ("odds_ratio", "lower", "upper")] if observed else [model] * 3
    if observed:
        pairs = zip(columns["yes"], columns["yes"] + columns["no"], strict=True)
        counts = ["/".join(format_value(each, Format.COUNT) for each in pair) for pair in pairs]
        left.append(TextColumn("Events/n", counts))
        ratios = texts["odds_ratio"]
        heading = ratios.heading.replace("odds ratio", "OR").replace(" (", "\n(")
        right.insert(0, TextColumn(f"Observed {heading}", ratios.cells))
    span = ratio_span(np.append(model, seen[0]), np.concatenate(seen[1:]), xlim)
    ax, y = table_axes(canvas, left, right)
    ratio_axis(canvas, ax, span, "Odds ratio against baseline (log scale)")
    ax.axvline(1, **GUIDE)
    nothing = np.full(len(y), np.nan)
    marks = draw_intervals(
        ax, y + 0.15 * observed, [model, nothing, nothing], ORANGE, marker="D", ms=4
    )
    if observed:
        dots = draw_intervals(ax, y - 0.15, seen, BLUE, marker="o", ms=4.5)
        canvas.legend(ax, [(dots, "Observed"), (marks, "Model")], grow=False)
    return canvas.finish()


def logistic_curve(
    canvas: Canvas, table: TableData, names: Sequence[str] | None, outcome: str
) -> Figure:
    """`names` names the patterns, or is None if there are too many for a legend."""
    x = table.logs["model_odds"]
    y, placed = table.columns["model_probability"], np.flatnonzero(np.isfinite(x))
    placed = placed[:: len(placed) // _MAX_DOTS + 1]
    grid = np.linspace(x[placed].min(initial=-5) - 1, x[placed].max(initial=5) + 1, 400)
    ax = canvas.axes()
    model = Overlay(canvas, ax)
    ax.plot(grid, sigmoid(grid), color=GREY, linewidth=1.4)
    ax.axvline(0, **GUIDE)
    ax.axhline(0.5, **GUIDE)
    entries: list[tuple[Any, str]] = []
    if names is None:
        dots = ax.plot(x[placed], y[placed], model.marker, color=model.colour, ms=4, zorder=3)
        entries.append((dots[0], "Model, for a pattern"))
    else:
        names = [each.replace("\n", " ") for each in shorten_labels(names, _LEGEND_LETTERS, 3)]
        for at in placed.tolist():
            # A later model's patterns are hollow and larger, so that they hide no earlier one.
            look: dict[str, Any] = (
                {"mfc": "none", "ms": 7 + 3 * model.index} if model.index else {"ms": 7}
            )
            shade = colour(at + model.earlier_entries)
            mark = ax.plot(x[at], y[at], MARKERS[at], color=shade, zorder=3, **look)
            entries.append((mark[0], f"{names[at]}: {format_log(x[at], Format.PERCENT)}"))
    if "probability" in table.columns:
        share = table.columns["probability"][placed]
        shade, size = model.colour if model.index else GREY, 4 if names is None else 9
        rings = ax.plot(x[placed], share, "o", color=shade, mfc="none", ms=size)
        if names is not None:
            ax.vlines(x[placed], y[placed], share, GREY, linewidth=0.6)
        entries.append((rings[0], "Observed proportion"))
    ax.set(xlim=(grid[0], grid[-1]), ylim=(-0.05, 1.05))
    percent_scale(ax.yaxis)
    canvas.label(ax, "Log odds", f"Probability of {outcome}")
    model.finish(entries, most_lines=1000)  # The names are already shortened.
    return canvas.finish()
