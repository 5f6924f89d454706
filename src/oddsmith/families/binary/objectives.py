"""The ordinary likelihood as Newton's method takes it: with its own curvature, or a cheaper one."""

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
from oddsmith.optimize.newton import Iterate, Objective, OptimizeResult, newton


def likelihood_objective(
    blocks: Stream[BinomialBlock], sample: BinomialBlock | None = None
) -> Objective:
    """With a `sample`, the curvature is the sample's: the value and gradient are still exact."""
    return (
        partial(exact_iterate, blocks)
        if sample is None
        else partial(_pilot_information_iterate, blocks, split_for_threads(sample))
    )


def _pilot_information_iterate(
    blocks: Stream[BinomialBlock], sample: Stream[BinomialBlock], coefficients: Floats, fits: Array
) -> Iterate:
    inverse = exact_iterate(sample, coefficients, fits).inverse_information
    if np.isnan(inverse[:, 0, 0]).any():
        return exact_iterate(blocks, coefficients, fits)
    return reused_information_iterate(blocks, inverse, coefficients, fits)


def exact_iterate(blocks: Stream[BinomialBlock], coefficients: Floats, _fits: Array) -> Iterate:
    return iterate_from_sums(likelihood_sums(blocks, coefficients))


def reused_information_iterate(
    blocks: Stream[BinomialBlock], inverse: Floats, coefficients: Floats, _fits: Array
) -> Iterate:
    sums = likelihood_sums(blocks, coefficients, curvature=False)
    return Iterate(sums.loglik, sums.gradient, inverse, sums.max_loss, exact=False)


def likelihood_supremum(
    sums_at: Callable[[Floats, Array], LikelihoodSums],
    start: Floats,
    tolerance: float = 1e-5,
    most_steps: int = 200,
) -> OptimizeResult:
    """The highest likelihood that many fits approach, whether or not it has a finite place.

    It is found to within about `tolerance` squared, or 1e-12 of itself if that is more.
    `sums_at` takes what an `Objective` does.
    """

    def point(coefficients: Floats, fits: Array) -> Iterate:
        sums = sums_at(coefficients, fits)
        assert sums.information is not None
        # A little extra curvature shortens only steps along which there is nothing left to gain.
        diagonal = np.einsum("mkk->mk", sums.information)
        diagonal += 1e-11 * diagonal + 1e-200
        return iterate_from_sums(sums)

    def settled(at: Iterate, _step: Floats, length: Floats) -> Mask:
        # The extra curvature grows with the data, and under separation slows such steps to a crawl.
        return np.asarray(length < np.maximum(tolerance, 1e-7 * np.sqrt(np.abs(at.value))))

    return newton(point, start, settled, most_steps=most_steps)


def split_for_threads(block: BinomialBlock) -> Stream[BinomialBlock]:
    """A large block as a few, for the threads to share."""
    count = min(-(-(block.dense.size + 4 * len(block) * len(block.coded)) // 1_500_000), 4)
    if len(block) * block.n_columns < 400_000:
        return SingleChunk(block)
    cuts = pairwise(np.linspace(0, len(block), 2 * count + 1).astype(int))
    make = cache(lambda start, stop: _contiguous(block.take(slice(start, stop))))
    return InMemoryStream([partial(make, *ends) for ends in cuts], 0)


def _contiguous(block: BinomialBlock) -> BinomialBlock:
    return replace(block, dense=np.ascontiguousarray(block.dense))


def largest_log_odds_step(blocks: Stream[BinomialBlock], step: Floats) -> float:
    """One fit's step's reach over all the blocks."""
    return blocks.fold(lambda block: float(max_log_odds_change(step, block)[0]), max)
