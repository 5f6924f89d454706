"""A nomogram: a ruler of points, a scale for each variable, and the risk at each total."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oddsmith.analysis.nomogram import Nomogram, Scale
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.present.plots.canvas import (
    BLUE,
    FONT_SIZE,
    Canvas,
    axes_size,
    shorten_labels,
    wrap_label,
)

# In the order in which they claim room for their labels.
_PERCENTS = (50, 10, 90, 1, 99, 30, 70, 5, 95, 20, 80, 40, 60, 2, 98, 0.1, 99.9, 0.01)
# Lengths are in points.
_WIDTH, _MARGIN, _ROW, _TIER, _TICK, _GAP, _SIZE = 490.0, 8.0, 31.0, 10.0, 3.5, 4.0, 8.0

Mark = tuple[float, str]  # A place from 0 to 100, and its label.


class _Line(NamedTuple):
    name: str
    ends: tuple[float, float]
    marks: Sequence[Mark]
    every_label: bool = False  # Levels must all be named. A number's ticks may be thinned.
    colour: str = "black"


def nomogram(canvas: Canvas, scales: Nomogram) -> Figure:
    totals = _ticks(0, scales.most_points, 10, trimmed=False)
    shrink = 100 / totals[-1]
    lines = [
        _Line("Points", (0, 100), [(x, str(x)) for x in range(0, 101, 10)], colour=BLUE),
        *(line for each in scales.variables for line in _variable_lines(each)),
        _Line("Total points", (0, 100), [(x * shrink, f"{x:g}") for x in totals], colour=BLUE),
        *(_risk_line(each, scales.most_points, shrink) for each in scales.risks),
    ]
    names = shorten_labels([each.name for each in lines], 26, 3)
    left = max(map(canvas.width, names)) + 26
    length = (_WIDTH if canvas.given is None else axes_size(canvas.given)[0]) - left - 30
    tiers = [list(_placed(canvas, each, max(length, 50) / 100)) for each in lines]
    deepest = np.array([max((abs(tier) for *_, tier in each), default=1) for each in tiers])
    below = np.array([max((-tier for *_, tier in each), default=0) for each in tiers]).clip(0)
    text = np.array([name.count("\n") for name in names])
    heights = _ROW + _TIER * np.maximum(deepest - 1 + below, text - 1).clip(0)
    y = heights.cumsum() - _TIER * below - 12
    ax = canvas.axes((_WIDTH / 72, (heights.sum() + _MARGIN) / 72), "none")
    if ax.has_data():
        raise OddsmithError("ax= already holds a plot. Give the nomogram axes of its own.")
    if canvas.given is None:
        ax.set_position((0, 0, 1, 1))
    unit = 100 / max(length, 50)
    ax.set(xlim=(-left * unit, 100 + 30 * unit), ylim=(heights.sum() + _MARGIN, 0))
    ax.set_axis_off()
    for line, name, marks, at in zip(lines, names, tiers, y, strict=True):
        ax.text((_MARGIN - left) * unit, at, name, va="center", **canvas.font(name))
        _draw(canvas, ax, line, marks, at)
    return canvas.finish()


def _draw(
    canvas: Canvas, ax: Axes, line: _Line, marks: Sequence[tuple[float, str, int]], y: float
) -> None:
    ax.plot(line.ends, (y, y), color=line.colour, lw=0.9, solid_capstyle="projecting")
    for x, text, tier in marks:
        reach = np.sign(tier) * (_TICK + _TIER * (abs(tier) - 1))
        ax.plot((x, x), (y, y - reach), color=line.colour, lw=0.7)
        side = "bottom" if tier > 0 else "top"
        font = canvas.font(text, _SIZE)
        ax.text(x, y - reach + 1.5 * (tier < 0), text, ha="center", va=side, **font)


def _placed(canvas: Canvas, line: _Line, per_unit: float) -> Iterator[tuple[float, str, int]]:
    """Each label in the first tier that has room: 1 is above the line, -1 below, 2 higher."""
    taken: dict[int, list[tuple[float, float]]] = {}
    count = len(line.marks) if line.every_label else 1
    for x, text in line.marks:
        half = (canvas.width(text) * _SIZE / FONT_SIZE + _GAP) / 2 / per_unit
        for tier in ((at // 2 + 1) * (-1) ** at for at in range(max(count, 1))):
            if all(abs(x - other) >= half + reach for other, reach in taken.get(tier, ())):
                taken.setdefault(tier, []).append((x, half))
                yield x, text, tier
                break


def _variable_lines(scale: Scale) -> Iterator[_Line]:
    """A number whose effect turns has a line for each stretch on which it rises or falls."""
    points, values = scale.points, scale.values
    if values is None:
        labels = (wrap_label(each, 30, 1) for each in scale.levels)
        marks = list(zip(points, labels, strict=True))
        yield _Line(scale.name, (points.min(), points.max()), marks, every_label=True)
        return
    moving = np.flatnonzero(np.abs(np.diff(points)) > 1e-9)
    turns = moving[1:][np.diff(np.sign(np.diff(points)[moving])) != 0]
    edges = [0, *turns.tolist(), len(points) - 1]
    for start, stop in pairwise(edges):
        x, own = values[start : stop + 1], points[start : stop + 1]
        ticks = _ticks(x[0], x[-1], int(np.clip(np.ptp(own) / 6, 3, 14)))
        # The ends are named first, so that thinning leaves the direction plain.
        ticks = np.unique([*ticks, *[x[0]] * (start == 0), *[x[-1]] * (stop == edges[-1])])
        order = [*ticks[:1], *ticks[1:][-1:], *ticks[1:-1]]
        marks = [(float(np.interp(each, x, own)), _number(each)) for each in order]
        stretch = f", {_number(x[0], 3)} to {_number(x[-1], 3)}" * bool(len(turns))
        yield _Line(scale.name + stretch, (own.min(), own.max()), marks)


def _risk_line(scale: Scale, most: float, shrink: float) -> _Line:
    assert scale.values is not None
    lowest, highest = 100 / (1 + np.exp(-np.interp([0, most], scale.points, scale.values)))
    # A model of a narrow range of risks needs finer marks than the usual ones.
    percents = np.array([*_PERCENTS, *_ticks(lowest, highest, 8) * (highest - lowest < 30)])
    percents = percents[(percents >= lowest) & (percents <= highest) & (percents % 100 > 0)]
    places = np.interp(np.log(percents / (100 - percents)), scale.values, scale.points) * shrink
    marks = [(x, f"{each:.4g}%") for x, each in zip(places, percents, strict=True)]
    return _Line(scale.name, (0, most * shrink), marks, colour=BLUE)


def _ticks(low: float, high: float, count: int, *, trimmed: bool = True) -> Floats:
    ticks = np.asarray(MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(low, high))
    slack = 1e-9 * (high - low)
    return ticks[(ticks >= low - slack) & (ticks <= high + slack)] if trimmed else ticks


def _number(value: float, digits: int = 8) -> str:
    return f"{float(f'{value:.{digits}g}') + 0:,.10g}"
