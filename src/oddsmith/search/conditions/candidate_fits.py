"""Maximised log-likelihoods of many models, which share each pass over the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import block_sums
from oddsmith.families.binary.objectives import likelihood_supremum
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import OptimizeResult

_PILOT_TOLERANCE = 0.5  # In standard errors.
_PILOT_STEPS = 8  # A fit that needs more is separated in the sample, and gains nothing from it.
_MAX_STEPS = 200


class TrialFits(NamedTuple):
    """Models with equally many coefficients, one to each row of `starts`.

    `make_block` takes a chunk of `rows` or `pilot_sample`, and the indices of the unfinished fits.
    """

    rows: Stream[Any]
    pilot_sample: Stream[Any] | None
    make_block: Callable[[Any, Array], BinomialBlock]
    starts: Floats

    def fit(self, tolerance: float, *, warm: bool = False) -> OptimizeResult:
        """Each log-likelihood's supremum, to within `tolerance` squared, even under separation.

        Unless the starts are `warm`, fits to the pilot sample replace them.
        """
        starts = self.starts
        if self.pilot_sample is not None and not warm:
            pilot = self._maximise(self.pilot_sample, starts, _PILOT_TOLERANCE, _PILOT_STEPS)
            starts = np.where(pilot.converged[:, np.newaxis], pilot.coefficients, starts)
        return self._maximise(self.rows, starts, tolerance, _MAX_STEPS)

    def _maximise(
        self, rows: Stream[Any], starts: Floats, tolerance: float, max_steps: int
    ) -> OptimizeResult:
        make_block = self.make_block

        def sums_at(coefficients: Floats, fits: Array) -> LikelihoodSums:
            return rows.fold(
                lambda chunk: block_sums(coefficients, True, make_block(chunk, fits)), add_sums
            )

        return likelihood_supremum(sums_at, starts, tolerance, max_steps)


def maximised_logliks(optimum: OptimizeResult) -> Floats:
    return np.where(optimum.converged, optimum.value, -np.inf)
