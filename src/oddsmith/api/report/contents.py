"""A report's sections."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import nan
from typing import TYPE_CHECKING, cast

from oddsmith.analysis.curve import nonlinearity_p
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.report.call import reproducing_call
from oddsmith.api.report.checks import checks_section
from oddsmith.api.report.figures import findings_figures
from oddsmith.api.report.subject import ReportContext
from oddsmith.model.points import Points
from oddsmith.model.searched import SearchRecord
from oddsmith.present.report.calculator import build_calculator
from oddsmith.present.report.finding import ModelTests, findings_section
from oddsmith.present.report.methods import methods_section
from oddsmith.present.report.parts import Report, ReportPart, numbered_report
from oddsmith.present.summary import reading_lines
from oddsmith.table import TableData

if TYPE_CHECKING:
    from oddsmith.api.finding import FoundModel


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
