"""A report's sections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import nan

import numpy as np

from oddsmith.analysis.covariate_patterns import discrete_factors, has_continuous_terms
from oddsmith.analysis.diagnostics.proportional_odds import PROPORTIONAL_ODDS
from oddsmith.analysis.effects.dose_response import nonlinearity_p
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.performance.calibration_plot import (
    CalibrationDetails,
    calibration_with_details,
)
from oddsmith.analysis.performance.curves import decision_table, roc_table
from oddsmith.analysis.performance.level_measures import measures_of
from oddsmith.analysis.term_groups import fitted_curves
from oddsmith.api.report.context import ReportContext
from oddsmith.api.report.imputation import complete_cases, imputation_checks
from oddsmith.api.report.methods import methods_section
from oddsmith.api.report.scorecard import scorecard_sections
from oddsmith.api.searched import has_searched_terms
from oddsmith.core.batch import Kind
from oddsmith.core.table import TableData
from oddsmith.design.design import Role
from oddsmith.formula.tree import columns_in, is_call
from oddsmith.model.origin import Penalty
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.plots import forest, model_checks
from oddsmith.present.random_intercept import variation_sentence
from oddsmith.present.report.calculator import build_calculator
from oddsmith.present.report.document import Picture, Report, ReportPart, numbered_report
from oddsmith.present.report.narrative import ModelTests, findings_section
from oddsmith.present.summary import reading_lines
from oddsmith.search.conditions.results import condition_table

_MAX_CURVES, _MAX_FORESTS = 6, 4
_MAX_SET_ROWS = 100
_MAX_THRESHOLD_ROWS = 42  # Those of the plot of proportional odds that fit a page.
_CARD_ROWS = 32  # The bins that fit in a figure of one page.


def build_report(
    context: ReportContext, title: str | None, own_tables: Sequence[TableData]
) -> Report:
    record = context.model._record
    labels, outcome = context.names, record.design.plan.outcome
    usual = f"Logistic regression of {labels.outcome}" if outcome else "A model from known odds"
    if record.statistics.sets:
        usual = f"Conditional logistic regression of {labels.outcome}"
    if record.design.response:
        usual = f"{record.family.name.capitalize()} logistic regression of {labels.outcome}"
    if context.model.supports("gains"):
        parts = scorecard_sections(context, own_tables, _cards(context), _calculator(context))
        return numbered_report(
            f"Scorecard for {labels.outcome}" if title is None else str(title), parts
        )
    others = list(own_tables)
    tables, checked = (
        _with_replacements(parts(context), others, labels) for parts in (_tables, _checks)
    )
    tests = _model_tests(context, [*checked, *others])
    sections: dict[str, Iterable[ReportPart]] = {
        "Finding": finding(context, tests),
        "Tables": [*tables, *map(labels.table, others)],
        "Figures": figures(context),
        "Checks": checked,
        "Calculator": _calculator(context),
        "Methods": methods_section(context),
    }
    return numbered_report(usual if title is None else str(title), sections)


def finding(context: ReportContext, tests: ModelTests | None = None) -> Iterator[ReportPart]:
    """The first section. By itself, it runs only those checks that it quotes."""
    tests = tests or _model_tests(context, list(_assumptions(context)))
    yield from findings_section(context.model._record, context.ratios, context.names, tests)
    yield from (variation_sentence(each, context.level) for each in context.variance_tables)


def _model_tests(context: ReportContext, checked: Sequence[ReportPart]) -> ModelTests:
    return ModelTests(
        _multiplicativity_p(checked),
        partial(nonlinearity_p, context.model._record, context.model._fit),
        next(
            (x for x in checked if isinstance(x, TableData) and x.title == PROPORTIONAL_ODDS), None
        ),
    )


def _calculator(context: ReportContext) -> list[ReportPart]:
    record, labels = context.model._record, context.names
    calculator: list[ReportPart] = []
    if record.design.terms and context.model.supports("to_sql"):  # Both export the predictor.
        ranged = replace(record, ranges=context.model._ranges)
        calculator = ["What you enter stays on this page.", build_calculator(ranged, labels)]
    return calculator


def _multiplicativity_p(parts: Iterable[ReportPart]) -> float:
    tables = (each for each in parts if isinstance(each, TableData))
    found = (each for each in tables if each.title.startswith("Do the odds ratios multiply?"))
    return next((float(each.columns["p"][0]) for each in found), nan)


def _tables(context: ReportContext) -> Iterator[ReportPart]:
    model = context.model
    if model.supports("card"):
        yield from model._summary_tables()
        return
    if model.supports("describe") and context.few_terms:
        yield model.describe(labels=context.labels).data
    if model.supports("discordance") and context.few_terms:
        yield from (
            x.data for x in (model.matched_sets(), model.discordance()) if len(x) <= _MAX_SET_ROWS
        )
    if model.supports("conditions") and has_searched_terms(model._record):
        yield condition_table(model._record, model._inference.intervals(None, context.level))
    if len(context.ratios):
        yield context.ratios
    yield from complete_cases(context)
    for table in context.variance_tables:
        context.note("variance_components", table)
        yield table
    yield " ".join(text for _, text in reading_lines(model._record, context.names)).replace(
        "Odds", "The baseline is odds", 1
    )
    if context.few_patterns:
        many_levels = model.supports("outcomes")  # Their table has no intervals.
        yield (model.odds_table() if many_levels else model.odds_table(context.level)).data


def _with_replacements(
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


def _checks(context: ReportContext) -> Iterator[ReportPart]:
    model, plots, terms = context.model, context.plots, context.model._record.design.terms
    yield from imputation_checks(context)
    if model.supports("plot.convergence"):
        yield Picture(
            partial(plots.convergence, labels=context.labels), "The steps of gradient ascent."
        )
    if model.supports("plot.path") and terms and model._record.origin_as(Penalty).folds:
        yield Picture(
            partial(plots.path, labels=context.labels),
            "The coefficients by penalty, and the held-out deviance with its standard error.",
        )
    # After a search, the table of conditions has the tests, and the other checks would mislead.
    prespecified = not model.supports("conditions")
    if prespecified and model.supports("tests") and context.few_terms:
        yield model.tests().data
    yield from _assumptions(context)
    if model.supports("diagnostics") and model.converged:
        diagnostics = model.diagnostics()
        yield diagnostics.data
        if prespecified and model.supports("diagnostics().vif") and context.few_terms and terms[1:]:
            yield diagnostics.vif.data
        if prespecified and model.supports("plot.influence") and context.rows:
            yield Picture(plots.influence, "Deviance residuals against leverage.")
    apparent = model.supports("performance(data=None)") and terms and model.converged
    if context.data is not None or apparent:
        yield from _performance(context)
    if context.validate:
        yield model.validate().data


def _assumptions(context: ReportContext) -> Iterator[ReportPart]:
    """Whether the odds ratios multiply, and whether the odds are proportional."""
    model = context.model
    if not model.supports("conditions") and model.supports("tests") and context.few_terms:
        several = context.few_patterns and len(discrete_factors(model._record.design)) > 1
        if several and model.supports("multiplicativity"):
            yield model.multiplicativity().data
    if model.supports("proportional_odds") and context.few_terms:
        yield from _proportional_odds(context)


def _proportional_odds(context: ReportContext) -> Iterator[ReportPart]:
    yield context.model.proportional_odds().data
    columns = context.ratios.columns
    ratios = np.count_nonzero(~columns["reference"] & ~np.isnan(columns["odds_ratio"]))
    if 0 < ratios * len(context.model.outcomes) <= _MAX_THRESHOLD_ROWS:
        yield Picture(
            partial(
                context.plots.proportional_odds,
                context.level,
                per=context.per,
                labels=context.labels,
            ),
            "The model's odds ratios (squares), and those of a binary fit at each threshold "
            "(circles). With proportional odds, they differ only by chance.",
        )


def _performance(context: ReportContext) -> Iterator[ReportPart]:
    """The measures and curves of performance, which share one pass of predictions."""
    model, level = context.model, context.level
    labels, details = context.labels, list[CalibrationDetails]()
    with model._evaluation_data(context.data, {}) as evaluated:
        measures = measures_of(model._record).performance_table(evaluated, level)
        roc = model._for_each_level(roc_table, roc=True, labels=labels)(evaluated)
        calibrate = partial(calibration_with_details, level=level, groups=10, details=details)
        calibration = model._for_each_level(calibrate, roc=False, labels=labels)(evaluated)
        decision = decision_table(evaluated) if model.supports("decision_curve") else None
    where = (
        "Apparent performance, not corrected for optimism."
        if evaluated.apparent
        else "Performance in the test data."
    )
    for name, table in (
        ("performance", measures),
        ("calibration", calibration),
        ("decision_curve", decision),
    ):
        context.note(name, table)
    yield measures
    event = context.plots._event_label(labels)
    caption = f"ROC curve. {where}"
    yield context.picture(model_checks.roc, roc, event, caption=caption)
    caption = (
        "Calibration curve: observed against predicted probability, with tenths of risk as points "
        f"and the distribution of the predictions beneath. {where}"
    )
    yield context.picture(
        model_checks.calibration, calibration, details, level, event, caption=caption
    )
    caption = f"Decision curve. At each threshold, the highest net benefit is preferred. {where}"
    if decision is not None:
        yield context.picture(model_checks.decision, decision, caption=caption)


def figures(context: ReportContext) -> Iterator[ReportPart]:
    model, plots, labels = context.model, context.plots, context.labels
    if model.supports("card"):
        yield from _cards(context)
    elif model.supports("plot.forest") and model.converged:
        yield from _forests(context)
    if model.supports("plot.random_effects"):
        yield Picture(
            partial(plots.random_effects, context.level, labels=labels),
            "Each group's odds ratio against a typical group, adjusted for the terms and shrunk "
            "towards 1, with its interval.",
        )
    if model.supports("plot.threshold"):
        searched = model._record.origin_as(SearchRecord)
        columns = (each.column for each in searched.conditions if each.threshold is not None)
        for name in list(dict.fromkeys(columns))[:_MAX_CURVES]:
            yield Picture(
                partial(plots.threshold, name, labels=labels),
                f"Profile log-likelihood of the threshold of {context.names.of(name)}. A flat top "
                "means that the threshold is poorly determined.",
            )
    drawable = context.few_patterns and model.supports("plot.sigmoid")
    if drawable and not has_continuous_terms(model._record.design):
        if model._fit is not None:  # It compares the model with the observed odds.
            yield Picture(
                partial(plots.odds_table, context.level, labels=labels),
                "Each pattern's odds ratio against the baseline: as observed, and as the "
                "model's odds ratios multiply. Any arrow runs off the axis, or to infinity.",
            )
        yield Picture(
            partial(plots.sigmoid, labels=labels),
            "Each covariate pattern on the logistic curve.",
        )
    if model.supports("plot.curve") and model.converged:
        yield from _curves(context)
    if context.rows and model._record.design.terms:
        yield Picture(
            partial(plots.scatter, labels=labels),
            "The rows by outcome. Any dashed line is a threshold of the model.",
        )


def _forests(context: ReportContext) -> Iterator[Picture]:
    columns = context.ratios.columns
    if np.isnan(columns["odds_ratio"][~columns["reference"]]).all():
        return
    if len(pages := forest.pages(context.ratios)) > _MAX_FORESTS:
        return
    bars = "" if np.isnan(columns["lower"]).all() else ", with their confidence intervals"
    for at, page in enumerate(pages):
        arrow = " An arrow runs off the axis." if forest.has_arrow(context.ratios, page) else ""
        narrow = context.picture(
            partial(forest.forest, narrow=True), context.ratios, page, caption=""
        )
        wide = context.picture(
            forest.forest,
            context.ratios,
            page,
            caption=f"Odds ratios{bars}{', continued' if at else ''}. To the right of the dashed "
            f"line the odds are higher, and to the left lower.{arrow}",
        )
        yield replace(wide, draw_narrow=narrow.draw)


def _cards(context: ReportContext) -> Iterator[Picture]:
    """A scorecard's columns, as many to a figure as fit a page."""
    pages: list[list[str]] = []
    rows_left = 0
    for factor in context.model._record.design.factors:
        if factor.levels:
            if factor.n_levels > rows_left:
                pages.append([])
                rows_left = _CARD_ROWS
            pages[-1].append(factor.name)
            rows_left -= factor.n_levels
    for at, names in enumerate(pages):
        yield Picture(
            partial(context.plots.bins, *names, labels=context.labels),
            f"The scorecard's bins{', continued' if at else ''}. A bar to the left marks a bin "
            "whose bad rate is above the average.",
        )


def _curves(context: ReportContext) -> Iterator[Picture]:
    design = context.model._record.design
    nonlinear = [
        columns_in(each.node)
        for each in design.factors
        if each.role is Role.SPLINE
        or (each.role is Role.NUMBER and is_call(each.node, "log", "log2", "log10", "sqrt", "I"))
    ]
    nonlinear += [columns_in(curve.node) for curve in fitted_curves(context.model._record)]
    names = dict.fromkeys(each[0] for each in nonlinear if len(each) == 1)
    for name in [x for x in names if design.plan.kinds[x] is Kind.NUMBER][:_MAX_CURVES]:
        curve_at = partial(context.model.curve, name, None, level=context.level)
        table = context.plots._curve_with_steps(name, curve_at, None)
        if np.isnan(table.columns["odds_ratio"]).all():  # The column is aliased.
            continue
        label = context.names.variable(name)
        notes = [context.names.text(note.partition(" The risk")[0]) for note in table.notes]
        yield Picture(
            partial(context.plots._draw_curve, table, name, context.labels, context.level),
            " ".join([f"Odds ratio by {label}.", *notes]),
        )
