"""The rows or clusters of a stream, known again on any later pass, however it is cut into parts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import or_
from typing import NamedTuple, NoReturn
from zlib import crc32

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.inference.sandwich import cluster_groups

# How many of each row's observations a resample holds.


class ResampleCounts(NamedTuple):
    """The observations of each of n rows that m resamples hold, with the event and without."""

    yes: Floats  # (m, n)
    no: Floats

    def weighted(self, rows: Rows, scale: float = 1.0) -> tuple[Floats, Floats]:
        """With the rows' sampling weights, as `Rows.weighted_outcomes` gives them."""
        if rows.weights is None:
            return self.yes, self.no
        return self.yes * (rows.weights * scale), self.no * (rows.weights * scale)

    def rows(self, rows: Rows, resample: int = 0) -> Rows:
        """One of the m resamples as counted rows, without those that it lacks."""
        totals = self.yes[resample] + self.no[resample]
        held = replace(rows, response=self.yes[resample], totals=totals).take(
            np.flatnonzero(totals)
        )
        n, events = float(totals.sum()), float(held.response.sum())
        weight = float(np.sum(held.weighted_outcomes()))
        return replace(held, tally=RowCounts(len(held), n=n, events=events, weight=weight))


def full_sample_counts(rows: Rows) -> ResampleCounts:
    """All the rows, as one resample."""
    yes = rows.response.astype(np.float64)[np.newaxis]
    return ResampleCounts(yes, (1.0 if rows.totals is None else rows.totals) - yes)


# The rows or clusters of a stream, known again on any later pass, however it is cut into parts.

RUN_LENGTH = 8_192  # Rows. A run that lies across parts is held, and each run costs a generator.

# By its first row's number: a piece's sums, (2,), and its rows' own if it is only some of a run.
_Pieces = dict[int, tuple[Array, Array | None]]


@dataclass(frozen=True)
class ClusterIndex:
    names: Array  # Sorted.
    sizes: Array  # (2, names): observations with the event, and without.

    def cluster_codes(self, rows: Rows) -> Array:
        """Each row's cluster."""
        names, groups = _named_groups(rows)
        numbers = np.searchsorted(self.names, names)
        if (self.names.take(numbers, mode="clip") != names).any():
            _raise_rows_changed()
        return numbers.take(groups)


@dataclass(frozen=True)
class RowIndex:
    """The rows in runs of a fixed length, each of which is resampled from a seed of its own."""

    starts: Mapping[str, int]  # By a part's fingerprint, the number of rows before it.
    sizes: Array  # (2, runs): observations with the event, and without.
    shared: Mapping[int, Array]  # The same for each row, in the runs that no one part holds.

    def draw_for_chunk(
        self, part: Rows, count: int, draw: Callable[[int, Array], Array]
    ) -> ResampleCounts:
        """The part's share of `draw`, which takes a run's number and (2, n) to (2, count, n)."""
        start, own = _start(self.starts, part), _sizes(part)
        drawn = np.empty((2, count, len(part)))
        for cut in _cuts(start, len(part)):
            run, skip = divmod(start + cut.start, RUN_LENGTH)
            whole = draw(run, self.shared.get(run, own[:, cut]).astype(np.int64, copy=False))
            drawn[:, :, cut] = whole[:, :, skip : skip + cut.stop - cut.start]
        return ResampleCounts(drawn[0], drawn[1])


def index_units(rows: Stream[Rows]) -> ClusterIndex | RowIndex:
    parts = rows.fold(lambda part: [_chunk_index(part)])
    if clusters := [each for each in parts if isinstance(each, ClusterIndex)]:
        names, groups = np.unique(np.concatenate([x.names for x in clusters]), return_inverse=True)
        sizes = np.concatenate([each.sizes for each in clusters], axis=1)
        return ClusterIndex(names, np.array([np.bincount(groups, each) for each in sizes]))
    # Parts that cannot be told apart are resampled alike.
    starts, total = {}, 0
    for name, length in dict(each for each in parts if isinstance(each, tuple)).items():
        starts[name], total = total, total + length
    sizes, shared = np.zeros((2, -(-total // RUN_LENGTH)), np.int64), dict[int, list[Array]]()
    for first, (sums, each) in rows.fold(partial(_pieces, starts, total), or_).items():
        sizes[:, first // RUN_LENGTH] += sums
        if each is not None:
            shared.setdefault(first // RUN_LENGTH, []).append(each)
    return RowIndex(starts, sizes, {run: np.concatenate(x, axis=1) for run, x in shared.items()})


def _chunk_index(rows: Rows) -> ClusterIndex | tuple[str, int]:
    if rows.cluster is None:
        return _fingerprint(rows), len(rows)
    names, groups = _named_groups(rows)
    return ClusterIndex(
        names, np.array([np.bincount(groups, x[0], len(names)) for x in full_sample_counts(rows)])
    )


def _pieces(starts: Mapping[str, int], total: int, part: Rows) -> _Pieces:
    start, own = _start(starts, part), _sizes(part)
    pieces: _Pieces = {}
    for cut in _cuts(start, len(part)):
        first, end, sizes = start + cut.start, start + cut.stop, own[:, cut]
        whole = first % RUN_LENGTH == 0 and end == min(first + RUN_LENGTH, total)
        kept = None if whole else sizes.astype(np.min_scalar_type(int(sizes.max())))
        pieces[first] = sizes.sum(axis=1), kept
    return pieces


def _cuts(start: int, rows: int) -> Iterator[slice]:
    """A part's rows, cut where a run begins."""
    for first in range(-(start % RUN_LENGTH), rows, RUN_LENGTH) if rows else ():
        yield slice(max(first, 0), min(first + RUN_LENGTH, rows))


def _sizes(rows: Rows) -> Array:
    if rows.totals is None:
        return np.array([rows.response, rows.response == 0], bool)
    return np.array([rows.response, rows.totals - rows.response], np.int64)


def _start(starts: Mapping[str, int], part: Rows) -> int:
    start = starts.get(_fingerprint(part))
    return _raise_rows_changed() if start is None else start


def _fingerprint(rows: Rows) -> str:
    """What tells a part from the others: its contents too, since on Spark it has no `start`."""
    check = 0
    for values in (rows.response, rows.totals, *(each[:256] for each in rows.values)):
        if values is not None:
            check = crc32(values.tobytes(), check)
    return f"{rows.start} {len(rows)} {check}"


def _named_groups(rows: Rows) -> tuple[Array, Array]:
    # NumPy's `searchsorted` misplaces long strings of varying width.
    return cluster_groups(rows, str)


def _raise_rows_changed() -> NoReturn:
    raise OddsmithError(
        "The rows changed, or came in another order, between passes over the data, so they "
        "cannot be resampled. Save them to a Parquet file, and fit to that."
    )
