"""The plots of odds ratios and points, and of how they combine."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.analysis.contrasts import chosen_units
from oddsmith.analysis.diagnostics.proportional_odds import threshold_odds_ratios
from oddsmith.analysis.labels import case_names, pattern_names
from oddsmith.analysis.tables.explain import term_contributions
from oddsmith.analysis.tables.odds_ratios import OddsRatioLayout
from oddsmith.analysis.tables.term_rows import chosen_rows
from oddsmith.api.plots.plots_base import AxisRange, LabelMap, PlotsBase
from oddsmith.api.searched import card_table
from oddsmith.core.errors import OddsmithError, did_you_mean, pluralize
from oddsmith.core.stream import SingleChunk
from oddsmith.families.categorical import response_of
from oddsmith.present.plots import forest, pattern_plots, term_plots
from oddsmith.present.plots.axes import check_rows
from oddsmith.present.plots.canvas import MARKERS
from oddsmith.present.plots.caterpillar import caterpillar
from oddsmith.present.plots.proportional_odds import draw_proportional_odds
from oddsmith.present.plots.subgroups import draw_subgroups

_NO_ODDS_RATIO = "There is no odds ratio to plot. Give the model, or terms=, a term."


class RatioPlots(PlotsBase):
    def forest(
        self,
        crude: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        per: Mapping[str, float | str] | str | None = None,
        labels: LabelMap = None,
        terms: Sequence[str] | None = None,
        references: bool = True,
        xlim: AxisRange = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The odds ratios on a log axis, beside their counts and intervals.

        The first five options are those of `odds_ratios`. `terms` chooses and orders the rows, by
        the names of terms or coefficients. A limit that is infinite, or past `xlim`, is an arrow.

        >>> figure = iris_model.plot.forest(labels={"petal_length >= 5": "Long petal"})
        """
        table = self._model.odds_ratios(crude, interval, level, per=per, labels=labels).data
        rows = np.arange(len(table)) if terms is None else chosen_rows(self._design, table, terms)
        rows = rows if references else rows[~table.columns["reference"][rows]]
        if not len(rows):
            raise OddsmithError(_NO_ODDS_RATIO)
        check_rows(len(rows), "The forest plot", "Choose some with terms=[...].")
        return forest.forest(self._canvas(ax), table, rows, xlim)

    def subgroups(
        self,
        exposure: str,
        by: str | Iterable[str],
        interval: str | None = None,
        level: float = 0.95,
        *,
        overall: bool = True,
        per: Mapping[str, float | str] | str | None = None,
        labels: LabelMap = None,
        xlim: AxisRange = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The table of `subgroups` as a forest plot. A larger square is a more precise estimate.

        >>> model = om.fit("(species == 'versicolor') ~ sepal_width", "examples/iris.csv")
        >>> figure = model.plot.subgroups("sepal_width", by="sepal_length >= 6")
        """
        table = self._model.subgroups(
            exposure, by, interval, level, overall=overall, per=per, labels=labels
        ).data
        check_rows(len(table), "The subgroup plot", "Give by= fewer variables, or group levels.")
        return draw_subgroups(self._canvas(ax), table, xlim)

    def proportional_odds(
        self,
        level: float = 0.95,
        *,
        per: Mapping[str, float | str] | str | None = None,
        labels: LabelMap = None,
        terms: Sequence[str] | None = None,
        xlim: AxisRange = None,
        ax: Axes | None = None,
    ) -> Figure:
        """An ordinal model's odds ratios, beside those of a binary fit at each threshold.

        With proportional odds, they differ only by chance. The options are those of `forest`.

        >>> trial = {"drug": [0, 0, 0, 1, 1, 1], "pain": [0, 1, 2] * 2, "n": [3, 5, 11, 9, 4, 2]}
        >>> pain = om.fit("pain ~ drug", trial, family="ordinal", counts="n")
        >>> figure = pain.plot.proportional_odds()
        """
        names, response = self._names(labels), response_of(self._design)
        tables = [self._model.odds_ratios(level=level, per=per, labels=labels).data]
        columns = tables[0].columns
        rows = (
            np.arange(len(tables[0]))
            if terms is None
            else chosen_rows(self._design, tables[0], terms)
        )
        rows = rows[~columns["reference"][rows] & ~np.isnan(columns["odds_ratio"][rows])]
        if not len(rows):
            raise OddsmithError(_NO_ODDS_RATIO)
        check_rows(len(rows) * response.n_levels, "The plot", "Choose some with terms=[...].")
        units = chosen_units(self._record, per, self._model._standard_deviations)
        with self._rows.open() as prepared:
            tables += threshold_odds_ratios(
                self._record, prepared, OddsRatioLayout(names, units), level
            )
        levels = [names.level(response, at) for at in range(response.n_levels)]
        return draw_proportional_odds(self._canvas(ax), tables, rows, levels, xlim)

    def random_effects(
        self, level: float = 0.95, *, labels: LabelMap = None, ax: Axes | None = None
    ) -> Figure:
        """Each group's odds ratio against a typical group, with its interval, in rank order.

        >>> wards = {"ward": list("abcd"), "died": [2, 9, 20, 5], "patients": [40] * 4}
        >>> figure = om.fit("died ~ (1 | ward)", wards, trials="patients").plot.random_effects()
        """
        column = self._names(labels).of(str(self._design.plan.special.group))
        return caterpillar(self._canvas(ax), self._model.random_effects(level).data, column)

    def odds_table(
        self,
        level: float = 0.95,
        *,
        labels: LabelMap = None,
        xlim: AxisRange = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Each pattern's observed odds ratio, against the one that multiplying gives.

        >>> figure = iris_model.plot.odds_table()
        """
        table = self._model.odds_table(level).data
        check_rows(len(table), "The odds table's plot", "Use plot.forest() or plot.sigmoid().")
        names = pattern_names(self._design, table, self._names(labels))
        return pattern_plots.draw_odds_table(self._canvas(ax), table, names, xlim)

    def sigmoid(self, *, labels: LabelMap = None, ax: Axes | None = None) -> Figure:
        """The logistic curve, with each pattern of the odds table on it.

        >>> figure = om.from_odds(0.1, {"smoker": 16, "age >= 65": 15}).plot.sigmoid()
        """
        table, display = self._model.odds_table().data, self._names(labels)
        names = pattern_names(self._design, table, display) if len(table) <= len(MARKERS) else None
        return pattern_plots.logistic_curve(self._canvas(ax), table, names, display.outcome)

    def explain(self, case: Any, *, labels: LabelMap = None, ax: Axes | None = None) -> Figure:
        """One prediction as a chain: the baseline odds, times each term's factor.

        >>> figure = iris_model.plot.explain({"petal_length": 5.1, "petal_width": 1.8})
        """
        check_rows(len(self._design.terms), "The chain", "Use explain(), which gives a table.")
        batches = self._model._batches(case)
        if (rows := batches.fold(lambda batch: batch.n_rows)) != 1:
            raise OddsmithError(
                f"plot.explain() draws one case, and this has {pluralize(rows, 'row')}. "
                "Give one row, or a dict of single values."
            )
        batch = next(each for each in batches if each.n_rows)
        parts, unscored = term_contributions(self._record, SingleChunk(batch))
        if unscored.n_rows:
            raise OddsmithError(f"{unscored.sentence()} Give a case that the model can score.")
        names = case_names(self._record, batch, self._names(labels))
        return term_plots.explanation(self._canvas(ax), names, parts[:, 0])

    def bins(self, *columns: str, labels: LabelMap = None, ax: Axes | None = None) -> Figure:
        """A scorecard's bins, in all its columns or those named; or a risk score's conditions.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> figure = card.plot.bins()
        """
        card = card_table(self._record)
        names = next(iter(card.columns.values())).tolist()
        if not names:
            raise OddsmithError("The score has no condition, so there is nothing to plot.")
        for name in columns:
            if name not in names:
                hint = did_you_mean(str(name), dict.fromkeys(names), "name")
                raise OddsmithError(f"{name!r} is not on the card. {hint}")
        rows = np.flatnonzero([not columns or name in columns for name in names])
        check_rows(len(rows), "The card's plot", "Name some columns: plot.bins('age', 'income').")
        return term_plots.bins(self._canvas(ax), self._names(labels).table(card), rows)
