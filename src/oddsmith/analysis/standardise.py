"""What the model predicts on average if every row is given the same setting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from oddsmith.analysis.parts import used_rows
from oddsmith.batch import Array, Batch, Column, Floats, Kind
from oddsmith.design.design import Design, Role
from oddsmith.design.packing import DesignMatrixBuilder
from oddsmith.design.prepare import PreparedData
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError, did_you_mean
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import columns_in
from oddsmith.model.fit import Fit
from oddsmith.model.model import FittedModel
from oddsmith.solvers.likelihood import event_probabilities
from oddsmith.sources.stream import Stream, add_elementwise

# From a batch of the rows used: new values for some columns, and a multiplier for each row.
ColumnChange = Callable[[Batch], tuple[Mapping[str, Column], Floats | float]]


@dataclass(frozen=True)
class Scenario:
    """Levels for some discrete factors, and a change to the columns under others."""

    levels: Mapping[int, int] = field(default_factory=dict)
    change: ColumnChange | None = None
    smooth: bool = False  # Whether conditions and categories keep their values under the change.


@dataclass(frozen=True)
class PredictiveMargins:
    """One row for each setting. All are NaN where aliasing leaves a prediction undetermined."""

    risk: Floats
    gradient: Floats  # Of the risk, in the coefficients.
    mean_design_row: Floats  # The mean row of the design matrix.


def set_columns(values: Mapping[str, Column]) -> ColumnChange:
    """The change that gives every row these one-row columns."""

    def change(batch: Batch) -> tuple[dict[str, Column], float]:
        spread = {
            name: replace(one, values=np.broadcast_to(one.values, batch.n_rows))
            for name, one in values.items()
        }
        return spread, 1.0

    return change


def predictive_margins(
    fit: Fit, batches: Stream[Batch], settings: Sequence[Scenario]
) -> PredictiveMargins:
    """For settings that change columns. The `batches` are the fit's own."""
    sums = partial(_batch_sums, fit.model, DesignMatrixBuilder(fit.model.design), settings)
    return _averaged(batches.fold(sums, add_elementwise), fit.tally.n)


def level_margins(
    model: FittedModel, prepared: PreparedData, settings: Sequence[Scenario]
) -> PredictiveMargins:
    """For settings of levels alone, which a table of counts can answer."""
    sums = partial(_sums, model, prepared.builder, settings, None)
    return _averaged(
        prepared.builder.split_rows(prepared.rows).fold(sums, add_elementwise), prepared.tally.n
    )


def _averaged(sums: tuple[Floats, ...], n: float) -> PredictiveMargins:
    return PredictiveMargins(*(each / n for each in sums))


def _batch_sums(
    model: FittedModel, packer: DesignMatrixBuilder, settings: Sequence[Scenario], batch: Batch
) -> tuple[Floats, ...]:
    design = model.design
    rows = used_rows(design, batch)
    used = rows.places
    cuts = packer.block_slices(len(rows))
    return reduce(
        add_elementwise,
        (_sums(model, packer, settings, batch.take(used[cut]), rows.take(cut)) for cut in cuts),
    )


def _sums(
    model: FittedModel,
    packer: DesignMatrixBuilder,
    settings: Sequence[Scenario],
    batch: Batch | None,
    rows: Rows,
) -> tuple[Floats, ...]:
    design, aliases, coefficients = (
        model.design,
        model.aliases,
        model.prediction_coefficients[np.newaxis],
    )
    yes, no = rows.weighted_outcomes(design.weight_scale)
    risk, (gradient, mean) = np.zeros(len(settings)), np.zeros((2, len(settings), design.n_columns))
    for at, setting in enumerate(settings):
        values, weights = list(rows.values), yes + no
        if setting.change is not None and batch is not None:
            columns, multiplier = setting.change(batch)
            weights = weights * multiplier
            for factor, new in _evaluated(
                design, batch.with_columns(columns), columns, setting.smooth
            ).items():
                values[factor] = new
        for factor, level in setting.levels.items():
            values[factor] = np.broadcast_to(level, len(rows))
        block = packer.from_values(values, yes, no, rows.offset)
        p, q = event_probabilities(block.log_odds(coefficients)[0])
        risk[at] = weights @ p
        gradient[at], mean[at] = block.rmatvec(np.array([weights * p * q, weights]))
        if (np.abs(block.matvec(aliases.null_vectors)) > aliases.tolerances[:, np.newaxis]).any():
            risk[at] = gradient[at] = mean[at] = np.nan
    return risk, gradient, mean


def _evaluated(
    design: Design, batch: Batch, changed: Mapping[str, Column], smooth: bool
) -> dict[int, Array]:
    """The new values of the factors that read a changed column."""
    evaluator, values = Evaluator(batch), {}
    for at, factor in enumerate(design.factors):
        if not changed.keys() & columns_in(factor.node) or (
            smooth and factor.role in (Role.CONDITION, Role.CATEGORY)
        ):
            continue
        column = evaluator.value(factor.node)
        if column.missing_mask is not None:
            raise OddsmithError(
                f"With this value, {factor.name} is missing in some rows. Fit the model to "
                "complete rows."
            )
        values[at] = column.values
        if column.kind is Kind.TEXT:
            values[at] = factor.level_indices(column.labels).take(column.values)
            if values[at].min(initial=0) < 0:
                label = column.labels[column.values[values[at].argmin()]]
                raise OddsmithError(
                    f"{factor.name!r} has no level {label!r}. "
                    f"{did_you_mean(label, factor.levels, 'level')}"
                )
    return values
