"""A ridge on a sparse matrix, for two classes or more, with the objective of `om.Ridge`.

Each Newton step is found by conjugate gradients, so only products with X are needed. The columns
are centred and scaled inside those products, and X itself stays sparse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.model_frame import Rows
from oddsmith.families.categorical_ridge import across_equations
from oddsmith.model.estimators.penalised import Ridge
from oddsmith.model.estimators.penalty_path import FOLD_TOLERANCE, lowest_deviance, strengths_for
from oddsmith.model.resampling import stratified_folds
from oddsmith.optimize.penalties.column_scaling import ColumnScaling, column_scales
from oddsmith.optimize.penalties.path import follow_path, solve_exactly
from oddsmith.optimize.penalties.proximal_newton import (
    PenalisedProblem,
    PenaltyWeights,
    ProximalIterate,
)

_STEP_ACCURACY = 0.02  # The share of the gradient that conjugate gradients may leave.


@dataclass(frozen=True)
class SparseRidge(PenalisedProblem):
    """One fit. Each class but the first has an equation: its intercept, then its slopes.

    An iterate's `information` holds those classes' probabilities.
    """

    matrix: Any
    transposed: Any
    squares: Any  # Of the entries of `transposed`.
    observed: Mask  # (classes, n)
    weights: Floats  # They sum to 1.

    @staticmethod
    def of(matrix: Any, observed: Mask, weights: Floats, standardize: bool) -> "SparseRidge":
        weights, equations = weights / weights.sum(), len(observed) - 1
        transposed = matrix.T
        means = transposed @ weights
        stored = weights.repeat(np.diff(matrix.indptr))
        with np.errstate(over="ignore", invalid="ignore"):
            squares = transposed.power(2)
            deviations = stored * (matrix.data - means[matrix.indices]) ** 2
            zeros = 1 - np.bincount(matrix.indices, stored, len(means))
            zeros[zeros < 1e-10] = 0  # A full column's weights add up to 1 only roughly.
            variances = np.bincount(matrix.indices, deviations, len(means)) + zeros * means**2
        shifts, moments = np.append(0.0, means), np.append(1.0, variances)[np.newaxis]
        scales, factors = column_scales(0 * moments, moments, shifts, True, standardize)
        shares = observed @ weights
        null = across_equations(np.log(shares[1:] / shares[0]), equations, -_power(equations))
        scaling = ColumnScaling(
            True,
            shifts,
            shifts,
            np.tile(scales, equations),
            np.tile(factors, equations),
            np.ones(1),
            null,
        )
        return SparseRidge(scaling, matrix, transposed, squares, observed, weights)

    def start(self) -> ProximalIterate:
        null = self.scaling.null_intercepts
        coefficients = np.outer(null, np.eye(1, len(self.scaling.shifts))).reshape(1, -1)
        return self.evaluate(np.zeros(1, np.intp), coefficients, np.ones(1, bool), None)

    def evaluate(
        self, samples: Array, coefficients: Floats, refresh: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        p, losses = self.probabilities(coefficients)
        gradient = self._rmatvec(self.weights * (self.observed[1:] - p))
        return ProximalIterate(
            samples,
            coefficients,
            np.array([-losses @ self.weights]),
            gradient[np.newaxis],
            np.array([losses.max(where=self.weights > 0, initial=0)]),
            p[np.newaxis],
            np.ones(1, bool),
        )

    def solve_subproblem(
        self, point: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        at, l2, p = point.coefficients[0], penalties.l2[0], point.information[0]
        weighted, gradient = self.weights * p, point.gradient[0] - l2 * at
        diagonal = self._diagonal(weighted * (1 - p)) + l2 + 1e-30

        def product(vector: Floats) -> Floats:
            change = self._matvec(vector)
            centred = change - (p * change).sum(axis=0)
            return np.asarray(self._rmatvec(weighted * centred) + l2 * vector)

        shape = (len(at), len(at))
        step, _ = cg(
            LinearOperator(shape, product, dtype=float),
            gradient,
            rtol=_STEP_ACCURACY,
            M=LinearOperator(shape, lambda vector: vector / diagonal, dtype=float),
        )
        return (at + step)[np.newaxis], np.array([step @ gradient])

    def probabilities(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Those of each class but the first, and each row's log loss."""
        log_odds = np.vstack([np.zeros(len(self.weights)), self._matvec(coefficients)])
        log_odds -= log_odds.max(axis=0)
        odds = np.exp(log_odds)
        total = odds.sum(axis=0)
        return odds[1:] / total, np.log(total) - (log_odds * self.observed).sum(axis=0)

    def to_original(self, coefficients: Floats) -> Floats:
        """Each equation's intercept and slopes in the units of X."""
        shifts = self.scaling.shifts
        original = self._mixed(coefficients * self.scaling.scales).reshape(-1, len(shifts))
        original[:, 0] -= original @ shifts
        return original

    def _mixed(self, values: Floats) -> Floats:
        equations = len(self.observed) - 1
        return values if equations == 1 else across_equations(values, equations)

    def _matvec(self, coefficients: Floats) -> Floats:
        original = self.to_original(coefficients)
        return np.asarray(np.add((self.matrix @ original[:, 1:].T).T, original[:, :1], order="C"))

    def _rmatvec(self, amounts: Floats) -> Floats:
        sums = _with_totals(self.transposed, amounts)
        centred = sums - sums[:, :1] * self.scaling.shifts
        return self._mixed(centred.ravel() * self.scaling.scales[0])

    def _diagonal(self, weights: Floats) -> Floats:
        """About that of the information, as a preconditioner."""
        means, sums = self.scaling.shifts, _with_totals(self.transposed, weights)
        centred = _with_totals(self.squares, weights) - means * (2 * sums - means * sums[:, :1])
        return np.asarray(np.abs(centred).ravel() * self.scaling.scales[0] ** 2)


