"""Odds ratios for a chosen unit or between two values, and joint tests of several terms."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import floor, isfinite
from numbers import Real

import numpy as np

from oddsmith.analysis.hypothesis_tests import drop_columns_hypothesis, wald_test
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
from oddsmith.inference.distributions import chi2_p
from oddsmith.model.model import FittedModel

# Odds ratios between two values of a curve's variable, and joint tests of several terms.

ValueChange = tuple[float, float]  # From one value to another.

_GRID = 101


def value_changes(design: Design, curve: ContinuousEffect, size: float | None) -> list[ValueChange]:
    """From the 10th percentile to the median to the 90th; or a rise of `size` at each quartile."""
    if not (percentiles := design.factors[curve.factors[0]].percentiles):
        return []
    low, *quartiles, high = percentiles
    if size is None:
        return [(a, b) for a, b in ((low, quartiles[1]), (quartiles[1], high)) if a < b]
    rise = abs(size)
    # Round starts read best, as in 50 to 60, but an SD has no round multiples.
    is_round = float(f"{rise:.3g}") == rise
    starts = (max(floor(x / rise + 1e-9) * rise, low) if is_round else x for x in quartiles)
    return [(x, x + rise) if size > 0 else (x + rise, x) for x in dict.fromkeys(starts)]


def design_rows(design: Design, curve: ContinuousEffect, x: Floats) -> Floats:
    """The design matrix at each value, with every other factor at its reference or at 0."""
    values: list[Array] = [np.full(len(x), factor.reference) for factor in design.factors]
    undefined = np.zeros(len(x), bool)
    if isinstance(curve.node, Name):
        column = Column(design.plan.kinds[curve.name], x)
        evaluator = Evaluator(Batch({curve.name: column}, len(x)))
        for at in curve.factors:
            found = evaluator.value(design.factors[at].node)
            values[at] = found.values
            if found.kind is Kind.TEXT:
                values[at] = design.factors[at].level_indices(found.labels).take(found.values)
                undefined |= values[at] < 0
            if found.missing_mask is not None:
                undefined |= found.missing_mask
    else:
        values[curve.factors[0]] = x
    nothing = np.zeros(len(x))
    values = [np.where(undefined, 0, each) for each in values]
    matrix = DesignMatrixBuilder(design).from_values(values, nothing, nothing).to_dense()
    return np.where(undefined[:, np.newaxis], np.nan, matrix)


def contrast(model: FittedModel, curve: ContinuousEffect, step: ValueChange) -> Floats:
    """The weights on the coefficients that give a step's log odds ratio; NaN if not estimable."""
    start, end = design_rows(model.design, curve, np.array(step, np.float64))
    aliases, change = model.aliases, end - start
    estimable = (np.abs(aliases.null_vectors @ change) <= 2 * aliases.tolerances).all()
    return np.where(estimable, change, np.nan)


def joint_p(model: FittedModel, columns: Sequence[int]) -> float:
    """The Wald test that all of these coefficients are 0; NaN if they have no errors."""
    estimated = [at for at in columns if not np.isnan(model.coefficients[at])]
    if not model.covariance.known or not estimated:
        return np.nan
    tested, combinations = drop_columns_hypothesis(model, columns)
    return chi2_p(wald_test(model, (tested, combinations)), len(combinations))


def curve_shape(model: FittedModel, curve: ContinuousEffect) -> tuple[Floats, Floats]:
    """Values from the 10th percentile to the 90th, and the log odds there, up to a constant."""
    percentiles = model.design.factors[curve.factors[0]].percentiles
    x = np.linspace(percentiles[0], percentiles[-1], _GRID)
    log_odds = design_rows(model.design, curve, x) @ model.prediction_coefficients
    return x[~np.isnan(log_odds)], log_odds[~np.isnan(log_odds)]


# The rise in a number that its odds ratio is given for.


def chosen_units(
    model: FittedModel,
    per: Mapping[str, float | str] | str | None,
    deviations: Callable[[], Floats],
) -> dict[int, tuple[float, str]]:
    """For each number named in `per`: the rise that its odds ratio is for, and that in words."""
    design = model.design
    numbers = {each.name: at for at, each in enumerate(design.factors) if each.role is Role.NUMBER}
    whole: dict[str, str] = {}  # For each term of a curve, the column to name in its place.
    for curve in fitted_curves(model):
        whole |= {design.factors[at].name: curve.name for at in curve.factors}
        numbers = {name: at for name, at in numbers.items() if at not in curve.factors}
        numbers[curve.name] = curve.factors[0]
    if per == "sd":
        per = dict.fromkeys(numbers, "sd")
    if not isinstance(per, Mapping | None):
        raise OddsmithError("per= takes 'sd', or a dict such as {'age': 10, 'weight': 'sd'}.")
    units, spread = {}, None
    for name, size in (per or {}).items():
        if name in whole and name not in numbers:
            raise OddsmithError(
                f"per= names {name!r}, which is part of the curve of {whole[name]!r}. "
                f"Give the rise in {whole[name]!r} itself."
            )
        if name not in numbers:
            raise OddsmithError(
                f"per= names {name!r}, which is no number of this model. "
                f"{did_you_mean(str(name), numbers, 'numeric term')}"
            )
        if isinstance(size, str) and size.lower() == "sd":
            if not (sd := design.factors[numbers[name]].sd):
                spread = deviations() if spread is None else spread
                sd = float(spread[numbers[name]])
            units[numbers[name]] = sd, f"per SD ({sd:.3g})"
        elif isinstance(size, Real) and isfinite(size) and size:
            units[numbers[name]] = float(size), f"per {number_label(float(size))}"
        else:
            raise OddsmithError(
                f"per=: give {name!r} a number other than 0, or 'sd'; not {size!r}."
            )
    return units


def standard_deviations(prepared: PreparedData) -> Floats:
    """Of each factor that is a number, over the rows used, with the divisor n - 1."""
    return np.sqrt(prepared.rows.fold(partial(_squares, prepared.design)) / (prepared.tally.n - 1))


def _squares(design: Design, rows: Rows) -> Floats:
    weights = np.add(*rows.weighted_outcomes(design.weight_scale))
    pairs = zip(design.factors, rows.values, strict=True)
    return np.array(
        [
            0 if each.discrete else weights @ np.subtract(x, each.mean, dtype=np.float64) ** 2
            for each, x in pairs
        ]
    )
