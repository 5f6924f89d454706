"""Newton's method for one concave log-likelihood, which under separation has no maximum."""

from collections.abc import Callable

import numpy as np

from oddsmith.core.batch import Floats, Mask
from oddsmith.optimize.newton import (
    Iterate,
    Objective,
    OptimizeResult,
    newton,
    raise_not_converged,
    step_tolerance,
)

# The change in a linear predictor at which a fit has converged: in small data, and in large.
TOLERANCE, LARGE_DATA_TOLERANCE = 1e-8, 2e-6
_FLAT_STEP = 1e-3  # A step of so few standard errors gains next to no likelihood.
_ROUNDING_STEP = 1e-9
# Along a separating direction, each Newton step moves some log odds by about 1 or more.
_DIVERGENT_CHANGE = 0.2
_STEPS_BEFORE_SEPARATION_CHECK = 40
_MAX_STEPS = 200
# In standard errors. Near complete separation the information is nearly singular, and rounding in
# its determinant can hide the gain of a shorter step than the second.
_STEP_TOLERANCES = 1e-8, 1e-2


def finite_maximum(
    objective: Objective,
    start: Floats,
    predictor_change: Callable[[Floats], float],
    tolerance: float = TOLERANCE,
) -> OptimizeResult | None:
    """The maximum, or None if the steps suggest that there is no finite one.

    `predictor_change` gives about the most that a step moves any row's linear predictor.
    """
    change = np.inf

    def should_stop(_point: Iterate, step: Floats, length: Floats) -> Mask:
        nonlocal change
        if not length[0] < _FLAT_STEP:
            return np.array([False])
        change = predictor_change(step[0])
        return np.array([not tolerance < change < _DIVERGENT_CHANGE or length[0] < _ROUNDING_STEP])

    found = newton(objective, start, should_stop, max_steps=_STEPS_BEFORE_SEPARATION_CHECK)
    return found if found.converged[0] and change < _DIVERGENT_CHANGE else None


def converged_maximum(
    objective: Objective, start: Floats, constraints: Floats | None = None
) -> OptimizeResult:
    """The maximum, as closely as the rounding error of the objective allows."""
    for tolerance in _STEP_TOLERANCES:
        rule = step_tolerance(tolerance)
        found = newton(objective, start, rule, constraints=constraints, max_steps=_MAX_STEPS)
        if found.converged[0]:
            return found
        start = found.coefficients
    return raise_not_converged()
