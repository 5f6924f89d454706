"""The best condition to add. Score statistics make a shortlist, and the likelihood decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import sqrt

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.lazy import lazy
from oddsmith.model.search_record import Multiplicity
from oddsmith.search.conditions.candidate_fits import maximised_logliks
from oddsmith.search.conditions.evaluators import SplitEvaluator
from oddsmith.search.conditions.max_statistic import (
    THRESHOLD_OPTIMISM,
    selection_adjusted_p,
    simultaneous_critical_value,
)
from oddsmith.search.conditions.score_scan import ScoreScan
from oddsmith.search.conditions.splits import NestedSplits, Split, Splits

_WORK_BUDGET = (
    3e6  # Fits x rows x (coefficients^2 + 30) for one shortlist: some tens of milliseconds.
)
_MIN_SCORE_RATIO = 0.4  # A score can be as little as half of the likelihood-ratio statistic.
# In standard errors: the last step of a fit that is only compared with others.
TRIAL_TOLERANCE = 1e-3
LOGLIK_TIE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class SelectionStep:
    """A fitted base model, with the score statistic of every condition that could be added."""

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
        """Each column's 5% critical value, which rises with its number of conditions."""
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
        excess = self.chi2(loglik) - self.critical_chi2.get(split.column, np.inf)
        return float(_prefer_missing_indicator(excess, not split.holds[:-1].any()))

    def excess_chi2_by_run(self, runs: Sequence[NestedSplits], chi2: Floats) -> Floats:
        """How far each condition's chi-squared exceeds its column's critical value."""
        critical = np.repeat(
            [self.critical_chi2[x.column] for x in runs], [len(x.cuts) for x in runs]
        )
        only_missing = np.concatenate([run.cuts > run.rank[:-1].max() for run in runs])
        return _prefer_missing_indicator(chi2 - critical, only_missing)


def _prefer_missing_indicator(excess: float | Floats, only_missing: bool | Mask) -> Floats:
    """Favour `missing(x)` over a threshold that does little but isolate the missing values."""
    return np.asarray(excess + 2 * THRESHOLD_OPTIMISM * (only_missing & (excess > 0)))


def max_exact_fits(step: SelectionStep, evaluator: SplitEvaluator) -> int:
    """How many exact fits one shortlist may have."""
    width = len(step.coefficients) + 1
    return int(_WORK_BUDGET / (2 * evaluator.n_rows * (width**2 + 30) + width**3))


def best_by_score(step: SelectionStep) -> Split:
    return _split_at(_shortlist(step, 1), 0)


def best_by_likelihood(
    step: SelectionStep, evaluator: SplitEvaluator
) -> tuple[Split, float, Floats | None]:
    """The best condition, its log-likelihood, and its model's coefficients if they converged."""
    runs = _shortlist(step, max_exact_fits(step, evaluator))
    starts = np.tile(np.append(step.coefficients, 0), (_run_offsets(runs)[-1], 1))
    optimum = evaluator.split_fits(runs, starts).fit(TRIAL_TOLERANCE)
    excess = step.excess_chi2_by_run(
        runs, 2 * np.maximum(maximised_logliks(optimum) - step.loglik, 0)
    )
    at = int(np.argmax(excess >= excess.max() - LOGLIK_TIE_TOLERANCE))
    coefficients = optimum.coefficients[at] if optimum.converged[at] else None
    return _split_at(runs, at), max(maximised_logliks(optimum).item(at), step.loglik), coefficients


def _shortlist(step: SelectionStep, max_fits: int) -> list[NestedSplits]:
    runs = step.scan.runs
    scores = np.concatenate([run.scores for run in runs])
    excess = step.excess_chi2_by_run(runs, scores).round(6)
    needed = scores - excess + max(excess.max(), 0)
    listed = np.flatnonzero((scores >= _MIN_SCORE_RATIO * needed) | (excess == excess.max()))
    if len(listed) > max_fits:
        listed = np.sort(listed[np.argsort(-excess[listed], kind="stable")[:max_fits]])
    return _take_splits(runs, listed)


def _run_offsets(runs: Sequence[NestedSplits]) -> list[int]:
    """Where each run starts when their conditions are counted end to end; then their number."""
    return list(accumulate((len(run.cuts) for run in runs), initial=0))


def _split_at(runs: Sequence[NestedSplits], at: int) -> Split:
    (run,) = _take_splits(runs, np.array([at]))
    return run.split(run.cuts.item())


def _take_splits(runs: Sequence[NestedSplits], listed: Array) -> list[NestedSplits]:
    """The conditions at these increasing indices, counted across the runs."""
    starts = _run_offsets(runs)
    spans = pairwise(np.searchsorted(listed, starts).tolist())
    return [
        run.take(listed[first:last] - start)
        for run, start, (first, last) in zip(runs, starts, spans, strict=False)
        if first < last
    ]
