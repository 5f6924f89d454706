"""A table with a plot between its columns: the layout of the forest plot and its relatives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.present.plots.canvas import FONT_SIZE, GREY, Canvas, axes_size, shorten_labels

MAX_ROWS = 250

# Lengths are in points.
_GAP, _LINE, _PADDING, _MARGIN, _FOOT = 12.0, 11.0, 4.5, 6.0, 34.0
_PAGE, _MIN_PLOT, _MAX_PLOT = 468.0, 150.0, 240.0
_INDENT = 9.0
LABEL_LETTERS = 36
_NARROW_PAGE, _NARROW_LETTERS = 265.0, 16


@dataclass(frozen=True)
class TextColumn:
    heading: str
    cells: Sequence[str]
    names: bool = False  # Names are folded, and stand to the left of their column; figures, right.
    headings: Collection[int] = ()  # Rows in bold. If there are any, the others are indented.


def check_rows(count: int, what: str, remedy: str) -> None:
    if count > MAX_ROWS:
        raise OddsmithError(f"{what} would have {count:,} rows; the limit is {MAX_ROWS}. {remedy}")


def table_axes(
    canvas: Canvas, left: Sequence[TextColumn], right: Sequence[TextColumn], narrow: bool = False
) -> tuple[Axes, Floats]:
    """Axes between the columns, and each row's y. In the user's axes, type shrinks to fit.

    A `narrow` figure is for a phone.
    """
    names = [each for each in left if each.names]
    letters = LABEL_LETTERS if len(names) == 1 else 2 * LABEL_LETTERS // 3
    letters, most_lines = (_NARROW_LETTERS, 7) if narrow else (letters, 3)
    columns = [
        [
            each.heading,
            *(shorten_labels(each.cells, letters, most_lines) if each.names else each.cells),
        ]
        for each in (*left, *right)
    ]
    bold = [each.headings for each in (*left, *right)]
    widths = [
        _GAP
        + max(
            *(canvas.width(text, bold=True) for text in (head, *(cells[at] for at in rows))),
            *(canvas.width(text) + _INDENT * bool(rows) for text in set(cells)),
        )
        for (head, *cells), rows in zip(columns, bold, strict=True)
    ]
    lines = np.array([[text.count("\n") + 1 for text in each] for each in columns]).max(axis=0)
    heights = lines * _LINE + _PADDING
    page, least = (_NARROW_PAGE, 0.8 * _MIN_PLOT) if narrow else (_PAGE, _MIN_PLOT)
    plot = min(max(page - 2 * _MARGIN - sum(widths), least), _MAX_PLOT)
    width, height = sum(widths) + plot, float(heights.sum())

    foot = _FOOT + 2 * _LINE * narrow  # A narrow axis's label may take three lines.
    size = (width + 2 * _MARGIN, height + foot + _MARGIN)
    ax = canvas.axes((size[0] / 72, size[1] / 72), "none")
    if isinstance(ax.get_axes_locator(), _Inset) and ax.has_data():
        raise OddsmithError(
            "ax= already holds a plot laid out as a table, whose text this one would overprint. "
            "Give each its own axes; only forest plots can share one."
        )
    if canvas.given is None:
        ax.set_position((_MARGIN / size[0], foot / size[1], width / size[0], height / size[1]))
    scale = min(
        1, axes_size(ax)[0] / (sum(widths) + 0.7 * _MIN_PLOT), 1.12 * axes_size(ax)[1] / height
    )
    before, after = scale * sum(widths[: len(left)]), scale * sum(widths[len(left) :])
    ax.set_axes_locator(_Inset(ax, before, after, scale * heights[0]))
    ax.tick_params(labelsize=max(FONT_SIZE * scale, 6))

    edges = np.append(0, np.cumsum(heights[1:])) / (_LINE + _PADDING)
    y = (edges[:-1] + edges[1:]) / 2
    ax.set(ylim=(edges[-1], 0), yticks=[])
    ax.spines["left"].set_visible(False)

    def write(text: str, at: tuple[float, float], shift: tuple[float, float], **style: Any) -> None:
        style |= canvas.font(text, FONT_SIZE * scale)
        coordinates = ("axes fraction", "data")
        ax.annotate(text, at, shift, coordinates, "offset points", annotation_clip=False, **style)

    ends = scale * np.cumsum(widths) - before
    for at, (heading, *cells) in enumerate(columns):
        side, align = int(at >= len(left)), "left" if at < len(names) else "right"
        shift = ends[at] - scale * (widths[at] if at < len(names) else _GAP * (not side))
        for row, text in enumerate(cells):
            indent = _INDENT if bold[at] and row not in bold[at] else 0
            if text:
                place, weight = (shift + scale * indent, 0), canvas.weight(text, row in bold[at])
                write(text, (side, y[row]), place, ha=align, va="center", weight=weight)
        weight = canvas.weight(heading, True)
        write(heading, (side, 0), (shift, 3 * scale), ha=align, va="bottom", weight=weight)
    for edge, shift in ((0, -before), (1, after)):
        _rule(ax, edge, shift)
    return ax, y


def _rule(ax: Axes, edge: int, shift: float) -> None:
    """Half of the line beneath the headings."""
    style = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0}
    ax.annotate(
        "",
        (0.5, 1),
        (0, 0),
        "axes fraction",
        lambda _: Bbox.from_bounds(
            (ax.bbox.x1 if edge else ax.bbox.x0) + shift * ax.figure.dpi / 72, ax.bbox.y1, 1, 1
        ),
        arrowprops=style,
    )


class _Inset:
    """Keeps the columns of text inside the axes' original position, under any layout engine."""

    def __init__(self, ax: Axes, left: float, right: float, top: float) -> None:
        self._margins = left, right, top
        self.get_subplotspec = ax.get_subplotspec  # tight_layout() asks a locator for it.

    def __call__(self, ax: Any, _: object) -> Bbox:
        box, (width, height) = ax.get_position(True), axes_size(ax)
        left, right, top = self._margins
        across = box.width / max(width, 1.1 * (left + right))
        up = box.height / max(height, 1.1 * top)
        return Bbox.from_extents(
            box.x0 + left * across, box.y0, box.x1 - right * across, box.y1 - top * up
        )
