"""Paired differences in performance between two models, on the same rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.performance.evaluation_data import (
    EvaluationData,
    model_predictions,
    model_rows,
)
from oddsmith.analysis.performance.metrics import Influence, Measures, measures_table
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.model_frame import Rows
from oddsmith.inference.wald import wald_intervals

_ROUNDING = 1e-12  # Models that rank or predict alike differ by no more.
_APPARENT = (
    "A model was fitted to these same rows, which favours the larger one. For nested models the "
    "tests are then not valid: use om.compare, or new data."
)


def comparison_table(measures: Measures, data: EvaluationData, level: float) -> TableData:
    """The rows hold both models' log odds. For the AUC this is DeLong and others' (1988) test.

    Each difference's variance is the sandwich of the difference in the rows' influence.
    """
    both = data.predictions
    if both.totals.n < 2:
        raise OddsmithError("One observation is too few to compare models on. Check the data.")
    (first, first_influence), (second, second_influence) = (
        measures.influence(model_predictions(both, at, 2)) for at in (0, 1)
    )
    paired = partial(_paired_influence, first_influence, second_influence)
    covariance = both.joint_covariance(paired, len(first))
    differences = np.where(np.abs(second - first) < _ROUNDING, 0.0, second - first)
    errors = np.where(np.isnan(differences), np.nan, covariance.std_errors)
    wald = wald_intervals(differences, errors, covariance.df, level)
    columns = {"estimate": differences, "lower": wald.lower, "upper": wald.upper}
    columns |= {"p": np.where(differences == 0, 1.0, wald.p), "first": first, "second": second}
    heading = interval_heading("Difference", level)
    shown = [
        DisplayColumn("Model 1", "first", Format.NUMBER),
        DisplayColumn("Model 2", "second", Format.NUMBER),
        DisplayColumn(heading, "estimate", Format.NUMBER, ("lower", "upper")),
        DisplayColumn("p", "p", Format.P),
    ]
    name = next(iter(measures.overall.values())).replace("Mean", "mean")
    test = "DeLong's paired test" if name == "AUC" else "a paired test of DeLong's kind"
    notes = [
        *data.notes,
        f"Differences are Model 2 less Model 1, in the rows that both can score. The {name} is "
        f"compared by {test}. For the Brier score and log loss, lower is better.",
        *[_APPARENT] * data.apparent,
    ]
    method = (
        f"The models were compared in the same observations: the {name} by {test}, and the Brier "
        "score and log loss by Wald tests of their paired differences."
    )
    table = measures_table(
        data.title("difference in performance"), measures.overall, columns, shown, notes
    )
    return replace(table, methods=(method,))


def _paired_influence(first: Influence, second: Influence, rows: Rows) -> Floats:
    return second(model_rows(1, 2, rows)) - first(model_rows(0, 2, rows))
