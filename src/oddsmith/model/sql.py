"""A model as one SQL expression."""

import numpy as np

from oddsmith.errors import OddsmithError, suggestion
from oddsmith.model.export.dialects import DIALECTS, Dialect
from oddsmith.model.export.terms import contributions
from oddsmith.model.export.tree import apply, joined
from oddsmith.model.model import Model
from oddsmith.model.points import Points


def to_sql(model: Model, dialect: str, *, points: bool = False) -> str:
    """The probability, or with `points` the total of the points."""
    language, weights, intercept = _dialect(dialect), model.effective, model.design.intercept
    if points:
        if not isinstance(model.origin, Points):
            raise OddsmithError(
                "This model has no points: only a risk score or a scorecard has. "
                "Leave out points for the probability."
            )
        weights[0] -= intercept * model.origin_as(Points).at_zero
        weights = np.rint(weights / model.origin_as(Points).per_point)
    total = joined("+", [*weights[: int(intercept)].tolist(), *contributions(model, weights)])
    return language.write(apply("integer" if points else "sigmoid", total))


def _dialect(name: object) -> Dialect:
    key = str(name).strip().lower()
    if (found := DIALECTS.get("postgresql" if key == "postgres" else key)) is None:
        raise OddsmithError(f"There is no dialect {name!r}. {suggestion(key, DIALECTS, 'dialect')}")
    return found
