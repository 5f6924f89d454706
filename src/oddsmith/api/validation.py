"""How well a model predicts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np

from oddsmith.analysis.performance import curves, metrics
from oddsmith.analysis.performance.evaluation_data import (
    EvaluationData,
    OutcomeColumns,
    new_evaluation_data,
    training_evaluation_data,
)
from oddsmith.analysis.performance.level_measures import LevelMeasures
from oddsmith.api.base import ModelBase
from oddsmith.api.predict import check_threshold
from oddsmith.api.table import Table
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.table import TableData
from oddsmith.io.open_source import open_source

_Measure = Callable[[EvaluationData], TableData]


class ValidationMixin(ModelBase):
    def performance(
        self, data: Any = None, *, level: float = 0.95, **columns: Unpack[OutcomeColumns]
    ) -> Table:
        """AUC, Gini, KS, Brier score, log loss, and the calibration intercept and slope.

        With no `data` these are of the fitting rows, and so apparent: see `validate`. Other data
        are read as in the fit, unless `outcome=`, `event=`, `counts=`, `trials=`, `weights=` or
        `cluster=` says otherwise. A model from known odds needs `outcome=`, which is written like
        the left side of a formula.

        A multinomial or ordinal model has overall measures, then each `outcome`'s. Its `roc` and
        `calibration` have a curve for each.

        >>> iris_model.performance()["estimate"][:3].round(3)
        array([0.992, 0.984, 0.97 ])
        """
        design = self._record.design
        table = (
            LevelMeasures(design).performance_table
            if design.response
            else metrics.performance_table
        )
        return self._evaluate(partial(table, level=level), data, columns)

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

    def validate(self, bootstrap: int | None = None, folds: int = 10, seed: int = 0) -> Table:
        """How well the model will do on new rows like these: `performance`, less its optimism.

        Each resample repeats all that was learned from the data: knots, a penalty's strength, the
        fall-back to Firth, and any search for thresholds or bins. Clusters are kept whole.

        Args:
            bootstrap: The number of resamples for the bootstrap's correction, in place of folds.
            folds: The number of folds for stratified cross-validation.
            seed: The same seed gives the same resamples.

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
        if self._pooled is None:
            table, warnings = validate(self._rows, bootstrap, folds, seed)
        else:
            from oddsmith.impute.validation import validate_imputed

            table, warnings = validate_imputed(self._pooled, self._imputed, bootstrap, folds, seed)
        if warnings:
            warn(" ".join(warnings))
        return Table(table)

    def _for_each_level(self, table: _Measure, *, roc: bool) -> _Measure:
        design = self._record.design
        return partial(LevelMeasures(design).curves, table, roc=roc) if design.response else table

    def _evaluate(self, table: _Measure, data: Any, columns: OutcomeColumns) -> Table:
        with self._evaluation_data(data, columns) as evaluated:
            return Table(table(evaluated))

    @contextmanager
    def _evaluation_data(self, data: Any, columns: OutcomeColumns) -> Iterator[EvaluationData]:
        self._require("performance()")
        given = [
            name
            for name, value in columns.items()
            if value is not None or name not in ("outcome", "event")
        ]
        if data is None and self._pooled:
            self._require("performance(data=None)")
        if data is not None:
            rows = new_evaluation_data(self._record, open_source(data), columns)
        elif self._fit is None or given:
            cause = f"{given[0]}= describes data" if given else "This model has no rows"
            raise OddsmithError(f"{cause}. Give the data to measure on, as in performance(data).")
        else:
            rows = training_evaluation_data(self._fit)
        with rows as evaluated:
            yield evaluated
        if evaluated.warnings:
            warn(" ".join(evaluated.warnings))


def _sorted_thresholds(thresholds: object) -> Floats:
    given = list(thresholds) if isinstance(thresholds, Iterable) else [thresholds]
    if not given or not all(isinstance(each, Real) and 0 <= float(each) < 1 for each in given):
        raise OddsmithError(
            f"thresholds are probabilities from 0 to below 1, such as [0.05, 0.1], not {given[:5]}."
        )
    return np.unique(np.array(given, np.float64))
