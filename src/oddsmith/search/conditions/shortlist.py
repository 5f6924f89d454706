"""The best condition for a slot. Scores shortlist the conditions, and the likelihood decides."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.search.conditions.climbing import climb, heights
from oddsmith.search.conditions.grounds.ground import Ground
from oddsmith.search.conditions.slot import Slot
from oddsmith.search.conditions.splits import Run, Split

_WORK = 3e6  # Fits x rows x (coefficients^2 + 30) for one shortlist: some tens of milliseconds.
_LEAST_SHARE = 0.4  # A score can be as little as half of the likelihood-ratio statistic.
TRIED = 1e-3  # In standard errors: the last step of a fit that is only compared with others.
TIE = 1e-5
_MANY = 24  # Fewer fits cost about as much as one.
_SLACK = 0.05  # In chi-squared: far more than rounding leaves in a bound.


def affordable(slot: Slot, ground: Ground) -> int:
    """How many exact fits one shortlist may have."""
    width = len(slot.coefficients) + 1
    return int(_WORK / (2 * ground.size * (width**2 + 30) + width**3))


def highest_score(slot: Slot) -> Split:
    return _split_at(_shortlist(slot, 1), 0)


def likeliest(slot: Slot, ground: Ground) -> tuple[Split, float, Floats | None]:
    """The best condition, its log-likelihood, and its model's coefficients if they converged."""
    runs = _shortlist(slot, affordable(slot, ground))
    if _firsts(runs)[-1] > _MANY and (bounds := ground.bounds(runs, slot.coefficients)) is not None:
        least, most = (_merits(slot, runs, each) for each in bounds)
        runs = _among(runs, np.flatnonzero(~(most < least.max() - _SLACK)))
    starts = np.tile(np.append(slot.coefficients, 0), (_firsts(runs)[-1], 1))
    (peak,) = climb([ground.trying(runs, starts)], TRIED)
    merits = _merits(slot, runs, heights(peak))
    at = int(np.argmax(merits >= merits.max() - TIE))
    coefficients = peak.coefficients[at] if peak.converged[at] else None
    return _split_at(runs, at), max(heights(peak).item(at), slot.loglik), coefficients


def _shortlist(slot: Slot, most: int) -> list[Run]:
    runs = slot.scan.runs
    scores = np.concatenate([run.scores for run in runs])
    merits = slot.merits(runs, scores).round(6)
    needed = scores - merits + max(merits.max(), 0)
    listed = np.flatnonzero((scores >= _LEAST_SHARE * needed) | (merits == merits.max()))
    if len(listed) > most:
        listed = np.sort(listed[np.argsort(-merits[listed], kind="stable")[:most]])
    return _among(runs, listed)


def _merits(slot: Slot, runs: list[Run], logliks: Floats) -> Floats:
    return slot.merits(runs, 2 * np.maximum(logliks - slot.loglik, 0))


def _firsts(runs: Sequence[Run]) -> list[int]:
    """Where each run starts when their conditions are counted end to end; then their number."""
    return list(accumulate((len(run.cuts) for run in runs), initial=0))


def _split_at(runs: Sequence[Run], at: int) -> Split:
    (run,) = _among(runs, np.array([at]))
    return run.split(run.cuts.item())


def _among(runs: Sequence[Run], listed: Array) -> list[Run]:
    """Just the conditions at these rising places."""
    starts = _firsts(runs)
    spans = pairwise(np.searchsorted(listed, starts).tolist())
    return [
        run.take(listed[first:last] - start)
        for run, start, (first, last) in zip(runs, starts, spans, strict=False)
        if first < last
    ]
