"""An index of the units that are resampled: rows or clusters.

It identifies them on any later pass over the stream, however that is cut into chunks.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import or_
from typing import NamedTuple, NoReturn
from zlib import crc32

import numpy as np

from oddsmith.core.batch import Array, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.formula.levels import factorize

# Rows in a run. Longer runs need more memory where they span chunks; shorter ones, more generators.
RUN_LENGTH = 8_192

# A piece is the rows of one run in one chunk. By the index of its first row: its observations
# in each of S strata, and those of each row if the piece is not the whole run. The strata are the
# events and the non-events, or the levels of a many-level outcome.
_Pieces = dict[int, tuple[Array, Array | None]]


class ResampleCounts(NamedTuple):
    """The observations of each of n rows that m resamples hold, with the event and without.

    A many-level outcome has no event, so all its observations are in `no`.
    """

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
        response = self.yes[resample] if rows.response_labels is None else rows.response
        resampled = replace(rows, response=response, totals=totals).take(np.flatnonzero(totals))
        n, events = float(totals.sum()), float(self.yes[resample].sum())
        weight = float(resampled.case_weights().sum())
        return replace(
            resampled, row_counts=RowCounts(len(resampled), n=n, events=events, weight=weight)
        )


def full_sample_counts(rows: Rows) -> ResampleCounts:
    """All the rows, as one resample."""
    events = rows.response if rows.response_labels is None else np.zeros(len(rows))
    yes = events.astype(np.float64)[np.newaxis]
    return ResampleCounts(yes, (1.0 if rows.totals is None else rows.totals) - yes)


@dataclass(frozen=True)
class ClusterIndex:
    names: Array  # Sorted.
    sizes: Array  # (S, names): observations in each stratum.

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

    starts: Mapping[str, int]  # By a chunk's fingerprint, the number of rows before it.
    sizes: Array  # (S, runs): observations in each stratum.
    shared: Mapping[int, Array]  # The same for each row, in the runs that span chunks.

    def draw_for_chunk(
        self, chunk: Rows, count: int, draw: Callable[[int, Array], Array]
    ) -> ResampleCounts:
        """The chunk's share of `draw`, which takes a run's number and (S, n) to (S, count, n)."""
        start, own = _chunk_start(self.starts, chunk), _outcome_counts(chunk)
        drawn = np.empty((2, count, len(chunk)))
        for cut in _run_slices(start, len(chunk)):
            run, skip = divmod(start + cut.start, RUN_LENGTH)
            whole = draw(run, self.shared.get(run, own[:, cut]).astype(np.int64, copy=False))
            share = whole[:, :, skip : skip + cut.stop - cut.start]
            if chunk.response_labels is None:
                drawn[:, :, cut] = share
            else:
                drawn[0, :, cut], drawn[1, :, cut] = 0, share.sum(axis=0)
        return ResampleCounts(drawn[0], drawn[1])


def index_units(rows: Stream[Rows]) -> ClusterIndex | RowIndex:
    chunks = rows.fold(lambda chunk: [_chunk_index(chunk)])
    if clusters := [each for each in chunks if isinstance(each, ClusterIndex)]:
        names, groups = np.unique(np.concatenate([x.names for x in clusters]), return_inverse=True)
        sizes = np.concatenate([each.sizes for each in clusters], axis=1)
        return ClusterIndex(names, np.array([np.bincount(groups, each) for each in sizes]))
    # Chunks that cannot be told apart are resampled alike.
    starts, total = {}, 0
    for name, length in dict(each for each in chunks if isinstance(each, tuple)).items():
        starts[name], total = total, total + length
    pieces, shared = rows.fold(partial(_pieces, starts, total), or_), dict[int, list[Array]]()
    sizes = np.zeros((len(pieces[0][0]) if pieces else 2, -(-total // RUN_LENGTH)), np.int64)
    for first, (sums, each) in pieces.items():
        sizes[:, first // RUN_LENGTH] += sums
        if each is not None:
            shared.setdefault(first // RUN_LENGTH, []).append(each)
    return RowIndex(starts, sizes, {run: np.concatenate(x, axis=1) for run, x in shared.items()})


def _chunk_index(rows: Rows) -> ClusterIndex | tuple[str, int]:
    if rows.cluster is None:
        return _fingerprint(rows), len(rows)
    names, groups = _named_groups(rows)
    return ClusterIndex(
        names, np.array([np.bincount(groups, x, len(names)) for x in _outcome_counts(rows)])
    )


def _pieces(starts: Mapping[str, int], total: int, chunk: Rows) -> _Pieces:
    start, own = _chunk_start(starts, chunk), _outcome_counts(chunk)
    pieces: _Pieces = {}
    for cut in _run_slices(start, len(chunk)):
        first, end, sizes = start + cut.start, start + cut.stop, own[:, cut]
        whole = first % RUN_LENGTH == 0 and end == min(first + RUN_LENGTH, total)
        kept = None if whole else sizes.astype(np.min_scalar_type(int(sizes.max())))
        pieces[first] = sizes.sum(axis=1), kept
    return pieces


def _run_slices(start: int, rows: int) -> Iterator[slice]:
    """A chunk's rows, cut where a run begins."""
    for first in range(-(start % RUN_LENGTH), rows, RUN_LENGTH) if rows else ():
        yield slice(max(first, 0), min(first + RUN_LENGTH, rows))


def _outcome_counts(rows: Rows) -> Array:
    if rows.response_labels is not None:
        present = np.arange(len(rows.response_labels))[:, np.newaxis] == rows.response
        return np.asarray(
            present if rows.totals is None else present * rows.totals.astype(np.int64)
        )
    if rows.totals is None:
        return np.array([rows.response, rows.response == 0], bool)
    return np.array([rows.response, rows.totals - rows.response], np.int64)


def _chunk_start(starts: Mapping[str, int], chunk: Rows) -> int:
    start = starts.get(_fingerprint(chunk))
    return _raise_rows_changed() if start is None else start


def _fingerprint(rows: Rows) -> str:
    """Identifies a chunk. It includes the contents, since on Spark a chunk has no `start`."""
    checksum = 0
    for values in (rows.response, rows.totals, *(each[:256] for each in rows.values)):
        if values is not None:
            checksum = crc32(values.tobytes(), checksum)
    return f"{rows.start} {len(rows)} {checksum}"


def _named_groups(rows: Rows) -> tuple[Array, Array]:
    assert rows.cluster is not None
    if "strata" in rows.special:
        return cluster_keys(rows.special)
    names, groups = factorize(rows.cluster.values)
    if rows.cluster.kind is Kind.TEXT:
        # NumPy's `searchsorted` misplaces long strings of varying width.
        names = np.array([rows.cluster.labels[code] for code in names.tolist()], str)
    return names, groups


def _raise_rows_changed() -> NoReturn:
    raise OddsmithError(
        "The rows changed, or came in another order, between passes over the data, so they "
        "cannot be resampled. Save them to a Parquet file, and fit to that."
    )
