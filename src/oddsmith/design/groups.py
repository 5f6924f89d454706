"""Rows rearranged so that no group, such as a cluster, is split between parts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oddsmith.core.batch import Array, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream, stream_of
from oddsmith.design.model_frame import Rows, concatenate_rows
from oddsmith.formula.levels import as_levels, factorize

MAX_GROUPED_CELLS = 400_000_000  # Rows x columns that are held in memory: about 3 GB, twice.
_ROWS_IN_PART = 32_768


@dataclass(frozen=True)
class Groups:
    """Whole groups, one after another. `np.add.reduceat(x, starts)` sums within each."""

    rows: Rows
    starts: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts, append=len(self.rows))

    def varies(self, values: Array) -> Mask:
        """Whether each group has more than one of the rows' `values`."""
        differs = values != values[self.starts].repeat(self.sizes)
        return np.asarray(np.logical_or.reduceat(differs, self.starts))

    def names(self, key: str) -> list[str]:
        levels = as_levels(self.rows.special[key].take(self.starts))
        return [levels.labels[code] for code in levels.values.tolist()]


def grouped(rows: Stream[Rows], key: str, rows_in_part: int = _ROWS_IN_PART) -> Stream[Groups]:
    """The rows by the special column `key`, in their own order within each group.

    They are brought into memory, since a group's rows may lie anywhere in the data.
    """
    parts, cells = [], 0
    for part in rows:
        parts.append(part)
        cells += len(part) * (len(part.values) + len(part.special) + 1)
        if cells > MAX_GROUPED_CELLS:
            raise OddsmithError(
                f"This model holds its rows in memory, sorted into groups, and the limit is "
                f"{MAX_GROUPED_CELLS:,} values. Fit a sample of the groups, or fewer columns."
            )
    whole = concatenate_rows(parts)
    _, codes = factorize(whole.special[key].values)
    if (codes[1:] < codes[:-1]).any():
        order = np.argsort(codes, kind="stable")
        whole, codes = whole.take(order), codes[order]
    edges = np.append(np.flatnonzero(np.diff(codes, prepend=-1)), len(codes))

    def part_of(span: tuple[int, int]) -> Groups:
        first, stop = span
        cut = slice(edges[first], edges[stop])
        return Groups(whole.take(cut), edges[first:stop] - edges[first])

    cuts = np.searchsorted(edges, np.arange(0, len(codes), rows_in_part))
    spans = list(pairwise(np.union1d(cuts, [len(edges) - 1]).tolist()))
    return stream_of(spans or [(0, 0)], part_of)
