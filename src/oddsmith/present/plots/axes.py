"""Axes that plots share: ratio and percent scales, and the layout of a forest plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.present.plots.canvas import FONT_SIZE, GREY, Canvas, axes_size, shortened

# Axes that read as plain numbers: ratios on a log scale, and percentages.


def log_scale(axis: Axis) -> None:
    """Ticks such as 0.5, 1, 2, 5 in place of powers of ten."""
    (axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale)("log")
    axis.set_major_locator(_RoundRatios())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))


def percent_scale(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 9) + 0:g}%"))


def tick_text(value: float) -> str:
    if 1e-4 <= abs(value) < 1e6 or not value:
        return f"{value:,.8g}"
    digits, _, power = f"{value:.3e}".partition("e")
    return f"{float(digits):g}e{int(power)}"


class _RoundRatios(Locator):
    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        return self.tick_values(low, high)

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        if not 0 < vmin < vmax:
            return []
        space = max(self.axis.get_tick_space(), 2)  # In steps of three letters' width.
        if vmax / vmin < 4:
            ticks = MaxNLocator(min(max(space // 2, 2), 6), steps=[1, 2, 5, 10])
            return [each for each in ticks.tick_values(vmin, vmax) if vmin <= each <= vmax]
        powers = range(floor(log10(vmin)), ceil(log10(vmax)) + 1)
        decade = space / (log10(vmax) - log10(vmin))
        letters = max(len(tick_text(10.0**power)) for power in powers[1:-1] or powers)
        needed = (letters + 1.5) * 0.2 if isinstance(self.axis, XAxis) else 1
        steps = (1, 2, 5) if decade * log10(2) >= needed or vmax / vmin < 12 else (1,)
        stride = max(ceil(needed / decade), 1)
        values = (step * 10.0**power for power in powers if not power % stride for step in steps)
        return [each for each in values if vmin <= each <= vmax]


# A table with a plot between its columns: the layout of the forest plot and its relatives.

MAX_ROWS = 250

# Lengths are in points.
_GAP, _LINE, _PADDING, _MARGIN, _FOOT = 12.0, 11.0, 4.5, 6.0, 34.0
_PAGE, _MIN_PLOT, _MAX_PLOT = 468.0, 150.0, 240.0
LABEL_LETTERS = 36
_NARROW_PAGE, _NARROW_LETTERS = 265.0, 16


@dataclass(frozen=True)
class TextColumn:
    heading: str
    cells: Sequence[str]
    names: bool = False  # Names are folded, and stand to the left of their column; figures, right.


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
        [each.heading, *(shortened(each.cells, letters, most_lines) if each.names else each.cells)]
        for each in (*left, *right)
    ]
    widths = [
        _GAP + max(canvas.width(head, bold=True), *map(canvas.width, set(cells)))
        for head, *cells in columns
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
    ends = scale * np.cumsum(widths) - before
    for at, (heading, *cells) in enumerate(columns):
        side, align = int(at >= len(left)), "left" if at < len(names) else "right"
        shift = ends[at] - scale * (widths[at] if at < len(names) else _GAP * (not side))
        for text, row in zip(cells, y, strict=True):
            if text:
                _write(canvas, ax, text, (side, row), scale, (shift, 0), ha=align, va="center")
        _write(
            canvas,
            ax,
            heading,
            (side, 0),
            scale,
            (shift, 3 * scale),
            ha=align,
            va="bottom",
            weight="bold",
        )
    for edge, shift in ((0, -before), (1, after)):
        _rule(ax, edge, shift)
    return ax, y


def _write(
    canvas: Canvas,
    ax: Axes,
    text: str,
    at: tuple[float, float],
    scale: float,
    shift: tuple[float, float],
    **options: Any,
) -> None:
    ax.annotate(
        text,
        at,
        shift,
        xycoords=("axes fraction", "data"),
        textcoords="offset points",
        annotation_clip=False,
        **options | canvas.font(text, FONT_SIZE * scale),
    )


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
    """Keeps the columns of text inside the axes' own place, under any layout or none."""

    def __init__(self, ax: Axes, left: float, right: float, top: float) -> None:
        self._margins = left, right, top
        self.get_subplotspec = ax.get_subplotspec  # tight_layout() asks a locator for it.

    def __call__(self, ax: Any, _: object) -> Bbox:
        box, (width, height), (left, right, top) = (
            ax.get_position(True),
            axes_size(ax),
            self._margins,
        )
        across = box.width / max(width, 1.1 * (left + right))
        up = box.height / max(height, 1.1 * top)
        return Bbox.from_extents(
            box.x0 + left * across, box.y0, box.x1 - right * across, box.y1 - top * up
        )


def ratio_span(estimates: Floats, limits: Floats, given: object = None) -> tuple[float, float]:
    """A log axis that holds 1, the estimates, and the limits that would not crush the rest."""
    if given is not None:
        ends = tuple(given) if isinstance(given, tuple | list | np.ndarray) else ()
        numbers = [float(each) for each in ends if isinstance(each, Real)]
        if len(ends) != 2 or len(numbers) != 2 or not 0 < numbers[0] < numbers[1] < np.inf:
            raise OddsmithError(f"xlim= takes two ratios above 0, as (0.1, 10); not {given!r}.")
        return numbers[0], numbers[1]
    inner, outer = (
        np.append(np.log10(each[(each > 0) & (each < np.inf)]), 0) for each in (estimates, limits)
    )
    inner = inner.clip(-30, 30)
    outer = np.append(outer.clip(inner.min() - 2.5, inner.max() + 2.5), inner)
    low, high = outer.min(), outer.max()
    margin = 0.06 * (high - low) or 0.3
    everything = np.append(estimates, limits)
    low -= margin * (3 if (everything == 0).any() else 1)
    high += margin * (3 if (everything == np.inf).any() else 1)
    return 10**low, 10**high


def ratio_axis(canvas: Canvas, ax: Axes, span: tuple[float, float], label: str) -> None:
    log_scale(ax.xaxis)
    ax.set_xlim(span)
    ax.set_xlabel(label, **canvas.font(label))


def draw_intervals(ax: Axes, y: Floats, values: Sequence[Floats], colour: str, **mark: Any) -> Any:
    """Estimates with their limits. Whatever runs off the axis ends in an arrow."""
    estimate, lower, upper = values
    low, high = ax.get_xlim()
    ax.hlines(y, lower.clip(low, high), upper.clip(low, high), colour, linewidth=1.2)
    for off, end, head in (
        (np.fmin(lower, estimate) < low, low, 4),  # Matplotlib's carets, with their tips at x.
        (np.fmax(upper, estimate) > high, high, 5),
    ):
        if off.any():
            ends = np.full(off.sum(), end)
            ax.plot(ends, y[off], ls="", marker=head, ms=6, color=colour, clip_on=False)
    inside = (estimate >= low) & (estimate <= high)
    return ax.plot(estimate[inside], y[inside], ls="", color=colour, **mark)[0]
