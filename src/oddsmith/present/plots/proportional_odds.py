"""An ordinal model's odds ratios, each above those that its thresholds give on their own."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from oddsmith.core.batch import Array
from oddsmith.core.table import TableData
from oddsmith.present.formatting import texts_by_column
from oddsmith.present.plots.axes import TextColumn, table_axes
from oddsmith.present.plots.canvas import BLUE, GUIDE, ORANGE, Canvas
from oddsmith.present.plots.scales import draw_intervals, ratio_axis, ratio_span


def draw_proportional_odds(
    canvas: Canvas,
    tables: Sequence[TableData],
    rows: Array,
    levels: Sequence[str],
    xlim: object = None,
) -> Figure:
    """`tables` are of odds ratios: the model's, and then each threshold's."""
    common, size = tables[0].columns, len(tables)
    values = [
        np.stack([table.columns[name][rows] for table in tables], axis=1).ravel()
        for name in ("odds_ratio", "lower", "upper")
    ]
    ratios = [
        next(pair for pair in texts_by_column(table, rows) if pair[0].column == "odds_ratio")
        for table in tables
    ]
    terms = [text for label in common["label"][rows] for text in (label, *[""] * (size - 1))]
    thresholds = ["all", *(f"above {level}" for level in levels[:-1])] * len(rows)
    cells = [text for each in zip(*(texts for _, texts in ratios), strict=True) for text in each]
    ax, y = table_axes(
        canvas,
        [TextColumn("Term", terms, names=True), TextColumn("Threshold", thresholds, names=True)],
        [TextColumn(ratios[0][0].heading.replace("odds", "Odds").replace(" (", "\n("), cells)],
    )
    span = ratio_span(values[0], np.concatenate(values[1:]), xlim)
    ratio_axis(canvas, ax, span, "Odds ratio (log scale)")
    ax.axvline(1, **GUIDE)
    shared = np.arange(len(y)) % size == 0
    ax.vlines(values[0][shared], y[shared], y[size - 1 :: size] + 0.4, BLUE, "dotted", linewidth=1)
    draw_intervals(ax, y[shared], [x[shared] for x in values], BLUE, marker="s", ms=5)
    own = [x[~shared] for x in values]
    draw_intervals(ax, y[~shared], own, ORANGE, marker="o", mfc="white", ms=4)
    return canvas.finish()
