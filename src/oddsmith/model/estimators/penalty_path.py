"""A penalty's coefficients at each strength, and the cross-validated deviance that picks one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.core.stream import SingleChunk, add_elementwise
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.likelihood import block_sums
from oddsmith.families.categorical import CategoricalBlock, CategoricalFamily
from oddsmith.families.layout import ParameterRole
from oddsmith.families.registry import family_of
from oddsmith.model.estimators.penalised_problem import (
    ALL_ROWS,
    is_tiny,
    is_wide,
    level_blocks,
    penalised_problem,
    resample_weighted_blocks,
)
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty
from oddsmith.model.resampling import Folds
from oddsmith.optimize.penalties.path import follow_path, null_iterate, strength_grid
from oddsmith.optimize.penalties.proximal_newton import PenalisedProblem, ProximalIterate

# Tolerances for all the rows, and for a fold that is only scored.
_PATH_TOLERANCE, FOLD_TOLERANCE = 1e-7, 3e-5
_MAX_CELLS = 12_000_000  # Of information matrices, or of rows' counts, in memory at once.
_CELLS_AT_ONCE = 200_000  # Fits x held-out rows.
_MAX_STRENGTHS_AT_ONCE = 8
_MIN_RATIO, _MIN_RATIO_WIDE = 1e-4, 1e-2  # Of the last strength to the first, as in glmnet.
_MAX_SHOWN = 12
_FIXED_COLUMNS = ("strength", "nonzero", "cv_deviance", "cv_se", "chosen")


@dataclass(frozen=True)
class RegularizationPath:
    strengths: Floats
    coefficients: Floats  # (strengths, k), of X.
    deviance: Floats | None = None  # For each held-out observation.
    deviance_se: Floats | None = None


@one_blas_thread()
def cross_validate_path(
    prepared: PreparedData, mix: float, standardize: bool, folds: Folds
) -> tuple[RegularizationPath, PenalisedProblem, Floats]:
    """The path with its cross-validated deviance.

    Also returns, as a warm start for the final fit, the problem whose first sample is all the rows
    and the path's coefficients on that problem's scaled columns.
    """
    samples = [ALL_ROWS, *range(folds.count)]
    family = family_of(prepared.design)
    side = min(prepared.design.n_columns, prepared.n_rows)
    if isinstance(family, CategoricalFamily):
        side = len(family.layout(prepared.design))
    at_once = max(min(_MAX_CELLS // side**2, _MAX_CELLS // min(3 * prepared.n_rows, 10**6)), 2)
    strengths, scores = None, []
    for start in range(0, len(samples), at_once):
        batch = samples[start : start + at_once]
        problem = penalised_problem(prepared, standardize, folds, batch)
        strengths, scaled = _fit_path(prepared, problem, mix, batch, strengths)
        original = np.array(
            [problem.scaling.to_original(scaled[:, at], at) for at in range(len(batch))]
        )
        if not start:
            full_problem, solved, coefficients = problem, scaled[:, 0], original[0]
            batch, original = batch[1:], original[1:]
        held_out = partial(folds.testing, which=batch)
        if isinstance(family, CategoricalFamily):
            score = partial(_held_out_level_loglik, family, original)
            scores.append(level_blocks(prepared, held_out).fold(score, add_elementwise))
        else:
            blocks = resample_weighted_blocks(prepared, held_out)
            scores.append(blocks.fold(partial(_held_out_loglik, original), add_elementwise))
    assert strengths is not None
    weights, logliks = map(np.concatenate, zip(*scores, strict=True))
    by_fold = -2 * logliks / weights[:, np.newaxis]
    deviance = np.average(by_fold, axis=0, weights=weights)
    variance = np.average((by_fold - deviance) ** 2, axis=0, weights=weights)
    path = RegularizationPath(
        strengths, coefficients, deviance, np.sqrt(variance / (folds.count - 1))
    )
    return path, full_problem, solved


@one_blas_thread()
def path_for_model(prepared: PreparedData, model: FittedModel) -> TableData:
    """The path of a model whose strength was given, with the model's own row among the others."""
    penalty = model.origin_as(Penalty)
    assert penalty is not None
    problem = penalised_problem(prepared, penalty.standardize)
    strengths, scaled = _fit_path(prepared, problem, penalty.mix, [ALL_ROWS], None)
    original = problem.scaling.to_original(scaled[:, 0], 0)
    above, below = strengths > penalty.strength, strengths < penalty.strength
    path = RegularizationPath(
        np.concatenate([strengths[above], [penalty.strength], strengths[below]]),
        np.vstack([original[above], model.coefficients, original[below]]),
    )
    return path_table(prepared.design, path, int(above.sum()))


