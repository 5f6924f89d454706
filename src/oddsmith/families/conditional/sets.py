"""Matched sets as blocks of the design matrix. Shapes: n rows, k columns, S sets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream
from oddsmith.design.groups import Groups, grouped
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData

_CELLS_IN_PART, _MIN_ROWS_IN_PART = 200_000, 1_024
_ROUNDING = 1e-14  # Values of a set that differ by less than this share are the same.
_SHARED_BY_A_SET = {
    "weights": "A weight belongs to a whole set: give all its rows the same one.",
    "cluster": "Each set must lie within one cluster. If sets with the same name in different "
    "clusters are different sets, give them different names.",
}


class MatchedSets(NamedTuple):
    """Whole sets, with the number of cases and of controls in each."""

    groups: Groups
    cases: Floats
    controls: Floats

    @property
    def informative(self) -> Mask:
        """A set of only cases, or only controls, has a conditional likelihood of 1."""
        return (self.cases > 0) & (self.controls > 0)

    def rows_of(self, chosen: Mask) -> Rows:
        rows = self.groups.rows
        return rows if chosen.all() else rows.take(np.flatnonzero(chosen.repeat(self.groups.sizes)))

    def informative_parts(self) -> list[Rows]:
        """The informative sets. Those with one case or one control, which are quick, go apart."""
        fewer = np.minimum(self.cases, self.controls)
        return [self.rows_of(chosen) for chosen in (fewer == 1, fewer > 1) if chosen.any()]


def matched_sets(prepared: PreparedData) -> Stream[MatchedSets]:
    design = prepared.design

    def counted(groups: Groups) -> MatchedSets:
        rows = groups.rows
        for option in _SHARED_BY_A_SET.keys() & rows.special.keys():
            _check_shared(groups, option, design.plan.special.given[option])
        cases = np.add.reduceat(rows.response, groups.starts, dtype=np.float64)
        sizes = groups.sizes if rows.totals is None else np.add.reduceat(rows.totals, groups.starts)
        return MatchedSets(groups, cases, sizes - cases)

    size = max(_CELLS_IN_PART // design.n_columns, _MIN_ROWS_IN_PART)
    return grouped(prepared.rows, "matched", size).map(counted)


def set_starts(rows: Rows) -> Array:
    """Where each set begins. Its rows must be adjacent."""
    keys = rows.special["matched"].values
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))


def _check_shared(groups: Groups, option: str, column: str) -> None:
    varies = groups.varies(groups.rows.special[option].values)
    if varies.any():
        raise OddsmithError(
            f"{option}={column!r} has several values in the matched set "
            f"{groups.names('matched')[varies.argmax()]!r}. {_SHARED_BY_A_SET[option]}"
        )


@dataclass(frozen=True)
class SetBlock(DesignMatrix):
    """Informative sets, one after another, with dense columns.

    Two changes leave the conditional likelihood as it is. Each row is measured from the first of
    its set, so a column that is constant within sets is exactly 0. And where cases outnumber
    controls, the two change places and the columns change sign.
    """

    cases: Floats  # (n,): the observations of each kind in a row.
    controls: Floats
    starts: Array  # (S,)
    weights: Floats  # (S,)

    @staticmethod
    def from_rows(matrix: DesignMatrix, rows: Rows, weight_scale: float) -> "SetBlock":
        starts = set_starts(rows)
        sizes = np.diff(starts, append=len(rows))
        cases = rows.response.astype(np.float64)
        controls = (1.0 if rows.totals is None else rows.totals) - cases

        columns = matrix.densified().dense
        first = columns.take(starts, axis=1)
        dense = first.repeat(sizes, axis=1)
        np.subtract(columns, dense, out=dense)
        with np.errstate(over="ignore"):
            dense[np.vecdot(dense, dense) < _ROUNDING**2 * np.vecdot(first, first)] = 0
        offset = None if rows.offset is None else rows.offset - rows.offset[starts].repeat(sizes)

        if (mostly_cases := np.add.reduceat(cases - controls, starts) > 0).any():
            swap = mostly_cases.repeat(sizes)
            cases, controls = np.where(swap, controls, cases), np.where(swap, cases, controls)
            dense *= 1 - 2.0 * swap
            offset = None if offset is None else np.where(swap, -offset, offset)
        weights = np.ones(len(starts)) if rows.weights is None else rows.weights[starts]
        return SetBlock(dense, cases, controls, starts, weights * weight_scale, offset=offset)

    @lazy
    def totals(self) -> Floats:
        return self.cases + self.controls

    @lazy
    def sizes(self) -> Array:
        """The rows of each set."""
        return np.diff(self.starts, append=len(self))

    @lazy
    def set_cases(self) -> Floats:
        return self.set_sums(self.cases)

    @lazy
    def row_weights(self) -> Floats:
        return self.to_rows(self.weights)

    @lazy
    def _common_size(self) -> int | None:
        return int(self.sizes[0]) if (self.sizes == self.sizes[0]).all() else None

    def set_sums(self, values: Array) -> Array:
        """The sum within each set, along the last axis."""
        if (size := self._common_size) is None:
            return np.add.reduceat(values, self.starts, axis=-1)
        sums = np.dot(values.reshape(-1, size), np.ones(size))  # Several times as fast.
        return np.asarray(sums.reshape(*values.shape[:-1], -1))

    def set_maxima(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def to_rows(self, values: Array) -> Array:
        """Each set's value in each of its rows, along the last axis."""
        return values.repeat(self._common_size or self.sizes, axis=-1)
