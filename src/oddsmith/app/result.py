"""A fitted model with its tables and figures, each made when it is first asked for."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import oddsmith as om
from oddsmith.analysis.tables.scatter_sample import column_thresholds
from oddsmith.api.provenance import analyses_of, analyses_so_far, traced
from oddsmith.api.report.context import ReportContext
from oddsmith.api.report.sections import build_report, figures, finding
from oddsmith.app.choices import KeptModel
from oddsmith.app.dataset import Dataset
from oddsmith.core.batch import Kind, number_label
from oddsmith.core.errors import join_words
from oddsmith.core.lazy import lazy
from oddsmith.core.table import TableData
from oddsmith.formula.tree import quoted_name
from oddsmith.present.plots.canvas import Fonts
from oddsmith.present.report.document import Caution, Report, ReportPart

DRAGGED = (
    "chosen while looking at the outcome. That makes odds ratios too far from 1, intervals too "
    "narrow and p-values too small."
)


class Result:
    def __init__(
        self, kept: KeptModel, model: om.Model, data: Dataset, labels: Mapping[str, str]
    ) -> None:
        self.kept, self.model, self.data = kept, model, data
        self._tables: dict[str, om.Table] = {}
        design = model._record.design
        self.predictors = list(design.plan.predictors)
        self.labels = {x: label for x, label in labels.items() if x in design.plan.kinds}
        self.dragged = {
            name: value for name, value in kept.dragged if value in column_thresholds(design, name)
        }
        if model.supports("conditions") or model.supports("card"):
            self.dragged = {x: y for x, y in self.dragged.items() if self._is_stated(x)}

    def _is_stated(self, name: str) -> bool:
        """Whether the user gave this column's threshold, where a search may have found the same."""
        recipe = self.kept.recipe
        stated = name in recipe.predictors and recipe.predictors[name].form == "threshold"
        return bool(recipe.typed) or (recipe.goal == "fit" and stated)

    @property
    def formula(self) -> str:
        """A card's is as it was asked for: written out, it would list every bin."""
        return (
            self.model._record.spec.formula if self.model.supports("card") else self.model.formula
        )

    @property
    def file_stem(self) -> str:
        return re.sub(r"\W+", "_", self.kept.name).lower()

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `odds_ratios` and `report` that differ from their defaults."""
        recipe = self.kept.recipe
        per = {
            name: each.per
            for name, each in recipe.predictors.items()
            if each.form == "line" and each.per != 1 and recipe.goal == "fit" and not recipe.typed
        }
        options = {"crude": self.kept.crude, "per": per, "labels": self.labels}
        return {name: value for name, value in options.items() if value}

    @property
    def caution(self) -> str:
        if not self.dragged:
            return ""
        named = [f"{self.labels.get(x, x)} >= {number_label(y)}" for x, y in self.dragged.items()]
        if len(named) == 1:
            return f"The threshold {named[0]} was {DRAGGED}"
        return f"The thresholds {join_words(named)} were {DRAGGED}"

    @lazy
    def _odds_ratios(self) -> om.Table:
        return self.model.odds_ratios(**self.options)

    @lazy
    def ratios(self) -> TableData:
        table = self._odds_ratios.data
        return replace(table, notes=(self.caution, *table.notes)) if self.caution else table

    @lazy
    def context(self) -> ReportContext:
        return ReportContext(
            model=self.model,
            labels=self.labels,
            level=0.95,
            ratios=self.ratios,
            data=None,
            validate=False,
            rows=False,
            fonts=Fonts(),
            per=self.options.get("per"),
        )

    def report(self, extra: list[om.Table]) -> Report:
        """What `Model.report` would write, with the caution at its head and in its Methods."""

        def build() -> Report:
            tables = (self._odds_ratios, *extra)
            analyses_so_far().extend(each for table in tables for each in analyses_of(table))
            return build_report(self.context, None, [table.data for table in extra])

        report: Report = traced(build)()
        sections = dict(report.sections)
        for name in (next(iter(sections)), "Methods"):
            sections[name] = [*self._cautions, *sections[name]]
        return replace(report, sections=sections)

    @property
    def _cautions(self) -> list[ReportPart]:
        return [Caution(self.caution)] if self.caution else []

    @lazy
    def sections(self) -> Mapping[str, Sequence[ReportPart]]:
        return self.report([]).sections

    @lazy
    def headline(self) -> list[ReportPart]:
        """The cautions and the finding, with the main table and figure."""
        model, context = self.model, self.context
        if model.supports("gains"):
            return [*self.sections["Summary"], self.sections["Scorecard"][0]]
        if isinstance(model, om.PointsModel):
            tables = [model.card().data, model.risks().data]
        elif isinstance(model, om.FoundModel) and len(model.conditions()):
            tables = [model.conditions().data, self.ratios]
        else:
            tables = [self.ratios, *context.variance_tables]
        shown = [context.names.table(each) for each in tables if len(each)]
        parts = chain(self._cautions, finding(context), shown, islice(figures(context), 1))
        headline: list[ReportPart] = traced(lambda: list(parts))()
        return headline

    @property
    def subgroup_call(self) -> dict[str, Any] | None:
        """The arguments of `subgroups`, once the user has asked for some."""
        kept = self.kept
        by = [quoted_name(name) for name in kept.subgroups if name != kept.exposure]
        if not (kept.exposure and by):
            return None
        per = {x: rise for x, rise in self.options.get("per", {}).items() if x == kept.exposure}
        call = {"exposure": kept.exposure, "by": by, "per": per, "labels": self.labels}
        return {name: value for name, value in call.items() if value}

    @property
    def table_one_call(self) -> dict[str, Any] | None:
        """The arguments of `om.table_one` but the data, if the user has chosen its groups."""
        recipe, by = self.kept.recipe, self.kept.table_one_by
        if by is None:
            return None
        names = [name for name in self.predictors if name not in (by, *recipe.roles.values())]
        call = {
            "formula": f"{quoted_name(by)} ~ {' + '.join(map(self._described, names))}",
            "labels": {x: label for x, label in self.labels.items() if x in (by, *names)},
            "subset": recipe.subset,
            "counts": recipe.roles.get("counts"),
            "weights": recipe.roles.get("weights"),
        }
        return {name: value for name, value in call.items() if value}

    def _described(self, name: str) -> str:
        quoted = quoted_name(name)
        if self.data[name].kind == Kind.DATE:
            return f"year({quoted})"
        wrapped = (f"{function}({quoted})" for function in ("lower", "C"))
        return next((each for each in wrapped if each in self.model.formula), quoted)

    def table_one(self) -> om.Table:
        if call := self.table_one_call:
            return self._once(call, lambda: om.table_one(data=self.data.source, **call))
        return self._once("describe", lambda: self.model.describe(labels=self.labels))

    def subgroups(self) -> om.Table:
        call = self.subgroup_call or {}
        return self._once(call, lambda: self.model.subgroups(**call))

    def validation(self) -> om.Table:
        return self._once("validate", self.model.validate)

    def _once(self, key: object, make: Callable[[], om.Table]) -> om.Table:
        if repr(key) not in self._tables:
            self._tables[repr(key)] = make()
        return self._tables[repr(key)]

    def extras(self) -> dict[str, om.Table]:
        """The tables that the user has asked for beyond the report's, by their tabs.

        One that the library refused has its message on its tab, and does not hold up the rest.
        """
        tables = {}
        for tab, asked, make in (
            ("Table 1", self.table_one_call, self.table_one),
            ("Subgroups", self.subgroup_call, self.subgroups),
            ("Validation", self.kept.validated, self.validation),
        ):
            if asked:
                with suppress(om.OddsmithError):
                    tables[tab] = make()
        return tables
