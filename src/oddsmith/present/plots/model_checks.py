"""The ROC, calibration and decision curves, and the influence plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from oddsmith.analysis.performance.calibration_plot import CalibrationDetails
from oddsmith.core.batch import Floats
from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import GREY, GUIDE, SQUARE, Canvas
from oddsmith.present.plots.margins import histogram_strip
from oddsmith.present.plots.overlay import Overlay, band_key, outcome_series
from oddsmith.present.plots.scales import percent_scale

_NAMED, _MAX_INFLUENTIAL, _MAX_OTHERS = 5, 500, 2500  # Rows in the influence plot.
_STRIP, _RISK_BINS = 0.18, 50  # The risks' histogram: its height as a share of the plot's.


def roc(canvas: Canvas, table: TableData, outcome: str = "") -> Figure:
    """`outcome` is the event's label, if it has one."""
    ax, columns = canvas.axes(SQUARE, "compressed"), table.columns
    model = Overlay(canvas, ax)
    chance = ax.plot([0, 1], [0, 1], **GUIDE)
    entries = []
    for name, rows, style in outcome_series(table, model):
        x, y = 1 - columns["specificity"][rows], columns["sensitivity"][rows]
        line = ax.plot(x, y, linewidth=1.6, **style)
        entries.append((line[0], f"{name or outcome or 'Model'}, AUC {np.trapezoid(y, x):.3f}"))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        percent_scale(axis)
    canvas.label(ax, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    model.finish(entries, [(chance[0], "Chance")], "lower right", title=table.title)
    return canvas.finish()


def calibration(
    canvas: Canvas,
    table: TableData,
    details: Sequence[CalibrationDetails],
    level: float,
    outcome: str = "",
) -> Figure:
    """`details` has an entry for each line. `outcome` is the event's label, if it has one."""
    several = "outcome" in table.columns
    ax, columns = canvas.axes((4.6, 5.0), "compressed"), table.columns
    model = Overlay(canvas, ax)
    x, y = columns["predicted"], columns["observed"]
    # A rare event's curve would be lost in the corner of the whole square.
    top = min(1.15 * max(x.max(), y.max(), *(d.groups[:2].max(initial=0) for d in details)), 1)
    top = 1 if top > 0.6 else top
    ideal = ax.plot([0, 1], [0, 1], **GUIDE)
    entries: list[tuple[Artist, str]] = []
    for (name, rows, style), own in zip(outcome_series(table, model), details, strict=True):
        colour, limits = style["color"], (columns["lower"][rows], columns["upper"][rows])
        ax.fill_between(x[rows], *limits, color=colour, alpha=0.15, lw=0)
        line = ax.plot(x[rows], y[rows], lw=1.6, marker="o" if len(rows) == 1 else "", **style)
        predicted, observed, lower, upper = own.groups
        if not several:
            ax.vlines(predicted, lower, upper, colour, linewidth=0.7)
        ax.plot(predicted, observed, model.marker, color=colour, mec="white", mew=0.5, ms=5)
        # The user's axes may hold several models, so there each gets one short entry.
        first, *more = _calibration_entries(name or "Model" * bool(canvas.given), own)
        entries += [(line[0], first), *((Line2D([], [], ls=""), text) for text in more)]
        _risk_histogram(ax, own.risks, top, colour, by_outcome=not several, first=not model.index)
    ends = -0.02 * top, 1.02 * top
    ax.set(xlim=ends, ylim=(-(_STRIP + 0.04) * top, ends[1]), aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        percent_scale(axis)
    ax.yaxis.set_major_locator(_FromZero(6, steps=[1, 2, 5, 10]))
    canvas.label(ax, f"Predicted probability{outcome and f' of {outcome}'}", "Observed proportion")
    shared = [(band_key(), f"{100 * level:.6g}% CI"), (ideal[0], "Ideal")]
    if details[0].groups.size:
        shared.insert(0, (Line2D([], [], ls="", marker="o", ms=4, color=GREY), "Risk groups"))
    above = np.interp(0.2 * top, x[rows], y[rows]) > 0.5 * top
    corner = "center right" if above else "upper left"
    model.finish(entries, shared, corner, title=table.title)
    return canvas.finish()


class _FromZero(MaxNLocator):
    """No ticks beside the histogram, which lies below 0."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        return super().tick_values(max(vmin, 0), vmax)


def _calibration_entries(name: str, own: CalibrationDetails) -> list[str]:
    def text(figures: Floats) -> str:
        estimate, lower, upper = (
            f"{round(x, 2) + 0:.2f}".replace("-", "\N{MINUS SIGN}") for x in figures
        )
        if np.isnan(figures[0]):
            return "not estimable"
        return estimate if name or np.isnan(figures[1]) else f"{estimate} ({lower} to {upper})"

    if name:
        return [f"{name}, slope {text(own.slope)}, intercept {text(own.intercept)}"]
    return ["Smooth curve", f"Slope {text(own.slope)}", f"Intercept {text(own.intercept)}"]


def _risk_histogram(
    ax: Axes, risks: Floats, top: float, colour: str, *, by_outcome: bool, first: bool
) -> None:
    """Events point up and non-events down, each on its own scale; or else all the rows point up."""
    predicted, events, others = risks
    edges, foot = np.linspace(0, top, _RISK_BINS + 1), 0.01
    height = _STRIP / (1.06 + _STRIP)
    sides = [(events + others, height, "")]
    if by_outcome:
        foot += height / 2
        sides = [(events, height / 2, "Events"), (others, -height / 2, "Non-events")]
    for weights, reach, name in sides:
        counts = np.histogram(predicted, edges, weights=weights)[0]
        histogram_strip(ax, edges, reach * counts / (counts.max() or 1), foot, colour, 0.5)
        if name and first:
            style: dict[str, Any] = {"ha": "right", "va": "center", "size": 7, "color": GREY}
            ax.text(-0.015, foot + reach / 2, name, transform=ax.transAxes, **style)


def decision(canvas: Canvas, table: TableData) -> Figure:
    ax, columns = canvas.axes(), table.columns
    x, marker = columns["threshold"], "o" if len(table) < 10 else ""
    model = Overlay(canvas, ax)
    # Treating all depends on the rows' prevalence, so each model has its own such line.
    own, treat_all, treat_none = (
        (ax.plot(x, columns[name], dashes, color=colour, lw=width, marker=marker)[0], text)
        for name, text, dashes, colour, width in (
            ("net_benefit", "Model", "-", model.colour, 1.8),
            ("treat_all", "Treat all", "--", model.colour, 0.9),
            ("treat_none", "Treat none", ":", GREY, 1.2),
        )
    )
    top = max(columns["net_benefit"].max(), columns["treat_all"].max())
    if top > 0:  # The net benefit of treating all falls without limit, so the axis is cut.
        under_legend = columns["net_benefit"][-len(x) // 3 :].max() > 0.6 * top
        ax.set_ylim(-0.2 * top, (1.35 if under_legend else 1.1) * top)
    percent_scale(ax.xaxis)
    canvas.label(ax, "Threshold probability", "Net benefit")
    model.finish([own, treat_all], [treat_none], "upper right", title=table.title)
    return canvas.finish()


def influence(canvas: Canvas, table: TableData) -> Figure:
    """Residual against leverage. A mark's area is its Cook's distance."""
    x, y, rows = (table.columns[name] for name in ("leverage", "residual", "row"))
    used = np.flatnonzero(~np.isnan(y))
    # A row of leverage 1 has no Cook's distance: it alone determines a coefficient.
    distance = np.nan_to_num(table.columns["influence"], nan=0)
    drawn = used
    if len(used) > _MAX_INFLUENTIAL + _MAX_OTHERS:
        ends = [
            used[np.argpartition(each[used], -_MAX_INFLUENTIAL // 2)[-_MAX_INFLUENTIAL // 2 :]]
            for each in (distance, x)
        ]
        drawn = np.unique(np.concatenate([*ends, used[:: len(used) // _MAX_OTHERS + 1]]))
    areas = 6 + 220 * distance / (distance.max() or 1)
    ax = canvas.axes()
    model = Overlay(canvas, ax)
    ax.axhline(0, **GUIDE)
    top = drawn[np.argsort(-distance[drawn], kind="stable")[:_NAMED]]
    hollow: dict[str, Any] = {"edgecolors": model.colour, "facecolors": "none"}
    rings = ax.scatter(x[drawn], y[drawn], areas[drawn], alpha=0.6, linewidths=0.8, **hollow)
    ax.scatter(x[top], y[top], areas[top], linewidths=2, **hollow)
    ax.margins(0.12)
    ax.autoscale_view()
    taken: list[Bbox] = []
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
    for at in top:
        text, shift = f"row {rows[at]:,}", np.sqrt(areas[at]) / 2 + 2
        centre = ax.transData.transform((x[at], y[at])) * 72 / ax.figure.dpi
        width = canvas.width(text)
        for side in (1, -1):
            box = Bbox.from_bounds(centre[0] - width / 2, centre[1] + side * (shift + 5), width, 11)
            if not any(box.overlaps(each) for each in taken):
                taken.append(box)
                offset = (0, side * (shift + 5))
                ax.annotate(
                    text,
                    (x[at], y[at]),
                    offset,
                    color=model.colour,
                    **style,
                    **canvas.font(text, 8),
                )
                break
    shown = f"; {len(drawn):,} of {len(used):,} rows shown" if len(drawn) < len(used) else ""
    canvas.label(ax, "Leverage", "Deviance residual")
    model.finish([], inside="best", title=f"Area shows Cook's distance{shown}", key=rings)
    return canvas.finish()
