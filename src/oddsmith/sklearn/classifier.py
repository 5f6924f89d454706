"""Logistic regression as a scikit-learn classifier."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from oddsmith.api.model import Model
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError, did_you_mean, warn
from oddsmith.core.table import distinct_names
from oddsmith.design.learning.learn_design import dropped_phrase
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.formula.parser import parse_formula
from oddsmith.formula.tree import quoted_name
from oddsmith.io.open_source import open_source
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.model.spec import ModelSpec
from oddsmith.optimize.aliasing import Aliases
from oddsmith.sklearn.input_checks import (
    checked,
    columns_of,
    has_fitted_names,
    is_frame,
    outcome_name,
    two_classes,
    weights_of,
)

_NESTED = "method__"


class OddsClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression for two classes, with no hidden penalty.

    Args:
        formula: The right side of a formula, such as `"sex + (age >= 65)"`; by default every
            column. The columns of an array are `x0`, `x1` and so on.
        method: As for `om.fit`. A search reaches its settings by name: `method__strength`.
        reference: The level of a category to compare with: `{"race": "white"}`.

    Attributes:
        classes_: The two labels, sorted. The second is the event.
        coef_: The coefficients but the intercept, in the shape (1, k); 0 where aliased.
        coef_names_: Their names.
        intercept_: In the shape (1,).
        model_: The fitted `Model`, with its intervals, tables and plots.

    >>> from oddsmith.sklearn import OddsClassifier
    >>> doses = [[0], [0], [0], [1], [1], [1]]
    >>> outcomes = ["ill", "ill", "well", "ill", "well", "well"]
    >>> classifier = OddsClassifier().fit(doses, outcomes)
    >>> classifier.predict([[0], [1]]).tolist(), classifier.coef_.round(3)
    (['ill', 'well'], array([[1.386]]))
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        method: str | Estimator = "auto",
        reference: Mapping[str, object] | None = None,
    ) -> None:
        self.formula = formula
        self.method = method
        self.reference = reference

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A whole `sample_weight` is the same as repeating the row so often."""
        # If this fit fails, the last one must not answer under the new columns' names.
        self.__dict__.pop("model_", None)
        X = checked(self, X, reset=True)
        columns = columns_of(self, X)
        classes, events = two_classes(y, X.shape[0])
        outcome, weight = distinct_names([outcome_name(y, classes), "sample_weight"], columns)
        columns[outcome], options = events.view(np.uint8), {}
        if sample_weight is not None:
            weights = columns[weight] = weights_of(sample_weight, events)
            whole = (weights == np.rint(weights)).all()
            options = {"counts" if whole else "weights": weight}
        arguments = self.get_params(deep=False) | {"formula": _formula(outcome, self.formula)}
        spec = ModelSpec.from_arguments("fit", arguments | options)
        fitted = fit_formula(spec, open_source(columns))
        if fitted.tally.dropped:
            raise OddsmithError(
                f"X has {dropped_phrase(fitted.tally)}, and a classifier cannot leave out rows "
                "with NaN. Impute them first, or say in the formula what a missing value means."
            )
        record = fitted.model
        for message in record.warnings:
            warn(message)
        first = int(record.design.intercept)
        self.classes_, self.model_ = classes, Model(record, fitted)
        self.coef_ = record.prediction_coefficients[np.newaxis, first:]
        self.coef_names_ = np.array(record.design.names[first:], object)
        self.intercept_ = record.prediction_coefficients[:1] if first else np.zeros(1)
        # A classifier must answer for every row, so an aliased term counts as 0.
        self._record = replace(record, aliases=Aliases.none(record.design.n_columns))
        self._linear_in_columns = self.formula is None and not is_frame(X)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's log odds of the second class."""
        check_is_fitted(self)
        X = checked(self, X, reset=False)
        if self._linear_in_columns and not is_frame(X):
            with np.errstate(invalid="ignore", over="ignore"):
                log_odds: Floats = X @ self.coef_[0] + self.intercept_[0]
            if np.isfinite(log_odds).all():
                return log_odds
        data = X if has_fitted_names(self, X) else columns_of(self, X)
        source = open_source(data).with_missing_rules(self._record.gaps)
        batches = source.batches(self._record.design.plan.predictors)
        parts = list(batches.map(Predictor(self._record).log_odds))
        unscored = sum((each for _, each in parts), UnscoredRows())
        if unscored.n_rows:
            raise OddsmithError(
                f"{unscored.sentence()} Impute missing values and group rare levels first, or use "
                "model_.predict, which gives NaN for such rows."
            )
        return np.concatenate([values for values, _ in parts])

    def predict(self, X: Any) -> Array:
        """Each row's likelier class."""
        second = self.decision_function(X) > 0
        return self.classes_.take(second.astype(np.intp))

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class, in the order of `classes_`."""
        p, q = event_probabilities(self.decision_function(X))
        return np.column_stack([q, p])

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        return np.asarray(-np.logaddexp(0, np.multiply.outer([1, -1], self.decision_function(X))).T)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if `deep`, also the method's settings, such as `method__strength`."""
        own: dict[str, Any] = super().get_params(deep)
        settings = _settings(self.method) if deep else {}
        return own | {_NESTED + name: value for name, value in settings.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, whose values `fit` checks. A method is replaced, never changed."""
        nested = {key for key in params if key.startswith(_NESTED)}
        super().set_params(**{key: params[key] for key in params.keys() - nested})
        changes = {key.removeprefix(_NESTED): params[key] for key in nested}
        known = _settings(self.method)
        for name in sorted(changes.keys() - known.keys()):
            advice = (
                did_you_mean(name, known, "setting") if known else "Use method=om.Lasso(), say."
            )
            raise OddsmithError(f"method={self.method!r} has no setting {name!r}. {advice}")
        if changes:
            self.method = copy(self.method)
            vars(self.method).update(changes)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        # Selectors and ensembles refuse NaN themselves, unless told that it can have a meaning.
        tags.input_tags.allow_nan = "missing" in str(self.formula)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


def _settings(method: object) -> dict[str, Any]:
    if not is_dataclass(method) or isinstance(method, type):
        return {}
    return {each.name: getattr(method, each.name) for each in fields(method) if each.init}


def _formula(outcome: str, right: object) -> str:
    text = "." if right is None else right
    if not isinstance(text, str):
        raise OddsmithError(f"formula is text, such as 'age + sex', not {right!r}.")
    text = text.strip().removeprefix("~")
    formula = f"{quoted_name(outcome)} ~ {text}"
    try:
        parse_formula(formula)
    except OddsmithError:
        if "~" not in text:
            raise
        raise OddsmithError(
            "formula is the right side alone, for the outcome is y. "
            f"Write {text.partition('~')[2].strip()!r}."
        ) from None
    return formula
