"""A report's tests, diagnostics and measures of performance."""

from collections.abc import Iterator
from functools import partial

from oddsmith.analysis.patterns import discrete_factors
from oddsmith.analysis.performance import performance_table
from oddsmith.analysis.performance_curves import calibration_table, decision_table, roc_table
from oddsmith.api.report.subject import ReportContext
from oddsmith.model.origin import Penalty
from oddsmith.present.plots import performance
from oddsmith.present.report.parts import Picture, ReportPart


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
    yield subject.picture(performance.roc, roc, caption=caption)
    caption = f"Whether the predicted probabilities come true. {where}"
    yield subject.picture(performance.calibration, calibration, level, caption=caption)
    caption = f"The model helps at the thresholds where its line is the highest. {where}"
    yield subject.picture(performance.decision, decision, caption=caption)
