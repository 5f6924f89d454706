"""The ordinal family, with proportional odds: logit P(Y <= j) = t_j - x'b - offset.

The parameters are the L - 1 thresholds t, then the slopes b. The design's intercept column has no
parameter, but shows which terms are constant. With F_j = P(Y <= j), a level's probability is

    p_j = F_j - F_(j-1) = F_j (1 - F_(j-1)) (1 - exp(-d_j)),   d_j = t_j - t_(j-1).

So a row's log-likelihood is two binary logistic terms and one of the spacing d, none of which loses
digits in the tails. Below, z_j is the gradient of t_j - x'b, and f_j = F_j (1 - F_j).
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.outcome import OrdinalOutcome
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.families.categorical import (
    MAX_EXPONENT,
    CategoricalBlock,
    CategoricalFamily,
    response_of,
)
from oddsmith.families.layout import Parameter, ParameterLayout, ParameterRole, column_parameters
from oddsmith.optimize.likelihood_sums import LikelihoodSums

_REPAIRED_SPACING = 0.1  # Relative; between thresholds that a step has put out of order.


class Ordinal(CategoricalFamily):
    name = "ordinal"
    outcome_type = OrdinalOutcome

    def check_plan(self, plan: Plan) -> None:
        if not plan.terms.intercept:
            raise OddsmithError(
                "An ordinal model's thresholds are its intercepts, so they cannot be left out. "
                "Take the '- 1' or '0 +' out of the formula."
            )

    def layout(self, design: Design) -> ParameterLayout:
        names = (f"{low}|{high}" for low, high in pairwise(response_of(design).levels))
        _, *slopes = column_parameters(design)
        return ParameterLayout((*(Parameter(x, ParameterRole.THRESHOLD) for x in names), *slopes))

    def embed(self, vectors: Floats) -> Floats:
        return np.hstack([np.repeat(-vectors[:, :1], self.n_levels - 1, axis=1), vectors[:, 1:]])

    def null_parameters(self, prepared: PreparedData) -> Floats:
        design = prepared.design
        below = np.cumsum(response_of(design).n)
        thresholds = np.log(below[:-1] / (below[-1] - below[:-1]))
        if design.plan.special.offset is not None:
            thresholds += prepared.mean_offset()
        return np.append(thresholds, np.zeros(design.n_columns - 1))

    def feasible(self, parameters: Floats) -> Floats:
        repaired = parameters.copy()
        for lower, upper in pairwise(repaired.T[: self.n_levels - 1]):
            np.copyto(upper, lower + _REPAIRED_SPACING * (1 + np.abs(lower)), where=upper <= lower)
        return repaired

    def probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        return self._distribution(parameters, matrix)[0]

    def log_probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        thresholds, slopes = self._split(parameters)
        cumulative = thresholds[:, np.newaxis] - matrix.log_odds(slopes)
        shares = np.log(self._spacing_terms(parameters)[0])
        logs = np.repeat(shares[:, np.newaxis], len(matrix), axis=1)
        shared = np.log1p(np.exp(-np.abs(cumulative)))
        logs[:-1] += np.minimum(cumulative, 0) - shared
        logs[1:] -= np.maximum(cumulative, 0) + shared
        return logs

    def block_sums(
        self, parameters: Floats, information: bool, block: CategoricalBlock
    ) -> LikelihoodSums:
        tails, densities, losses = self._row_terms(parameters, block)
        y, counts = block.outcome, np.bincount(block.outcome, block.totals, self.n_levels)
        share, first, second = self._spacing_terms(parameters)
        above, below = tails * block.totals
        upper, lower = (np.bincount(y, x, self.n_levels) + counts * first for x in (above, below))
        slopes = block.rmatvec((below - above)[np.newaxis])[0, 1:]
        matrix = None
        if information:
            weights = self._by_threshold(y, *(densities * block.totals))
            matrix = self._information(weights, counts * second, block)
        return LikelihoodSums(
            counts @ np.log(share) - np.dot(losses, block.totals),
            np.append(upper[:-1] - lower[1:], slopes),
            matrix,
            losses.max(initial=0),
        )

    def expected_information(self, parameters: Floats, block: CategoricalBlock) -> Floats:
        p, densities, _ = self._distribution(parameters, block)
        weights = block.totals * densities * (p[:-1] + p[1:])
        spacing_weights = np.dot(p, block.totals) * self._spacing_terms(parameters)[2]
        return self._information(weights, spacing_weights, block)

    def penalty_gradient(
        self, parameters: Floats, inverse: Floats, block: CategoricalBlock
    ) -> Floats:
        """Half the derivative of sum f_j (p_j + p_(j+1)) var(z_j) + sum p_j h_j var(d_j).

        The variances, from `inverse`, are fixed, and h is the last of `_spacing_terms`.
        """
        count = self.n_levels - 1
        p, densities, cumulative = self._distribution(parameters, block)
        _, first, second = self._spacing_terms(parameters)
        # With a row and column of zeros for the intercept, the slopes line up with the block.
        padded = np.insert(np.insert(inverse, count, 0, axis=0), count, 0, axis=1)
        variances = (
            inverse.diagonal()[:count, np.newaxis]
            - 2 * block.matvec(padded[:count, count:])
            + block.quadratic_forms(padded[np.newaxis, count:, count:])
        )
        differences = self._differences()
        spacing_variances = np.vecdot(differences @ inverse[:count, :count], differences)
        # The derivative with respect to each level's probability, and then to each predictor.
        by_level = np.repeat((second * spacing_variances)[:, np.newaxis], len(block), axis=1)
        by_level[:-1] += densities * variances
        by_level[1:] += densities * variances
        by_predictor = (1 - 2 * cumulative) * (p[:-1] + p[1:]) * variances - np.diff(
            by_level, axis=0
        )
        gradient = self._predictor_gradients(block.totals * densities * by_predictor, block).sum(
            axis=0
        )
        by_spacing = -np.dot(p, block.totals) * second * (1 + 2 * first) * spacing_variances
        gradient[:count] += by_spacing @ differences
        return np.asarray(gradient / 2)

    def predictor_change(self, step: Floats, block: CategoricalBlock) -> float:
        thresholds, slopes = self._split(step)
        change = block.matvec(slopes)
        return float(
            max(np.abs(change - x).max(initial=0) for x in (min(thresholds), max(thresholds)))
        )

    def comparisons(self, block: CategoricalBlock) -> Iterator[tuple[Floats, Floats]]:
        """z for the threshold above a row's level, and -z for the one below."""
        columns, indicators = block.to_dense().T[1:], np.eye(self.n_levels - 1)
        for sign, threshold in ((1, block.outcome), (-1, block.outcome - 1)):
            exists = (threshold >= 0) & (threshold < len(indicators))
            vectors = np.vstack([indicators.take(threshold, axis=1, mode="clip"), -columns])
            yield sign * vectors, block.totals * exists

    def scores(
        self, parameters: Floats, block: CategoricalBlock, units: Array, count: int
    ) -> Floats:
        residuals = self._residuals(parameters, block) * block.totals
        thresholds = np.array([np.bincount(units, each, count) for each in residuals])
        return np.hstack(
            [thresholds.T, -block.group_sums(residuals.sum(axis=0), units, count)[:, 1:]]
        )

    def score_products(
        self, parameters: Floats, block: CategoricalBlock, weights: Floats | None
    ) -> Floats:
        residuals = self._residuals(parameters, block)
        weighted = residuals * (block.totals if weights is None else block.totals * weights)
        total = residuals.sum(axis=0)
        cross = -block.rmatvec(weighted * total)[:, 1:]
        slopes = block.weighted_gram(weighted.sum(axis=0) * total)[1:, 1:]
        return np.block([[np.dot(weighted, residuals.T), cross], [cross.T, slopes]])

    def expected_counts(
        self, parameters: Floats, matrix: DesignMatrix, weights: Floats
    ) -> tuple[Floats, Floats]:
        p, densities, _ = self._distribution(parameters, matrix)
        cumulative = self._predictor_gradients(weights * densities, matrix)
        return np.dot(p, weights), np.diff(cumulative, axis=0, prepend=0, append=0)

    def _split(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The thresholds, and a row of the design's coefficients with 0 for the intercept."""
        count = self.n_levels - 1
        return parameters[:count], np.append(0.0, parameters[count:])[np.newaxis]

    def _differences(self) -> Floats:
        """The matrix that takes the thresholds to each level's spacing; 0 for the end levels."""
        differences = np.zeros((self.n_levels, self.n_levels - 1))
        differences[1:-1] = np.diff(np.eye(self.n_levels - 1), axis=0)
        return differences

    def _spacing_terms(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """For each level: 1 - exp(-d), its logarithm's derivative, and minus the second."""
        spacings = np.diff(parameters[: self.n_levels - 1], prepend=-np.inf, append=np.inf)
        share = -np.expm1(-spacings)
        first = np.exp(-spacings) / share
        return share, first, first / share

    def _distribution(
        self, parameters: Floats, matrix: DesignMatrix
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's probabilities p, (L, n); and its f and F at each threshold, (L - 1, n)."""
        thresholds, slopes = self._split(parameters)
        cumulative, survival = event_probabilities(
            thresholds[:, np.newaxis] - matrix.log_odds(slopes)
        )
        p = np.repeat(self._spacing_terms(parameters)[0][:, np.newaxis], len(matrix), axis=1)
        p[:-1] *= cumulative
        p[1:] *= survival
        return p, cumulative * survival, cumulative

    def _row_terms(
        self, parameters: Floats, block: CategoricalBlock
    ) -> tuple[Floats, Floats, Floats]:
        """P(Y > y) and P(Y < y), (2, n); f at those two thresholds; and the logistic loss."""
        thresholds, slopes = self._split(parameters)
        predictor = block.log_odds(slopes)[0]
        edges = np.array([np.append(-thresholds, -np.inf), np.append(-np.inf, thresholds)])
        log_odds = edges.take(block.outcome, axis=1)
        log_odds[0] += predictor
        log_odds[1] -= predictor
        clipped = np.clip(log_odds, -MAX_EXPONENT, MAX_EXPONENT)
        odds = np.exp(clipped)
        losses = np.log1p(odds)
        if clipped.max(initial=0) == MAX_EXPONENT:
            losses += np.maximum(log_odds - MAX_EXPONENT, 0)
        inverse_complement = odds + 1
        odds /= inverse_complement
        return odds, odds / inverse_complement, losses[0] + losses[1]

    def _residuals(self, parameters: Floats, block: CategoricalBlock) -> Floats:
        """The derivative of each row's log-likelihood by each t_j - x'b: (L - 1, n)."""
        above, below = self._row_terms(parameters, block)[0]
        first = self._spacing_terms(parameters)[1].take(block.outcome)
        return self._by_threshold(block.outcome, above + first, -below - first)

    def _by_threshold(self, outcome: Array, upper: Floats, lower: Floats) -> Floats:
        """Each row's two values at the thresholds above and below its level; 0 elsewhere."""
        rows = len(outcome)
        spread, at = np.zeros((self.n_levels + 1) * rows), outcome * rows + np.arange(rows)
        spread[at], spread[at + rows] = lower, upper
        return spread.reshape(self.n_levels + 1, rows)[1:-1]

    def _predictor_gradients(self, amounts: Floats, matrix: DesignMatrix) -> Floats:
        """For each threshold j, the sum over rows of amount_j z_j: (L - 1, n) to (L - 1, k)."""
        sums = matrix.rmatvec(amounts)
        return np.hstack([np.diag(sums[:, 0]), -sums[:, 1:]])

    def _information(
        self, weights: Floats, spacing_weights: Floats, block: CategoricalBlock
    ) -> Floats:
        """The sum of weight_j z_j z_j' over rows and thresholds, plus the spacings' terms."""
        count, differences = self.n_levels - 1, self._differences()
        top = self._predictor_gradients(weights, block)
        top[:, :count] += differences.T * spacing_weights @ differences
        slopes = block.weighted_gram(weights.sum(axis=0))[1:, 1:]
        return np.vstack([top, np.hstack([top[:, count:].T, slopes])])
