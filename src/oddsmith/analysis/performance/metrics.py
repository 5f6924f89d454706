"""The measures of discrimination and calibration, with their confidence intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.analysis.performance.calibration import (
    integrated_calibration_index,
    observed_over_expected,
)
from oddsmith.analysis.performance.discrimination import (
    RankedOutcomes,
    auc_and_ks,
    rank_groups,
    rank_outcomes,
)
from oddsmith.analysis.performance.evaluation_data import EvaluationData
from oddsmith.analysis.performance.predicted_outcomes import (
    CalibrationFit,
    PredictedOutcomes,
    losses,
    prediction_rows,
)
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import SingleChunk
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.model_frame import Rows
from oddsmith.inference.wald import wald_intervals
from oddsmith.model.model import FittedModel

# Each measure's label and range.
MEASURES = {
    "auc": ("AUC", 0.0, 1.0),
    "gini": ("Gini", -1.0, 1.0),
    "ks": ("KS", 0.0, 1.0),
    "brier": ("Brier score", 0.0, 1.0),
    "log_loss": ("Log loss", 0.0, np.inf),
    "calibration_intercept": ("Calibration intercept", -np.inf, np.inf),
    "calibration_slope": ("Calibration slope", -np.inf, np.inf),
}
# `performance` adds these. Validation does not correct them.
FURTHER_LABELS = {"observed_expected": "Observed/expected", "ici": "Calibration index (ICI)"}
_ZERO_INTERCEPT = 1e-8  # A fit's own calibration intercept is 0, and should not print as 3e-16.
MEASURE_LABELS = {name: label for name, (label, _, _) in MEASURES.items()}
_MINIMA, _MAXIMA = np.array([ends for _, *ends in MEASURES.values()]).T


Influence = Callable[[Rows], Floats]  # Of each row on some measures, (measures, n).


class Estimated(NamedTuple):
    """All of a family's measures, with their standard errors."""

    estimates: Floats
    std_errors: Floats
    df: float
    notes: tuple[str, ...] = ()


class MeasureEstimate(NamedTuple):
    estimate: float = np.nan
    std_error: float = np.nan
    notes: tuple[str, ...] = ()


def measure_array(
    losses: Floats, auc: ArrayLike, ks: ArrayLike, intercept: ArrayLike, slope: ArrayLike
) -> Floats:
    """In the order of `MEASURES`, on the last axis. `losses` are the Brier score and log loss."""
    gini = 2 * np.asarray(auc) - 1
    return np.stack(np.broadcast_arrays(auc, gini, ks, *losses, intercept, slope), axis=-1)


class Performance(NamedTuple):
    estimates: Floats  # In the order of `MEASURES`.
    intercept: MeasureEstimate = MeasureEstimate()
    slope: MeasureEstimate = MeasureEstimate()
    ranking: RankedOutcomes | None = None  # None if there is only one outcome.


def measure_performance(predictions: PredictedOutcomes, *, calibrated: bool = False) -> Performance:
    """Predictions that are known to be perfectly `calibrated` need no calibration fit."""
    mean_losses = predictions.mean_losses[0]
    if not predictions.totals.both_outcomes:
        return Performance(measure_array(mean_losses, np.nan, np.nan, np.nan, np.nan))
    ranking = rank_outcomes(predictions)
    intercept, slope = MeasureEstimate(0.0), MeasureEstimate(1.0)
    if not calibrated or len(ranking.lower_edges) == 1:
        counts = aggregate_predictions(predictions, ranking)
        intercept, slope = calibration_intercept(counts), calibration_slope(counts, ranking)
    auc, ks = auc_and_ks(ranking.yes, ranking.no)
    estimates = measure_array(mean_losses, auc, ks, intercept.estimate, slope.estimate)
    return Performance(estimates, intercept, slope, ranking)


