"""Functions of the parameters, with delta-method standard errors and Wald intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import interval_heading
from oddsmith.inference.covariance import Covariance
from oddsmith.inference.wald import wald_intervals
from oddsmith.model.between_groups import with_between_df
from oddsmith.model.model import FittedModel

# A measure gets no interval if separated terms give more than this share of its variance.
_MAX_SEPARATED_SHARE = 0.25


class IntervalScale(Enum):
    RISK = auto()  # Between 0 and 1, and not tested.
    DIFFERENCE = auto()  # Tested against 0.
    LOG = auto()  # The logarithm of a ratio, which is what is shown.


@dataclass(frozen=True)
class DeltaEstimate:
    """The value of a function of the parameters, and its gradient in them."""

    value: float
    gradient: Floats
    scale: IntervalScale = IntervalScale.DIFFERENCE

    def __sub__(self, other: "DeltaEstimate") -> "DeltaEstimate":
        scale = IntervalScale.LOG if self.scale is IntervalScale.LOG else IntervalScale.DIFFERENCE
        return DeltaEstimate(self.value - other.value, self.gradient - other.gradient, scale)

    def exp(self) -> "DeltaEstimate":
        return DeltaEstimate(np.exp(self.value), self.gradient * np.exp(self.value))

    def divided_by(self, other: "DeltaEstimate") -> "DeltaEstimate":
        ratio = self.value / other.value
        return DeltaEstimate(ratio, (self.gradient - ratio * other.gradient) / other.value)


def linear_estimate(model: FittedModel, design_row: Floats) -> DeltaEstimate:
    """The linear predictor of a row of the design matrix, or of a difference of rows."""
    (contrast,) = model.family.embed(design_row[np.newaxis])
    return DeltaEstimate(
        float(contrast @ model.prediction_coefficients), contrast, IntervalScale.LOG
    )


class DeltaIntervals(NamedTuple):
    """Wald inference on each measure's own scale, so that a ratio's is for its logarithm."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    p: Floats


def delta_intervals(
    model: FittedModel, measures: Sequence[DeltaEstimate], level: float
) -> DeltaIntervals:
    """The variance is g'Vg. Intervals and p-values use the covariance's degrees of freedom."""
    values = np.array([each.value for each in measures])
    gradients = np.array([each.gradient for each in measures])
    variances = model.variances(gradients)
    if model.statistics.separation:
        # The likelihood is far from quadratic in a separated term, and the delta method fails.
        separated = np.isin(model.layout.names, model.statistics.separation)
        unreliable = model.variances(gradients * separated) > _MAX_SEPARATED_SHARE * variances
        variances[unreliable] = np.nan
    std_errors = np.sqrt(variances)
    wald = wald_intervals(values, std_errors, model.covariance.df_of(gradients), level)
    wald = with_between_df(model, wald, values, gradients)
    return DeltaIntervals(values, std_errors, wald.lower, wald.upper, wald.p)


def measure_columns(
    model: FittedModel, measures: Sequence[DeltaEstimate], level: float
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The columns `estimate, se, lower, upper, p`, and the logarithms of the ratios in them.

    A ratio's `se` is that of its logarithm.
    """
    columns, logs = delta_intervals(model, measures, level)._asdict(), {}
    is_risk = np.array([each.scale is IntervalScale.RISK for each in measures])
    is_ratio = np.array([each.scale is IntervalScale.LOG for each in measures])
    for name in ("estimate", "lower", "upper"):
        values = np.where(is_risk, np.clip(columns[name], 0, 1), columns[name])
        logs[name] = np.where(is_ratio, values, np.nan)
        with np.errstate(over="ignore"):
            columns[name] = np.where(is_ratio, np.exp(values), values)
    columns["p"] = np.where(is_risk, np.nan, columns["p"])
    return columns, logs


def covariance_phrase(covariance: Covariance) -> str:
    """`, with robust (HC0) standard errors`: how Wald inference differs from the usual, if so."""
    parts = [covariance.label] if covariance.sandwich else []
    if covariance.pooling:
        parts.append("Barnard-Rubin degrees of freedom")
    elif np.isfinite(covariance.df):
        up_to = "up to " * (covariance.parameter_df is not None)
        parts.append(f"{up_to}{covariance.df:.4g} degrees of freedom")
    return f", with {' and '.join(parts)}" if parts else ""


def delta_notes(model: FittedModel, estimates: Floats) -> list[str]:
    notes = []
    if model.random_effects is not None:
        notes.append(
            "Risks are averaged over the distribution of the random intercept. Any odds ratio is "
            "conditional on the group."
        )
    if model.covariance.known:
        notes.append(f"Intervals are by the delta method{covariance_phrase(model.covariance)}.")
    if model.statistics.separation and model.covariance.known:
        notes.append(
            "What rests on a separated term has no interval or p-value: see odds_ratios()."
        )
    if np.isnan(estimates).any():
        notes.append("Where there is no estimate, aliasing leaves it undetermined.")
    return notes


def measure_heading(model: FittedModel, measure: str, level: float) -> str:
    return measure if not model.covariance.known else interval_heading(measure, level)
