"""Folds that share each outcome evenly."""

from dataclasses import dataclass

import numpy as np

from oddsmith.batch import Array
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError, pluralize
from oddsmith.model.random import make_rng
from oddsmith.model.resampling.census import ClusterIndex, index_units
from oddsmith.model.resampling.counts import ResampleCounts, full_sample_counts
from oddsmith.model.resampling.resamples import ResampleIndices, Resamples, check_count
from oddsmith.sources.stream import Stream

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
