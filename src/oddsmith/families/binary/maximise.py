"""Maximum likelihood: the exact maximum, or the reason that there is none."""

from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import SingleChunk
from oddsmith.families.binary.likelihood import information_change, likelihood_sums
from oddsmith.families.binary.objectives import largest_log_odds_step, reused_information_iterate
from oddsmith.families.binary.problem import (
    STEPS_PER_RESTART,
    LikelihoodProblem,
    pilot_estimate,
    reparameterize,
    solve_with_restarts,
)
from oddsmith.families.binary.separation import complete_separation, find_separation
from oddsmith.families.separation import Separation
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.linalg import LARGE_MATRIX_SIZE, max_vif
from oddsmith.optimize.newton import (
    Iterate,
    OptimizeResult,
    batched_matvec,
    newton,
    raise_not_converged,
)

# The pace of one maximum-likelihood fit: when to take a curvature, and when to stop.

_NARROW_COLUMNS, _WIDE_COLUMNS = 16, 60
# The most by which a sample that is like all the rows misses a variance, as a log.
_MAX_PILOT_DISCREPANCY = 0.5
# An inflation of a variance from which sandwich errors lose their sixth digit.
_ILL_CONDITIONED_VIF = 4e6
_NEGLIGIBLE_CHANGE = 1e-9  # A reach that changes no error worth correcting.
_DIVERGENT_STEP_RATIO = 0.5  # Steps along a separating direction shrink by exp(-1 / 2).
# Below 1, a step's reach proves that a finite maximum exists (Stiemke's lemma).
_FINITE_MLE_BOUND = 0.5


