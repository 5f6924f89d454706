"""Centring and scaling of the columns for a penalised fit, separately for each sample."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.design.block import BinomialBlock

_PROBES = 33  # Rows from which the columns' quartiles are estimated.
_FAR_FROM_ZERO = 3  # In interquartile ranges: a column whose median is further out is shifted.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class ColumnScaling:
    """The solver's column is (x - origin) * scale. A constant column gets a scale of 0."""

    intercept: bool
    origins: Floats  # Of the stored dense columns; all 0 with no intercept.
    shifts: Floats  # (k,): the same, in the order of the coefficients.
    scales: Floats  # (s, k)
    penalty_factors: Floats  # (s, k): the penalty is on these times the solver's coefficients.
    weights: Floats  # (s,)
    null_intercepts: Floats  # (s,): about the intercept where every other coefficient is 0.

    def to_original(self, coefficients: Floats, sample: int) -> Floats:
        """The solver's coefficients, in the last axis, as those of X."""
        original: Floats = coefficients * self.scales[sample] + 0.0  # Adding 0 turns -0 into 0.
        original[..., 0] -= original @ self.shifts
        return original


def find_origins(blocks: Stream[BinomialBlock], intercept: bool) -> tuple[Floats, Floats]:
    """The median of each column that lies far from 0, in storage and in coefficient order.

    It is a value that occurs, unlike a mean, so a constant column becomes exactly 0.
    """
    probe = blocks.fold(_probe, lambda first, second: first if len(first) else second)
    low, origins, high = np.sort(probe.dense)[:, np.arange(1, 4) * len(probe) // 4].T
    origins = np.where(np.abs(origins) > _FAR_FROM_ZERO * (high - low), origins, 0.0)
    origins[:intercept] = 0
    if probe.order is None:
        return origins, origins
    return origins, np.append(origins, 0.0)[np.minimum(probe.order, len(origins))]


def shift_columns(origins: Floats, block: BinomialBlock) -> BinomialBlock:
    if not origins.any():
        return block
    dense = block.dense - origins[:, np.newaxis]
    return BinomialBlock(
        dense, block.yes, block.no, offset=block.offset, coded=block.coded, order=block.order
    )


def find_scaling(
    blocks: Stream[BinomialBlock],
    origins: Floats,
    shifts: Floats,
    intercept: bool,
    standardize: bool,
) -> ColumnScaling:
    """`blocks` have a response for each sample, and are already shifted if `intercept`."""
    weights, events, offsets, sums, squares = blocks.fold(
        partial(_moments, 0 * origins if intercept else origins), add_elementwise
    )
    means, squares = sums / weights[:, np.newaxis], squares / weights[:, np.newaxis]
    scales, factors = column_scales(means, squares, shifts, intercept, standardize)
    if not intercept:
        origins, shifts = 0 * origins, 0 * shifts
    null = np.log(events / (weights - events)) - offsets / weights
    return ColumnScaling(intercept, origins, shifts, scales, factors, weights, null)


def column_scales(
    means: Floats, squares: Floats, shifts: Floats, intercept: bool, standardize: bool
) -> tuple[Floats, Floats]:
    """The scales and penalty factors, from the shifted columns' means and mean squares."""
    if not np.isfinite(squares).all():
        raise OddsmithError("A term's values are too large to square. Rescale its columns.")
    variances = squares - means**2
    varies = variances > _ROUNDING * squares + (_ROUNDING * shifts) ** 2
    if not intercept:
        squares = np.maximum(variances, 0) + (means + shifts) ** 2
    used = varies if intercept or standardize else squares > 0
    used[:, :intercept] = True
    scales = used / np.sqrt(np.where(used, squares, 1))
    factors = np.where(used, scales * (np.sqrt(np.abs(variances)) if standardize else 1), 1)
    factors[:, :intercept] = 0
    return scales, factors


def _probe(block: BinomialBlock) -> BinomialBlock:
    return block.take(np.arange(0, len(block), len(block) // _PROBES + 1))


def _moments(origins: Floats, block: BinomialBlock) -> tuple[Floats, ...]:
    block = shift_columns(origins, block)
    totals = block.totals
    with np.errstate(over="ignore", invalid="ignore"):
        coded = tuple(
            part if part.scale is None else replace(part, scale=part.scale**2)
            for part in block.coded
        )
        squared = BinomialBlock(
            np.square(block.dense), block.yes, block.no, coded=coded, order=block.order
        )
        return (
            totals.sum(axis=1),
            block.yes.sum(axis=1),
            np.zeros(len(totals)) if block.offset is None else totals @ block.offset,
            block.rmatvec(totals),
            squared.rmatvec(totals),
        )
