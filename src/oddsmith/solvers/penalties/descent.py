"""Proximal Newton (Lee, Sun and Saunders 2014), renewing a curvature only when it stops paying."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.solvers.newton import not_converged
from oddsmith.solvers.penalties.active_set import Explicit, solve_definite
from oddsmith.solvers.penalties.scaling import Scaling

_MOST_STEPS, _MOST_HALVINGS = 300, 60


class Place(NamedTuple):
    """Where each of m fits stands. `loglik` and its derivatives are for each unit of weight."""

    samples: Array
    coefficients: Floats
    loglik: Floats
    gradient: Floats
    worst: Floats
    curvature: Floats  # In the surface's own form.
    exact: Mask  # Whether the curvature is that of this very place.

    def take(self, fits: Array | slice) -> "Place":
        return Place._make(each[fits] for each in self)

    def put(self, fits: Array, other: "Place") -> None:
        for whole, part in zip(self, other, strict=True):
            whole[fits] = part


class Penalties(NamedTuple):
    thresholds: Floats  # (m, k)
    ridges: Floats

    def take(self, fits: Array) -> "Penalties":
        return Penalties(self.thresholds[fits], self.ridges[fits])

    def objective(self, place: Place) -> Floats:
        size = np.abs(place.coefficients)
        return np.asarray(np.vecdot(size, self.thresholds + self.ridges * size / 2) - place.loglik)


@dataclass(frozen=True)
class Surface(ABC):
    """The samples' likelihoods, on scaled columns."""

    scaling: Scaling

    @property
    def patience(self) -> float:
        """A step that is this share of the one before calls for a new curvature."""
        return 0

    @abstractmethod
    def place(self, samples: Array, coefficients: Floats, renew: Mask, last: Place | None) -> Place:
        """One pass over the rows. Fits that need not `renew` may adapt their `last` curvature."""

    @abstractmethod
    def target(self, place: Place, penalties: Penalties) -> tuple[Floats, Floats]:
        """The minimum of the penalised quadratic at `place`; and d' H d for the step d to it."""

    @abstractmethod
    def freedom(self, place: Place, columns: Array, ridges: Floats) -> float:
        """The first fit's `hat_trace` in these columns, beside any intercept."""

    def penalties(self, samples: Array, strengths: Floats, mix: float) -> Penalties:
        factors = self.scaling.factors[samples]
        weighed = strengths[:, np.newaxis] * factors
        return Penalties(mix * weighed, (1 - mix) * weighed * factors)

    def start(self) -> Place:
        """Each sample with every coefficient but the intercept at 0."""
        scaling = self.scaling
        coefficients = np.zeros_like(scaling.scales)
        coefficients[:, 0] = scaling.null * scaling.intercept
        count = len(coefficients)
        return self.place(np.arange(count), coefficients, np.ones(count, bool), None)


def hat_trace(curvature: Floats, ridges: Floats) -> float:
    """The columns' effective degrees of freedom; with no ridge, their rank."""
    if ridges.any():
        system = Explicit.of(curvature[np.newaxis], ridges).matrices[0]
        return float(solve_definite(system, curvature).trace())
    sizes = np.sqrt(np.maximum(curvature.diagonal(), 1e-300))
    return float(np.sum(np.linalg.eigvalsh(curvature / np.outer(sizes, sizes)) > 1e-12))


def descend(
    surface: Surface, place: Place, penalties: Penalties, tolerances: Floats, exact: bool = False
) -> tuple[Floats, Place]:
    """Each fit's minimum, and the last place before it, which has its own curvature if `exact`.

    A fit ends on a step with d' H d below its tolerance squared, as a share of its objective.
    `place` may be written over.
    """
    fits = np.arange(len(tolerances))
    ended: tuple[Floats, Place] | None = None
    before, caution = np.full(len(fits), np.inf), np.zeros(len(fits))
    objective, patience = penalties.objective(place), surface.patience
    for _ in range(_MOST_STEPS):
        target, bend = _cautious_target(surface, place, penalties, caution)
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
        place, objective, shares = _improved(
            surface, place, objective, penalties, target, bend, renew
        )
        caution *= 0.1 * (length > 10 * tolerances)
        if np.count_nonzero(wild := shares < 0.01):
            reach = np.square((target - origin) * surface.scaling.factors[place.samples]).sum(1)
            caution = np.divide(bend, shares * reach, out=caution, where=wild & (reach > 0))
        before = np.maximum(length, 1e-300)
    return not_converged()


def _cautious_target(
    surface: Surface, place: Place, penalties: Penalties, caution: Floats
) -> tuple[Floats, Floats]:
    """With a ridge round the present place, as in Levenberg (1944), after a wild step.

    A column that touches only rows of no curvature would else stall every other.
    """
    if not np.count_nonzero(caution):
        return surface.target(place, penalties)
    extra = caution[:, np.newaxis] * surface.scaling.factors[place.samples] ** 2
    held = place._replace(gradient=place.gradient + extra * place.coefficients)
    return surface.target(held, penalties._replace(ridges=penalties.ridges + extra))


def _improved(
    surface: Surface,
    place: Place,
    objective: Floats,
    penalties: Penalties,
    target: Floats,
    bend: Floats,
    renew: Mask,
) -> tuple[Place, Floats, Floats]:
    """Go as far towards `target` as lowers the objective and throws no row far the wrong way."""
    ceiling, allowed = objective * (1 + 1e-11) + 1e-15, 1.5 * place.worst + 8
    # Shorter steps are written over `after`, and each is measured from the whole one.
    after, shares = surface.place(place.samples, target.copy(), renew, place), np.ones(len(target))
    for _ in range(_MOST_HALVINGS):
        reached = penalties.objective(after)
        good = (reached <= ceiling - 0.01 * shares * bend) & (after.worst <= allowed)
        if np.count_nonzero(good) == len(good):
            return after, reached, shares
        bad = np.flatnonzero(~good)
        shares[bad] *= np.fmin(0.5, allowed[bad] / np.maximum(after.worst[bad], 1))
        at = place.coefficients[bad]
        nearer = at + shares[bad, np.newaxis] * (target[bad] - at)
        after.put(bad, surface.place(place.samples[bad], nearer, np.ones(len(bad), bool), None))
    return not_converged()
