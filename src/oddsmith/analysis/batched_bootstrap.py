"""Many bootstrap resamples of one maximum-likelihood fit, each a row of a matrix of weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.analysis.maxima import FOR_COEFFICIENTS, Lines, maxima
from oddsmith.analysis.performance import (
    AUC,
    BRIER,
    GINI,
    INTERCEPT,
    KS,
    LOG_LOSS,
    MEASURES,
    SLOPE,
    fits_its_own_rows,
)
from oddsmith.analysis.ranking import TIE, auc_and_ks
from oddsmith.analysis.refitting import refits_together
from oddsmith.analysis.scores import losses
from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows
from oddsmith.model.fit import Estimate
from oddsmith.model.resampling import Resamples
from oddsmith.sources.stream import Ready

_CELLS = 64_000  # Resamples x rows at once: about what stays in cache.


@dataclass(frozen=True)
class Batched:
    rows: Rows
    block: Block
    start: Floats
    weight_scale: float
    calibrated: bool  # Whether a fit's own calibration is perfect.

    @staticmethod
    def of(found: Estimate, prepared: Prepared) -> "Batched | None":
        """None where the rows are too many, or each resample needs a fit of its own."""
        if not (
            refits_together(found)
            and isinstance(prepared.rows, Ready)
            and isinstance(prepared.blocks, Ready)
        ):
            return None
        assert found.basis is not None and found.peak is not None
        block = found.basis.block(prepared.blocks.part)
        start, scale = found.peak.coefficients, prepared.design.weight_scale
        return Batched(prepared.rows.part, block, start, scale, fits_its_own_rows(found.model))

    @property
    def at_once(self) -> int:
        return max(_CELLS // (len(self.block) + self.block.width**2), 1)

    def optimism(self, resamples: Resamples, which: Sequence[int]) -> Floats:
        """Each measure on the resample, less the same on all the rows, (m, measures).

        A resample that separates, aliases or loses a level has NaN, and needs a fit of its own.
        """
        block = self.block
        yes, no = resamples.training(self.rows, which).weighted(self.rows, self.weight_scale)
        start = np.repeat(self.start, len(which), axis=0)
        coefficients = _maxima(lambda fits: block.counting(yes[fits], no[fits]), start, 1e-6)
        optimism = np.full((len(which), len(MEASURES)), np.nan)
        log_odds = block.log_odds(coefficients)
        sound = (np.ptp(log_odds, axis=1) > TIE) & yes.any(axis=1) & no.any(axis=1)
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
        groups[order] = np.cumsum(np.diff(rising, prepend=rising[:, :1]) > TIE, axis=1) + firsts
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
        found[INTERCEPT], found[SLOPE] = 0, 1
        if not calibrated:
            log_odds, ones = self.log_odds, np.ones((1, self.shape[1]))
            line = found[[INTERCEPT, SLOPE]].T
            found[SLOPE] = _maxima(lambda at: Lines(log_odds[at], yes[at], no[at]), line)[:, 1]
            shifts = _maxima(
                lambda at: Block(ones, yes[at], no[at], offset=log_odds[at]), line[:, :1]
            )
            found[INTERCEPT] = shifts[:, 0]
        return found.T

    def _by_group(self, amounts: Floats) -> Array:
        return np.bincount(self.groups, amounts.ravel(), amounts.size).reshape(self.shape)


def _maxima(
    block_of: Callable[[Array | slice], Block], start: Floats, step: float = FOR_COEFFICIENTS
) -> Floats:
    return maxima(lambda fits: Ready(block_of(fits)), start, step).coefficients
