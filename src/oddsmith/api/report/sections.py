"""A report's sections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import nan
from typing import TYPE_CHECKING, cast

import numpy as np

from oddsmith.analysis.covariate_patterns import discrete_factors, has_continuous_terms
from oddsmith.analysis.effects.dose_response import nonlinearity_p
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.performance.curves import calibration_table, decision_table, roc_table
from oddsmith.analysis.performance.metrics import performance_table
from oddsmith.analysis.term_groups import fitted_curves
from oddsmith.api.report.call import reproducing_call
from oddsmith.api.report.subject import ReportContext
from oddsmith.core.batch import Kind
from oddsmith.core.table import TableData
from oddsmith.design.design import Role
from oddsmith.formula.tree import columns_in, is_call
from oddsmith.model.origin import Penalty
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.plots import forest, model_checks
from oddsmith.present.report.calculator import build_calculator
from oddsmith.present.report.document import Picture, Report, ReportPart, numbered_report
from oddsmith.present.report.narrative import ModelTests, findings_section, methods_section
from oddsmith.present.summary import reading_lines

if TYPE_CHECKING:
    from oddsmith.api.found_model import FoundModel


# A report's tests, diagnostics and measures of performance.


def checks_section(subject: ReportContext) -> Iterator[ReportPart]:
    model, plots, terms = subject.model, subject.plots, subject.model._record.design.terms
    if subject.has_rows and model.method == "gradient ascent":
        yield Picture(
            partial(plots.convergence, labels=subject.labels), "The steps of gradient ascent."
        )
    if (
        subject.has_rows
        and terms
        and isinstance(penalty := model._record.origin, Penalty)
        and penalty.folds
    ):
        yield Picture(
            partial(plots.path, labels=subject.labels),
            "The coefficients by penalty, and the held-out deviance with its standard error.",
        )
    if subject.is_classical and subject.few_terms:
        yield model.tests().data
        if subject.few_patterns and len(discrete_factors(model._record.design)) > 1:
            yield model.multiplicativity().data
    if subject.has_rows and model.converged:
        diagnostics = model.diagnostics()
        yield diagnostics.data
        if subject.is_classical and subject.few_terms and len(terms) > 1:
            yield diagnostics.vif.data
        if subject.is_classical and subject.rows:
            yield Picture(plots.influence, "The rows that sway the fit most.")
    if subject.data is not None or (subject.has_rows and terms and model.converged):
        yield from _performance(subject)
    if subject.validate:
        yield model.validate().data


def _performance(subject: ReportContext) -> Iterator[ReportPart]:
    """From one scoring of the rows."""
    level = subject.level
    with subject.model._scored(subject.data, {}) as scored:
        measures, roc = performance_table(scored, level), roc_table(scored)
        calibration, decision = calibration_table(scored, level), decision_table(scored)
    where = (
        "These are the rows of the fit, so it flatters the model."
        if scored.apparent
        else "These are the data given for testing."
    )
    yield measures
    caption = f"How well the predictions rank events above non-events. {where}"
    yield subject.picture(model_checks.roc, roc, caption=caption)
    caption = f"Whether the predicted probabilities come true. {where}"
    yield subject.picture(model_checks.calibration, calibration, level, caption=caption)
    caption = f"The model helps at the thresholds where its line is the highest. {where}"
    yield subject.picture(model_checks.decision, decision, caption=caption)


# The figures of a report's findings.

_MAX_CURVES, _MAX_FORESTS = 6, 4
_CARD_ROWS = 32


def findings_figures(subject: ReportContext) -> Iterator[ReportPart]:
    model, plots, labels = subject.model, subject.plots, subject.labels
    if isinstance(model._record.origin, Points):
        yield from _cards(subject)
    elif model.converged:
        yield from _forests(subject)
    if subject.has_rows and isinstance(searched := model._record.origin, SearchRecord):
        cut = (each.column for each in searched.conditions if each.threshold is not None)
        for name in list(dict.fromkeys(cut))[:_MAX_CURVES]:
            yield Picture(
                partial(plots.threshold, name, labels=labels),
                f"How well each threshold of {subject.names.of(name)} fits. A flat top means "
                "that the data do not settle where it lies.",
            )
    if subject.few_patterns and not has_continuous_terms(model._record.design):
        if subject.has_rows:
            yield Picture(
                partial(plots.odds_table, subject.level, labels=labels),
                "Each pattern's odds ratio against the baseline: as observed, and as the "
                "model's odds ratios multiply. Any arrow runs off the axis, or to infinity.",
            )
        yield Picture(
            partial(plots.sigmoid, labels=labels),
            "Each pattern on the curve that turns log odds into a probability.",
        )
    if subject.has_rows and model.converged:
        yield from _curves(subject)
    if subject.rows and model._record.design.terms:
        yield Picture(
            partial(plots.scatter, labels=labels),
            "The rows by outcome. Any dashed line is a threshold of the model.",
        )


def _forests(subject: ReportContext) -> Iterator[Picture]:
    columns = subject.ratios.columns
    if np.isnan(columns["odds_ratio"][~columns["reference"]]).all():
        return
    if len(pages := forest.pages(subject.ratios)) > _MAX_FORESTS:
        return
    bars = "" if np.isnan(columns["lower"]).all() else ", with their confidence intervals"
    for at, page in enumerate(pages):
        arrow = " An arrow runs off the axis." if forest.has_arrow(subject.ratios, page) else ""
        narrow = subject.picture(
            partial(forest.forest, narrow=True), subject.ratios, page, caption=""
        )
        wide = subject.picture(
            forest.forest,
            subject.ratios,
            page,
            caption=f"Odds ratios{bars}{', continued' if at else ''}. To the right of the dashed "
            f"line the odds are higher, and to the left lower.{arrow}",
        )
        yield replace(wide, draw_narrow=narrow.draw)


def _cards(subject: ReportContext) -> Iterator[Picture]:
    """A scorecard's columns, as many to a figure as fit a page."""
    pages: list[list[str]] = []
    room = 0
    for factor in subject.model._record.design.factors:
        if factor.levels:
            if factor.n_levels > room:
                pages.append([])
                room = _CARD_ROWS
            pages[-1].append(factor.name)
            room -= factor.n_levels
    for at, names in enumerate(pages):
        yield Picture(
            partial(subject.plots.bins, *names, labels=subject.labels),
            f"The scorecard's bins{', continued' if at else ''}. A bar to the left marks a bin "
            "in which the event is more common than overall.",
        )


