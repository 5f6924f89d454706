"""The tables of coefficients and of odds ratios."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import floor, log10

import numpy as np

from oddsmith.analysis.contrasts import ValueChange, contrast, joint_wald_p, value_changes
from oddsmith.analysis.delta_method import (
    covariance_phrase,
    delta_intervals,
    linear_estimate,
    measure_heading,
)
from oddsmith.analysis.equations import Equation, is_ordinal, slope_equations
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.term_groups import TermGroup, aliased_factors, fitted_curves, term_groups
from oddsmith.core.batch import Array, Floats, Kind, date_label
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.design import Design, Factor, Role, Term, part_name
from oddsmith.design.variables import ContinuousEffect, interacting_factors
from oddsmith.families.fit_notes import level_phrase
from oddsmith.formula.tree import columns_in, is_call
from oddsmith.inference.wald import Intervals
from oddsmith.model.between_groups import group_level
from oddsmith.model.model import FittedModel

_MAX_COUNTS_SHOWN = 8  # Levels of an ordinal outcome.
_RATIOS = ("odds_ratio", "lower", "upper")
ModelWithIntervals = tuple[FittedModel, Intervals]
_FactorsByColumn = Mapping[str, Sequence[int]]


def coefficient_table(model: FittedModel, intervals: Intervals) -> TableData:
    parameters, names = model.layout.parameters, model.design.names
    terms = [each.name if each.column is None else names[each.column] for each in parameters]
    keys = {"term": terms}
    if parameters and parameters[0].equation is not None:
        keys = {"outcome": [each.equation or "" for each in parameters]} | keys
    columns: dict[str, Array] = {
        **{name: np.array(values, object) for name, values in keys.items()},
        "coef": model.coefficients,
        "se": model.std_errors,
        "lower": intervals.lower,
        "upper": intervals.upper,
        "p": intervals.p,
    }
    if model.random_effects is not None:
        columns["df"] = np.where(group_level(model), model.random_effects.df, np.inf)
        columns = {name: each[: model.layout.n_coefficients] for name, each in columns.items()}
    aliased = dict.fromkeys(np.flatnonzero(np.isnan(model.coefficients)).tolist(), "aliased")
    heading = measure_heading(model, "log odds", intervals.level)
    bounds = ("lower", "upper") if model.covariance.known else None
    shown = [
        *(DisplayColumn(name, name) for name in keys),
        DisplayColumn(heading, "coef", Format.NUMBER, bounds, overrides=aliased),
    ]
    if model.covariance.known:
        shown.append(DisplayColumn("standard error", "se", Format.NUMBER))
        shown.append(DisplayColumn("p", "p", Format.P))
    covariance = model.covariance
    if covariance.pooling or np.isfinite(covariance.df):
        columns["df"] = (np.zeros(len(model.layout)) + covariance.df_of())[: len(terms)]
        whole = {at: f"{df:,.0f}" for at, df in enumerate(columns["df"]) if df >= 10 or df % 1 == 0}
        shown.insert(-1, DisplayColumn("df", "df", Format.NUMBER, overrides=whole))
    if covariance.pooling:
        columns["missing_information"] = covariance.pooling.missing_information(covariance.matrix)
        shown.append(DisplayColumn("missing information", "missing_information", Format.PERCENT))
    return TableData("Coefficients", columns, tuple(shown), interval_notes(model, intervals))


def interval_notes(model: FittedModel, intervals: Intervals) -> tuple[str, ...]:
    if not model.covariance.known or not model.from_data:
        return ()
    if intervals.kind == "wald":
        return (
            f"Wald intervals and p-values{covariance_phrase(model.covariance)}.",
            *intervals.notes,
        )
    if intervals.kind == "profile":
        tests = "likelihood-ratio" if model.method == "ml" else "penalised likelihood-ratio"
        return (f"Profile-likelihood intervals; p-values from {tests} tests.", *intervals.notes)
    return intervals.notes


@dataclass(frozen=True)
class CrudeEstimates:
    """The unadjusted estimates in the model's own layout, and the terms that have one.

    A curve's odds ratios need its covariance too, so `curves` has its whole unadjusted fit.
    """

    estimated: ModelWithIntervals
    terms: frozenset[tuple[int, ...]]
    notes: tuple[str, ...]
    curves: Mapping[ContinuousEffect, FittedModel]

    def of_equation(self, equation: Equation) -> "CrudeEstimates":
        model, intervals = self.estimated
        curves = {
            curve: next(x for x in slope_equations(own) if x.level == equation.level).model(own)
            for curve, own in self.curves.items()
        }
        estimated = equation.model(model), equation.intervals(intervals)
        return replace(self, estimated=estimated, curves=curves)


@dataclass(frozen=True)
class OddsRatioLayout:
    labels: DisplayLabels
    units: Mapping[int, tuple[float, str]] = field(default_factory=dict)  # By factor: 10, "per 10"
    all_references: bool = True  # For conditions too, not only for categories.


@dataclass(frozen=True)
class _Row:
    """One coefficient or reference level of a `term`; else a `step`, or a test of the `group`."""

    name: str
    label: str
    group: TermGroup
    at: str
    term: Term | None = None
    events: float | tuple[float, ...] = np.nan  # With many outcome levels, the count of each.
    n: float = np.nan
    unit: float = 1.0
    reference: bool = False
    step: ValueChange | None = None
    variable: str = ""  # The heading that the row stands under, if any; and its label there.
    level: str = ""


def odds_ratio_table(
    model: FittedModel,
    intervals: Intervals,
    layout: OddsRatioLayout,
    crude: CrudeEstimates | None = None,
) -> TableData:
    """A multinomial model has a run of rows for each level but the reference."""
    design, response = model.design, model.design.response
    if response is None:
        return _equation_table(model, intervals, layout, crude)
    parts = slope_equations(model)
    tables = [
        _equation_table(
            x.model(model), x.intervals(intervals), layout, crude and crude.of_equation(x)
        )
        for x in parts
    ]
    first, size = tables[0], len(tables[0])
    columns = {name: np.concatenate([x.columns[name] for x in tables]) for name in first.columns}
    logs = {name: np.concatenate([x.logs[name] for x in tables]) for name in first.logs}
    term, *ratios = (
        replace(shown, overrides=_stacked([x.display[at].overrides for x in tables], size))
        for at, shown in enumerate(first.display)
    )
    names = [layout.labels.level(response, at) for at in range(response.n_levels)]
    counts = [f"n_{level}" for level in response.levels]
    if is_ordinal(design):
        keys, counted = [term], dict(zip(counts, names, strict=True))
        counted = counted if len(counts) <= _MAX_COUNTS_SHOWN else {"n": "n"}
        note = f"An odds ratio above 1 means higher levels: {' < '.join(names)}."
    else:
        levels, reference = np.repeat([x.level for x in parts], size), names[response.reference]
        events = np.concatenate([first.columns[counts[x.level]] for x in parts])
        columns = {
            "outcome": np.array(response.levels, object)[levels],
            **columns,
            "events": events,
        }
        texts = {row: names[level] for row, level in enumerate(levels)}
        keys = [term, DisplayColumn(f"outcome (vs {reference})", "outcome", overrides=texts)]
        counted = {"events": "outcome", counts[response.reference]: reference}
        note = f"Odds are those of the outcome rather than {reference}."
    keys += (
        DisplayColumn(x, at, Format.COUNT, nan_text="", group="Count")
        for at, x in counted.items()
        if model.from_data
    )
    notes = (*first.notes, note + " Counts are not weighted." * bool(design.plan.special.weights))
    headings = [*first.row_groups] * len(tables)
    return TableData(first.title, columns, (*keys, *ratios), notes, logs, headings)


def _stacked(overrides: list[Mapping[int, str]], size: int) -> dict[int, str]:
    return {size * at + row: x for at, each in enumerate(overrides) for row, x in each.items()}


def _count_columns(design: Design, rows: list[_Row]) -> dict[str, Floats]:
    names = [f"n_{level}" for level in design.response.levels] if design.response else ["events"]
    counts = np.array([np.broadcast_to(row.events, len(names)) for row in rows], np.float64)
    columns = dict(zip(names, counts.reshape(-1, len(names)).T, strict=True))
    return columns | {"n": np.array([row.n for row in rows], np.float64)}


def _equation_table(
    model: FittedModel, intervals: Intervals, layout: OddsRatioLayout, crude: CrudeEstimates | None
) -> TableData:
    design = model.design
    by_column = _factors_by_column(model)
    rows = [
        row
        for group in term_groups(design, fitted_curves(model))
        for row in _group_rows(model, group, layout, by_column)
    ]
    bounds = np.array([row.step or (np.nan, np.nan) for row in rows], np.float64).reshape(-1, 2)
    columns: dict[str, Array] = {
        "term": np.array([row.name for row in rows], object),
        "label": np.array([f"{x.label} (at {x.at})" if x.at else x.label for x in rows], object),
        "at": np.array([row.at for row in rows], object),
        "reference": np.array([row.reference for row in rows], bool),
        "start": bounds[:, 0],
        "end": bounds[:, 1],
        **_count_columns(design, rows),
    }
    headings = [f"{x.variable} (at {x.at})" if x.at and x.variable else x.variable for x in rows]
    levels = {at: row.level for at, row in enumerate(rows) if row.level}
    shown = [DisplayColumn("term", "label", overrides=levels)]
    if model.from_data and design.response is None:
        shown.append(
            DisplayColumn("events/n", "events", Format.COUNT, denominator="n", nan_text="")
        )
    sides: list[tuple[str, str, list[ModelWithIntervals | None]]] = [
        ("", "Adjusted" if crude else "", [(model, intervals)] * len(rows))
    ]
    if crude is not None:
        sides.insert(0, ("crude_", "Crude", [_crude_fit(row, crude) for row in rows]))
    logs: dict[str, Array] = {}
    for prefix, group, fits in sides:
        results = [_result(row, fit) for row, fit in zip(rows, fits, strict=True)]
        values = np.array([numbers for numbers, _ in results]).reshape(len(rows), 4)
        own = {prefix + name: each for name, each in zip(_RATIOS, values.T, strict=False)}
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(each) for name, each in own.items()}
        columns[prefix + "p"], logs = values[:, -1], logs | own
        words = {index: word for index, (_, word) in enumerate(results) if word}
        heading = measure_heading(model, "odds ratio", intervals.level)
        ratio, lower, upper = own
        interval = (lower, upper) if model.covariance.known else None
        shown.append(
            DisplayColumn(heading, ratio, Format.RATIO, interval, overrides=words, group=group)
        )
        if model.covariance.known:
            shown.append(DisplayColumn("p", prefix + "p", Format.P, nan_text="", group=group))
    notes = interval_notes(model, intervals) + _notes(model, rows) + (crude.notes if crude else ())
    notes = tuple(map(layout.labels.text, notes))
    return TableData("Odds ratios", columns, tuple(shown), notes, logs, headings)


def value_label(design: Design, curve: ContinuousEffect, value: float, span: float) -> str:
    """A value of a curve's variable, to three digits of `span`; or as a date, where it is one."""
    if design.plan.kinds.get(curve.name) is Kind.DATE:
        return date_label(round(value))
    return f"{round(value, 2 - floor(log10(abs(span)))):z.12g}"


