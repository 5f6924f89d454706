"""Timing, and the rows of the speed table."""

import gc
import time
import tracemalloc
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

FAST_ENOUGH = 0.01  # Seconds. A quicker call has no goal, whatever a peer takes.
FAST_ENOUGH_COMMAND = 0.4
HEADER = "| Job | Oddsmith | Fastest peer | Ratio | Goal | Note |\n|---|---|---|---|---|---|"


@dataclass
class Result:
    """`peers` maps each name to its seconds. `goal` is the ratio of the fastest to `ours`."""

    job: str
    ours: float
    peers: dict
    goal: float = 2
    note: str = ""
    fast_enough: float = FAST_ENOUGH

    def row(self):
        name = min(self.peers, key=self.peers.get)
        ratio = self.peers[name] / self.ours
        met = ratio >= self.goal or self.ours < self.fast_enough
        goal = f"{self.goal:.2g}x" + ("" if met else ", **missed**")
        peer = f"{_duration(self.peers[name])} ({name})"
        ratio_text = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}"
        return (
            f"| {self.job} | {_duration(self.ours)} | {peer} | {ratio_text}x | {goal} | "
            f"{self.note} |"
        )


def _duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def best(call, seconds=1.0, fewest=3):
    """The least time of several calls, which go on for about `seconds`."""
    times, began = [], time.perf_counter()
    gc.collect()
    while len(times) < fewest or time.perf_counter() - began < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_of_peer(call, seconds=0.5, fewest=2):
    """A peer's time at whichever suits it better: BLAS's usual threads, or one."""
    with threadpool_limits(1, "blas"):
        single = best(call, seconds, fewest)
    return min(single, best(call, seconds, fewest))


def peak_megabytes(call):
    """The most that a call adds to Python's and NumPy's memory."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
