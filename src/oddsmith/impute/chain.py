"""Chained equations that are compatible with the substantive model (Bartlett and others 2015).

A missing x is drawn in proportion to f(y | x, z) f(x | z). The first factor is the user's own
model, so its conditions, splines and interactions are not biased towards no effect; any auxiliary
columns are added to it. The second is a regression on the other predictors z.
"""

from dataclasses import dataclass
from math import ceil, log

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.model_frame import encode_rows
from oddsmith.families.registry import family_of
from oddsmith.impute.outcome_columns import CandidateMatrix, OutcomeColumns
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
        self._data, self._family = data, family_of(design)
        self._variables = {each.name: each for each in data.variables}
        batch = data.completed(fill).batch().take(data.used)
        self.rows = recode_rows(design, encode_rows(design.plan, batch))
        self._outcome = self.rows.response.astype(np.intp)
        weights = self.rows.case_weights()
        # Kish's effective sample size, so that the posteriors are as wide as the weights make them.
        self._weights = weights * (weights.sum() / np.dot(weights, weights))
        names = (None, *(each.name for each in data.incomplete))
        self._columns = {name: OutcomeColumns(design, data.variables, name) for name in names}
        self._standardiser = standardiser(self._all_columns(self._with(fill)))
        self._numbers = {x.name: NumberProposal(x) for x in data.incomplete if x.family is None}
        groups = cluster_keys(self.rows.special)[1] if design.plan.special.cluster else None
        self._cluster_means = {x.name: _cluster_means(x, groups) for x in data.incomplete}

    def cycles_needed(self) -> int:
        """Enough cycles for the chain to forget its starting values.

        Its autocorrelation is about the largest share of a column that is missing in any level of
        the outcome.
        """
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
        trace, columns = np.empty((cycles, len(incomplete))), self._all_columns(codes)
        for cycle in range(cycles):
            matrix = DesignMatrix(self._standardiser @ columns, offset=rows.offset)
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
                likelihoods = self._likelihoods(parameters, columns, codes, name, candidates)
                chances = np.tri(len(candidates)) @ (priors * np.where(known[gaps], likelihoods, 1))
                chosen = (chances < rng.random(len(gaps)) * chances[-1]).sum(axis=0)
                codes[name][gaps] = drawn = candidates[chosen, np.arange(len(gaps))]
                blocks[name][:, gaps] = variable.encoding.take(drawn, axis=1)
                own = self._columns[name]
                columns[np.ix_(own.places, gaps)] = own.build(codes, gaps, {})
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

    def _all_columns(self, codes: Codes) -> Floats:
        rows = np.arange(len(self.rows))
        return np.vstack([np.ones(len(rows)), self._columns[None].build(codes, rows, {})])

    def _likelihoods(
        self, parameters: Floats, columns: Floats, codes: Codes, name: str, candidates: Array
    ) -> Floats:
        """The probability of the outcome in each row that lacks a value, under each candidate."""
        gaps, own, offset = self._variables[name].gaps, self._columns[name], self.rows.offset
        count, found = len(candidates), np.empty(candidates.shape)
        step = max(_CANDIDATE_CELLS // (count * (len(own.places) + 1)), 64)
        for start in range(0, len(gaps), step):
            at = gaps[part := slice(start, start + step)]
            shared = columns.take(at, axis=1)
            shared[own.places] = 0
            matrix = CandidateMatrix(
                own.build(codes, at, {name: candidates[:, part]}),
                own.places,
                shared,
                self._standardiser,
                offset=None if offset is None else np.tile(offset[at], count),
            )
            p = level_probabilities(self._family, parameters, matrix)
            found[:, part] = p.take(
                self._outcome[at] * len(matrix) + np.arange(len(matrix)).reshape(count, -1)
            )
        return np.maximum(found, _MIN_LIKELIHOOD)


def _cluster_means(variable: Variable, groups: Array | None) -> Floats:
    """As predictors: the mean of the variable's other observed values in the row's cluster."""
    if groups is None:
        return np.empty((0, len(variable.codes)))
    observed = variable.codes >= 0
    own = np.vstack([observed, variable.encoding.take(variable.codes, axis=1) * observed])
    others = np.array([np.bincount(groups, each)[groups] for each in own]) - own
    return np.asarray(others[1:] / np.maximum(others[0], 1))
