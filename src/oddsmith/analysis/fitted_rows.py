"""Access to the rows of a fit, and refitting a model to other rows or terms."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.design import Design
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.estimators.gee import ExchangeableGEE
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.model import FittedModel


def used_rows(design: Design, batch: Batch) -> Rows:
    """The batch's rows that the fit used, not aggregated."""
    return recode_rows(design, encode_rows(design.plan, batch))


def used_batch(batch: Batch, rows: Rows) -> Batch:
    """The raw columns of the rows used."""
    return batch if rows.used is None else batch.take(rows.batch_positions)


def unaggregated_rows(fit: Fit) -> Stream[Rows]:
    """The rows used, never as counts, so that each knows its place in the input."""
    cached = None if fit.cached_rows is None else fit.cached_rows.rows
    if isinstance(cached, SingleChunk) and not cached.part.is_aggregated:
        return cached
    return fit.batches().map(partial(used_rows, fit.model.design))


def bin_indices(edges: Array, values: Floats) -> Array:
    """How many of at most 255 edges lie at or below each value; faster than a binary search."""
    return np.asarray((edges[:, np.newaxis] <= values).view(np.uint8).sum(axis=0, dtype=np.uint8))


def concatenate_chunks(parts: Iterable[Floats], rows: int | None) -> Floats:
    """Concatenate along the last axis. Given the number of `rows`, no chunk is kept twice."""
    if rows is None:
        return np.concatenate(list(parts), axis=-1)
    whole, start = None, 0
    for part in parts:
        if whole is None:
            whole = part if part.shape[-1] == rows else np.empty((*part.shape[:-1], rows))
        if whole is not part:
            whole[..., start : (start := start + part.shape[-1])] = part
    assert whole is not None
    return whole


def refit_estimator(model: FittedModel) -> Estimator:
    """Firth's method if the user asked for it; otherwise only where the refit is separated."""
    if model.statistics.correlation is not None:
        return ExchangeableGEE()
    asked = model.statistics.requested_method
    return MaximumLikelihood(asked if asked in FIRTH_METHODS else "auto")


def refit(model: FittedModel, prepared: PreparedData) -> Estimate:
    """Fit other terms or rows by the model's method, with its kind of covariance."""
    return refit_estimator(model).estimate(prepared, model.covariance.sandwich)
