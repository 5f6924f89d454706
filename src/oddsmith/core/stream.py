"""A sequence of parts that can be passed over again and again, wherever the parts live.

Every statistic is written once against `Stream`. Sums, sums by group and bounded samples are all
a `fold`; results row by row are a `map` read in order.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial, reduce
from itertools import chain
from typing import Any, Generic, TypeVar

from oddsmith.core.progress import check_cancelled, track
from oddsmith.core.threads import run_in_order

T = TypeVar("T")
U = TypeVar("U")


class Stream(ABC, Generic[T]):
    """At least one part, in a fixed order. Functions may run on threads or on other machines."""

    @abstractmethod
    def map(self, function: Callable[[T], U]) -> "Stream[U]":
        """Apply `function` to each part, lazily and anew on each pass."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """The parts in order, in this process."""

    @abstractmethod
    def cached(self) -> AbstractContextManager["Stream[T]"]:
        """The same parts, cheap to pass over again until the block ends.

        A part's `owned_bytes`, if it has one, is what keeping it adds to the user's own data.
        """

    def flat_map(self, function: Callable[[T], Iterator[U]]) -> "Stream[U]":
        """Cut each part into one or more, which are made only as they are used."""
        return FlattenedStream(self.map(function))

    def fold(self, function: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        """Merge `function` of each part, in order, so that the thread count changes nothing.

        `merge` must be associative. It may change and return its first argument.
        """
        return reduce(merge, self.map(function))


class SingleChunk(Stream[T]):
    """One part that is already computed: a small table, or the counts of a large one."""

    def __init__(self, part: T) -> None:
        self.part = part

    def map(self, function: Callable[[T], U]) -> "SingleChunk[U]":
        check_cancelled()
        return SingleChunk(function(self.part))

    def flat_map(self, function: Callable[[T], Iterator[U]]) -> Stream[U]:
        return FlattenedStream(InMemoryStream([partial(function, self.part)], 0))

    def __iter__(self) -> Iterator[T]:
        yield self.part

    @contextmanager
    def cached(self) -> Iterator["SingleChunk[T]"]:
        yield self


class InMemoryStream(Stream[T]):
    """Parts of data in memory. Each is made by a task; up to `budget` bytes of them are cached."""

    def __init__(self, tasks: Sequence[Callable[[], T]], budget: int) -> None:
        self._tasks, self._budget = tasks, budget

    def map(self, function: Callable[[T], U]) -> "InMemoryStream[U]":
        return InMemoryStream(
            [partial(run_then_apply, task, function) for task in self._tasks], self._budget
        )

    def __iter__(self) -> Iterator[T]:
        return track(run_in_order(self._tasks), "Passing over the rows", len(self._tasks))

    @contextmanager
    def cached(self) -> Iterator["InMemoryStream[T]"]:
        kept: dict[int, T] = {}
        share = self._budget / len(self._tasks)
        sizes: list[int] = []

        def remember(index: int) -> T:
            if index in kept:
                return kept[index]
            part = self._tasks[index]()
            size = getattr(part, "owned_bytes", 0)
            if size <= share or sum(sizes) + size <= self._budget:
                sizes.append(size)
                kept[index] = part
            return part

        try:
            yield InMemoryStream(
                [partial(remember, index) for index in range(len(self._tasks))], self._budget
            )
        finally:
            kept.clear()


class FlattenedStream(Stream[T]):
    """Each part of another stream, cut into smaller parts that are made only as they are used."""

    def __init__(self, groups: Stream[Iterator[T]]) -> None:
        self._groups = groups

    def map(self, function: Callable[[T], U]) -> "FlattenedStream[U]":
        return FlattenedStream(self._groups.map(lambda group: map(function, group)))

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self._groups.map(list))

    def cached(self) -> AbstractContextManager["FlattenedStream[T]"]:
        return nullcontext(self)

    def fold(self, function: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        return self._groups.fold(lambda group: reduce(merge, map(function, group)), merge)


def stream_of(items: Sequence[T], build: Callable[[T], U], *, keep: bool = False) -> Stream[U]:
    """A part for each item. Several are built on every pass, or only once if `keep`."""

    def part(at: int) -> U:
        return build(items[at])

    if len(items) == 1:
        return SingleChunk(part(0))
    make = cache(part) if keep else part
    return InMemoryStream([partial(make, at) for at in range(len(items))], 0)


def held(parts: Sequence[T]) -> Stream[T]:
    """A stream of parts that are already in memory."""
    return stream_of(parts, lambda part: part)


def run_then_apply(task: Callable[[], T], function: Callable[[T], U]) -> U:
    return function(task())


def add_elementwise(first: Iterable[Any], second: Iterable[Any]) -> Any:
    """A `merge` for tuples of sums."""
    return tuple(map(operator.add, first, second))


def grouped_merge(
    combine: Callable[[list[T]], T], size: Callable[[T], int], fewest: int
) -> Callable[[list[T], list[T]], list[T]]:
    """A `merge` for lists of sums by group, which `combine` makes into one.

    Combining only when the list has doubled keeps both memory and time linear.
    """

    def merge(first: list[T], second: list[T]) -> list[T]:
        parts = first + second
        waiting = sum(map(size, parts[1:]))
        return [combine(parts)] if waiting > max(size(parts[0]), fewest) else parts

    return merge
