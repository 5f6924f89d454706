"""Firth's (1993) penalised likelihood, loglik + log det(curvature) / 2, which is always finite."""

from functools import partial

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.solvers.likelihood import Tails, chances, sums_at, tails, total
from oddsmith.solvers.matrices import invert, log_determinants
from oddsmith.solvers.newton import Objective, Peak, Point, newton, not_converged, within
from oddsmith.solvers.objectives import in_parts, likelihood
from oddsmith.solvers.problem import STEPS_IN_ROUND, Problem, head_start, in_rounds, refocused
from oddsmith.sources.stream import Ready, Stream
from oddsmith.sources.threads import one_blas_thread

_MOST_REFOCUSED = 60
_HIGH_LEVERAGE = 0.1
_RESTART_SCALES = (2.0, 4.0, 8.0, 0.5, 1.0, 16.0)
_MOST_RESTARTS = 60
_MOST_MODES = 5
_RESTART_WORK = 1e7  # Restarts x rows x columns^2.


def penalised_likelihood(blocks: Stream[Block]) -> Objective:
    return partial(_point, blocks)


def fit_firth(problem: Problem, unpenalised: Floats | None) -> tuple[Problem, Peak]:
    """The peak, and the problem in the basis that it ended in.

    `unpenalised` is the ordinary maximum, where there is one: a close start on large data.
    """
    problem, peak = _climbed(problem, unpenalised)
    small = isinstance(problem.blocks, Ready) and len(problem.start) <= _MOST_REFOCUSED
    if unpenalised is None and small and peak.converged[0]:
        # Profiles go on to where still fewer rows have any curvature.
        problem, peak = in_rounds(*refocused(problem, peak.coefficients), _run)
    if not peak.converged[0]:
        not_converged()
    for _ in range(_MOST_MODES):
        if (start := _higher_mode(problem.blocks, peak)) is None:
            break
        refitted, higher = in_rounds(*refocused(problem, start), _run)
        if not higher.converged[0]:
            break
        problem, peak = refitted, higher
    return problem, peak


@one_blas_thread()
def _higher_mode(blocks: Stream[Block], peak: Peak) -> Floats | None:
    """A point above `peak`, if restarts find one. Only small data are searched.

    The penalty acts as half an event and half a non-event for each unit of leverage. Where single
    rows have much leverage, a different set of rows can take it over and make another mode.
    """
    if not isinstance(blocks, Ready):
        return None
    block, width = blocks.part, peak.coefficients.shape[1]
    count = min(int(_RESTART_WORK / (len(block) * (width**2 + 50))), _MOST_RESTARTS)
    if count < len(_RESTART_SCALES):
        return None
    p, q = chances(block.log_odds(peak.coefficients))
    if (p * q * block.quadratic(peak.inverse)).max() < _HIGH_LEVERAGE:
        return None
    variances, axes = np.linalg.eigh(peak.inverse[0])
    draws = np.random.default_rng(0).normal(size=(count, width))
    draws[: len(_RESTART_SCALES)] = 0
    nearby = peak.coefficients + (draws * np.sqrt(np.abs(variances))) @ axes.T
    starts = np.resize(_RESTART_SCALES, (count, 1)) * nearby
    with np.errstate(all="ignore"):  # A far start may have no information, and is then dropped.
        found = newton(
            penalised_likelihood(Ready(block.densified())), starts, within(1e-3), most_steps=30
        )
    best = np.argmax(np.nan_to_num(found.value, nan=-np.inf))
    return found.coefficients[[best]] if found.value[best] > peak.value[0] + 1e-5 else None


def _climbed(problem: Problem, unpenalised: Floats | None) -> tuple[Problem, Peak]:
    if problem.sample is not None:
        if unpenalised is not None:
            return in_rounds(problem, unpenalised, _run)
        reached, peak = in_rounds(problem, _from_sample(problem, problem.sample), _run, rounds=2)
        # One row by the boundary, weighted for many, can put the sample's peak far beyond the
        # true one, from where the way back is slower than the way up.
        if peak.converged[0]:
            return reached, peak
    return in_rounds(problem, problem.start[np.newaxis], _run)


def _from_sample(problem: Problem, sample: Block) -> Floats:
    """The sample's own peak: its weights make up all the rows, so the penalty counts as it will."""
    start = head_start(problem)[0]
    peak = newton(penalised_likelihood(in_parts(sample)), start, within(0.05), most_steps=40)
    return peak.coefficients if peak.converged[0] else start


def _run(problem: Problem, start: Floats) -> Peak:
    settled = within(1e-8)
    return newton(penalised_likelihood(problem.blocks), start, settled, most_steps=STEPS_IN_ROUND)


def intercept_shift(blocks: Stream[Block], coefficients: Floats) -> tuple[float, float]:
    """What to add to the intercept so that the mean prediction is the event rate (Puhr 2017).

    The log-likelihood there comes second.
    """
    with blocks.map(partial(_intercept_only, coefficients[np.newaxis])).cached() as shifted:
        peak = newton(likelihood(shifted), np.zeros((1, 1)), within(1e-8))
    return (peak.coefficients.item(), peak.value.item()) if peak.converged[0] else not_converged()


def _intercept_only(coefficients: Floats, block: Block) -> Block:
    return Block(
        np.ones((1, len(block))), block.yes, block.no, offset=block.log_odds(coefficients)[0]
    )


def _point(blocks: Stream[Block], coefficients: Floats, _fits: Array) -> Point:
    if isinstance(blocks, Ready):  # One block's probabilities serve both passes.
        known = tails(coefficients, blocks.part)
        sums = sums_at(known, True, blocks.part)
    else:
        known, sums = None, total(blocks, coefficients)
    assert sums.curvature is not None
    inverse = invert(sums.curvature)
    pull = blocks.fold(partial(_penalty_gradient, coefficients, known, inverse))
    value = sums.loglik + log_determinants(sums.curvature) / 2
    return Point(value, sums.gradient + pull, inverse, sums.worst, exact=False)


def _penalty_gradient(
    coefficients: Floats, known: Tails | None, inverse: Floats, block: Block
) -> Floats:
    """X' (h (1/2 - p)), where h is each row's leverage."""
    rows = known or tails(coefficients, block)
    pulls = block.quadratic(inverse)
    pulls *= rows.wrong
    pulls /= rows.over_right
    pulls *= 0.5 - rows.wrong
    pulls *= block.totals * block.sides
    return block.transposed(pulls)
