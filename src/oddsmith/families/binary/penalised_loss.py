"""The binomial loss as the penalised solver takes it, for tall data and for wide data."""

from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import block_sums, sums_from_tails, tail_probabilities
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import batched_matvec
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

# More rows than columns: each fit holds a k by k curvature, and the rows are a stream.

_CELLS_IN_CACHE = 40_000  # Fits x rows.
_LONG = 8_192
_NARROW = 64


@dataclass(frozen=True)
class TallProblem(PenalisedProblem):
    blocks: Stream[BinomialBlock]
    always_refresh: bool = False

    @property
    def refresh_ratio(self) -> float:
        """More where a curvature is dear beside one more pass."""
        if self.always_refresh:
            return 0
        in_memory = isinstance(self.blocks, SingleChunk | InMemoryStream)
        return 0.5 if in_memory and self.scaling.scales.shape[1] > _NARROW else 0.25

    def evaluate(
        self, samples: Array, coefficients: Floats, renew: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        scales, weights = self.scaling.scales[samples], self.scaling.weights[samples]
        sums = self.blocks.fold(partial(_sums, samples, coefficients * scales, renew), add_sums)
        gradient = sums.gradient * scales / weights[:, np.newaxis]
        curvature = sums.information
        if curvature is not None:
            rooted = (scales / np.sqrt(weights)[:, np.newaxis])[renew]
            curvature *= rooted[:, :, np.newaxis]
            curvature *= rooted[:, np.newaxis, :]
        loglik = sums.loglik / weights
        if last is not None and np.count_nonzero(renew) < len(renew):
            renewed, curvature = curvature, _bfgs_update(last, coefficients, loglik, gradient)
            if renewed is not None:
                curvature[renew] = renewed
        assert curvature is not None
        return ProximalIterate(
            samples, coefficients, loglik, gradient, sums.max_loss, curvature, renew
        )

    def solve_subproblem(
        self, place: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        system, at = DenseSystem.of(place.information, penalties.l2), place.coefficients
        target = solve_l1_quadratic(system, at, place.gradient - penalties.l2 * at, penalties.l1)
        step = target - at
        return target, np.vecdot(step, system.matvec(step))

    def effective_df(self, place: ProximalIterate, columns: Array, ridges: Floats) -> float:
        whole = place.information[0]
        part = whole.take(columns, axis=0).take(columns, axis=1)
        if self.scaling.intercept:
            part -= whole[columns, :1] * (whole[0, columns] / whole[0, 0])
        return hat_trace(part, ridges)


def _bfgs_update(
    last: ProximalIterate, coefficients: Floats, loglik: Floats, gradient: Floats
) -> Floats:
    """The last curvature, corrected along the step as in BFGS.

    First it is shrunk as the loss has been, for a row's variance and its loss fall together.
    """
    shrinkage = np.minimum(loglik, -1e-300) / np.minimum(last.loglik, -1e-300)
    known = last.information * shrinkage.clip(0.1, 10)[:, np.newaxis, np.newaxis]
    step, fall = coefficients - last.coefficients, last.gradient - gradient
    expected = batched_matvec(known, step)
    seen, bend = np.vecdot(step, fall), np.vecdot(step, expected)
    # What a tiny step, or one along repeated columns, says of the curvature is rounding error.
    usable = np.minimum(seen, bend) > 1e-20 + 1e-8 * np.vecdot(step, step)
    both = np.stack([fall, expected], axis=1)
    shares = usable[:, np.newaxis] / np.where(usable, [seen, -bend], 1).T
    curvature: Floats = (both * shares[:, :, np.newaxis]).transpose(0, 2, 1) @ both
    curvature += known
    return curvature


def _sums(
    samples: Array, coefficients: Floats, renew: Mask, block: BinomialBlock
) -> LikelihoodSums:
    """Every fit's sums, with curvatures only for those that `renew`."""
    count = len(samples)
    if count == len(block.yes) == 1:
        return block_sums(coefficients, bool(renew[0]), block)
    if len(block) > 2 * _LONG and count > 1 and not block.coded:
        pieces = (block.take(slice(at, at + _LONG)) for at in range(0, len(block), _LONG))
        return reduce(add_sums, (_sums(samples, coefficients, renew, each) for each in pieces))
    loglik, worst = np.empty((2, count))
    gradient, curvatures = np.empty_like(coefficients), []
    at_once = max(_CELLS_IN_CACHE // max(len(block), 1), 1 if block.coded else 12)
    for renewing in (True, False):
        chosen = np.flatnonzero(renew == renewing)
        for start in range(0, len(chosen), at_once):
            fits = chosen[start : start + at_once]
            own = samples[fits] if len(block.yes) > 1 else slice(None)
            counted = block.with_response(block.yes[own], block.no[own])
            sums = block_sums(coefficients[fits], renewing, counted)
            loglik[fits], gradient[fits], worst[fits] = sums.loglik, sums.gradient, sums.max_loss
            if sums.information is not None:
                curvatures.append(sums.information)
    return LikelihoodSums(
        loglik, gradient, np.concatenate(curvatures) if curvatures else None, worst
    )


# More columns than rows: each fit's curvature is a weight for each row, and no k by k is formed.
#
# A step uses the few columns that are in the model or pressing to enter. Where those outnumber the
# rows, as they do under ridge, Woodbury's identity makes it an n by n problem.

_MIN_ENTRANTS = 24
_SLIGHT, _MAX_APART = 1e-7, 300
_NEARLY = 0.9  # A column that pulls with this share of its threshold may enter during the step.


@dataclass(frozen=True)
class WideProblem(PenalisedProblem):
    block: BinomialBlock  # All the rows, dense.
    _kernels: dict[int, tuple[Mask, Floats]] = field(default_factory=dict)

    def evaluate(
        self, samples: Array, coefficients: Floats, renew: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        scales, weights = self.scaling.scales[samples], self.scaling.weights[samples, np.newaxis]
        block = self.block.with_response(
            self.block.yes[samples] / weights, self.block.no[samples] / weights
        )
        rows = tail_probabilities(coefficients * scales, block)
        loglik, gradient, _, worst = sums_from_tails(rows, False, block)
        curvature = block.totals * rows.minority_probability / rows.inverse_majority_probability
        exact = np.ones(len(samples), bool)
        return ProximalIterate(
            samples, coefficients, loglik, gradient * scales, worst, curvature, exact
        )

    def solve_subproblem(
        self, place: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        at, (thresholds, ridges) = place.coefficients, penalties
        pull = place.gradient - ridges * at
        inside = (at != 0) | (thresholds == 0)
        urge = np.where(inside, np.inf, np.abs(pull) / np.where(inside, 1, thresholds))
        held = np.count_nonzero(inside, axis=1)
        wanted = np.count_nonzero(urge > _NEARLY, axis=1)
        size = max(np.minimum(wanted, held + np.maximum(held, _MIN_ENTRANTS)).max(), 1)
        if size > 1.5 * len(self.block) and ridges[:, -1].all():
            implicit = _ImplicitSystem(self, place.samples, place.information, ridges)
            target = solve_l1_quadratic(implicit, at, pull, thresholds)
            return target, np.vecdot(target - at, implicit.matvec(target - at))
        columns = np.sort(np.argpartition(urge, -size, axis=1)[:, -size:], axis=1)
        chosen = np.arange(len(at))[:, np.newaxis], columns
        rooted = self.block.dense[columns]
        rooted *= self.scaling.scales[place.samples[:, np.newaxis], columns, np.newaxis]
        rooted *= np.sqrt(place.information)[:, np.newaxis]
        system = DenseSystem.of(rooted @ rooted.transpose(0, 2, 1), ridges[chosen])
        target = np.zeros_like(at)
        target[chosen] = solve_l1_quadratic(system, at[chosen], pull[chosen], thresholds[chosen])
        step = target[chosen] - at[chosen]
        return target, np.vecdot(step, system.matvec(step))

    def effective_df(self, place: ProximalIterate, columns: Array, ridges: Floats) -> float:
        weights, scales = place.information[0], self.scaling.scales[place.samples[0], columns]
        rooted = self.block.dense[columns] * scales[:, np.newaxis]
        if self.scaling.intercept:
            rooted -= (rooted @ weights / weights.sum())[:, np.newaxis]
        rooted *= np.sqrt(weights)
        if len(columns) <= len(weights) or not ridges.all():
            return hat_trace(rooted @ rooted.T, ridges)
        rooted /= np.sqrt(ridges)[:, np.newaxis]
        if ridges.min() > _SLIGHT * weights.sum():
            return hat_trace(rooted.T @ rooted, np.ones(len(weights)))
        squares = np.linalg.svdvals(rooted) ** 2  # Squaring first would lose the small ones.
        return float(np.sum(squares / (1 + squares)))

    def kernel(self, sample: int, active: Mask) -> Floats:
        """X X' over the active columns as the penalty sizes them, mended from the last call's."""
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
class _ImplicitSystem:
    """X' diag(weights) X + diag(ridges), where only an intercept has no ridge."""

    surface: WideProblem
    samples: Array
    weights: Floats
    ridges: Floats

    def matvec(self, vectors: Floats) -> Floats:
        block, scales = self.surface.block, self.surface.scaling.scales[self.samples]
        bent = block.rmatvec(self.weights * block.matvec(vectors * scales))
        return np.asarray(bent * scales + self.ridges * vectors)

    def solve(self, active: Mask, right: Floats) -> Floats:
        block, scaling = self.surface.block, self.surface.scaling
        scales, roots = scaling.scales[self.samples], np.sqrt(self.weights)
        # Dividing by a ridge of nearly 0 would lose every digit, so those columns are solved apart.
        free = active & (self.ridges < _SLIGHT * self.weights.sum(axis=1, keepdims=True))
        most = max(len(block), _MAX_APART)
        for at in np.flatnonzero(np.count_nonzero(free, axis=1) > most).tolist():
            free[at, np.argsort(self.ridges[at])[most:]] = False
        held = active & ~free
        inverses = np.divide(1, self.ridges, out=np.zeros_like(right), where=held)
        moved, apart = roots * block.matvec(right * inverses * scales), np.zeros_like(right)
        strengths = self.ridges[:, -1] / scaling.penalty_factors[self.samples, -1] ** 2
        for at, (sample, root) in enumerate(zip(self.samples.tolist(), roots, strict=True)):
            matrix = self.surface.kernel(sample, held[at]) * root
            matrix *= root[:, np.newaxis] / strengths[at]
            matrix.flat[:: len(root) + 1] += 1
            own = np.flatnonzero(free[at])
            columns = block.dense[own] * scales[at, own, np.newaxis] * root
            solved = solve_positive_definite(matrix, np.vstack([moved[at], columns]).T)
            left = DenseSystem.of((columns @ solved[:, 1:])[np.newaxis], self.ridges[at, own])
            apart[at, own] = solve_positive_definite(
                left.matrices[0], right[at, own] - columns @ solved[:, 0]
            )
            moved[at] = solved[:, 0] + solved[:, 1:] @ apart[at, own]
        return np.asarray(apart + inverses * (right - scales * block.rmatvec(roots * moved)))

    def take(self, fits: Array) -> "_ImplicitSystem":
        return _ImplicitSystem(
            self.surface, self.samples[fits], self.weights[fits], self.ridges[fits]
        )
