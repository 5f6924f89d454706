"""Resamples drawn with replacement."""

from dataclasses import dataclass

import numpy as np

from oddsmith.batch import Array
from oddsmith.design.rows import Rows
from oddsmith.model.random import make_rng
from oddsmith.model.resampling.census import ClusterIndex, index_units
from oddsmith.model.resampling.counts import ResampleCounts, full_sample_counts
from oddsmith.model.resampling.resamples import ResampleIndices, Resamples, check_count
from oddsmith.sources.stream import Stream

MAX_RESAMPLES = 100_000


@dataclass(frozen=True)
class Bootstrap(Resamples):
    def training(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        numbers, census = self._numbers(which).tolist(), self._census
        if isinstance(census, ClusterIndex):
            whole, clusters, count = (
                full_sample_counts(part),
                census.cluster_codes(part),
                len(census.names),
            )
            draws = (_draw(make_rng(self.seed, 2, each), count, count) for each in numbers)
            times = np.array([each.take(clusters) for each in draws])
            return ResampleCounts(whole.yes * times, whole.no * times)
        totals = census.sizes.sum(axis=0)
        quotas = [
            _draw(make_rng(self.seed, 2, each), totals, totals.sum()) if len(totals) > 1 else totals
            for each in numbers
        ]

        def draw(run: int, sizes: Array) -> Array:
            cells = sizes.shape[1] if part.totals is None else sizes.ravel()
            pairs = zip(numbers, quotas, strict=True)
            times = np.array(
                [_draw(make_rng(self.seed, 3, x, run), cells, n[run]) for x, n in pairs]
            )
            if part.totals is None:
                return np.asarray(sizes[:, np.newaxis] * times)
            return times.reshape(len(numbers), 2, -1).swapaxes(0, 1)

        return census.draw_for_chunk(part, len(numbers), draw)

    def testing(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        shape = (len(self._numbers(which)), len(part))
        return ResampleCounts(*(np.broadcast_to(each, shape) for each in full_sample_counts(part)))


def draw_bootstrap(rows: Stream[Rows], count: int, seed: int) -> Bootstrap:
    """Draw as many observations (or clusters) as there are, with replacement, `count` times."""
    check_count("bootstrap", count, 2, MAX_RESAMPLES)
    make_rng(seed)
    return Bootstrap(int(count), seed, index_units(rows))


def _draw(random: "np.random.Generator", sizes: Array | int, draws: int) -> Array:
    """How many draws with replacement fall on each kind. A number stands for that many ones."""
    if isinstance(sizes, int):
        return np.bincount(random.integers(max(sizes, 1), size=draws), minlength=sizes)
    if not draws:
        return np.zeros(len(sizes), np.int64)
    present, times = np.flatnonzero(sizes), np.zeros(len(sizes), np.int64)
    times[present] = random.multinomial(draws, sizes[present] / sizes.sum())
    return times
