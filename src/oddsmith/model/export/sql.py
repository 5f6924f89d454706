"""A model as one SQL expression."""

import numpy as np

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.model.export.dialects import DIALECTS, Dialect
from oddsmith.model.export.expression import apply, combine
from oddsmith.model.export.linear_predictor import term_expressions
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points


def to_sql(model: FittedModel, dialect: str, *, points: bool = False) -> str:
    """The probability, or with `points` the total of the points."""
    language, intercept = _dialect(dialect), model.design.intercept
    weights = model.prediction_coefficients
    if points:
        if not isinstance(model.origin, Points):
            raise OddsmithError(
                "This model has no points: only a risk score or a scorecard has. "
                "Leave out points for the probability."
            )
        weights[0] -= intercept * model.origin.at_zero
        weights = np.rint(weights / model.origin.per_point)
    total = combine("+", [*weights[: int(intercept)].tolist(), *term_expressions(model, weights)])
    return language.write(apply("integer" if points else "sigmoid", total))


def _dialect(name: object) -> Dialect:
    key = str(name).strip().lower()
    if (found := DIALECTS.get("postgresql" if key == "postgres" else key)) is None:
        raise OddsmithError(
            f"There is no dialect {name!r}. {did_you_mean(key, DIALECTS, 'dialect')}"
        )
    return found
