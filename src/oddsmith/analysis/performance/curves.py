"""Performance across the range of predictions: ROC, calibration and decisions at a threshold."""

from functools import partial

import numpy as np

from oddsmith.analysis.performance.calibration import calibration_knots, wilson_interval
from oddsmith.analysis.performance.discrimination import (
    TIE_TOLERANCE,
    RankedOutcomes,
    auc_and_ks,
    rank_outcomes,
)
from oddsmith.analysis.performance.evaluation_data import EvaluationData
from oddsmith.analysis.performance.metrics import (
    aggregate_predictions,
    approximation_notes,
    measures_table,
)
from oddsmith.analysis.performance.predicted_outcomes import PredictedOutcomes
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.inference.wald import wald_intervals

_MAX_ROC_POINTS = 10_000
_CURVE_GRID = np.linspace(0, 1, 100)

# Each proportion's label, and which of TN, FP, FN and TP are its numerator and its denominator.
_PROPORTIONS = {
    "sensitivity": ("Sensitivity", (0, 0, 0, 1), (0, 0, 1, 1)),
    "specificity": ("Specificity", (1, 0, 0, 0), (1, 1, 0, 0)),
    "ppv": ("Positive predictive value", (0, 0, 0, 1), (0, 1, 0, 1)),
    "npv": ("Negative predictive value", (1, 0, 0, 0), (1, 0, 1, 0)),
    "accuracy": ("Accuracy", (1, 0, 0, 1), (1, 1, 1, 1)),
}


