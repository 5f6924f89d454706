"""Logistic regression as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from oddsmith.api.capabilities import UnsupportedError
from oddsmith.api.model import Model
from oddsmith.core.batch import Array, Batch, Floats, Mask
from oddsmith.core.errors import OddsmithError, did_you_mean, warn
from oddsmith.core.table import distinct_names
from oddsmith.design.learning.learn_design import dropped_phrase
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.io.open_source import open_source
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.estimators.penalised import Ridge
from oddsmith.model.export.levels import equations_of
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.model.spec import ModelSpec
from oddsmith.optimize.aliasing import Aliases
from oddsmith.sklearn.input_checks import (
    are_counts,
    checked,
    classes_of,
    columns_of,
    has_fitted_names,
    is_frame,
    level_names,
    outcome_name,
    require_two,
    row_weights,
    whole_formula,
)
from oddsmith.sklearn.sparse_ridge import fit_sparse_ridge

_NESTED = "method__"


class OddsClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression with no hidden penalty; multinomial for more than two classes.

    Args:
        formula: The right side of a formula, such as `"sex + (age >= 65)"`; by default every
            column. The columns of an array are `x0`, `x1` and so on.
        method: As for `om.fit`. A search reaches its settings by name: `method__strength`.
        reference: The level of a category to compare with: `{"race": "white"}`.
        class_weight: "balanced", or a weight for each label, as in `LogisticRegression`.
        unseen: "error" refuses a level that `fit` never saw. "commonest" scores it as its column's
            commonest level, so that a rare level cannot spoil a test fold.

    Attributes:
        classes_: The labels, sorted. Of two, the second is the event.
        coef_: The coefficients but the intercept, in the shape (1, k); 0 where aliased.
            More classes have a row each, and the rows sum to 0.
        coef_names_: Their names.
        intercept_: One for each row of `coef_`.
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
        class_weight: str | Mapping[Any, float] | None = None,
        unseen: str = "error",
    ) -> None:
        self.formula = formula
        self.method = method
        self.reference = reference
        self.class_weight = class_weight
        self.unseen = unseen

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A whole `sample_weight` is the same as repeating the row so often."""
        # If this fit fails, the last one must not answer under the new columns' names.
        for name in ("coef_", "_model", "_dense_fit"):
            self.__dict__.pop(name, None)
        X = checked(self, X, reset=True)
        classes, codes = classes_of(y, X.shape[0])
        if not self.__sklearn_tags__().classifier_tags.multi_class:
            require_two(classes, "Use method=om.Ridge(), or wrap this in OneVsRestClassifier.")
        if self.unseen not in ("error", "commonest"):
            raise OddsmithError(f"unseen is 'error' or 'commonest', not {self.unseen!r}.")
        weights = row_weights(sample_weight, self.class_weight, classes, codes)
        method, name = self.method, outcome_name(y, classes)
        self.classes_, self._linear_in_columns = classes, self.formula is None and not is_frame(X)
        if (
            issparse(X)
            and self.formula is None
            and not self.reference
            and isinstance(method, Ridge)
            and method.strength != 0
        ):
            equations = fit_sparse_ridge(
                X, codes, weights, are_counts(weights, self.class_weight), replace(method)
            )
            if len(classes) > 2:
                equations = np.insert(equations, 0, 0, axis=0)
            names = [f"x{at}" for at in range(X.shape[1])]
            self._dense_fit = partial(copy(self)._fit_model, X.copy(), name, codes, copy(weights))
            self._set_coefficients(equations, names, intercept=True)
            return self
        self._model = self._fit_model(X, name, codes, weights)
        record = self._model._record
        many, intercept = len(classes) > 2, record.design.intercept
        equations = equations_of(record) if many else record.prediction_coefficients[np.newaxis]
        self._set_coefficients(equations, record.design.names[int(intercept) :], intercept)
        return self

    @property
    def model_(self) -> Model:
        """The fitted `Model`. After a sparse ridge, the first use fits it to the dense matrix."""
        check_is_fitted(self)
        if "_dense_fit" in vars(self):
            self._model = self._dense_fit()
            del self._dense_fit
        if "_model" not in vars(self):
            raise UnsupportedError(
                "After a ridge on a sparse matrix, model_ is made from the rows on first use, and "
                "a pickle holds none. Use model_ before pickling, or use coef_."
            )
        return self._model

    def decision_function(self, X: Any) -> Floats:
        """Each row's log odds of the second class; with more classes, a score for each."""
        check_is_fitted(self)
        X = checked(self, X, reset=False)
        if self._linear_in_columns:
            with np.errstate(invalid="ignore", over="ignore"):
                numbers = np.asarray(X, np.float64) if is_frame(X) else X
                scores: Floats = numbers @ self.coef_.T + self.intercept_
            if not np.isfinite(scores).all():
                raise OddsmithError("X has NaN or infinity. Impute or correct those values first.")
        else:
            scores = self._formula_scores(X).T
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        scores = self.decision_function(X)
        return self.classes_.take(scores.argmax(axis=1) if scores.ndim > 1 else scores > 0)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class, in the order of `classes_`."""
        if (scores := self.decision_function(X)).ndim > 1:
            return np.asarray(softmax(scores, axis=1))
        p, q = event_probabilities(scores)
        return np.column_stack([q, p])

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        if (scores := self.decision_function(X)).ndim > 1:
            return np.asarray(log_softmax(scores, axis=1))
        return np.asarray(-np.logaddexp(0, np.multiply.outer([1, -1], scores)).T)

    def _fit_model(self, X: Any, name: str, codes: Array, weights: Floats | None) -> Model:
        columns, arguments = (
            columns_of(self, X),
            dict[str, Any]({"method": self.method, "reference": self.reference}),
        )
        outcome, weight = distinct_names([name, "sample_weight"], columns)
        columns[outcome], arguments["formula"] = codes, whole_formula(outcome, self.formula)
        if len(self.classes_) > 2:
            levels = level_names(self.classes_)
            columns[outcome] = pa.DictionaryArray.from_arrays(codes, levels)
            arguments |= {"family": "multinomial", "order": levels}
        if weights is not None:
            columns[weight] = weights
            arguments["counts" if are_counts(weights, self.class_weight) else "weights"] = weight
        fitted = fit_formula(ModelSpec.from_arguments("fit", arguments), open_source(columns))
        if fitted.row_counts.dropped:
            raise OddsmithError(
                f"X has {dropped_phrase(fitted.row_counts)}, "
                "and a classifier cannot leave out rows "
                "with NaN. Impute them first, or say in the formula what a missing value means."
            )
        for message in fitted.model.warnings:
            warn(message)
        return Model(fitted.model, fitted)

    def _set_coefficients(self, equations: Floats, names: Sequence[str], intercept: bool) -> None:
        if len(equations) > 1:
            equations = equations - equations.mean(axis=0)  # As in LogisticRegression.
        self.coef_, self.coef_names_ = equations[:, int(intercept) :], np.array(names, object)
        self.intercept_ = equations[:, 0] if intercept else np.zeros(len(equations))

    def _formula_scores(self, X: Any) -> Floats:
        record = self._model._record
        # A classifier must answer for every row, so an aliased term counts as 0.
        kind = _CommonestForUnseen if self.unseen == "commonest" else Predictor
        predictor = kind(replace(record, aliases=Aliases.none(record.design.n_columns)))
        equations = np.column_stack([self.intercept_, self.coef_])[:, -record.design.n_columns :]
        data = X if has_fitted_names(self, X) else columns_of(self, X)
        source = open_source(data).with_missing_rules(record.missing_rules)
        score = partial(predictor.apply, function=lambda matrix: matrix.matvec(equations))
        parts = list(source.batches(record.design.plan.predictors).map(score))
        unscored = sum((each for _, each in parts), UnscoredRows())
        if unscored.n_rows:
            raise OddsmithError(
                f"{unscored.sentence()} Impute missing values, give unseen='commonest' for rare "
                "levels, or use model_.predict, which gives NaN for such rows."
            )
        return np.concatenate([values for values, _ in parts], axis=1)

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
        tags.classifier_tags.multi_class = isinstance(self.method, str | Ridge)
        tags.input_tags.sparse = True
        # Selectors and ensembles refuse NaN themselves, unless told that it can have a meaning.
        tags.input_tags.allow_nan = "missing" in str(self.formula)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __getstate__(self) -> dict[str, Any]:
        """Without the rows that a sparse ridge keeps for `model_`."""
        return {key: each for key, each in super().__getstate__().items() if key != "_dense_fit"}


class _CommonestForUnseen(Predictor):
    def factor_values(
        self, batch: Batch
    ) -> tuple[list[Array], Floats | None, Mask | None, UnscoredRows]:
        values, offset, bad, unscored = super().factor_values(batch)
        if unscored.missing or not unscored.unseen_levels:
            return values, offset, bad, unscored
        pairs = zip(self.model.design.factors, values, strict=True)
        known = [np.where(x < 0, np.argmax(f.n), x) if f.levels else x for f, x in pairs]
        return known, offset, None, UnscoredRows()


def _settings(method: object) -> dict[str, Any]:
    if not is_dataclass(method) or isinstance(method, type):
        return {}
    return {each.name: getattr(method, each.name) for each in fields(method) if each.init}
