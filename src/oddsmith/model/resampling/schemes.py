"""Stratified folds and bootstrap resamples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.seeds import make_rng
from oddsmith.core.stream import Stream
from oddsmith.design.model_frame import Rows
from oddsmith.model.resampling.unit_index import (
    ClusterIndex,
    ResampleCounts,
    RowIndex,
    full_sample_counts,
    index_units,
)

# What folds and bootstrap resamples have in common.

ResampleIndices = Sequence[int] | None  # Some of the resamples, by number from 0; None for all.


@dataclass(frozen=True)
class Resamples(ABC):
    """`count` resamples, each with observations to fit on and observations to test on."""

    count: int
    seed: int
    _census: ClusterIndex | RowIndex

    @abstractmethod
    def training(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        """The part's observations to fit on."""

    @abstractmethod
    def testing(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        """The part's observations to test on: the fold held out, or for the bootstrap all."""

    def _numbers(self, which: ResampleIndices) -> Array:
        return np.arange(self.count) if which is None else np.asarray(which, np.intp)


def check_count(name: str, count: object, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise OddsmithError(f"{name} is a whole number from {least} to {most:,}, not {count!r}.")


# Folds that share each outcome evenly.

MAX_FOLDS = 1_000
_MAX_FOR_URN = 10**9  # NumPy's limit for drawing without replacement.


@dataclass(frozen=True)
class Folds(Resamples):
    _dealt: Array  # Each cluster's fold; or each run's quotas, (2, folds, runs).

    def training(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        whole, held = full_sample_counts(part), self.testing(part, which)
        return ResampleCounts(
            *(np.subtract(x, own, out=own) for x, own in zip(whole, held, strict=True))
        )

    def testing(self, part: Rows, which: ResampleIndices = None) -> ResampleCounts:
        numbers, census = self._numbers(which), self._census
        if isinstance(census, ClusterIndex):
            inside = self._dealt.take(census.cluster_codes(part)) == numbers[:, np.newaxis]
            return ResampleCounts(*(each * inside for each in full_sample_counts(part)))

        def deal(run: int, sizes: Array) -> Array:
            random, pairs = make_rng(self.seed, 1, run), zip(sizes, self._dealt, strict=True)
            return np.array([_deal(random, x, quotas[:, run], numbers) for x, quotas in pairs])

        return census.draw_for_chunk(part, len(numbers), deal)


def stratified_folds(rows: Stream[Rows], folds: int, seed: int) -> Folds:
    """Deal the observations at random into folds that share each outcome evenly.

    Every fold holds both outcomes, so `count` is less than `folds` where fewer observations (or
    clusters) than that have the rarer one. Where fewer than two do, this is an error.
    """
    check_count("folds", folds, 2, MAX_FOLDS)
    random, census = make_rng(seed, 0), index_units(rows)
    clustered = isinstance(census, ClusterIndex)
    yes, no = census.sizes > 0 if clustered else census.sizes
    count = int(min(folds, yes.sum(), no.sum()))
    if count < 2:
        unit = "cluster" if clustered else "observation"
        raise OddsmithError(
            "Cross-validation needs each outcome in two folds or more, but the event is "
            f"{'present' if yes.sum() == count else 'absent'} in only {pluralize(count, unit)}. "
            "It takes more data."
        )
    if clustered:
        # Clusters with the event are then neighbours, and so are those without.
        order = np.lexsort((random.random(len(yes)), yes.astype(int) - no))
        return Folds(count, seed, census, np.argsort(order) % count)
    every = np.arange(count)
    # The spare events go to the first folds and the spare others to the last.
    quotas = [
        _deal(random, sizes, sizes.sum() // count + (turn < sizes.sum() % count), every)
        for sizes, turn in ((yes, every), (no, every[::-1]))
    ]
    return Folds(count, seed, census, np.array(quotas, np.int64))


def _deal(random: "np.random.Generator", sizes: Array, quotas: Array, wanted: Array) -> Array:
    """Deal `sizes` of each kind into hands of `quotas`; the `wanted` hands, (hands, kinds)."""
    if len(sizes) == 1:
        return quotas[wanted, np.newaxis]
    if sizes.max(initial=0) <= 1:
        hand, cards = np.full(len(sizes), -1, np.int16), np.arange(len(quotas)).repeat(quotas)
        random.shuffle(cards)
        hand[(sizes > 0).nonzero()] = cards
        return np.asarray(hand == wanted.astype(np.int16)[:, np.newaxis])
    if sizes.sum() >= _MAX_FOR_URN:
        # Among so many, chance alone fills the quotas to within a part in a thousand.
        return random.multinomial(sizes, quotas / quotas.sum()).T[wanted]
    hands = []
    for quota in quotas:
        hands.append(random.multivariate_hypergeometric(sizes, quota))
        sizes = sizes - hands[-1]
    return np.array(hands)[wanted]


# Resamples drawn with replacement.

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
