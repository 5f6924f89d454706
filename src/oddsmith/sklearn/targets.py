"""The labels and weights that scikit-learn hands over, checked as its contract has it."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from oddsmith.batch import Array, Floats, Mask
from oddsmith.errors import OddsmithError, join_words


def two_classes(y: Any, rows: int) -> tuple[Array, Mask]:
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
    if len(classes) > 2 or (classes.dtype.kind == "f" and (classes % 1).any()):
        check_classification_targets(labels)  # Refuses fractions, which no scorer takes as labels.
        raise OddsmithError(
            f"Only binary classification is supported. y has {join_words(classes)}. "
            "Compare one class with the rest, or wrap this in OneVsRestClassifier."
        )
    return classes, events


def outcome_name(y: Any, classes: Array) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "y"
    return (name if classes.tolist() == [0, 1] else f"{name} is {classes[1]}").replace("`", "'")


def weights_of(sample_weight: Any, events: Mask) -> Floats:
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
