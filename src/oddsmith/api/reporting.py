"""What goes into a report. Whatever a kind of model cannot have is left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from oddsmith.analysis.labels import Labels
from oddsmith.analysis.patterns import has_numbers
from oddsmith.api.calls import call
from oddsmith.api.plots import Plots
from oddsmith.batch import Kind
from oddsmith.design.design import Role
from oddsmith.formula.tree import columns_in, is_call
from oddsmith.model.model import FIRTH_METHODS
from oddsmith.present.plots import curves, forest, performance
from oddsmith.present.plots.canvas import Canvas
from oddsmith.present.plots.fonts import Fonts
from oddsmith.present.report.calculator import calculator
from oddsmith.present.report.finding import finding
from oddsmith.present.report.methods import methods
from oddsmith.present.report.parts import Part, Picture, Report, numbered
from oddsmith.present.summary import reading_lines
from oddsmith.table import TableData

if TYPE_CHECKING:
    from oddsmith.api.finding import FoundModel
    from oddsmith.api.model import Model

# Past these a table or plot would run over many pages, or take a fit for each of its lines.
_MOST_PATTERNS, _MOST_TERMS, _MOST_CURVES, _MOST_FORESTS = 32, 100, 6, 4
_CARD_ROWS = 32


@dataclass(frozen=True)
class Contents:
    """A model, and the choices of `Model.report`."""

    model: "Model"
    labels: Mapping[str, str] | None
    level: float
    ratios: TableData
    own_tables: Sequence[TableData]
    data: Any
    validate: bool
    rows: bool
    fonts: Fonts

    def report(self, title: str | None) -> Report:
        record, labels = self.model._record, Labels(self.model._record.design, self.labels)
        outcome = record.design.plan.outcome
        usual = f"Logistic regression of {outcome.name}" if outcome else "A model from known odds"
        others = list(self.own_tables)
        tables, checks = (_replaced(parts, others) for parts in (self._tables(), self._checks()))
        sections: dict[str, Any] = {
            "Finding": finding(record, self.ratios, labels),
            "Tables": [*tables, *map(forest.for_readers, others)],
            "Figures": self._figures(),
            "Checks": checks,
            "Calculator": [
                "Enter a case, and see the odds multiply. What you enter stays on this page.",
                calculator(record, labels),
            ]
            if record.design.terms
            else [],
            "Methods": methods(record, self.ratios, call(record, self.model._fit)),
        }
        return numbered(usual if title is None else str(title), sections)

    @property
    def _has_rows(self) -> bool:
        return self.model._fit is not None

    @property
    def _is_classical(self) -> bool:
        """Whether the rows are here, and tests of the likelihood's peak mean what they say."""
        record = self.model._record
        plain = record.searched is None and record.points is None
        return self._has_rows and plain and record.method in ("ml", *FIRTH_METHODS)

    @property
    def _few_terms(self) -> bool:
        return 0 < len(self.model._record.design.terms) <= _MOST_TERMS

    @property
    def _few_patterns(self) -> bool:
        return 1 < self.model.n_patterns <= _MOST_PATTERNS and self.model._record.points is None

    @property
    def _only_patterns(self) -> bool:
        return self._few_patterns and not has_numbers(self.model._record.design)

    @cached_property
    def _plots(self) -> Plots:
        return Plots(self.model, self.fonts)

    def _tables(self) -> Iterator[Part]:
        model = self.model
        if model._record.points is not None:
            yield from model._summary_tables()
            return
        if self._has_rows and self._few_terms:
            yield model.describe(labels=self.labels).data
        if model._record.searched is not None and model._record.searched.conditions:
            yield cast("FoundModel", model).conditions(self.level).data
        if len(self.ratios):
            yield self.ratios
        yield " ".join(text for _, text in reading_lines(model._record)).replace(
            "Odds", "The baseline is odds", 1
        )
        if self._few_patterns:
            yield model.odds_table(self.level).data

    def _figures(self) -> Iterator[Part]:
        model, plots, labels = self.model, self._plots, self.labels
        if model._record.points is not None:
            yield from self._cards()
        elif model.converged:
            yield from self._forests()
        if self._has_rows and (searched := model._record.searched):
            cut = (each.column for each in searched.conditions if each.threshold is not None)
            for name in list(dict.fromkeys(cut))[:_MOST_CURVES]:
                yield Picture(
                    partial(plots.threshold, name, labels=labels),
                    f"How well each threshold of {name} fits. A flat top means that the data do "
                    "not settle where it lies.",
                )
        if self._only_patterns:
            if self._has_rows:
                yield Picture(
                    partial(plots.odds_table, self.level, labels=labels),
                    "Each pattern's odds ratio against the baseline: as observed, and as the "
                    "model's odds ratios multiply. Any arrow runs off the axis, or to infinity.",
                )
            yield Picture(
                partial(plots.sigmoid, labels=labels),
                "Each pattern on the curve that turns log odds into a probability.",
            )
        if self._has_rows and model.converged:
            yield from self._curves()
        if self.rows and model._record.design.terms:
            yield Picture(
                partial(plots.scatter, labels=labels),
                "The rows by outcome. Any dashed line is a threshold of the model.",
            )

    def _forests(self) -> Iterator[Picture]:
        columns = self.ratios.columns
        if np.isnan(columns["odds_ratio"][~columns["reference"]]).all():
            return
        if len(pages := forest.pages(self.ratios)) > _MOST_FORESTS:
            return
        bars = "" if np.isnan(columns["lower"]).all() else ", with their confidence intervals"
        for at, page in enumerate(pages):
            arrow = " An arrow runs off the axis." if forest.has_arrow(self.ratios, page) else ""
            yield Picture(
                partial(forest.forest, Canvas(fonts=self.fonts), self.ratios, page),
                f"Odds ratios{bars}{', continued' if at else ''}. To the right of the dashed "
                f"line the odds are higher, and to the left lower.{arrow}",
            )

    def _cards(self) -> Iterator[Picture]:
        """A scorecard's columns, as many to a figure as fit a page."""
        pages: list[list[str]] = []
        room = 0
        for factor in self.model._record.design.factors:
            if factor.levels:
                if factor.size > room:
                    pages.append([])
                    room = _CARD_ROWS
                pages[-1].append(factor.name)
                room -= factor.size
        for at, names in enumerate(pages):
            yield Picture(
                partial(self._plots.bins, *names),
                f"The scorecard's bins{', continued' if at else ''}. A bar to the left marks a bin "
                "in which the event is more common than overall.",
            )

    def _curves(self) -> Iterator[Picture]:
        design = self.model._record.design
        bent = [
            columns_in(each.node)
            for each in design.factors
            if each.role is Role.SPLINE
            or (
                each.role is Role.NUMBER and is_call(each.node, "log", "log2", "log10", "sqrt", "I")
            )
        ]
        names = dict.fromkeys(each[0] for each in bent if len(each) == 1)
        for name in [x for x in names if design.plan.kinds[x] is Kind.NUMBER][:_MOST_CURVES]:
            along = partial(self.model.curve, name, None, level=self.level)
            table = self._plots._with_steps(name, along(None).data, along)
            label = Labels(design, self.labels).of(name)
            notes = [note.partition(" The risk")[0] for note in table.notes]
            yield Picture(
                partial(
                    curves.curve,
                    Canvas(fonts=self.fonts),
                    table,
                    label,
                    None,
                    self.level,
                    searched=self._plots._found,
                ),
                " ".join([f"The odds ratio along {label}.", *notes]),
            )

    def _checks(self) -> Iterator[Part]:
        model, plots, terms = self.model, self._plots, self.model._record.design.terms
        if self._has_rows and model.method == "gradient ascent":
            yield Picture(plots.convergence, "The steps of gradient ascent.")
        if self._has_rows and terms and (penalty := model._record.penalty) and penalty.folds:
            yield Picture(
                plots.path,
                "The coefficients by penalty, and the held-out deviance with its standard error.",
            )
        if self._is_classical and self._few_terms:
            yield model.tests().data
            # With numbers, this test simulates refits to every row, which takes seconds.
            if self._only_patterns and len(model._record.design.factors) > 1:
                yield model.multiplicativity().data
        if self._has_rows and model.converged:
            diagnostics = model.diagnostics()
            yield diagnostics.data
            if self._is_classical and self._few_terms and len(terms) > 1:
                yield diagnostics.vif.data
            if self._is_classical and self.rows:
                yield Picture(plots.influence, "The rows that sway the fit most.")
        if self.data is not None or (self._has_rows and terms and model.converged):
            yield from self._performance()
        if self.validate:
            yield model.validate().data

    def _performance(self) -> Iterator[Part]:
        model, data, level = self.model, self.data, self.level
        yield (measures := model.performance(data, level=level).data)
        where = (
            "These are the rows of the fit, so it flatters the model."
            if measures.title.startswith("Apparent")
            else "These are the data given for testing."
        )
        yield Picture(
            partial(performance.roc, Canvas(fonts=self.fonts), model.roc(data).data),
            f"How well the predictions rank events above non-events. {where}",
        )
        table = model.calibration(data, level=level).data
        yield Picture(
            partial(performance.calibration, Canvas(fonts=self.fonts), table, level),
            f"Whether the predicted probabilities come true. {where}",
        )
        yield Picture(
            partial(
                performance.decision, Canvas(fonts=self.fonts), model.decision_curve(data).data
            ),
            f"The model helps at the thresholds where its line is the highest. {where}",
        )


def _replaced(parts: Iterator[Part], others: list[TableData]) -> list[Part]:
    """Each table gives way to one of the same title in `others`, which is taken from that list."""
    found: list[Part] = []
    for part in parts:
        if isinstance(part, TableData):
            titles = [each.title for each in others]
            own = others.pop(titles.index(part.title)) if part.title in titles else part
            part = forest.for_readers(own)
        found.append(part)
    return found
