"""Where each searched column's values lie, and whether it looks like an identifier or free text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.batch import Array, Column, Kind
from oddsmith.design.rows import Rows
from oddsmith.design.survey import MAX_LEVELS
from oddsmith.formula.evaluate import union_masks
from oddsmith.formula.tree import Name, Node
from oddsmith.search.candidates.candidate import int_if_whole
from oddsmith.search.candidates.cells import Histogram, build_histogram
from oddsmith.search.candidates.rounding import rounded_down
from oddsmith.sources.stream import Stream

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
