"""Partial proportional odds (Peterson and Harrell 1990): the alternative to the ordinal model.

    logit P(Y <= j) = t_j - x'b - z'g_j - offset,   with g_1 = 0.

A block holds x, then the `n_free` columns z, which repeat some of x. The parameters are t, b, and
then g_2, g_3 and so on. As in the ordinal family, a row's log-likelihood is two binary logistic
terms, and log(1 - exp(-d)) for the spacing d of the two thresholds around its level.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.families.categorical import CategoricalBlock
from oddsmith.families.ordinal import Ordinal
from oddsmith.optimize.likelihood_sums import LikelihoodSums


@dataclass(frozen=True)
class PartialProportionalOdds(Ordinal):
    """Only its sums and scores are defined: it is fitted for a test, and never predicts."""

    n_free: int = 0
    # Each row also counts at every level with this weight, so thresholds stay finite and in order.
    barrier: float = 0.0

    def block_sums(
        self, parameters: Floats, information: bool, block: CategoricalBlock
    ) -> LikelihoodSums:
        size = len(parameters)
        loglik, gradient, matrix = 0.0, np.zeros(size), np.zeros((size, size))
        for _, weights, at, columns, (value, first, second) in self._terms(parameters, block):
            loglik += np.dot(weights, value)
            gradient[at] += np.dot(columns, weights * first)
            matrix[np.ix_(at, at)] += np.dot(columns * (weights * second), columns.T)
        return LikelihoodSums(np.float64(loglik), gradient, matrix, np.float64(0))  # type: ignore[arg-type]

    def scores(
        self, parameters: Floats, block: CategoricalBlock, units: Array, count: int
    ) -> Floats:
        each = self._row_scores(parameters, block) * block.totals
        return np.array([np.bincount(units, score, count) for score in each], np.float64).T

    def score_products(
        self, parameters: Floats, block: CategoricalBlock, weights: Floats | None
    ) -> Floats:
        each = self._row_scores(parameters, block)
        totals = block.totals if weights is None else block.totals * weights
        return np.asarray(np.dot(each * totals, each.T))

    def crosses(self, parameters: Floats, block: CategoricalBlock) -> bool:
        """Whether any row has a negative probability for some level."""
        spacings = self._spacings(len(parameters), block.to_dense().T)
        return any((parameters[at] @ columns <= 0).any() for at, columns in spacings)

    def _row_scores(self, parameters: Floats, block: CategoricalBlock) -> Floats:
        scores = np.zeros((len(parameters), len(block)))
        for rows, _, at, columns, (_, first, _) in self._terms(parameters, block):
            scores[np.ix_(at, rows)] += columns * first
        return scores

    def _at_level(self, level: int, block: CategoricalBlock) -> tuple[Array, Floats]:
        """The rows that count at a level, and their weights."""
        weights = block.totals * ((block.outcome == level) + self.barrier)
        rows = np.flatnonzero(weights)
        return rows, weights[rows]

    def _free(self, size: int, threshold: int) -> Array:
        """The positions of a threshold's g."""
        start = size - (self.n_levels - 1 - threshold) * self.n_free
        return np.arange(start, start + self.n_free * (threshold > 0))

    def _spacings(self, size: int, dense: Floats) -> Iterator[tuple[Array, Floats]]:
        """For each middle level, the parameters in its spacing and what they multiply."""
        one, z = dense[:1], dense[len(dense) - self.n_free :]
        for level in range(1, self.n_levels - 1):
            upper, lower = self._free(size, level), self._free(size, level - 1)
            at = np.concatenate([[level, level - 1], upper, lower])
            yield at, np.vstack([one, -one, -z, z[: len(lower)]])

    def _terms(
        self, parameters: Floats, block: CategoricalBlock
    ) -> Iterator[tuple[Array, Floats, Array, Floats, tuple[Floats, Floats, Floats]]]:
        """Each part of the log-likelihood, which is a function of one linear predictor.

        That is its rows and their weights, its parameters and their columns, and the function's
        value, derivative and minus its second derivative.
        """
        size, dense = len(parameters), block.to_dense().T
        slopes = self.n_levels - 1 + np.arange(len(dense) - 1 - self.n_free)
        for threshold, sign in product(range(self.n_levels - 1), (1, -1)):
            rows, weights = self._at_level(threshold + (sign < 0), block)
            at = np.concatenate([[threshold], slopes, self._free(size, threshold)])
            columns = -dense[: len(at), rows]
            columns[0] = 1
            offset = 0 if block.offset is None else block.offset[rows]
            log_odds = sign * (parameters[at] @ columns - offset)
            p, q = event_probabilities(log_odds)
            derivatives = -np.logaddexp(0, -log_odds), sign * q, p * q
            yield rows, weights, at, columns, derivatives
        for level, (at, columns) in enumerate(self._spacings(size, dense), 1):
            rows, weights = self._at_level(level, block)
            spacing = parameters[at] @ columns[:, rows]
            spacing[spacing <= 0] = np.nan  # The line search then takes a shorter step.
            share = -np.expm1(-spacing)
            first = np.exp(-spacing) / share
            yield rows, weights, at, columns[:, rows], (np.log(share), first, first / share)
