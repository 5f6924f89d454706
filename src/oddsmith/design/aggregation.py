"""Reduction of equal rows to counts, since conditions and categories make few patterns."""

from collections.abc import Sequence
from math import prod

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.design.model_frame import Rows

_MAX_KEYS = 2**62
_BITS = 7  # Many conditions are first packed into bytes, this many to each.
ALWAYS_AGGREGATE_ROWS = 4096  # So few patterns are worth counting, however few rows share them.


def sums_by_pattern(
    codes: Sequence[Array], sizes: Sequence[int], rows: int, amounts: Sequence[Array | None]
) -> tuple[list[Array], list[Floats]]:
    """The distinct rows of `codes`, in order, and the sum of each amount over each of them.

    Each array of codes runs from 0 to below its size. An amount of None counts the rows.
    """
    key, space = _keys(codes, sizes, rows)
    if space == prod(sizes) and space <= max(4 * rows, 1024):
        key = key.astype(np.intp)
        counts = np.bincount(key)
        present = np.flatnonzero(counts)
        patterns = list(np.unravel_index(present, sizes)) if sizes else []
        sums = [(counts if each is None else np.bincount(key, each))[present] for each in amounts]
    else:
        distinct, key = np.unique(key, return_inverse=True)
        example = np.empty(len(distinct), np.intp)
        example[key] = np.arange(rows)
        patterns = [each[example].astype(np.intp) for each in codes]
        sums = [np.bincount(key, each) for each in amounts]
    return patterns, [each.astype(np.float64) for each in sums]


def pattern_indices(
    patterns: Sequence[Array], codes: Sequence[Array], sizes: Sequence[int]
) -> Array:
    """Each row's position among `patterns`, which are in order and include all that occur."""
    both = [np.concatenate([known, each]) for known, each in zip(patterns, codes, strict=True)]
    key, space = _keys(both, sizes, len(both[0]))
    known, asked = key[: len(patterns[0])], key[len(patterns[0]) :]
    if space > len(asked):
        return np.searchsorted(known, asked)
    return np.searchsorted(known, np.arange(space)).take(asked)


def _keys(codes: Sequence[Array], sizes: Sequence[int], rows: int) -> tuple[Array, int]:
    """One integer for each row, equal where the rows are; the narrowest type is the fastest."""
    if len(sizes) > 16 and max(sizes) == 2:
        starts = range(0, len(sizes), _BITS)
        packed = [_keys(codes[at : at + _BITS], sizes[at : at + _BITS], rows) for at in starts]
        codes, sizes = [key for key, _ in packed], [space for _, space in packed]
    key: Array = np.zeros(rows, np.uint8)
    space = 1
    for values, size in zip(codes, sizes, strict=True):
        if space * size > _MAX_KEYS:
            distinct, key = np.unique(key, return_inverse=True)
            space = len(distinct)
        space *= size
        if space >= 2 ** (8 * key.itemsize):
            key = key.astype(np.uint16 if space < 2**16 else np.int64)
        key *= size
        np.add(
            key,
            values.view(np.uint8) if values.dtype == bool else values,
            out=key,
            casting="unsafe",
            dtype=key.dtype,
        )
    return key, space


def _exceeds_distinct(most: int, codes: Sequence[Array], sizes: Sequence[int], rows: int) -> bool:
    """Whether there are more than `most` distinct rows."""
    if min(prod(sizes), rows) <= most:
        return False
    key, _ = _keys(codes, sizes, rows)
    key.sort()
    return bool(np.count_nonzero(key[1:] != key[:-1]) >= most)


def aggregate_rows(rows: Rows) -> Rows:
    """The rows as counts, where they are all conditions and categories and many are equal."""
    pairs = list(zip(rows.values, rows.labels, strict=True))
    if rows.special or not all(
        labels is not None or values.dtype == bool for values, labels in pairs
    ):
        return rows
    sizes = [2 if labels is None else max(len(labels), 1) for _, labels in pairs]
    codes, response, totals = list(rows.values), rows.response, rows.totals
    most = max(len(rows) // 2, ALWAYS_AGGREGATE_ROWS)
    if totals is None and _exceeds_distinct(most, codes, sizes, len(rows)):
        return rows
    if rows.response_labels is not None:
        # A row has one level of the outcome, so a pattern gets a row for each that it has.
        sizes.append(max(len(rows.response_labels), 1))
        codes, (totals,) = sums_by_pattern([*codes, response], sizes, len(rows), [totals])
        response = codes.pop()
    else:
        if totals is None:
            # Counting is faster than summing, so the event goes into the key first.
            codes, (totals,) = sums_by_pattern([*codes, response], [*sizes, 2], len(rows), [None])
            response = totals * codes.pop()
        codes, (response, totals) = sums_by_pattern(codes, sizes, len(totals), [response, totals])
    values = (
        each.astype(bool if labels is None else np.int32)
        for each, labels in zip(codes, rows.labels, strict=True)
    )
    return Rows(
        tuple(values),
        rows.labels,
        response,
        totals,
        row_counts=rows.row_counts,
        is_aggregated=True,
        response_labels=rows.response_labels,
    )