def _factors_by_column(model: FittedModel) -> dict[str, list[int]]:
    """The factors that read each column's values."""
    by_column: dict[str, list[int]] = {}
    aliased = aliased_factors(model)
    for at, factor in enumerate(model.design.factors):
        if at not in aliased and not is_call(factor.node, "missing"):
            for column in columns_in(factor.node):
                by_column.setdefault(column, []).append(at)
    return by_column


def _conditioning_phrase(
    design: Design,
    group: TermGroup,
    own: Sequence[int],
    labels: DisplayLabels,
    by_column: _FactorsByColumn,
) -> str:
    """Where an odds ratio for a change in the factors `own` holds.

    Partners in interactions are at their references. Other functions of the same columns, such as
    `I(weight / height^2)` beside `weight`, stay fixed.
    """
    factors = design.factors
    if len(group.variables) == 1:
        others = interacting_factors(design, group.factors)
    else:
        inside = set(group.terms[0].factors)
        wider = (x.factors for x in design.interactions if inside < set(x.factors))
        others = tuple(dict.fromkeys(at for x in wider for at in x if at not in group.factors))
    phrases = [labels.at_reference(factors[at]) for at in others]
    fixed = [
        labels.of(factors[other].name)
        for at in (own if len(group.variables) == 1 else ())
        for column in columns_in(factors[at].node)
        for other in by_column.get(column, ())
        if other not in (*own, *others) and not (factors[at].discrete and factors[other].discrete)
    ]
    return ", ".join(phrases + [f"fixed {join_words(dict.fromkeys(fixed))}"] * bool(fixed))


