"""How well predictions rank the outcomes, and how near they come to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.performance.discrimination import (
    RankedOutcomes,
    auc_and_ks,
    rank_groups,
    rank_outcomes,
)
from oddsmith.analysis.performance.evaluation_data import EvaluationData
from oddsmith.analysis.performance.predicted_outcomes import (
    PredictedOutcomes,
    losses,
    prediction_rows,
)
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.model_frame import Rows
from oddsmith.inference.distributions import critical_value
from oddsmith.model.model import FittedModel

# Each measure's name for people, and the least and the most that it can be.
MEASURES = {
    "auc": ("AUC", 0.0, 1.0),
    "gini": ("Gini", -1.0, 1.0),
    "ks": ("KS", 0.0, 1.0),
    "brier": ("Brier score", 0.0, 1.0),
    "log_loss": ("Log loss", 0.0, np.inf),
    "calibration_intercept": ("Calibration intercept", -np.inf, np.inf),
    "calibration_slope": ("Calibration slope", -np.inf, np.inf),
}
AUC, GINI, KS, BRIER, LOG_LOSS, CALIBRATION_INTERCEPT, CALIBRATION_SLOPE = range(len(MEASURES))
MEASURE_LABELS = {name: label for name, (label, _, _) in MEASURES.items()}
_LEAST, _MOST = np.array([ends for _, *ends in MEASURES.values()]).T


class CalibrationEstimate(NamedTuple):
    estimate: float
    std_error: float = np.nan
    notes: tuple[str, ...] = ()


class PerformanceEstimates(NamedTuple):
    """`estimates` are in the order of `MEASURES`; `std_errors` has only the calibration's so
    far.
    """

    estimates: Floats
    std_errors: Floats
    ranking: RankedOutcomes | None = None
    notes: tuple[str, ...] = ()


def measure_performance(
    scores: PredictedOutcomes, *, calibrated: bool = False
) -> PerformanceEstimates:
    """Predictions that are known to be perfectly `calibrated` get no errors for that."""
    estimates, errors = np.full((2, len(MEASURES)), np.nan)
    estimates[BRIER], estimates[LOG_LOSS] = scores.mean_losses[0]
    if not scores.totals.both_outcomes:
        return PerformanceEstimates(estimates, errors)
    ranking = rank_outcomes(scores)
    auc, ks = auc_and_ks(ranking.yes, ranking.no)
    estimates[AUC], estimates[GINI], estimates[KS] = auc, 2 * auc - 1, ks
    if calibrated and len(ranking.lower_edges) > 1:
        estimates[[CALIBRATION_INTERCEPT, CALIBRATION_SLOPE]] = 0, 1
        return PerformanceEstimates(estimates, errors, ranking)
    scores = aggregate_predictions(scores, ranking)
    estimates[CALIBRATION_INTERCEPT], errors[CALIBRATION_INTERCEPT], of_intercept = (
        calibration_intercept(scores)
    )
    estimates[CALIBRATION_SLOPE], errors[CALIBRATION_SLOPE], of_slope = calibration_slope(
        scores, ranking
    )
    return PerformanceEstimates(estimates, errors, ranking, of_intercept + of_slope)


def is_calibrated_in_sample(model: FittedModel) -> bool:
    """With an intercept and no offset, a maximum of the likelihood is perfectly calibrated."""
    design = model.design
    return model.method == "ml" and design.intercept and design.plan.special.offset is None


def calibration_intercept(scores: PredictedOutcomes) -> CalibrationEstimate:
    """How far the log odds must all move for the mean prediction to be the event rate."""
    found = _calibration(scores, slope=False)
    # A fit's own is 0, and should not be shown as 3e-16.
    return found._replace(estimate=0.0) if abs(found.estimate) < 1e-8 else found


def calibration_slope(scores: PredictedOutcomes, ranking: RankedOutcomes) -> CalibrationEstimate:
    if len(ranking.lower_edges) == 1:
        note = "Every row has the same prediction, so there is no calibration slope."
        return CalibrationEstimate(np.nan, notes=(note,))
    return _calibration(scores, slope=True)


def aggregate_predictions(scores: PredictedOutcomes, ranking: RankedOutcomes) -> PredictedOutcomes:
    """The same observations as counts, where there are few distinct predictions."""
    distinct = len(ranking.lower_edges)
    if (
        not scores.independent
        or scores.totals.n != scores.totals.weight
        or not ranking.exact
        or distinct > scores.totals.n_rows / 4
    ):
        return scores
    rows = prediction_rows(Rows((), (), ranking.yes, ranking.yes + ranking.no), ranking.lower_edges)
    return replace(scores, rows=SingleChunk(rows), totals=replace(scores.totals, n_rows=len(rows)))


def performance_table(data: EvaluationData, level: float) -> TableData:
    z, scores = critical_value(level), data.predictions
    estimates, errors, ranking, notes = measure_performance(scores)
    if scores.totals.n > 1:
        errors[BRIER], errors[LOG_LOSS] = np.sqrt(_loss_variances(scores))
    if ranking is not None:
        errors[AUC] = np.sqrt(_auc_variance(scores, ranking, estimates[AUC]))
        errors[GINI] = 2 * errors[AUC]
        notes += approximation_notes(ranking)
    lower, upper = clip_to_range(estimates + np.multiply.outer((-z, z), errors))
    return measures_table(
        data.title("performance"),
        MEASURE_LABELS,
        {"estimate": estimates, "lower": lower, "upper": upper},
        [
            DisplayColumn(
                interval_heading("Estimate", level), "estimate", Format.NUMBER, ("lower", "upper")
            )
        ],
        data.notes + notes,
    )


def clip_to_range(figures: Floats) -> Floats:
    return np.asarray(np.minimum(np.maximum(figures, _LEAST), _MOST))


def measures_table(
    title: str,
    labels: Mapping[str, str],
    columns: Mapping[str, Array],
    shown: Sequence[DisplayColumn],
    notes: Sequence[str],
) -> TableData:
    """`labels` are what people read for each name in the column `measure`."""
    return TableData(
        title,
        {"measure": np.array(list(labels), object), **columns},
        (DisplayColumn("Measure", "measure", overrides=dict(enumerate(labels.values()))), *shown),
        tuple(notes),
    )


def approximation_notes(ranking: RankedOutcomes) -> tuple[str, ...]:
    note = (
        "Among so many rows, close predictions count as ties. That moves the AUC by at most "
        f"{ranking.auc_error_bound:.1e}."
    )
    return (note,) if ranking.auc_error_bound else ()


def _calibration(scores: PredictedOutcomes, slope: bool) -> CalibrationEstimate:
    if peak := scores.quick_calibration_fit(slope=slope):
        return CalibrationEstimate(
            float(peak.coefficients[0, -1]), np.sqrt(peak.inverse_information[0, -1, -1])
        )
    name = "slope" if slope else "intercept"
    try:
        model = scores.calibration_fit() if slope else scores.intercept_fit()
    except OddsmithError:
        note = f"Some predictions are so extreme that the calibration {name} cannot be fitted."
        return CalibrationEstimate(np.nan, notes=(note,))
    firth = f"The predictions separate the outcomes, so the calibration {name} is Firth's estimate."
    notes = () if model.method == "ml" else (firth,)
    return CalibrationEstimate(float(model.coefficients[-1]), model.std_errors[-1], notes)


def _loss_variances(scores: PredictedOutcomes) -> Floats:
    (means, squares), weight = scores.mean_losses, scores.totals.weight
    if scores.independent:  # The sandwich is then the plain variance, which needs no more passes.
        return np.asarray(np.maximum(squares - means * means, 0) / weight)
    return scores.variances(partial(_loss_influence, means, weight), 2)


def _loss_influence(means: Floats, weight: float, rows: Rows) -> Floats:
    return (losses(rows.values[0], rows.response > 0) - means[:, np.newaxis]) / weight


def _auc_variance(scores: PredictedOutcomes, ranking: RankedOutcomes, auc: float) -> float:
    """DeLong's, or with weights or clusters the sandwich of the same terms (Obuchowski 1997)."""
    totals = scores.totals
    counts = (totals.events, totals.n - totals.events)
    if min(counts) < 2:
        return np.nan
    terms = [places - auc for places in ranking.placements()]
    if scores.independent:
        sums = zip((ranking.yes, ranking.no), terms, counts, strict=True)
        return sum(float(amounts @ np.square(each)) / (n * (n - 1)) for amounts, each, n in sums)
    for each, weight, n in zip(terms, (totals.yes, totals.no), counts, strict=True):
        # The sandwich has its own small-sample factor only for clusters.
        each *= (1 if scores.options.cluster else np.sqrt(n / (n - 1))) / weight
    return float(scores.variances(partial(_auc_influence, ranking.lower_edges, terms), 1)[0])


def _auc_influence(lowest: Floats, terms: list[Floats], rows: Rows) -> Floats:
    groups = rank_groups(lowest, rows.values[0])
    return np.where(rows.response > 0, terms[0][groups], terms[1][groups])[np.newaxis]
