"""Logistic recalibration: a model's intercepts, and one slope, refitted to new rows.

The old linear predictors become the columns of a small model of the same family. Its intercepts
are free, and each equation has the one slope on its own old predictor.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.analysis.performance.evaluation_data import EvaluationData
from oddsmith.analysis.performance.predicted_outcomes import PredictedOutcomes, level_counts
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.families.categorical import CategoricalFamily
from oddsmith.families.layout import ParameterRole
from oddsmith.inference.covariance import Covariance
from oddsmith.model.model import NO_DATA, FittedModel
from oddsmith.model.origin import Recalibrated
from oddsmith.optimize.likelihood_sums import LikelihoodSums, iterate_from_sums
from oddsmith.optimize.newton import Iterate, newton, step_tolerance

_TOLERANCE = 1e-6  # Of the Newton decrement.
_MAX_STD_ERROR = 1e3  # Beyond this an estimate was on its way to infinity.
_SEPARATED = (
    "The predictions are all alike, or separate the outcomes, in these data, so no slope can be "
    "estimated. Use more rows, or slope=False."
)


def check_recalibrable(model: FittedModel, slope: object) -> None:
    if slope not in (True, False):
        raise OddsmithError(f"slope is True, to refit it, or False; not {slope!r}.")
    if not model.design.intercept:
        raise OddsmithError("This model has no intercept to refit. Fit it again without '- 1'.")
    if slope and model.design.plan.special.offset is not None:
        raise OddsmithError("An offset's coefficient is fixed at 1. Use slope=False.")


def recalibrated(model: FittedModel, data: EvaluationData, slope: bool) -> FittedModel:
    """Its coefficients have no standard errors, since they come from two samples."""
    predictions, totals = data.predictions, data.predictions.totals
    counts = level_counts(predictions.rows) if data.many_levels else {}
    if not (all(counts.values()) if counts else totals.both_outcomes):
        raise OddsmithError(f"Recalibration needs rows with each outcome, but {data.notes[0]}")
    is_slope = np.array([each.role is ParameterRole.SLOPE for each in model.layout.parameters])
    if counts:
        old = model.coefficients[~is_slope]
        intercepts, factor, loglik = _refit_levels(model, old, predictions, slope)
    else:
        fit = predictions.calibration_fit() if slope else predictions.intercept_fit()
        shift, factor = fit.coefficients[0], fit.coefficients[1] if slope else 1.0
        if fit.firth or np.isnan(factor):
            raise OddsmithError(_SEPARATED)
        intercepts = shift + factor * model.coefficients[~is_slope]
        updated = replace(predictions, rows=predictions.rows.map(partial(_updated, shift, factor)))
        loglik = -float(updated.mean_losses[0, 1]) * totals.n
    coefficients = model.coefficients * factor
    coefficients[~is_slope] = intercepts
    change = f"the coefficients were multiplied by {factor:.4g}" if slope else "the rest were kept"
    refitted = "intercepts were" if len(intercepts) > 1 else "intercept was"
    if model.family.name == "ordinal":
        refitted = "thresholds were"
    note = f"In {pluralize(totals.n, 'observation')} the {refitted} refitted, and {change}."
    reversal = "The slope is negative: in these data the model's predictions run the wrong way."
    factors = tuple(
        replace(x, n=(), events=(), stratum_n=(), stratum_events=()) for x in model.design.factors
    )
    return FittedModel(
        replace(model.design, factors=factors) if not counts else model.design,
        coefficients,
        model.aliases,
        Covariance.none(len(coefficients)),
        NO_DATA,
        Recalibrated(float(factor), totals.n, totals.events, loglik),
        spec=replace(model.spec, recalibrations=(*model.spec.recalibrations, bool(slope))),
        warnings=(*data.warnings, *[reversal] * bool(factor < 0)),
        notes=(*model.notes * isinstance(model.origin, Recalibrated), note),
        seen_levels=model.seen_levels,
    )


def _updated(shift: float, factor: float, rows: Rows) -> Rows:
    return replace(rows, values=(shift + factor * rows.values[0],))


def _refit_levels(
    model: FittedModel, old: Floats, predictions: PredictedOutcomes, slope: bool
) -> tuple[Floats, float, float]:
    """The new intercepts or thresholds, the slope and the log-likelihood."""
    family, size = model.family, len(old)
    assert isinstance(family, CategoricalFamily)
    if family.name == "ordinal":  # The thresholds, then the slope.
        basis = np.eye(size + 1)
    else:  # Each equation has an intercept, then a coefficient of every old predictor.
        basis = np.zeros((size + 1, size, size + 1))
        basis[range(size), range(size), 0] = basis[size, range(size), range(1, size + 1)] = 1
        basis = basis.reshape(size + 1, -1)
    fixed, basis = (0, basis) if slope else (basis[-1], basis[:-1])
    scale = predictions.totals.n / predictions.totals.weight
    blocks = predictions.rows.map(partial(_block, family, old, scale))

    def objective(free: Floats, *_: object) -> Iterate:
        loglik, gradient, information, loss = family.total(blocks, free @ basis + fixed)
        assert information is not None
        return iterate_from_sums(
            LikelihoodSums(loglik, gradient @ basis.T, basis @ information @ basis.T, loss)
        )

    start = np.append(old, [1.0] * slope)[np.newaxis]
    optimum = newton(objective, start, step_tolerance(_TOLERANCE))
    variances = optimum.inverse_information[0].diagonal()
    if not (optimum.converged[0] and (variances < _MAX_STD_ERROR**2).all()):
        raise OddsmithError(_SEPARATED)
    found = optimum.coefficients[0]
    return found[:size], found[size] if slope else 1.0, float(objective(found[None]).value[0])


def _block(family: CategoricalFamily, old: Floats, scale: float, rows: Rows) -> Any:
    """The old linear predictors without their intercepts, from each level's log odds."""
    if family.name == "ordinal":
        predictors = rows.values[-1] + old[-1]
    else:
        logs = -np.logaddexp(0, -np.array(rows.values))
        predictors = np.delete(logs - logs[family.reference], family.reference, 0) - old[:, None]
    return family.block(DesignMatrix(np.vstack([np.ones(len(rows)), predictors])), rows, scale)
