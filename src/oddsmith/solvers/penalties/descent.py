"""Proximal Newton (Lee, Sun and Saunders 2014), renewing a curvature only when it stops paying."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.solvers.newton import raise_not_converged
from oddsmith.solvers.penalties.active_set import DenseSystem, solve_positive_definite
from oddsmith.solvers.penalties.scaling import ColumnScaling

_MAX_STEPS, _MAX_HALVINGS = 300, 60


class ProximalIterate(NamedTuple):
    """Where each of m fits stands. `loglik` and its derivatives are for each unit of weight."""

    samples: Array
    coefficients: Floats
    loglik: Floats
    gradient: Floats
    max_loss: Floats
    information: Floats  # In the surface's own form.
    exact: Mask  # Whether the curvature is that of this very place.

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

    def objective(self, place: ProximalIterate) -> Floats:
        size = np.abs(place.coefficients)
        return np.asarray(np.vecdot(size, self.l1 + self.l2 * size / 2) - place.loglik)


@dataclass(frozen=True)
class PenalisedProblem(ABC):
    """The samples' likelihoods, on scaled columns."""

    scaling: ColumnScaling

    @property
    def refresh_ratio(self) -> float:
        """A step that is this share of the one before calls for a new curvature."""
        return 0

    @abstractmethod
    def evaluate(
        self, samples: Array, coefficients: Floats, renew: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        """One pass over the rows. Fits that need not `renew` may adapt their `last` curvature."""

    @abstractmethod
    def solve_subproblem(
        self, place: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        """The minimum of the penalised quadratic at `place`; and d' H d for the step d to it."""

    @abstractmethod
    def effective_df(self, place: ProximalIterate, columns: Array, ridges: Floats) -> float:
        """The first fit's `hat_trace` in these columns, beside any intercept."""

    def penalties(self, samples: Array, strengths: Floats, mix: float) -> PenaltyWeights:
        factors = self.scaling.penalty_factors[samples]
        weighed = strengths[:, np.newaxis] * factors
        return PenaltyWeights(mix * weighed, (1 - mix) * weighed * factors)

    def start(self) -> ProximalIterate:
        """Each sample with every coefficient but the intercept at 0."""
        scaling = self.scaling
        coefficients = np.zeros_like(scaling.scales)
        coefficients[:, 0] = scaling.null_intercepts * scaling.intercept
        count = len(coefficients)
        return self.evaluate(np.arange(count), coefficients, np.ones(count, bool), None)


def hat_trace(curvature: Floats, ridges: Floats) -> float:
    """The columns' effective degrees of freedom; with no ridge, their rank."""
    if ridges.any():
        system = DenseSystem.of(curvature[np.newaxis], ridges).matrices[0]
        return float(solve_positive_definite(system, curvature).trace())
    sizes = np.sqrt(np.maximum(curvature.diagonal(), 1e-300))
    return float(np.sum(np.linalg.eigvalsh(curvature / np.outer(sizes, sizes)) > 1e-12))


def proximal_newton(
    surface: PenalisedProblem,
    place: ProximalIterate,
    penalties: PenaltyWeights,
    tolerances: Floats,
    exact: bool = False,
) -> tuple[Floats, ProximalIterate]:
    """Each fit's minimum, and the last place before it, which has its own curvature if `exact`.

    A fit ends on a step with d' H d below its tolerance squared, as a share of its objective.
    `place` may be written over.
    """
    fits = np.arange(len(tolerances))
    ended: tuple[Floats, ProximalIterate] | None = None
    before, caution = np.full(len(fits), np.inf), np.zeros(len(fits))
    objective, patience = penalties.objective(place), surface.refresh_ratio
    for _ in range(_MAX_STEPS):
        target, bend = _damped_subproblem(surface, place, penalties, caution)
        length = np.sqrt(np.abs(bend) / np.maximum(objective, 1e-300))
        done = (length < tolerances) & (caution == 0)
        renew = np.ones(len(fits), bool)
        if patience:
            shrinkage = length / before
            renew = np.maximum(shrinkage, length / 2) >= patience
            if exact:
                renew |= length * np.where(shrinkage > 0, shrinkage, 0.1) < tolerances
        if exact and np.count_nonzero(done):
            # Under separation the objective is nearly flat, so the coefficients must be still too.
            moved = np.abs(target - place.coefficients).max(axis=1)
            done &= place.exact & (moved < 1e-3 * (1 + np.abs(target).max(axis=1)))
        if count := np.count_nonzero(done):
            if ended is None:  # It has room for every fit, for none has left yet.
                ended = target, place
            else:
                ended[0][fits[done]] = target[done]
                ended[1].put(fits[done], place.take(done))
            if count == len(fits):
                return ended
            going = np.flatnonzero(~done)
            fits, target, bend, length = fits[going], target[going], bend[going], length[going]
            renew, tolerances, objective = renew[going], tolerances[going], objective[going]
            place, penalties, caution = place.take(going), penalties.take(going), caution[going]
        origin = place.coefficients
        place, objective, shares = _line_search(
            surface, place, objective, penalties, target, bend, renew
        )
        caution *= 0.1 * (length > 10 * tolerances)
        if np.count_nonzero(wild := shares < 0.01):
            reach = np.square(
                (target - origin) * surface.scaling.penalty_factors[place.samples]
            ).sum(1)
            caution = np.divide(bend, shares * reach, out=caution, where=wild & (reach > 0))
        before = np.maximum(length, 1e-300)
    return raise_not_converged()


def _damped_subproblem(
    surface: PenalisedProblem, place: ProximalIterate, penalties: PenaltyWeights, caution: Floats
) -> tuple[Floats, Floats]:
    """With a ridge round the present place, as in Levenberg (1944), after a wild step.

    A column that touches only rows of no curvature would else stall every other.
    """
    if not np.count_nonzero(caution):
        return surface.solve_subproblem(place, penalties)
    extra = caution[:, np.newaxis] * surface.scaling.penalty_factors[place.samples] ** 2
    held = place._replace(gradient=place.gradient + extra * place.coefficients)
    return surface.solve_subproblem(held, penalties._replace(l2=penalties.l2 + extra))


def _line_search(
    surface: PenalisedProblem,
    place: ProximalIterate,
    objective: Floats,
    penalties: PenaltyWeights,
    target: Floats,
    bend: Floats,
    renew: Mask,
) -> tuple[ProximalIterate, Floats, Floats]:
    """Go as far towards `target` as lowers the objective and throws no row far the wrong way."""
    ceiling, allowed = objective * (1 + 1e-11) + 1e-15, 1.5 * place.max_loss + 8
    # Shorter steps are written over `after`, and each is measured from the whole one.
    after, shares = (
        surface.evaluate(place.samples, target.copy(), renew, place),
        np.ones(len(target)),
    )
    for _ in range(_MAX_HALVINGS):
        reached = penalties.objective(after)
        good = (reached <= ceiling - 0.01 * shares * bend) & (after.max_loss <= allowed)
        if np.count_nonzero(good) == len(good):
            return after, reached, shares
        bad = np.flatnonzero(~good)
        shares[bad] *= np.fmin(0.5, allowed[bad] / np.maximum(after.max_loss[bad], 1))
        at = place.coefficients[bad]
        nearer = at + shares[bad, np.newaxis] * (target[bad] - at)
        after.put(bad, surface.evaluate(place.samples[bad], nearer, np.ones(len(bad), bool), None))
    return raise_not_converged()
