"""A smooth model of all the columns, and the likelihood of any conditions as a quadratic near it.

A few conditions that are fitted partly to this model's risks, in place of the bare outcomes, do
better on new rows: they follow less of the noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block, Coded
from oddsmith.search.candidates.reading import Candidates, Part
from oddsmith.search.points.lookups import added_up, looked_up, overall_log_odds, ridge_fit
from oddsmith.search.points.smoothing import curves
from oddsmith.search.risk_score.options import Cells, Offer
from oddsmith.solvers.likelihood import chances, sigmoid
from oddsmith.sources.stream import add_each

_CURVES = 8
_LEVEL_SPREAD = 0.5  # Of the log odds of a level, or of a gap.
_SHORTFALL = 0.85  # A few conditions spread the log odds about this much of the whole model's way.
RIDGE = 0.2  # On each condition's log odds ratio, so that it stays finite under separation.


@dataclass(frozen=True)
class Smooth:
    intercept: float
    effects: Mapping[int, Floats]  # By candidate, then by code.
    overall: float

    def log_odds(self, part: Part) -> Floats:
        return self.intercept + added_up(self.effects, part)

    def events(self, part: Part, weight_scale: float, trust: float) -> tuple[Floats, Floats]:
        """Each row's weight for the event and against it. `trust` is its own outcome's share."""
        yes, no = part.rows.weighted(weight_scale)
        mixed = trust * yes + (1 - trust) * (yes + no) * sigmoid(self.log_odds(part))
        return mixed, yes + no - mixed


@dataclass(frozen=True)
class Quadratic:
    """The deviance that log odds ratios b save is about 2 b'linear - b'curvature b.

    The intercept is at its best throughout. `observed` is `linear` for the bare outcomes, and
    `smoothed` for the smooth model's risks.
    """

    curvature: Floats
    observed: Floats
    smoothed: Floats


def fit_smooth(found: Candidates, columns: Sequence[Cells]) -> tuple[Smooth, list[Floats]]:
    """The model, and each column's effects by cell."""
    shapes = [_shapes(each) for each in columns]
    tables = {x.at: each[:, x.of_code] for x, each in zip(columns, shapes, strict=True)}
    edges = list(accumulate(map(len, shapes), initial=1))
    overall = overall_log_odds(found)
    fitted = ridge_fit(looked_up(found, tables), np.append(0, np.ones(edges[-1] - 1)), overall, 1)
    by_cell = [fitted[slice(*at)] @ each for at, each in zip(pairwise(edges), shapes, strict=True)]
    effects = {x.at: each[x.of_code] for x, each in zip(columns, by_cell, strict=True)}
    return Smooth(fitted[0], effects, overall), by_cell


def _shapes(cells: Cells) -> Floats:
    own = _LEVEL_SPREAD * np.eye(len(cells.n))[cells.n > 0]
    if cells.candidate.levels or len(cells.n) <= 3:
        return own
    ranges = np.pad(curves(cells.n[:-1], _CURVES), [(0, 0), (0, 1)])
    return np.vstack([ranges, own[-1]]) if cells.n[-1] else ranges


def quadratic(found: Candidates, smooth: Smooth, offers: Sequence[Offer]) -> Quadratic:
    """For all the offers' conditions, in order, from one pass over the rows."""
    columns = [each.cells for each in offers]
    scale = found.prepared.design.weight_scale
    pairs, sums = found.parts.fold(partial(_sums_by_cell, smooth, columns, scale), add_each)
    edges = accumulate((len(each.n) for each in columns), initial=1)
    spans = [slice(*at) for at in pairwise(edges)]
    holds = [each.holds.astype(np.float64) for each in offers]

    def by_condition(by_cell: Floats) -> Floats:
        return np.concatenate([x @ by_cell[at] for x, at in zip(holds, spans, strict=True)])

    half = by_condition(pairs)
    means = half[:, 0] / pairs[0, 0]
    half -= np.outer(means, pairs[0])
    curvature = by_condition(half.T)
    curvature[np.diag_indices_from(curvature)] += RIDGE
    observed, smoothed = (by_condition(each) - means * each[0] for each in sums)
    return Quadratic(curvature, observed, smoothed)


def _sums_by_cell(
    smooth: Smooth, columns: Sequence[Cells], weight_scale: float, part: Part
) -> tuple[Floats, Floats]:
    yes, no = part.rows.weighted(weight_scale)
    coded = tuple(Coded(x.of_code.take(part.codes[x.at]), len(x.n)) for x in columns)
    order: Array = np.arange(1 + sum(each.size for each in coded))
    block = Block(np.ones((1, len(yes))), yes, no, None, coded, order)
    log_odds = smooth.log_odds(part)
    near = smooth.overall + _SHORTFALL * (log_odds - smooth.overall)
    p, q = chances(near)
    weights = block.totals * p * q
    working = np.array([yes, block.totals * sigmoid(log_odds)]) + weights * near - block.totals * p
    return block.gram(weights[np.newaxis])[0], block.transposed(working)
