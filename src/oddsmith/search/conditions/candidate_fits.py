"""The highest likelihood of many models at once. Models on the same rows share each pass."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import block_sums
from oddsmith.families.binary.objectives import likelihood_supremum
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums
from oddsmith.optimize.newton import OptimizeResult

# Some rows, as the fits that are still running see them.
BlockForFits = Callable[[Array], BinomialBlock]

_SAMPLE_STEPS = 8  # A fit that needs more is separated in the sample, and gains nothing from it.


class TrialFits(NamedTuple):
    """Fits of one width, from `starts`. `make_blocks` takes a part of `rows`, or of their
    `pilot_sample`.
    """

    rows: Stream[Any]
    pilot_sample: Stream[Any] | None
    make_blocks: Callable[[Any], BlockForFits]
    starts: Floats


def fit_trials(
    trials: Sequence[TrialFits], tolerance: float, *, near: bool = False
) -> list[OptimizeResult]:
    """Each fit's height, to within `tolerance` squared even if it has no finite place.

    Unless the starts are `near`, a sample's own fits take their place.
    """
    peaks: dict[int, OptimizeResult] = {}
    for rows, sample in {each[:2] for each in trials}:
        places = [at for at, each in enumerate(trials) if each.rows is rows]
        views, starts = (
            [trials[at].make_blocks for at in places],
            [trials[at].starts for at in places],
        )
        if sample is not None and not near:
            starts = [
                np.where(peak.converged[:, np.newaxis], peak.coefficients, start)
                for peak, start in zip(
                    _fit_batch(sample, views, starts, 0.5, _SAMPLE_STEPS), starts, strict=True
                )
            ]
        peaks.update(zip(places, _fit_batch(rows, views, starts, tolerance, 200), strict=True))
    return [peaks[at] for at in range(len(trials))]


def maximised_logliks(peak: OptimizeResult) -> Floats:
    return np.where(peak.converged, peak.value, -np.inf)


def _fit_batch(
    rows: Stream[Any],
    views: list[Callable[[Any], BlockForFits]],
    starts: list[Floats],
    tolerance: float,
    most_steps: int,
) -> list[OptimizeResult]:
    """One climb, in which narrower fits are filled out with columns of 0."""
    firsts, widths = list(accumulate(map(len, starts), initial=0)), [x.shape[1] for x in starts]
    filled = np.zeros((firsts[-1], max(widths)))
    for first, start in zip(firsts, starts, strict=False):
        filled[first : first + len(start), : start.shape[1]] = start
    seen = rows.map(lambda part: [see(part) for see in views])

    def sums_at(coefficients: Floats, fits: Array) -> LikelihoodSums:
        return seen.fold(partial(_sums, firsts, coefficients, fits), add_sums)

    peak = likelihood_supremum(sums_at, filled, tolerance, most_steps)
    peaks = [OptimizeResult._make(each[slice(*ends)] for each in peak) for ends in pairwise(firsts)]
    return [
        x._replace(coefficients=x.coefficients[:, :k]) for x, k in zip(peaks, widths, strict=True)
    ]


def _sums(
    firsts: list[int], coefficients: Floats, fits: Array, views: list[BlockForFits]
) -> LikelihoodSums:
    if len(views) == 1:
        return block_sums(coefficients, True, views[0](fits))
    loglik, worst = np.empty((2, len(fits)))
    gradient = np.zeros_like(coefficients)
    curvature = np.zeros((*gradient.shape, gradient.shape[1]))
    spans = pairwise(np.searchsorted(fits, firsts).tolist())
    for seen, first, (start, stop) in zip(views, firsts, spans, strict=False):
        if start < stop:
            block, own = seen(fits[start:stop] - first), slice(start, stop)
            k = slice(block.n_columns)
            loglik[own], gradient[own, k], curvature[own, k, k], worst[own] = block_sums(
                coefficients[own, k], True, block
            )
    return LikelihoodSums(loglik, gradient, curvature, worst)
