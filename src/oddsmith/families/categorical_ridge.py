"""The loss of a multinomial or ordinal ridge, as the penalised solver takes it.

As in glmnet, the multinomial penalty is on all L levels' coefficients, taken about their mean, so
the reference level does not change the fit. For a column's coefficients b against the reference
that is b'(I - 11'/L) b. The solver works in t = (I - 11'/L)^(1/2) b, where it is plainly t't.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.penalised_loss import TallProblem
from oddsmith.families.categorical import CategoricalBlock, CategoricalFamily, check_size
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums, stack_sums
from oddsmith.optimize.penalties.column_scaling import ColumnScaling, find_origins, find_scaling
from oddsmith.optimize.penalties.proximal_newton import ProximalIterate


def across_equations(values: Floats, equations: int, power: float = 0.5) -> Floats:
    """(I - 11'/L)^-power times each column's values. The last axis is equation after equation."""
    split = values.reshape(*values.shape[:-1], equations, -1)
    mixed = split + ((equations + 1) ** power - 1) * split.mean(axis=-2, keepdims=True)
    return np.asarray(mixed.reshape(values.shape))


@dataclass(frozen=True)
class ParameterScaling(ColumnScaling):
    """`scales` and `penalty_factors` go by parameter, and `shifts` has a row for each equation."""

    intercepts: Floats  # (equations, parameters): what adds 1 to each linear predictor.
    power: float  # For `across_equations`.

    def to_family(self, values: Floats) -> Floats:
        return across_equations(values, len(self.intercepts), self.power)

    def to_original(self, coefficients: Floats, sample: int) -> Floats:
        parameters = self.to_family(coefficients * self.scales[sample])
        return parameters - parameters @ self.shifts.T @ self.intercepts


@dataclass(frozen=True)
class CategoricalRidge(TallProblem[CategoricalBlock]):
    """A block's case weights have a row for each sample."""

    scaling: ParameterScaling
    family: CategoricalFamily
    null: Floats  # The solver's coefficients for the model with no terms.

    def start(self) -> ProximalIterate:
        count = len(self.scaling.weights)
        coefficients = np.tile(self.null, (count, 1))
        return self.evaluate(np.arange(count), coefficients, np.ones(count, bool), None)

    def total(self, samples: Array, coefficients: Floats, refresh: Mask) -> LikelihoodSums:
        to_family = self.scaling.to_family
        wanted = to_family(coefficients)
        at = self.family.feasible(wanted)
        loglik, gradient, information, max_loss = self.blocks.fold(
            partial(_sums, self.family, samples, at, refresh), add_sums
        )
        loglik[(at != wanted).any(axis=1)] = -np.inf  # The line search then steps back.
        if information is not None:
            information = to_family(to_family(information).swapaxes(1, 2))
        return LikelihoodSums(loglik, to_family(gradient), information, max_loss)


def categorical_ridge(
    prepared: PreparedData,
    family: CategoricalFamily,
    blocks: Stream[CategoricalBlock],
    standardize: bool,
) -> CategoricalRidge:
    design, parameters = prepared.design, family.layout(prepared.design).parameters
    check_size(len(parameters))
    origins, shifts = find_origins(family.blocks(prepared).map(_weighted_columns), design.intercept)
    if design.intercept and origins.any():
        blocks = blocks.map(partial(_shifted, origins))
    by_column = find_scaling(
        blocks.map(_weighted_columns), origins, shifts, design.intercept, standardize
    )
    columns = [each.column or 0 for each in parameters]
    scaling = ParameterScaling(
        False,  # The solver's own intercept is a single first coefficient.
        by_column.origins,
        family.embed(by_column.shifts[np.newaxis]),
        by_column.scales[:, columns],
        by_column.penalty_factors[:, columns],
        by_column.weights,
        by_column.null_intercepts,
        family.embed(np.eye(1, design.n_columns)),
        power=0.0 if parameters[0].equation is None else 0.5,
    )
    null = across_equations(
        family.null_parameters(prepared), len(scaling.intercepts), -scaling.power
    )
    return CategoricalRidge(scaling, blocks, family, null)


def _weighted_columns(block: CategoricalBlock) -> BinomialBlock:
    """The columns with their weights, which is all that their scaling depends on."""
    return BinomialBlock.from_matrix(block, block.totals / 2, block.totals / 2)


def _shifted(origins: Floats, block: CategoricalBlock) -> CategoricalBlock:
    return replace(block, dense=block.dense - origins[:, np.newaxis], _cache={})


def _sums(
    family: CategoricalFamily,
    samples: Array,
    parameters: Floats,
    refresh: Mask,
    block: CategoricalBlock,
) -> LikelihoodSums:
    """Every fit's sums, with the information only of those that `refresh`."""
    return stack_sums(
        family.block_sums(vector, wanted, replace(block, case_weights=block.case_weights[sample]))
        for sample, vector, wanted in zip(samples, parameters, refresh.tolist(), strict=True)
    )
