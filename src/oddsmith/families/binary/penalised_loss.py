"""The binomial loss for a penalised fit with more rows than columns.

The rows are a stream, and each fit keeps a k by k information matrix.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Generic, TypeVar

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import block_sums
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import batched_matvec
from oddsmith.optimize.penalties.active_set import (
    DenseSystem,
    solve_l1_quadratic,
)
from oddsmith.optimize.penalties.proximal_newton import (
    PenalisedProblem,
    PenaltyWeights,
    ProximalIterate,
    hat_trace,
)

_CELLS_IN_CACHE = 40_000  # Fits x rows.
_ROWS_IN_CACHE = 8_192
NARROW_COLUMNS = 64  # Up to here a k by k information matrix is cheap.


B = TypeVar("B")


@dataclass(frozen=True)
class TallProblem(PenalisedProblem, Generic[B]):
    blocks: Stream[B]
    always_refresh: bool = field(default=False, kw_only=True)

    @abstractmethod
    def total(self, samples: Array, coefficients: Floats, refresh: Mask) -> LikelihoodSums:
        """Every fit's sums on unscaled columns, with the information of those that `refresh`."""

    @property
    def refresh_ratio(self) -> float:
        """Higher where the information costs much more than a pass for the gradient."""
        if self.always_refresh:
            return 0
        in_memory = isinstance(self.blocks, SingleChunk | InMemoryStream)
        return 0.5 if in_memory and self.scaling.scales.shape[1] > NARROW_COLUMNS else 0.25

    def evaluate(
        self, samples: Array, coefficients: Floats, refresh: Mask, last: ProximalIterate | None
    ) -> ProximalIterate:
        scales, weights = self.scaling.scales[samples], self.scaling.weights[samples]
        sums = self.total(samples, coefficients * scales, refresh)
        gradient = sums.gradient * scales / weights[:, np.newaxis]
        information = sums.information
        if information is not None:
            factors = (scales / np.sqrt(weights)[:, np.newaxis])[refresh]
            information *= factors[:, :, np.newaxis]
            information *= factors[:, np.newaxis, :]
        loglik = sums.loglik / weights
        if last is not None and not refresh.all():
            refreshed, information = information, _bfgs_update(last, coefficients, loglik, gradient)
            if refreshed is not None:
                information[refresh] = refreshed
        assert information is not None
        return ProximalIterate(
            samples, coefficients, loglik, gradient, sums.max_loss, information, refresh
        )

    def solve_subproblem(
        self, point: ProximalIterate, penalties: PenaltyWeights
    ) -> tuple[Floats, Floats]:
        system, at = DenseSystem.of(point.information, penalties.l2), point.coefficients
        target = solve_l1_quadratic(system, at, point.gradient - penalties.l2 * at, penalties.l1)
        return target, np.vecdot(target - at, system.matvec(target - at))

    def effective_df(self, point: ProximalIterate, columns: Array, l2: Floats) -> float:
        whole = point.information[0]
        part = whole.take(columns, axis=0).take(columns, axis=1)
        if self.scaling.intercept:
            part -= whole[columns, :1] * (whole[0, columns] / whole[0, 0])
        return hat_trace(part, l2)


class BinomialProblem(TallProblem[BinomialBlock]):
    def total(self, samples: Array, coefficients: Floats, refresh: Mask) -> LikelihoodSums:
        return self.blocks.fold(partial(_sums, samples, coefficients, refresh), add_sums)


def _bfgs_update(
    last: ProximalIterate, coefficients: Floats, loglik: Floats, gradient: Floats
) -> Floats:
    """The BFGS update of the last information matrix.

    It is first scaled by the change in the loss, since a row's variance and its loss fall together.
    """
    shrinkage = np.minimum(loglik, -1e-300) / np.minimum(last.loglik, -1e-300)
    scaled = last.information * shrinkage.clip(0.1, 10)[:, np.newaxis, np.newaxis]
    s, y = coefficients - last.coefficients, last.gradient - gradient
    hs = batched_matvec(scaled, s)
    sy, shs = np.vecdot(s, y), np.vecdot(s, hs)
    # The secant of a tiny step, or of one along aliased columns, is rounding error.
    usable = np.minimum(sy, shs) > 1e-20 + 1e-8 * np.vecdot(s, s)
    vectors = np.stack([y, hs], axis=1)
    factors = usable[:, np.newaxis] / np.where(usable, [sy, -shs], 1).T
    information: Floats = (vectors * factors[:, :, np.newaxis]).transpose(0, 2, 1) @ vectors
    information += scaled
    return information


def _sums(
    samples: Array, coefficients: Floats, refresh: Mask, block: BinomialBlock
) -> LikelihoodSums:
    """Every fit's sums, with the information only of those that `refresh`."""
    count = len(samples)
    if count == len(block.yes) == 1:
        return block_sums(coefficients, bool(refresh[0]), block)
    if len(block) > 2 * _ROWS_IN_CACHE and count > 1 and not block.coded:
        pieces = (
            block.take(slice(at, at + _ROWS_IN_CACHE))
            for at in range(0, len(block), _ROWS_IN_CACHE)
        )
        return reduce(add_sums, (_sums(samples, coefficients, refresh, each) for each in pieces))
    loglik, max_loss = np.empty((2, count))
    gradient, matrices = np.empty_like(coefficients), []
    at_once = max(_CELLS_IN_CACHE // max(len(block), 1), 1 if block.coded else 12)
    for refreshing in (True, False):
        chosen = np.flatnonzero(refresh == refreshing)
        for start in range(0, len(chosen), at_once):
            fits = chosen[start : start + at_once]
            own = samples[fits] if len(block.yes) > 1 else slice(None)
            counted = block.with_response(block.yes[own], block.no[own])
            sums = block_sums(coefficients[fits], refreshing, counted)
            loglik[fits], gradient[fits], max_loss[fits] = sums.loglik, sums.gradient, sums.max_loss
            if sums.information is not None:
                matrices.append(sums.information)
    return LikelihoodSums(
        loglik, gradient, np.concatenate(matrices) if matrices else None, max_loss
    )
