"""Contrasts along a continuous variable: its units, changes in its value, and joint tests."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import floor, isfinite
from numbers import Real

import numpy as np

from oddsmith.analysis.linear_hypotheses import drop_columns_hypothesis, wald_test
from oddsmith.analysis.term_groups import fitted_curves
from oddsmith.core.batch import Array, Batch, Column, Floats, Kind, number_label
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Design, Role
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.design.variables import ContinuousEffect
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import Name
from oddsmith.model.model import FittedModel

ValueChange = tuple[float, float]  # From one value to another.

_GRID_POINTS = 101


def value_changes(design: Design, curve: ContinuousEffect, size: float | None) -> list[ValueChange]:
    """The 10th percentile to the median to the 90th; or a change of `size` at each quartile."""
    if not (percentiles := design.factors[curve.factors[0]].percentiles):
        return []
    low, *quartiles, high = percentiles
    if size is None:
        return [(a, b) for a, b in ((low, quartiles[1]), (quartiles[1], high)) if a < b]
    width = abs(size)
    # Round starts read best, as in 50 to 60, but an SD has no round multiples.
    is_round = float(f"{width:.3g}") == width
    starts = (max(floor(x / width + 1e-9) * width, low) if is_round else x for x in quartiles)
    return [(x, x + width) if size > 0 else (x + width, x) for x in dict.fromkeys(starts)]


def design_rows(design: Design, curve: ContinuousEffect, x: Floats) -> Floats:
    """The design matrix at each value, with every other factor at its reference or at 0."""
    values: list[Array] = [np.full(len(x), factor.reference) for factor in design.factors]
    undefined = np.zeros(len(x), bool)
    if isinstance(curve.node, Name):
        column = Column(design.plan.kinds[curve.name], x)
        evaluator = Evaluator(Batch({curve.name: column}, len(x)))
        for at in curve.factors:
            evaluated = evaluator.value(design.factors[at].node)
            values[at] = evaluated.values
            if evaluated.kind is Kind.TEXT:
                values[at] = (
                    design.factors[at].level_indices(evaluated.labels).take(evaluated.values)
                )
                undefined |= values[at] < 0
            if evaluated.missing_mask is not None:
                undefined |= evaluated.missing_mask
    else:
        values[curve.factors[0]] = x
    values = [np.where(undefined, 0, each) for each in values]
    matrix = DesignMatrixBuilder(design).matrix(values, len(x)).to_dense()
    return np.where(undefined[:, np.newaxis], np.nan, matrix)


def contrast(model: FittedModel, curve: ContinuousEffect, change: ValueChange) -> Floats:
    """The difference between the design rows at the two values; NaN if it is not estimable."""
    start, end = design_rows(model.design, curve, np.array(change, np.float64))
    overlap = model.aliases.null_vectors @ (end - start)
    return np.where((np.abs(overlap) <= 2 * model.aliases.tolerances).all(), end - start, np.nan)


def curve_shape(model: FittedModel, curve: ContinuousEffect) -> tuple[Floats, Floats]:
    """Values from the 10th percentile to the 90th, and the log odds there, up to a constant."""
    percentiles = model.design.factors[curve.factors[0]].percentiles
    x = np.linspace(percentiles[0], percentiles[-1], _GRID_POINTS)
    rows = model.family.embed(design_rows(model.design, curve, x))
    log_odds = rows @ model.prediction_coefficients
    return x[~np.isnan(log_odds)], log_odds[~np.isnan(log_odds)]


def chosen_units(
    model: FittedModel,
    per: Mapping[str, float | str] | str | None,
    deviations: Callable[[], Floats],
) -> dict[int, tuple[float, str]]:
    """By factor, for each variable in `per`: the unit of its odds ratio, and a label for it."""
    design = model.design
    continuous = {
        each.name: at for at, each in enumerate(design.factors) if each.role is Role.NUMBER
    }
    curve_of: dict[str, str] = {}  # For each term of a curve, the column to name in its place.
    for curve in fitted_curves(model):
        curve_of |= {design.factors[at].name: curve.name for at in curve.factors}
        continuous = {name: at for name, at in continuous.items() if at not in curve.factors}
        continuous[curve.name] = curve.factors[0]
    if per == "sd":
        per = dict.fromkeys(continuous, "sd")
    if not isinstance(per, Mapping | None):
        raise OddsmithError("per= takes 'sd', or a dict such as {'age': 10, 'weight': 'sd'}.")
    units, computed = {}, None
    for name, size in (per or {}).items():
        if name in curve_of and name not in continuous:
            raise OddsmithError(
                f"per= names {name!r}, which is part of the curve of {curve_of[name]!r}. "
                f"Give the rise in {curve_of[name]!r} itself."
            )
        if name not in continuous:
            raise OddsmithError(
                f"per= names {name!r}, which is no number of this model. "
                f"{did_you_mean(str(name), continuous, 'numeric term')}"
            )
        if isinstance(size, str) and size.lower() == "sd":
            if not (sd := design.factors[continuous[name]].sd):
                computed = deviations() if computed is None else computed
                sd = float(computed[continuous[name]])
            units[continuous[name]] = sd, f"per SD ({sd:.3g})"
        elif isinstance(size, Real) and isfinite(size) and size:
            units[continuous[name]] = float(size), f"per {number_label(float(size))}"
        else:
            raise OddsmithError(
                f"per=: give {name!r} a number other than 0, or 'sd'; not {size!r}."
            )
    return units


def standard_deviations(prepared: PreparedData) -> Floats:
    """Of each continuous factor, over the rows used, with the divisor n - 1."""
    return np.sqrt(
        prepared.rows.fold(partial(_sums_of_squares, prepared.design)) / (prepared.row_counts.n - 1)
    )


def _sums_of_squares(design: Design, rows: Rows) -> Floats:
    weights = rows.case_weights(design.weight_scale)
    pairs = zip(design.factors, rows.values, strict=True)
    return np.array(
        [
            0 if each.discrete else weights @ np.subtract(x, each.mean, dtype=np.float64) ** 2
            for each, x in pairs
        ]
    )


def joint_wald_p(model: FittedModel, columns: Sequence[int]) -> float:
    """The Wald test that the model needs none of these columns; NaN without standard errors."""
    hypothesis = drop_columns_hypothesis(model, columns)
    return wald_test(model.coefficients, model.covariance, hypothesis).p
