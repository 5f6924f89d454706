"""The way back from a fit to its input's rows, and from results in parts to whole columns."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.core.threads import run_in_order
from oddsmith.design.design import Design
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.model.fitted import Fit

T = TypeVar("T")

_WORTH_THREADS = 100_000  # Values.


def used_rows(design: Design, batch: Batch) -> Rows:
    """The batch's rows that the fit used, one by one."""
    return recode_rows(design, encode_rows(design.plan, batch))


def used_batch(batch: Batch, rows: Rows) -> Batch:
    """The raw columns of just those rows."""
    return batch if rows.used is None else batch.take(rows.places)


def unaggregated_rows(fit: Fit) -> Stream[Rows]:
    """The rows used, never as counts, so that each knows its place in the input."""
    held = None if fit.cached_rows is None else fit.cached_rows.rows
    if isinstance(held, SingleChunk) and not held.part.reduced:
        return held
    return fit.batches().map(partial(used_rows, fit.model.design))


def bin_indices(edges: Array, values: Floats) -> Array:
    """How many of up to 255 edges each value reaches: among few, far faster than a search."""
    return np.asarray((edges[:, np.newaxis] <= values).view(np.uint8).sum(axis=0, dtype=np.uint8))


def elementwise_max(first: Floats, second: Floats) -> Floats:
    """A `merge` for largest values."""
    return np.maximum(first, second)


def run_all(tasks: Iterable[Callable[[], T]], values: int) -> list[T]:
    """On threads, if the tasks have enough `values` to work on between them."""
    return list(run_in_order(tasks)) if values > _WORTH_THREADS else [task() for task in tasks]


def concatenate_chunks(parts: Iterable[Floats], rows: int | None) -> Floats:
    """Joined along the last axis as they come, so that each part's memory serves the next."""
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
