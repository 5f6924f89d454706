"""Parts that are read one after another and worked on by threads, in bounded memory."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from oddsmith.progress import track
from oddsmith.sources.scratch import Scratch
from oddsmith.sources.stream import Ready, Stream, then
from oddsmith.sources.threads import in_order

T = TypeVar("T")
U = TypeVar("U")

MEMORY_BYTES = 200 << 20


class Sequential(Stream[T]):
    """Each pass calls `tasks`, which reads on as it yields a task for each part."""

    def __init__(
        self, tasks: Callable[[], Iterable[Callable[[], T]]], description: str, total: int | None
    ) -> None:
        self._tasks, self._description, self._total = tasks, description, total

    def map(self, function: Callable[[T], U]) -> "Sequential[U]":
        def tasks() -> Iterator[Callable[[], U]]:
            return (partial(then, task, function) for task in self._tasks())

        return Sequential(tasks, self._description, self._total)

    def __iter__(self) -> Iterator[T]:
        return track(in_order(self._tasks()), self._description, self._total)

    @contextmanager
    def cached(self) -> Iterator[Stream[T]]:
        """Pass over the parts now. Those that do not fit in memory go to a temporary file."""
        tasks: list[Callable[[], T]] = []
        room, scratch = MEMORY_BYTES, None
        with ExitStack() as stack:
            stack.callback(tasks.clear)
            for part, pieces in self.map(_pickled):
                room -= sum(map(len, pieces))
                if room >= 0:
                    tasks.append(partial(_itself, part))
                    continue
                if scratch is None:
                    scratch = Scratch()
                    stack.callback(scratch.close)
                places = [(scratch.append(piece), len(piece)) for piece in pieces]
                tasks.append(partial(_restored, scratch, places))
            if len(tasks) == 1:
                yield Ready(tasks[0]())
            else:
                yield Sequential(tasks.copy, "Passing over the rows", len(tasks))


def _itself(part: T) -> T:
    return part


def _pickled(part: T) -> tuple[T, list[bytes | memoryview]]:
    """The part, and its pickle followed by views of its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(part, protocol=5, buffer_callback=buffers.append)
    return part, [outline, *(each.raw() for each in buffers)]


def _restored(scratch: Scratch, places: list[tuple[int, int]]) -> Any:
    pieces = [np.empty(size, np.uint8).data for _, size in places]
    for piece, (start, _) in zip(pieces, places, strict=True):
        scratch.read_into(piece, start)
    return pickle.loads(pieces[0], buffers=pieces[1:])
