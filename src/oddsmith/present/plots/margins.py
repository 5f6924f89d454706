"""Histograms along the foot of a plot, which show where the data lie."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from oddsmith.core.batch import Floats


def histogram_strip(
    ax: Axes, edges: Floats, heights: Floats, base: float, colour: str, alpha: float
) -> Artist:
    """`base` and `heights` are shares of the axes' height, so the limits are left as they are."""
    bars = [
        [(left, base), (left, base + height), (right, base + height), (right, base)]
        for left, right, height in zip(edges, edges[1:], heights, strict=False)
        if height
    ]
    strip = PolyCollection(
        bars, transform=ax.get_xaxis_transform(), fc=colour, ec="white", lw=0.3, alpha=alpha
    )
    strip.set_zorder(0.5)
    return ax.add_collection(strip, autolim=False)
