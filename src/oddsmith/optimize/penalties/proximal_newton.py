"""The proximal Newton method (Lee, Sun and Saunders 2014).

Each step minimises the penalty plus a quadratic approximation to the loss. The information matrix
is recomputed only when steps on the last one stop shrinking quickly.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.optimize.newton import ARMIJO_SHARE, max_allowed_loss, raise_not_converged
from oddsmith.optimize.penalties.active_set import DenseSystem, solve_positive_definite
from oddsmith.optimize.penalties.column_scaling import ColumnScaling

_MAX_STEPS, _MAX_HALVINGS = 300, 60
_MAX_FINAL_CHANGE = 1e-3  # Of the coefficients, relative, in the last step of an exact fit.
_OVERSHOOT = 0.01  # Damping starts when the line search keeps less than this share of a step.


class ProximalIterate(NamedTuple):
    """The state of m fits. `loglik` and its derivatives are per unit of weight."""

    samples: Array
    coefficients: Floats
    loglik: Floats
    gradient: Floats
    max_loss: Floats
    information: Floats  # A matrix or row weights, as the problem represents it.
    exact: Mask  # Whether the information was computed at these coefficients.

    def take(self, fits: Array | slice) -> "ProximalIterate":
        return ProximalIterate._make(each[fits] for each in self)

    def put(self, fits: Array, other: "ProximalIterate") -> None:
        for whole, part in zip(self, other, strict=True):
            whole[fits] = part


class PenaltyWeights(NamedTuple):
    l1: Floats  # (m, k)
    l2: Floats

    def take(self, fits: Array) -> "PenaltyWeights":
        return PenaltyWeights(self.l1[fits], self.l2[fits])

    def objective(self, point: ProximalIterate) -> Floats:
        size = np.abs(point.coefficients)
        return np.asarray(np.vecdot(size, self.l1 + self.l2 * size / 2) - point.loglik)


@dataclass(frozen=True)
class PenalisedProblem(ABC):
    """The samples' likelihoods, on scaled columns."""

    scaling: ColumnScaling

    @property
    def refresh_ratio(self) -> float:
        """A step of at least this share of the one before has the information recomputed."""
        return 0

    @abstractmethod
    def evaluate(
        self, samples: Array, coefficients: Floats, refresh: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        """One pass over the rows. Unless `refresh`, a fit may update its `last` information."""

    @abstractmethod
    def solve_subproblem(
        self, point: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        """The minimum of the penalised quadratic at `point`, and d' H d for the step d to it."""

    def effective_df(self, point: ProximalIterate, columns: Array, l2: Floats) -> float:
        """The first fit's `hat_trace` in these columns, beside any intercept; NaN if unknown."""
        return np.nan

    def penalties(self, samples: Array, strengths: Floats, mix: float) -> PenaltyWeights:
        factors = self.scaling.penalty_factors[samples]
        scaled = strengths[:, np.newaxis] * factors
        return PenaltyWeights(mix * scaled, (1 - mix) * scaled * factors)

    def start(self) -> ProximalIterate:
        """Each sample with every coefficient but the intercept at 0."""
        scaling = self.scaling
        coefficients = np.zeros_like(scaling.scales)
        coefficients[:, 0] = scaling.null_intercepts * scaling.intercept
        count = len(coefficients)
        return self.evaluate(np.arange(count), coefficients, np.ones(count, bool), None)


def hat_trace(information: Floats, l2: Floats) -> float:
    """The effective degrees of freedom, trace((H + diag(l2))^-1 H); with no ridge, H's rank."""
    if l2.any():
        system = DenseSystem.of(information[np.newaxis], l2).matrices[0]
        return float(solve_positive_definite(system, information).trace())
    sizes = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    return float(np.sum(np.linalg.eigvalsh(information / np.outer(sizes, sizes)) > 1e-12))


def proximal_newton(
    problem: PenalisedProblem,
    point: ProximalIterate,
    penalties: PenaltyWeights,
    tolerances: Floats,
    exact: bool = False,
) -> tuple[Floats, ProximalIterate]:
    """Each fit's minimum, and the last iterate before it, whose information is exact if `exact`.

    A fit ends on a step with d' H d below its tolerance squared, as a share of its objective.
    `point` may be overwritten.
    """
    fits = np.arange(len(tolerances))
    result: tuple[Floats, ProximalIterate] | None = None
    last_length, damping = np.full(len(fits), np.inf), np.zeros(len(fits))
    objective, refresh_ratio = penalties.objective(point), problem.refresh_ratio
    for _ in range(_MAX_STEPS):
        target, quadratic = _damped_subproblem(problem, point, penalties, damping)
        length = np.sqrt(np.abs(quadratic) / np.maximum(objective, 1e-300))
        done = (length < tolerances) & (damping == 0)
        refresh = np.ones(len(fits), bool)
        if refresh_ratio:
            shrinkage = length / last_length
            refresh = np.maximum(shrinkage, length / 2) >= refresh_ratio
            if exact:
                refresh |= length * np.where(shrinkage > 0, shrinkage, 0.1) < tolerances
        if exact and done.any():
            # Under separation the objective is nearly flat, so the coefficients must converge too.
            moved = np.abs(target - point.coefficients).max(axis=1)
            done &= point.exact & (moved < _MAX_FINAL_CHANGE * (1 + np.abs(target).max(axis=1)))
        if count := np.count_nonzero(done):
            if result is None:  # No fit has ended before, so this has a row for each.
                result = target, point
            else:
                result[0][fits[done]] = target[done]
                result[1].put(fits[done], point.take(done))
            if count == len(fits):
                return result
            running = np.flatnonzero(~done)
            fits, target, quadratic, length = (
                fits[running],
                target[running],
                quadratic[running],
                length[running],
            )
            refresh, tolerances, objective = (
                refresh[running],
                tolerances[running],
                objective[running],
            )
            point, penalties, damping = (
                point.take(running),
                penalties.take(running),
                damping[running],
            )
        origin = point.coefficients
        point, objective, step_sizes = _line_search(
            problem, point, objective, penalties, target, quadratic, refresh
        )
        damping *= 0.1 * (length > 10 * tolerances)
        if (overshot := step_sizes < _OVERSHOOT).any():
            squared_step = np.square(
                (target - origin) * problem.scaling.penalty_factors[point.samples]
            ).sum(1)
            damping = np.divide(
                quadratic,
                step_sizes * squared_step,
                out=damping,
                where=overshot & (squared_step > 0),
            )
        last_length = np.maximum(length, 1e-300)
    return raise_not_converged()


def _damped_subproblem(
    problem: PenalisedProblem, point: ProximalIterate, penalties: PenaltyWeights, damping: Floats
) -> tuple[Floats, Floats]:
    """The subproblem with Levenberg's (1944) damping: a ridge centred on the current coefficients.

    Without it, a column whose rows have no information would keep every step tiny.
    """
    if not damping.any():
        return problem.solve_subproblem(point, penalties)
    extra = damping[:, np.newaxis] * problem.scaling.penalty_factors[point.samples] ** 2
    shifted = point._replace(gradient=point.gradient + extra * point.coefficients)
    return problem.solve_subproblem(shifted, penalties._replace(l2=penalties.l2 + extra))


def _line_search(
    problem: PenalisedProblem,
    point: ProximalIterate,
    objective: Floats,
    penalties: PenaltyWeights,
    target: Floats,
    quadratic: Floats,
    refresh: Mask,
) -> tuple[ProximalIterate, Floats, Floats]:
    """Backtrack from `target` by Armijo's rule. Returns the iterate, objective and step size."""
    ceiling, allowed = objective * (1 + 1e-11) + 1e-15, max_allowed_loss(point.max_loss)
    # `target` is copied because shorter steps overwrite the trial's coefficients.
    trial = problem.evaluate(point.samples, target.copy(), refresh, point)
    step_sizes = np.ones(len(target))
    for _ in range(_MAX_HALVINGS):
        reached = penalties.objective(trial)
        accepted = (reached <= ceiling - ARMIJO_SHARE * step_sizes * quadratic) & (
            trial.max_loss <= allowed
        )
        if accepted.all():
            return trial, reached, step_sizes
        rejected = np.flatnonzero(~accepted)
        step_sizes[rejected] *= np.fmin(
            0.5, allowed[rejected] / np.maximum(trial.max_loss[rejected], 1)
        )
        at = point.coefficients[rejected]
        nearer = at + step_sizes[rejected, np.newaxis] * (target[rejected] - at)
        trial.put(
            rejected,
            problem.evaluate(point.samples[rejected], nearer, np.ones(len(rejected), bool), None),
        )
    return raise_not_converged()
