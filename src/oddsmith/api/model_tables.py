"""A model's tables of estimates, and its printed summary."""

from collections.abc import Mapping

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.odds_ratios import (
    OddsRatioLayout,
    coefficient_table,
    odds_ratio_table,
)
from oddsmith.api.base import ModelBase
from oddsmith.api.capabilities import rows_of
from oddsmith.api.table import Table
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import TableData
from oddsmith.model.origin import Penalty
from oddsmith.present.plain_text import PlainText
from oddsmith.present.progress_bar import showing_progress
from oddsmith.present.summary import summary_html, summary_text


class TablesMixin(ModelBase):
    def coefficients(self, interval: str | None = None, level: float = 0.95) -> Table:
        """The log odds, with standard errors, intervals and p-values.

        `interval` is "wald" or "profile": by default Wald for maximum likelihood, and profile for
        Firth's estimates.

        >>> iris_model.coefficients()["coef"].round(3)
        array([-4.659,  5.14 ,  5.64 ])
        """
        return Table(coefficient_table(self._record, self._inference.intervals(interval, level)))

    def odds_ratios(
        self,
        crude: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        per: Mapping[str, float | str] | str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Table:
        """Each term's odds ratio, with events/n for each level, and the reference rows.

        `crude` adds each term's own odds ratio, on the same rows. `per` gives a number's odds
        ratio for another rise than 1: `{"age": 10, "bmi": "sd"}`, or `"sd"` for all. `labels`
        renames terms and levels for display: `{"race": "Race", "race[2]": "Black"}`.

        A spline, or a column with several terms such as `age + I(age^2)`, gets a joint test and
        odds ratios from one value (`start`) to another (`end`).

        With many outcome levels, `n_<level>` counts each. A multinomial model has rows for each
        `outcome` but the reference.

        >>> iris_model.odds_ratios()["odds_ratio"].round()
        array([  1., 171.,   1., 281.])
        """
        from oddsmith.analysis.tables.crude import crude_fits

        record, intervals = self._record, self._inference.intervals(interval, level)
        layout, univariable = self._odds_ratio_layout(per, labels), None
        if crude:
            self._require("odds_ratios(crude=True)")
        if crude and self._pooled:
            from oddsmith.impute.pooled_fits import pooled_crude_fits

            univariable = pooled_crude_fits(self._copies, level)
        elif crude:
            with self._rows.open() as prepared:
                univariable = crude_fits(record, prepared, interval, level)
        return Table(odds_ratio_table(record, intervals, layout, univariable))

    def odds_table(self, level: float = 0.95) -> Table:
        """Counts, odds and odds ratio for each pattern of conditions, beside the model's values.

        With many outcome levels it has each level's count, and the model's probability of each.

        >>> iris_model.odds_table()["yes"]
        array([ 0,  4,  6, 40])
        """
        from oddsmith.analysis.covariate_patterns import observed_patterns
        from oddsmith.analysis.tables.odds_table import odds_table

        if self._record.design.response:
            from oddsmith.analysis.tables.level_tables import level_odds_table

            if level != 0.95:
                raise OddsmithError(
                    "With many outcome levels the odds table has no intervals, so level= has no "
                    "meaning. Use odds_ratios(level=...)."
                )
            return Table(level_odds_table(self._record, self._fit))
        observed = None if self._fit is None else observed_patterns(self._fit)
        return Table(odds_table(self._record, observed, level))

    @property
    def trace(self) -> Table:
        """Each step of a fit by `GradientAscent`: its gradient, coefficients and log-likelihood."""
        return Table(self._rows.estimate.tables["trace"])

    @property
    def path(self) -> Table:
        """A penalised fit's coefficients at each strength, with any cross-validated deviance."""
        from oddsmith.model.estimators.penalty_path import path_for_model

        if self._record.origin_as(Penalty).folds:
            return Table(self._rows.estimate.tables["path"])
        with self._rows.open() as prepared:
            return Table(path_for_model(prepared, self._record))

    def summary(
        self, odds_ratios: Table | None = None, *, labels: Mapping[str, str] | None = None
    ) -> str:
        """What `print` shows; or the same with your own table of `odds_ratios`.

        `labels` renames the outcome, terms and levels, as in `odds_ratios`.
        """
        names = DisplayLabels(self._record.design, labels)
        tables = self._summary_tables() if odds_ratios is None else [odds_ratios.data]
        if labels and odds_ratios is None:
            own = self.odds_ratios(labels=labels).data
            tables = [own if each.title == own.title else each for each in tables]
        tables = [names.table(each) for each in tables]
        return PlainText(summary_text(self._record, tables, names if labels else None))

    def __repr__(self) -> str:
        if not self.supports("summary"):
            return f"<{self._record.family.name} model: {self.formula}>"
        return self.summary()

    def _repr_html_(self) -> str | None:
        if not self.supports("summary"):
            return None
        with showing_progress():
            return summary_html(self._record, self._summary_tables())

    def _summary_tables(self) -> list[TableData]:
        layout = OddsRatioLayout(DisplayLabels(self._record.design), all_references=False)
        ratios = odds_ratio_table(self._record, self._inference.intervals(), layout)
        return [ratios, *self._inference.variance_tables()]

    def _odds_ratio_layout(
        self, per: Mapping[str, float | str] | str | None, labels: Mapping[str, str] | None
    ) -> OddsRatioLayout:
        from oddsmith.analysis.contrasts import chosen_units

        names = DisplayLabels(self._record.design, labels)
        return OddsRatioLayout(names, chosen_units(self._record, per, self._standard_deviations))

    def _standard_deviations(self) -> Floats:
        from oddsmith.analysis.contrasts import standard_deviations

        rows_of("per='sd'", self._record, self._fit_for("per='sd'"))
        each = []
        for fit in self._copies:
            with fit.open() as prepared:
                each.append(standard_deviations(prepared))
        return np.asarray(np.mean(each, axis=0))
