"""Chained equations that are compatible with the substantive model (Bartlett and others 2015).

A missing x is drawn in proportion to f(y | x, z) f(x | z). The first factor is the user's own
model, so its conditions, splines and interactions are not biased towards no effect; any auxiliary
columns are added to it. The second is a regression on the other predictors z.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, log

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.matrix_builder import DesignMatrixBuilder, recode_rows
from oddsmith.design.model_frame import encode_rows
from oddsmith.design.plan import Plan
from oddsmith.families.registry import family_of
from oddsmith.formula.evaluate import Evaluator
from oddsmith.impute.posterior import Posterior, level_probabilities, standardiser
from oddsmith.impute.proposals import CategoryProposal, NumberProposal
from oddsmith.impute.variables import IncompleteData, Variable

_MIN_CYCLES, _MAX_CYCLES = 10, 50
_FORGOTTEN = 0.002  # The share of the starting values' influence that may be left at the end.
_CANDIDATE_CELLS = 200_000  # Of the design matrix of candidates, so that it stays in cache.
_MIN_LIKELIHOOD = 1e-100

Codes = dict[str, Array]  # By variable.


@dataclass(frozen=True)
class Imputation:
    """The codes for each incomplete variable's gaps; and a summary of them after each cycle."""

    codes: Codes
    trace: Floats  # (cycles, incomplete variables)


def random_fill(data: IncompleteData, rng: np.random.Generator) -> Codes:
    """Observed values, drawn at random for the gaps."""
    return {x.name: rng.choice(x.codes[x.codes >= 0], len(x.gaps)) for x in data.incomplete}


def traced_values(variable: Variable) -> Floats:
    """By code, what a trace averages: a number itself, or whether a level is the commonest."""
    if variable.family is None:
        return variable.distinct.floats()
    return np.asarray(np.arange(len(variable.counts)) == variable.counts.argmax(), np.float64)


