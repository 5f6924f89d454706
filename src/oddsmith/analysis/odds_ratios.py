"""Odds ratios with their counts and reference rows, crude beside adjusted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, log10

import numpy as np

from oddsmith.analysis.coefficients import interval_notes
from oddsmith.analysis.contrasts import Step, contrast, joint_p, steps
from oddsmith.analysis.grouping import Group, aliased_factors, fitted_curves, groups
from oddsmith.analysis.labels import Labels
from oddsmith.analysis.measures import Measure, measure_columns
from oddsmith.batch import Array, Kind, date_label
from oddsmith.design.design import Design, Factor, Role, Term, part_name
from oddsmith.design.variables import Curve, partners
from oddsmith.errors import OddsmithError, listing
from oddsmith.families.findings import level_phrase
from oddsmith.formula.tree import columns_in, is_call
from oddsmith.inference.wald import Limits
from oddsmith.model.model import Model
from oddsmith.table import Format, Shown, TableData, interval_heading

_RATIOS = ("odds_ratio", "lower", "upper")
Estimated = tuple[Model, Limits]
_Readers = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Crude:
    """Each main effect's own estimates, in the places of the model's; and those terms' factors.

    A curve's odds ratios need more than its coefficients, so `curves` has its whole crude fit.
    """

    estimated: Estimated
    terms: frozenset[tuple[int, ...]]
    notes: tuple[str, ...]
    curves: Mapping[Curve, Model]


@dataclass(frozen=True)
class Layout:
    labels: Labels
    units: Mapping[int, tuple[float, str]] = field(default_factory=dict)  # By factor: 10, "per 10"
    all_references: bool = True  # For conditions too, not only for categories.


@dataclass(frozen=True)
class _Row:
    """One coefficient or reference level of a `term`; else a `step`, or a test of the `group`."""

    name: str
    label: str
    group: Group
    at: str
    term: Term | None = None
    events: float = np.nan
    n: float = np.nan
    unit: float = 1.0
    reference: bool = False
    step: Step | None = None


def odds_ratio_table(
    model: Model, limits: Limits, layout: Layout, crude: Crude | None = None
) -> TableData:
    design = model.design
    readers = _readers(model)
    rows = [
        row
        for group in groups(design, fitted_curves(model))
        for row in _group_rows(model, group, layout, readers)
    ]
    ends = np.array([row.step or (np.nan, np.nan) for row in rows], np.float64).reshape(-1, 2)
    columns: dict[str, Array] = {
        "term": np.array([row.name for row in rows], object),
        "label": np.array([f"{x.label} (at {x.at})" if x.at else x.label for x in rows], object),
        "at": np.array([row.at for row in rows], object),
        "reference": np.array([row.reference for row in rows], bool),
        "start": ends[:, 0],
        "end": ends[:, 1],
        "events": np.array([row.events for row in rows], np.float64),
        "n": np.array([row.n for row in rows], np.float64),
    }
    shown = [Shown("term", "label")]
    if model.from_data:
        shown.append(Shown("events/n", "events", Format.COUNT, out_of="n", undefined=""))
    sides: list[tuple[str, str, list[Estimated | None]]] = [
        ("", "Adjusted" if crude else "", [(model, limits)] * len(rows))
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
        if not model.covariance.known:
            shown.append(
                Shown("odds ratio", prefix + "odds_ratio", Format.RATIO, instead=words, group=group)
            )
            continue
        heading, interval = (
            interval_heading("odds ratio", limits.level),
            (prefix + "lower", prefix + "upper"),
        )
        shown.append(
            Shown(
                heading, prefix + "odds_ratio", Format.RATIO, interval, instead=words, group=group
            )
        )
        shown.append(Shown("p", prefix + "p", Format.P, undefined="", group=group))
    notes = interval_notes(model, limits) + _notes(model, rows) + (crude.notes if crude else ())
    return TableData(
        "Odds ratios", columns, tuple(shown), tuple(map(layout.labels.text, notes)), logs
    )


def value_label(design: Design, curve: Curve, value: float, span: float) -> str:
    """A value of a curve's variable, to three digits of `span`; or as a date, where it is one."""
    if design.plan.kinds.get(curve.name) is Kind.DATE:
        return date_label(round(value))
    return f"{round(value, 2 - floor(log10(abs(span)))):z.12g}"


