"""Tests, effects and diagnostics of a fitted model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.base import ModelBase
from oddsmith.api.imputation import ImputationMixin
from oddsmith.api.predict import PredictionMixin
from oddsmith.api.provenance import analyses_so_far, run_traced, traced
from oddsmith.api.random_intercept import RandomInterceptMixin
from oddsmith.api.subgroups import SubgroupsMixin
from oddsmith.api.table import Table
from oddsmith.api.validation import ValidationMixin
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import Format, TableData
from oddsmith.present.formatting import format_value, p_phrase
from oddsmith.present.progress_bar import showing_progress
from oddsmith.present.report.analysis import Analysis


class Curve(Table):
    """The table of `curve`. `nonlinearity` tests for a non-linear effect, where there is one."""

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

    def __init__(self, data: TableData, model: ModelBase) -> None:
        super().__init__(data)
        self._model = model

    @cached_property
    def vif(self) -> Table:
        """Each term's generalised variance inflation factor (GVIF)."""
        from oddsmith.analysis.diagnostics.goodness_of_fit import vif_table

        self._model._require("diagnostics().vif")
        estimate = self._model._rows.estimate
        table: Table = run_traced(
            "vif", self._model._record, lambda: Table(vif_table(estimate)), (), {}
        )
        return table

    @cached_property
    def rows(self) -> Table:
        """Each input row's probability, residual, leverage and influence, in the input's order."""
        from oddsmith.analysis.diagnostics.influence import row_diagnostics

        self._model._require("diagnostics().rows")
        with showing_progress():
            return Table(row_diagnostics(self._model._rows))

    def __repr__(self) -> str:
        return "\n\n".join([super().__repr__(), *map(repr, self._subtables())])

    def _repr_html_(self) -> str:
        return "\n".join(
            [super()._repr_html_(), *(each._repr_html_() for each in self._subtables())]
        )

    def _subtables(self) -> list[Table]:
        shown = self._model.supports("diagnostics().vif") and self._model._record.design.terms
        return [self.vif] if shown else []


