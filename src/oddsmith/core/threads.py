"""One pool of threads for all batch work, with BLAS limited to one thread while it runs."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from oddsmith.core.errors import OddsmithError

T = TypeVar("T")

_MAX_THREADS = 8  # Beyond this the interpreter lock, not the arithmetic, sets the pace.
_PREFIX = "oddsmith"


def thread_count() -> int:
    """`ODDSMITH_THREADS`, or else the cores that this process may use."""
    chosen = os.environ.get("ODDSMITH_THREADS")
    if not chosen:
        usable = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
        return min(len(usable(0)), _MAX_THREADS)
    if not chosen.isdecimal() or int(chosen) < 1:
        raise OddsmithError(f"ODDSMITH_THREADS is {chosen!r}. Set it to a whole number from 1.")
    return int(chosen)


def run_in_order(tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Run tasks on the pool, a few ahead of the reader, and yield their results in order."""
    remaining = iter(tasks)
    first = list(islice(remaining, 2))
    # A task that waited on the pool from inside it could wait for ever.
    if len(first) < 2 or threading.current_thread().name.startswith(_PREFIX):
        yield from (task() for task in chain(first, remaining))
        return
    threads = thread_count()
    pool = _pool(threads, os.getpid())
    running: deque[Future[T]] = deque()
    as_caller = np.errstate(**np.geterr())  # Each thread has its own floating-point warnings.
    with _ONE_BLAS_THREAD.applied():
        try:
            running.extend(pool.submit(as_caller(first.pop(0))) for _ in range(2))
            for task in remaining:
                if len(running) >= 2 * threads:
                    yield running.popleft().result()
                running.append(pool.submit(as_caller(task)))
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """Keyed by process, for a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=_PREFIX)


class _BlasLimit:
    """Limits BLAS to one thread. Passes overlap, so the last to end restores the setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._controller: Any = None
        self._with_scipy = False
        self._limit: Any = None

    @contextmanager
    def applied(self) -> Iterator[None]:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            if not self._users:
                # Looking for BLAS libraries is slow, but SciPy brings its own when it is imported.
                loaded = "scipy.linalg" in sys.modules
                if self._controller is None or loaded != self._with_scipy:
                    self._controller, self._with_scipy = ThreadpoolController(), loaded
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _BlasLimit()
one_blas_thread = _ONE_BLAS_THREAD.applied
