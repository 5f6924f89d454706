"""The rows of a fit, counted by their pattern of conditions and categories."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.counts import sums_by_pattern
from oddsmith.design.design import Design
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError
from oddsmith.model.fit import Fit
from oddsmith.solvers.likelihood import sigmoid
from oddsmith.sources.stream import grouped_merge

MAX_PATTERNS = 2_000_000

_Sums = list[tuple[list[Array], list[Floats]]]


@dataclass(frozen=True)
class CovariatePatterns:
    """`levels` has an array for each of the design's discrete factors. Counts are weighted."""

    levels: list[Array]
    yes: Floats
    no: Floats
    expected: Floats  # The events that the model predicts.

    def __len__(self) -> int:
        return len(self.yes)


def discrete_factors(design: Design) -> list[int]:
    return [at for at, factor in enumerate(design.factors) if factor.discrete]


def has_continuous_terms(design: Design) -> bool:
    """Whether rows of one pattern can differ in their prediction."""
    return design.plan.special.offset is not None or not all(
        each.discrete for each in design.factors
    )


def at_means(design: Design, levels: list[Array], rows: int) -> list[Array]:
    """Every factor's values in these patterns, with each number at its mean."""
    given = dict(zip(discrete_factors(design), levels, strict=True))
    return [
        given.get(at, np.broadcast_to(factor.mean, rows))
        for at, factor in enumerate(design.factors)
    ]


def observed_patterns(fit: Fit) -> CovariatePatterns:
    design = fit.model.design
    factors = discrete_factors(design)
    sizes = [design.factors[at].n_levels for at in factors]
    merge = grouped_merge(partial(_combined, sizes), lambda part: len(part[1][0]), 200_000)
    with fit.predictions(factors) as rows:
        parts = rows.fold(partial(_count, design.weight_scale, sizes), merge)
    levels, (yes, no, expected) = _combined(sizes, parts)
    return CovariatePatterns(levels, yes, no, expected)


def _count(weight_scale: float, sizes: list[int], rows: Rows) -> _Sums:
    p, codes = sigmoid(rows.values[0]), rows.values[1:]
    if not rows.single:
        yes, no = rows.weighted_outcomes(weight_scale)
        return [sums_by_pattern(codes, sizes, len(rows), [yes, no, (yes + no) * p])]
    # Counting is faster than summing, so the event goes into the key.
    levels, (n, expected) = sums_by_pattern([*codes, rows.response], [*sizes, 2], len(p), [None, p])
    yes = n * levels.pop()
    return [(levels, [yes, n - yes, expected])]


def _combined(sizes: list[int], parts: _Sums) -> tuple[list[Array], list[Floats]]:
    codes, sums = (
        [np.concatenate(each) for each in zip(*side, strict=True)]
        for side in zip(*parts, strict=True)
    )
    codes, sums = sums_by_pattern(codes, sizes, len(sums[0]), sums)
    if len(sums[0]) > MAX_PATTERNS:
        raise OddsmithError(
            f"The rows show more than {MAX_PATTERNS:,} patterns, the limit for an odds table. "
            "Use odds_ratios(), or fit fewer conditions and categories."
        )
    return codes, sums
