"""Newton's method for one binomial fit, with the exact information at every step.

This is the reference for `accelerated_newton`, which must give the same results.
"""

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import SingleChunk
from oddsmith.families.binary.likelihood import likelihood_sums
from oddsmith.families.binary.objectives import largest_log_odds_step
from oddsmith.families.binary.problem import STEPS_PER_RESTART, LikelihoodProblem
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.newton import Iterate, OptimizeResult, batched_matvec, newton

# A Newton step that changes every linear predictor by less than 1 proves that the maximum is finite
# (Stiemke's lemma). This leaves a margin.
FINITE_MLE_BOUND = 0.5
# Just under log 2: with every loss below it, each row is predicted on its own outcome's side.
_SEPARATED_LOSS = 0.69
_ROUNDING_DECREMENT = 1e-9  # A shorter step is rounding error, however far it moves one outlier.
# The decrements below which convergence is tested. Each test takes a pass over the rows.
_TEST_BELOW_IN_MEMORY, _TEST_BELOW_IN_STREAM = 1e-3, 0.1


class PlainNewton:
    """Runs one fit, and records any sign of separation.

    The standard errors come from the information before the last step. A step that changes no
    linear predictor by more than r changes each of them by a share of at most r / 2, so the fit has
    converged when r is below `tolerance`.
    """

    tolerance = 1e-8

    def __init__(self, detect_divergence: bool = True) -> None:
        self.detect_divergence = detect_divergence
        self.information: Floats | None = None  # The last exact one.
        self.completely_separated = False
        self.diverging = False  # The likelihood has stopped rising, but the coefficients have not.
        self._initial: Iterate | None = None

    def starting_values(self, problem: LikelihoodProblem) -> Floats:
        return problem.start[np.newaxis]

    def run(self, problem: LikelihoodProblem, start: Floats) -> OptimizeResult:
        self.problem, initial, self._initial = problem, self._initial, None
        result = newton(
            self.evaluate,
            start,
            self.should_stop,
            max_steps=STEPS_PER_RESTART,
            max_secant_decrement=np.inf,
            initial=initial,
        )
        if not self.diverging:
            return result
        # The fit may resume from here, so undo the last step, which no line search has checked.
        step = batched_matvec(result.inverse_information, result.gradient)
        return result._replace(coefficients=result.coefficients - step)

    def evaluate(self, coefficients: Floats, fits: Array) -> Iterate:
        sums = likelihood_sums(self.problem.blocks, coefficients)
        self.information = sums.information
        return iterate_from_sums(sums)

    def should_stop(self, point: Iterate, step: Floats, decrements: Floats) -> Mask:
        problem = self.problem
        self.completely_separated = point.max_loss[0] < _SEPARATED_LOSS and not problem.has_offset
        done = self.has_converged(point, step, float(decrements[0]))
        return np.array([done or self.diverging or self.completely_separated])

    def has_converged(self, point: Iterate, step: Floats, decrement: float) -> bool:
        in_memory = isinstance(self.problem.blocks, SingleChunk)
        near = decrement < (_TEST_BELOW_IN_MEMORY if in_memory else _TEST_BELOW_IN_STREAM)
        return point.exact and near and self.is_last_step(point, step, decrement)

    def is_last_step(self, point: Iterate, step: Floats, decrement: float) -> bool:
        return self.is_negligible(largest_log_odds_step(self.problem.blocks, step), decrement)

    def is_negligible(self, change: float, decrement: float) -> bool:
        """Judge a step near the maximum by its largest `change` to a linear predictor."""
        self.diverging = self.detect_divergence and change >= FINITE_MLE_BOUND
        return change < self.tolerance or (
            decrement < _ROUNDING_DECREMENT and change < FINITE_MLE_BOUND
        )
