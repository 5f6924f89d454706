"""The binomial likelihood as an objective for Newton's method."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import InMemoryStream, SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import likelihood_sums, max_log_odds_change
from oddsmith.optimize.likelihood_sums import LikelihoodSums, iterate_from_sums
from oddsmith.optimize.newton import Iterate, OptimizeResult, newton

# Added to the diagonal of the information, relative to it, so that separation leaves it invertible.
_DAMPING = 1e-11
_MIN_CELLS_TO_SPLIT, _CELLS_PER_PAIR = 400_000, 1_500_000


def exact_iterate(blocks: Stream[BinomialBlock], coefficients: Floats, _fits: Array) -> Iterate:
    return iterate_from_sums(likelihood_sums(blocks, coefficients))


def likelihood_supremum(
    sums_at: Callable[[Floats, Array], LikelihoodSums],
    start: Floats,
    tolerance: float = 1e-5,
    max_steps: int = 200,
) -> OptimizeResult:
    """The supremum of each fit's log-likelihood, which exists even under separation.

    It is found to within about `tolerance` squared, or 1e-12 of itself if that is more.
    `sums_at` takes what an `Objective` does.
    """

    def objective(coefficients: Floats, fits: Array) -> Iterate:
        sums = sums_at(coefficients, fits)
        assert sums.information is not None
        diagonal = np.einsum("mkk->mk", sums.information)
        diagonal += _DAMPING * diagonal + 1e-200
        return iterate_from_sums(sums)

    def has_converged(point: Iterate, _step: Floats, decrement: Floats) -> Mask:
        # The damping grows with the data and slows the last steps, so the tolerance grows too.
        return np.asarray(decrement < np.maximum(tolerance, 1e-7 * np.sqrt(np.abs(point.value))))

    return newton(objective, start, has_converged, max_steps=max_steps)


def split_for_threads(block: BinomialBlock) -> Stream[BinomialBlock]:
    """Cut a large block into two to eight parts, for the threads to share."""
    pairs = min(-(-(block.dense.size + 4 * len(block) * len(block.coded)) // _CELLS_PER_PAIR), 4)
    if len(block) * block.n_columns < _MIN_CELLS_TO_SPLIT:
        return SingleChunk(block)
    cuts = pairwise(np.linspace(0, len(block), 2 * pairs + 1).astype(int))
    make = cache(lambda start, stop: _contiguous(block.take(slice(start, stop))))
    return InMemoryStream([partial(make, *ends) for ends in cuts], 0)


def _contiguous(block: BinomialBlock) -> BinomialBlock:
    return replace(block, dense=np.ascontiguousarray(block.dense))


def largest_log_odds_step(blocks: Stream[BinomialBlock], step: Floats) -> float:
    """The most that one fit's step changes any row's linear predictor."""
    return blocks.fold(lambda block: float(max_log_odds_change(step, block)[0]), max)
