"""Axes that read as plain numbers: ratios on a log scale, and percentages."""

from collections.abc import Sequence
from math import ceil, floor, log10

from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator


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