def path_table(design: Design, path: RegularizationPath, chosen: int) -> TableData:
    layout = family_of(design).layout(design)
    is_slope = np.array([each.role is ParameterRole.SLOPE for each in layout.parameters])
    slopes = np.nan_to_num(path.coefficients[:, is_slope])
    columns = {"strength": path.strengths, "nonzero": np.count_nonzero(slopes, axis=1)}
    shown = [
        DisplayColumn("strength", "strength", Format.NUMBER),
        DisplayColumn("nonzero", "nonzero", Format.COUNT),
    ]
    notes = []
    if path.deviance is not None and path.deviance_se is not None:
        columns |= {"cv_deviance": path.deviance, "cv_se": path.deviance_se}
        shown += [
            DisplayColumn("deviance", "cv_deviance", Format.NUMBER, group="Cross-validated"),
            DisplayColumn("standard error", "cv_se", Format.NUMBER, group="Cross-validated"),
        ]
        notes.append("The deviance is the mean for a held-out observation: twice the log loss.")
    columns["chosen"] = np.arange(len(path.strengths)) == chosen
    others = dict.fromkeys(np.flatnonzero(~columns["chosen"]).tolist(), "")
    shown.append(DisplayColumn("chosen", "chosen", overrides=others))
    order = np.argsort(is_slope, kind="stable")  # The plot takes the last columns for the slopes.
    names = distinct_names([layout.names[at] for at in order], taken=_FIXED_COLUMNS)
    columns |= zip(names, path.coefficients.T[order], strict=True)
    if len(names) <= _MAX_SHOWN:
        shown += (DisplayColumn(name, name, Format.NUMBER, group="Coefficient") for name in names)
    else:
        notes.append(f"The data of this table also hold the {len(names):,} coefficients, by name.")
    return TableData("Penalty path", columns, tuple(shown), tuple(notes))


def strengths_for(
    problem: PenalisedProblem, null: ProximalIterate, mix: float, wide: bool
) -> Floats:
    """The strengths to try. `wide` data have more columns than observations."""
    return strength_grid(problem, null, mix, _MIN_RATIO_WIDE if wide else _MIN_RATIO)


def lowest_deviance(deviance: Floats) -> int:
    """Of strengths that differ only by rounding, the strongest wins."""
    return int(np.argmax(deviance <= deviance.min() * (1 + 1e-12)))


def _fit_path(
    prepared: PreparedData,
    problem: PenalisedProblem,
    mix: float,
    samples: Sequence[int],
    strengths: Floats | None,
) -> tuple[Floats, Floats]:
    """The strengths, by default the first sample's, and coefficients (strengths, samples, k)."""
    null, width = null_iterate(problem), prepared.design.n_columns
    if strengths is None:
        strengths = strengths_for(problem, null, mix, prepared.row_counts.n < width)
    # Sharing passes costs some arithmetic. It pays where a pass has a large fixed cost.
    at_once = 1
    if not is_wide(prepared) and (is_tiny(prepared) or not isinstance(prepared.rows, SingleChunk)):
        at_once = min(max(_MAX_CELLS // null.information.size, 1), _MAX_STRENGTHS_AT_ONCE)
    tolerances = np.array(
        [_PATH_TOLERANCE if each == ALL_ROWS else FOLD_TOLERANCE for each in samples]
    )
    fits = follow_path(problem, null, strengths, mix, tolerances, at_once)
    return strengths, np.array(list(track(fits, "Following the penalty's path", len(strengths))))


def _held_out_loglik(coefficients: Floats, block: BinomialBlock) -> tuple[Floats, Floats]:
    """Each fold's weight, and its log-likelihood at each of its (folds, strengths, k) fits."""
    logliks = []
    for fits, yes, no in zip(coefficients, block.yes, block.no, strict=True):
        held_out = block.with_response(yes, no).take(np.flatnonzero(yes + no))
        groups = np.array_split(
            fits, min(len(fits) * len(held_out) // _CELLS_AT_ONCE + 1, len(fits))
        )
        logliks.append(
            np.concatenate([block_sums(each, False, held_out).loglik for each in groups])
        )
    return block.totals.sum(axis=1), np.array(logliks)


def _held_out_level_loglik(
    family: CategoricalFamily, parameters: Floats, block: CategoricalBlock
) -> tuple[Floats, Floats]:
    logliks = []
    for fits, weights in zip(parameters, block.totals, strict=True):
        held_out = replace(block, case_weights=weights).take(np.flatnonzero(weights))
        logliks.append(family.sums(fits, False, held_out).loglik)
    return block.totals.sum(axis=1), np.array(logliks)
