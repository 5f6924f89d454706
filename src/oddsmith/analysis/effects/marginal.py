"""Standardised risks, their differences and ratios, and the average slope."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from oddsmith.analysis.delta_method import (
    DeltaEstimate,
    IntervalScale,
    delta_notes,
    measure_columns,
    measure_heading,
)
from oddsmith.analysis.effects.standardisation import (
    PredictiveMargins,
    Scenario,
    check_column,
    column_range,
    factors_using,
    level_margins,
    one_row,
    predictive_margins,
    set_columns,
    settable_factor,
)
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.batch import Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.outcome import as_label
from oddsmith.formula.tree import is_call, walk
from oddsmith.model.fitted import Fit

_STEP = 1e-5  # Of a column's range or value: central differences are then good to 1e-9.


def marginal_effects_table(
    fit: Fit, name: str, values: Iterable[object] | None, level: float
) -> TableData:
    design = fit.model.design
    if values is None and (at := settable_factor(design, name)) is not None:
        factor, labels = design.factors[at], DisplayLabels(design)
        settings = [Scenario({at: each}) for each in factor.level_order]
        with fit.open() as prepared:
            found = level_margins(fit.model, prepared, settings)
        names = [labels.level(factor, each) for each in factor.level_order]
        return _contrasts(fit, factor.name, names, found, level)
    check_column(design, name)
    if values is None:
        values = _default_values(fit, name)
        if values is None:
            return _average_slope_table(fit, name, level)
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        raise OddsmithError(
            f"values= takes a list of values of {name!r}; the first is the reference."
        )
    settings = [Scenario(change=set_columns(one_row(design, {name: value}))) for value in values]
    found = predictive_margins(fit, fit.batches(), settings)
    return _contrasts(fit, name, [as_label(value) for value in values], found, level)


def _default_values(fit: Fit, name: str) -> list[object] | None:
    """The values to compare where a column has few; None where it has a slope."""
    design = fit.model.design
    factors = [design.factors[at] for at in factors_using(design, name)]
    for factor in factors:
        if factor.discrete and factor.name == name and not is_call(factor.node, "bins", "groups"):
            return [factor.levels[each] if factor.levels else each for each in factor.level_order]
    if design.plan.kinds[name] is Kind.FLAG:
        return [False, True]
    if all(factor.discrete for factor in factors):
        raise OddsmithError(
            f"{name!r} enters the model through {join_words(factor.name for factor in factors)}. "
            f"Give the values to compare: effects({name!r}, values=[...])."
        )
    return None


def _contrasts(
    fit: Fit, name: str, labels: list[str], found: PredictiveMargins, level: float
) -> TableData:
    risks = [
        DeltaEstimate(*pair, IntervalScale.RISK)
        for pair in zip(found.risk, found.gradient, strict=True)
    ]
    measures = (
        risks
        + [each - risks[0] for each in risks[1:]]
        + [each.log() - risks[0].log() for each in risks[1:]]
    )
    kinds = (
        ["risk"] * len(risks)
        + ["risk_difference"] * len(labels[1:])
        + ["risk_ratio"] * len(labels[1:])
    )
    note = (
        f"Each risk is the mean prediction over the rows used, with {name} set to that level. "
        f"Differences and ratios are against {labels[0]}."
    )
    return _table(fit, name, kinds, labels + 2 * labels[1:], measures, level, note)


def _average_slope_table(fit: Fit, name: str, level: float) -> TableData:
    design = fit.model.design
    factors = [design.factors[at] for at in factors_using(design, name)]
    batches = fit.batches()
    step = _STEP * (column_range(fit, batches, name) or 1)
    steep_at_zero = any(
        is_call(node, "log", "log2", "log10", "sqrt")
        for each in factors
        for node in walk(each.node)
    )
    if any(is_call(node, "year") for each in factors for node in walk(each.node)):
        raise OddsmithError(
            f"year({name}) moves in steps. Give dates to compare: effects({name!r}, values=[...])."
        )
    nudges = (
        partial(_finite_difference_change, name, step, steep_at_zero, side) for side in (1, -1)
    )
    found = predictive_margins(
        fit, batches, [Scenario(change=nudge, smooth=True) for nudge in nudges]
    )
    note = f"The slope is the change in risk for each unit of {name}, averaged over the rows used."
    if jumps := join_words(factor.name for factor in factors if factor.discrete):
        note += f" It leaves out the jumps at {jumps}: give values= to include them."
    return _table(
        fit,
        name,
        ["slope"],
        ["per unit"],
        [DeltaEstimate(found.risk.sum(), found.gradient.sum(axis=0))],
        level,
        note,
    )


def _finite_difference_change(
    name: str, step: float, steep_at_zero: bool, side: int, batch: Batch
) -> tuple[dict[str, Column], Floats]:
    column = batch.columns[name]
    x = column.floats()
    steps = np.where(x > 0, np.minimum(step, _STEP * x), step) if steep_at_zero else step
    return {name: Column(column.kind, x + side * steps)}, side / ((x + steps) - (x - steps))


def _table(
    fit: Fit,
    name: str,
    kinds: list[str],
    labels: list[str],
    measures: list[DeltaEstimate],
    level: float,
    note: str,
) -> TableData:
    columns = {"measure": np.array(kinds, object), "level": np.array(labels, object)}
    columns |= measure_columns(fit.model, measures, level)
    words = {at: kind.replace("_", " ") for at, kind in enumerate(kinds)}
    shown = (
        DisplayColumn("measure", "measure", overrides=words),
        DisplayColumn(name, "level"),
        DisplayColumn(
            measure_heading(fit.model, "estimate", level),
            "estimate",
            Format.NUMBER,
            ("lower", "upper"),
        ),
        DisplayColumn("p", "p", Format.P, nan_text=""),
    )
    return TableData(
        f"Effects of {name}", columns, shown, (note, *delta_notes(fit.model, columns["estimate"]))
    )
