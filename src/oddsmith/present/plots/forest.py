"""Odds ratios and their intervals on a log axis, beside their figures."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from oddsmith.batch import Array, Floats
from oddsmith.present.cells import table_cells
from oddsmith.present.plots.canvas import BLUE, GREY, GUIDE, ORANGE, Canvas, folded
from oddsmith.present.plots.rows import (
    LABEL_LETTERS,
    Texts,
    intervals,
    ratio_axis,
    ratio_span,
    table_axes,
)
from oddsmith.table import TableData

_MEASURES = ("odds_ratio", "lower", "upper")
_PAGE_LINES = 42
_APART = 0.17  # Of a row, for each of two marks that share it.


def forest(
    canvas: Canvas, table: TableData, rows: Array, xlim: object = None, *, narrow: bool = False
) -> Figure:
    """These `rows` of a table of odds ratios. If `narrow`, with only the model's own figures."""
    table = for_readers(table)
    cells, crude = table_cells(table, rows.tolist()), "crude_odds_ratio" in table.columns
    left, right = [], []
    for shown, texts in zip(table.shown, zip(*cells.rows, strict=True), strict=True):
        heading = shown.heading
        if shown.group:
            heading = f"{shown.group} {heading.replace('odds ratio', 'OR')}"
        column = Texts(
            heading[0].upper() + heading[1:].replace(" (", "\n("), texts, shown.column == "label"
        )
        if shown.column == "label" or (shown.column == "events" and not narrow):
            left.append(column)
        elif narrow and shown.column == "odds_ratio":
            right.append(Texts(column.heading, [text.replace(" (", "\n(") for text in texts]))
        elif not narrow and shown.column != "crude_p":
            right.append(Texts("p", texts) if shown.column == "p" else column)
    own, alone = _measures(table, rows)
    caveat = "; found conditions' intervals allow for the search" * ("shrunken" in table.columns)
    ax, y = table_axes(canvas, left, right, narrow)
    caveat = caveat.replace("; ", ";\n").replace(" allow", "\nallow") if narrow else caveat
    ratio_axis(canvas, ax, _span(own, alone, xlim), f"Odds ratio (log scale){caveat}")
    ax.axvline(1, **GUIDE)
    reference = table.columns["reference"][rows]
    ax.plot(np.ones(reference.sum()), y[reference], "s", ms=3.5, color=GREY, mfc="white")

    def estimated(values: list[Floats]) -> list[Floats]:
        return [each[~reference] for each in values]

    y = y[~reference]
    adjusted = intervals(ax, y + _APART * crude, estimated(own), BLUE, marker="s", ms=5)
    if crude:
        marks = intervals(ax, y - _APART, estimated(alone), ORANGE, marker="o", mfc="white", ms=4)
        canvas.legend(ax, [(marks, "Crude"), (adjusted, "Adjusted")], grow=False)
    return canvas.finished()


def has_arrow(table: TableData, rows: Array) -> bool:
    """Whether anything runs off the axis that the plot of these rows would choose."""
    own, alone = _measures(table, rows)
    (low, high), values = _span(own, alone), np.concatenate(own + alone)
    return bool(((values < low) | (values > high)).any())


def _measures(table: TableData, rows: Array) -> tuple[list[Floats], list[Floats]]:
    """Estimates and their limits: adjusted, then crude. With no crude ones, both are the same."""
    own, alone = (
        [table.columns[prefix + name][rows] for name in _MEASURES]
        for prefix in ("", "crude_" if "crude_odds_ratio" in table.columns else "")
    )
    return own, alone


def _span(own: list[Floats], alone: list[Floats], xlim: object = None) -> tuple[float, float]:
    return ratio_span(np.append(own[0], alone[0]), np.concatenate(own[1:] + alone[1:]), xlim)


def pages(table: TableData) -> list[Array]:
    """The rows in runs that each fit a printed page; without reference rows, if they are many."""
    rows, labels = np.arange(len(table)), table.columns["label"]
    if len(rows) > _PAGE_LINES:
        rows = rows[~table.columns["reference"]]
    lines = np.cumsum([1 + 0.7 * folded(labels[at], LABEL_LETTERS).count("\n") for at in rows])
    page = ((lines - 0.5) * np.ceil(lines[-1] / _PAGE_LINES) / lines[-1]).astype(int)
    return [rows[page == at] for at in np.unique(page)]


def for_readers(table: TableData) -> TableData:
    """A table of odds ratios that does not tell a paper's reader to call a function."""
    shown = (
        replace(
            each,
            instead={at: x.replace("see curve()", "a curve") for at, x in each.instead.items()},
        )
        for each in table.shown
    )
    return replace(table, shown=tuple(shown))