class StepController:
    """Paces one fit: cheap steps on an old curvature while they pay, and exact ones to finish.

    The last curvature is that of the point before the last step. A step of reach r changes each
    row's curvature by at most r, and so each error by at most r / 2. A sample that is like all
    the rows measures that change, and leaves unknown only the share by which it differs from them.
    """

    def __init__(self, of_sample: Floats | None, first: Iterate | None, watch: bool = True) -> None:
        self._pilot_inverse, self._first, self._detect_divergence = of_sample, first, watch
        self._inverse_information = of_sample if first is None else first.inverse_information
        self._information: Floats | None = None
        # Every row is on its own outcome's side: complete separation.
        self.completely_separated = False
        self.diverging = False  # The likelihood has stopped rising, but the coefficients have not.

    def run(self, problem: LikelihoodProblem, start: Floats) -> OptimizeResult:
        self._problem, self._refresh, self._last_length = problem, False, np.inf
        width, sample = len(problem.start), problem.pilot_sample
        guided = sample is not None and width > _NARROW_COLUMNS
        # The curvature is worth many cheap steps.
        self._reuse_information = guided or width >= _WIDE_COLUMNS
        self._correctable = sample is not None and width < LARGE_MATRIX_SIZE
        self._tolerance = 2e-6 if guided else 1e-8 if sample is None else 3e-8
        self._near = 1e-3 if isinstance(problem.blocks, SingleChunk) else 0.1
        self._reach_in_length = 0.0  # A step's reach over its length, which changes little.
        self._last_step: Floats | None = None  # Where the curvature must be corrected for it.
        peak = newton(
            self.evaluate,
            start,
            self.should_stop,
            most_steps=STEPS_PER_RESTART,
            secants_within=np.inf,
            first=self._first,
        )
        self._inverse_information = self._first = None
        if self.diverging:
            # The climb may go on from here, and nothing has checked the last step.
            step = batched_matvec(peak.inverse_information, peak.gradient)
            return peak._replace(coefficients=peak.coefficients - step)
        if self._last_step is None:
            return peak
        change = problem.pilot_blocks.fold(
            partial(information_change, peak.coefficients, self._last_step)
        )
        return peak._replace(
            inverse_information=peak.inverse_information
            - peak.inverse_information @ change @ peak.inverse_information
        )

    def is_ill_conditioned(self, peak: OptimizeResult) -> bool:
        """Whether the columns are so alike in the rows that have curvature as to cost digits."""
        curvature = self._information
        return curvature is not None and bool(
            max_vif(curvature, peak.inverse_information)[0] > _ILL_CONDITIONED_VIF
        )

    def evaluate(self, coefficients: Floats, fits: Array) -> Iterate:
        if self._refresh or self._inverse_information is None or not self._reuse_information:
            sums = likelihood_sums(self._problem.blocks, coefficients)
            point, self._information = iterate_from_sums(sums), sums.information
            self._inverse_information = (
                point.inverse_information if point.inverse_information[0, 0, 0] > 0 else None
            )
            return point
        return reused_information_iterate(
            self._problem.blocks, self._inverse_information, coefficients, fits
        )

    def should_stop(self, point: Iterate, step: Floats, lengths: Floats) -> Mask:
        length = float(lengths[0])
        self.completely_separated = point.max_loss[0] < 0.69 and not self._problem.has_offset
        done = point.exact and length < self._near and self._is_final_step(point, step, length)
        if point.exact and self._correctable and length > _DIVERGENT_STEP_RATIO * self._last_length:
            # Newton crawls along a separating direction, and a sample makes it cheap to look.
            self.diverging |= (
                self._detect_divergence
                and largest_log_odds_step(self._problem.pilot_blocks, step) > _FINITE_MLE_BOUND
            )
        if self._reuse_information and length < np.inf and not done:
            self._refresh = self._needs_information(point, step, length)
        self._last_length = max(length, 1e-300)
        return np.array([done or self.diverging or self.completely_separated])

    def _is_final_step(self, point: Iterate, step: Floats, length: float) -> bool:
        problem, unlike = self._problem, self._pilot_discrepancy(point)
        rows = problem.pilot_blocks if unlike < _MAX_PILOT_DISCREPANCY else problem.blocks
        moved = largest_log_odds_step(rows, step)
        self.diverging = self._detect_divergence and moved >= _FINITE_MLE_BOUND
        if (
            unlike < _MAX_PILOT_DISCREPANCY
            and self._correctable
            and _NEGLIGIBLE_CHANGE < moved < self._tolerance / unlike
        ):
            self._last_step = step
            return True
        # Below 1e-9 standard errors, a step is rounding error however far one outlier moves.
        return moved < self._tolerance or (length < 1e-9 and moved < _FINITE_MLE_BOUND)

    def _needs_information(self, point: Iterate, step: Floats, length: float) -> bool:
        """Whether the next point is likely to be the last, or cheap steps have stopped paying."""
        shrinkage = length / self._last_length or 0.1
        stalled = not point.exact and shrinkage > 0.4
        if stalled or length >= 1:
            return stalled
        if point.exact or not self._reach_in_length:
            self._reach_in_length = largest_log_odds_step(self._problem.pilot_blocks, step) / max(
                length, 1e-300
            )
        moved = length * self._reach_in_length
        if point.exact:
            # Coefficients that still move once the likelihood is flat need exact steps to judge.
            return moved > _FINITE_MLE_BOUND or moved**2 < self._tolerance / 2
        # Cheap steps shrink by about the share by which the sample is unlike the rows.
        unknown = 1.4 * shrinkage if self._correctable else 2
        return moved * shrinkage * unknown < self._tolerance

    def _pilot_discrepancy(self, point: Iterate) -> float:
        """The largest share by which the sample missed a coefficient's exact variance."""
        if self._problem.pilot_sample is None or self._pilot_inverse is None:
            return np.inf
        ratios = point.inverse_information[0].diagonal() / self._pilot_inverse[0].diagonal()
        return max(float(np.abs(np.log(ratios)).max()), 0.02)


# Maximum likelihood: the exact maximum, or the reason that there is none.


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