def _counts(
    model: FittedModel, group: TermGroup, factor: Factor, level: int = 0
) -> tuple[float | tuple[float, ...], float]:
    """The events and observations behind a main effect: inside an interaction, its stratum's."""
    if not model.from_data or len(group.variables) > 1:
        return np.nan, np.nan
    if interacting_factors(model.design, group.factors):
        if factor.stratum_outcome_n:
            return factor.stratum_outcome_n[level], sum(factor.stratum_outcome_n[level])
        if not factor.stratum_n:  # No rows need lie at a continuous partner's 0.
            return np.nan, np.nan
        return factor.stratum_events[level], factor.stratum_n[level]
    if response := model.design.response:
        counts = factor.outcome_n[level] if factor.outcome_n else response.n
        return counts, sum(counts)
    if factor.n:
        return factor.events[level], factor.n[level]
    return model.statistics.events, model.statistics.n


def _group_rows(
    model: FittedModel, group: TermGroup, layout: OddsRatioLayout, by_column: _FactorsByColumn
) -> Iterator[_Row]:
    design, labels, first = model.design, layout.labels, group.terms[0]
    terms = group.terms
    if group.curve or len(terms) > 1 or any(design.factors[at].knots for at in first.factors):
        at = _conditioning_phrase(design, group, group.factors, labels, by_column)
        yield from _curve_rows(model, group, layout, at)
        # A jump in a curve, as in `x + (x > 0)`, has an odds ratio of its own too.
        terms = tuple(x for x in terms if all(design.factors[at].discrete for at in x.factors))
    for term in terms:
        at = _conditioning_phrase(design, group, term.factors, labels, by_column)
        yield from _term_rows(model, group, term, layout, at)


