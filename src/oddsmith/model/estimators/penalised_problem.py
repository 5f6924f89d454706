"""A model's rows as the penalised solver takes them: all of them, or each fold's training rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.stream import SingleChunk, Stream, held
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, concatenate_rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.objectives import split_for_threads
from oddsmith.families.binary.penalised_loss import NARROW_COLUMNS, BinomialProblem
from oddsmith.families.binary.wide_penalised_loss import WideProblem
from oddsmith.families.categorical import CategoricalBlock, CategoricalFamily
from oddsmith.families.categorical_ridge import categorical_ridge
from oddsmith.families.registry import family_of
from oddsmith.model.resampling import Folds, ResampleCounts, full_sample_counts
from oddsmith.optimize.penalties.column_scaling import find_origins, find_scaling, shift_columns
from oddsmith.optimize.penalties.path import approximate_solution
from oddsmith.optimize.penalties.proximal_newton import (
    PenalisedProblem,
    ProximalIterate,
)

ALL_ROWS = -1  # A sample is this, or the number of the fold that it leaves out.
_TINY = 300_000  # Rows x columns^2 up to which it is quickest to recompute the information always.


def is_wide(prepared: PreparedData) -> bool:
    return prepared.design.n_columns > max(prepared.n_rows, NARROW_COLUMNS)


def is_tiny(prepared: PreparedData) -> bool:
    return prepared.n_rows * prepared.design.n_columns**2 <= _TINY


def penalised_problem(
    prepared: PreparedData,
    standardize: bool,
    folds: Folds | None = None,
    samples: Sequence[int] = (ALL_ROWS,),
) -> PenalisedProblem:
    """`ALL_ROWS` comes first, if it is among the `samples`."""
    rows, builder, intercept = prepared.rows, prepared.builder, prepared.design.intercept
    counts = partial(_training, folds, samples)
    if isinstance(family := family_of(prepared.design), CategoricalFamily):
        return categorical_ridge(prepared, family, level_blocks(prepared, counts), standardize)
    blocks: Stream[BinomialBlock]
    probes: Stream[BinomialBlock]
    if isinstance(rows, SingleChunk) or is_wide(prepared):
        whole = _one_block(builder, counts, list(rows))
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
    return BinomialProblem(scaling, blocks, always_refresh=is_tiny(prepared))


def penalised_warm_start(
    prepared: PreparedData, problem: PenalisedProblem, strength: float, mix: float
) -> ProximalIterate:
    """The starting iterate: the pilot sample's fit if there is a sample, else the null model."""
    if not isinstance(problem, BinomialProblem) or (sample := prepared.pilot_sample) is None:
        return problem.start()
    sample = sample.with_response(sample.yes[np.newaxis], sample.no[np.newaxis])
    blocks = split_for_threads(shift_columns(problem.scaling.origins, sample))
    pilot = BinomialProblem(problem.scaling, blocks, always_refresh=problem.always_refresh)
    coefficients, pilot_point = approximate_solution(pilot, strength, mix)
    # A step of zero makes the BFGS update keep the sample's information as it is.
    return problem.evaluate(
        pilot_point.samples,
        coefficients,
        np.zeros(1, bool),
        pilot_point._replace(coefficients=coefficients),
    )


def resample_weighted_blocks(
    prepared: PreparedData, counts: Callable[[Rows], ResampleCounts]
) -> Stream[BinomialBlock]:
    """The blocks, with each row counted once for each of several samples."""
    return prepared.rows.flat_map(partial(_each_block, prepared.builder, counts))


def level_blocks(
    prepared: PreparedData, counts: Callable[[Rows], ResampleCounts]
) -> Stream[CategoricalBlock]:
    """The same for an outcome of many levels."""
    blocks = prepared.rows.flat_map(partial(_each_level_block, prepared.builder, counts))
    if not isinstance(prepared.rows, SingleChunk):
        return blocks
    built = list(blocks)
    return held([built[0].densified()] if len(built) == 1 and is_tiny(prepared) else built)


def _each_level_block(
    builder: DesignMatrixBuilder, counts: Callable[[Rows], ResampleCounts], part: Rows
) -> Iterator[CategoricalBlock]:
    weights = np.add(*counts(part).weighted(part, builder.design.weight_scale))
    for cut in builder.block_slices(len(part)):
        block = builder.build_block(family_of(builder.design).block, part.take(cut))
        yield replace(block, case_weights=weights[:, cut])


def _each_block(
    builder: DesignMatrixBuilder, counts: Callable[[Rows], ResampleCounts], part: Rows
) -> Iterator[BinomialBlock]:
    yes, no = counts(part).weighted(part, builder.design.weight_scale)
    for cut in builder.block_slices(len(part)):
        yield builder.from_rows(part.take(cut)).with_response(yes[:, cut], no[:, cut])


def _one_block(
    builder: DesignMatrixBuilder, counts: Callable[[Rows], ResampleCounts], parts: list[Rows]
) -> BinomialBlock:
    scale = builder.design.weight_scale
    yes, no = np.concatenate([counts(part).weighted(part, scale) for part in parts], axis=2)
    return builder.from_rows(concatenate_rows(parts)).with_response(yes, no)


def _training(folds: Folds | None, samples: Sequence[int], part: Rows) -> ResampleCounts:
    if folds is None or list(samples) == [ALL_ROWS]:
        return full_sample_counts(part)
    trained = folds.training(part, [each for each in samples if each != ALL_ROWS])
    if samples[0] != ALL_ROWS:
        return trained
    return ResampleCounts(*map(np.concatenate, zip(full_sample_counts(part), trained, strict=True)))
