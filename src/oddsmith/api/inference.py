"""Tests, effects and checks of a fitted model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.base import ModelBase
from oddsmith.api.predict import PredictionMixin
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import Format, TableData
from oddsmith.inference.distributions import critical_value
from oddsmith.model.fitted import Fit
from oddsmith.model.prediction import Predictor
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.formatting import format_value, p_phrase
from oddsmith.present.progress_bar import showing_progress


class Curve(Table):
    """The table of `curve`. `nonlinearity` is the test of a bend, where the model has one."""

    def __init__(self, data: TableData, test: TableData | None) -> None:
        self.nonlinearity = None if test is None else Table(test)
        if test is not None:
            chi2, df, p = (test.columns[name][0] for name in ("chi2", "df", "p"))
            note = (
                f"Non-linearity: chi-squared {format_value(chi2, Format.NUMBER)} on {df} df, "
                f"{p_phrase(p)}."
            )
            data = replace(data, notes=(note, *data.notes))
        super().__init__(data)


class Diagnostics(Table):
    """Measures of fit, by `measure` and `value`; with two more tables, `vif` and `rows`."""

    def __init__(self, data: TableData, fit: Fit) -> None:
        super().__init__(data)
        self._fit = fit

    @cached_property
    def vif(self) -> Table:
        """Each term's variance inflation."""
        from oddsmith.analysis.diagnostics.goodness_of_fit import vif_table

        return Table(vif_table(self._unpenalised("Variance inflation").estimate))

    @cached_property
    def rows(self) -> Table:
        """Each input row's probability, residual, leverage and influence, in the input's order."""
        from oddsmith.analysis.diagnostics.influence import row_diagnostics

        with showing_progress():
            return Table(row_diagnostics(self._unpenalised("Leverage")))

    def __repr__(self) -> str:
        return "\n\n".join([super().__repr__(), *map(repr, self._others())])

    def _repr_html_(self) -> str:
        return "\n".join([super()._repr_html_(), *(each._repr_html_() for each in self._others())])

    def _others(self) -> list[Table]:
        return [self.vif] if self._fit.estimate.optimum and self._fit.model.design.terms else []

    def _unpenalised(self, wanted: str) -> Fit:
        if self._fit.estimate.optimum is None:
            raise OddsmithError(f"{wanted} needs a fit by maximum likelihood or Firth's method.")
        return self._fit


class InferenceMixin(PredictionMixin):
    def describe(self, *, labels: Mapping[str, str] | None = None, complete: bool = False) -> Table:
        """The predictors by outcome, with their missing values: a paper's first table.

        It covers every row whose outcome is known, or with `complete` just the rows used.

        >>> iris_model.describe()["yes"]
        array([50.,  6., 44.,  4., 46.])
        """
        from oddsmith.analysis.tables.descriptive import descriptive_statistics
        from oddsmith.present.descriptive_table import description_table

        design = self._record.design
        names = DisplayLabels(design, labels)
        with showing_progress():
            found = descriptive_statistics(self._fitted("describe()"), names, complete)
        return Table(description_table(found, design.plan, names.outcome, complete))

    def tests(self) -> Table:
        """A likelihood-ratio test of each whole term; a Wald test under sandwich errors.

        The terms of one continuous variable, such as `age + I(age^2)`, are tested together.

        >>> iris_model.tests()["df"]
        array([1, 1])
        """
        from oddsmith.analysis.hypothesis_tests import term_tests

        with showing_progress():
            return Table(term_tests(self._fitted("tests()")))

    def effects(
        self, column: str, values: Iterable[object] | None = None, level: float = 0.95
    ) -> Table:
        """Standardised risks at each level of a column or condition, their differences and ratios.

        For a number, give `values` to compare, the reference first; without them, the result is
        the average slope.

        >>> iris_model.effects("petal_width", values=[1, 2])["measure"].tolist()
        ['risk', 'risk', 'risk_difference', 'risk_ratio']
        """
        from oddsmith.analysis.effects.marginal import marginal_effects_table

        with showing_progress():
            return Table(marginal_effects_table(self._fitted("effects()"), column, values, level))

    def curve(
        self,
        column: str,
        reference: float | None = None,
        values: Iterable[float] | None = None,
        *,
        at: Mapping[str, object] | None = None,
        level: float = 0.95,
    ) -> Curve:
        """Odds ratios against `reference` and standardised risks along a number, with bands.

        By default the reference is the median, and the values run from the 1st to the 99th
        percentile. `at` fixes other columns, for a number that is in an interaction.

        >>> iris_model.curve("petal_width", reference=1, values=[1, 2])["odds_ratio"].round()
        array([  1., 281.])
        """
        from oddsmith.analysis.effects.dose_response import effect_curve_table, nonlinearity_test

        fit = self._fitted("curve()")
        testable = fit.estimate.optimum is not None and not isinstance(
            self._record.origin, SearchRecord
        )
        with showing_progress():
            table = effect_curve_table(fit, column, reference, values, at or {}, level)
            return Curve(table, nonlinearity_test(fit, column) if testable else None)

    def interaction(self, a: str, b: str, level: float = 0.95) -> Table:
        """Two conditions or categories together: strata, and whether effects multiply or add.

        A model without the term `a:b` is refitted with it.

        >>> table = iris_model.interaction("petal_length", "petal_width")
        >>> table["n"][:4]
        array([97.,  7.,  5., 41.])
        """
        from oddsmith.analysis.effects.interaction import interaction_table

        with showing_progress(), self._fitted("interaction()").open() as prepared:
            return Table(interaction_table(self._record, prepared, a, b, level))

    def diagnostics(self) -> Diagnostics:
        """Goodness of fit, pseudo R-squared and events per parameter; with `.vif` and `.rows`.

        >>> len(iris_model.diagnostics().rows)
        150
        """
        from oddsmith.analysis.diagnostics.goodness_of_fit import goodness_of_fit_table
        from oddsmith.analysis.diagnostics.influence import residual_deviance

        fit = self._fitted("diagnostics()")
        grouped = self._record.design.plan.special.trials and fit.estimate.optimum is not None
        with showing_progress():
            return Diagnostics(
                goodness_of_fit_table(fit, residual_deviance(fit) if grouped else None), fit
            )

    def predict_interval(self, data: Any, level: float = 0.95) -> Table:
        """Each row's `probability`, with the `lower` and `upper` limits of its interval.

        >>> case = {"petal_length": 5.1, "petal_width": 1.8}
        >>> iris_model.predict_interval(case)["lower"].round(2)
        array([0.96])
        """
        from oddsmith.analysis.tables.explain import interval_table, probabilities_with_intervals

        if not self._record.covariance.known:
            raise OddsmithError(
                f"A model by {self.method} has no standard errors, so it gives no intervals. Use "
                "predict()."
            )
        bounded = partial(
            probabilities_with_intervals, Predictor(self._record), critical_value(level)
        )
        return Table(interval_table(self._by_row(self._source(data), bounded), level))


def compare(first: ModelBase, second: ModelBase) -> Table:
    """Two models of the same rows: their AICs, and a test if one is the other with less in it.

    >>> smaller = om.fit("(species == 'virginica') ~ (petal_length >= 5)", "examples/iris.csv")
    >>> om.compare(smaller, iris_model)["df"]
    array([nan,  1.])
    """
    from oddsmith.analysis.hypothesis_tests import comparison_table

    if not isinstance(first, ModelBase) or not isinstance(second, ModelBase):
        raise OddsmithError("compare() takes two models from om.fit.")
    with showing_progress():
        return Table(comparison_table(first._fitted("compare()"), second._fitted("compare()")))
