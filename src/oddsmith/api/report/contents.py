"""A report's sections."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import nan
from typing import TYPE_CHECKING, cast

from oddsmith.analysis.curve import nonlinearity_p
from oddsmith.analysis.labels import Labels
from oddsmith.api.report.call import call
from oddsmith.api.report.checks import checks
from oddsmith.api.report.figures import figures
from oddsmith.api.report.subject import Subject
from oddsmith.model.points import Points
from oddsmith.model.searched import Searched
from oddsmith.present.report.calculator import calculator
from oddsmith.present.report.finding import ModelTests, finding
from oddsmith.present.report.methods import methods
from oddsmith.present.report.parts import Part, Report, numbered
from oddsmith.present.summary import reading_lines
from oddsmith.table import TableData

if TYPE_CHECKING:
    from oddsmith.api.finding import FoundModel


def contents(subject: Subject, title: str | None, own_tables: Sequence[TableData]) -> Report:
    record = subject.model._record
    labels, outcome = subject.names, record.design.plan.outcome
    usual = f"Logistic regression of {labels.outcome}" if outcome else "A model from known odds"
    others = list(own_tables)
    tables, checked = (_replaced(parts(subject), others, labels) for parts in (_tables, checks))
    tests = ModelTests(
        _multiplicativity_p([*checked, *others]),
        partial(nonlinearity_p, record, subject.model._fit),
    )
    invitation = "What you enter stays on this page."
    sections: dict[str, Iterable[Part]] = {
        "Finding": finding(record, subject.ratios, labels, tests),
        "Tables": [*tables, *map(labels.table, others)],
        "Figures": figures(subject),
        "Checks": checked,
        "Calculator": [invitation, calculator(subject.model._ranged_record(), labels)]
        if record.design.terms
        else [],
        "Methods": methods(record, subject.ratios, call(record, subject.model._fit), labels),
    }
    return numbered(usual if title is None else str(title), sections)


def _multiplicativity_p(parts: Iterable[Part]) -> float:
    tables = (each for each in parts if isinstance(each, TableData))
    found = (each for each in tables if each.title.startswith("Do the odds ratios multiply?"))
    return next((float(each.columns["p"][0]) for each in found), nan)


def _tables(subject: Subject) -> Iterator[Part]:
    model = subject.model
    if isinstance(model._record.origin, Points):
        yield from model._summary_tables()
        return
    if subject.has_rows and subject.few_terms:
        yield model.describe(labels=subject.labels).data
    if isinstance(model._record.origin, Searched) and model._record.origin.conditions:
        yield cast("FoundModel", model).conditions(subject.level).data
    if len(subject.ratios):
        yield subject.ratios
    yield " ".join(text for _, text in reading_lines(model._record)).replace(
        "Odds", "The baseline is odds", 1
    )
    if subject.few_patterns:
        yield model.odds_table(subject.level).data


def _replaced(parts: Iterator[Part], others: list[TableData], labels: Labels) -> list[Part]:
    """Each table gives way to one of the same title in `others`, which is taken from that list."""
    found: list[Part] = []
    for part in parts:
        if isinstance(part, TableData):
            titles = [each.title for each in others]
            own = others.pop(titles.index(part.title)) if part.title in titles else part
            part = labels.table(own)
        found.append(part)
    return found
