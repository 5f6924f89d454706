"""Maximising the marginal likelihood, and profiling it in the SD."""

from functools import cache, partial
from math import inf, sqrt

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.families.random_intercept.likelihood import GroupedBlock, block_sums, find_modes
from oddsmith.optimize.likelihood_sums import add_sums
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import Iterate, Objective, OptimizeResult, newton, step_tolerance

POINTS = (5, 9, 15, 25, 41, 67, 109, 177, 287)  # The quadrature rules, in the order tried.
MAX_SD = 20.0  # An intraclass correlation of 0.992. Beyond it the last rule is not enough.
# In standard errors: how far from its maximum a rule may stop, and how far the next may move.
_ROUGH_TOLERANCE, _TOLERANCE = 0.03, 0.002
_MAX_STEPS = 40
_MIN_START, _MAX_START = 0.3, 2.0
_SADDLE_STEP = 0.1
_NEGLIGIBLE_GAIN = 1e-7  # In log-likelihood, over an SD of 0.


def marginal_objective(blocks: Stream[GroupedBlock], points: int) -> Objective:
    return partial(_iterate, blocks, points)


def _iterate(blocks: Stream[GroupedBlock], points: int, parameters: Floats, _: Array) -> Iterate:
    """The likelihood is concave in the coefficients, but need not be in the SD.

    Where it is not, the SD's information is reversed, so that Newton's step still goes uphill.
    """
    sums = blocks.fold(partial(block_sums, points, parameters, True), add_sums)
    information, gradient, sd = sums.information, sums.gradient, parameters[:, -1]
    assert information is not None
    # An SD of 0 has no gradient even where it is a minimum, so step off it.
    convexity = np.maximum(-information[:, -1, -1], 0)
    step = _SADDLE_STEP / np.sqrt(1 + convexity)
    saddle = (convexity > 0) & (np.abs(sd) < step)
    gradient[saddle, -1] = np.copysign(convexity * step, sd)[saddle]
    cross = information[:, -1, :-1]
    explained = np.einsum("mj,mjk,mk->m", cross, invert(information[:, :-1, :-1]), cross)
    rest = np.abs(information[:, -1, -1] - explained)
    information[:, -1, -1] = explained + np.maximum(rest, 1e-9 * (1 + explained))
    return Iterate(sums.loglik, gradient, invert(information), sums.max_loss)


def maximise(
    blocks: Stream[GroupedBlock], ordinary: Floats, ordinary_loglik: float
) -> tuple[OptimizeResult, int] | None:
    """The maximum and the points that it took, from the fit with no random intercept.

    Points are added until the estimates stop moving. None if they never do.
    """
    start, settled = _starting_values(blocks, ordinary), False
    for points in POINTS:
        objective = marginal_objective(blocks, points)
        first = objective(start, np.arange(1))
        move = first.gradient[0] @ first.inverse_information[0] @ first.gradient[0]
        final = settled and abs(move) < _ROUGH_TOLERANCE**2
        stop = step_tolerance(_TOLERANCE if final else _ROUGH_TOLERANCE)
        optimum = newton(objective, start, stop, max_steps=_MAX_STEPS, initial=first)
        sd = abs(optimum.coefficients[0, -1])
        settled = bool(optimum.converged[0]) and sd < MAX_SD
        if final and settled:
            break
        if sd < MAX_SD:
            start = optimum.coefficients
    else:
        return None
    if optimum.value[0] < ordinary_loglik + _NEGLIGIBLE_GAIN:
        start = np.append(ordinary, 0.0)[np.newaxis]
        at_zero = objective(start, np.arange(1))
        return OptimizeResult(start, *at_zero[:3], optimum.converged), points
    signs = np.append(np.ones(len(ordinary)), np.sign(optimum.coefficients[0, -1]))
    return optimum._replace(
        coefficients=optimum.coefficients * signs,
        inverse_information=optimum.inverse_information * np.outer(signs, signs),
    ), points


def _starting_values(blocks: Stream[GroupedBlock], ordinary: Floats) -> Floats:
    """A moment estimate of the variance, and the coefficients with their attenuation undone."""

    def moments(block: GroupedBlock) -> Floats:
        modes = find_modes(block.log_odds(ordinary[np.newaxis])[0], 0.0, block)
        return np.array([(modes.residual**2 - modes.variance).sum(), (modes.variance**2).sum()])

    excess, scale = blocks.fold(moments)
    variance = np.clip(
        excess / scale * (1 + max(excess / scale, 0) / 2), _MIN_START**2, _MAX_START**2
    )
    # Zeger, Liang and Albert (1988) have 0.346, for the tails; near even odds it is less.
    return np.append(ordinary * sqrt(1 + 0.3 * variance), sqrt(variance))[np.newaxis]


def sd_profile_bounds(
    objective: Objective, optimum: OptimizeResult, lr_at_zero: float, z: float, upper_z: float
) -> tuple[float, float]:
    """The SDs, from 0 to infinity, at which the likelihood ratio's root is `z` and `upper_z`."""
    from scipy.optimize import brentq

    estimate, inverse = optimum.coefficients[0], optimum.inverse_information[0]
    sd, fixed = float(estimate[-1]), np.eye(len(estimate))[np.newaxis, -1:]

    @cache
    def lr_root(value: float) -> float:
        if value in (0, sd):
            return 0.0 if value == sd else sqrt(lr_at_zero)
        start = estimate + inverse[-1] / inverse[-1, -1] * (value - sd)
        best = newton(objective, start[np.newaxis], step_tolerance(_TOLERANCE), constraints=fixed)
        return sqrt(2 * max(optimum.value[0] - best.value[0], 0))

    def solve(target: float, inside: float, outside: float) -> float:
        tolerance = 1e-5 * abs(outside - inside)
        return float(brentq(lambda x: lr_root(x) - target, inside, outside, xtol=tolerance))

    lower, width = 0.0, min(1.5 * upper_z * sqrt(inverse[-1, -1]), 1 + sd)
    if lr_root(0) > z:
        near = max(sd - width, 0)
        lower = solve(z, sd, near) if lr_root(near) > z else solve(z, near, 0)
    inside, outside = sd, min(sd + width, MAX_SD)
    while lr_root(outside) < upper_z:
        if outside == MAX_SD:
            return lower, inf
        inside, outside = outside, min(2 * outside, MAX_SD)
    return lower, solve(upper_z, inside, outside)