class Measures:
    """What validation and comparison need of a family's measures. The first is an AUC."""

    @property
    def labels(self) -> list[str]:
        return list(MEASURE_LABELS.values())

    def estimates(self, predictions: PredictedOutcomes, *, calibrated: bool = False) -> Floats:
        return measure_performance(predictions, calibrated=calibrated).estimates

    @property
    def names(self) -> list[str]:
        return list(MEASURES)

    @property
    def overall(self) -> dict[str, str]:
        """The labels of the measures that `influence` gives, by name."""
        return {name: MEASURE_LABELS[name] for name in ("auc", "gini", "brier", "log_loss")}

    def influence(self, predictions: PredictedOutcomes) -> tuple[Floats, Influence]:
        """The `overall` measures, and each row's influence on them."""
        means, totals = predictions.mean_losses[0], predictions.totals
        auc, edges, terms = np.nan, np.zeros(1), [np.zeros(1)] * 2
        if min(totals.events, totals.n - totals.events) > 1:
            ranking = rank_outcomes(predictions)
            auc, edges = float(auc_and_ks(ranking.yes, ranking.no)[0]), ranking.lower_edges
            terms = _auc_terms(predictions, ranking, auc)
        influence = partial(_overall_influence, edges, terms, means, totals.weight)
        return np.array([auc, 2 * auc - 1, *means]), influence

    def performance_table(self, data: EvaluationData, level: float) -> TableData:
        return performance_table(data, level)

    def clip(self, values: Floats) -> Floats:
        return clip_to_range(values)

    def table(
        self,
        title: str,
        columns: Mapping[str, Array],
        shown: Sequence[DisplayColumn],
        notes: Sequence[str],
    ) -> TableData:
        return measures_table(title, MEASURE_LABELS, columns, shown, notes)


def calibration_intercept(predictions: PredictedOutcomes) -> MeasureEstimate:
    """The shift in the log odds that makes the mean prediction equal the event rate."""
    intercept = _last_coefficient(predictions.intercept_fit, "intercept")
    is_zero = abs(intercept.estimate) < _ZERO_INTERCEPT
    return intercept._replace(estimate=0.0) if is_zero else intercept


def calibration_slope(predictions: PredictedOutcomes, ranking: RankedOutcomes) -> MeasureEstimate:
    if len(ranking.lower_edges) == 1:
        note = "Every row has the same prediction, so there is no calibration slope."
        return MeasureEstimate(notes=(note,))
    return _last_coefficient(predictions.calibration_fit, "slope")


def _last_coefficient(fit: Callable[[], CalibrationFit], name: str) -> MeasureEstimate:
    try:
        coefficients, covariance, firth = fit()
    except OddsmithError:
        note = f"Some predictions are so extreme that the calibration {name} cannot be fitted."
        return MeasureEstimate(notes=(note,))
    note = f"The predictions separate the outcomes, so the calibration {name} is Firth's estimate."
    notes = (note,) if firth else ()
    return MeasureEstimate(coefficients[-1], covariance.std_errors[-1], notes)


def is_calibrated_in_sample(model: FittedModel) -> bool:
    """With an intercept and no offset, a maximum-likelihood fit is perfectly calibrated."""
    design, ordinary = model.design, model.method == "ml" and model.random_effects is None
    return ordinary and design.intercept and design.plan.special.offset is None


def aggregate_predictions(
    predictions: PredictedOutcomes, ranking: RankedOutcomes
) -> PredictedOutcomes:
    """The same observations as counts, where there are few distinct predictions."""
    distinct = len(ranking.lower_edges)
    if (
        not predictions.independent
        or predictions.totals.n != predictions.totals.weight
        or not ranking.exact
        or distinct > predictions.totals.n_rows / 4
    ):
        return predictions
    rows = prediction_rows(Rows((), (), ranking.yes, ranking.yes + ranking.no), ranking.lower_edges)
    return replace(
        predictions, rows=SingleChunk(rows), totals=replace(predictions.totals, n_rows=len(rows))
    )


def binary_measures(
    predictions: PredictedOutcomes, measured: Performance, ranked: PredictedOutcomes
) -> Estimated:
    """Adds standard errors. The ranking is of `ranked`, which cross-validation centres first."""
    estimates, intercept, slope, ranking = measured
    (loss_errors, df), notes = _loss_std_errors(predictions), intercept.notes + slope.notes
    auc_error = np.nan
    if ranking is not None:
        auc_error = np.sqrt(auc_variance(ranked, ranking, estimates[0]))
        notes += approximation_notes(ranking)
    errors = [auc_error, 2 * auc_error, np.nan, *loss_errors, intercept.std_error, slope.std_error]
    return Estimated(estimates, np.array(errors), df, notes)


