"""The pace of one maximum-likelihood fit: when to take a curvature, and when to stop."""

from functools import partial

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.solvers.likelihood import curvature_change, total
from oddsmith.solvers.matrices import LARGE, inflation
from oddsmith.solvers.newton import Peak, Point, newton, times
from oddsmith.solvers.objectives import cheap_point, farthest
from oddsmith.solvers.problem import STEPS_IN_ROUND, Problem
from oddsmith.solvers.sums import point_of
from oddsmith.sources.stream import Ready

_NARROW, _WIDE = 16, 60
_ALIKE = 0.5  # The most by which a sample that is like all the rows misses a variance, as a log.
_BLURRED = 4e6  # An inflation of a variance from which sandwich errors lose their sixth digit.
_NOTHING = 1e-9  # A reach that changes no error worth correcting.
_CRAWL = 0.5  # Steps along a separating direction shrink by exp(-1 / 2).
_CERTAIN = 0.5  # Below 1, a step's reach proves that a finite maximum exists (Stiemke's lemma).


class Climb:
    """Paces one fit: cheap steps on an old curvature while they pay, and exact ones to finish.

    The last curvature is that of the point before the last step. A step of reach r changes each
    row's curvature by at most r, and so each error by at most r / 2. A sample that is like all
    the rows measures that change, and leaves unknown only the share by which it differs from them.
    """

    def __init__(self, of_sample: Floats | None, first: Point | None, watch: bool = True) -> None:
        self._of_sample, self._first, self._watch = of_sample, first, watch
        self._inverse = of_sample if first is None else first.inverse
        self._curvature: Floats | None = None
        self.all_right = False  # Every row is on its own outcome's side: complete separation.
        self.drifting = False  # The likelihood has stopped rising, but the coefficients have not.

    def run(self, problem: Problem, start: Floats) -> Peak:
        self._problem, self._refresh, self._last_length = problem, False, np.inf
        width, sample = len(problem.start), problem.sample
        guided = sample is not None and width > _NARROW
        self._cheap = guided or width >= _WIDE  # The curvature is worth many cheap steps.
        self._correctable = sample is not None and width < LARGE
        self._goal = 2e-6 if guided else 1e-8 if sample is None else 3e-8
        self._near = 1e-3 if isinstance(problem.blocks, Ready) else 0.1
        self._reach_in_length = 0.0  # A step's reach over its length, which changes little.
        self._last_step: Floats | None = None  # Where the curvature must be corrected for it.
        peak = newton(
            self.point,
            start,
            self.settled,
            most_steps=STEPS_IN_ROUND,
            secants_within=np.inf,
            first=self._first,
        )
        self._inverse = self._first = None
        if self.drifting:
            # The climb may go on from here, and nothing has checked the last step.
            step = times(peak.inverse, peak.gradient)
            return peak._replace(coefficients=peak.coefficients - step)
        if self._last_step is None:
            return peak
        change = problem.stand_in.fold(
            partial(curvature_change, peak.coefficients, self._last_step)
        )
        return peak._replace(inverse=peak.inverse - peak.inverse @ change @ peak.inverse)

    def blurred(self, peak: Peak) -> bool:
        """Whether the columns are so alike in the rows that have curvature as to cost digits."""
        curvature = self._curvature
        return curvature is not None and bool(inflation(curvature, peak.inverse)[0] > _BLURRED)

    def point(self, coefficients: Floats, fits: Array) -> Point:
        if self._refresh or self._inverse is None or not self._cheap:
            sums = total(self._problem.blocks, coefficients)
            point, self._curvature = point_of(sums), sums.curvature
            self._inverse = point.inverse if point.inverse[0, 0, 0] > 0 else None
            return point
        return cheap_point(self._problem.blocks, self._inverse, coefficients, fits)

    def settled(self, point: Point, step: Floats, lengths: Floats) -> Mask:
        length = float(lengths[0])
        self.all_right = point.worst[0] < 0.69 and not self._problem.has_offset
        done = point.exact and length < self._near and self._is_last(point, step, length)
        if point.exact and self._correctable and length > _CRAWL * self._last_length:
            # Newton crawls along a separating direction, and a sample makes it cheap to look.
            self.drifting |= self._watch and farthest(self._problem.stand_in, step) > _CERTAIN
        if self._cheap and length < np.inf and not done:
            self._refresh = self._needs_curvature(point, step, length)
        self._last_length = max(length, 1e-300)
        return np.array([done or self.drifting or self.all_right])

    def _is_last(self, point: Point, step: Floats, length: float) -> bool:
        problem, unlike = self._problem, self._unlikeness(point)
        rows = problem.stand_in if unlike < _ALIKE else problem.blocks
        moved = farthest(rows, step)
        self.drifting = self._watch and moved >= _CERTAIN
        if unlike < _ALIKE and self._correctable and _NOTHING < moved < self._goal / unlike:
            self._last_step = step
            return True
        # Below 1e-9 standard errors, a step is rounding error however far one outlier moves.
        return moved < self._goal or (length < 1e-9 and moved < _CERTAIN)

    def _needs_curvature(self, point: Point, step: Floats, length: float) -> bool:
        """Whether the next point is likely to be the last, or cheap steps have stopped paying."""
        shrinkage = length / self._last_length or 0.1
        stalled = not point.exact and shrinkage > 0.4
        if stalled or length >= 1:
            return stalled
        if point.exact or not self._reach_in_length:
            self._reach_in_length = farthest(self._problem.stand_in, step) / max(length, 1e-300)
        moved = length * self._reach_in_length
        if point.exact:
            # Coefficients that still move once the likelihood is flat need exact steps to judge.
            return moved > _CERTAIN or moved**2 < self._goal / 2
        # Cheap steps shrink by about the share by which the sample is unlike the rows.
        unknown = 1.4 * shrinkage if self._correctable else 2
        return moved * shrinkage * unknown < self._goal

    def _unlikeness(self, point: Point) -> float:
        """The largest share by which the sample missed a coefficient's exact variance."""
        if self._problem.sample is None or self._of_sample is None:
            return np.inf
        ratios = point.inverse[0].diagonal() / self._of_sample[0].diagonal()
        return max(float(np.abs(np.log(ratios)).max()), 0.02)