class Analyses(
    ImputationMixin, SubgroupsMixin, PredictionMixin, ValidationMixin, RandomInterceptMixin
):
    """All of a model's tables and predictions, from which its plots and reports are made."""

    def describe(self, *, labels: Mapping[str, str] | None = None, complete: bool = False) -> Table:
        """The predictors by outcome, with their missing values: a paper's first table.

        It covers every row whose outcome is known, or with `complete` just the rows used.

        >>> iris_model.describe()["yes"]
        array([50.,  6., 44.,  4., 46.])
        """
        from oddsmith.analysis.tables.descriptive import descriptive_statistics
        from oddsmith.present.descriptive_table import descriptive_table

        design = self._record.design
        names = DisplayLabels(design, labels)
        complete = complete and self._pooled is None  # Imputation uses every such row.
        statistics = descriptive_statistics(self._rows, names, complete)
        return Table(descriptive_table(statistics, design.plan, names.outcome, complete))

    def matched_sets(self) -> Table:
        """How many matched sets have each number of `cases` and of `controls`.

        >>> pairs = {"pair": [1, 1, 2, 2, 3, 3], "case": [1, 0] * 3, "smokes": [1, 0, 1, 0, 0, 1]}
        >>> om.fit("case ~ smokes", pairs, matched="pair").matched_sets()["sets"]
        array([3])
        """
        from oddsmith.analysis.tables.matched_sets import composition_table

        with self._rows.open() as prepared:
            return Table(composition_table(prepared))

    def discordance(self) -> Table:
        """For each variable, the matched sets that are concordant in it and those that are not.

        >>> pairs = {"pair": [1, 1, 2, 2, 3, 3], "case": [1, 0] * 3, "smokes": [1, 0, 1, 0, 0, 1]}
        >>> table = om.fit("case ~ smokes", pairs, matched="pair").discordance()
        >>> table["cases_higher"], table["controls_higher"]
        (array([2.]), array([1.]))
        """
        from oddsmith.analysis.tables.matched_sets import discordance_table

        with self._rows.open() as prepared:
            return Table(discordance_table(prepared))

    def tests(self) -> Table:
        """A likelihood-ratio test of each whole term; a Wald test with a sandwich covariance.

        The terms of one continuous variable, such as `age + I(age^2)`, are tested together.
        The p-values of found conditions allow for the search.

        >>> iris_model.tests()["df"]
        array([1, 1])
        """
        return Table(self._inference.term_tests(self._rows))

    def proportional_odds(self) -> Table:
        """For each term of an ordinal model, a test that its odds ratio suits every threshold.

        The tests are of likelihood ratios, or score tests with a sandwich covariance.

        >>> trial = {"drug": [0, 0, 0, 1, 1, 1], "pain": [0, 1, 2] * 2, "n": [3, 5, 11, 9, 4, 2]}
        >>> om.fit("pain ~ drug", trial, family="ordinal", counts="n").proportional_odds()["df"]
        array([1])
        """
        from oddsmith.analysis.diagnostics.proportional_odds import proportional_odds_table

        with self._rows.open() as prepared:
            return Table(proportional_odds_table(self._rows.estimate, prepared))

    def multiplicativity(self, seed: int = 0) -> Table:
        """Test whether the odds ratios multiply, as the model assumes.

        Where any expected count is below 5, the p-value is simulated from `seed`.

        >>> iris_model.multiplicativity()["df"]
        array([1])
        """
        from oddsmith.analysis.diagnostics.multiplicativity import multiplicativity_test

        return Table(multiplicativity_test(self._rows, seed))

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

        values = list(values) if isinstance(values, Iterator) else values
        make = partial(marginal_effects_table, name=column, values=values, level=level)
        return Table(self._estimates(make, "effects", level))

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
        from oddsmith.analysis.effects.dose_response import (
            curve_grid,
            effect_curve_table,
            nonlinearity_test,
        )

        grid = curve_grid(self._copies, column, reference, values, at or {})
        make = partial(effect_curve_table, name=column, grid=grid, at=at or {}, level=level)
        table = self._estimates(make, "curve", level)
        testable = self.supports("curve().nonlinearity")
        return Curve(table, nonlinearity_test(self._rows, column) if testable else None)

    def interaction(self, a: str, b: str, level: float = 0.95) -> Table:
        """Two conditions or categories together: strata, and whether effects multiply or add.

        A model without the term `a:b` is refitted with it.

        >>> table = iris_model.interaction("petal_length", "petal_width")
        >>> table["n"][:4]
        array([97.,  7.,  5., 41.])
        """
        from oddsmith.analysis.effects.interaction import interaction_table

        with self._rows.open() as prepared:
            return Table(interaction_table(self._record, prepared, a, b, level))

    def diagnostics(self) -> Diagnostics:
        """Goodness of fit, pseudo R-squared and events per parameter; with `.vif` and `.rows`.

        >>> len(iris_model.diagnostics().rows)
        150
        """
        from oddsmith.analysis.diagnostics.goodness_of_fit import goodness_of_fit_table
        from oddsmith.analysis.diagnostics.influence import residual_deviance

        grouped = self._record.design.plan.special.trials and self.supports("diagnostics().rows")
        deviance = residual_deviance(self._rows) if grouped else None
        return Diagnostics(goodness_of_fit_table(self._rows, deviance), self)


@traced
def compare(first: ModelBase, second: ModelBase) -> Table:
    """Two models of the same rows: their AICs, and a test if one is nested in the other.

    >>> smaller = om.fit("(species == 'virginica') ~ (petal_length >= 5)", "examples/iris.csv")
    >>> om.compare(smaller, iris_model)["df"]
    array([nan,  1.])
    """
    from oddsmith.analysis.hypothesis_tests import comparison_table

    if not isinstance(first, ModelBase) or not isinstance(second, ModelBase):
        raise OddsmithError("compare() takes two models from om.fit.")
    first._require("compare()")
    second._require("compare()")
    analyses_so_far().extend(Analysis("fit", each._record) for each in (first, second))
    with showing_progress():
        return Table(comparison_table(first._rows, second._rows))
