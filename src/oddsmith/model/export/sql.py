"""A model as one SQL expression."""

import numpy as np

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Factor
from oddsmith.design.outcome import as_label
from oddsmith.model.export.dialects import DIALECTS, Dialect
from oddsmith.model.export.expression import apply
from oddsmith.model.export.levels import level_probability
from oddsmith.model.export.linear_predictor import linear_predictor
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points


def to_sql(
    model: FittedModel, dialect: str, *, points: bool = False, outcome: object = None
) -> str:
    """The probability, or with `points` the total of the points."""
    language, intercept = _dialect(dialect), model.design.intercept
    if model.design.response is not None:
        return _level_probabilities(model, model.design.response, language, outcome)
    weights = model.prediction_coefficients
    if points:
        if not isinstance(model.origin, Points):
            raise OddsmithError(
                "This model has no points: only a risk score or a scorecard has. "
                "Leave out points for the probability."
            )
        weights[0] -= intercept * model.origin.log_odds_at_zero
        weights = np.rint(weights / model.origin.log_odds_per_point)
    total = linear_predictor(model, weights)
    return language.write(apply("integer" if points else "sigmoid", total))


def _level_probabilities(
    model: FittedModel, response: Factor, language: Dialect, outcome: object
) -> str:
    """One level's expression, or a select list with a named column for each level."""
    if outcome is None:
        return ",\n".join(
            f"{language.write(level_probability(model, at))} AS "
            + language.cell(f"probability_{level}")
            for at, level in enumerate(response.levels)
        )
    (level,) = response.level_indices([as_label(outcome)]).tolist()
    if level < 0:
        advice = did_you_mean(str(outcome), response.levels, "level")
        raise OddsmithError(f"The outcome has no level {outcome!r}. {advice}")
    return language.write(level_probability(model, level))


def _dialect(name: object) -> Dialect:
    key = str(name).strip().lower()
    if (found := DIALECTS.get("postgresql" if key == "postgres" else key)) is None:
        raise OddsmithError(
            f"There is no dialect {name!r}. {did_you_mean(key, ['ansi', *DIALECTS], 'dialect')}"
        )
    return found
