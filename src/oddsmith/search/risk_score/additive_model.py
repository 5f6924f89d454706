"""A penalised additive model of all columns, and a quadratic log-likelihood of the conditions.

Conditions are fitted to a blend of the outcomes and this model's probabilities. They then follow
less of the noise, and predict new rows better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix import IndicatorColumns
from oddsmith.families.binary.likelihood import event_probabilities, sigmoid
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import OptimizeResult
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData
from oddsmith.search.points_regression import lookup_blocks, ridge_fit, sum_lookups
from oddsmith.search.risk_score.best_subset import SubsetProblem
from oddsmith.search.risk_score.candidate_items import CoarseBins, ConditionPool
from oddsmith.search.smoothing import prior_basis

_OUTCOME_SHARE = 0.3  # The share of each row's own outcome, beside this model's risk for it.
_MIN_DEVIANCE_SHARE = 0.004  # Of the deviance that the best condition saves alone.
_MAX_CURVES = 8
_MACKAY_UPDATES = 10
_SPARSE_PRODUCT_WORK = 1e8  # Rows x columns^2.
_LEVEL_PRIOR_SD = 0.35  # Of the log odds of a level, or of missing values.
_ATTENUATION = 0.85  # The spread of a few conditions' linear predictor, relative to this model's.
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
    groups = [_basis_groups(each) for each in columns]
    stacked = [np.vstack(each) for each in groups]
    tables = {
        x.candidate_index: each[:, x.bin_of_code] for x, each in zip(columns, stacked, strict=True)
    }
    edges = list(accumulate(map(len, stacked), initial=1))
    overall, blocks = found.log_odds, lookup_blocks(found, tables)
    ridge = np.append(0, np.ones(edges[-1] - 1))
    if (sample := found.pilot_sample) is None:
        optimum = ridge_fit(blocks, ridge, overall, 0.05)
    else:
        near = ridge_fit(lookup_blocks(found, tables, sample), ridge, overall, 1)
        optimum = ridge_fit(blocks, ridge, near.coefficients[0], 1)
    sizes = [len(group) for each in groups for group in each]
    fitted = _empirical_bayes_fit(optimum, np.repeat(np.arange(len(sizes)), sizes))
    by_cell = [fitted[slice(*at)] @ each for at, each in zip(pairwise(edges), stacked, strict=True)]
    effects = {
        x.candidate_index: each[x.bin_of_code] for x, each in zip(columns, by_cell, strict=True)
    }
    return AdditiveModel(fitted[0], effects, overall, found.prepared.design.weight_scale), by_cell


def _basis_groups(cells: CoarseBins) -> list[Floats]:
    """A column's basis functions over its bins, in groups that share a prior variance."""
    own = _LEVEL_PRIOR_SD * np.eye(len(cells.n))[cells.n > 0]
    if cells.candidate.levels or len(cells.n) <= 3:
        return [own]
    yes = np.bincount(cells.bin_of_code, cells.candidate.yes)[:-1].astype(np.float64)
    ranges = [
        np.pad(x, [(0, 0), (0, 1)]) for x in prior_basis(yes, cells.n[:-1] - yes, _MAX_CURVES)
    ]
    return [*ranges, own[-1:]] if cells.n[-1] else ranges


def _empirical_bayes_fit(optimum: OptimizeResult, groups: Array) -> Floats:
    """The coefficients when each group's prior variance is estimated, by MacKay's (1992) updates.

    A column of noise is shrunk towards 0, and a strong one is shrunk less.
    """
    ridge, penalised = np.append(0, np.ones(len(groups))), invert(optimum.inverse_information)[0]
    information, linear = penalised - np.diag(ridge), penalised @ optimum.coefficients[0]
    for _ in range(_MACKAY_UPDATES):
        inverse = np.linalg.inv(information + np.diag(ridge))
        fitted: Floats = inverse @ linear
        effective_df = np.bincount(groups, (1 - ridge * inverse.diagonal())[1:])
        squares = np.bincount(groups, fitted[1:] ** 2)
        ridge[1:] = ((effective_df + 1e-2) / (squares + 1e-5))[groups]
    return fitted


def quadratic_approximation(
    found: BinnedData, additive: AdditiveModel, pools: Sequence[ConditionPool]
) -> SubsetProblem:
    """The weighted least-squares problem in all the conditions, with the intercept profiled out."""
    columns = [each.bins for each in pools]
    brief = found.prepared.n_rows * len(columns) ** 2 < _SPARSE_PRODUCT_WORK
    pairs, sums = found.parts.fold(
        partial(_sums_by_cell, additive, columns, brief), add_elementwise
    )
    edges = accumulate((len(each.n) for each in columns), initial=1)
    spans = [slice(*at) for at in pairwise(edges)]
    holds = [each.holds.astype(np.float64) for each in pools]

    def by_condition(by_cell: Floats) -> Floats:
        return np.concatenate([x @ by_cell[at] for x, at in zip(holds, spans, strict=True)])

    half = by_condition(pairs)
    means = half[:, 0] / pairs[0, 0]
    half -= np.outer(means, pairs[0])
    information = by_condition(half.T)
    information[np.diag_indices_from(information)] += RIDGE
    # A ridge that multiplies a sparse condition's log odds ratio by its shrinkage factor.
    information[np.diag_indices_from(information)] /= np.concatenate([x.shrinkage for x in pools])
    linear = by_condition(sums) - means * sums[0]
    # With many rows, a condition must matter as well as be real.
    unit = max(1.0, _MIN_DEVIANCE_SHARE * np.max(linear**2 / information.diagonal()))
    return SubsetProblem(information, linear, unit * (1 + np.concatenate([x.costs for x in pools])))


def _sums_by_cell(
    additive: AdditiveModel, columns: Sequence[CoarseBins], brief: bool, part: BinnedChunk
) -> tuple[Floats, Floats]:
    yes, no = additive.events(part)
    coded = tuple(
        IndicatorColumns(x.bin_of_code.take(part.codes[x.candidate_index]), len(x.n), brief=brief)
        for x in columns
    )
    order: Array = np.arange(1 + sum(each.size for each in coded))
    block = BinomialBlock(np.ones((1, len(yes))), yes, no, coded=coded, order=order)
    near = additive.overall + _ATTENUATION * (additive.log_odds(part) - additive.overall)
    p, q = event_probabilities(near)
    weights = block.totals * p * q
    working = weights * near + yes * q - no * p
    return block.gram(weights[np.newaxis])[0], block.rmatvec(working[np.newaxis])[0]
