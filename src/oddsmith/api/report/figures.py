"""The figures of a report's findings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.grouping import fitted_curves
from oddsmith.analysis.patterns import has_continuous_terms
from oddsmith.api.report.subject import ReportContext
from oddsmith.batch import Kind
from oddsmith.design.design import Role
from oddsmith.formula.tree import columns_in, is_call
from oddsmith.model.points import Points
from oddsmith.model.searched import SearchRecord
from oddsmith.present.plots import forest
from oddsmith.present.report.parts import Picture, ReportPart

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
