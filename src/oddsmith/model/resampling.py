"""The one resampler: stratified folds and bootstrap resamples of a stream of rows.

A row with counts or trials is that many observations, which may go different ways. A cluster goes
whole. One pass plans the resamples; after it, any part of the same stream can be asked for its
share, on any thread or machine, in any order and as often as needed, with the same answer:

    folds = deal_folds(prepared.rows, 10, seed)

    def sums(part):
        yes, no = folds.training(part).weighted(part, design.weight_scale)  # (folds.count, n)
        block = packer.block(part.values, yes, no, part.offset)

A part is recognised by its contents, so cut it into blocks only after asking.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple
from zlib import crc32

import numpy as np

from oddsmith.batch import Array, Floats, Kind
from oddsmith.design.rows import Rows, Tally
from oddsmith.errors import OddsmithError, counted
from oddsmith.formula.levels import distinct_codes
from oddsmith.model.random import generator
from oddsmith.sources.stream import Stream

MOST_FOLDS = 1_000
MOST_RESAMPLES = 100_000
_MOST_FOR_URN = 10**9  # NumPy's limit for drawing without replacement.

Which = Sequence[int] | None  # Some of the resamples, by number from 0; None for all.


class Counts(NamedTuple):
    """The observations of each of n rows that m resamples hold, with the event and without."""

    yes: Floats  # (m, n)
    no: Floats

    def weighted(self, rows: Rows, scale: float = 1.0) -> tuple[Floats, Floats]:
        """With the rows' sampling weights, as `Rows.weighted` gives them."""
        if rows.weights is None:
            return self.yes, self.no
        return self.yes * (rows.weights * scale), self.no * (rows.weights * scale)

    def rows(self, rows: Rows, resample: int = 0) -> Rows:
        """One of the m resamples as counted rows, without those that it lacks."""
        totals = self.yes[resample] + self.no[resample]
        held = replace(rows, events=self.yes[resample], totals=totals).take(np.flatnonzero(totals))
        n, events = float(totals.sum()), float(held.events.sum())
        weight = float(np.sum(held.weighted()))
        return replace(held, tally=Tally(len(held), n=n, events=events, weight=weight))


def observations(rows: Rows) -> Counts:
    """All the rows, as one resample."""
    yes = rows.events.astype(np.float64)[np.newaxis]
    return Counts(yes, (1.0 if rows.totals is None else rows.totals) - yes)


@dataclass(frozen=True)
class _Census:
    """What is resampled as a whole: each cluster if there are any, else each part."""

    names: Array  # Sorted: the clusters' names, or the parts' fingerprints.
    sizes: Array  # (2, names): observations with the event, and without.
    clustered: bool

    def cluster_numbers(self, rows: Rows) -> Array:
        names, groups = cluster_groups(rows)
        return self._numbers(names).take(groups)

    def part_number(self, rows: Rows) -> int:
        return int(self._numbers(np.array([_fingerprint(rows)]))[0])

    def _numbers(self, names: Array) -> Array:
        numbers = np.searchsorted(self.names, names)
        if (self.names.take(numbers, mode="clip") != names).any():
            raise OddsmithError(
                "The rows changed, or came in another order, between passes over the data, so they "
                "cannot be resampled. Save them to a Parquet file, and fit to that."
            )
        return numbers


@dataclass(frozen=True)
class Resamples(ABC):
    """`count` resamples, each with observations to fit on and observations to test on."""

    count: int
    seed: int
    _census: _Census

    @abstractmethod
    def training(self, part: Rows, which: Which = None) -> Counts:
        """The part's observations to fit on."""

    @abstractmethod
    def testing(self, part: Rows, which: Which = None) -> Counts:
        """The part's observations to test on: the fold held out, or for the bootstrap all."""

    def _numbers(self, which: Which) -> Array:
        return np.arange(self.count) if which is None else np.asarray(which, np.intp)


@dataclass(frozen=True)
class Folds(Resamples):
    _dealt: Array  # Each cluster's fold; or each part's quotas, (2, folds, parts).

    def training(self, part: Rows, which: Which = None) -> Counts:
        whole, held = observations(part), self.testing(part, which)
        return Counts(whole.yes - held.yes, whole.no - held.no)

    def testing(self, part: Rows, which: Which = None) -> Counts:
        whole, numbers = observations(part), self._numbers(which)
        if self._census.clustered:
            inside = self._dealt.take(self._census.cluster_numbers(part)) == numbers[:, np.newaxis]
            return Counts(whole.yes * inside, whole.no * inside)
        at = self._census.part_number(part)
        random = generator(self.seed, 1, at)
        yes, no = (
            _deal(random, sizes[0].astype(np.int64), quotas, numbers)
            for sizes, quotas in zip(whole, self._dealt[:, :, at], strict=True)
        )
        return Counts(yes, no)


