"""Parts that are read one after another and worked on by threads, in bounded memory."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from math import inf
from typing import Any, Generic, TypeVar

import numpy as np

from oddsmith.core.progress import track
from oddsmith.core.stream import SingleChunk, Stream, run_then_apply
from oddsmith.core.temporary_files import ScratchFile
from oddsmith.core.threads import run_in_order

T = TypeVar("T")
U = TypeVar("U")

MEMORY_BYTES = 200 << 20


class SequentialStream(Stream[T]):
    """Each pass calls `tasks`, which reads on as it yields a task for each part.

    `plain_bytes` is the size of a part in an uncompressed source, which is read again rather than
    copied to a temporary file of similar size.
    """

    def __init__(
        self,
        tasks: Callable[[], Iterable[Callable[[], T]]],
        description: str,
        total: int | None,
        plain_bytes: float = inf,
    ) -> None:
        self._tasks, self._description, self._total = tasks, description, total
        self._plain_bytes = plain_bytes

    def map(self, function: Callable[[T], U]) -> "SequentialStream[U]":
        def tasks() -> Iterator[Callable[[], U]]:
            return (partial(run_then_apply, task, function) for task in self._tasks())

        return SequentialStream(tasks, self._description, self._total, self._plain_bytes)

    def __iter__(self) -> Iterator[T]:
        return track(run_in_order(self._tasks()), self._description, self._total)

    @contextmanager
    def cached(self) -> Iterator[Stream[T]]:
        """The first whole pass keeps the parts; in a temporary file, once memory is full."""
        tasks = iter(self._tasks())
        first = list(islice(tasks, 2))
        if len(first) == 1:
            yield SingleChunk(first.pop()())
            return
        with closing(_PartCache(self, chain(first, tasks))) as cache:
            del first, tasks
            yield SequentialStream(cache.tasks, "Passing over the rows", self._total)


class _PartCache(Generic[T]):
    """Holds the parts of a pass for later ones, unless reading them again costs less."""

    def __init__(self, stream: SequentialStream[T], first_pass: Iterator[Callable[[], T]]) -> None:
        self._reread, self._first_pass = stream._tasks, [first_pass]
        self._max_spill_bytes, self._rereads = stream._plain_bytes / 2, False
        self._kept: dict[int, Callable[[], T]] = {}
        self._count, self._free_bytes = -1, MEMORY_BYTES
        self._lock = threading.Lock()
        self._scratch: ScratchFile | None = None

    def tasks(self) -> Iterator[Callable[[], T]]:
        if self._rereads:
            self._kept.clear()
            yield from self._reread()
            return
        if len(self._kept) == self._count:
            yield from (self._kept[index] for index in range(self._count))
            return
        # A query may give its rows in another order each time, so only one pass fills the store.
        kept = self._kept = {}
        self._count, self._free_bytes, index = -1, MEMORY_BYTES, -1
        for index, task in enumerate(
            self._first_pass.pop() if self._first_pass else self._reread()
        ):
            yield partial(self._keep, kept, index, task)
        if kept is self._kept:
            self._count = index + 1

    def _keep(self, kept: dict[int, Callable[[], T]], index: int, task: Callable[[], T]) -> T:
        part = task()
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(part, protocol=5, buffer_callback=buffers.append)
        pieces: list[bytes | memoryview] = [outline, *(each.raw() for each in buffers)]
        size = sum(map(len, pieces))
        with self._lock:
            self._free_bytes -= size
            if self._free_bytes >= 0:
                kept[index] = lambda: part
                return part
            self._rereads |= size > self._max_spill_bytes
            if self._rereads:
                return part
            scratch = self._scratch = self._scratch or ScratchFile()
        places = [(scratch.append(piece), len(piece)) for piece in pieces]
        kept[index] = partial(_restored, scratch, places)
        return part

    def close(self) -> None:
        self._kept.clear()
        self._first_pass.clear()
        if self._scratch is not None:
            self._scratch.close()


def _restored(scratch: ScratchFile, places: list[tuple[int, int]]) -> Any:
    pieces = [np.empty(size, np.uint8).data for _, size in places]
    for piece, (start, _) in zip(pieces, places, strict=True):
        scratch.read_into(piece, start)
    return pickle.loads(pieces[0], buffers=pieces[1:])
