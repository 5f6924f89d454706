"""Forward selection with exchanges: add the best condition, then try to replace each in turn.

Under separation, a model's log-likelihood is its supremum.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.optimize.newton import raise_not_converged
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.conditions.evaluators import EvaluatorCache, SplitEvaluator
from oddsmith.search.conditions.max_statistic import selection_adjusted_p
from oddsmith.search.conditions.score_scan import ScoreScanner, efficient_scores
from oddsmith.search.conditions.shortlist import (
    LOGLIK_TIE_TOLERANCE,
    SelectionStep,
    best_by_likelihood,
    best_by_score,
    max_exact_fits,
)
from oddsmith.search.conditions.splits import Split, Splits, without_split

_BASE_FIT_TOLERANCE = 1e-4  # In standard errors: what may be left for a base model to move.
_MAX_EAGER_CONDITIONS = 8


class BestSplit(NamedTuple):
    split: Split
    loglik: float


class StepwiseSelector:
    """Keeps conditions whose adjusted p-value is at most `alpha`, and caches every model tried."""

    def __init__(self, found: BinnedData, min_group_size: float, alpha: float) -> None:
        self.candidates, self.evaluators = found.candidates, EvaluatorCache(found)
        self._scanner, self._alpha = ScoreScanner(found, min_group_size), alpha
        # After a Newton step of d standard errors, the error is about d^2 / sqrt(n).
        self.step_tolerance = 0.003 * found.prepared.row_counts.n**0.25
        self._coefficients: dict[frozenset[Split], tuple[Splits, Floats]] = {}
        if len(self.evaluators.start) == 1:  # The intercept-only fit has a closed form.
            self._coefficients[frozenset()] = (), self.evaluators.start
        self._steps: dict[frozenset[Split], SelectionStep] = {}
        self._best: dict[frozenset[Split], BestSplit | None] = {}

    def path(self, max_conditions: int) -> list[tuple[Splits, float]]:
        """The selected sets of conditions, from the empty set on, each with its log-likelihood."""
        path: list[tuple[Splits, float]] = [((), self.step((), ()).loglik)]
        deferred = False
        for _ in track(range(4 * max_conditions), "Adding conditions"):
            chosen, loglik = path[-1]
            if len(chosen) >= max_conditions or (best := self.best(chosen, chosen)) is None:
                break
            step = self.step(chosen, chosen)
            # Exchanges may add to its gain, so a small model gives it the benefit of twice that.
            chi2 = step.chi2(best.loglik) * (1 if self._is_large(chosen) else 2)
            if selection_adjusted_p(step.multiplicity(best.split), sqrt(chi2)) > self._alpha:
                break
            trial, after = (*chosen, best.split), best.loglik
            was_deferred, deferred = deferred, self._can_defer_exchanges(trial, max_conditions)
            if not deferred:
                trial, after = self._exchange(*self._settle_thresholds(trial, after))
            improves = after > loglik + LOGLIK_TIE_TOLERANCE and (
                len(trial) <= len(chosen) or step.p(best.split, after) <= self._alpha
            )
            # The path must not end at a model whose exchanges were deferred.
            if not (improves or was_deferred):
                break
            path.append((trial, after))
        return path

    def _is_large(self, chosen: Splits) -> bool:
        """Whether the model has many conditions, and so many rows that each refit is costly."""
        return (
            len(chosen) > _MAX_EAGER_CONDITIONS
            and max_exact_fits(self.step(chosen, chosen), self.evaluators.for_base(chosen, chosen))
            <= 1
        )

    def _can_defer_exchanges(self, chosen: Splits, max_conditions: int) -> bool:
        """In a large model, exchanges wait for as long as another condition is sure to follow.

        They cost one refit for each condition, so this keeps the number of refits linear.
        """
        if len(chosen) >= max_conditions or not self._is_large(chosen):
            return False
        following = self.best(chosen, chosen)
        return following is not None and self.step(chosen, chosen).p(*following) <= self._alpha

    def _settle_thresholds(self, chosen: Splits, loglik: float) -> tuple[Splits, float]:
        """In a large model, maximise over the thresholds and the coefficients in turn.

        That takes one refit for all the thresholds, and leaves few exchanges to be made.
        """
        while self._is_large(chosen):
            step = self.step(chosen, chosen)
            moved = list(step.base)
            for at, gains in enumerate(
                self.evaluators.indicator_gains(step.base, step.coefficients)
            ):
                others = without_split(tuple(moved), moved[at])
                moved[at] = self._scanner.best_threshold(moved[at], gains, others)
            trial = tuple(moved)
            if (after := self.step(trial, trial).loglik) <= loglik + LOGLIK_TIE_TOLERANCE:
                break
            chosen, loglik = trial, after
        return chosen, loglik

    def step(self, base: Splits, superset: Splits) -> SelectionStep:
        """The fit of `base` and its score scan. `superset` is as in `EvaluatorCache.for_base`."""
        key = frozenset(base)
        if key not in self._steps:
            base, coefficients = self._coefficients.get(key, (base, None))
            evaluator = self.evaluators.for_base(base, superset)
            if coefficients is None:
                start = np.append(self.evaluators.start, np.zeros(len(base)))
                coefficients = _base_coefficients(evaluator, start, self.step_tolerance, warm=False)
            sums, by_code = evaluator.score_sums(coefficients)
            by_code, decrement = efficient_scores(sums, by_code)
            if decrement > _BASE_FIT_TOLERANCE:
                coefficients = _base_coefficients(
                    evaluator, coefficients, _BASE_FIT_TOLERANCE / 10, warm=True
                )
                sums, by_code = evaluator.score_sums(coefficients)
                by_code, decrement = efficient_scores(sums, by_code)
            found = self._scanner.scan(by_code, base)
            self._steps[key] = SelectionStep(
                base, coefficients, sums.loglik.item() + decrement**2 / 2, found
            )
        return self._steps[key]

    def best(self, base: Splits, superset: Splits) -> BestSplit | None:
        """The condition whose likelihood-ratio statistic is highest above its critical value."""
        key, step = frozenset(base), self.step(base, superset)
        if key not in self._best:
            self._best[key] = self._best_by_likelihood(step, superset) if step.scan.runs else None
        return self._best[key]

    def _best_by_likelihood(self, step: SelectionStep, superset: Splits) -> BestSplit:
        evaluator = self.evaluators.for_base(step.base, superset)
        if max_exact_fits(step, evaluator) <= 1:
            # On so many rows the score decides, and the fit is used again.
            model = (*step.base, best_by_score(step))
            return BestSplit(model[-1], self.step(model, model).loglik)
        split, loglik, coefficients = best_by_likelihood(step, evaluator)
        if coefficients is not None:
            self._coefficients[frozenset((*step.base, split))] = (*step.base, split), coefficients
        return BestSplit(split, loglik)

    def _exchange(self, chosen: Splits, loglik: float) -> tuple[Splits, float]:
        """Exchange conditions until none has a better, dropping any that then adds too little."""
        seen = {frozenset(chosen)}
        while True:
            for split in chosen:
                rest = without_split(chosen, split)
                step, best = self.step(rest, chosen), self.best(rest, chosen)
                if best is None or frozenset((*rest, best.split)) in seen:
                    continue
                if step.excess_chi2(*best) > step.excess_chi2(split, loglik) + LOGLIK_TIE_TOLERANCE:
                    if self._is_large(chosen):  # Go on round the conditions; do not start again.
                        at = chosen.index(split)
                        rest = rest[at:] + rest[:at]
                    chosen, loglik = (*rest, best.split), best.loglik
                    seen.add(frozenset(chosen))
                    break
            else:
                steps = {each: self.step(without_split(chosen, each), chosen) for each in chosen}
                p = {each: step.p(each, loglik) for each, step in steps.items()}
                if max(p.values(), default=0) <= self._alpha:
                    return chosen, loglik
                weakest = max(p, key=p.__getitem__)
                chosen, loglik = without_split(chosen, weakest), steps[weakest].loglik


def _base_coefficients(
    evaluator: SplitEvaluator, start: Floats, tolerance: float, *, warm: bool
) -> Floats:
    optimum = evaluator.base_fit(start).fit(tolerance, warm=warm)
    if not optimum.converged[0]:
        raise_not_converged()
    return np.asarray(optimum.coefficients[0])