def _curves(subject: ReportContext) -> Iterator[Picture]:
    design = subject.model._record.design
    bent = [
        columns_in(each.node)
        for each in design.factors
        if each.role is Role.SPLINE
        or (each.role is Role.NUMBER and is_call(each.node, "log", "log2", "log10", "sqrt", "I"))
    ]
    bent += [columns_in(curve.node) for curve in fitted_curves(subject.model._record)]
    names = dict.fromkeys(each[0] for each in bent if len(each) == 1)
    for name in [x for x in names if design.plan.kinds[x] is Kind.NUMBER][:_MAX_CURVES]:
        along = partial(subject.model.curve, name, None, level=subject.level)
        table = subject.plots._stepped(name, along, None)
        label = subject.names.variable(name)
        notes = [subject.names.text(note.partition(" The risk")[0]) for note in table.notes]
        yield Picture(
            partial(subject.plots._drawn_curve, table, name, subject.labels, subject.level),
            " ".join([f"The odds ratio along {label}.", *notes]),
        )


# A report's sections.


def build_report(
    subject: ReportContext, title: str | None, own_tables: Sequence[TableData]
) -> Report:
    record = subject.model._record
    labels, outcome = subject.names, record.design.plan.outcome
    usual = f"Logistic regression of {labels.outcome}" if outcome else "A model from known odds"
    others = list(own_tables)
    tables, checked = (
        _replaced(parts(subject), others, labels) for parts in (_tables, checks_section)
    )
    tests = ModelTests(
        _multiplicativity_p([*checked, *others]),
        partial(nonlinearity_p, record, subject.model._fit),
    )
    invitation = "What you enter stays on this page."
    sections: dict[str, Iterable[ReportPart]] = {
        "Finding": findings_section(record, subject.ratios, labels, tests),
        "Tables": [*tables, *map(labels.table, others)],
        "Figures": findings_figures(subject),
        "Checks": checked,
        "Calculator": [invitation, build_calculator(subject.model._ranged_record(), labels)]
        if record.design.terms
        else [],
        "Methods": methods_section(
            record, subject.ratios, reproducing_call(record, subject.model._fit), labels
        ),
    }
    return numbered_report(usual if title is None else str(title), sections)


def _multiplicativity_p(parts: Iterable[ReportPart]) -> float:
    tables = (each for each in parts if isinstance(each, TableData))
    found = (each for each in tables if each.title.startswith("Do the odds ratios multiply?"))
    return next((float(each.columns["p"][0]) for each in found), nan)


def _tables(subject: ReportContext) -> Iterator[ReportPart]:
    model = subject.model
    if isinstance(model._record.origin, Points):
        yield from model._summary_tables()
        return
    if subject.has_rows and subject.few_terms:
        yield model.describe(labels=subject.labels).data
    if isinstance(model._record.origin, SearchRecord) and model._record.origin.conditions:
        yield cast("FoundModel", model).conditions(subject.level).data
    if len(subject.ratios):
        yield subject.ratios
    yield " ".join(text for _, text in reading_lines(model._record)).replace(
        "Odds", "The baseline is odds", 1
    )
    if subject.few_patterns:
        yield model.odds_table(subject.level).data


def _replaced(
    parts: Iterator[ReportPart], others: list[TableData], labels: DisplayLabels
) -> list[ReportPart]:
    """Each table gives way to one of the same title in `others`, which is taken from that list."""
    found: list[ReportPart] = []
    for part in parts:
        if isinstance(part, TableData):
            titles = [each.title for each in others]
            own = others.pop(titles.index(part.title)) if part.title in titles else part
            part = labels.table(own)
        found.append(part)
    return found