def _group_label(design: Design, group: TermGroup, labels: DisplayLabels) -> str:
    if len(group.terms) == 1 and labels.has(group.name):
        return labels.of(group.name)
    return " x ".join(_variable_label(design, each, labels) for each in group.variables)


def _variable_label(design: Design, variable: ContinuousEffect | int, labels: DisplayLabels) -> str:
    if isinstance(variable, int):
        return labels.of(design.factors[variable].name)
    return labels.variable(variable.name)


def _curve_rows(
    model: FittedModel, group: TermGroup, layout: OddsRatioLayout, at: str
) -> Iterator[_Row]:
    """A test of all the group's terms; then, for a main effect, odds ratios along the curve."""
    design, curve = model.design, group.curve
    label, factor = _group_label(design, group, layout.labels), design.factors[group.factors[0]]
    yield _Row(group.name, label, group, at, None, *_counts(model, group, factor), variable=label)
    if curve is None:
        return
    size = next((layout.units[each][0] for each in curve.factors if each in layout.units), None)
    if size is not None and not factor.percentiles:
        raise OddsmithError(
            f"per=: the odds ratio of {curve.name!r} depends on where the rise starts, and this "
            "model does not record the column's percentiles. Fit it again with om.fit."
        )
    for step in value_changes(design, curve, size):
        start, end = (value_label(design, curve, x, step[1] - step[0]) for x in step)
        span = f"{end} vs {start}"  # "120 to 140" would read as a category.
        yield _Row(
            f"{curve.name}[{start} to {end}]",
            f"{label}, {span}",
            group,
            at,
            step=step,
            variable=label,
            level=span,
        )


