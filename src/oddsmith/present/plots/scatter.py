"""Columns by outcome, with the model's thresholds drawn in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from oddsmith.analysis.tables.scatter_sample import ScatterSample
from oddsmith.core.batch import Array, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.present.plots.canvas import FONT_SIZE, GREY, GUIDE, Canvas, axes_size, shorten_labels
from oddsmith.present.plots.overlay import Overlay, colour

_MAX_LEVELS = 40
_OUTCOMES = ("no", "yes")
_FEW_MARKS = 600  # More than this are drawn smaller and fainter.
_JITTER_STEPS = (0.7548777, 0.5698403)  # The R2 low-discrepancy sequence, along x and y.


@dataclass(frozen=True)
class Dimension:
    label: str
    kind: Kind
    thresholds: Mapping[float, str]
    order: Sequence[str] = ()  # Of the levels, where the model knows it.


def scatter(
    canvas: Canvas, samples: Sequence[ScatterSample], dimensions: Sequence[Dimension], outcome: str
) -> Figure:
    """With one dimension, the outcome itself is the other."""
    columns = [np.append(*pair) for pair in zip(*(each.values for each in samples), strict=True)]
    sizes = [len(each.counts) for each in samples]
    if len(dimensions) == 1:
        dimensions = [*dimensions, Dimension(outcome, Kind.TEXT, {}, _OUTCOMES)]
        columns.append(np.repeat(np.array(_OUTCOMES, object), sizes))
    levels = [_levels(*pair) for pair in zip(dimensions, columns, strict=True)]
    ax = canvas.axes((5.4, max(3.8, 0.2 * len(levels[1]) + 1)))
    model = Overlay(canvas, ax)
    for side, earlier in enumerate(model.earlier_levels):
        if bool(earlier) != bool(levels[side]):
            raise OddsmithError(
                f"{dimensions[side].label!r} cannot share an axis with the scatter plot that ax= "
                "already holds: one has categories and the other numbers. Give each its own axes."
            )
        # Earlier marks cannot move, so their levels keep their positions.
        levels[side] = list(dict.fromkeys([*earlier, *levels[side]]))
    others, events = colour(2 * model.index), colour(2 * model.index + 1)
    x, y = (_positions(canvas, ax, side, columns[side], levels[side]) for side in (0, 1))
    counts = np.concatenate([each.counts for each in samples])
    area = 22 if sum(sizes) <= _FEW_MARKS else 8
    areas = area * (counts if counts.max() == 1 else np.maximum(10 * counts / counts.max(), 0.25))
    entries = []
    for event, own in enumerate((slice(sizes[0]), slice(sizes[0], None))):
        marker, fill = ("^", events) if event else ("o", "none")
        ax.scatter(
            x[own],
            y[own],
            areas[own],
            marker=marker,
            facecolors=fill,
            edgecolors="none" if event else others,
            linewidths=0.8,
            alpha=0.8 if area > 8 else 0.5,
            zorder=2,
        )
        rows, name = samples[event].rows, outcome if event else "the others"
        shown = f"{rows:,}" if rows == sizes[event] else f"{sizes[event]:,} of {rows:,} rows shown"
        total = f"{samples[event].counts.sum():,.0f}" if rows == sizes[event] else shown
        key = Line2D([], [], ls="", marker=marker, ms=5, mfc=fill, mec=events if event else others)
        entries.append((key, f"{name} ({total})"))
    for side, dimension in enumerate(dimensions):
        _mark_thresholds(canvas, ax, side, dimension, others if model.index else GREY)
    canvas.label(ax, dimensions[0].label, dimensions[1].label)
    model.finish(entries[::-1], levels=levels)
    return canvas.finish()


def _levels(dimension: Dimension, values: Array) -> list[str]:
    if values.dtype != object:
        return []
    found = set(values)
    if len(found) > _MAX_LEVELS:
        raise OddsmithError(
            f"{dimension.label!r} has more than {_MAX_LEVELS} levels, too many for a scatter "
            "plot. Name other columns with x= and y=."
        )
    return [each for each in dimension.order if each in found] + sorted(found - {*dimension.order})


def _positions(canvas: Canvas, ax: Axes, side: int, values: Array, levels: list[str]) -> Floats:
    """Each row's position: a number as it is, and a level jittered around its tick."""
    axis = (ax.xaxis, ax.yaxis)[side]
    if not levels:
        if not np.isin(values, (0, 1)).all():
            return values
        positions, levels = values, ["0", "1"]
    else:
        position = {level: at for at, level in enumerate(levels)}
        positions = np.array([position[each] for each in values])
    letters = int(axes_size(ax)[0] / len(levels) / 6.5)
    upright = side == 0 and letters < 12 and max(map(len, levels)) > letters
    texts = shorten_labels(levels, 24 if side or upright else letters, 2)
    font = canvas.font("".join(texts), FONT_SIZE if len(levels) <= 20 else 7)
    axis.set_ticks(range(len(levels)), texts, rotation=90 * upright, **font)
    jitter = np.arange(len(positions)) * _JITTER_STEPS[side] % 1
    return np.asarray(positions + 0.5 * jitter - 0.25)


def _mark_thresholds(canvas: Canvas, ax: Axes, side: int, dimension: Dimension, shade: str) -> None:
    if dimension.kind is Kind.DATE:
        axis, ticks = (ax.xaxis, ax.yaxis)[side], AutoDateLocator()  # type: ignore[no-untyped-call]
        axis.set_major_locator(ticks)
        axis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    if dimension.thresholds and side == 0:
        ax.set_ymargin(0.1)  # Room for the names.
    for value in dimension.thresholds:
        (ax.axhline if side else ax.axvline)(value, **GUIDE).set(color=shade, zorder=3)
    low, high = ax.get_ylim() if side else ax.get_xlim()
    free = -np.inf
    for value, text in dimension.thresholds.items():
        at = (value - low) / (high - low) * axes_size(ax)[side]
        if at < free:
            continue
        free = at + (FONT_SIZE if side else canvas.width(text)) + 4
        ax.annotate(
            text,
            (0, value) if side else (value, 1),
            (3, 2) if side else (3, -1),
            ("axes fraction", "data") if side else ("data", "axes fraction"),
            "offset points",
            va="bottom" if side else "top",
            bbox={"facecolor": ax.get_facecolor(), "alpha": 0.8, "linewidth": 0, "pad": 0.5},
            **canvas.font(text),
        )
