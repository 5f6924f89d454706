"""Predictive margins: the mean prediction when every row is given the same scenario."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from oddsmith.analysis.delta_method import DeltaEstimate, IntervalScale
from oddsmith.analysis.fitted_rows import used_rows
from oddsmith.analysis.parameters import to_columns
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design, Role
from oddsmith.design.learning.quantiles import EmpiricalDistribution, empirical_distribution
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import columns_in
from oddsmith.io.open_source import open_source
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.optimize.aliasing import Aliases

# Beyond these, a risk or its complement has lost too many digits to give its logit.
_MIN_RISK, _MAX_RISK = 1e-100, 1 - 1e-9
_UNDERFLOW = 1e-250

# From a batch of the rows used: new values for some columns, and a multiplier for each row.
ColumnChange = Callable[[Batch], tuple[Mapping[str, Column], Floats | float]]


@dataclass(frozen=True)
class Scenario:
    """Levels for some discrete factors, and a change to some columns of the data."""

    levels: Mapping[int, int] = field(default_factory=dict)
    change: ColumnChange | None = None
    smooth: bool = False  # Whether conditions and categories keep their values under the change.


@dataclass(frozen=True)
class Margin:
    """One scenario's means over the rows. All are NaN where aliasing leaves them undetermined."""

    risk: DeltaEstimate
    logit: DeltaEstimate  # Of the mean risk: finite even where that rounds to 0 or 1.
    design_row: Floats

    @property
    def log_risk(self) -> DeltaEstimate:
        value, complement = -np.logaddexp(0, -self.logit.value), 1 - self.risk.value
        return DeltaEstimate(value, complement * self.logit.gradient, IntervalScale.LOG)


# For each outcome level that has a probability (a binary outcome has one), each scenario's margin.
Margins = list[list[Margin]]

# From a design matrix and its rows' weights to some weighted sums, and their gradients.
_Summand = Callable[[DesignMatrix, Floats], tuple[Floats, Floats]]
_Targets = Sequence[tuple[Scenario, _Summand]]


def set_columns(values: Mapping[str, Column]) -> ColumnChange:
    """The change that gives every row these one-row columns."""

    def change(batch: Batch) -> tuple[dict[str, Column], float]:
        spread = {
            name: replace(one, values=np.broadcast_to(one.values, batch.n_rows))
            for name, one in values.items()
        }
        return spread, 1.0

    return change


def predictive_margins(fit: Fit, scenarios: Sequence[Scenario]) -> Margins:
    """For scenarios that change columns, which need the fit's raw data."""
    builder, batches = DesignMatrixBuilder(fit.model.design), fit.batches()

    def means(targets: _Targets) -> Floats:
        return batches.fold(partial(_batch_sums, fit.model, builder, targets)) / fit.row_counts.n

    return _margins(fit.model, scenarios, means)


def design_row_changes(fit: Fit, scenarios: Sequence[Scenario]) -> Floats:
    """Each scenario's mean design row less the first's; NaN where that is not estimable.

    This needs no predictions, so it serves matched sets too.
    """
    model, aliases = fit.model, fit.model.aliases
    unchecked = replace(model, aliases=Aliases.none(model.design.n_columns))
    targets = [(each, _nothing) for each in scenarios]
    sums = fit.batches().fold(
        partial(_batch_sums, unchecked, DesignMatrixBuilder(model.design), targets)
    )
    changes = (sums[1:, 0, 1:] - sums[0, 0, 1:]) / fit.row_counts.n
    undetermined = np.abs(changes @ aliases.null_vectors.T) > 2 * aliases.tolerances
    return np.where(undetermined.any(axis=1, keepdims=True), np.nan, changes)


def _nothing(_matrix: DesignMatrix, _weights: Floats) -> tuple[Floats, Floats]:
    return np.zeros(1), np.empty((1, 0))


def level_margins(
    model: FittedModel, prepared: PreparedData, scenarios: Sequence[Scenario]
) -> Margins:
    """For scenarios that only set levels, which aggregated rows can answer."""
    builder, rows = prepared.builder, prepared.builder.split_rows(prepared.rows)

    def means(targets: _Targets) -> Floats:
        return rows.fold(partial(_sums, model, builder, targets, None)) / prepared.row_counts.n

    return _margins(model, scenarios, means)


def _margins(
    model: FittedModel, scenarios: Sequence[Scenario], means: Callable[[_Targets], Floats]
) -> Margins:
    expected_counts = partial(model.family.expected_counts, model.prediction_coefficients)
    by_scenario = means([(each, expected_counts) for each in scenarios])
    return [
        [_margin(model, *pair, level, means) for pair in zip(scenarios, by_scenario, strict=True)]
        for level in range(by_scenario.shape[1])
    ]


