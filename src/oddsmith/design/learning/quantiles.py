"""The distribution of a number over a stream, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream

MAX_EXACT_ROWS = 5_000_000

WeightedValues = tuple[Array, Array | None]


@dataclass(frozen=True)
class EmpiricalDistribution:
    """Sorted values, and the observations up to each."""

    values: Array
    cumulative_counts: Floats

    @property
    def n(self) -> float:
        return float(self.cumulative_counts[-1])

    def order_statistics(self, ranks: Floats) -> Floats:
        """The values of the given ranks, counted from 0."""
        at = np.searchsorted(self.cumulative_counts, ranks, side="right")
        return self.values[np.minimum(at, len(self.values) - 1)].astype(np.float64)

    def quantiles(self, probabilities: Sequence[float] | Floats) -> Floats:
        """As R and NumPy define them by default, on the rows that the counts stand for."""
        position = np.asarray(probabilities) * (self.n - 1)
        below = np.floor(position)
        low, high = self.order_statistics(below), self.order_statistics(below + 1)
        return np.asarray(low + (position - below) * (high - low))


def empirical_distribution(parts: Stream[WeightedValues], rows: int) -> EmpiricalDistribution:
    """From each part's values and counts (None for one each), of which there are `rows` in all.

    Exact up to `MAX_EXACT_ROWS` rows. Beyond, each part is thinned evenly by rank, which moves a
    quantile's rank by at most one in `MAX_EXACT_ROWS` for each part.
    """
    pieces = parts.fold(partial(_thin, rows))
    values = np.concatenate([x for x, _ in pieces])
    if all(each is None for _, each in pieces):
        values.sort()
        return EmpiricalDistribution(values, np.arange(1.0, len(values) + 1))
    counts = np.concatenate([np.ones(len(x)) if each is None else each for x, each in pieces])
    values, counts = _distinct(values, counts)
    return EmpiricalDistribution(values, np.cumsum(counts, dtype=np.float64))


def _thin(rows: int, part: WeightedValues) -> list[WeightedValues]:
    """The part, reduced to weighted medians of its values if `rows` is over `MAX_EXACT_ROWS`."""
    if (share := MAX_EXACT_ROWS / max(rows, 1)) >= 1:
        return [part]
    values, counts = _distinct(*part)
    most = max(int(share * len(part[0])), 2)
    if len(values) > most:
        running = np.cumsum(counts)
        # Each run is represented by its median, so that errors cancel. The extremes are kept.
        ends = np.searchsorted(running, np.linspace(0, running[-1], most))
        ends = np.union1d(ends, [len(values) - 2])
        counts = np.diff(running[ends], prepend=0)
        values = values[np.searchsorted(running, running[ends] - counts / 2)]
    return [(values, counts)]


def _distinct(values: Array, counts: Array | None) -> tuple[Array, Array]:
    if counts is None or (counts == 1).all():
        return np.unique(values, return_counts=True)
    distinct, at = np.unique(values, return_inverse=True)
    return distinct, np.bincount(at, counts)
