"""X as scikit-learn hands it over, checked and made into named columns."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, validate_data

from oddsmith.errors import OddsmithError
from oddsmith.sources.arrays import is_instance

MAX_SPARSE_CELLS = 500_000_000
_FRAMES = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"))


def is_frame(X: object) -> bool:
    return any(is_instance(X, *kind) for kind in _FRAMES)


def checked(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A frame as it is, or else an array or sparse matrix of numbers. The fit finds NaN itself."""
    # scikit-learn's checks take longer than a small prediction, so what must pass them is spared.
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
    if plain and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    if not reset and has_fitted_names(estimator, X):
        return X
    given = X
    if not is_frame(X):
        X = check_array(X, "csr", ensure_all_finite=False, estimator=estimator, input_name="X")
    elif not X.shape[1]:
        raise OddsmithError("X has no columns. Give it one or more.")
    validate_data(estimator, given, reset=reset, skip_check_array=True)
    return X


def columns_of(estimator: Any, X: Any) -> dict[str, Any]:
    """By position, under the names seen in `fit`, as scikit-learn's contract has it."""
    if issparse(X):
        if X.shape[0] * X.shape[1] > MAX_SPARSE_CELLS:
            raise OddsmithError(
                f"X is sparse, with {X.shape[0]:,} rows and {X.shape[1]:,} columns; the limit is "
                f"{MAX_SPARSE_CELLS:,} cells in all. If it holds one-hot columns, give a table of "
                "the categories themselves, which needs no encoder."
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
