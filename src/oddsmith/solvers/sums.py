"""A log-likelihood with its gradient and information, as sums that add over blocks of rows."""

from typing import NamedTuple

import numpy as np

from oddsmith.batch import Floats
from oddsmith.solvers.matrices import invert
from oddsmith.solvers.newton import Point


class Sums(NamedTuple):
    """For m parameter vectors of length k."""

    loglik: Floats  # (m,)
    gradient: Floats  # (m, k)
    curvature: Floats | None  # (m, k, k)
    worst: Floats  # (m,): about minus the log-probability of the least likely observation.


def add_sums(first: Sums, second: Sums) -> Sums:
    curvature = first.curvature
    if curvature is not None and second.curvature is not None:
        curvature += second.curvature
    return Sums(
        first.loglik + second.loglik,
        first.gradient + second.gradient,
        curvature,
        np.maximum(first.worst, second.worst),
    )


def point_of(sums: Sums) -> Point:
    assert sums.curvature is not None
    return Point(sums.loglik, sums.gradient, invert(sums.curvature), sums.worst)
