"""Functions of the coefficients, with delta-method intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import interval_heading
from oddsmith.inference.distributions import critical_value, two_sided_p
from oddsmith.model.model import FittedModel

_MOSTLY = 0.25  # Of a variance.


class IntervalScale(Enum):
    RISK = auto()  # Between 0 and 1, and not tested.
    DIFFERENCE = auto()  # Tested against 0.
    LOG = auto()  # The logarithm of a ratio, which is what is shown.


@dataclass(frozen=True)
class DeltaEstimate:
    value: float
    gradient: Floats
    scale: IntervalScale = IntervalScale.DIFFERENCE

    def __sub__(self, other: "DeltaEstimate") -> "DeltaEstimate":
        scale = IntervalScale.LOG if self.scale is IntervalScale.LOG else IntervalScale.DIFFERENCE
        return DeltaEstimate(self.value - other.value, self.gradient - other.gradient, scale)

    def log(self) -> "DeltaEstimate":
        return DeltaEstimate(np.log(self.value), self.gradient / self.value, IntervalScale.LOG)

    def exp(self) -> "DeltaEstimate":
        return DeltaEstimate(np.exp(self.value), self.gradient * np.exp(self.value))

    def divided_by(self, other: "DeltaEstimate") -> "DeltaEstimate":
        share = self.value / other.value
        return DeltaEstimate(share, (self.gradient - share * other.gradient) / other.value)


def measure_columns(
    model: FittedModel, measures: Sequence[DeltaEstimate], level: float
) -> dict[str, Array]:
    """`estimate, se, lower, upper, p`. A ratio's `se` is that of its logarithm."""
    values = np.array([each.value for each in measures])
    gradients = np.array([each.gradient for each in measures])
    errors = np.sqrt(model.variances(gradients))
    if model.statistics.separation:
        # The likelihood is far from quadratic in a separated term, and the delta method fails.
        separated = np.isin(model.design.names, model.statistics.separation)
        errors[model.variances(gradients * separated) > _MOSTLY * errors**2] = np.nan
    risks, logs = (
        np.array([each.scale is scale for each in measures])
        for scale in (IntervalScale.RISK, IntervalScale.LOG)
    )
    with np.errstate(all="ignore"):
        ends = values + critical_value(level) * np.outer([0, -1, 1], errors)
        ends[0] = values
        ends = np.where(logs, np.exp(ends), np.where(risks, np.clip(ends, 0, 1), ends))
        p = np.where(risks, np.nan, two_sided_p(values / errors))
    return {"estimate": ends[0], "se": errors, "lower": ends[1], "upper": ends[2], "p": p}


def delta_notes(model: FittedModel, estimates: Floats) -> list[str]:
    notes = [] if not model.covariance.known else ["Intervals are by the delta method."]
    if model.statistics.separation and model.covariance.known:
        notes.append(
            "What rests on a separated term has no interval or p-value: see odds_ratios()."
        )
    if np.isnan(estimates).any():
        notes.append("Where there is no estimate, aliasing leaves it undetermined.")
    return notes


def measure_heading(model: FittedModel, measure: str, level: float) -> str:
    return measure if not model.covariance.known else interval_heading(measure, level)
