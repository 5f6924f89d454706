"""Proximal Newton (Lee, Sun and Saunders 2014), renewing a curvature only when it stops paying."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, log10
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.optimize.newton import raise_not_converged
from oddsmith.optimize.penalties.active_set import DenseSystem, solve_positive_definite
from oddsmith.optimize.penalties.column_scaling import ColumnScaling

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


# Fits along a falling sequence of strengths, each started from the one before.

_STRENGTHS_PER_DECADE, _MAX_STRENGTHS = 12, 100
_MIN_MIX = 1e-3  # Ridge has no strength that zeroes everything, so it starts as this mix would.
_EXACT = 1e-7  # One more exact step leaves about the square of this.


def null_iterate(surface: PenalisedProblem) -> ProximalIterate:
    """Each sample's fit of the intercept alone."""
    factors = surface.scaling.penalty_factors
    barred = PenaltyWeights(np.where(factors > 0, 1e100, 0.0), np.zeros_like(factors))
    return proximal_newton(surface, surface.start(), barred, np.full(len(factors), 1e-11))[1]


def strength_grid(
    surface: PenalisedProblem, null: ProximalIterate, mix: float, depth: float
) -> Floats:
    """From where the first sample's coefficients all vanish, down to `depth` times that.

    Columns that are not standardised enter at strengths as varied as their sizes, so the grid
    goes on until the penalty on the smallest has fallen as far.
    """
    scaling = surface.scaling
    live = (scaling.penalty_factors[0] > 0) & (scaling.scales[0] > 0)
    pulls, factors = np.abs(null.gradient[0, live]), scaling.penalty_factors[0, live]
    if pulls.max(initial=0) < 1e-14:
        return np.ones(1)
    top = (pulls / np.maximum(mix * factors, _MIN_MIX * (1 - mix) * factors**2)).max()
    bottom = depth * pulls.max() / (mix * factors + (1 - mix) * factors**2).max()
    count = ceil(_STRENGTHS_PER_DECADE * log10(top / bottom) - 1e-6) + 1
    return np.geomspace(top, bottom, min(count, _MAX_STRENGTHS))


def follow_path(
    surface: PenalisedProblem,
    place: ProximalIterate,
    strengths: Floats,
    mix: float,
    tolerances: Floats,
    at_once: int,
) -> Iterator[Floats]:
    """The coefficients, (s, k), at each strength. `at_once` strengths share their passes."""
    count = len(tolerances)
    for start in range(0, len(strengths), at_once):
        some = strengths[start : start + at_once]
        fits = np.tile(np.arange(count), len(some))
        penalties = surface.penalties(fits, some.repeat(count), mix)
        found, place = proximal_newton(surface, place.take(fits), penalties, tolerances[fits])
        place = place.take(slice(-count, None))
        yield from found.reshape(len(some), count, -1)


def approximate_solution(
    surface: PenalisedProblem, strength: float, mix: float
) -> tuple[Floats, ProximalIterate]:
    """Near enough to a subsample's minimum to start from."""
    start = surface.start()
    penalties = surface.penalties(start.samples, np.array([strength]), mix)
    return proximal_newton(surface, start, penalties, np.array([0.02]))


def solve_exactly(
    surface: PenalisedProblem, place: ProximalIterate, strength: float, mix: float
) -> tuple[Floats, ProximalIterate]:
    """One fit's minimum, and a place beside it with its exact curvature."""
    penalties = surface.penalties(place.samples, np.array([strength]), mix)
    found, place = proximal_newton(surface, place, penalties, np.array([_EXACT]), exact=True)
    return found[0], place


def penalised_df(
    surface: PenalisedProblem, place: ProximalIterate, found: Floats, ridge: float
) -> float:
    """The trace of the hat matrix of the columns in the model; for the lasso, their rank."""
    intercept = surface.scaling.intercept
    columns = np.flatnonzero(found[intercept:]) + intercept
    ridges = ridge * surface.scaling.penalty_factors[place.samples[0], columns] ** 2
    return intercept + surface.effective_df(place, columns, ridges)
