"""The multinomial family: log(p_j / p_reference) = x'b_j for each other level j.

The parameters are the equations' coefficients, one equation after another. With case weights w,

    gradient_j     = X' w ([y = j] - p_j)
    information_jl = X' diag(w p_j ([j = l] - p_l)) X
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.design.design import Design
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.outcome import NominalOutcome
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.families.categorical import (
    MAX_EXPONENT,
    CategoricalBlock,
    CategoricalFamily,
    response_of,
)
from oddsmith.families.layout import ParameterLayout, column_parameters
from oddsmith.optimize.likelihood_sums import LikelihoodSums

# A small block takes all pairs of levels in one product. A call for each pair would cost more than
# its arithmetic, and the profiles of a separated fit would make a million such calls.
_MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 2_000, 4_000_000


class Multinomial(CategoricalFamily):
    name = "multinomial"
    outcome_type = NominalOutcome

    @property
    def equations(self) -> list[int]:
        """The levels that have coefficients."""
        return [level for level in range(self.n_levels) if level != self.reference]

    def check_plan(self, plan: Plan) -> None:
        if plan.special.offset is not None:
            raise OddsmithError(
                "A multinomial model has log odds for each level, so one offset has no meaning. "
                f"Make {plan.special.offset!r} a term, or use family='ordinal'."
            )

    def layout(self, design: Design) -> ParameterLayout:
        levels = response_of(design).levels
        return ParameterLayout(
            tuple(
                each._replace(name=f"{levels[at]}: {each.name}", equation=levels[at])
                for at in self.equations
                for each in column_parameters(design)
            )
        )

    def embed(self, vectors: Floats) -> Floats:
        return np.asarray(np.kron(np.eye(self.n_levels - 1), vectors))

    def null_parameters(self, prepared: PreparedData) -> Floats:
        design = prepared.design
        coefficients = np.zeros((self.n_levels - 1, design.n_columns))
        if design.intercept:
            log_counts = np.log(response_of(design).n)
            coefficients[:, 0] = log_counts[self.equations] - log_counts[self.reference]
        return coefficients.ravel()

    def probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        odds = np.exp(self._log_odds_against_mode(parameters, matrix))
        return np.asarray(odds / odds.sum(axis=0))

    def log_probabilities(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        return self._log_odds_against_mode(parameters, matrix)

    def block_sums(
        self, parameters: Floats, information: bool, block: CategoricalBlock
    ) -> LikelihoodSums:
        p, residuals, losses = self._row_terms(parameters, block)
        residuals *= block.totals
        return LikelihoodSums(
            -np.dot(losses, block.totals),
            block.rmatvec(residuals)[self.equations].ravel(),
            self._information(p, block) if information else None,
            losses.max(initial=0),
        )

    def expected_information(self, parameters: Floats, block: CategoricalBlock) -> Floats:
        return self._information(self.probabilities(parameters, block), block)

    def penalty_gradient(
        self, parameters: Floats, inverse: Floats, block: CategoricalBlock
    ) -> Floats:
        """With V the covariance of a row's linear predictors, the row adds half the derivative of
        tr(V (diag p - pp')), which is p (u - p'u) for u = diag V - 2 V p.
        """
        p, count = self.probabilities(parameters, block)[self.equations], self.n_levels - 1
        inverse = inverse.reshape(count, block.n_columns, count, block.n_columns)
        u = np.zeros_like(p)
        for first, second in _level_pairs(count, block, with_itself=True):
            parts, same = inverse[first, :, second], (first == second)[:, np.newaxis]
            covariances = block.quadratic_forms((parts + parts.mT) / 2)
            _add_rows(u, first, -2 * covariances * p[second])
            _add_rows(u, second, covariances * np.where(same, 1, -2 * p[first]))
        return block.rmatvec(block.totals * p * (u - (p * u).sum(axis=0)) / 2).ravel()

    def predictor_change(self, step: Floats, block: CategoricalBlock) -> float:
        return float(np.abs(block.matvec(step.reshape(self.n_levels - 1, -1))).max(initial=0))

    def comparisons(self, block: CategoricalBlock) -> Iterator[tuple[Floats, Floats]]:
        """x'(b_y - b_j), the log odds of a row's own level y against each other level j."""
        indicators, columns = np.eye(self.n_levels)[self.equations], block.to_dense().T
        for shift in range(1, self.n_levels):
            other = (block.outcome + shift) % self.n_levels
            signs = indicators[:, block.outcome] - indicators[:, other]
            yield np.concatenate([sign * columns for sign in signs]), block.totals

    def scores(
        self, parameters: Floats, block: CategoricalBlock, units: Array, count: int
    ) -> Floats:
        residuals = self._row_terms(parameters, block)[1][self.equations] * block.totals
        return np.hstack([block.group_sums(each, units, count) for each in residuals])

    def score_products(
        self, parameters: Floats, block: CategoricalBlock, weights: Floats | None
    ) -> Floats:
        residuals = self._row_terms(parameters, block)[1][self.equations]
        weighted = residuals * (block.totals if weights is None else block.totals * weights)
        return np.block([[block.weighted_gram(a * b) for b in weighted] for a in residuals])

    def expected_counts(
        self, parameters: Floats, matrix: DesignMatrix, weights: Floats
    ) -> tuple[Floats, Floats]:
        p = self.probabilities(parameters, matrix)
        indicators, others = np.eye(self.n_levels)[:, self.equations, np.newaxis], p[self.equations]
        gradients = [
            matrix.rmatvec(weights * own * (indicator - others)).ravel()
            for own, indicator in zip(p, indicators, strict=True)
        ]
        return np.dot(p, weights), np.array(gradients)

    def _log_odds_against_mode(self, parameters: Floats, matrix: DesignMatrix) -> Floats:
        """Of each level against the row's likeliest, so that no exponential overflows: (L, n)."""
        coefficients = np.zeros((self.n_levels, matrix.n_columns))
        coefficients[self.equations] = parameters.reshape(self.n_levels - 1, -1)
        log_odds = matrix.matvec(coefficients)
        log_odds -= log_odds.max(axis=0)
        return log_odds

    def _row_terms(
        self, parameters: Floats, block: CategoricalBlock
    ) -> tuple[Floats, Floats, Floats]:
        """The probabilities, the residuals [y = j] - p_j, and each row's -log p_y.

        1 - p_y is summed from the other levels, so that it keeps its digits when p_y is near 1.
        """
        log_odds = self._log_odds_against_mode(parameters, block)
        observed = block.outcome * len(block) + np.arange(len(block))
        underflow = np.maximum(-MAX_EXPONENT - log_odds.take(observed), 0)
        p = np.exp(np.maximum(log_odds, -MAX_EXPONENT, out=log_odds), out=log_odds)
        p /= p.sum(axis=0)
        residuals = np.negative(p, order="C")
        residuals.ravel()[observed] = 0
        residuals.ravel()[observed] = complement = -residuals.sum(axis=0)
        return p, residuals, np.log1p(complement / p.take(observed)) + underflow

    def _information(self, p: Floats, block: CategoricalBlock) -> Floats:
        """Each pair of levels gives one Gram matrix, and p_j (1 - p_j) is the sum of j's pairs."""
        size, weighted = block.n_columns, p * block.totals
        full = np.zeros((self.n_levels, self.n_levels, size, size))
        for first, second in _level_pairs(self.n_levels, block, with_itself=False):
            full[first, second] = full[second, first] = -block.gram(weighted[first] * p[second])
        full[np.diag_indices(self.n_levels)] = -full.sum(axis=1)
        kept = full[np.ix_(self.equations, self.equations)]
        return kept.transpose(0, 2, 1, 3).reshape(len(kept) * size, -1)


def _level_pairs(count: int, block: DesignMatrix, with_itself: bool) -> Iterable[Array]:
    """Each pair of `count` levels once, in batches of shape (2, pairs)."""
    pairs = _upper_triangle(count, with_itself)
    cells = len(block) * pairs.shape[1] * block.n_columns**2
    if len(block) <= _MAX_BATCH_ROWS and cells <= _MAX_BATCH_CELLS:
        return [pairs]
    return pairs.T[:, :, np.newaxis]


@cache
def _upper_triangle(size: int, diagonal: bool) -> Array:
    return np.array(np.triu_indices(size, 0 if diagonal else 1))


def _add_rows(total: Floats, at: Array, rows: Floats) -> None:
    """As `np.add.at`, which is several times slower on whole rows."""
    if len(at) == 1:
        total[at[0]] += rows[0]
    else:
        total += np.eye(len(total))[:, at] @ rows