@one_blas_thread()
def fit_sparse_ridge(
    X: Any, codes: Array, weights: Floats | None, counted: bool, method: Ridge
) -> Floats:
    """The intercept and slopes of each class but the first, against the first."""
    matrix = csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise OddsmithError("X has NaN or infinity. Impute or correct those values first.")
    observed = codes == np.arange(codes.max() + 1)[:, np.newaxis]
    weights = np.ones(len(codes)) if weights is None else weights
    problem = SparseRidge.of(matrix, observed, weights, method.standardize)
    strength = method.strength or _cross_validated_strength(problem, weights, counted, method)
    return problem.to_original(solve_exactly(problem, problem.start(), strength, 0.0)[0])


def _cross_validated_strength(
    problem: SparseRidge, weights: Floats, counted: bool, method: Ridge
) -> float:
    observed, used = problem.observed, np.flatnonzero(weights)
    codes, totals = observed.argmax(axis=0)[used], weights[used] if counted else None
    if len(observed) == 2:
        rows = Rows((), (), codes * (1 if totals is None else totals), totals)
    else:
        labels = tuple(f"classes_[{at}]" for at in range(len(observed)))
        rows = Rows((), (), codes, totals, response_labels=labels)
    folds = stratified_folds(SingleChunk(rows), method.folds, method.seed)
    n = weights.sum() if counted else len(used)
    strengths = strengths_for(problem, problem.start(), 0.0, n < len(problem.scaling.shifts))
    losses = np.zeros(len(strengths))
    for counts in np.add(*folds.testing(rows)):
        held_out = np.zeros(len(weights))
        held_out[used] = counts if counted else counts * weights[used]
        fold = SparseRidge.of(problem.matrix, observed, weights - held_out, method.standardize)
        path = follow_path(fold, fold.start(), strengths, 0.0, np.array([FOLD_TOLERANCE]), 1)
        losses += [fold.probabilities(each)[1] @ held_out for each in path]
    return float(strengths[lowest_deviance(losses)])


def _with_totals(transposed: Any, amounts: Floats) -> Floats:
    """X'a, after the sum of a, which belongs to the intercept."""
    return np.hstack([amounts.sum(axis=1, keepdims=True), (transposed @ amounts.T).T])


def _power(equations: int) -> float:
    """Two classes have the binary penalty, on one equation."""
    return 0.5 * (equations > 1)
