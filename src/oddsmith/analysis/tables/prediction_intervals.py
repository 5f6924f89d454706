"""Wald intervals for predicted probabilities, on the logit scale."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.matrix import DesignMatrix
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.families.categorical import CategoricalFamily
from oddsmith.inference.distributions import critical_values
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor, UnscoredRows

_GRADIENT_CELLS = 2_000_000  # Rows x parameters in memory at once.


def probabilities_with_intervals(
    predictor: Predictor, level: float, batch: Batch
) -> tuple[Floats, UnscoredRows]:
    """The L levels' probabilities, then their lower limits, then their upper ones: (3 L, n)."""
    return predictor.apply(batch, partial(_with_interval, predictor, level))


def _with_interval(predictor: Predictor, level: float, matrix: DesignMatrix) -> Floats:
    log_odds = predictor.linear_predictor(matrix)
    model, covariance = predictor.model, predictor.model.covariance
    variances = _log_odds_variances(model, matrix)
    df: Floats | float = covariance.df
    if pooling := covariance.pooling:
        between = replace(model, covariance=replace(covariance, matrix=pooling.between, root=None))
        df = pooling.df_from(_log_odds_variances(between, matrix), variances)
    if covariance.parameter_df is not None:
        df = np.minimum(df, _of_gradients(covariance.cluster_df, model, matrix))
    margin = critical_values(level, df) * np.sqrt(variances)
    return sigmoid(np.concatenate([log_odds, log_odds - margin, log_odds + margin]))


def _log_odds_variances(model: FittedModel, matrix: DesignMatrix) -> Floats:
    if isinstance(model.family, CategoricalFamily):
        return _of_gradients(model.variances, model, matrix)
    return model.row_variances(matrix)


def _of_gradients(
    function: Callable[[Floats], Floats], model: FittedModel, matrix: DesignMatrix
) -> Floats:
    """`function` of the gradient of each level's log odds in each row: (L, n)."""
    family, parameters = model.family, model.prediction_coefficients
    levels = family.n_levels if isinstance(family, CategoricalFamily) else 1
    values, step = np.empty((levels, len(matrix))), _GRADIENT_CELLS // len(parameters)
    for start in range(0, len(matrix), step):
        part = matrix.take(rows := slice(start, start + step))
        for level, each in enumerate(values):
            each[rows] = function(
                family.log_odds_gradient(parameters, part, level)
                if isinstance(family, CategoricalFamily)
                else part.to_dense()
            )
    return values


def interval_table(model: FittedModel, values: Floats, level: float) -> TableData:
    outcome, n = model.design.response, values.shape[1]
    columns: dict[str, Array] = {}
    if outcome is not None:
        columns["row"] = np.arange(1, n + 1).repeat(outcome.n_levels)
        columns["outcome"] = np.tile(np.array(outcome.levels, object), n)
    shown = [DisplayColumn(x, x, Format.COUNT if x == "row" else Format.TEXT) for x in columns]
    for name, each in zip(("probability", "lower", "upper"), np.split(values, 3), strict=True):
        columns[name] = each.T.ravel()
    heading = interval_heading("probability", level)
    shown.append(DisplayColumn(heading, "probability", Format.PERCENT, ("lower", "upper")))
    subject = "the event" if outcome is None else "each level"
    note = f"Wald intervals for the probability of {subject}, not for one row's outcome."
    return TableData("Predictions", columns, tuple(shown), (note,))
