"""Axes that read as plain numbers: ratios on a log scale, and percentages."""

from collections.abc import Sequence
from math import ceil, floor, log10
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.markers import CARETLEFT, CARETRIGHT
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.present.plots.canvas import Canvas

_MAX_DECADES = 30  # Either side of 1.
_MAX_INTERVAL_DECADES = 2.5  # Beyond the estimates. A longer interval ends in an arrow.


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


def ratio_span(estimates: Floats, limits: Floats, given: object = None) -> tuple[float, float]:
    """The range of a log axis that holds 1, the estimates and all but extreme limits."""
    if given is not None:
        ends = tuple(given) if isinstance(given, tuple | list | np.ndarray) else ()
        numbers = [float(each) for each in ends if isinstance(each, Real)]
        if len(ends) != 2 or len(numbers) != 2 or not 0 < numbers[0] < numbers[1] < np.inf:
            raise OddsmithError(f"xlim= takes two ratios above 0, as (0.1, 10); not {given!r}.")
        return numbers[0], numbers[1]
    inner, outer = (
        np.append(np.log10(each[(each > 0) & (each < np.inf)]), 0) for each in (estimates, limits)
    )
    inner = inner.clip(-_MAX_DECADES, _MAX_DECADES)
    outer = np.append(
        outer.clip(inner.min() - _MAX_INTERVAL_DECADES, inner.max() + _MAX_INTERVAL_DECADES), inner
    )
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
    """Estimates with their intervals. Whatever runs off the axis ends in an arrow."""
    estimate, lower, upper = values
    low, high = ax.get_xlim()
    ax.hlines(y, lower.clip(low, high), upper.clip(low, high), colour, linewidth=1.2)
    for off, end, head in (
        (np.fmin(lower, estimate) < low, low, CARETLEFT),
        (np.fmax(upper, estimate) > high, high, CARETRIGHT),
    ):
        if off.any():
            ends = np.full(off.sum(), end)
            ax.plot(ends, y[off], ls="", marker=head, ms=6, color=colour, clip_on=False)
    inside = (estimate >= low) & (estimate <= high)
    return ax.plot(estimate[inside], y[inside], ls="", color=colour, **mark)[0]
