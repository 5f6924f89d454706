"""Target leakage: a column that almost determines the outcome, as one recorded after it does."""

from collections.abc import Iterable, Iterator

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.search.candidates.candidate import Candidate

_MIN_ROWS, _MIN_OF_EACH = 50, 5
_RARE_LEVEL = 10  # Smaller levels are pooled, since some of them are pure by chance.
_FEW_VALUES = 20  # A number with no more values may be a status code, whose order means nothing.
_NEARLY_PERFECT = 0.85  # The squared correlation of a split with the outcome.
# A group this large and this pure, which holds this share of the rarer outcome.
_GROUP_ROWS, _GROUP_PURITY, _GROUP_SHARE = 100, 0.999, 0.25


def leakage_warnings(candidates: Iterable[Candidate]) -> Iterator[str]:
    for candidate in candidates:
        if finding := _finding(candidate):
            yield (
                f"{candidate.name!r} may give the outcome away: {finding}. If it is not known "
                "until the outcome is, leave it out of the formula."
            )


def _finding(candidate: Candidate) -> str | None:
    counts = candidate.observed
    events, others = totals = counts.sum(axis=1)
    n = events + others
    if n < _MIN_ROWS or totals.min() < _MIN_OF_EACH:
        return None
    below = np.hstack([each.cumsum(axis=1) for each in _orders(candidate, counts)])
    yes, no = sides = np.hstack([below, totals[:, np.newaxis] - below])
    size = yes + no
    variances = np.maximum(size * (n - size), 1) * events * others
    if np.max((yes * others - no * events) ** 2 / variances) >= _NEARLY_PERFECT:
        right = np.max(yes + others - no)
        return f"one split of it predicts {right:,.0f} of the {n:,.0f} rows correctly"
    rarer = sides[totals.argmin()]
    pure = rarer[rarer >= _GROUP_PURITY * size].max(initial=0)
    if pure >= max(_GROUP_ROWS, _GROUP_SHARE * totals.min()):
        return (
            f"one split of it picks out {pure:,.0f} of the {totals.min():,.0f} rows "
            f"{'with' if events <= others else 'without'} the event, and next to no others"
        )
    return None


def _orders(candidate: Candidate, counts: Floats) -> Iterator[Floats]:
    """The counts by code, in each order whose splits are tried."""
    if not candidate.levels:
        yield counts
        yield np.roll(counts, 1, axis=1)  # With the missing values first.
    if candidate.levels or candidate.n_regular_codes <= _FEW_VALUES:
        rare = candidate.n < _RARE_LEVEL
        pooled = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
        yield pooled[:, np.argsort(pooled[0] / np.maximum(pooled.sum(axis=0), 1))]
