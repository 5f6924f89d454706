"""Plots against the data's columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.analysis.effects.dose_response import nonlinearity_test
from oddsmith.analysis.effects.standardisation import column_distribution
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.scatter_sample import (
    column_thresholds,
    default_columns,
    sample_by_outcome,
)
from oddsmith.api.capabilities import rows_of
from oddsmith.api.plots.plots_base import LabelMap, PlotsBase
from oddsmith.api.searched import has_searched_terms, threshold_table
from oddsmith.api.table import Table
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.table import TableData
from oddsmith.families.categorical import response_of
from oddsmith.io.open_source import open_source
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.formatting import p_phrase
from oddsmith.present.plots import line_plots, scatter

_MAX_BARS = 40


class ColumnPlots(PlotsBase):
    def scatter(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        data: Any = None,
        labels: LabelMap = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Two columns by outcome, with the model's thresholds drawn in.

        Left out, `x` and `y` are the model's first columns, those with thresholds first. `data`
        gives other rows, or columns that the model does not use. Of many rows, `seed` draws 2,500
        for each outcome.

        >>> figure = iris_model.plot.scatter()
        >>> figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()
        ('petal_length', 'petal_width')
        """
        design, plan, display = self._design, self._design.plan, self._names(labels)
        if data is None:
            source = rows_of("plot.scatter() without data=", self._record, self._fit).source
        else:
            source = open_source(data).with_missing_rules(self._record.missing_rules)
        kinds = dict(plan.kinds)
        for name in (x, y):
            if name is None or name in kinds:
                continue
            if data is None:
                raise OddsmithError(
                    f"The model holds no column {name!r}. "
                    f"{did_you_mean(str(name), kinds, 'column')} "
                    "For any other column, give the table again with data=."
                )
            kinds[name] = source.field(source.resolve_name(name)).kind
        names = default_columns(design, x, y)
        batches = self._rows.batches() if data is None else source.batches(kinds)
        samples = sample_by_outcome(plan, batches, names, seed)
        if not any(each.rows for each in samples):
            raise OddsmithError(f"No row has an outcome and values of {' and '.join(names)}.")
        orders = {each.name: each.levels for each in design.factors}
        dimensions = [
            scatter.Dimension(
                display.of(name), kinds[name], column_thresholds(design, name), orders.get(name, ())
            )
            for name in names
        ]
        return scatter.scatter(self._canvas(ax), samples, dimensions, display.outcome)

    def curve(
        self,
        column: str,
        reference: float | None = None,
        values: Iterable[float] | None = None,
        *,
        risk: bool = False,
        at: Mapping[str, object] | None = None,
        level: float = 0.95,
        labels: LabelMap = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The odds ratio along a number, or with `risk` the standardised risk. See `curve`.

        >>> figure = iris_model.plot.curve("petal_width", risk=True)
        """
        if risk:
            self._require("plot.curve(risk=True)")
        curve_at = partial(self._model.curve, column, reference, at=at, level=level)
        return self._draw_curve(
            self._curve_with_steps(column, curve_at, values), column, labels, level, risk, ax
        )

    def threshold(
        self, column: str | None = None, *, labels: LabelMap = None, ax: Axes | None = None
    ) -> Figure:
        """For found conditions: the likelihood at each threshold of a column, by default the first.

        >>> found = om.find_conditions("(species == 'virginica') ~ .", "examples/iris.csv")
        >>> figure = found.plot.threshold()
        """
        conditions = self._record.origin_as(SearchRecord).conditions
        columns = [each.column for each in conditions if each.threshold is not None]
        if column is None and not columns:
            raise OddsmithError("The search found no threshold, so there is no curve to plot.")
        column = columns[0] if column is None else column
        table = threshold_table(self._rows, column)
        return line_plots.threshold(self._canvas(ax), table, self._names(labels).of(column))

    def _curve_with_steps(
        self,
        column: str,
        curve_at: Callable[[Iterable[float] | None], Table],
        values: Iterable[float] | None,
    ) -> TableData:
        """A curve with rows just either side of each threshold, so that a step is drawn upright."""
        table = curve_at(values).data
        x, thresholds = (
            table.columns["value"],
            np.array(list(column_thresholds(self._design, column))),
        )
        sides = np.append(np.nextafter(thresholds, -np.inf), np.nextafter(thresholds, np.inf))
        if not len(sides := sides[(sides > x.min()) & (sides < x.max())]):
            return table
        more = curve_at(sides).data.columns
        columns = {name: np.append(each, more[name]) for name, each in table.columns.items()}
        return replace(table, columns=columns)

    def _with_named_lines(self, table: TableData, display: DisplayLabels, risk: bool) -> TableData:
        """The curve of a many-level outcome, with the legend's text shown for each `outcome`."""
        outcome, levels = response_of(self._design), table.columns["outcome"]
        if not risk and self._record.family.name == "ordinal":  # All levels share one line.
            top = levels == outcome.levels[-1]
            return replace(
                table, columns={x: y[top] for x, y in table.columns.items() if x != "outcome"}
            )
        against = "" if risk else f" against {display.level(outcome, outcome.reference)}"
        names = {x: display.level(outcome, at) + against for at, x in enumerate(outcome.levels)}
        shown = replace(table.display[0], overrides={at: names[x] for at, x in enumerate(levels)})
        return replace(table, display=(shown,))

    def _draw_curve(
        self,
        table: TableData,
        column: str,
        labels: LabelMap,
        level: float,
        risk: bool = False,
        ax: Axes | None = None,
    ) -> Figure:
        display = self._names(labels)
        label, outcome = display.variable(column), display.outcome if risk else None
        if self._design.response is not None:
            table = self._with_named_lines(table, display, risk)
            outcome = outcome and f"each level of {outcome}"
        searched = has_searched_terms(self._record)
        details = self._curve_details(column, table.columns["value"])
        return line_plots.curve(
            self._canvas(ax), table, label, outcome, level, details, searched=searched
        )

    def _curve_details(self, column: str, values: Floats) -> line_plots.CurveDetails:
        """After imputation, the histogram is of the observed values."""
        data = column_distribution(self._rows, column)
        low, high = values.min(), values.max()
        edges = np.linspace(low, high, _MAX_BARS + 1)
        if high - low < 3 * _MAX_BARS and (data.values == data.values.round()).all():
            # Bins of whole numbers must each hold as many of them, or the bars form a comb.
            width = (high - low) // _MAX_BARS + 1
            edges = np.arange(np.floor(low) - 0.5, high + width, width)
        counts = np.histogram(
            data.values, edges, weights=np.diff(data.cumulative_counts, prepend=0)
        )
        knots = [k for x in self._design.factors if x.name == f"spline({column})" for k in x.knots]
        testable, text = self._model.supports("curve().nonlinearity"), ""
        if testable and (test := nonlinearity_test(self._rows, column)):
            kind = test.notes[0].partition(" test")[0].lower().replace("wald", "Wald")
            text = f"Non-linearity: {p_phrase(test.columns['p'][0])} ({kind} test)"
        return line_plots.CurveDetails(edges, counts[0], knots, text)
