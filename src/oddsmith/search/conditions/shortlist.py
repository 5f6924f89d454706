"""The best condition for a slot. Scores shortlist the conditions, and the likelihood decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import sqrt

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.lazy import lazy
from oddsmith.model.search_record import Multiplicity
from oddsmith.search.conditions.candidate_fits import fit_trials, maximised_logliks
from oddsmith.search.conditions.evaluators import SplitEvaluator
from oddsmith.search.conditions.max_statistic import (
    THRESHOLD_OPTIMISM,
    selection_adjusted_p,
    simultaneous_critical_value,
)
from oddsmith.search.conditions.score_scan import ScoreScan
from oddsmith.search.conditions.splits import NestedSplits, Split, Splits

# The place for one more condition, and how its claimants are ranked.


@dataclass(frozen=True)
class SelectionStep:
    """The place for one more condition beside a base model, and all that could fill it."""

    base: Splits  # In the order of their coefficients.
    coefficients: Floats
    loglik: float
    scan: ScoreScan

    def coefficients_of(self, order: Splits) -> Floats:
        """The base model's coefficients, with its conditions' in another order."""
        staying = len(self.coefficients) - len(order)
        return self.coefficients[[*range(staying), *(staying + self.base.index(x) for x in order)]]

    @lazy
    def critical_chi2(self) -> dict[int, float]:
        """The chi-squared that is significant in each column. More conditions raise it."""
        return {
            at: simultaneous_critical_value(each, 0.95) ** 2
            for at, each in self.scan.multiplicities.items()
        }

    def multiplicity(self, split: Split) -> Multiplicity:
        return self.scan.multiplicities.get(split.column, Multiplicity())

    def chi2(self, loglik: float) -> float:
        return max(2 * (loglik - self.loglik), 0)

    def p(self, split: Split, loglik: float) -> float:
        return selection_adjusted_p(self.multiplicity(split), sqrt(self.chi2(loglik)))

    def excess_chi2(self, split: Split, loglik: float) -> float:
        spare = self.chi2(loglik) - self.critical_chi2.get(split.column, np.inf)
        return float(_prefer_missing_indicator(spare, not split.holds[:-1].any()))

    def excess_chi2_by_run(self, runs: Sequence[NestedSplits], chi2: Floats) -> Floats:
        """How far each condition's chi-squared exceeds its column's hurdle, run after run."""
        hurdles = np.repeat(
            [self.critical_chi2[x.column] for x in runs], [len(x.cuts) for x in runs]
        )
        only_gaps = np.concatenate([run.cuts > run.rank[:-1].max() for run in runs])
        return _prefer_missing_indicator(chi2 - hurdles, only_gaps)


def _prefer_missing_indicator(spare: float | Floats, only_gaps: bool | Mask) -> Floats:
    """A threshold whose chief work is to set the gaps apart should lose to `missing(x)`."""
    return np.asarray(spare + 2 * THRESHOLD_OPTIMISM * (only_gaps & (spare > 0)))


# The best condition for a slot. Scores shortlist the conditions, and the likelihood decides.

_WORK = 3e6  # Fits x rows x (coefficients^2 + 30) for one shortlist: some tens of milliseconds.
_MIN_SHARE = 0.4  # A score can be as little as half of the likelihood-ratio statistic.
# In standard errors: the last step of a fit that is only compared with others.
TRIAL_TOLERANCE = 1e-3
LOGLIK_TIE_TOLERANCE = 1e-5
_MANY = 24  # Fewer fits cost about as much as one.
_SLACK = 0.05  # In chi-squared: far more than rounding leaves in a bound.


def max_exact_fits(slot: SelectionStep, ground: SplitEvaluator) -> int:
    """How many exact fits one shortlist may have."""
    width = len(slot.coefficients) + 1
    return int(_WORK / (2 * ground.n_rows * (width**2 + 30) + width**3))


def best_by_score(slot: SelectionStep) -> Split:
    return _split_at(_shortlist(slot, 1), 0)


def best_by_likelihood(
    slot: SelectionStep, ground: SplitEvaluator
) -> tuple[Split, float, Floats | None]:
    """The best condition, its log-likelihood, and its model's coefficients if they converged."""
    runs = _shortlist(slot, max_exact_fits(slot, ground))
    if (
        _run_offsets(runs)[-1] > _MANY
        and (bounds := ground.loglik_bounds(runs, slot.coefficients)) is not None
    ):
        least, most = (_excess_chi2(slot, runs, each) for each in bounds)
        runs = _among(runs, np.flatnonzero(~(most < least.max() - _SLACK)))
    starts = np.tile(np.append(slot.coefficients, 0), (_run_offsets(runs)[-1], 1))
    (peak,) = fit_trials([ground.split_fits(runs, starts)], TRIAL_TOLERANCE)
    merits = _excess_chi2(slot, runs, maximised_logliks(peak))
    at = int(np.argmax(merits >= merits.max() - LOGLIK_TIE_TOLERANCE))
    coefficients = peak.coefficients[at] if peak.converged[at] else None
    return _split_at(runs, at), max(maximised_logliks(peak).item(at), slot.loglik), coefficients


def _shortlist(slot: SelectionStep, most: int) -> list[NestedSplits]:
    runs = slot.scan.runs
    scores = np.concatenate([run.scores for run in runs])
    merits = slot.excess_chi2_by_run(runs, scores).round(6)
    needed = scores - merits + max(merits.max(), 0)
    listed = np.flatnonzero((scores >= _MIN_SHARE * needed) | (merits == merits.max()))
    if len(listed) > most:
        listed = np.sort(listed[np.argsort(-merits[listed], kind="stable")[:most]])
    return _among(runs, listed)


def _excess_chi2(slot: SelectionStep, runs: list[NestedSplits], logliks: Floats) -> Floats:
    return slot.excess_chi2_by_run(runs, 2 * np.maximum(logliks - slot.loglik, 0))


def _run_offsets(runs: Sequence[NestedSplits]) -> list[int]:
    """Where each run starts when their conditions are counted end to end; then their number."""
    return list(accumulate((len(run.cuts) for run in runs), initial=0))


def _split_at(runs: Sequence[NestedSplits], at: int) -> Split:
    (run,) = _among(runs, np.array([at]))
    return run.split(run.cuts.item())


def _among(runs: Sequence[NestedSplits], listed: Array) -> list[NestedSplits]:
    """Just the conditions at these rising places."""
    starts = _run_offsets(runs)
    spans = pairwise(np.searchsorted(listed, starts).tolist())
    return [
        run.take(listed[first:last] - start)
        for run, start, (first, last) in zip(runs, starts, spans, strict=False)
        if first < last
    ]
