"""The least sample size for developing a prediction model (Riley and others 2020, BMJ 368:m441)."""

from math import ceil, exp, log, sqrt
from numbers import Integral, Real
from statistics import NormalDist

import numpy as np

from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import DisplayColumn, Format, TableData

_MAX_OPTIMISM = 0.05  # In Nagelkerke's R-squared.
_QUADRATURE_POINTS = 150


def sample_size_table(
    parameters: int,
    prevalence: float,
    auc: float | None,
    r2: float | None,
    shrinkage: float,
    margin: float,
) -> TableData:
    if isinstance(parameters, bool) or not isinstance(parameters, Integral) or parameters < 1:
        raise OddsmithError(
            f"parameters is a whole number of candidate coefficients, from 1, not {parameters!r}."
        )
    _check_between("prevalence", prevalence, 0, 1)
    _check_between("shrinkage", shrinkage, 0, 1)
    _check_between("margin", margin, 0, 1)
    max_r2 = 1 - exp(-2 * _entropy(prevalence))
    if auc is not None and r2 is None:
        _check_between("auc", auc, 0.5, 1)
        r2 = cox_snell_r2(auc, prevalence)
    elif auc is not None or r2 is None:
        raise OddsmithError(
            "Say how well the model is expected to predict, with one of auc= and r2= (Cox and "
            "Snell's). Take it from an earlier model of this outcome."
        )
    _check_between(f"With a prevalence of {prevalence:.6g}, Cox and Snell's r2", r2, 0, max_r2)
    if shrinkage <= r2:
        raise OddsmithError(f"shrinkage must be above the R-squared, {r2:.3g}. It is usually 0.9.")
    targets = (shrinkage, r2 / (r2 + _MAX_OPTIMISM * max_r2))
    sizes = [ceil(parameters / ((each - 1) * log(1 - r2 / each))) for each in targets]
    sizes.append(ceil((1.96 / margin) ** 2 * prevalence * (1 - prevalence)))
    n = np.array([*sizes, max(sizes)], np.float64)
    criteria = {
        "shrinkage": f"Expected shrinkage of {shrinkage:.6g} or more",
        "optimism": f"Optimism in R-squared of {_MAX_OPTIMISM} or less",
        "overall_risk": f"Overall risk to within {margin:.6g}",
        "required": "Required: the largest",
    }
    if n[-1] > 2**53:
        raise OddsmithError("No study could be large enough for a model that predicts so little.")
    columns = {
        "criterion": np.array(list(criteria), object),
        "n": n.astype(np.int64),
        "events": np.ceil((n * prevalence).round(9)).astype(np.int64),
        "events_per_parameter": n * prevalence / parameters,
    }
    shown = (
        DisplayColumn("Criterion", "criterion", overrides=dict(enumerate(criteria.values()))),
        DisplayColumn("n", "n", Format.COUNT),
        DisplayColumn("Events", "events", Format.COUNT),
        DisplayColumn("Per parameter", "events_per_parameter", Format.RATIO),
    )
    inputs = (
        f"{parameters:,} candidate parameter{'s' * (parameters > 1)}, a prevalence of "
        f"{100 * prevalence:.6g}% and a Cox-Snell R-squared of {r2:.3g}"
        + ("" if auc is None else f" (from an AUC of {auc:.6g})")
    )
    method = (
        f"By Riley's criteria, with {inputs}, the minimum sample size was {max(sizes):,} "
        f"({columns['events'][-1]:,} events)."
    )
    note = f"Riley's criteria, for {inputs}. The optimism is in Nagelkerke's R-squared."
    return TableData("Minimum sample size", columns, shown, (note,), methods=(method,))


def cox_snell_r2(auc: float, prevalence: float) -> float:
    """For a linear predictor that is normal, with one variance, in events and in non-events.

    Riley, Van Calster and Collins (2021) simulate this. Here it is integrated.
    """
    distance = sqrt(2) * NormalDist().inv_cdf(auc)
    z, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
    prior, own_side = log(prevalence / (1 - prevalence)), distance * (z + distance / 2)
    losses = prevalence * np.logaddexp(0, -prior - own_side)
    losses += (1 - prevalence) * np.logaddexp(0, prior - own_side)
    return float(-np.expm1(2 * (np.average(losses, weights=weights) - _entropy(prevalence))))


def _entropy(p: float) -> float:
    return -p * log(p) - (1 - p) * log(1 - p)


def _check_between(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low < float(value) < high:
        raise OddsmithError(f"{name} must be above {low} and below {high:.3g}, not {value!r}.")
