"""What the model predicts on average if every row is given the same setting."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from oddsmith.analysis.fitted_rows import elementwise_max, used_rows
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.design.design import Design, Role
from oddsmith.design.learning.quantiles import EmpiricalDistribution, empirical_distribution
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import columns_in
from oddsmith.io.open_source import open_source
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel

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


# From the names and values that users give to settings of a model's columns and factors.


def factors_using(design: Design, column: str) -> list[int]:
    """The factors that read a column."""
    return [at for at, factor in enumerate(design.factors) if column in columns_in(factor.node)]


def check_column(design: Design, column: str) -> None:
    if not factors_using(design, column):
        known = [
            name for factor in design.factors for name in (*columns_in(factor.node), factor.name)
        ]
        if column in known:
            raise OddsmithError(f"{column!r} is a term. Name a column that it is made from.")
        raise OddsmithError(
            f"{column!r} is not in the model. "
            f"{did_you_mean(str(column), dict.fromkeys(known), 'name')}"
        )


def settable_factor(design: Design, name: str) -> int | None:
    """The discrete factor that a name means, if its level can be set with all else as it is."""
    named = [
        at
        for at, factor in enumerate(design.factors)
        if factor.discrete and _unspaced(factor.name) == _unspaced(name)
    ]
    if not named:
        check_column(design, name)
    at = (named or factors_using(design, name))[0]
    factor = design.factors[at]
    others = {
        each for column in columns_in(factor.node) for each in factors_using(design, column)
    } - {at}
    if others and name not in design.plan.kinds:
        raise OddsmithError(
            f"{name!r} cannot change while "
            f"{join_words(design.factors[each].name for each in others)} "
            "stays as it is. Name the column, with values to set it to."
        )
    return (
        at
        if factor.discrete and not others and (named or len(columns_in(factor.node)) == 1)
        else None
    )


def _unspaced(name: str) -> str:
    return re.sub(r" ?([<>=!]=?) ?", r"\1", str(name))


def one_row(design: Design, values: Mapping[str, object]) -> dict[str, Column]:
    """Values given in Python or typed as text, read as the model's columns."""
    for name in values:
        check_column(design, name)
    kinds = {name: design.plan.kinds[name] for name in values}
    (batch,) = open_source({name: [value] for name, value in values.items()}).batches(kinds)
    for name, column in batch.columns.items():
        if column.missing() is not None:
            raise OddsmithError(
                f"{values[name]!r} is no value of {name!r}. Give one that is not missing."
            )
    return dict(batch.columns)


def column_distribution(fit: Fit, batches: Stream[Batch], column: str) -> EmpiricalDistribution:
    """Of a number, over the rows used."""
    return empirical_distribution(_numbers(fit, batches, column), fit.tally.rows)


def column_range(fit: Fit, batches: Stream[Batch], column: str) -> float:
    """From a number's least to its greatest, over the rows used."""
    return float(_numbers(fit, batches, column).fold(_ends, elementwise_max).sum())


def _ends(part: tuple[Array, Array | None]) -> Floats:
    """Minus the least, and the greatest."""
    values = part[0].astype(np.float64, copy=False)
    return np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)])


def _numbers(fit: Fit, batches: Stream[Batch], column: str) -> Stream[tuple[Array, Array | None]]:
    plan = fit.model.design.plan
    if plan.kinds[column] not in (Kind.NUMBER, Kind.DATE):
        raise OddsmithError(
            f"{column!r} is not a number. Use effects({column!r}) to compare its levels."
        )
    return batches.map(partial(_used_values, plan, column))


def _used_values(plan: Plan, name: str, batch: Batch) -> tuple[Array, Array | None]:
    rows = encode_rows(plan, batch)
    column = batch.columns[name] if rows.used is None else batch.columns[name].take(rows.used)
    gaps = column.missing()
    present = slice(None) if gaps is None else np.flatnonzero(~gaps)
    return column.values[present], None if rows.totals is None else rows.totals[present]
