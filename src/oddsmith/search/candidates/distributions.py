"""Each searched column's distribution, and whether it looks like an identifier or free text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Column, Kind
from oddsmith.core.stream import Stream
from oddsmith.design.learning.column_stats import MAX_LEVELS
from oddsmith.design.model_frame import Rows
from oddsmith.formula.evaluate import union_masks
from oddsmith.formula.tree import Name, Node
from oddsmith.search.candidates.candidate import int_if_whole
from oddsmith.search.candidates.fine_bins import Histogram, build_histogram
from oddsmith.search.candidates.rounding import rounded_down

_MIN_IDENTIFIERS = 15
_MIN_FREE_TEXT_LEVELS, _UNSEEN_SHARE = 30, 0.1
_IDENTIFIER = re.compile(r"(?i:(^|[ _.])id|^(row_?names?|index|unnamed: 0))$|[a-z]I[Dd]$")

ValueDistribution = Histogram | Counter[str]  # Of a number; or the observations at each level.
_Special = Sequence[tuple[float, ...]]


@dataclass(frozen=True)
class UnbinnedChunk:
    rows: Rows
    columns: tuple[Column, ...]


def value_distributions(
    raw: Stream[UnbinnedChunk], special_values: _Special, bins: int
) -> list[ValueDistribution]:
    """Without the special values `special_values`, and fine enough to be cut into `bins`."""
    return _refined(
        raw,
        raw.fold(partial(_distributions, special_values), _add_distributions),
        special_values,
        bins,
    )


def _distributions(special_values: _Special, part: UnbinnedChunk) -> list[ValueDistribution]:
    return [
        _distribution(*each, part.rows.totals)
        for each in zip(part.columns, special_values, strict=True)
    ]


def _distribution(
    column: Column, special: tuple[float, ...], totals: Array | None
) -> ValueDistribution:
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


def _add_distributions(
    first: list[ValueDistribution], second: list[ValueDistribution]
) -> list[ValueDistribution]:
    for at, (one, other) in enumerate(zip(first, second, strict=True)):
        if isinstance(one, Histogram) and isinstance(other, Histogram):
            first[at] = one + other
        elif isinstance(one, Counter) and isinstance(other, Counter) and len(one) <= MAX_LEVELS:
            one.update(other)
    return first


def _refined(
    raw: Stream[UnbinnedChunk],
    distributions: list[ValueDistribution],
    special_values: _Special,
    bins: int,
) -> list[ValueDistribution]:
    """Look again, more finely, wherever many different values fell into one cell. That is rare."""
    while crowded := {
        at: (cells, which)
        for at, cells in enumerate(distributions)
        if isinstance(cells, Histogram) and len(which := cells.crowded(bins))
    }:
        ranges = {at: (cells.low[x], cells.high[x]) for at, (cells, x) in crowded.items()}
        finer = raw.fold(partial(_distributions_within, ranges, special_values), _add_distributions)
        for (at, (cells, which)), each in zip(crowded.items(), finer, strict=True):
            assert isinstance(each, Histogram)
            distributions[at] = cells.refined(which, each)
    return distributions


def _distributions_within(
    ranges: dict[int, tuple[Array, Array]], special_values: _Special, part: UnbinnedChunk
) -> list[ValueDistribution]:
    distributions = []
    for at, (low, high) in ranges.items():
        column = part.columns[at]
        values = rounded_down(column.values)
        outside = np.searchsorted(low, values, "right") == np.searchsorted(high, values)
        excluded = outside if column.missing_mask is None else outside | column.missing_mask
        distributions.append(
            _distribution(
                replace(column, missing_mask=excluded), special_values[at], part.rows.totals
            )
        )
    return distributions


def is_free_text(distribution: ValueDistribution) -> bool:
    """Text of many values, where a new row would often have one that was never seen.

    That probability is the share of the rows whose value occurs once (Good 1953).
    """
    if isinstance(distribution, Histogram) or len(distribution) < _MIN_FREE_TEXT_LEVELS:
        return False
    return sum(n == 1 for n in distribution.values()) > _UNSEEN_SHARE * distribution.total()


def has_many_levels(distribution: ValueDistribution) -> bool:
    """Whether it is text with too many values for anyone to correct their spellings by hand."""
    return not isinstance(distribution, Histogram) and len(distribution) >= _MIN_FREE_TEXT_LEVELS


def is_identifier(node: Node, distribution: ValueDistribution) -> bool:
    """Text that seldom repeats; or numbers that never do, and count the rows or are so named."""
    if not isinstance(distribution, Histogram):
        most = min(distribution.total() / 2, MAX_LEVELS)
        return len(distribution) >= _MIN_IDENTIFIERS and len(distribution) > most
    n = distribution.n.sum()
    if n < _MIN_IDENTIFIERS or (distribution.low[:8] % 1).any() or (distribution.low % 1).any():
        return False
    never_repeats = (distribution.n <= distribution.high - distribution.low + 1).all()
    counts_rows = never_repeats and distribution.high[-1] - distribution.low[0] + 1 == n
    named = isinstance(node, Name) and _IDENTIFIER.search(node.name)
    return bool(counts_rows or (named and len(distribution.n) >= _MIN_IDENTIFIERS))