def roc_table(data: EvaluationData) -> TableData:
    ranking = _ranking(data, "An ROC curve")
    yes, no = (np.cumsum(np.append(0, each[::-1])) for each in (ranking.yes, ranking.no))
    sensitivity, false_positive_rate = yes / yes[-1], no / no[-1]
    notes = [f"AUC {auc_and_ks(ranking.yes, ranking.no)[0]:.3f}.", *approximation_notes(ranking)]
    at: Array = np.arange(len(yes))
    if len(at) > _MAX_ROC_POINTS:
        steps = np.searchsorted(
            sensitivity + false_positive_rate, np.linspace(0, 2, _MAX_ROC_POINTS // 2)
        )
        chosen = np.zeros(len(at), bool)
        chosen[steps] = chosen[np.maximum(steps - 1, 0)] = True
        at = np.flatnonzero(chosen)
        notes.append(f"These are {len(at):,} of the curve's points, evenly spread along it.")
    # Just below each prediction, so that rounding cannot leave it under its own threshold.
    threshold = np.append(np.inf, sigmoid(ranking.lower_edges[-at[1:]] - TIE_TOLERANCE / 10))
    return TableData(
        data.title("ROC curve"),
        {
            "threshold": threshold,
            "sensitivity": sensitivity[at],
            "specificity": 1 - false_positive_rate[at],
        },
        (
            DisplayColumn("Threshold", "threshold", Format.NUMBER),
            DisplayColumn("Sensitivity", "sensitivity", Format.PERCENT),
            DisplayColumn("Specificity", "specificity", Format.PERCENT),
        ),
        (*data.notes, *notes),
    )


def calibration_table(data: EvaluationData, level: float) -> TableData:
    """A restricted cubic spline in the predicted log odds, with more knots for more events."""
    ranking = _ranking(data, "Calibration")
    knots = calibration_knots(data.predictions, ranking)
    low, high = ranking.quantiles(np.array([0.001, 0.999])).tolist()
    least, most = sigmoid(np.array([low, high])).tolist()
    predicted = np.unique(least + (most - least) * _CURVE_GRID)
    with np.errstate(divide="ignore"):
        log_odds = (np.log(predicted) - np.log1p(-predicted)).clip(low, high)
    predictions = aggregate_predictions(data.predictions, ranking)
    coefficients, covariance, separated = predictions.calibration_fit(knots)
    design = predictions.calibration_design(knots, log_odds)
    fitted = design @ np.nan_to_num(coefficients)
    kept = ~np.isnan(coefficients)  # A constant prediction leaves the slope aliased.
    variances = np.vecdot(design[:, kept] @ covariance.matrix[kept][:, kept], design[:, kept])
    if covariance.root is not None and np.isfinite(variances).all():
        variances = np.square(design @ covariance.root.T).sum(axis=1)
    wald = wald_intervals(fitted, np.sqrt(np.maximum(variances, 0)), covariance.df, level)
    observed, lower, upper = sigmoid(np.array([fitted, wald.lower, wald.upper]))
    firth = ", by Firth's method since they separate the outcomes" if separated else ""
    shape = f"a spline with {len(knots)} knots" if knots else "a line"
    return TableData(
        data.title("calibration curve"),
        {"predicted": predicted, "observed": observed, "lower": lower, "upper": upper},
        (
            DisplayColumn("Predicted", "predicted", Format.PERCENT),
            DisplayColumn(
                interval_heading("Observed", level), "observed", Format.PERCENT, ("lower", "upper")
            ),
        ),
        (*data.notes, f"The outcome is fitted to {shape} in the predicted log odds{firth}."),
    )


def decision_table(data: EvaluationData, thresholds: Floats | None = None) -> TableData:
    """Net benefit: true positives, less false ones at the threshold's odds (Vickers 2006)."""
    thresholds = np.arange(1, 100) / 100 if thresholds is None else thresholds
    totals, odds = data.predictions.totals, thresholds / (1 - thresholds)
    _, false_positives, _, true_positives = _confusion_counts(data.predictions, thresholds)
    return TableData(
        data.title("decision curve"),
        {
            "threshold": thresholds,
            "net_benefit": (true_positives - false_positives * odds) / totals.weight,
            "treat_all": (totals.yes - totals.no * odds) / totals.weight,
            "treat_none": np.zeros(len(odds)),
        },
        (
            DisplayColumn("Threshold", "threshold", Format.PERCENT),
            DisplayColumn("Model", "net_benefit", Format.NUMBER, group="Net benefit"),
            DisplayColumn("Treat all", "treat_all", Format.NUMBER, group="Net benefit"),
            DisplayColumn("Treat none", "treat_none", Format.NUMBER, group="Net benefit"),
        ),
        data.notes,
    )


def threshold_table(data: EvaluationData, threshold: float, level: float) -> TableData:
    """Wilson's intervals; with weights or clusters, at the effective number of observations."""
    predictions, df = data.predictions, np.inf
    cells = _confusion_counts(predictions, np.array([threshold]))[:, 0]
    labels, numerators, denominators = zip(*_PROPORTIONS.values(), strict=True)
    sizes = np.array(denominators) @ cells
    sizes[sizes == 0] = np.nan
    shares, n = np.array(numerators) @ cells / sizes, sizes
    if not predictions.independent:
        influence = (np.array(numerators) - shares[:, np.newaxis] * denominators) / sizes[
            :, np.newaxis
        ]
        by_cell = partial(_by_cell, threshold, np.nan_to_num(influence))
        covariance = predictions.covariance(by_cell, len(sizes))
        variances, df = covariance.matrix.diagonal(), covariance.df
        # A proportion of 0 or 1 has no variance, so its n is the number of observations.
        n = np.array(denominators) @ predictions.rows.fold(
            partial(_observations_by_cell, threshold)
        )
        np.divide(shares * (1 - shares), variances, out=n, where=variances > 1e-30)
        n[n == 0] = np.nan
    lower, upper = wilson_interval(shares, n, level, df)
    heading = interval_heading("Estimate", level)
    return measures_table(
        data.title(f"performance at a threshold of {threshold:.6g}"),
        dict(zip(_PROPORTIONS, labels, strict=True)),
        {"estimate": shares, "lower": lower, "upper": upper},
        [DisplayColumn(heading, "estimate", Format.PERCENT, ("lower", "upper"))],
        data.notes,
    )


def _ranking(data: EvaluationData, subject: str) -> RankedOutcomes:
    if not data.predictions.totals.both_outcomes:
        raise OddsmithError(
            f"{subject} needs rows with the event and rows without, but these data have "
            f"{data.notes[0]} Check the outcome and any filter on the data."
        )
    return rank_outcomes(data.predictions)


def _confusion_counts(predictions: PredictedOutcomes, thresholds: Floats) -> Floats:
    """TN, FP, FN and TP at each of some rising thresholds, (4, thresholds)."""
    sums = predictions.rows.fold(partial(_counts_between, thresholds))
    below, above = np.cumsum(sums, axis=1)[:, :-1], np.cumsum(sums[:, ::-1], axis=1)[:, -2::-1]
    return np.array([below[1], above[1], below[0], above[0]])


def _counts_between(thresholds: Floats, rows: Rows) -> Floats:
    """The weighted events and non-events between each threshold and the one before."""
    p = sigmoid(rows.values[0])
    if rows.single and len(thresholds) > 1:
        # Sorting is several times faster than a search for each row.
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        ordered = np.sort(p.compress(rows.response)), np.sort(p)
        yes, n = (each.searchsorted(edges) for each in ordered)
        below = np.array([yes, n - yes], np.float64)
        return below[:, 1:] - below[:, :-1]
    passed = np.searchsorted(thresholds, p, side="right")
    sums = [np.bincount(passed, each, len(thresholds) + 1) for each in rows.weighted_outcomes()]
    return np.array(sums, np.float64)


def _cell_numbers(threshold: float, rows: Rows) -> Array:
    return np.asarray(2 * (rows.response > 0) + (sigmoid(rows.values[0]) >= threshold))


def _by_cell(threshold: float, values: Floats, rows: Rows) -> Floats:
    return values[:, _cell_numbers(threshold, rows)]


def _observations_by_cell(threshold: float, rows: Rows) -> Floats:
    return np.bincount(_cell_numbers(threshold, rows), rows.totals, 4).astype(np.float64)