def _term_rows(
    model: FittedModel, group: TermGroup, term: Term, layout: OddsRatioLayout, at: str
) -> Iterator[_Row]:
    design, labels = model.design, layout.labels
    factor, alone = design.factors[term.factors[0]], len(term.factors) == 1
    # The unit of a curve's variable scales only the factor that is the variable itself.
    curve_of = {
        at: x for x in group.variables if isinstance(x, ContinuousEffect) for at in x.factors
    }
    scaled = (
        curve_of[each].factors[0] if each in curve_of else each
        for each in term.factors
        if each not in curve_of or design.factors[each].node == curve_of[each].node
    )
    units = [layout.units[each] for each in scaled if each in layout.units]
    unit = float(np.prod([size for size, _ in units]))
    per = "".join(f", {text}" for _, text in units)
    counted = alone and bool(factor.n)
    by_level = alone and (
        factor.levels or (counted and layout.all_references and design.has_baseline)
    )

    def placed(row: _Row, level: int) -> _Row:
        if not by_level:
            return row
        return replace(row, variable=labels.of(factor.name), level=labels.level(factor, level))

    if counted and design.has_baseline and factor.reference not in term.parts[0]:
        level = factor.reference
        if factor.levels:
            name, label = part_name(factor, level), labels.part(factor, level)
        else:
            name = level_phrase(factor, level)
            label = f"{labels.of(factor.name)}: {labels.level(factor, 0)}"
        if factor.levels or layout.all_references:
            counts = _counts(model, group, factor, level)
            yield placed(_Row(name, label, group, at, term, *counts, reference=True), level)
    for column, parts in zip(term.columns, term.combinations(), strict=True):
        name = design.names[column]
        label = labels.coefficient(term, parts, name)
        if counted and not factor.levels and layout.all_references and design.has_baseline:
            label += f": {labels.level(factor, 1)}"
        counts = _counts(model, group, factor, parts[0] if counted else 0)
        yield placed(_Row(name, label + per, group, at, term, *counts, unit), parts[0])


def _crude_fit(row: _Row, crude: CrudeEstimates) -> ModelWithIntervals | None:
    if row.term is not None:
        return crude.estimated if row.term.factors in crude.terms else None
    own = crude.curves.get(row.group.curve) if row.group.curve else None
    return None if own is None else (own, crude.estimated[1])


def _result(row: _Row, fit: ModelWithIntervals | None) -> tuple[tuple[float, ...], str]:
    """The log odds ratio, its interval and its p-value; and any word to print in their place."""
    undefined = (np.nan,) * 4
    if fit is None:
        return undefined, ""
    if row.reference:
        return (0.0, *undefined[1:]), "1 (reference)"
    model, intervals = fit
    if row.step is not None and row.group.curve is not None:
        difference = contrast(model, row.group.curve, row.step)
        if np.isnan(difference).any():
            return undefined, "not estimable"
        wald = delta_intervals(model, [linear_estimate(model, difference)], intervals.level)
        return (wald.estimate[0], wald.lower[0], wald.upper[0], wald.p[0]), ""
    if row.term is None:
        own = {term.factors for term in row.group.terms}
        columns = [at for term in model.design.terms if term.factors in own for at in term.columns]
        return (*undefined[1:], joint_wald_p(model, columns)), "overall"
    at = model.layout.names.index(row.name)
    if np.isnan(model.coefficients[at]):
        return undefined, "aliased"
    ratio, *bounds = (
        row.unit * x[at] for x in (model.coefficients, intervals.lower, intervals.upper)
    )
    return (ratio, *(bounds if row.unit > 0 else bounds[::-1]), intervals.p[at]), ""


def _notes(model: FittedModel, rows: list[_Row]) -> tuple[str, ...]:
    design, notes = model.design, []
    if design.plan.special.group is not None:
        notes.append(f"Odds ratios are conditional on the group ({design.plan.special.group}).")
    if any(
        row.term and row.unit == 1 and design.factors[row.term.factors[0]].role is Role.NUMBER
        for row in rows
    ):
        notes.append("Odds ratios for continuous variables are per unit, unless otherwise stated.")
    if any(row.step for row in rows):
        notes.append(
            "For a non-linear variable, each odds ratio compares the two values shown"
            + ("." if not model.covariance.known else ", with Wald intervals.")
        )
    if model.covariance.known and any(row.term is None for row in rows):
        notes.append("An overall p-value is a joint Wald test of the variable's terms.")
    if design.interactions:
        notes.append(
            "Interaction terms are ratios of odds ratios, where their main effects are included."
        )
    if any(each.stratum_n or each.stratum_outcome_n for each in design.factors):
        notes.append("Counts for a stratum-specific odds ratio are those of that stratum.")
    if not design.has_baseline and any(factor.levels for factor in design.factors):
        notes.append("With no intercept, the first category's rows are odds, not ratios.")
    return tuple(notes)
