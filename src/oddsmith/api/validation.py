"""How well a model predicts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np

from oddsmith.analysis.performance import curves
from oddsmith.analysis.performance.evaluation_data import (
    EvaluationData,
    OutcomeColumns,
    new_evaluation_data,
    training_evaluation_data,
)
from oddsmith.analysis.performance.level_measures import LevelMeasures, measures_of
from oddsmith.api.base import ModelBase
from oddsmith.api.predict import check_threshold
from oddsmith.api.table import Table
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.table import TableData
from oddsmith.design.subset import subset_of
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.tree import columns_in
from oddsmith.inference.distributions import critical_value
from oddsmith.io.open_source import open_source
from oddsmith.io.source import Source

_Measure = Callable[[EvaluationData], TableData]


class ValidationMixin(ModelBase):
    def performance(
        self,
        data: Any = None,
        *,
        by: str | None = None,
        level: float = 0.95,
        **columns: Unpack[OutcomeColumns],
    ) -> Table:
        """AUC, Gini, KS, Brier score, log loss, calibration intercept and slope, O/E and ICI.

        With no `data` these are of the fitting rows, and so apparent: see `validate`. Other data
        are read as in the fit, unless `outcome=`, `event=`, `counts=`, `trials=`, `weights=` or
        `cluster=` says otherwise. A model from known odds needs `outcome=`, which is written like
        the left side of a formula. `by` is a column or condition, for each `group`'s measures.

        A multinomial or ordinal model has overall measures, then each `outcome`'s. Its `roc` and
        `calibration` have a curve for each.

        >>> iris_model.performance()["estimate"][:3].round(3)
        array([0.992, 0.984, 0.97 ])
        """
        table = partial(measures_of(self._record).performance_table, level=level)
        if by is None:
            return self._evaluate(table, data, columns)
        from oddsmith.analysis.performance.by_group import by_group_table

        with self._evaluation_data(data, columns, by) as evaluated:
            return Table(by_group_table(table, evaluated, by))

    def roc(self, data: Any = None, **columns: Unpack[OutcomeColumns]) -> Table:
        """Sensitivity and specificity at each threshold, from the highest down. See `performance`.

        >>> iris_model.roc()["sensitivity"]
        array([0.  , 0.8 , 0.92, 1.  , 1.  ])
        """
        return self._evaluate(self._for_each_level(curves.roc_table, roc=True), data, columns)

    def calibration(
        self, data: Any = None, *, level: float = 0.95, **columns: Unpack[OutcomeColumns]
    ) -> Table:
        """The observed risk as a smooth curve of the predicted, with a band. See `performance`.

        >>> len(iris_model.calibration())
        100
        """
        table = partial(curves.calibration_table, level=level)
        return self._evaluate(self._for_each_level(table, roc=False), data, columns)

    def decision_curve(
        self,
        data: Any = None,
        *,
        thresholds: Iterable[float] | None = None,
        **columns: Unpack[OutcomeColumns],
    ) -> Table:
        """The net benefit of acting at each threshold, by default 1% to 99%. See `performance`.

        >>> iris_model.decision_curve(thresholds=[0.2])["net_benefit"].round(3)
        array([0.328])
        """
        chosen = None if thresholds is None else _sorted_thresholds(thresholds)
        return self._evaluate(partial(curves.decision_table, thresholds=chosen), data, columns)

    def at_threshold(
        self,
        threshold: float = 0.5,
        data: Any = None,
        *,
        level: float = 0.95,
        **columns: Unpack[OutcomeColumns],
    ) -> Table:
        """Sensitivity, specificity, predictive values and accuracy of `classify`.

        See `performance` for `data` and the columns.

        >>> iris_model.at_threshold(0.5)["estimate"][:2]
        array([1.  , 0.97])
        """
        if isinstance(threshold, str) or hasattr(threshold, "__len__"):
            raise OddsmithError(
                "The threshold comes first, then the data: at_threshold(0.5, data)."
            )
        check_threshold(threshold)
        return self._evaluate(
            partial(curves.threshold_table, threshold=float(threshold), level=level), data, columns
        )

    def validate(
        self, bootstrap: int | None = None, folds: int = 10, seed: int = 0, *, level: float = 0.95
    ) -> Table:
        """How well the model will do on new rows like these: `performance`, less its optimism.

        Each resample repeats all that was learned from the data: knots, a penalty's strength, the
        fall-back to Firth, and any search for thresholds or bins. Clusters are kept whole.

        Args:
            bootstrap: The number of resamples for the bootstrap's correction, in place of folds.
            folds: The number of folds for stratified cross-validation.
            seed: The same seed gives the same resamples.
            level: Of the corrected figures' intervals, `lower` and `upper`.

        >>> iris_model.validate()["corrected"][0].round(2)
        np.float64(0.99)
        """
        from oddsmith.analysis.validation.validate import validate

        if hasattr(bootstrap, "__len__"):
            raise OddsmithError(
                "validate() resamples the fitting rows, and bootstrap is how many times. To test "
                "on other data, use performance(data)."
            )
        if bootstrap is not None and folds != 10:
            raise OddsmithError("Give bootstrap= or folds=, not both: they are two methods.")
        critical_value(level)
        if self._pooled is None:
            result = validate(self._rows, bootstrap, folds, seed)
        else:
            from oddsmith.impute.validation import validate_imputed

            result = validate_imputed(self._pooled, self._imputed, bootstrap, folds, seed)
        if result.warnings:
            warn(" ".join(result.warnings))
        return Table(result.table(self._record, level))

    def _for_each_level(
        self, table: _Measure, *, roc: bool, labels: Mapping[str, str] | None = None
    ) -> _Measure:
        design = self._record.design
        if design.response is None:
            return table
        return partial(LevelMeasures(design, labels).curves, table, roc=roc)

    def _evaluate(self, table: _Measure, data: Any, columns: OutcomeColumns) -> Table:
        with self._evaluation_data(data, columns) as evaluated:
            return Table(table(evaluated))

    @contextmanager
    def _evaluation_data(
        self, data: Any, columns: OutcomeColumns, by: str | None = None
    ) -> Iterator[EvaluationData]:
        self._require("performance()")
        given = [
            name
            for name, value in columns.items()
            if value is not None or name not in ("outcome", "event")
        ]
        if data is None and self._pooled:
            self._require("performance(data=None)")
        if data is not None:
            rows = new_evaluation_data([self._record], open_source(data), columns, by)
        elif self._fit is None or given:
            cause = f"{given[0]}= describes data" if given else "This model has no rows"
            raise OddsmithError(f"{cause}. Give the data to measure on, as in performance(data).")
        elif by is None:
            rows = training_evaluation_data(self._fit)
        else:
            rows = new_evaluation_data([self._record], self._fitting_rows_with(by), {}, by)
        with rows as evaluated:
            if data is None and not evaluated.apparent:
                raise OddsmithError(
                    "The data have changed since this model was fitted. Give the data to measure "
                    "on, as in performance(data, by=)."
                )
            yield evaluated
        if evaluated.warnings:
            warn(" ".join(evaluated.warnings))

    def _fitting_rows_with(self, by: str) -> Source:
        """A fit keeps only the columns that it used. For others, the user's data are read again."""
        kept, spec = self._rows.source, self._record.spec
        if not isinstance(by, str) or {*columns_in(parse_expression(by))} <= {*kept.names}:
            return kept
        if self._data is None:
            raise OddsmithError(f"This model did not keep {by!r}. Use performance(data, by=).")
        return subset_of(open_source(self._data), spec.subset, spec.special)


def _sorted_thresholds(thresholds: object) -> Floats:
    given = list(thresholds) if isinstance(thresholds, Iterable) else [thresholds]
    if not given or not all(isinstance(each, Real) and 0 <= float(each) < 1 for each in given):
        raise OddsmithError(
            f"thresholds are probabilities from 0 to below 1, such as [0.05, 0.1], not {given[:5]}."
        )
    return np.unique(np.array(given, np.float64))
