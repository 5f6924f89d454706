"""Maximum likelihood: the exact maximum, or the reason that there is none."""

import numpy as np

from oddsmith.solvers.climb import StepController
from oddsmith.solvers.newton import OptimizeResult, raise_not_converged
from oddsmith.solvers.objectives import largest_log_odds_step
from oddsmith.solvers.problem import (
    LikelihoodProblem,
    pilot_estimate,
    reparameterize,
    solve_with_restarts,
)
from oddsmith.solvers.separation import Separation, complete_separation, find_separation


def maximise_likelihood(
    problem: LikelihoodProblem,
) -> tuple[LikelihoodProblem, OptimizeResult | Separation]:
    """The problem comes back in the basis of the peak, where alone its errors keep their digits."""
    start, inverse = pilot_estimate(problem)
    climb = StepController(inverse, problem.first if problem.pilot_sample is None else None)
    reached, peak = solve_with_restarts(problem, start, climb.run, rounds=4)
    if climb.completely_separated:
        return problem, complete_separation(problem.original_blocks, problem.basis)
    if climb.diverging or not peak.converged[0]:
        separation = find_separation(problem.original_blocks, problem.basis, problem.pilot_sample)
        if separation is not None:
            return problem, separation
        climb = StepController(None, None, watch=False)
        reached, peak = solve_with_restarts(reached, peak.coefficients, climb.run)
    if peak.converged[0] and climb.is_ill_conditioned(peak):
        reached, peak = solve_with_restarts(
            *reparameterize(reached, peak.coefficients), StepController(None, None, watch=False).run
        )
    # A wild offset can leave a plateau, on which the gradient is 0 but so is the curvature.
    errors = np.sqrt(np.abs(peak.inverse_information.diagonal(axis1=1, axis2=2)))
    if not peak.converged[0] or (
        problem.has_offset and largest_log_odds_step(reached.blocks, errors) > 1e30
    ):
        raise_not_converged()
    return reached, peak