class ChainedEquations:
    """What all the imputations share. `design` was learned from the data under `fill`."""

    def __init__(self, data: IncompleteData, design: Design, fill: Codes) -> None:
        self._data, self._design, self._family = data, design, family_of(design)
        self._builder = DesignMatrixBuilder(design)
        self._variables = {each.name: each for each in data.variables}
        batch = data.completed(fill).batch().take(data.used)
        self.rows = recode_rows(design, encode_rows(design.plan, batch))
        self._outcome = self.rows.response.astype(np.intp)
        weights = self.rows.case_weights()
        # Kish's effective sample size, so that the posteriors are as wide as the weights make them.
        self._weights = weights * (weights.sum() / np.dot(weights, weights))
        columns = self._outcome_columns(self._with(fill), 1)
        self._standardiser = standardiser(columns)
        self._numbers = {x.name: NumberProposal(x) for x in data.incomplete if x.family is None}
        groups = cluster_keys(self.rows.special)[1] if design.plan.special.cluster else None
        self._cluster_means = {x.name: _cluster_means(x, groups) for x in data.incomplete}

    def cycles_needed(self) -> int:
        """A cycle keeps about the missing share of a column, in an outcome level, of the last."""
        totals = np.bincount(self._outcome) + 1
        worst = max(
            (np.bincount(self._outcome[each.gaps], minlength=len(totals)) / totals).max()
            for each in self._data.incomplete
        )
        return min(max(ceil(log(_FORGOTTEN) / log(worst)), _MIN_CYCLES), _MAX_CYCLES)

    def run(
        self, cycles: int, rng: np.random.Generator, held_out: Mask | None = None
    ) -> Imputation:
        """One imputation. The outcomes of the rows `held_out` play no part in it."""
        incomplete, codes = self._data.incomplete, self._with(random_fill(self._data, rng))
        known = np.ones(len(self.rows), bool) if held_out is None else ~held_out
        rows = self.rows.with_special("weights", self._weights * known)
        blocks = {x.name: x.encoding.take(codes[x.name], axis=1) for x in self._data.variables}
        posterior = Posterior(self._family, len(self._standardiser))
        proposals: dict[str, NumberProposal | CategoryProposal] = dict(self._numbers)
        trace = np.empty((cycles, len(incomplete)))
        for cycle in range(cycles):
            matrix = self._outcome_matrix(codes, slice(None), 1)
            parameters = posterior.draw(self._family.block(matrix, rows, 1.0), rng)
            for at, variable in enumerate(incomplete):
                name, gaps = variable.name, variable.gaps
                others = [block for other, block in blocks.items() if other != name]
                predictors = np.vstack([np.ones(len(rows)), *others, self._cluster_means[name]])
                if name not in proposals:
                    proposals[name] = CategoryProposal(variable, len(predictors))
                # The first cycle learns nothing from the random starting values.
                weights = self._weights if cycle else self._weights * (variable.codes >= 0)
                candidates, priors = proposals[name](predictors, codes[name], weights, rng)
                likelihoods = self._likelihoods(parameters, codes, variable, candidates)
                chances = (priors * np.where(known[gaps], likelihoods, 1)).cumsum(axis=0)
                chosen = (chances < rng.random(len(gaps)) * chances[-1]).sum(axis=0)
                codes[name][gaps] = drawn = candidates[chosen, np.arange(len(gaps))]
                blocks[name][:, gaps] = variable.encoding.take(drawn, axis=1)
                trace[cycle, at] = traced_values(variable).take(drawn).mean()
        return Imputation(
            {x.name: codes[x.name][x.gaps].astype(np.int32) for x in incomplete}, trace
        )

    def _with(self, imputed: Codes) -> Codes:
        codes = {each.name: each.codes for each in self._data.variables}
        for name, drawn in imputed.items():
            codes[name] = codes[name].copy()
            codes[name][self._variables[name].gaps] = drawn
        return codes

    def _likelihoods(
        self, parameters: Floats, codes: Codes, variable: Variable, candidates: Array
    ) -> Floats:
        """The probability of each row's outcome under each of its candidates."""
        count, found = len(candidates), np.empty(candidates.shape)
        step = max(_CANDIDATE_CELLS // (count * len(self._standardiser)), 64)
        for start in range(0, len(variable.gaps), step):
            part = slice(start, start + step)
            at = variable.gaps[part]
            own = {name: each.take(at) for name, each in codes.items()}
            matrix = self._outcome_matrix(own | {variable.name: candidates[:, part]}, at, count)
            p = level_probabilities(self._family, parameters, matrix).reshape(-1, count, len(at))
            found[:, part] = p[self._outcome[at], :, np.arange(len(at))].T
        return np.maximum(found, _MIN_LIKELIHOOD)

    def _outcome_matrix(self, codes: Codes, at: Array | slice, repeats: int) -> DesignMatrix:
        offset = None if self.rows.offset is None else np.tile(self.rows.offset[at], repeats)
        columns = self._outcome_columns(codes, repeats)
        return DesignMatrix(self._standardiser @ columns, offset=offset)

    def _outcome_columns(self, codes: Mapping[str, Array], repeats: int) -> Floats:
        """An intercept, the model's columns and the auxiliary ones, for `repeats` of the rows.

        A variable's codes are the same in each repeat, unless they have a row for each.
        """
        size, columns, auxiliary = repeats * next(iter(codes.values())).shape[-1], {}, []
        for name, variable in self._variables.items():
            if variable.auxiliary:
                auxiliary.append(variable.encoding.take(_repeated(codes[name], repeats), axis=1))
            else:
                distinct = variable.distinct
                if distinct.missing_mask is None:
                    values = _repeated(distinct.values.take(codes[name]), repeats)
                    columns[name] = Column(distinct.kind, values, labels=distinct.labels)
                else:
                    columns[name] = distinct.take(_repeated(codes[name], repeats))
        factors = _factor_values(self._design, Batch(columns, size, None))
        dense = self._builder.matrix(factors, size).to_dense().T
        intercept = [] if self._design.intercept else [np.ones(size)]
        return np.vstack([*intercept, dense, *auxiliary]) if intercept or auxiliary else dense


def _repeated(values: Array, repeats: int) -> Array:
    """End to end. Values with two axes already have a row for each repeat."""
    once = values.ndim == 2 or repeats == 1
    return (values if once else values[np.newaxis].repeat(repeats, axis=0)).ravel()


def _factor_values(design: Design, batch: Batch) -> list[Array]:
    columns = evaluate_imputed(design.plan, batch)
    return [
        factor.level_indices(x.labels).take(x.values) if x.kind is Kind.TEXT else x.values
        for factor, x in zip(design.factors, columns, strict=True)
    ]


def evaluate_imputed(plan: Plan, batch: Batch) -> list[Column]:
    """Each factor. One of several columns, such as log(a - b), may fail on imputed values."""
    evaluator = Evaluator(batch)
    try:
        return [evaluator.value(node) for node in plan.terms.factors]
    except OddsmithError as error:
        raise OddsmithError(
            "A term is undefined for some imputed values. Compute it as a column of the data, so "
            f"that it is imputed itself. With imputed values, {error}"
        ) from None


def _cluster_means(variable: Variable, groups: Array | None) -> Floats:
    """As predictors: the mean of the variable's other observed values in the row's cluster."""
    if groups is None:
        return np.empty((0, len(variable.codes)))
    observed = variable.codes >= 0
    own = np.vstack([observed, variable.encoding.take(variable.codes, axis=1) * observed])
    others = np.array([np.bincount(groups, each)[groups] for each in own]) - own
    return np.asarray(others[1:] / np.maximum(others[0], 1))
