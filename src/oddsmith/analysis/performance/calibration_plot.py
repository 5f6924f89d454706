"""All that a calibration plot shows: the curve, groups by risk, the risks, and the fit's line."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.performance.calibration import risk_groups, wilson_interval
from oddsmith.analysis.performance.curves import calibration_table
from oddsmith.analysis.performance.evaluation_data import EvaluationData
from oddsmith.analysis.performance.metrics import MEASURES, binary_measures, measure_performance
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import TableData
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.inference.wald import wald_intervals

MAX_GROUPS = 100


class CalibrationDetails(NamedTuple):
    """Of one outcome level."""

    groups: Floats  # Each one's mean prediction, event rate, and lower and upper limit, (4, k).
    risks: Floats  # The distinct predictions, with the weight of events and non-events, (3, n).
    intercept: Floats  # The estimate and its limits.
    slope: Floats


def calibration_with_details(
    data: EvaluationData, level: float, groups: int, details: list[CalibrationDetails]
) -> TableData:
    """The curve's table. The rest is appended to `details`, once for each outcome level."""
    if (
        isinstance(groups, bool)
        or not isinstance(groups, Integral)
        or not 0 <= groups <= MAX_GROUPS
    ):
        raise OddsmithError(f"groups is a whole number from 0 to {MAX_GROUPS}, not {groups!r}.")
    table, predictions = calibration_table(data, level), data.predictions
    measured = measure_performance(predictions)
    ranking = measured.ranking
    assert ranking is not None
    n, predicted, observed = risk_groups(ranking, groups)
    limits = np.full((2, len(n)), np.nan)
    if predictions.independent:  # Wilson's interval would ignore weights and clusters.
        limits[:] = wilson_interval(observed, n, level, np.inf)

    estimates, errors, df, _ = binary_measures(predictions, measured, predictions)
    wald = wald_intervals(estimates, errors, df, level)
    figures = dict(zip(MEASURES, np.array([estimates, wald.lower, wald.upper]).T, strict=True))
    points = np.vstack([predicted, observed, limits])[:, : len(n) if groups else 0]
    risks = np.array([sigmoid(ranking.lower_edges), ranking.yes, ranking.no])
    details.append(
        CalibrationDetails(
            points, risks, figures["calibration_intercept"], figures["calibration_slope"]
        )
    )
    note = "Points are groups of about equal size by predicted risk."
    return replace(table, notes=(*table.notes, *[note] * bool(groups)))
