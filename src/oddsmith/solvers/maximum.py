"""Maximum likelihood: the exact maximum, or the reason that there is none."""

import numpy as np

from oddsmith.solvers.climb import Climb
from oddsmith.solvers.newton import Peak, not_converged
from oddsmith.solvers.objectives import farthest
from oddsmith.solvers.problem import Problem, head_start, in_rounds, refocused
from oddsmith.solvers.separation import Separation, complete_separation, find_separation


def maximise(problem: Problem) -> tuple[Problem, Peak | Separation]:
    """The problem comes back in the basis of the peak, where alone its errors keep their digits."""
    start, inverse = head_start(problem)
    climb = Climb(inverse, problem.first if problem.sample is None else None)
    reached, peak = in_rounds(problem, start, climb.run, rounds=4)
    if climb.all_right:
        return problem, complete_separation(problem.raw, problem.basis)
    if climb.drifting or not peak.converged[0]:
        separation = find_separation(problem.raw, problem.basis, problem.sample)
        if separation is not None:
            return problem, separation
        climb = Climb(None, None, watch=False)
        reached, peak = in_rounds(reached, peak.coefficients, climb.run)
    if peak.converged[0] and climb.blurred(peak):
        reached, peak = in_rounds(
            *refocused(reached, peak.coefficients), Climb(None, None, watch=False).run
        )
    # A wild offset can leave a plateau, on which the gradient is 0 but so is the curvature.
    errors = np.sqrt(np.abs(peak.inverse.diagonal(axis1=1, axis2=2)))
    if not peak.converged[0] or (problem.has_offset and farthest(reached.blocks, errors) > 1e30):
        not_converged()
    return reached, peak