@dataclass(frozen=True)
class Bootstrap(Resamples):
    def training(self, part: Rows, which: Which = None) -> Counts:
        whole, numbers, census = observations(part), self._numbers(which).tolist(), self._census
        if census.clustered:
            clusters, count = census.cluster_numbers(part), len(census.names)
            draws = (_draw(generator(self.seed, 2, each), count, count) for each in numbers)
            times = np.array([each.take(clusters) for each in draws])
            return Counts(whole.yes * times, whole.no * times)
        at, sizes = census.part_number(part), census.sizes.sum(axis=0)
        cells = len(part) if part.totals is None else np.append(whole.yes, whole.no)
        drawn = []
        for each in numbers:
            quota = sizes[0]
            if len(sizes) > 1:
                quota = _draw(generator(self.seed, 2, each), sizes, sizes.sum())[at]
            drawn.append(_draw(generator(self.seed, 3, each, at), cells, quota))
        times = np.array(drawn, np.float64)
        if part.totals is None:
            return Counts(whole.yes * times, whole.no * times)
        return Counts(times[:, : len(part)], times[:, len(part) :])

    def testing(self, part: Rows, which: Which = None) -> Counts:
        shape = (len(self._numbers(which)), len(part))
        return Counts(*(np.broadcast_to(each, shape) for each in observations(part)))


def deal_folds(rows: Stream[Rows], folds: int, seed: int) -> Folds:
    """Deal the observations at random into folds that share each outcome evenly.

    Every fold holds both outcomes, so `count` is less than `folds` where fewer observations (or
    clusters) than that have the rarer one. Where fewer than two do, this is an error.
    """
    _check_count("folds", folds, 2, MOST_FOLDS)
    random, census = generator(seed, 0), _take_census(rows)
    yes, no = census.sizes > 0 if census.clustered else census.sizes
    count = int(min(folds, yes.sum(), no.sum()))
    if count < 2:
        unit = "cluster" if census.clustered else "observation"
        raise OddsmithError(
            "Cross-validation needs each outcome in two folds or more, but the event is "
            f"{'present' if yes.sum() == count else 'absent'} in only {counted(count, unit)}. "
            "It takes more data."
        )
    if census.clustered:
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


def draw_bootstrap(rows: Stream[Rows], count: int, seed: int) -> Bootstrap:
    """Draw as many observations (or clusters) as there are, with replacement, `count` times."""
    _check_count("bootstrap", count, 2, MOST_RESAMPLES)
    generator(seed)
    return Bootstrap(int(count), seed, _take_census(rows))


def cluster_groups(rows: Rows) -> tuple[Array, Array]:
    """The names of the part's clusters, and each row's position among them."""
    assert rows.cluster is not None
    names, groups = distinct_codes(rows.cluster.values)
    if rows.cluster.kind is Kind.TEXT:
        names = np.array([rows.cluster.labels[code] for code in names.tolist()], str)
    return names, groups


def _check_count(name: str, count: object, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise OddsmithError(f"{name} is a whole number from {least} to {most:,}, not {count!r}.")


def _take_census(rows: Stream[Rows]) -> _Census:
    parts = rows.fold(lambda part: [_part_census(part)])
    names, first, groups = np.unique(
        np.concatenate([each.names for each in parts]), return_index=True, return_inverse=True
    )
    sizes = np.concatenate([each.sizes for each in parts], axis=1)
    if parts[0].clustered:
        return _Census(names, np.array([np.bincount(groups, each) for each in sizes]), True)
    # Parts that cannot be told apart are resampled alike.
    return _Census(names, sizes[:, first].astype(np.int64), False)


def _part_census(rows: Rows) -> _Census:
    yes, no = (each[0] for each in observations(rows))
    if rows.cluster is None:
        return _Census(np.array([_fingerprint(rows)]), np.array([[yes.sum()], [no.sum()]]), False)
    names, groups = cluster_groups(rows)
    sizes = [np.bincount(groups, each, len(names)) for each in (yes, no)]
    return _Census(names, np.array(sizes), True)


def _fingerprint(rows: Rows) -> str:
    """What tells a part from the others, since parts do not know their place in the stream."""
    check = 0
    for values in (rows.events, rows.totals, *(each[:256] for each in rows.values)):
        if values is not None:
            check = crc32(values.tobytes(), check)
    return f"{len(rows)} {rows.events.sum():.0f} {check}"


def _deal(random: "np.random.Generator", sizes: Array, quotas: Array, wanted: Array) -> Floats:
    """Deal `sizes` of each kind into hands of `quotas`; the `wanted` hands, (hands, kinds)."""
    if sizes.max(initial=0) <= 1:
        hand = np.full(len(sizes), -1)
        hand[sizes > 0] = random.permutation(np.repeat(np.arange(len(quotas)), quotas))
        return np.asarray(hand == wanted[:, np.newaxis], np.float64)
    if sizes.sum() >= _MOST_FOR_URN:
        # Among so many, chance alone fills the quotas to within a part in a thousand.
        return random.multinomial(sizes, quotas / quotas.sum()).T[wanted].astype(np.float64)
    hands = []
    for quota in quotas:
        hands.append(random.multivariate_hypergeometric(sizes, quota))
        sizes = sizes - hands[-1]
    return np.array(hands, np.float64)[wanted]


def _draw(random: "np.random.Generator", sizes: Array | int, draws: int) -> Array:
    """How many draws with replacement fall on each kind. A number stands for that many ones."""
    if isinstance(sizes, int):
        return np.bincount(random.integers(max(sizes, 1), size=draws), minlength=sizes)
    if not draws:
        return np.zeros(len(sizes), np.int64)
    present, times = np.flatnonzero(sizes), np.zeros(len(sizes), np.int64)
    times[present] = random.multinomial(draws, sizes[present] / sizes.sum())
    return times
