"""The rise in a number that its odds ratio is given for."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isfinite
from numbers import Real

import numpy as np

from oddsmith.analysis.grouping import fitted_curves
from oddsmith.batch import Floats, number_label
from oddsmith.design.design import Design, Role
from oddsmith.design.prepare import PreparedData
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError, did_you_mean
from oddsmith.model.model import FittedModel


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
