"""A log-likelihood with its gradient and information, as sums that add over blocks of rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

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


def stack_sums(each: Iterable[tuple[Any, Floats, Floats | None, Any]]) -> LikelihoodSums:
    """The sums of single parameter vectors as one. Only those that have information add theirs."""
    loglik, gradient, matrices, max_loss = zip(*each, strict=True)
    given = [x for x in matrices if x is not None]
    information = np.array(given) if given else None
    return LikelihoodSums(np.array(loglik), np.array(gradient), information, np.array(max_loss))


def iterate_from_sums(sums: LikelihoodSums) -> Iterate:
    assert sums.information is not None
    return Iterate(sums.loglik, sums.gradient, invert(sums.information), sums.max_loss)
