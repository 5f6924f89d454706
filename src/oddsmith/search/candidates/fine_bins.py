"""The distribution of each searched column, in bounded memory, and the edges of its fine bins."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Column, Floats, Kind
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream
from oddsmith.design.learning.column_stats import MAX_LEVELS
from oddsmith.design.model_frame import Rows
from oddsmith.formula.evaluate import union_masks
from oddsmith.formula.tree import Name, Node
from oddsmith.search.candidates.candidate import int_if_whole
from oddsmith.search.candidates.rounding import rounded_down

# Where a number's values lie, in bounded memory, and the edges of its fine bins.
#
# Values that share their leading bits share a cell, and as few bits are dropped as will keep the
# cells within a bound. So the cells are the same however the rows are cut into batches.

MAX_CELLS = 16_384


@dataclass(frozen=True)
class Histogram:
    """In rising order: each cell's least and greatest value, and its observations."""

    low: Array
    high: Array
    n: Floats
    dropped_bits: int = 0

    @lazy
    def cumulative_counts(self) -> Floats:
        """The observations up to the end of each cell."""
        return self.n.cumsum()

    def common(self, bins: int) -> Array:
        """The cells that have the observations of more than two bins."""
        return np.flatnonzero(self.n > 2 * self.cumulative_counts[-1:] / bins)

    def __add__(self, other: "Histogram") -> "Histogram":
        return _merged(_in_order(self, other), max(self.dropped_bits, other.dropped_bits))

    def crowded(self, bins: int) -> Array:
        """The `common` cells that have several values."""
        common = self.common(bins)
        return common[self.low[common] < self.high[common]]

    def medians(self, edges: Floats) -> Floats:
        """A value near the median of each range that `edges` make."""
        if not len(self.n):
            return np.zeros(1)
        starts = np.searchsorted(self.low, edges.astype(self.low.dtype))
        ends = np.concatenate(
            [[0], self.cumulative_counts[starts - 1], self.cumulative_counts[-1:]]
        )
        at = np.searchsorted(self.cumulative_counts, (ends[:-1] + ends[1:]) / 2)
        return np.asarray(self.low[at], np.float64)

    def refined(self, at: Array, finer: "Histogram") -> "Histogram":
        """With `finer` in place of the cells `at`. The result is not for adding to."""
        low, high, n = (np.delete(each, at) for each in (self.low, self.high, self.n))
        return _in_order(Histogram(low, high, n), finer)


def build_histogram(values: Array, totals: Array | None) -> Histogram:
    """`values` has no gaps. `totals` is the observations in each row, or None for one each."""
    values = rounded_down(values)
    if totals is not None or not len(values):
        order = np.argsort(values)
        values, totals = values[order], np.zeros(0) if totals is None else totals[order]
        return _merged(Histogram(values, values, totals), 0)
    values = np.sort(values)
    starts, dropped_bits = _starts(values, 0)
    ends = np.append(starts[1:], len(values))
    return Histogram(
        values[starts], values[ends - 1], (ends - starts).astype(np.float64), dropped_bits
    )


def fine_bin_edges(
    cells: Histogram, bins: int, roundest: Callable[[Array, Array], Floats]
) -> Floats:
    """Round thresholds: one in each gap between values, or else one between each two quantiles."""
    if len(cells.n) <= bins:
        return roundest(cells.high[:-1], cells.low[1:])
    running = cells.cumulative_counts
    quantiles = np.searchsorted(running, np.linspace(0, running[-1], bins))
    # A common value, such as a spike at 0, keeps the gap on each side of it.
    common = cells.common(bins)
    marked = np.zeros(len(running), bool)
    marked.put(np.concatenate([quantiles, common - 1, common, common + 1]), True, mode="clip")
    marks = np.flatnonzero(marked)
    return roundest(cells.high[marks[:-1]], cells.low[marks[1:]])


def _in_order(first: Histogram, second: Histogram) -> Histogram:
    low = np.concatenate([first.low, second.low])
    order = np.argsort(low, kind="stable")
    high, n = np.concatenate([first.high, second.high]), np.concatenate([first.n, second.n])
    return Histogram(low[order], high[order], n[order])


def _merged(cells: Histogram, dropped_bits: int) -> Histogram:
    if not len(cells.n):
        return cells
    starts, dropped_bits = _starts(cells.low, dropped_bits)
    return Histogram(
        cells.low[starts],
        np.maximum.reduceat(cells.high, starts),
        np.add.reduceat(cells.n, starts),
        dropped_bits,
    )


