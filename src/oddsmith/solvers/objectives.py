"""The ordinary likelihood as Newton's method takes it: with its own curvature, or a cheaper one."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.design.block import Block
from oddsmith.solvers.likelihood import reach, total
from oddsmith.solvers.newton import Objective, Peak, Point, newton
from oddsmith.solvers.sums import Sums, point_of
from oddsmith.sources.stream import Ready, Slices, Stream


def likelihood(blocks: Stream[Block], sample: Block | None = None) -> Objective:
    """With a `sample`, the curvature is the sample's: the value and gradient are still exact."""
    return (
        partial(exact_point, blocks)
        if sample is None
        else partial(_guided_point, blocks, in_parts(sample))
    )


def _guided_point(
    blocks: Stream[Block], sample: Stream[Block], coefficients: Floats, fits: Array
) -> Point:
    inverse = exact_point(sample, coefficients, fits).inverse
    if np.isnan(inverse[:, 0, 0]).any():
        return exact_point(blocks, coefficients, fits)
    return cheap_point(blocks, inverse, coefficients, fits)


def exact_point(blocks: Stream[Block], coefficients: Floats, _fits: Array) -> Point:
    return point_of(total(blocks, coefficients))


def cheap_point(
    blocks: Stream[Block], inverse: Floats, coefficients: Floats, _fits: Array
) -> Point:
    sums = total(blocks, coefficients, curvature=False)
    return Point(sums.loglik, sums.gradient, inverse, sums.worst, exact=False)


def supremum(
    sums_at: Callable[[Floats, Array], Sums],
    start: Floats,
    tolerance: float = 1e-5,
    most_steps: int = 200,
) -> Peak:
    """The highest likelihood that many fits approach, whether or not it has a finite place.

    It is found to within about `tolerance` squared, or 1e-12 of itself if that is more.
    `sums_at` takes what an `Objective` does.
    """

    def point(coefficients: Floats, fits: Array) -> Point:
        sums = sums_at(coefficients, fits)
        assert sums.curvature is not None
        # A little extra curvature shortens only steps along which there is nothing left to gain.
        diagonal = np.einsum("mkk->mk", sums.curvature)
        diagonal += 1e-11 * diagonal + 1e-200
        return point_of(sums)

    def settled(at: Point, _step: Floats, length: Floats) -> Mask:
        # The extra curvature grows with the data, and under separation slows such steps to a crawl.
        return np.asarray(length < np.maximum(tolerance, 1e-7 * np.sqrt(np.abs(at.value))))

    return newton(point, start, settled, most_steps=most_steps)


def in_parts(block: Block) -> Stream[Block]:
    """A large block as a few, for the threads to share."""
    count = min(-(-(block.dense.size + 4 * len(block) * len(block.coded)) // 1_500_000), 4)
    if len(block) * block.width < 400_000:
        return Ready(block)
    cuts = pairwise(np.linspace(0, len(block), 2 * count + 1).astype(int))
    make = cache(lambda start, stop: _contiguous(block.take(slice(start, stop))))
    return Slices([partial(make, *ends) for ends in cuts], 0)


def _contiguous(block: Block) -> Block:
    return replace(block, dense=np.ascontiguousarray(block.dense))


def farthest(blocks: Stream[Block], step: Floats) -> float:
    """One fit's step's reach over all the blocks."""
    return blocks.fold(lambda block: float(reach(step, block)[0]), max)
