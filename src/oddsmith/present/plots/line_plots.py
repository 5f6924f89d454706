"""Line plots: a measure along one variable, and coefficients by step or by penalty."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from oddsmith.core.batch import Array, Floats, number_label
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import COLOURS, DASHES, GREY, GUIDE, Canvas
from oddsmith.present.plots.margins import histogram_strip
from oddsmith.present.plots.overlay import Overlay, band_key, colour, outcome_series
from oddsmith.present.plots.scales import log_scale, percent_scale, ratio_span, tick_text

_PANELS = {"coefficients": "Coefficient", "gradient": "Gradient", "loglik": "Log-likelihood"}
_MAX_LINES, _MAX_STEPS = 200, 1500
_LOG_SCALE_STEPS = 200  # A longer trace gets a log axis.
_STRIP = 0.12  # The height of the data's histogram, as a share of the axes'.


class CurveDetails(NamedTuple):
    """What a curve is read beside."""

    edges: Floats  # Of the histogram of the column.
    counts: Floats
    knots: Sequence[float]
    test: str  # Of non-linearity, in words; empty if there is none.


def curve(
    canvas: Canvas,
    table: TableData,
    label: str,
    outcome: str | None,
    level: float,
    details: CurveDetails,
    *,
    searched: bool,
) -> Figure:
    """The odds ratio; or, given the `outcome`'s name, its standardised risk."""
    names = (
        ("odds_ratio", "lower", "upper")
        if outcome is None
        else ("risk", "risk_lower", "risk_upper")
    )
    if np.isnan(table.columns[names[0]]).all():
        raise OddsmithError(
            f"There is no curve to draw: {label} is aliased with other terms, so its own effect "
            "is undetermined. Fit the model without the terms that repeat it."
        )
    columns, ax = table.columns, canvas.axes()
    model, entries = Overlay(canvas, ax), list[tuple[Artist, str]]()
    every, limits = columns[names[0]], np.append(columns[names[1]], columns[names[2]])
    low, high = -np.inf, np.inf
    if outcome is None:
        log_scale(ax.yaxis)
        low, high = ax.set_ylim(ratio_span(every, limits))
        ax.axhline(1, **GUIDE)
    caveat = " (not adjusted for the search)" if searched else ""
    for name, rows, style in outcome_series(table, model):
        order = rows[np.argsort(columns["value"][rows])]
        y, lower, upper = (columns[each][order].clip(low / 2, high * 2) for each in names)
        if name and np.isnan(y).all():
            continue
        x = columns["value"][order]
        line = ax.plot(x, y, linewidth=1.6, marker="o" if len(x) < 10 else "", **style)
        entries += [(line[0], name)] if name else []
        if not np.isnan(lower).all():
            band = ax.fill_between(x, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
            if not name:
                entries = [(line[0], "Estimate"), (band, f"{100 * level:.6g}% CI{caveat}")]
    if "outcome" in columns and not np.isnan(limits).all():
        entries.append((band_key(), f"{100 * level:.6g}% CI"))
    if outcome is not None:
        ax.set_ylim(0, min(1.05 * np.nanmax(np.append(every, limits), initial=0), 1.02) or 1)
        percent_scale(ax.yaxis)
    ax.set_xmargin(0.01)
    shared = _curve_margin(ax, details, model.colour if "outcome" not in columns else GREY)
    canvas.label(ax, label, "Odds ratio (log scale)" if outcome is None else f"Risk of {outcome}")
    if details.test:
        # Each model on the axes has a line of its own.
        style = {"color": model.colour if model.index else "black", **canvas.font(details.test)}
        place, shift = (0.5, 1), (0, -4 - 12 * model.index)
        ax.annotate(
            details.test,
            place,
            shift,
            "axes fraction",
            "offset points",
            ha="center",
            va="top",
            **style,
        )
    model.finish(entries, shared, key=line[0])
    return canvas.finish()


def _curve_margin(ax: Axes, details: CurveDetails, colour: str) -> list[tuple[Artist, str]]:
    """Draw the data's histogram and the knots, and give their legend entries."""
    if ax.get_yscale() == "log":  # Room below the band. A risk's axis must start at 0.
        low, high = np.log(ax.get_ylim())
        room = _STRIP * (high - low)
        ax.set_ylim(np.exp(np.clip([low - room, high + room / 2 * bool(details.test)], -700, 700)))
    edges, counts, knots, _ = details
    heights = _STRIP * counts / (counts.max() or 1)
    entries = [(histogram_strip(ax, edges, heights, 0, GREY, 0.35), "Data")]
    if shown := [x for x in knots if edges[0] <= x <= edges[-1]]:
        place = ax.get_xaxis_transform()
        marks = Line2D(shown, [0] * len(shown), ls="", marker="^", ms=6, color=colour, zorder=3)
        marks.set(transform=place, clip_on=False)
        entries.append((ax.add_artist(marks), "Knots"))
    return entries


def threshold(canvas: Canvas, table: TableData, label: str) -> Figure:
    """The profile log-likelihood at each threshold that a search tried."""
    x, y, chosen, plausible = (
        table.columns[name] for name in ("threshold", "loglik", "chosen", "plausible")
    )
    ax = canvas.axes()
    model = Overlay(canvas, ax)
    line = ax.plot(x, y, color=model.colour, linewidth=1, marker="." if len(x) < 60 else "")
    near = ax.plot(x[plausible], y[plausible], "o", color=model.colour, ms=4)
    best = ax.plot(x[chosen], y[chosen], "D", color=model.colour, mec="black", ms=8)
    for value in x[chosen]:
        ax.axvline(value, **GUIDE)
    ax.ticklabel_format(useOffset=False)
    canvas.label(ax, f"Threshold of {label}", "Log-likelihood")
    values = join_words(map(number_label, x[chosen]))
    entries = [(best[0], f"Chosen: {values}"), (near[0], "Plausible (95%)"), (line[0], "Tried")]
    model.finish(entries)
    return canvas.finish()


def convergence(canvas: Canvas, trace: TableData, panel: str | None) -> Figure:
    panels = _choose_panels(canvas, panel, list(_PANELS))
    names = [shown.column for shown in trace.display if shown.group == "Coefficient"]
    order = _largest_first({name: trace.columns[name][-1] for name in names})
    steps = trace.columns["step"]
    axes = canvas.panels(len(panels), (5.4, 2.4 + 1.1 * len(panels)), "constrained")
    if len(steps) > _LOG_SCALE_STEPS:
        log_scale(axes[-1].xaxis)
    for ax, name in zip(axes, panels, strict=True):
        model = Overlay(canvas, ax)
        if name == "loglik":
            line = ax.plot(*_downsample(steps, trace.columns["loglik"]), color=model.colour, lw=1.4)
            model.finish([], key=line[0])
        else:
            prefix = "gradient " if name == "gradient" else ""
            entries = _lines(ax, model, steps, {x: trace.columns[prefix + x] for x in order})
            model.finish(entries if ax is axes[0] else [])
        ax.yaxis.set_major_formatter(lambda value, _: tick_text(round(value, 12) + 0))
        canvas.label(ax, y=_PANELS[name])
    logarithmic = axes[-1].get_xscale() == "log"
    if not logarithmic:
        axes[-1].xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    canvas.label(axes[-1], "Step (log scale)" if logarithmic else "Step")
    axes[0].figure.align_ylabels(axes)
    return canvas.finish()


def path(canvas: Canvas, table: TableData, names: Sequence[str], panel: str | None) -> Figure:
    """The regularisation path of the slopes in `names`, which are the table's last columns."""
    columns, x = table.columns, table.columns["strength"]
    panels = _choose_panels(
        canvas, panel, ["coefficients", *["deviance"] * ("cv_deviance" in columns)]
    )
    slopes = dict(zip(names[::-1], reversed(list(columns.values())), strict=False))
    chosen = int(columns["chosen"].argmax())
    # A slope's size depends on its unit, so rank first by how long it stays non-zero.
    order = _largest_first(
        {
            name: np.count_nonzero(slopes[name]) + np.tanh(abs(slopes[name][chosen])) / 2
            for name in names
        }
    )
    axes = canvas.panels(len(panels), (5.4, 2.2 + 1.2 * len(panels)), "constrained")
    x = np.where(x > 0, x, np.nan)
    for ax, name in zip(axes, panels, strict=True):
        model = Overlay(canvas, ax)
        log_scale(ax.xaxis)
        rule = ax.axvline(x[chosen], **GUIDE)
        rule.set_color(model.colour if model.index else GREY)
        if name == "deviance":
            y, std_error = columns["cv_deviance"], columns["cv_se"]
            ax.fill_between(
                x, y - std_error, y + std_error, color=model.colour, alpha=0.15, linewidth=0
            )
            model.finish([], key=ax.plot(x, y, color=model.colour, linewidth=1.4)[0])
            canvas.label(ax, y="Held-out deviance")
        else:
            entries = _lines(ax, model, x, {each: slopes[each] for each in order})
            model.finish([*entries, (rule, f"Strength used, {columns['strength'][chosen]:.3g}")])
            canvas.label(ax, y="Coefficient")
    canvas.label(axes[-1], "Strength of the penalty (log scale)")
    axes[0].figure.align_ylabels(axes)
    return canvas.finish()


def _choose_panels(canvas: Canvas, panel: str | None, panels: Sequence[str]) -> Sequence[str]:
    if panel is None:
        return panels[:1] if canvas.given else panels
    if panel not in panels:
        raise OddsmithError(
            f"This plot has no panel {panel!r}. {did_you_mean(str(panel), panels, 'panel')}"
        )
    return [panel]


def _largest_first(sizes: Mapping[str, float]) -> Sequence[str]:
    """The names in their own order, unless there are more than the legend can hold."""
    if len(sizes) <= len(COLOURS):
        return list(sizes)
    return sorted(sizes, key=lambda name: -abs(sizes[name]))


def _lines(
    ax: Axes, model: Overlay, x: Array, series: Mapping[str, Floats]
) -> list[tuple[Artist, str]]:
    """The first few in colour and the rest in grey; and the legend's entries."""
    entries: list[tuple[Artist, str]] = []
    ax.axhline(0, color=GREY, linewidth=0.5, zorder=1)
    for at, name in enumerate(list(series)[:_MAX_LINES]):
        points = _downsample(x, series[name])
        if at < len(COLOURS):
            dashes, marker = DASHES[(at + model.index) % len(DASHES)], "o" if len(x) == 1 else ""
            line = ax.plot(
                *points, color=colour(at + model.earlier_entries), ls=dashes, lw=1.4, marker=marker
            )
            entries.append((line[0], name))
            continue
        line = ax.plot(*points, color=GREY, linewidth=0.5, alpha=0.5, zorder=1)
        if at == len(COLOURS):
            others, drawn = len(series) - at, _MAX_LINES - at
            part = f" ({drawn} drawn)" if others > drawn else ""
            entries.append((line[0], f"{others:,} more{part}"))
    return entries


def _downsample(x: Array, y: Floats) -> tuple[Array, Floats]:
    """Downsample to each interval's minimum and maximum, which keeps oscillations visible."""
    y = np.where(np.abs(y) < 1e150, y, np.nan)
    if len(x) <= _MAX_STEPS:
        return x, y
    starts = np.unique(np.geomspace(1, len(x), _MAX_STEPS).round().astype(np.intp)) - 1
    ends = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    return np.repeat(x[starts], 2), np.column_stack(ends).ravel()
