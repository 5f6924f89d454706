"""A smooth model of all the columns, and the likelihood of any conditions as a quadratic near it.

A few conditions that are fitted partly to this model's risks, in place of the bare outcomes, do
better on new rows: they follow less of the noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix import Coded
from oddsmith.families.binary.likelihood import event_probabilities, sigmoid
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import OptimizeResult
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData
from oddsmith.search.points_regression import lookup_blocks, prior_basis, ridge_fit, sum_lookups
from oddsmith.search.risk_score.best_subset import SubsetProblem
from oddsmith.search.risk_score.candidate_items import CoarseBins, ConditionPool

_OUTCOME_SHARE = 0.3  # The share of each row's own outcome, beside this model's risk for it.
_MIN_SHARE = 0.004  # Of the deviance that the best condition saves alone.
_CURVES = 8
_UPDATES = 10
_LONG_WORK = 1e8  # Rows x columns^2.
_LEVEL_SPREAD = 0.35  # Of the log odds of a level, or of a gap.
_SHORTFALL = 0.85  # A few conditions spread the log odds about this much of the whole model's way.
RIDGE = 0.2  # On each condition's log odds ratio, so that it stays finite under separation.


@dataclass(frozen=True)
class AdditiveModel:
    intercept: float
    effects: Mapping[int, Floats]  # By candidate, then by code.
    overall: float
    weight_scale: float

    def log_odds(self, part: BinnedChunk) -> Floats:
        return self.intercept + sum_lookups(self.effects, part)

    def events(self, part: BinnedChunk) -> tuple[Floats, Floats]:
        """Each row's weight for the event and against it: partly its outcome, partly its risk."""
        yes, no = part.rows.weighted_outcomes(self.weight_scale)
        mixed = _OUTCOME_SHARE * yes + (1 - _OUTCOME_SHARE) * (yes + no) * sigmoid(
            self.log_odds(part)
        )
        return mixed, yes + no - mixed


def fit_additive_model(
    found: BinnedData, columns: Sequence[CoarseBins]
) -> tuple[AdditiveModel, list[Floats]]:
    """The model, and each column's effects by cell."""
    families = [_basis_groups(each) for each in columns]
    stacked = [np.vstack(each) for each in families]
    tables = {
        x.candidate_index: each[:, x.bin_of_code] for x, each in zip(columns, stacked, strict=True)
    }
    edges = list(accumulate(map(len, stacked), initial=1))
    overall, blocks = found.log_odds, lookup_blocks(found, tables)
    ridge = np.append(0, np.ones(edges[-1] - 1))
    if (sample := found.pilot_sample) is None:
        peak = ridge_fit(blocks, ridge, overall, 0.05)
    else:
        near = ridge_fit(lookup_blocks(found, tables, sample), ridge, overall, 1)
        peak = ridge_fit(blocks, ridge, near.coefficients[0], 1)
    sizes = [len(family) for each in families for family in each]
    fitted = _empirical_bayes_fit(peak, np.repeat(np.arange(len(sizes)), sizes))
    by_cell = [fitted[slice(*at)] @ each for at, each in zip(pairwise(edges), stacked, strict=True)]
    effects = {
        x.candidate_index: each[x.bin_of_code] for x, each in zip(columns, by_cell, strict=True)
    }
    return AdditiveModel(fitted[0], effects, overall, found.prepared.design.weight_scale), by_cell


def _basis_groups(cells: CoarseBins) -> list[Floats]:
    """A column's shapes over its cells, in families whose coefficients share a spread."""
    own = _LEVEL_SPREAD * np.eye(len(cells.n))[cells.n > 0]
    if cells.candidate.levels or len(cells.n) <= 3:
        return [own]
    yes = np.bincount(cells.bin_of_code, cells.candidate.yes)[:-1].astype(np.float64)
    ranges = [np.pad(x, [(0, 0), (0, 1)]) for x in prior_basis(yes, cells.n[:-1] - yes, _CURVES)]
    return [*ranges, own[-1:]] if cells.n[-1] else ranges


def _empirical_bayes_fit(peak: OptimizeResult, families: Array) -> Floats:
    """The fit when each family's variance is learned too, by MacKay's updates on its quadratic.

    So a column of noise fades, and a strong one is shrunk less.
    """
    ridge, penalised = np.append(0, np.ones(len(families))), invert(peak.inverse_information)[0]
    curvature, linear = penalised - np.diag(ridge), penalised @ peak.coefficients[0]
    for _ in range(_UPDATES):
        inverse = np.linalg.inv(curvature + np.diag(ridge))
        fitted: Floats = inverse @ linear
        learned = np.bincount(families, (1 - ridge * inverse.diagonal())[1:])
        squares = np.bincount(families, fitted[1:] ** 2)
        ridge[1:] = ((learned + 1e-2) / (squares + 1e-5))[families]
    return fitted


def quadratic_approximation(
    found: BinnedData, smooth: AdditiveModel, offers: Sequence[ConditionPool]
) -> SubsetProblem:
    """For all the offers' conditions in order, with the intercept at its best, from one pass."""
    columns = [each.bins for each in offers]
    brief = found.prepared.n_rows * len(columns) ** 2 < _LONG_WORK
    pairs, sums = found.parts.fold(partial(_sums_by_cell, smooth, columns, brief), add_elementwise)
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
    linear = by_condition(sums) - means * sums[0]
    # With many rows, a condition must matter as well as be real.
    unit = max(1.0, _MIN_SHARE * np.max(linear**2 / curvature.diagonal()))
    return SubsetProblem(curvature, linear, unit * (1 + np.concatenate([x.costs for x in offers])))


def _sums_by_cell(
    smooth: AdditiveModel, columns: Sequence[CoarseBins], brief: bool, part: BinnedChunk
) -> tuple[Floats, Floats]:
    yes, no = smooth.events(part)
    coded = tuple(
        Coded(x.bin_of_code.take(part.codes[x.candidate_index]), len(x.n), brief=brief)
        for x in columns
    )
    order: Array = np.arange(1 + sum(each.size for each in coded))
    block = BinomialBlock(np.ones((1, len(yes))), yes, no, coded=coded, order=order)
    near = smooth.overall + _SHORTFALL * (smooth.log_odds(part) - smooth.overall)
    p, q = event_probabilities(near)
    weights = block.totals * p * q
    working = weights * near + yes * q - no * p
    return block.gram(weights[np.newaxis])[0], block.rmatvec(working[np.newaxis])[0]
