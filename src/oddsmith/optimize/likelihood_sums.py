"""A log-likelihood with its gradient and information, as sums that add over blocks of rows."""

from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import Iterate


class LikelihoodSums(NamedTuple):
    """For m parameter vectors of length k."""

    loglik: Floats  # (m,)
    gradient: Floats  # (m, k)
    information: Floats | None  # (m, k, k)
    max_loss: Floats  # (m,): about minus the log-probability of the least likely observation.


def add_sums(first: LikelihoodSums, second: LikelihoodSums) -> LikelihoodSums:
    information = first.information
    if information is not None and second.information is not None:
        information += second.information
    return LikelihoodSums(
        first.loglik + second.loglik,
        first.gradient + second.gradient,
        information,
        np.maximum(first.max_loss, second.max_loss),
    )


def iterate_from_sums(sums: LikelihoodSums) -> Iterate:
    assert sums.information is not None
    return Iterate(sums.loglik, sums.gradient, invert(sums.information), sums.max_loss)
