"""The plots of how a model was fitted, and of how well it fits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.analysis.nomogram import nomogram
from oddsmith.analysis.performance import curves
from oddsmith.analysis.performance.calibration_plot import (
    CalibrationDetails,
    calibration_with_details,
)
from oddsmith.analysis.performance.evaluation_data import EvaluationData, OutcomeColumns
from oddsmith.api.plots.plots_base import LabelMap, PlotsBase
from oddsmith.api.provenance import run_traced
from oddsmith.api.table import Table
from oddsmith.core.table import TableData, distinct_names
from oddsmith.families.layout import ParameterRole
from oddsmith.present.plots import line_plots, model_checks
from oddsmith.present.plots.nomogram import nomogram as draw_nomogram


class CheckPlots(PlotsBase):
    def convergence(
        self, panel: str | None = None, *, labels: LabelMap = None, ax: Axes | None = None
    ) -> Figure:
        """Gradient ascent step by step, in the panels "coefficients", "gradient" and "loglik".

        `panel` chooses one. In `ax`, which holds only one, the default is the coefficients.

        >>> model = om.fit(iris_model.formula, "examples/iris.csv", method=om.GradientAscent())
        >>> len(model.plot.convergence().axes)
        3
        """
        trace = self._model.trace.data
        shown = [each for each in trace.display if each.group == "Coefficient"]
        names = self._labelled([each.column for each in shown], labels, ("step", "loglik"))
        columns = {
            prefix + name: trace.columns[prefix + each.column]
            for each, name in zip(shown, names, strict=True)
            for prefix in ("", "gradient ")
        }
        shown = [replace(each, column=name) for each, name in zip(shown, names, strict=True)]
        trace = replace(trace, columns={**trace.columns, **columns}, display=tuple(shown))
        return line_plots.convergence(self._canvas(ax), trace, panel)

    def path(
        self, panel: str | None = None, *, labels: LabelMap = None, ax: Axes | None = None
    ) -> Figure:
        """A penalised fit by strength, in the panels "coefficients" and, if measured, "deviance".

        >>> model = om.fit(iris_model.formula, "examples/iris.csv", method=om.Lasso())
        >>> len(model.plot.path().axes)
        2
        """
        layout = self._model._record.layout
        names = [layout.names[at] for at in layout.where(role=ParameterRole.SLOPE)]
        slopes = self._labelled(names, labels)
        return line_plots.path(self._canvas(ax), self._model.path.data, slopes, panel)

    def roc(
        self,
        data: Any = None,
        *,
        labels: LabelMap = None,
        ax: Axes | None = None,
        **columns: Unpack[OutcomeColumns],
    ) -> Figure:
        """The ROC curve and its area, on the fitting rows or on `data`. See `performance`.

        >>> figure = iris_model.plot.roc()
        """
        event = self._event_label(labels)
        table = self._measured("roc", curves.roc_table, labels, data, columns)
        return model_checks.roc(self._canvas(ax), table, event)

    def calibration(
        self,
        data: Any = None,
        *,
        groups: int = 10,
        level: float = 0.95,
        labels: LabelMap = None,
        ax: Axes | None = None,
        **columns: Unpack[OutcomeColumns],
    ) -> Figure:
        """The observed share of events against the predicted: a smooth curve, and `groups` points.

        It shows the distribution of the risks, and the slope and intercept. See `performance`.

        >>> figure = iris_model.plot.calibration()
        """
        event, details = self._event_label(labels), list[CalibrationDetails]()
        make = partial(calibration_with_details, level=level, groups=groups, details=details)
        table = self._measured("calibration", make, labels, data, columns)
        return model_checks.calibration(self._canvas(ax), table, details, level, event)

    def nomogram(
        self,
        *,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        labels: LabelMap = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Scales from which to read each variable's points, and the risk at their total.

        A number's scale covers its range in the fit, unless `ranges` gives its two ends.

        >>> figure = iris_model.plot.nomogram()
        """
        scales = nomogram(self._record, self._model._ranges, ranges, self._names(labels))
        return draw_nomogram(self._canvas(ax), scales)

    def decision(
        self,
        data: Any = None,
        *,
        thresholds: Iterable[float] | None = None,
        ax: Axes | None = None,
        **columns: Unpack[OutcomeColumns],
    ) -> Figure:
        """The net benefit of acting on the model, on all, and on none. See `decision_curve`.

        >>> figure = iris_model.plot.decision()
        """
        table = self._model.decision_curve(data, thresholds=thresholds, **columns).data
        return model_checks.decision(self._canvas(ax), table)

    def influence(self, *, ax: Axes | None = None) -> Figure:
        """Each row's residual against its leverage, with the most influential rows named.

        >>> figure = iris_model.plot.influence()
        """
        return model_checks.influence(self._canvas(ax), self._model.diagnostics().rows.data)

    def _measured(
        self,
        name: str,
        make: Callable[[EvaluationData], TableData],
        labels: LabelMap,
        data: Any,
        columns: OutcomeColumns,
    ) -> TableData:
        """The table of the model's member `name`, with labels for an outcome's levels."""
        table = self._model._for_each_level(make, roc=name == "roc", labels=labels)
        made: Table = run_traced(
            name, self._record, self._model._evaluate, (table, data, columns), {}
        )
        return made.data

    def _event_label(self, labels: LabelMap) -> str:
        """The label that `labels` gives a binary outcome, if any."""
        named = self._names(labels).outcome
        return "" if self._design.response or named == self._names(None).outcome else named

    def _labelled(
        self, names: Iterable[str], labels: LabelMap, taken: Iterable[str] = ()
    ) -> list[str]:
        return distinct_names(map(self._names(labels).of, names), taken)
