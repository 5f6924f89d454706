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

MAX_FOLDS, MAX_RESAMPLES = 1_000, 100_000
_MAX_HYPERGEOMETRIC = 10**9  # NumPy's limit for drawing without replacement.

ResampleIndices = Sequence[int] | None  # Some of the resamples, by number from 0; None for all.


@dataclass(frozen=True)
class Resamples(ABC):
    """`count` resamples, each with observations to fit on and observations to test on."""

    count: int
    seed: int
    _units: ClusterIndex | RowIndex

    @abstractmethod
    def training(self, chunk: Rows, which: ResampleIndices = None) -> ResampleCounts:
        """The chunk's observations to fit on."""

    @abstractmethod
    def testing(self, chunk: Rows, which: ResampleIndices = None) -> ResampleCounts:
        """The chunk's observations to test on: the fold held out, or for the bootstrap all."""

    def _indices(self, which: ResampleIndices) -> Array:
        return np.arange(self.count) if which is None else np.asarray(which, np.intp)


def check_count(name: str, count: object, minimum: int, maximum: int) -> None:
    if not isinstance(count, Integral) or not minimum <= int(count) <= maximum:
        raise OddsmithError(
            f"{name} is a whole number from {minimum} to {maximum:,}, not {count!r}."
        )


@dataclass(frozen=True)
class Folds(Resamples):
    """Cross-validation folds, stratified by the outcome."""

    _assignment: Array  # Each cluster's fold; or each run's fold sizes, (strata, folds, runs).

    def training(self, chunk: Rows, which: ResampleIndices = None) -> ResampleCounts:
        whole, held_out = full_sample_counts(chunk), self.testing(chunk, which)
        return ResampleCounts(
            *(np.subtract(x, own, out=own) for x, own in zip(whole, held_out, strict=True))
        )

    def testing(self, chunk: Rows, which: ResampleIndices = None) -> ResampleCounts:
        indices, units = self._indices(which), self._units
        if isinstance(units, ClusterIndex):
            inside = self._assignment.take(units.cluster_codes(chunk)) == indices[:, np.newaxis]
            return ResampleCounts(*(each * inside for each in full_sample_counts(chunk)))

        def assign(run: int, sizes: Array) -> Array:
            rng, pairs = make_rng(self.seed, 1, run), zip(sizes, self._assignment, strict=True)
            return np.array([_partition(rng, x, quotas[:, run], indices) for x, quotas in pairs])

        return units.draw_for_chunk(chunk, len(indices), assign)


