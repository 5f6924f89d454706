"""Odds ratios and their intervals on a log axis, beside their figures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.present.formatting import outline, texts_by_column
from oddsmith.present.plots.axes import LABEL_LETTERS, TextColumn, table_axes
from oddsmith.present.plots.canvas import BLUE, GREY, GUIDE, ORANGE, Canvas, wrap_label
from oddsmith.present.plots.overlay import Overlay, colour, model_name
from oddsmith.present.plots.scales import draw_intervals, ratio_axis, ratio_span

_MEASURES = ("odds_ratio", "lower", "upper")
_NAMES = ("outcome", "label")
_PAGE_LINES = 42
_OFFSET = 0.17  # Of a row, for each of two marks that share it.


class _Forest(NamedTuple):
    table: TableData
    rows: Array


def forest(
    canvas: Canvas, table: TableData, rows: Array, xlim: object = None, *, narrow: bool = False
) -> Figure:
    """These `rows` of a table of odds ratios. If `narrow`, with only the model's own figures.

    Forests that are already on the user's axes are drawn again, with each term's rows together.
    """
    forests = [_Forest(table, rows)]
    ratio_span(np.ones(1), np.ones(1), xlim)  # A bad xlim must fail before anything is erased.
    overlay = None if canvas.given is None else Overlay(canvas, canvas.given)
    for earlier in overlay.erase_redrawable() if overlay else ():
        forests = [*cast("list[_Forest]", earlier), *forests]
    measures = [_measures(*each) for each in forests]
    adjusted, crude = (list(np.hstack(each)) for each in zip(*measures, strict=True))
    labels = [key for each in forests for key in _row_keys(*each)]
    first = {label: at for at, label in reversed(list(enumerate(labels)))}
    order = sorted(range(len(labels)), key=lambda at: first[labels[at]] if forests[1:] else at)

    left, right = _columns(forests, order, narrow)
    if any(table.row_groups) and not forests[1:]:
        lines = outline(table, rows)
        ax, y = table_axes(canvas, *_under_headings(table, lines, left, right), narrow)
        y = y[[heading is None for *_, heading in lines]]
    else:
        ax, y = table_axes(canvas, left, right, narrow)
    label = "Odds ratio (log scale)"
    if any("shrunken" in each.table.columns for each in forests):
        label += "; found conditions' intervals allow for the search"
    ratio_axis(canvas, ax, _span(adjusted, crude, xlim), wrap_label(label, 28) if narrow else label)
    ax.axvline(1, **GUIDE)
    places = np.split(y[np.argsort(order)], np.cumsum([len(each.rows) for each in forests])[:-1])
    entries: list[tuple[Artist, str]] = []
    for at, (each, place) in enumerate(zip(forests, places, strict=True)):
        if forests[1:]:
            marks = _marks(ax, each, place, colour(at), colour(at))
            entries += [(mark, f"{model_name(at)} {text.lower()}".strip()) for mark, text in marks]
        else:
            entries += [x for x in _marks(ax, each, place, BLUE, ORANGE) if x[1]]
    if entries:
        canvas.legend(ax, entries, grow=False)
    if overlay:
        overlay.finish([], source=forests)
    return canvas.finish()


def _row_keys(table: TableData, rows: Array) -> list[tuple[str, ...]]:
    names = (table.columns[name][rows] for name in _NAMES if name in table.columns)
    return list(zip(*names, strict=True))


def _columns(
    forests: Sequence[_Forest], order: Sequence[int], narrow: bool
) -> tuple[list[TextColumn], list[TextColumn]]:
    """The texts to the left and right of the plot, with all the forests' rows in `order`."""
    sides: tuple[dict[str, list[str]], ...] = ({}, {})
    start, names = 0, set[str]()
    for table, rows in forests:
        flat = [replace(x, overrides={}) if x.column == "label" else x for x in table.display]
        flat.sort(key=lambda shown: shown.column != "outcome")
        for shown, texts in texts_by_column(replace(table, display=tuple(flat)), rows):
            if shown.column == "crude_p" or (
                narrow and shown.column not in (*_NAMES, "odds_ratio")
            ):
                continue
            if shown.column in _NAMES:
                names.add(_heading(shown))
            side = sides[shown.format in (Format.RATIO, Format.P)]
            column = side.setdefault(_heading(shown), [""] * len(order))
            stacked = narrow and shown.column == "odds_ratio"
            column[start : start + len(rows)] = [
                x.replace(" (", "\n(") if stacked else x for x in texts
            ]
        start += len(rows)
    left, right = (
        [TextColumn(heading, [cells[at] for at in order]) for heading, cells in side.items()]
        for side in sides
    )
    named = [replace(each, names=True) for each in left if each.heading in names]
    others = [each for each in left if each.heading not in names]
    for at, each in enumerate(named if forests[1:] else named[:-1]):
        cells = ["" if name == above else name for above, name in pairwise(["", *each.cells])]
        named[at] = replace(each, cells=cells)
    if forests[1:]:
        numbers = [str(at) for at, each in enumerate(forests, 1) for _ in each.rows]
        others.insert(0, TextColumn("Model", [numbers[at] for at in order]))
    return named + others, right


