"""A credit scorecard as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from oddsmith.api.points import scorecard
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import distinct_names
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.sklearn.input_checks import (
    are_counts,
    checked,
    classes_of,
    columns_of,
    outcome_name,
    require_two,
    row_weights,
    whole_formula,
)


class ScorecardClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`om.scorecard` as an estimator. X goes in raw, with its text and its missing values.

    Args:
        formula: The right side of a formula, such as `"age + income"`; by default every column.
        class_weight: "balanced", or a weight for each label, as in `LogisticRegression`.
        unseen: As for `om.scorecard`, but "worst" by default, so that every row has a score.
        The others are those of `om.scorecard`.

    Attributes:
        classes_: The two labels, sorted. The second is a bad.
        model_: The fitted `PointsModel`, with its card, tables, report and SQL.

    >>> from oddsmith.sklearn import ScorecardClassifier
    >>> card = ScorecardClassifier().fit([[1], [9]] * 20, [0, 1] * 20)
    >>> card.predict([[2], [7]]).tolist(), card.model_.bins()
    ([0, 1], {'x0': [5]})
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        base_score: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        monotone: str | bool | Mapping[str, str | bool] = "auto",
        min_share: float | Mapping[str, float] | None = None,
        max_bins: int | Mapping[str, int] = 8,
        min_iv: float | Mapping[str, float] = 0,
        special: Sequence[Any] | Mapping[str, Any] | None = None,
        bins: Mapping[str, Sequence[Any]] | None = None,
        unseen: str | Mapping[str, object] | None = "worst",
        missing_bin: str | Mapping[str, object] | None = None,
        population_rate: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the card. A whole `sample_weight` is the same as repeating the row so often."""
        self.__dict__.pop("model_", None)
        X = checked(self, X, reset=True)
        classes, codes = classes_of(y, X.shape[0])
        require_two(classes, "Compare the bads with the rest.")
        columns, options = columns_of(self, X), self.get_params()
        outcome, weight = distinct_names([outcome_name(y, classes), "sample_weight"], columns)
        columns[outcome] = codes
        weights = row_weights(sample_weight, options.pop("class_weight"), classes, codes)
        if weights is not None:
            columns[weight] = weights
            options["counts" if are_counts(weights, self.class_weight) else "weights"] = weight
        self.model_ = scorecard(whole_formula(outcome, options.pop("formula")), columns, **options)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's log odds of a bad, which rise as its points fall."""
        check_is_fitted(self)
        batches = self.model_._batches(columns_of(self, checked(self, X, reset=False)))
        parts = list(batches.map(Predictor(self.model_._record).log_odds))
        unscored = sum((each for _, each in parts), UnscoredRows())
        if unscored.n_rows:
            raise OddsmithError(f"{unscored.sentence()} Give unseen='worst' to score such rows.")
        return np.concatenate([log_odds for log_odds, _ in parts])

    def points(self, X: Any) -> Floats:
        """Each row's score on the card."""
        check_is_fitted(self)
        return np.asarray(self.model_.points(columns_of(self, checked(self, X, reset=False))))

    def predict(self, X: Any) -> Array:
        """Each row's likelier class."""
        is_bad = self.decision_function(X) > 0
        return self.classes_.take(is_bad.astype(np.intp))

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class, in the order of `classes_`."""
        return np.column_stack(event_probabilities(self.decision_function(X))[::-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")