def _starts(values: Array, dropped_bits: int) -> tuple[Array, int]:
    """Where each cell starts among sorted values, and the bits dropped: these, or more."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # Adding 0 makes -0 into 0.
    changes = bits[1:] ^ bits[:-1]
    if len(changes) >= MAX_CELLS:
        spared = int(np.partition(changes, -MAX_CELLS)[-MAX_CELLS])
        dropped_bits = max(dropped_bits, spared.bit_length())
    return np.append(0, np.flatnonzero(changes >= 1 << dropped_bits) + 1), dropped_bits


# Where each searched column's values lie, and whether it looks like an identifier or free text.

_MIN_IDENTIFIERS = 15
_MIN_PHRASES, _UNSEEN_SHARE = 30, 0.1
_IDENTIFIER = re.compile(r"(?i:(^|[ _.])id|^(row_?names?|index|unnamed: 0))$|[a-z]I[Dd]$")

ValueDistribution = Histogram | Counter[str]  # Of a number; or the observations at each level.
_Special = Sequence[tuple[float, ...]]


@dataclass(frozen=True)
class UnbinnedChunk:
    rows: Rows
    columns: tuple[Column, ...]


def value_distributions(
    raw: Stream[UnbinnedChunk], apart: _Special, bins: int
) -> list[ValueDistribution]:
    """Without the special values `apart`, and fine enough to be cut into `bins`."""
    return _refined(raw, raw.fold(partial(_spreads, apart), _add_spreads), apart, bins)


def _spreads(apart: _Special, part: UnbinnedChunk) -> list[ValueDistribution]:
    return [_spread(*each, part.rows.totals) for each in zip(part.columns, apart, strict=True)]


def _spread(column: Column, special: tuple[float, ...], totals: Array | None) -> ValueDistribution:
    values, left_out = column.values, column.missing_mask
    for value in special:
        left_out = union_masks(left_out, values == int_if_whole(value))
    if left_out is not None:
        values, totals = values[~left_out], None if totals is None else totals[~left_out]
    if column.kind is not Kind.TEXT:
        return build_histogram(values, totals)
    counts = np.bincount(values, totals)
    present = np.flatnonzero(counts)[: MAX_LEVELS + 1]
    return Counter({column.labels[at]: counts.item(at) for at in present.tolist()})


def _add_spreads(
    first: list[ValueDistribution], second: list[ValueDistribution]
) -> list[ValueDistribution]:
    for at, (one, other) in enumerate(zip(first, second, strict=True)):
        if isinstance(one, Histogram) and isinstance(other, Histogram):
            first[at] = one + other
        elif isinstance(one, Counter) and isinstance(other, Counter) and len(one) <= MAX_LEVELS:
            one.update(other)
    return first


def _refined(
    raw: Stream[UnbinnedChunk], spreads: list[ValueDistribution], apart: _Special, bins: int
) -> list[ValueDistribution]:
    """Look again, more finely, wherever many different values fell into one cell. That is rare."""
    while crowded := {
        at: (cells, which)
        for at, cells in enumerate(spreads)
        if isinstance(cells, Histogram) and len(which := cells.crowded(bins))
    }:
        ranges = {at: (cells.low[x], cells.high[x]) for at, (cells, x) in crowded.items()}
        finer = raw.fold(partial(_spreads_within, ranges, apart), _add_spreads)
        for (at, (cells, which)), each in zip(crowded.items(), finer, strict=True):
            assert isinstance(each, Histogram)
            spreads[at] = cells.refined(which, each)
    return spreads


def _spreads_within(
    ranges: dict[int, tuple[Array, Array]], apart: _Special, part: UnbinnedChunk
) -> list[ValueDistribution]:
    spreads = []
    for at, (low, high) in ranges.items():
        column = part.columns[at]
        values = rounded_down(column.values)
        outside = np.searchsorted(low, values, "right") == np.searchsorted(high, values)
        gaps = outside if column.missing_mask is None else outside | column.missing_mask
        spreads.append(_spread(replace(column, missing_mask=gaps), apart[at], part.rows.totals))
    return spreads


def is_free_text(spread: ValueDistribution) -> bool:
    """Text of many values, where a new row would often have one that was never seen.

    That chance is the share of the rows whose value occurs once (Good 1953).
    """
    if isinstance(spread, Histogram) or len(spread) < _MIN_PHRASES:
        return False
    return sum(n == 1 for n in spread.values()) > _UNSEEN_SHARE * spread.total()


def has_many_levels(spread: ValueDistribution) -> bool:
    """Whether it is text with too many values for anyone to correct their spellings by hand."""
    return not isinstance(spread, Histogram) and len(spread) >= _MIN_PHRASES


def is_identifier(node: Node, spread: ValueDistribution) -> bool:
    """Text that seldom repeats; or numbers that never do, and count the rows or are so named."""
    if not isinstance(spread, Histogram):
        most = min(spread.total() / 2, MAX_LEVELS)
        return len(spread) >= _MIN_IDENTIFIERS and len(spread) > most
    n = spread.n.sum()
    if n < _MIN_IDENTIFIERS or (spread.low[:8] % 1).any() or (spread.low % 1).any():
        return False
    never_repeats = (spread.n <= spread.high - spread.low + 1).all()
    counts_rows = never_repeats and spread.high[-1] - spread.low[0] + 1 == n
    named = isinstance(node, Name) and _IDENTIFIER.search(node.name)
    return bool(counts_rows or (named and len(spread.n) >= _MIN_IDENTIFIERS))
