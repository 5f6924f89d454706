"""A number's histogram in bounded memory, and the edges of its fine bins.

Values that share their leading bits share a cell, and as few bits are dropped as keep the number of
cells within a bound. So the cells do not depend on how the rows are batched.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.lazy import lazy
from oddsmith.search.candidates.rounding import rounded_down

MAX_CELLS = 16_384


@dataclass(frozen=True)
class Histogram:
    """In rising order: each cell's least and greatest value, and its observations."""

    low: Array
    high: Array
    n: Floats
    dropped_bits: int = 0

    @lazy
    def cumulative_counts(self) -> Floats:
        """The observations up to the end of each cell."""
        return self.n.cumsum()

    def common(self, bins: int) -> Array:
        """The cells that have the observations of more than two bins."""
        return np.flatnonzero(self.n > 2 * self.cumulative_counts[-1:] / bins)

    def __add__(self, other: "Histogram") -> "Histogram":
        return _merged(_in_order(self, other), max(self.dropped_bits, other.dropped_bits))

    def crowded(self, bins: int) -> Array:
        """The `common` cells that have several values."""
        common = self.common(bins)
        return common[self.low[common] < self.high[common]]

    def medians(self, edges: Floats) -> Floats:
        """A value near the median of each range that `edges` make."""
        if not len(self.n):
            return np.zeros(1)
        starts = np.searchsorted(self.low, edges.astype(self.low.dtype))
        ends = np.concatenate(
            [[0], self.cumulative_counts[starts - 1], self.cumulative_counts[-1:]]
        )
        at = np.searchsorted(self.cumulative_counts, (ends[:-1] + ends[1:]) / 2)
        return np.asarray(self.low[at], np.float64)

    def refined(self, at: Array, finer: "Histogram") -> "Histogram":
        """With `finer` in place of the cells `at`. The result is not for adding to."""
        low, high, n = (np.delete(each, at) for each in (self.low, self.high, self.n))
        return _in_order(Histogram(low, high, n), finer)


def build_histogram(values: Array, totals: Array | None) -> Histogram:
    """`values` has none missing. `totals` is each row's observations, or None for one each."""
    values = rounded_down(values)
    if totals is not None or not len(values):
        order = np.argsort(values)
        values, totals = values[order], np.zeros(0) if totals is None else totals[order]
        return _merged(Histogram(values, values, totals), 0)
    values = np.sort(values)
    starts, dropped_bits = _cell_starts(values, 0)
    ends = np.append(starts[1:], len(values))
    return Histogram(
        values[starts], values[ends - 1], (ends - starts).astype(np.float64), dropped_bits
    )


def fine_bin_edges(
    cells: Histogram, bins: int, roundest: Callable[[Array, Array], Floats]
) -> Floats:
    """Round thresholds: one in each gap between values, or else one between each two quantiles."""
    if len(cells.n) <= bins:
        return roundest(cells.high[:-1], cells.low[1:])
    running = cells.cumulative_counts
    quantiles = np.searchsorted(running, np.linspace(0, running[-1], bins))
    # A common value, such as a spike at 0, keeps the gap on each side of it.
    common = cells.common(bins)
    marked = np.zeros(len(running), bool)
    marked.put(np.concatenate([quantiles, common - 1, common, common + 1]), True, mode="clip")
    marks = np.flatnonzero(marked)
    return roundest(cells.high[marks[:-1]], cells.low[marks[1:]])


def _in_order(first: Histogram, second: Histogram) -> Histogram:
    low = np.concatenate([first.low, second.low])
    order = np.argsort(low, kind="stable")
    high, n = np.concatenate([first.high, second.high]), np.concatenate([first.n, second.n])
    return Histogram(low[order], high[order], n[order])


def _merged(cells: Histogram, dropped_bits: int) -> Histogram:
    if not len(cells.n):
        return cells
    starts, dropped_bits = _cell_starts(cells.low, dropped_bits)
    return Histogram(
        cells.low[starts],
        np.maximum.reduceat(cells.high, starts),
        np.add.reduceat(cells.n, starts),
        dropped_bits,
    )


def _cell_starts(values: Array, dropped_bits: int) -> tuple[Array, int]:
    """Where each cell starts among sorted values, and the bits dropped: these, or more."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # Adding 0 makes -0 into 0.
    changes = bits[1:] ^ bits[:-1]
    if len(changes) >= MAX_CELLS:
        spared = int(np.partition(changes, -MAX_CELLS)[-MAX_CELLS])
        dropped_bits = max(dropped_bits, spared.bit_length())
    return np.append(0, np.flatnonzero(changes >= 1 << dropped_bits) + 1), dropped_bits
