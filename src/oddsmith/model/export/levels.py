"""The probability of each level of a multinomial or ordinal outcome, as an expression."""

from math import expm1

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.families.layout import ParameterRole
from oddsmith.model.export.expression import Expression, apply, combine, multiply
from oddsmith.model.export.linear_predictor import linear_predictor
from oddsmith.model.model import FittedModel


def thresholds_of(model: FittedModel) -> list[float]:
    """An ordinal model's thresholds. Other models have none."""
    return [*map(float, model.coefficients[model.layout.where(role=ParameterRole.THRESHOLD)])]


def equations_of(model: FittedModel) -> Floats:
    """Coefficients by design column: a row for each multinomial level, or one ordinal row."""
    design = model.design
    assert design.response is not None
    names: list[str | None] = [None] if thresholds_of(model) else [*design.response.levels]
    equations = np.zeros((len(names), design.n_columns))
    for each, value in zip(model.layout.parameters, model.prediction_coefficients, strict=True):
        if each.column is not None:
            equations[names.index(each.equation), each.column] = value
    return equations


def level_probability(model: FittedModel, level: int) -> Expression:
    """Neither form subtracts probabilities, so a small one keeps its digits."""
    equations, thresholds = equations_of(model), thresholds_of(model)
    if not thresholds:
        against_level = np.delete(equations, level, axis=0) - equations[level]
        odds = (apply("odds", linear_predictor(model, each)) for each in against_level)
        return apply("/", 1.0, combine("+", [1.0, *odds]))
    # F_j - F_(j-1) = F_j (1 - F_(j-1)) (1 - exp(t_(j-1) - t_j)), where F_j = P(Y <= j).
    predictor, factors = linear_predictor(model, equations[0]), list[Expression]()
    if level < len(thresholds):
        upper = combine("+", [thresholds[level], apply("negative", predictor)])
        factors.append(apply("sigmoid", upper))
    if level > 0:
        factors.append(apply("sigmoid", combine("+", [predictor, -thresholds[level - 1]])))
    if 0 < level < len(thresholds):
        factors.append(-expm1(thresholds[level - 1] - thresholds[level]))
    return multiply(*factors)