def _under_headings(
    table: TableData,
    lines: Sequence[tuple[int, bool, str | None]],
    left: list[TextColumn],
    right: list[TextColumn],
) -> tuple[list[TextColumn], list[TextColumn]]:
    """The columns with a line for each variable's heading, and its levels indented."""

    def spaced(column: TextColumn) -> TextColumn:
        cells = iter(column.cells)
        texts = [next(cells) if heading is None else "" for *_, heading in lines]
        for at, (*_, heading) in enumerate(lines):
            if heading is not None and column.names:  # An outcome's name moves up to the heading.
                texts[at : at + 2] = texts[at + 1], ""
        return replace(column, cells=texts)

    left, right = list(map(spaced, left)), list(map(spaced, right))
    at, levels = sum(each.names for each in left) - 1, table.display[0].overrides
    left[at] = replace(
        left[at],
        cells=[x or levels.get(row, table.columns["label"][row]) for row, _, x in lines],
        headings={at for at, (_, indented, _) in enumerate(lines) if not indented},
    )
    return left, right


def _heading(shown: DisplayColumn) -> str:
    if shown.column == "p":
        return "p"
    if shown.group == "Count":
        return f"n\n{wrap_label(shown.heading, 12)}"
    text = (
        f"{shown.group} {shown.heading.replace('odds ratio', 'OR')}"
        if shown.group
        else shown.heading
    )
    return text[0].upper() + text[1:].replace(" (", "\n(")


def _marks(
    ax: Axes, forest: _Forest, y: Floats, adjusted_colour: str, crude_colour: str
) -> list[tuple[Artist, str]]:
    """Draw one model's estimates, and name them if there are crude ones too."""
    reference = forest.table.columns["reference"][forest.rows]
    has_crude = "crude_odds_ratio" in forest.table.columns
    ax.plot(np.ones(reference.sum()), y[reference], "s", ms=3.5, color=GREY, mfc="white")
    adjusted, crude = ([each[~reference] for each in side] for side in _measures(*forest))
    y = y[~reference]
    squares = draw_intervals(
        ax, y + _OFFSET * has_crude, adjusted, adjusted_colour, marker="s", ms=5
    )
    if not has_crude:
        return [(squares, "")]
    marks = draw_intervals(ax, y - _OFFSET, crude, crude_colour, marker="o", mfc="white", ms=4)
    return [(marks, "Crude"), (squares, "Adjusted")]


def has_arrow(table: TableData, rows: Array) -> bool:
    """Whether anything runs off the axis that the plot of these rows would choose."""
    adjusted, crude = _measures(table, rows)
    (low, high), values = _span(adjusted, crude), np.concatenate(adjusted + crude)
    return bool(((values < low) | (values > high)).any())


def _measures(table: TableData, rows: Array) -> tuple[list[Floats], list[Floats]]:
    """Estimates with their limits: adjusted, then crude, or adjusted again if there are none."""
    adjusted, crude = (
        [table.columns[prefix + name][rows] for name in _MEASURES]
        for prefix in ("", "crude_" if "crude_odds_ratio" in table.columns else "")
    )
    return adjusted, crude


def _span(adjusted: list[Floats], crude: list[Floats], xlim: object = None) -> tuple[float, float]:
    return ratio_span(
        np.append(adjusted[0], crude[0]), np.concatenate(adjusted[1:] + crude[1:]), xlim
    )


def pages(table: TableData) -> list[Array]:
    """The rows in runs that each fit a printed page; without reference rows, if they are many."""
    rows, labels = np.arange(len(table)), table.columns["label"]
    if len(rows) > _PAGE_LINES:
        rows = rows[~table.columns["reference"]]
    headed = {row for row, _, heading in outline(table, rows) if heading}
    wrapped = (wrap_label(labels[at], LABEL_LETTERS).count("\n") for at in rows)
    lines = np.cumsum([1 + (at in headed) + 0.7 * x for at, x in zip(rows, wrapped, strict=True)])
    page = ((lines - 0.5) * np.ceil(lines[-1] / _PAGE_LINES) / lines[-1]).astype(int)
    return [rows[page == at] for at in np.unique(page)]
