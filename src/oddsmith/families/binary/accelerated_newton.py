"""The shortcuts that make a large fit faster than `plain_newton`, with the same results.

1. The fit starts from the estimates of a pilot sample of the rows.
2. With many columns, most steps reuse an earlier information matrix, corrected by L-BFGS.
3. The pilot sample estimates how the last step changes the information, which saves a pass.

The log-likelihood and gradient always come from all the rows, as does the last information matrix.
"""

from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import event_probabilities, likelihood_sums
from oddsmith.families.binary.objectives import (
    exact_iterate,
    largest_log_odds_step,
    split_for_threads,
)
from oddsmith.families.binary.plain_newton import FINITE_MLE_BOUND, PlainNewton
from oddsmith.families.binary.problem import LikelihoodProblem
from oddsmith.optimize.linalg import LARGE_MATRIX_SIZE
from oddsmith.optimize.newton import Iterate, Objective, OptimizeResult, newton, step_tolerance

# The columns from which the information is worth reusing, with a pilot sample and without.
_REUSE_WITH_PILOT, _REUSE_WITHOUT_PILOT = 17, 60
_TOLERANCE_WITH_PILOT, _TOLERANCE_WITH_PILOT_AND_REUSE = 3e-8, 2e-6
# A pilot sample's discrepancy is the largest |log ratio| of its variances to the exact ones.
_MIN_DISCREPANCY, _MAX_DISCREPANCY = 0.02, 0.5
_NEGLIGIBLE_CHANGE = 1e-9  # In the linear predictors: the information needs no correction for it.
# Ratios of one Newton decrement to the last.
_DIVERGENT_RATIO = 0.5  # Along a separating direction it is exp(-1 / 2).
_STALLED_RATIO = 0.4
# The pilot fit's Newton decrements: for steps on its first information, and for exact ones.
_PILOT_ROUGH_DECREMENT, _PILOT_DECREMENT = 12.0, 20.0
_PILOT_MAX_CHANGE = 3.0


class AcceleratedNewton(PlainNewton):
    """With no pilot sample and few columns, this takes the same steps as `PlainNewton`."""

    _pilot_inverse: Floats | None = None
    _inverse: Floats | None = None  # The inverse information to reuse.

    def starting_values(self, problem: LikelihoodProblem) -> Floats:
        start, self._pilot_inverse = pilot_estimate(problem)
        self._initial = problem.initial if problem.pilot_sample is None else None
        self._inverse = self._initial.inverse_information if self._initial else self._pilot_inverse
        return start

    def run(self, problem: LikelihoodProblem, start: Floats) -> OptimizeResult:
        width, has_pilot = len(problem.start), problem.pilot_sample is not None
        self._reuse = width >= (_REUSE_WITH_PILOT if has_pilot else _REUSE_WITHOUT_PILOT)
        self._correctable = has_pilot and width < LARGE_MATRIX_SIZE
        with_pilot = _TOLERANCE_WITH_PILOT_AND_REUSE if self._reuse else _TOLERANCE_WITH_PILOT
        self.tolerance = with_pilot if has_pilot else PlainNewton.tolerance
        self._refresh, self._last_decrement, self._change_per_decrement = False, np.inf, 0.0
        self._step_to_correct: Floats | None = None
        result = super().run(problem, start)
        self._inverse = None
        if self.diverging or self._step_to_correct is None:
            return result
        change = problem.pilot_blocks.fold(
            partial(_information_change, result.coefficients, self._step_to_correct)
        )
        inverse = result.inverse_information
        return result._replace(inverse_information=inverse - inverse @ change @ inverse)

    def evaluate(self, coefficients: Floats, fits: Array) -> Iterate:
        if self._reuse and not self._refresh and self._inverse is not None:
            return _reusing_information(self.problem.blocks, self._inverse, coefficients, fits)
        point = super().evaluate(coefficients, fits)
        inverse = point.inverse_information
        self._inverse = inverse if inverse[0, 0, 0] > 0 else None
        return point

    def has_converged(self, point: Iterate, step: Floats, decrement: float) -> bool:
        done = super().has_converged(point, step, decrement)
        slow = point.exact and decrement > _DIVERGENT_RATIO * self._last_decrement
        if slow and self._correctable and self.detect_divergence:
            self.diverging |= self._pilot_change(step) > FINITE_MLE_BOUND
        if self._reuse and decrement < np.inf and not done:
            self._refresh = self._needs_information(point, step, decrement)
        self._last_decrement = max(decrement, 1e-300)
        return done

    def is_last_step(self, point: Iterate, step: Floats, decrement: float) -> bool:
        discrepancy = self._pilot_discrepancy(point)
        if not discrepancy < _MAX_DISCREPANCY:
            return super().is_last_step(point, step, decrement)
        change = self._pilot_change(step)
        done = self.is_negligible(change, decrement)
        # After the correction, only the share by which the sample misjudges it is left as error.
        if self._correctable and _NEGLIGIBLE_CHANGE < change < self.tolerance / discrepancy:
            self._step_to_correct, done = step, True
        return done

    def _needs_information(self, point: Iterate, step: Floats, decrement: float) -> bool:
        """Whether the next iterate is likely to be the last, or the inexact steps have stalled."""
        ratio = decrement / self._last_decrement or 0.1
        stalled = not point.exact and ratio > _STALLED_RATIO
        if stalled or decrement >= 1:
            return stalled
        if point.exact or not self._change_per_decrement:
            self._change_per_decrement = self._pilot_change(step) / max(decrement, 1e-300)
        change = decrement * self._change_per_decrement
        if point.exact:
            # Only exact steps can tell whether the coefficients are diverging.
            return change > FINITE_MLE_BOUND or change**2 < self.tolerance / 2
        # Inexact steps shrink by about the sample's discrepancy, so the ratio estimates it.
        uncorrected = 1.4 * ratio if self._correctable else 2
        return change * ratio * uncorrected < self.tolerance

    def _pilot_change(self, step: Floats) -> float:
        return largest_log_odds_step(self.problem.pilot_blocks, step)

    def _pilot_discrepancy(self, point: Iterate) -> float:
        if self.problem.pilot_sample is None or self._pilot_inverse is None:
            return np.inf
        ratios = point.inverse_information[0].diagonal() / self._pilot_inverse[0].diagonal()
        return max(float(np.abs(np.log(ratios)).max()), _MIN_DISCREPANCY)


