"""Many refits of one maximum-likelihood model at once, each resample a row of weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.analysis.batched_fits import (
    COEFFICIENT_TOLERANCE,
    BlocksForFits,
    UnivariableBlock,
    batched_mle,
)
from oddsmith.analysis.performance.discrimination import TIE_TOLERANCE, auc_and_ks
from oddsmith.analysis.performance.metrics import MEASURES, is_calibrated_in_sample, measure_array
from oddsmith.analysis.performance.predicted_outcomes import losses
from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk
from oddsmith.design.block import BinomialBlock
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.model.estimators.penalised_problem import resample_weighted_blocks
from oddsmith.model.fitted import Estimate
from oddsmith.model.intervals import fits_per_batch
from oddsmith.model.model import FittedModel
from oddsmith.model.resampling import Resamples
from oddsmith.optimize.aliasing import Basis

FOLDS_PER_BATCH = 10  # Folds whose counts of a chunk are in memory together.
_MAX_DENSE_COLUMNS = 30  # With more, separate fits are faster, as they reuse their Hessians.
_CELLS_PER_BATCH = 64_000  # Resamples x rows: about what stays in cache.
_BOOTSTRAP_TOLERANCE = 1e-6  # Tight, because the order of the predictions must be exact.


@dataclass(frozen=True)
class BatchedRefits:
    """A resample that separates, aliases or loses a level is left to the general `Refitter`."""

    model: FittedModel
    prepared: PreparedData
    basis: Basis
    start: Floats
    whole: tuple[Rows, BinomialBlock] | None  # In the basis, if the data are a single block.

    @staticmethod
    def of(estimate: Estimate, prepared: PreparedData | None) -> "BatchedRefits | None":
        """None unless each refit is a maximum-likelihood fit of the very same columns."""
        model, basis, optimum, whole = estimate.model, estimate.basis, estimate.optimum, None
        if prepared is None or model.method != "ml" or any(x.knots for x in model.design.factors):
            return None
        if model.random_effects is not None or model.design.response is not None:
            return None
        assert basis is not None and optimum is not None
        if isinstance(prepared.rows, SingleChunk) and isinstance(prepared.blocks, SingleChunk):
            whole = prepared.rows.part, basis.transform(prepared.blocks.part)
        return BatchedRefits(model, prepared, basis, optimum.coefficients, whole)

    def fold_models(self, folds: Resamples) -> dict[int, FittedModel]:
        """By the fold's number, for those that converge."""
        if self.prepared.builder.n_dense_columns > _MAX_DENSE_COLUMNS:
            return {}
        models, size = {}, min(fits_per_batch(self.prepared), FOLDS_PER_BATCH)
        for first in range(0, folds.count, size):
            numbers = range(folds.count)[first : first + size]
            fitted, _ = self._solve(folds, numbers, COEFFICIENT_TOLERANCE)
            for at in np.flatnonzero(np.isfinite(fitted).all(axis=1)):
                coefficients = self.basis.to_original(fitted[at]).copy()
                coefficients[self.basis.aliases.columns] = np.nan
                models[numbers[at]] = replace(self.model, coefficients=coefficients)
        return models

    @property
    def resamples_per_batch(self) -> int:
        return max(_CELLS_PER_BATCH // (self.prepared.n_rows + self.start.size**2), 1)

    def optimism(self, resamples: Resamples, numbers: Sequence[int]) -> Floats:
        """Each measure on the resample less the same on all the rows, (m, measures); or NaN."""
        assert self.whole is not None
        _, block = self.whole
        coefficients, blocks = self._solve(resamples, numbers, _BOOTSTRAP_TOLERANCE)
        (drawn,), log_odds = blocks(slice(None)), block.log_odds(coefficients)
        optimism = np.full((len(numbers), len(MEASURES)), np.nan)
        valid = (np.ptp(log_odds, axis=1) > TIE_TOLERANCE) & drawn.yes.any(1) & drawn.no.any(1)
        if valid.any():
            predictions = _Predictions(log_odds[valid])
            calibrated = is_calibrated_in_sample(self.model)
            training = predictions.measures(drawn.yes[valid], drawn.no[valid], calibrated)
            optimism[valid] = training - predictions.measures(block.yes, block.no, False)
        return optimism

    def _solve(
        self, resamples: Resamples, numbers: Sequence[int], tolerance: float
    ) -> tuple[Floats, BlocksForFits]:
        """The coefficients in the basis, NaN where unsolved; and the resampled blocks."""
        blocks = self._blocks(resamples, np.array(numbers))
        start = np.repeat(self.start, len(numbers), axis=0)
        return batched_mle(blocks, start, tolerance).coefficients, blocks

    def _blocks(self, resamples: Resamples, numbers: Array) -> BlocksForFits:
        if self.whole is None:
            return lambda fits: self.basis.transform_stream(
                resample_weighted_blocks(
                    self.prepared, partial(resamples.training, which=numbers[fits].tolist())
                )
            )
        rows, block = self.whole
        counts = resamples.training(rows, numbers.tolist())
        yes, no = counts.weighted(rows, self.prepared.design.weight_scale)
        return lambda fits: SingleChunk(block.with_response(yes[fits], no[fits]))


class _Predictions:
    """m fits' log odds for the same n rows, ranked once for any weighting of the rows."""

    def __init__(self, log_odds: Floats) -> None:
        self._log_odds, self._losses = log_odds, (losses(log_odds, True), losses(log_odds, False))
        firsts = np.arange(0, log_odds.size, log_odds.shape[1])[:, np.newaxis]
        order = np.argsort(log_odds, axis=1) + firsts
        rising = log_odds.take(order)
        is_new = np.diff(rising, prepend=rising[:, :1]) > TIE_TOLERANCE
        self._tie_groups = np.empty(log_odds.size, np.intp)  # Numbered on from fit to fit.
        self._tie_groups[order] = np.cumsum(is_new, axis=1) + firsts

    def measures(self, yes: Floats, no: Floats, calibrated: bool) -> Floats:
        log_odds, yes, no = np.broadcast_arrays(self._log_odds, yes, no)
        auc, ks = auc_and_ks(self._by_tie_group(yes), self._by_tie_group(no))
        summed = np.vecdot(self._losses[0], yes) + np.vecdot(self._losses[1], no)
        mean_losses = summed / (yes.sum(axis=1) + no.sum(axis=1))
        if calibrated:
            return measure_array(mean_losses, auc, ks, 0, 1)
        ones, perfect = np.ones((1, log_odds.shape[1])), np.tile([0.0, 1.0], (len(yes), 1))
        line = batched_mle(
            lambda at: SingleChunk(UnivariableBlock(log_odds[at], yes[at], no[at])),
            perfect,
            COEFFICIENT_TOLERANCE,
        )
        shift = batched_mle(
            lambda at: SingleChunk(BinomialBlock(ones, yes[at], no[at], offset=log_odds[at])),
            np.zeros((len(yes), 1)),
            COEFFICIENT_TOLERANCE,
        )
        return measure_array(
            mean_losses, auc, ks, shift.coefficients[:, 0], line.coefficients[:, 1]
        )

    def _by_tie_group(self, weights: Floats) -> Array:
        return np.bincount(self._tie_groups, weights.ravel(), weights.size).reshape(weights.shape)
