"""Oddsmith as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np

from oddsmith.api.model import Model
from oddsmith.batch import Array, Floats, Mask
from oddsmith.design.learn import dropped_phrase
from oddsmith.design.plan import Options
from oddsmith.errors import OddsmithError, listing, suggestion, warn
from oddsmith.formula.parser import Formula, parse_formula
from oddsmith.formula.tree import quoted_name
from oddsmith.model.fitting import Method, Settings, fit_formula
from oddsmith.model.scoring import Scorer, Unscored
from oddsmith.solvers.basis import Aliases
from oddsmith.solvers.likelihood import chances
from oddsmith.sources.arrays import is_instance
from oddsmith.sources.opening import open_source
from oddsmith.sources.threads import one_blas_thread
from oddsmith.table import distinct_names

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "oddsmith.sklearn needs scikit-learn 1.6 or later. "
        "Install it with: pip install 'oddsmith[sklearn]'"
    ) from error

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
        method: str | Method = "auto",
        reference: Mapping[str, object] | None = None,
    ) -> None:
        self.formula = formula
        self.method = method
        self.reference = reference

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A whole `sample_weight` is the same as repeating the row so often."""
        columns = self._columns(self._checked(X, reset=True))
        classes, events = _two_classes(y, len(next(iter(columns.values()))))
        outcome, weight = distinct_names([_outcome_name(y, classes), "sample_weight"], columns)
        columns[outcome], options = events.view(np.uint8), Options()
        if sample_weight is not None:
            amounts = columns[weight] = _weights(sample_weight, events)
            whole = (amounts == np.rint(amounts)).all()
            options = Options(counts=weight) if whole else Options(weights=weight)
        settings = Settings(None, self.reference or {}, self.method, options)
        with one_blas_thread():  # Searches run many fits at once, whose BLAS threads would collide.
            fitted = fit_formula(_formula(outcome, self.formula), settings, open_source(columns))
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
        self.coef_ = record.effective[np.newaxis, first:]
        self.coef_names_ = np.array(record.design.names[first:], object)
        self.intercept_ = record.effective[:1] if first else np.zeros(1)
        # A classifier must answer for every row, so an aliased term counts as 0.
        self._record = replace(record, aliases=Aliases.none(record.design.width))
        self._plain = self.formula is None and not _is_frame(X)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's log odds of the second class."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        if self._plain and isinstance(X, np.ndarray):
            with np.errstate(invalid="ignore", over="ignore"):
                log_odds: Floats = X @ self.coef_[0] + self.intercept_[0]
            if np.isfinite(log_odds).all():
                return log_odds
        batches = open_source(self._columns(X)).batches(self._record.design.plan.predictors)
        parts = list(batches.map(Scorer(self._record).log_odds))
        unscored = sum((each for _, each in parts), Unscored())
        if unscored.rows:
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
        return np.column_stack(chances(self.decision_function(X))[::-1])

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        return np.asarray(-np.logaddexp(0, np.multiply.outer([1, -1], self.decision_function(X))).T)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if `deep`, also the method's settings, such as `method__strength`."""
        own: dict[str, Any] = super().get_params(deep)
        settings = _settings(self.method) if deep else {}
        return own | {_NESTED + name: value for name, value in settings.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A method is never changed in place: a new one takes its place."""
        nested = {key for key in params if key.startswith(_NESTED)}
        super().set_params(**{key: params[key] for key in params.keys() - nested})
        changes = {key.removeprefix(_NESTED): params[key] for key in nested}
        known = _settings(self.method)
        for name in sorted(changes.keys() - known.keys()):
            advice = suggestion(name, known, "setting") if known else "Use method=om.Lasso(), say."
            raise OddsmithError(f"method={self.method!r} has no setting {name!r}. {advice}")
        if changes:
            self.method = replace(self.method, **changes)  # type: ignore[type-var]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _checked(self, X: Any, reset: bool) -> Any:
        """A frame as it is, or anything else as an array of numbers. The fit finds NaN itself."""
        if not _is_frame(X):
            X = check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        elif not X.shape[1]:
            raise OddsmithError("X has no columns. Give it one or more.")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _columns(self, X: Any) -> dict[str, Any]:
        """By position, under the names seen in `fit`, as scikit-learn's contract has it."""
        if isinstance(X, np.ndarray):
            values = list(X.T)
        elif is_instance(X, "pandas", "DataFrame"):
            values = [column for _, column in X.items()]
        else:
            values = X.get_columns() if is_instance(X, "polars", "DataFrame") else X.columns
        names = getattr(self, "feature_names_in_", (f"x{at}" for at in range(len(values))))
        columns = dict(zip(names, values, strict=True))
        if len(columns) < len(values):
            raise OddsmithError("Two columns of X have the same name. Give each a name of its own.")
        return columns


def _is_frame(X: object) -> bool:
    kinds = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"))
    return any(is_instance(X, *kind) for kind in kinds)


def _settings(method: object) -> dict[str, Any]:
    if not is_dataclass(method) or isinstance(method, type):
        return {}
    return {each.name: getattr(method, each.name) for each in fields(method) if each.init}


def _formula(outcome: str, right: object) -> Formula:
    text = "." if right is None else right
    if not isinstance(text, str):
        raise OddsmithError(f"formula is text, such as 'age + sex', not {right!r}.")
    text = text.strip().removeprefix("~")
    try:
        return parse_formula(f"{quoted_name(outcome)} ~ {text}")
    except OddsmithError:
        if "~" not in text:
            raise
        raise OddsmithError(
            "formula is the right side alone, for the outcome is y. "
            f"Write {text.partition('~')[2].strip()!r}."
        ) from None


def _two_classes(y: Any, rows: int) -> tuple[Array, Mask]:
    """The labels in order, and where y has the second. Sorting y would take longer than the fit."""
    if y is None:
        raise OddsmithError("OddsClassifier requires y to be passed, but the target y is None.")
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != rows or not rows:
        raise OddsmithError(
            f"X has {rows:,} rows and y has {len(labels):,}. Give each row a label."
        )
    try:
        unlike = labels != labels[0]
        classes = np.sort(labels[[0, unlike.argmax()]])
        events = labels == classes[1]
        if not (events | (labels == classes[0])).all():
            classes = np.unique(labels)
        missing = any(label != label or label in (np.inf, -np.inf) for label in classes.tolist())
    except TypeError:
        missing = True
    if missing:
        raise OddsmithError(
            "y has missing labels (NaN or None), infinity, or labels of mixed types. "
            "Correct them, or leave out their rows."
        )
    if not unlike.any():
        raise OddsmithError(f"y has only one class, {labels[0]}. A fit needs rows of two.")
    if len(classes) > 2:
        check_classification_targets(labels)
        raise OddsmithError(
            f"Only binary classification is supported. y has {listing(classes)}. "
            "Compare one class with the rest, or wrap this in OneVsRestClassifier."
        )
    return classes, events


def _outcome_name(y: Any, classes: Array) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "y"
    return (name if classes.tolist() == [0, 1] else f"{name} is {classes[1]}").replace("`", "'")


def _weights(sample_weight: Any, events: Mask) -> Floats:
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(events), sample_weight)
    amounts: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if amounts.shape != events.shape:
        raise OddsmithError(
            f"sample_weight has the shape {amounts.shape}. Give one for each of {len(events):,} "
            "rows."
        )
    if not (amounts[events].any() and amounts[~events].any()):
        raise OddsmithError(
            "sample_weight is zero in every row of a class. A fit needs both classes."
        )
    return amounts