def pilot_estimate(problem: LikelihoodProblem) -> tuple[Floats, Floats | None]:
    """The pilot sample's estimates and inverse information; failing that, the usual start."""
    start, pilot = problem.start[np.newaxis], problem.pilot_blocks
    if problem.pilot_sample is None:
        return start, None
    initial = problem.initial or exact_iterate(pilot, start, np.arange(1))
    rough = newton(
        partial(_reusing_information, pilot, initial.inverse_information),
        start,
        step_tolerance(_PILOT_ROUGH_DECREMENT),
        max_steps=12,
        max_secant_decrement=np.inf,
        initial=initial,
    )

    def has_converged(_point: Iterate, step: Floats, decrement: Floats) -> Mask:
        # No line search checks the last step, and even a short one can move a rare level far.
        short = decrement[0] < _PILOT_DECREMENT
        return np.array([short and largest_log_odds_step(pilot, step) < _PILOT_MAX_CHANGE])

    fit = newton(partial(exact_iterate, pilot), rough.coefficients, has_converged, max_steps=30)
    return (fit.coefficients, fit.inverse_information) if fit.converged[0] else (start, None)


def pilot_information_objective(blocks: Stream[BinomialBlock], sample: BinomialBlock) -> Objective:
    """The likelihood of all the rows, with the information of the pilot `sample`."""
    pilot = split_for_threads(sample)

    def objective(coefficients: Floats, fits: Array) -> Iterate:
        inverse = exact_iterate(pilot, coefficients, fits).inverse_information
        if np.isnan(inverse[:, 0, 0]).any():
            return exact_iterate(blocks, coefficients, fits)
        return _reusing_information(blocks, inverse, coefficients, fits)

    return objective


def _reusing_information(
    blocks: Stream[BinomialBlock], inverse: Floats, coefficients: Floats, _fits: Array
) -> Iterate:
    sums = likelihood_sums(blocks, coefficients, information=False)
    return Iterate(sums.loglik, sums.gradient, inverse, sums.max_loss, exact=False)


def _information_change(coefficients: Floats, step: Floats, block: BinomialBlock) -> Floats:
    """What a short step adds to the information, to first order."""
    p, q = event_probabilities(block.log_odds(coefficients))
    return block.gram(block.totals * p * q * (q - p) * block.matvec(step))
