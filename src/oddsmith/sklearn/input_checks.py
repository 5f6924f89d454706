"""X, y and the sample weights, checked as scikit-learn's contract requires."""

import re
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.formula.levels import level_key
from oddsmith.formula.parser import parse_formula
from oddsmith.formula.tree import quoted_name
from oddsmith.io.frames.arrays import is_instance
from oddsmith.io.text.notation import MISSING_MARKERS

MAX_SPARSE_CELLS = 500_000_000
_PLAIN_LABEL = re.compile(r"0|-?[1-9]\d{0,14}|[A-Za-z]\w*([ -]\w+)*", re.ASCII)
_FRAMES = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"))


def is_frame(X: object) -> bool:
    return any(is_instance(X, *kind) for kind in _FRAMES)


def checked(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A frame as it is, or else an array or sparse matrix of numbers. The fit finds NaN itself."""
    given = X
    if not is_frame(X):
        X = check_array(X, "csr", ensure_all_finite=False, estimator=estimator, input_name="X")
    elif not X.shape[1]:
        raise OddsmithError("X has no columns. Give it one or more.")
    validate_data(estimator, given, reset=reset, skip_check_array=True)
    return X


def columns_of(estimator: Any, X: Any) -> dict[str, Any]:
    """By position, under the names seen in `fit`, as scikit-learn requires."""
    if issparse(X):
        if X.shape[0] * X.shape[1] > MAX_SPARSE_CELLS:
            raise OddsmithError(
                f"X is sparse, with {X.shape[0]:,} rows and {X.shape[1]:,} columns; the limit is "
                f"{MAX_SPARSE_CELLS:,} cells in all. If it holds one-hot columns, give a table of "
                "the categories themselves, which needs no encoder; or use method=om.Ridge()."
            )
        X = X.toarray("F")
    if isinstance(X, np.ndarray):
        values = list(X.T)
    elif is_instance(X, "pandas", "DataFrame"):
        values = [column for _, column in X.items()]
    else:
        values = X.get_columns() if is_instance(X, "polars", "DataFrame") else X.columns
    names = getattr(estimator, "feature_names_in_", (f"x{at}" for at in range(len(values))))
    columns = dict(zip(names, values, strict=True))
    if len(columns) < len(values) or "" in columns:
        raise OddsmithError(
            "A column of X has no name, or that of another. Give each a name of its own."
        )
    return columns


def has_fitted_names(estimator: Any, X: Any) -> bool:
    """Whether X is a frame with just the columns that `fit` saw, in their order."""
    if not hasattr(estimator, "feature_names_in_") or not is_frame(X):
        return False
    if is_instance(X, "pandas", "DataFrame"):
        names = X.columns.tolist()
    else:
        names = X.columns if is_instance(X, "polars", "DataFrame") else X.column_names
    return bool(names == estimator.feature_names_in_.tolist())


def classes_of(y: Any, rows: int) -> tuple[Array, Array]:
    """The labels in order, and each row's position in them."""
    if y is None:
        raise OddsmithError("This classifier requires y to be passed, but the target y is None.")
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != rows or not rows:
        raise OddsmithError(
            f"X has {rows:,} rows and y has {len(labels):,}. Give each row a label."
        )
    try:
        differs = labels != labels[0]
        classes = np.sort(labels[[0, differs.argmax()]])
        second = labels == classes[1]
        if (second | (labels == classes[0])).all():  # Sorting y would take longer than the fit.
            codes = second.view(np.uint8)
        else:
            classes, codes = np.unique(labels, return_inverse=True)
        missing = any(label != label or label in (np.inf, -np.inf) for label in classes.tolist())
    except TypeError:
        missing = True
    if missing:
        raise OddsmithError(
            "y has missing labels (NaN or None), infinity, or labels of mixed types. "
            "Correct them, or leave out their rows."
        )
    if not differs.any():
        raise OddsmithError(f"y has only one class, {labels[0]}. A fit needs rows of two.")
    if len(classes) > 2 or (classes.dtype.kind == "f" and (classes % 1).any()):
        check_classification_targets(labels)  # Refuses fractions, which no scorer takes as labels.
    return classes, codes


def require_two(classes: Array, advice: str) -> None:
    if len(classes) > 2:
        raise OddsmithError(
            f"Only binary classification is supported. y has {join_words(classes)}. {advice}"
        )


def level_names(classes: Array) -> list[str]:
    """The labels as an outcome's levels; numbered, if a fit could merge them or drop their rows."""
    names = [str(int(x) if isinstance(x, float) else x) for x in classes.tolist()]
    keys = {level_key(name).lower() for name in names} - MISSING_MARKERS
    if len(keys) == len(names) and all(map(_PLAIN_LABEL.fullmatch, names)):
        return names
    return [f"class {at}" for at in range(len(names))]


def outcome_name(y: Any, classes: Array) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "y"
    plain = len(classes) > 2 or classes.tolist() == [0, 1]
    return (name if plain else f"{name} is {classes[1]}").replace("`", "'")


def weights_of(sample_weight: Any, codes: Array) -> Floats:
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(codes), sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != codes.shape:
        raise OddsmithError(
            f"sample_weight has the shape {weights.shape}. Give one for each of {len(codes):,} "
            "rows."
        )
    if weights.min() < 0:
        raise OddsmithError(f"sample_weight has {weights.min():g}. A weight cannot be negative.")
    if not np.bincount(codes, weights).all():
        raise OddsmithError(
            "sample_weight is zero in every row of a class. A fit needs every class."
        )
    return weights


def row_weights(
    sample_weight: Any, class_weight: Any, classes: Array, codes: Array
) -> Floats | None:
    """The product of both kinds of weight, as in `LogisticRegression`."""
    weights = None if sample_weight is None else weights_of(sample_weight, codes)
    if class_weight is None:
        return weights
    try:
        by_class = compute_class_weight(
            class_weight, classes=classes, y=classes[codes], sample_weight=weights
        )
    except (ValueError, TypeError):
        by_class = np.zeros(1)
    if not (np.isfinite(by_class) & (by_class > 0)).all():
        raise OddsmithError(
            f"class_weight is 'balanced', or a dict with a positive weight for each of "
            f"{join_words(map(repr, classes.tolist()))}; not {class_weight!r}."
        )
    return np.asarray(by_class[codes] * (1.0 if weights is None else weights))


def are_counts(weights: Floats | None, class_weight: object) -> bool:
    """Whether weights repeat rows. Class weights add no observations, even if they are whole."""
    return (
        class_weight is None and weights is not None and bool((weights == np.rint(weights)).all())
    )


def whole_formula(outcome: str, right: object) -> str:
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
