"""Resamples drawn with replacement."""

from dataclasses import dataclass

import numpy as np

from oddsmith.batch import Array
from oddsmith.design.rows import Rows
from oddsmith.model.random import generator
from oddsmith.model.resampling.census import Clusters, take_census
from oddsmith.model.resampling.counts import Counts, observations
from oddsmith.model.resampling.resamples import Resamples, Which, check_count
from oddsmith.sources.stream import Stream

MOST_RESAMPLES = 100_000


@dataclass(frozen=True)
class Bootstrap(Resamples):
    def training(self, part: Rows, which: Which = None) -> Counts:
        numbers, census = self._numbers(which).tolist(), self._census
        if isinstance(census, Clusters):
            whole, clusters, count = observations(part), census.numbers(part), len(census.names)
            draws = (_draw(generator(self.seed, 2, each), count, count) for each in numbers)
            times = np.array([each.take(clusters) for each in draws])
            return Counts(whole.yes * times, whole.no * times)
        totals = census.sizes.sum(axis=0)
        quotas = [
            _draw(generator(self.seed, 2, each), totals, totals.sum())
            if len(totals) > 1
            else totals
            for each in numbers
        ]

        def draw(run: int, sizes: Array) -> Array:
            cells = sizes.shape[1] if part.totals is None else sizes.ravel()
            pairs = zip(numbers, quotas, strict=True)
            times = np.array(
                [_draw(generator(self.seed, 3, x, run), cells, n[run]) for x, n in pairs]
            )
            if part.totals is None:
                return np.asarray(sizes[:, np.newaxis] * times)
            return times.reshape(len(numbers), 2, -1).swapaxes(0, 1)

        return census.drawn(part, len(numbers), draw)

    def testing(self, part: Rows, which: Which = None) -> Counts:
        shape = (len(self._numbers(which)), len(part))
        return Counts(*(np.broadcast_to(each, shape) for each in observations(part)))


def draw_bootstrap(rows: Stream[Rows], count: int, seed: int) -> Bootstrap:
    """Draw as many observations (or clusters) as there are, with replacement, `count` times."""
    check_count("bootstrap", count, 2, MOST_RESAMPLES)
    generator(seed)
    return Bootstrap(int(count), seed, take_census(rows))


def _draw(random: "np.random.Generator", sizes: Array | int, draws: int) -> Array:
    """How many draws with replacement fall on each kind. A number stands for that many ones."""
    if isinstance(sizes, int):
        return np.bincount(random.integers(max(sizes, 1), size=draws), minlength=sizes)
    if not draws:
        return np.zeros(len(sizes), np.int64)
    present, times = np.flatnonzero(sizes), np.zeros(len(sizes), np.int64)
    times[present] = random.multinomial(draws, sizes[present] / sizes.sum())
    return times
