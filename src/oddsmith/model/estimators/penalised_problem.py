"""A model's rows as the penalised solver takes them: all of them, or each fold's training rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, concatenate_rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.objectives import split_for_threads
from oddsmith.families.binary.penalised_loss import TallProblem, WideProblem
from oddsmith.model.resampling import Folds, ResampleCounts, full_sample_counts
from oddsmith.optimize.penalties.column_scaling import find_origins, find_scaling, shift_columns
from oddsmith.optimize.penalties.proximal_newton import (
    PenalisedProblem,
    ProximalIterate,
    approximate_solution,
)

ALL_ROWS = -1  # A sample is this, or the number of the fold that it leaves out.
_NARROW = 64  # Up to here a k by k curvature is cheap, however few the rows.
_TINY = 300_000  # Rows x columns^2 below which a curvature costs less than deciding against it.


def is_wide(prepared: PreparedData) -> bool:
    return prepared.design.n_columns > max(prepared.n_rows, _NARROW)


def is_tiny(prepared: PreparedData) -> bool:
    return prepared.n_rows * prepared.design.n_columns**2 <= _TINY


def penalised_problem(
    prepared: PreparedData,
    standardize: bool,
    folds: Folds | None = None,
    samples: Sequence[int] = (ALL_ROWS,),
) -> PenalisedProblem:
    """`ALL_ROWS` comes first, if it is among the `samples`."""
    rows, packer, intercept = prepared.rows, prepared.builder, prepared.design.intercept
    counts = partial(_training, folds, samples)
    blocks: Stream[BinomialBlock]
    probes: Stream[BinomialBlock]
    if isinstance(rows, SingleChunk) or is_wide(prepared):
        whole = _one_block(packer, counts, list(rows))
        blocks = probes = SingleChunk(
            whole.densified() if is_wide(prepared) or is_tiny(prepared) else whole
        )
    else:
        blocks = resample_weighted_blocks(prepared, counts)
        probes = (
            prepared.blocks if prepared.pilot_sample is None else SingleChunk(prepared.pilot_sample)
        )
    origins, shifts = find_origins(probes, intercept)
    if intercept:
        blocks = blocks.map(partial(shift_columns, origins))
    if isinstance(blocks, SingleChunk) and is_wide(prepared):
        return WideProblem(
            find_scaling(blocks, origins, shifts, intercept, standardize), blocks.part
        )
    if isinstance(blocks, SingleChunk):
        blocks = split_for_threads(blocks.part)
    scaling = find_scaling(blocks, origins, shifts, intercept, standardize)
    return TallProblem(scaling, blocks, always_refresh=is_tiny(prepared))


def penalised_warm_start(
    prepared: PreparedData, surface: PenalisedProblem, strength: float, mix: float
) -> ProximalIterate:
    """A place near the fit to all the rows: that of a subsample, where the rows are many."""
    if not isinstance(surface, TallProblem) or (sample := prepared.pilot_sample) is None:
        return surface.start()
    sample = sample.with_response(sample.yes[np.newaxis], sample.no[np.newaxis])
    small = replace(
        surface, blocks=split_for_threads(shift_columns(surface.scaling.origins, sample))
    )
    found, near = approximate_solution(small, strength, mix)
    # With no step from it, the subsample's curvature is taken over as it is.
    return surface.evaluate(
        near.samples, found, np.zeros(1, bool), near._replace(coefficients=found)
    )


def resample_weighted_blocks(
    prepared: PreparedData, counts: Callable[[Rows], ResampleCounts]
) -> Stream[BinomialBlock]:
    """The blocks, with each row counted once for each of several samples."""
    return prepared.rows.flat_map(partial(_each_block, prepared.builder, counts))


def _each_block(
    packer: DesignMatrixBuilder, counts: Callable[[Rows], ResampleCounts], part: Rows
) -> Iterator[BinomialBlock]:
    yes, no = counts(part).weighted(part, packer.design.weight_scale)
    for cut in packer.block_slices(len(part)):
        yield packer.from_rows(part.take(cut)).with_response(yes[:, cut], no[:, cut])


def _one_block(
    packer: DesignMatrixBuilder, counts: Callable[[Rows], ResampleCounts], parts: list[Rows]
) -> BinomialBlock:
    scale = packer.design.weight_scale
    yes, no = np.concatenate([counts(part).weighted(part, scale) for part in parts], axis=2)
    return packer.from_rows(concatenate_rows(parts)).with_response(yes, no)


def _training(folds: Folds | None, samples: Sequence[int], part: Rows) -> ResampleCounts:
    if folds is None or list(samples) == [ALL_ROWS]:
        return full_sample_counts(part)
    trained = folds.training(part, [each for each in samples if each != ALL_ROWS])
    if samples[0] != ALL_ROWS:
        return trained
    return ResampleCounts(*map(np.concatenate, zip(full_sample_counts(part), trained, strict=True)))
