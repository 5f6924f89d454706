"""Confidence intervals for predicted probabilities, made on the log-odds scale."""

from functools import partial

import numpy as np

from oddsmith.batch import Batch, Floats
from oddsmith.design.matrix import DesignMatrix
from oddsmith.model.model import FittedModel
from oddsmith.model.scoring import Predictor, UnscoredRows
from oddsmith.solvers.likelihood import sigmoid
from oddsmith.table import DisplayColumn, Format, TableData, interval_heading


def probabilities_with_intervals(
    scorer: Predictor, z: float, batch: Batch
) -> tuple[Floats, UnscoredRows]:
    """Three rows: the probability and its limits."""
    return scorer.apply(batch, partial(_bounded, scorer.model, z))


def _bounded(model: FittedModel, z: float, block: DesignMatrix) -> Floats:
    log_odds, width = (
        block.log_odds(model.prediction_coefficients[np.newaxis])[0],
        z * np.sqrt(model.row_variances(block)),
    )
    return sigmoid(np.array([log_odds, log_odds - width, log_odds + width]))


def interval_table(values: Floats, level: float) -> TableData:
    shown = DisplayColumn(
        interval_heading("probability", level), "probability", Format.PERCENT, ("lower", "upper")
    )
    note = "Wald intervals for the probability of the event, not for one row's outcome."
    return TableData(
        "Predictions",
        dict(zip(("probability", "lower", "upper"), values, strict=True)),
        (shown,),
        (note,),
    )
