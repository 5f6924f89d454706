"""Standardised risks, their differences and ratios, and the average slope."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from oddsmith.analysis.delta_method import (
    DeltaEstimate,
    delta_intervals,
    delta_notes,
    measure_columns,
    measure_heading,
)
from oddsmith.analysis.effects.standardisation import (
    Margin,
    Margins,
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
from oddsmith.analysis.outcome_tables import outcome_labels, stack_by_outcome
from oddsmith.core.batch import Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.outcome import as_label
from oddsmith.formula.tree import is_call, walk
from oddsmith.model.fitted import Fit

_RELATIVE_STEP = 1e-5  # Of a column's range or value: central differences are good to 1e-9.


def marginal_effects_table(
    fit: Fit, name: str, values: Iterable[object] | None, level: float
) -> TableData:
    design = fit.model.design
    if values is None and (at := settable_factor(design, name)) is not None:
        factor, labels = design.factors[at], DisplayLabels(design)
        scenarios = [Scenario({at: each}) for each in factor.level_order]
        with fit.open() as prepared:
            margins = level_margins(fit.model, prepared, scenarios)
        names = [labels.level(factor, each) for each in factor.level_order]
        return _contrasts(fit, factor.name, names, margins, level)
    check_column(design, name)
    if values is None:
        values = _default_values(fit, name)
        if values is None:
            return _average_slope_table(fit, name, level)
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        raise OddsmithError(
            f"values= takes a list of values of {name!r}; the first is the reference."
        )
    scenarios = [Scenario(change=set_columns(one_row(design, {name: value}))) for value in values]
    margins = predictive_margins(fit, scenarios)
    return _contrasts(fit, name, [as_label(value) for value in values], margins, level)


def _default_values(fit: Fit, name: str) -> list[object] | None:
    """The values to compare where a column has few; None where it has a slope."""
    design = fit.model.design
    factors = [design.factors[at] for at in factors_using(design, name)]
    for factor in factors:
        if factor.discrete and factor.name == name and not is_call(factor.node, "bins", "groups"):
            return [factor.levels[each] if factor.levels else each for each in factor.level_order]
    if design.plan.kinds[name] is Kind.BOOLEAN:
        return [False, True]
    if all(factor.discrete for factor in factors):
        raise OddsmithError(
            f"{name!r} enters the model through {join_words(factor.name for factor in factors)}. "
            f"Give the values to compare: effects({name!r}, values=[...])."
        )
    return None


def _contrasts(fit: Fit, name: str, labels: list[str], margins: Margins, level: float) -> TableData:
    note = (
        f"Standardised risks are mean predicted probabilities, with {name} set to each level. "
        f"The reference for differences and ratios is {name} = {labels[0]}."
    )
    tables = [_outcome_contrasts(fit, name, labels, each, level, note) for each in margins]
    return _by_outcome(fit, tables)


def _outcome_contrasts(
    fit: Fit, name: str, labels: list[str], margins: list[Margin], level: float, note: str
) -> TableData:
    base, compared = margins[0], list(zip(labels, margins, strict=True))
    rows = [("risk", label, each.risk) for label, each in compared]
    rows += [("risk_difference", label, x.risk - base.risk) for label, x in compared[1:]]
    with np.errstate(divide="ignore", invalid="ignore"):
        rows += [("risk_ratio", label, x.log_risk - base.log_risk) for label, x in compared[1:]]
        table = _table(fit, name, rows, level, note)
        # A risk r that underflows is printed from its logarithm, and its limits as r (1 +- t se/r).
        log_risks = delta_intervals(fit.model, [each.log_risk for each in margins], level)
        for column, logs in table.logs.items():
            relative = np.log1p(getattr(log_risks, column) - log_risks.estimate)
            logs[: len(margins)] = log_risks.estimate + relative
    return table


def _by_outcome(fit: Fit, tables: list[TableData]) -> TableData:
    return stack_by_outcome(tables, outcome_labels(fit.model.design))


def _average_slope_table(fit: Fit, name: str, level: float) -> TableData:
    """The average marginal effect, by central differences."""
    design = fit.model.design
    factors = [design.factors[at] for at in factors_using(design, name)]
    nodes = [node for each in factors for node in walk(each.node)]
    step = _RELATIVE_STEP * (column_range(fit, name) or 1)
    if any(is_call(node, "year") for node in nodes):
        raise OddsmithError(
            f"year({name}) moves in steps. Give dates to compare: effects({name!r}, values=[...])."
        )
    steep_at_zero = any(is_call(node, "log", "log2", "log10", "sqrt") for node in nodes)
    changes = (partial(_finite_difference_change, name, step, steep_at_zero, x) for x in (1, -1))
    margins = predictive_margins(fit, [Scenario(change=each, smooth=True) for each in changes])
    slopes = (
        DeltaEstimate(up.risk.value + down.risk.value, up.risk.gradient + down.risk.gradient)
        for up, down in margins
    )
    note = f"The slope is the change in risk for each unit of {name}, averaged over the rows used."
    if jumps := join_words(factor.name for factor in factors if factor.discrete):
        note += f" It leaves out the jumps at {jumps}: give values= to include them."
    return _by_outcome(
        fit, [_table(fit, name, [("slope", "per unit", x)], level, note) for x in slopes]
    )


def _finite_difference_change(
    name: str, step: float, steep_at_zero: bool, side: int, batch: Batch
) -> tuple[dict[str, Column], Floats]:
    """One side of the central difference: the moved column, and each row's signed 1 / 2h."""
    column = batch.columns[name]
    x = column.floats()
    steps = np.where(x > 0, np.minimum(step, _RELATIVE_STEP * x), step) if steep_at_zero else step
    return {name: Column(column.kind, x + side * steps)}, side / ((x + steps) - (x - steps))


def _table(
    fit: Fit, name: str, rows: list[tuple[str, str, DeltaEstimate]], level: float, note: str
) -> TableData:
    kinds, labels, measures = zip(*rows, strict=True)
    results, logs = measure_columns(fit.model, measures, level)
    columns = {"measure": np.array(kinds, object), "level": np.array(labels, object)} | results
    words = {at: kind.replace("_", " ") for at, kind in enumerate(kinds)}
    heading = measure_heading(fit.model, "estimate", level)
    shown = (
        DisplayColumn("measure", "measure", overrides=words),
        DisplayColumn(name, "level"),
        DisplayColumn(heading, "estimate", Format.NUMBER, ("lower", "upper")),
        DisplayColumn("p", "p", Format.P, nan_text=""),
    )
    notes = (note, *delta_notes(fit.model, columns["estimate"]))
    return TableData(f"Marginal effects of {name}", columns, shown, notes, logs)
