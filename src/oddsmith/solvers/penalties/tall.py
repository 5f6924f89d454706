"""More rows than columns: each fit holds a k by k curvature, and the rows are a stream."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.design.block import BinomialBlock
from oddsmith.solvers.likelihood import block_sums
from oddsmith.solvers.newton import batched_matvec
from oddsmith.solvers.penalties.active_set import DenseSystem, solve_l1_quadratic
from oddsmith.solvers.penalties.descent import (
    PenalisedProblem,
    PenaltyWeights,
    ProximalIterate,
    hat_trace,
)
from oddsmith.solvers.sums import LikelihoodSums, add_sums
from oddsmith.sources.stream import InMemoryStream, SingleChunk, Stream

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
