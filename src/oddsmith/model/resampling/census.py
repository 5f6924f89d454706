"""The rows or clusters of a stream, known again on any later pass, however it is cut into parts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import or_
from typing import NoReturn
from zlib import crc32

import numpy as np

from oddsmith.batch import Array
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError
from oddsmith.inference.sandwich import cluster_groups
from oddsmith.model.resampling.counts import Counts, observations
from oddsmith.sources.stream import Stream

RUN = 8_192  # Rows. A run that lies across parts is held, and each run costs a generator.

# By its first row's number: a piece's sums, (2,), and its rows' own if it is only some of a run.
_Pieces = dict[int, tuple[Array, Array | None]]


@dataclass(frozen=True)
class Clusters:
    names: Array  # Sorted.
    sizes: Array  # (2, names): observations with the event, and without.

    def numbers(self, rows: Rows) -> Array:
        """Each row's cluster."""
        names, groups = _named_groups(rows)
        numbers = np.searchsorted(self.names, names)
        if (self.names.take(numbers, mode="clip") != names).any():
            _changed()
        return numbers.take(groups)


@dataclass(frozen=True)
class Runs:
    """The rows in runs of a fixed length, each of which is resampled from a seed of its own."""

    starts: Mapping[str, int]  # By a part's fingerprint, the number of rows before it.
    sizes: Array  # (2, runs): observations with the event, and without.
    shared: Mapping[int, Array]  # The same for each row, in the runs that no one part holds.

    def drawn(self, part: Rows, count: int, draw: Callable[[int, Array], Array]) -> Counts:
        """The part's share of `draw`, which takes a run's number and (2, n) to (2, count, n)."""
        start, own = _start(self.starts, part), _sizes(part)
        drawn = np.empty((2, count, len(part)))
        for cut in _cuts(start, len(part)):
            run, skip = divmod(start + cut.start, RUN)
            whole = draw(run, self.shared.get(run, own[:, cut]).astype(np.int64, copy=False))
            drawn[:, :, cut] = whole[:, :, skip : skip + cut.stop - cut.start]
        return Counts(drawn[0], drawn[1])


def take_census(rows: Stream[Rows]) -> Clusters | Runs:
    parts = rows.fold(lambda part: [_first_look(part)])
    if clusters := [each for each in parts if isinstance(each, Clusters)]:
        names, groups = np.unique(np.concatenate([x.names for x in clusters]), return_inverse=True)
        sizes = np.concatenate([each.sizes for each in clusters], axis=1)
        return Clusters(names, np.array([np.bincount(groups, each) for each in sizes]))
    # Parts that cannot be told apart are resampled alike.
    starts, total = {}, 0
    for name, length in dict(each for each in parts if isinstance(each, tuple)).items():
        starts[name], total = total, total + length
    sizes, shared = np.zeros((2, -(-total // RUN)), np.int64), dict[int, list[Array]]()
    for first, (sums, each) in rows.fold(partial(_pieces, starts, total), or_).items():
        sizes[:, first // RUN] += sums
        if each is not None:
            shared.setdefault(first // RUN, []).append(each)
    return Runs(starts, sizes, {run: np.concatenate(x, axis=1) for run, x in shared.items()})


def _first_look(rows: Rows) -> Clusters | tuple[str, int]:
    if rows.cluster is None:
        return _fingerprint(rows), len(rows)
    names, groups = _named_groups(rows)
    return Clusters(
        names, np.array([np.bincount(groups, x[0], len(names)) for x in observations(rows)])
    )


def _pieces(starts: Mapping[str, int], total: int, part: Rows) -> _Pieces:
    start, own = _start(starts, part), _sizes(part)
    pieces: _Pieces = {}
    for cut in _cuts(start, len(part)):
        first, end, sizes = start + cut.start, start + cut.stop, own[:, cut]
        whole = first % RUN == 0 and end == min(first + RUN, total)
        kept = None if whole else sizes.astype(np.min_scalar_type(int(sizes.max())))
        pieces[first] = sizes.sum(axis=1), kept
    return pieces


def _cuts(start: int, rows: int) -> Iterator[slice]:
    """A part's rows, cut where a run begins."""
    for first in range(-(start % RUN), rows, RUN) if rows else ():
        yield slice(max(first, 0), min(first + RUN, rows))


def _sizes(rows: Rows) -> Array:
    if rows.totals is None:
        return np.array([rows.events, rows.events == 0], bool)
    return np.array([rows.events, rows.totals - rows.events], np.int64)


def _start(starts: Mapping[str, int], part: Rows) -> int:
    start = starts.get(_fingerprint(part))
    return _changed() if start is None else start


def _fingerprint(rows: Rows) -> str:
    """What tells a part from the others: its contents too, since on Spark it has no `start`."""
    check = 0
    for values in (rows.events, rows.totals, *(each[:256] for each in rows.values)):
        if values is not None:
            check = crc32(values.tobytes(), check)
    return f"{rows.start} {len(rows)} {check}"


def _named_groups(rows: Rows) -> tuple[Array, Array]:
    # NumPy's `searchsorted` misplaces long strings of varying width.
    return cluster_groups(rows, str)


def _changed() -> NoReturn:
    raise OddsmithError(
        "The rows changed, or came in another order, between passes over the data, so they "
        "cannot be resampled. Save them to a Parquet file, and fit to that."
    )
