"""The geometry of the Explore screen's plot, in the units of its SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from oddsmith.analysis.tables.scatter_sample import ScatterSample
from oddsmith.app.dataset import Variable
from oddsmith.core.batch import Floats

_EDGES = (62.0, 548.0), (408.0, 12.0)  # Where each axis starts and ends.
_MARGIN = 0.04


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float
    decimals: int

    def position(self, value: float | Floats) -> Floats:
        return np.asarray(np.interp(value, (self.low, self.high), (self.start, self.end)))

    @property
    def ticks(self) -> list[tuple[str, float]]:
        values = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        inside = (x for x in values if self.low <= x <= self.high)
        return [(f"{x + 0:,.8g}", float(self.position(x))) for x in inside]


@dataclass(frozen=True)
class Scatter:
    scales: list[Scale]
    paths: list[str]  # The points of the non-events and of the events.
    shown: int
    rows: int


def lay_out(samples: Sequence[ScatterSample], variables: Sequence[Variable]) -> Scatter:
    scales = []
    for at, variable in enumerate(variables):
        values = np.concatenate([sample.values[at] for sample in samples])
        margin = _MARGIN * (float(np.ptp(values)) or 1)
        limits = float(values.min()) - margin, float(values.max()) + margin
        scales.append(Scale(*limits, *_EDGES[at], variable.decimals))
    shown, paths = sum(len(sample.keys) for sample in samples), []
    size = 4 if shown < 500 else 2.8 if shown < 2000 else 1.8
    # Events are diamonds, so that the two differ by more than colour.
    circle = f"m-{size} 0a{size} {size} 0 1 0 {2 * size} 0a{size} {size} 0 1 0-{2 * size} 0"
    arm = round(1.25 * size, 2)
    diamond = f"m0-{arm}l{arm} {arm}-{arm} {arm}-{arm}-{arm}z"
    for sample, mark, band in zip(samples, (circle, diamond), (240, 40), strict=True):
        xs = scales[0].position(sample.values[0])
        if scales[1:]:
            ys = scales[1].position(sample.values[1])
        else:
            ys = band + 140 * np.random.default_rng(0).random(len(xs))
        paths.append("".join(f"M{x:.1f} {y:.1f}{mark}" for x, y in zip(xs, ys, strict=True)))
    return Scatter(scales, paths, shown, sum(sample.rows for sample in samples))