def _readers(model: Model) -> dict[str, list[int]]:
    """The factors that read each column's values."""
    readers: dict[str, list[int]] = {}
    aliased = aliased_factors(model)
    for at, factor in enumerate(model.design.factors):
        if at not in aliased and not is_call(factor.node, "missing"):
            for column in columns_in(factor.node):
                readers.setdefault(column, []).append(at)
    return readers


def _holds_at(
    design: Design, group: Group, own: Sequence[int], labels: Labels, readers: _Readers
) -> str:
    """Where an odds ratio for a change in the factors `own` holds.

    Partners in interactions are at their references. Other functions of the same columns, such as
    `I(weight / height^2)` beside `weight`, stay fixed.
    """
    factors = design.factors
    if len(group.variables) == 1:
        others = partners(design, group.factors)
    else:
        inside = set(group.terms[0].factors)
        wider = (x.factors for x in design.interactions if inside < set(x.factors))
        others = tuple(dict.fromkeys(at for x in wider for at in x if at not in group.factors))
    phrases = [labels.at_reference(factors[at]) for at in others]
    fixed = [
        labels.of(factors[other].name)
        for at in (own if len(group.variables) == 1 else ())
        for column in columns_in(factors[at].node)
        for other in readers.get(column, ())
        if other not in (*own, *others) and not (factors[at].discrete and factors[other].discrete)
    ]
    return ", ".join(phrases + [f"fixed {listing(dict.fromkeys(fixed))}"] * bool(fixed))


def _counts(model: Model, group: Group, factor: Factor, level: int = 0) -> tuple[float, float]:
    """The events and observations behind a main effect: inside an interaction, its stratum's."""
    if not model.from_data or len(group.variables) > 1:
        return np.nan, np.nan
    if partners(model.design, group.factors):
        if not factor.stratum_n:  # No rows need lie at a continuous partner's 0.
            return np.nan, np.nan
        return factor.stratum_events[level], factor.stratum_n[level]
    if factor.n:
        return factor.events[level], factor.n[level]
    return model.evidence.events, model.evidence.n


def _group_rows(model: Model, group: Group, layout: Layout, readers: _Readers) -> Iterator[_Row]:
    design, labels, first = model.design, layout.labels, group.terms[0]
    terms = group.terms
    if group.curve or len(terms) > 1 or any(design.factors[at].knots for at in first.factors):
        at = _holds_at(design, group, group.factors, labels, readers)
        yield from _curve_rows(model, group, layout, at)
        # A jump in a curve, as in `x + (x > 0)`, has an odds ratio of its own too.
        terms = tuple(x for x in terms if all(design.factors[at].discrete for at in x.factors))
    for term in terms:
        at = _holds_at(design, group, term.factors, labels, readers)
        yield from _term_rows(model, group, term, layout, at)


def _group_label(design: Design, group: Group, labels: Labels) -> str:
    if len(group.terms) == 1 and labels.has(group.name):
        return labels.of(group.name)
    return " x ".join(_variable_label(design, each, labels) for each in group.variables)


def _variable_label(design: Design, variable: Curve | int, labels: Labels) -> str:
    if isinstance(variable, int):
        return labels.of(design.factors[variable].name)
    return labels.variable(variable.name)


def _curve_rows(model: Model, group: Group, layout: Layout, at: str) -> Iterator[_Row]:
    """A test of all the group's terms; then, for a main effect, odds ratios along the curve."""
    design, curve = model.design, group.curve
    label, factor = _group_label(design, group, layout.labels), design.factors[group.factors[0]]
    yield _Row(group.name, label, group, at, None, *_counts(model, group, factor))
    if curve is None:
        return
    size = next((layout.units[each][0] for each in curve.factors if each in layout.units), None)
    if size is not None and not factor.percentiles:
        raise OddsmithError(
            f"per=: the odds ratio of {curve.name!r} depends on where the rise starts, and this "
            "model does not record the column's percentiles. Fit it again with om.fit."
        )
    for step in steps(design, curve, size):
        span = " to ".join(value_label(design, curve, x, step[1] - step[0]) for x in step)
        yield _Row(f"{curve.name}[{span}]", f"{label}, {span}", group, at, step=step)


