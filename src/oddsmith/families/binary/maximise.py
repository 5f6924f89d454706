"""Maximum likelihood for a binary outcome: the maximum, or the separation that rules one out."""

import numpy as np

from oddsmith.families.binary.accelerated_newton import AcceleratedNewton
from oddsmith.families.binary.objectives import largest_log_odds_step
from oddsmith.families.binary.plain_newton import PlainNewton
from oddsmith.families.binary.problem import LikelihoodProblem, reparameterize, solve_with_restarts
from oddsmith.families.binary.separation import complete_separation, find_separation
from oddsmith.families.separation import NearSeparation, Separation
from oddsmith.optimize.linalg import max_vif
from oddsmith.optimize.newton import OptimizeResult, raise_not_converged

_ROUNDS_BEFORE_SEPARATION_CHECK = 4
_ILL_CONDITIONED_VIF = 4e6  # From here, sandwich standard errors lose their sixth digit.
_UNDERFLOW_LOG_ODDS = 700  # A row beyond has no information left.
_PLATEAU_STD_ERROR = 1e30  # Of a linear predictor.


def maximise_likelihood(
    problem: LikelihoodProblem, method: type[PlainNewton] = AcceleratedNewton
) -> tuple[LikelihoodProblem, OptimizeResult | Separation]:
    """Also returns the problem in the basis that the result is in, which may be a new one."""
    solver = method()
    solved, optimum = solve_with_restarts(
        problem, solver.starting_values(problem), solver.run, _ROUNDS_BEFORE_SEPARATION_CHECK
    )
    if not solver.completely_separated and (solver.diverging or not optimum.converged[0]):
        separation = find_separation(problem.original_blocks, problem.basis, problem.pilot_sample)
        if separation is not None:
            return problem, separation
        solver = method(detect_divergence=False)
        solved, optimum = solve_with_restarts(solved, optimum.coefficients, solver.run)
    # The second run can prove a separation whose margin is below the linear programme's tolerance.
    if solver.completely_separated:
        return problem, complete_separation(problem.original_blocks, problem.basis)
    if (
        optimum.converged[0]
        and solver.information is not None
        and max_vif(solver.information, optimum.inverse_information)[0] > _ILL_CONDITIONED_VIF
    ):
        solved, start = reparameterize(solved, optimum.coefficients)
        solved, optimum = solve_with_restarts(solved, start, method(detect_divergence=False).run)
    if (
        not (optimum.converged[0] or problem.has_offset)
        and largest_log_odds_step(solved.blocks, optimum.coefficients) > _UNDERFLOW_LOG_ODDS
    ):
        return problem, NearSeparation(tuple(problem.basis.kept.tolist()))
    # An extreme offset can leave a plateau, where the gradient is 0 but so is the information.
    std_errors = np.sqrt(np.abs(optimum.inverse_information.diagonal(axis1=1, axis2=2)))
    if not optimum.converged[0] or (
        problem.has_offset and largest_log_odds_step(solved.blocks, std_errors) > _PLATEAU_STD_ERROR
    ):
        raise_not_converged()
    return solved, optimum