def stratified_folds(rows: Stream[Rows], folds: int, seed: int) -> Folds:
    """Assign the observations at random to folds that share each outcome evenly.

    Every fold holds every outcome, so `count` is less than `folds` where fewer observations (or
    clusters) than that have the rarest one. Where fewer than two do, this is an error.
    """
    check_count("folds", folds, 2, MAX_FOLDS)
    rng, units = make_rng(seed, 0), index_units(rows)
    clustered = isinstance(units, ClusterIndex)
    strata = units.sizes > 0 if clustered else units.sizes
    totals = strata.sum(axis=1)
    count = int(min(folds, totals.min()))
    if count < 2:
        few = pluralize(count, "cluster" if clustered else "observation")
        levels = rows.fold(lambda chunk: [chunk.response_labels])[0]
        cause = (
            f"the event is {'present' if totals[0] == count else 'absent'} in only {few}. It "
            "takes more data."
            if levels is None
            else f"{levels[totals.argmin()]!r} occurs in only {few}. Merge it with another level."
        )
        raise OddsmithError(
            f"Cross-validation needs each outcome in two folds or more, but {cause}"
        )
    if clustered:
        # Sorting by outcome, the rarest first, makes the round-robin assignment stratified.
        keys = (
            [strata[0].astype(int) - strata[1]] if len(strata) == 2 else strata[np.argsort(-totals)]
        )
        order = np.lexsort((rng.random(strata.shape[1]), *keys))
        return Folds(count, seed, units, np.argsort(order) % count)
    every = np.arange(count)
    # The leftovers of one outcome go to the first folds, and those of the next to the last.
    quotas = [
        _partition(rng, sizes, total // count + (every[:: (-1) ** at] < total % count), every)
        for at, (sizes, total) in enumerate(zip(strata, totals, strict=True))
    ]
    return Folds(count, seed, units, np.array(quotas, np.int64))


def _partition(rng: "np.random.Generator", sizes: Array, quotas: Array, wanted: Array) -> Array:
    """Split groups of `sizes` observations at random into folds of `quotas` observations.

    Returns the counts of the `wanted` folds: (folds, groups).
    """
    if len(sizes) == 1:
        return quotas[wanted, np.newaxis]
    if sizes.max(initial=0) <= 1:
        fold_of, labels = np.full(len(sizes), -1, np.int16), np.arange(len(quotas)).repeat(quotas)
        rng.shuffle(labels)
        fold_of[(sizes > 0).nonzero()] = labels
        return np.asarray(fold_of == wanted.astype(np.int16)[:, np.newaxis])
    if sizes.sum() >= _MAX_HYPERGEOMETRIC:
        # With so many, independent draws meet the quotas to within a part in a thousand.
        return rng.multinomial(sizes, quotas / quotas.sum()).T[wanted]
    counts = []
    for quota in quotas:
        counts.append(rng.multivariate_hypergeometric(sizes, quota))
        sizes = sizes - counts[-1]
    return np.array(counts)[wanted]


@dataclass(frozen=True)
class Bootstrap(Resamples):
    """Resamples of observations, or of clusters, drawn with replacement."""

    def training(self, chunk: Rows, which: ResampleIndices = None) -> ResampleCounts:
        indices, units = self._indices(which).tolist(), self._units
        if isinstance(units, ClusterIndex):
            whole, clusters = full_sample_counts(chunk), units.cluster_codes(chunk)
            count = len(units.names)
            draws = (_multinomial(make_rng(self.seed, 2, each), count, count) for each in indices)
            times = np.array([each.take(clusters) for each in draws])
            return ResampleCounts(whole.yes * times, whole.no * times)
        totals = units.sizes.sum(axis=0)
        quotas = [
            _multinomial(make_rng(self.seed, 2, each), totals, totals.sum())
            if len(totals) > 1
            else totals
            for each in indices
        ]

        def draw(run: int, sizes: Array) -> Array:
            cells = sizes.shape[1] if chunk.totals is None else sizes.ravel()
            pairs = zip(indices, quotas, strict=True)
            times = np.array(
                [_multinomial(make_rng(self.seed, 3, x, run), cells, n[run]) for x, n in pairs]
            )
            if chunk.totals is None:
                return np.asarray(sizes[:, np.newaxis] * times)
            return times.reshape(len(indices), len(sizes), -1).swapaxes(0, 1)

        return units.draw_for_chunk(chunk, len(indices), draw)

    def testing(self, chunk: Rows, which: ResampleIndices = None) -> ResampleCounts:
        shape = (len(self._indices(which)), len(chunk))
        return ResampleCounts(*(np.broadcast_to(each, shape) for each in full_sample_counts(chunk)))


def draw_bootstrap(rows: Stream[Rows], count: int, seed: int) -> Bootstrap:
    """Draw as many observations (or clusters) as there are, with replacement, `count` times."""
    check_count("bootstrap", count, 2, MAX_RESAMPLES)
    make_rng(seed)  # Refuses a bad seed before the rows are read.
    return Bootstrap(int(count), seed, index_units(rows))


def _multinomial(rng: "np.random.Generator", sizes: Array | int, draws: int) -> Array:
    """Multinomial counts for groups of `sizes`. An integer means that many groups of one."""
    if isinstance(sizes, int):
        return np.bincount(rng.integers(max(sizes, 1), size=draws), minlength=sizes)
    if not draws:
        return np.zeros(len(sizes), np.int64)
    present, times = np.flatnonzero(sizes), np.zeros(len(sizes), np.int64)
    times[present] = rng.multinomial(draws, sizes[present] / sizes.sum())
    return times