def further_measures(
    predictions: PredictedOutcomes, ranking: RankedOutcomes | None, df: float, level: float
) -> Floats:
    """The estimate, lower and upper limit of each of `FURTHER_LABELS`, (3, 2)."""
    ratio, log_error = observed_over_expected(predictions)
    logs = wald_intervals(np.zeros(1), np.array([log_error]), df, level)
    ici = np.nan if ranking is None else integrated_calibration_index(predictions, ranking)
    ici = 0.0 if ici < _ZERO_INTERCEPT else ici
    limits = ratio * np.exp([0, *logs.lower, *logs.upper])
    return np.column_stack([limits, [ici, np.nan, np.nan]])


def performance_table(data: EvaluationData, level: float) -> TableData:
    predictions = data.predictions
    measured = measure_performance(predictions)
    estimates, errors, df, notes = binary_measures(predictions, measured, predictions)
    wald = wald_intervals(estimates, errors, df, level)
    usual = [estimates, clip_to_range(wald.lower), clip_to_range(wald.upper)]
    figures = np.hstack([usual, further_measures(predictions, measured.ranking, df, level)])
    heading = interval_heading("Estimate", level)
    return measures_table(
        data.title("performance"),
        MEASURE_LABELS | FURTHER_LABELS,
        dict(zip(("estimate", "lower", "upper"), figures, strict=True)),
        [DisplayColumn(heading, "estimate", Format.NUMBER, ("lower", "upper"))],
        (*data.notes, *notes),
    )


def _loss_std_errors(predictions: PredictedOutcomes) -> tuple[Floats, float]:
    """Of the Brier score and the log loss; and the degrees of freedom that these rows give."""
    (means, squares), weight = predictions.mean_losses, predictions.totals.weight
    if predictions.totals.n <= 1:
        return np.full(2, np.nan), np.inf
    if predictions.independent:  # The sandwich is then the plain variance, with no further pass.
        return np.sqrt(np.maximum(squares - means * means, 0) / weight), np.inf
    covariance = predictions.covariance(partial(_loss_influence, means, weight), 2)
    return covariance.std_errors, covariance.df


def clip_to_range(measures: Floats) -> Floats:
    return np.asarray(np.clip(measures, _MINIMA, _MAXIMA))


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


def _loss_influence(means: Floats, weight: float, rows: Rows) -> Floats:
    return (losses(rows.values[0], rows.response > 0) - means[:, np.newaxis]) / weight


def auc_variance(predictions: PredictedOutcomes, ranking: RankedOutcomes, auc: float) -> float:
    """DeLong's variance; with weights or clusters, the sandwich of its terms (Obuchowski 1997)."""
    totals = predictions.totals
    counts = (totals.events, totals.n - totals.events)
    if min(counts) < 2:
        return np.nan
    if predictions.independent:
        terms = (places - auc for places in ranking.placements())
        sums = zip((ranking.yes, ranking.no), terms, counts, strict=True)
        return sum(float(weights @ np.square(each)) / (n * (n - 1)) for weights, each, n in sums)
    influence = partial(_auc_influence, ranking.lower_edges, _auc_terms(predictions, ranking, auc))
    return float(predictions.covariance(influence, 1).matrix[0, 0])


def _auc_terms(predictions: PredictedOutcomes, ranking: RankedOutcomes, auc: float) -> list[Floats]:
    """The influence of an event, and of a non-event, in each group of the ranking."""
    totals, terms = predictions.totals, [places - auc for places in ranking.placements()]
    counts = (totals.events, totals.n - totals.events)
    for each, weight, n in zip(terms, (totals.yes, totals.no), counts, strict=True):
        # The sandwich has its own small-sample factor only for clusters.
        each *= (1 if predictions.special.cluster else np.sqrt(n / (n - 1))) / weight
    return terms


def _overall_influence(
    lower_edges: Floats, terms: list[Floats], means: Floats, weight: float, rows: Rows
) -> Floats:
    auc = _auc_influence(lower_edges, terms, rows)
    return np.vstack([auc, 2 * auc, _loss_influence(means, weight, rows)])


def _auc_influence(lower_edges: Floats, terms: list[Floats], rows: Rows) -> Floats:
    groups = rank_groups(lower_edges, rows.values[0])
    return np.where(rows.response > 0, terms[0][groups], terms[1][groups])[np.newaxis]