def _term_rows(model: Model, group: Group, term: Term, layout: Layout, at: str) -> Iterator[_Row]:
    design, labels = model.design, layout.labels
    factor, alone = design.factors[term.factors[0]], len(term.factors) == 1
    # A rise in a curve's variable scales only the factor that is the variable itself.
    owners = {at: x for x in group.variables if isinstance(x, Curve) for at in x.factors}
    scaled = (
        owners[each].factors[0] if each in owners else each
        for each in term.factors
        if each not in owners or design.factors[each].node == owners[each].node
    )
    units = [layout.units[each] for each in scaled if each in layout.units]
    unit = float(np.prod([size for size, _ in units]))
    per = "".join(f", {text}" for _, text in units)
    counted = alone and bool(factor.n)
    if counted and design.intercept and factor.reference not in term.parts[0]:
        level = factor.reference
        if factor.levels:
            name, label = part_name(factor, level), labels.part(factor, level)
        else:
            name = level_phrase(factor, level)
            label = f"{labels.of(factor.name)}: {labels.level(factor, 0)}"
        if factor.levels or layout.all_references:
            counts = _counts(model, group, factor, level)
            yield _Row(name, label, group, at, term, *counts, reference=True)
    for column, parts in zip(term.columns, term.combinations(), strict=True):
        name = design.names[column]
        label = labels.coefficient(term, parts, name)
        if counted and not factor.levels and layout.all_references and design.intercept:
            label += f": {labels.level(factor, 1)}"
        counts = _counts(model, group, factor, parts[0] if counted else 0)
        yield _Row(name, label + per, group, at, term, *counts, unit)


def _crude_fit(row: _Row, crude: Crude) -> Estimated | None:
    if row.term is not None:
        return crude.estimated if row.term.factors in crude.terms else None
    own = crude.curves.get(row.group.curve) if row.group.curve else None
    return None if own is None else (own, crude.estimated[1])


def _result(row: _Row, fit: Estimated | None) -> tuple[tuple[float, ...], str]:
    """The log odds ratio, its limits and its p-value; and any word that stands in their place."""
    nothing = (np.nan,) * 4
    if fit is None:
        return nothing, ""
    if row.reference:
        return (0.0, *nothing[1:]), "1 (reference)"
    model, limits = fit
    if row.step is not None and row.group.curve is not None:
        weights = contrast(model, row.group.curve, row.step)
        if np.isnan(weights).any():
            return nothing, "not estimable"
        measure = Measure(float(weights @ model.effective), weights)
        found = measure_columns(model, [measure], limits.level)
        return tuple(found[name][0] for name in ("estimate", "lower", "upper", "p")), ""
    if row.term is None:
        own = {term.factors for term in row.group.terms}
        columns = [at for term in model.design.terms if term.factors in own for at in term.columns]
        return (*nothing[1:], joint_p(model, columns)), "overall"
    at = model.design.columns[row.name]
    if np.isnan(model.coefficients[at]):
        return nothing, "aliased"
    ratio, *ends = (row.unit * x[at] for x in (model.coefficients, limits.lower, limits.upper))
    return (ratio, *(ends if row.unit > 0 else ends[::-1]), limits.p[at]), ""


def _notes(model: Model, rows: list[_Row]) -> tuple[str, ...]:
    design, notes = model.design, []
    if any(
        row.term and row.unit == 1 and design.factors[row.term.factors[0]].role is Role.NUMBER
        for row in rows
    ):
        notes.append("Odds ratios for continuous variables are per unit, unless another is named.")
    if any(row.step for row in rows):
        notes.append(
            "A spline, or a variable with several terms, has no single odds ratio. Its rows give "
            "the odds ratio for a change from the first value to the second"
            + ("." if not model.covariance.known else ", with Wald intervals.")
        )
    if model.covariance.known and any(row.term is None for row in rows):
        notes.append("An overall p-value is a joint Wald test of the variable's terms.")
    if design.interactions:
        notes.append(
            "An interaction's row is a ratio of odds ratios, where its parts are terms too."
        )
    if any(each.stratum_n for each in design.factors):
        notes.append("A row that holds at one level of another variable counts that stratum only.")
    if not design.intercept and any(factor.levels for factor in design.factors):
        notes.append("With no intercept, the first category's rows are odds, not ratios.")
    return tuple(notes)