def _margin(
    model: FittedModel,
    scenario: Scenario,
    by_level: Floats,
    level: int,
    means: Callable[[_Targets], Floats],
) -> Margin:
    row, size = by_level[level], len(model.layout)
    risk, gradient, design_row = row[0], row[1 : size + 1], row[size + 1 :]
    complement = 1 - risk
    if len(by_level) > 1 and not scenario.smooth:
        if risk > 0.5:  # The other levels hold the digits that a risk near 1 has lost.
            others = np.delete(by_level, level, axis=0).sum(axis=0)
            complement, gradient = others[0], -others[1 : size + 1]
        # The sums stop at a floor, which must not pass for a risk.
        risk, complement = (each * (each > _UNDERFLOW) for each in (risk, complement))
    with np.errstate(all="ignore"):
        logit = DeltaEstimate(np.log(risk / complement), gradient / (risk * complement))
    logistic = len(by_level) == 1 and model.random_effects is None
    if logistic and not scenario.smooth and (risk < _MIN_RISK or risk > _MAX_RISK):
        # In a tail, the rarer outcome's probability is exp(sign * linear predictor).
        sign, slopes = np.sign(0.5 - risk), to_columns(model, model.prediction_coefficients)
        centre = design_row @ slopes
        ((tail,),) = means([(scenario, partial(_tail_sums, slopes, sign, centre))])
        logit = DeltaEstimate(centre + sign * np.log(tail[0]), tail[1 : size + 1] / tail[0])
        if sign > 0:  # Let the risk underflow to 0, where the sums stop at a floor.
            risk, gradient = np.exp(logit.value), np.exp(logit.value) * logit.gradient
    if len(by_level) > 1 and np.isinf(logit.value):
        logit = DeltaEstimate(logit.value, np.full(size, np.nan))
    return Margin(DeltaEstimate(risk, gradient, IntervalScale.RISK), logit, design_row)


def _tail_sums(
    slopes: Floats, sign: float, centre: float, matrix: DesignMatrix, weights: Floats
) -> tuple[Floats, Floats]:
    scaled = weights * np.exp(sign * (matrix.log_odds(slopes[np.newaxis]) - centre))
    return scaled.sum(axis=1), matrix.rmatvec(scaled)


def _batch_sums(
    model: FittedModel, builder: DesignMatrixBuilder, targets: _Targets, batch: Batch
) -> Floats:
    rows = used_rows(model.design, batch)
    places, cuts = rows.batch_positions, builder.block_slices(len(rows))
    sums = [_sums(model, builder, targets, batch.take(places[x]), rows.take(x)) for x in cuts]
    return np.asarray(np.sum(sums, axis=0))


def _sums(
    model: FittedModel,
    builder: DesignMatrixBuilder,
    targets: _Targets,
    batch: Batch | None,
    rows: Rows,
) -> Floats:
    """By target and outcome level: the sum, its gradient, and the sum of the design rows."""
    design, null_vectors = model.design, model.aliases.null_vectors
    totals, sums = rows.case_weights(design.weight_scale), []
    for scenario, summand in targets:
        values, weights = dict(enumerate(rows.values)), totals
        if scenario.change is not None and batch is not None:
            columns, multiplier = scenario.change(batch)
            weights = totals * multiplier
            values |= _changed_factors(design, batch, columns, scenario.smooth)
        values |= {at: np.broadcast_to(level, len(rows)) for at, level in scenario.levels.items()}
        matrix = builder.matrix(list(values.values()), len(rows), rows.offset)
        total, gradient = summand(matrix, weights)
        design_row = matrix.rmatvec(weights[np.newaxis]).repeat(len(total), axis=0)
        sums.append(np.column_stack([total, gradient, design_row]))
        if (np.abs(matrix.matvec(null_vectors)) > model.aliases.tolerances[:, np.newaxis]).any():
            sums[-1][:] = np.nan
    return np.array(sums)


def _changed_factors(
    design: Design, batch: Batch, changed: Mapping[str, Column], smooth: bool
) -> dict[int, Array]:
    """The new values of the factors that read a changed column."""
    evaluator, values = Evaluator(batch.with_columns(changed)), {}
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
    settable = factor.discrete and not others and (named or len(columns_in(factor.node)) == 1)
    return at if settable else None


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


def column_distribution(fit: Fit, column: str) -> EmpiricalDistribution:
    """Of a numeric column, over the rows used."""
    return empirical_distribution(_numbers(fit, column), fit.row_counts.rows)


def column_range(fit: Fit, column: str) -> float:
    """The maximum less the minimum of a numeric column, over the rows used."""
    return float(np.max(list(_numbers(fit, column).map(_extremes)), axis=0).sum())


def _extremes(part: tuple[Array, Array | None]) -> Floats:
    values = part[0].astype(np.float64, copy=False)
    return np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)])


def _numbers(fit: Fit, column: str) -> Stream[tuple[Array, Array | None]]:
    plan = fit.model.design.plan
    if plan.kinds[column] not in (Kind.NUMBER, Kind.DATE):
        raise OddsmithError(
            f"{column!r} is not a number. Use effects({column!r}) to compare its levels."
        )
    return fit.batches().map(partial(_used_values, plan, column))


def _used_values(plan: Plan, name: str, batch: Batch) -> tuple[Array, Array | None]:
    rows = encode_rows(plan, batch)
    column = batch.columns[name] if rows.used is None else batch.columns[name].take(rows.used)
    missing = column.missing()
    present = slice(None) if missing is None else np.flatnonzero(~missing)
    return column.values[present], None if rows.totals is None else rows.totals[present]
