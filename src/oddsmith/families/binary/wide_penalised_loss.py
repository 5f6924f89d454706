"""The binomial loss for a penalised fit with more columns than rows.

The information is kept as a weight for each row, and no k by k matrix is formed. A step uses only a
working set: the columns in the model and those about to enter. If they outnumber the rows, as they
do under ridge, Woodbury's identity makes the step an n by n problem.
"""

from dataclasses import dataclass, field

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import minority_probabilities, sums_from_minority
from oddsmith.optimize.penalties.active_set import (
    DenseSystem,
    solve_l1_quadratic,
    solve_positive_definite,
)
from oddsmith.optimize.penalties.proximal_newton import (
    PenalisedProblem,
    PenaltyWeights,
    ProximalIterate,
    hat_trace,
)

_MIN_ENTRANTS = 24  # The working set may grow by this many columns in a step, or double.
_ENTRY_SHARE = 0.9  # A column whose gradient is this share of its L1 weight may be about to enter.
_NEGLIGIBLE_RIDGE = 1e-7  # Relative to the information.
_MAX_DIRECT_COLUMNS = 300


@dataclass(frozen=True)
class WideProblem(PenalisedProblem):
    block: BinomialBlock  # All the rows, dense.
    _kernels: dict[int, tuple[Mask, Floats]] = field(default_factory=dict)

    def evaluate(
        self, samples: Array, coefficients: Floats, refresh: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        scales, weights = self.scaling.scales[samples], self.scaling.weights[samples, np.newaxis]
        block = self.block.with_response(
            self.block.yes[samples] / weights, self.block.no[samples] / weights
        )
        rows = minority_probabilities(coefficients * scales, block)
        loglik, gradient, _, max_loss = sums_from_minority(rows, False, block)
        information = block.totals * rows.minority_probability / rows.inverse_majority_probability
        exact = np.ones(len(samples), bool)
        return ProximalIterate(
            samples, coefficients, loglik, gradient * scales, max_loss, information, exact
        )

    def solve_subproblem(
        self, point: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        at, (l1, l2) = point.coefficients, penalties
        gradient = point.gradient - l2 * at
        in_model = (at != 0) | (l1 == 0)
        priority = np.where(in_model, np.inf, np.abs(gradient) / np.where(in_model, 1, l1))
        n_in_model = np.count_nonzero(in_model, axis=1)
        wanted = np.count_nonzero(priority > _ENTRY_SHARE, axis=1)
        size = max(np.minimum(wanted, n_in_model + np.maximum(n_in_model, _MIN_ENTRANTS)).max(), 1)
        if size > 1.5 * len(self.block) and l2[:, -1].all():
            implicit = _WoodburySystem(self, point.samples, point.information, l2)
            target = solve_l1_quadratic(implicit, at, gradient, l1)
            return target, np.vecdot(target - at, implicit.matvec(target - at))
        columns = np.sort(np.argpartition(priority, -size, axis=1)[:, -size:], axis=1)
        chosen = np.arange(len(at))[:, np.newaxis], columns
        weighted = self.block.dense[columns]
        weighted *= self.scaling.scales[point.samples[:, np.newaxis], columns, np.newaxis]
        weighted *= np.sqrt(point.information)[:, np.newaxis]
        system = DenseSystem.of(weighted @ weighted.transpose(0, 2, 1), l2[chosen])
        target = np.zeros_like(at)
        target[chosen] = solve_l1_quadratic(system, at[chosen], gradient[chosen], l1[chosen])
        step = target[chosen] - at[chosen]
        return target, np.vecdot(step, system.matvec(step))

    def effective_df(self, point: ProximalIterate, columns: Array, l2: Floats) -> float:
        weights, scales = point.information[0], self.scaling.scales[point.samples[0], columns]
        weighted = self.block.dense[columns] * scales[:, np.newaxis]
        if self.scaling.intercept:
            weighted -= (weighted @ weights / weights.sum())[:, np.newaxis]
        weighted *= np.sqrt(weights)
        if len(columns) <= len(weights) or not l2.all():
            return hat_trace(weighted @ weighted.T, l2)
        weighted /= np.sqrt(l2)[:, np.newaxis]
        if l2.min() > _NEGLIGIBLE_RIDGE * weights.sum():
            return hat_trace(weighted.T @ weighted, np.ones(len(weights)))
        squares = np.linalg.svdvals(weighted) ** 2  # Squaring first would lose the small ones.
        return float(np.sum(squares / (1 + squares)))

    def kernel(self, sample: int, active: Mask) -> Floats:
        """X X' of the active columns over their penalty factors, updated from the last call's."""
        known, kernel = self._kernels.get(sample, (~active, np.empty(0)))
        if 4 * np.count_nonzero(known != active) > np.count_nonzero(active):
            known, kernel = np.zeros_like(active), np.zeros((len(self.block),) * 2)
        for sign, changed in ((1, active & ~known), (-1, known & ~active)):
            if changed.any():
                sizes = (
                    self.scaling.scales[sample, changed]
                    / self.scaling.penalty_factors[sample, changed]
                )
                columns = self.block.dense[changed] * sizes[:, np.newaxis]
                kernel += sign * (columns.T @ columns)
        self._kernels[sample] = active, kernel
        return kernel


@dataclass(frozen=True)
class _WoodburySystem:
    """X' diag(weights) X + diag(l2), solved by Woodbury's identity.

    Only an intercept may have no ridge.
    """

    problem: WideProblem
    samples: Array
    weights: Floats
    l2: Floats

    def matvec(self, vectors: Floats) -> Floats:
        block, scales = self.problem.block, self.problem.scaling.scales[self.samples]
        product = block.rmatvec(self.weights * block.matvec(vectors * scales))
        return np.asarray(product * scales + self.l2 * vectors)

    def solve(self, active: Mask, right: Floats) -> Floats:
        block, scaling = self.problem.block, self.problem.scaling
        scales, roots = scaling.scales[self.samples], np.sqrt(self.weights)
        # Dividing by a ridge of nearly 0 would lose every digit, so solve those columns directly.
        direct = active & (self.l2 < _NEGLIGIBLE_RIDGE * self.weights.sum(axis=1, keepdims=True))
        most = max(len(block), _MAX_DIRECT_COLUMNS)
        for at in np.flatnonzero(np.count_nonzero(direct, axis=1) > most).tolist():
            direct[at, np.argsort(self.l2[at])[most:]] = False
        ridged = active & ~direct
        inverses = np.divide(1, self.l2, out=np.zeros_like(right), where=ridged)
        dual = roots * block.matvec(right * inverses * scales)
        direct_solution = np.zeros_like(right)
        strengths = self.l2[:, -1] / scaling.penalty_factors[self.samples, -1] ** 2
        for at, (sample, root) in enumerate(zip(self.samples.tolist(), roots, strict=True)):
            matrix = self.problem.kernel(sample, ridged[at]) * root
            matrix *= root[:, np.newaxis] / strengths[at]
            matrix.flat[:: len(root) + 1] += 1
            own = np.flatnonzero(direct[at])
            columns = block.dense[own] * scales[at, own, np.newaxis] * root
            solved = solve_positive_definite(matrix, np.vstack([dual[at], columns]).T)
            schur = DenseSystem.of((columns @ solved[:, 1:])[np.newaxis], self.l2[at, own])
            direct_solution[at, own] = solve_positive_definite(
                schur.matrices[0], right[at, own] - columns @ solved[:, 0]
            )
            dual[at] = solved[:, 0] + solved[:, 1:] @ direct_solution[at, own]
        return np.asarray(
            direct_solution + inverses * (right - scales * block.rmatvec(roots * dual))
        )

    def take(self, fits: Array) -> "_WoodburySystem":
        return _WoodburySystem(self.problem, self.samples[fits], self.weights[fits], self.l2[fits])
