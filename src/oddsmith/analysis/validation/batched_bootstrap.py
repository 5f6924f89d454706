"""Many bootstrap resamples of one maximum-likelihood fit, each a row of a matrix of weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.analysis.batched_fits import COEFFICIENT_TOLERANCE, UnivariableBlock, batched_mle
from oddsmith.analysis.performance.discrimination import TIE_TOLERANCE, auc_and_ks
from oddsmith.analysis.performance.metrics import (
    AUC,
    BRIER,
    CALIBRATION_INTERCEPT,
    CALIBRATION_SLOPE,
    GINI,
    KS,
    LOG_LOSS,
    MEASURES,
    is_calibrated_in_sample,
)
from oddsmith.analysis.performance.predicted_outcomes import losses
from oddsmith.analysis.validation.refit import can_batch_refits
from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk
from oddsmith.design.block import BinomialBlock
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.model.fitted import Estimate
from oddsmith.model.resampling import Resamples

_CELLS = 64_000  # Resamples x rows at once: about what stays in cache.


@dataclass(frozen=True)
class BatchedBootstrap:
    rows: Rows
    block: BinomialBlock
    start: Floats
    weight_scale: float
    calibrated: bool  # Whether a fit's own calibration is perfect.

    @staticmethod
    def of(found: Estimate, prepared: PreparedData) -> "BatchedBootstrap | None":
        """None where the rows are too many, or each resample needs a fit of its own."""
        if not (
            can_batch_refits(found)
            and isinstance(prepared.rows, SingleChunk)
            and isinstance(prepared.blocks, SingleChunk)
        ):
            return None
        assert found.basis is not None and found.optimum is not None
        block = found.basis.transform(prepared.blocks.part)
        start, scale = found.optimum.coefficients, prepared.design.weight_scale
        return BatchedBootstrap(
            prepared.rows.part, block, start, scale, is_calibrated_in_sample(found.model)
        )

    @property
    def batch_size(self) -> int:
        return max(_CELLS // (len(self.block) + self.block.n_columns**2), 1)

    def optimism(self, resamples: Resamples, which: Sequence[int]) -> Floats:
        """Each measure on the resample, less the same on all the rows, (m, measures).

        A resample that separates, aliases or loses a level has NaN, and needs a fit of its own.
        """
        block = self.block
        yes, no = resamples.training(self.rows, which).weighted(self.rows, self.weight_scale)
        start = np.repeat(self.start, len(which), axis=0)
        coefficients = _mle_coefficients(
            lambda fits: block.with_response(yes[fits], no[fits]), start, 1e-6
        )
        optimism = np.full((len(which), len(MEASURES)), np.nan)
        log_odds = block.log_odds(coefficients)
        sound = (np.ptp(log_odds, axis=1) > TIE_TOLERANCE) & yes.any(axis=1) & no.any(axis=1)
        if sound.any():
            predictions = _Predictions.of(log_odds[sound])
            own = predictions.measures(yes[sound], no[sound], self.calibrated)
            everyone = (np.broadcast_to(each, predictions.shape) for each in (block.yes, block.no))
            optimism[sound] = own - predictions.measures(next(everyone), next(everyone), False)
        return optimism


@dataclass(frozen=True)
class _Predictions:
    """m fits' log odds for the same n rows, with what all ways of counting the rows share."""

    log_odds: Floats
    groups: Array  # Each one's group of ties, in rising order, numbered on from fit to fit.
    losses: tuple[Floats, Floats]  # With the event, and without.

    @staticmethod
    def of(log_odds: Floats) -> "_Predictions":
        firsts = np.arange(0, log_odds.size, log_odds.shape[1])[:, np.newaxis]
        order = np.argsort(log_odds, axis=1) + firsts
        rising = log_odds.take(order)
        groups = np.empty(log_odds.size, np.intp)
        groups[order] = (
            np.cumsum(np.diff(rising, prepend=rising[:, :1]) > TIE_TOLERANCE, axis=1) + firsts
        )
        return _Predictions(log_odds, groups, (losses(log_odds, True), losses(log_odds, False)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.log_odds.shape

    def measures(self, yes: Floats, no: Floats, calibrated: bool) -> Floats:
        found = np.empty((len(MEASURES), len(yes)))
        found[[AUC, KS]] = auc_and_ks(self._by_group(yes), self._by_group(no))
        found[GINI] = 2 * found[AUC] - 1
        summed = np.vecdot(self.losses[0], yes) + np.vecdot(self.losses[1], no)
        found[[BRIER, LOG_LOSS]] = summed / (yes.sum(axis=1) + no.sum(axis=1))
        found[CALIBRATION_INTERCEPT], found[CALIBRATION_SLOPE] = 0, 1
        if not calibrated:
            log_odds, ones = self.log_odds, np.ones((1, self.shape[1]))
            line = found[[CALIBRATION_INTERCEPT, CALIBRATION_SLOPE]].T
            found[CALIBRATION_SLOPE] = _mle_coefficients(
                lambda at: UnivariableBlock(log_odds[at], yes[at], no[at]), line
            )[:, 1]
            shifts = _mle_coefficients(
                lambda at: BinomialBlock(ones, yes[at], no[at], offset=log_odds[at]), line[:, :1]
            )
            found[CALIBRATION_INTERCEPT] = shifts[:, 0]
        return found.T

    def _by_group(self, amounts: Floats) -> Array:
        return np.bincount(self.groups, amounts.ravel(), amounts.size).reshape(self.shape)


def _mle_coefficients(
    block_of: Callable[[Array | slice], BinomialBlock],
    start: Floats,
    step: float = COEFFICIENT_TOLERANCE,
) -> Floats:
    return batched_mle(lambda fits: SingleChunk(block_of(fits)), start, step).coefficients
