"""The joint choice: add the best condition, let each in turn give way to a better, and repeat.

Under separation, a model's likelihood is the height that it approaches.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.optimize.newton import raise_not_converged
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.conditions.candidate_fits import fit_trials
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


class BestSplit(NamedTuple):
    split: Split
    loglik: float


class StepwiseSelector:
    """Remembers every slot that it has looked at. A condition stays if its p is at most `alpha`."""

    def __init__(self, found: BinnedData, fewest: float, alpha: float) -> None:
        self.candidates, self.evaluators = found.candidates, EvaluatorCache(found)
        self._scanner, self._alpha = ScoreScanner(found, fewest), alpha
        # A step of this many errors leaves about its square over the root of the observations.
        self.last_step = 0.003 * found.prepared.tally.n**0.25
        self._peaks: dict[frozenset[Split], tuple[Splits, Floats]] = {}
        if len(self.evaluators.start) == 1:  # The overall log odds need no climb.
            self._peaks[frozenset()] = (), self.evaluators.start
        self._slots: dict[frozenset[Split], SelectionStep] = {}
        self._best: dict[frozenset[Split], BestSplit | None] = {}

    def path(self, most: int) -> list[tuple[Splits, float]]:
        """Ever better sets of conditions, from none, each with its log-likelihood."""
        path: list[tuple[Splits, float]] = [((), self.step((), ()).loglik)]
        for _ in track(range(4 * most), "Adding conditions"):
            chosen, loglik = path[-1]
            if len(chosen) >= most or (best := self.best(chosen, chosen)) is None:
                break
            slot = self.step(chosen, chosen)
            # The others' moves add to its gain, but are not worth trying for one that is far off.
            if (
                selection_adjusted_p(
                    slot.multiplicity(best.split), sqrt(2 * slot.chi2(best.loglik))
                )
                > self._alpha
            ):
                break
            trial, after = self._exchange((*chosen, best.split), best.loglik)
            longer = len(trial) > len(chosen)
            if after <= loglik + LOGLIK_TIE_TOLERANCE or (
                longer and slot.p(best.split, after) > self._alpha
            ):
                break
            path.append((trial, after))
        return path

    def step(self, base: Splits, within: Splits) -> SelectionStep:
        key = frozenset(base)
        if key not in self._slots:
            base, coefficients = self._peaks.get(key, (base, None))
            ground = self.evaluators.for_base(base, within)
            if coefficients is None:
                start = np.append(self.evaluators.start, np.zeros(len(base)))
                coefficients = _base_coefficients(ground, start, self.last_step, near=False)
            sums, by_code = ground.score_sums(coefficients)
            by_code, left = efficient_scores(sums, by_code)
            if left > _BASE_FIT_TOLERANCE:
                coefficients = _base_coefficients(
                    ground, coefficients, _BASE_FIT_TOLERANCE / 10, near=True
                )
                sums, by_code = ground.score_sums(coefficients)
                by_code, left = efficient_scores(sums, by_code)
            found = self._scanner.scan(by_code, base)
            self._slots[key] = SelectionStep(
                base, coefficients, sums.loglik.item() + left**2 / 2, found
            )
        return self._slots[key]

    def best(self, base: Splits, within: Splits) -> BestSplit | None:
        """The condition whose gain most exceeds its column's hurdle, or least falls short."""
        key, slot = frozenset(base), self.step(base, within)
        if key not in self._best:
            self._best[key] = self._best_by_likelihood(slot, within) if slot.scan.runs else None
        return self._best[key]

    def _best_by_likelihood(self, slot: SelectionStep, within: Splits) -> BestSplit:
        ground = self.evaluators.for_base(slot.base, within)
        if max_exact_fits(slot, ground) <= 1:
            # On so many rows the score decides, and the fit is used again.
            model = (*slot.base, best_by_score(slot))
            return BestSplit(model[-1], self.step(model, model).loglik)
        split, loglik, coefficients = best_by_likelihood(slot, ground)
        if coefficients is not None:
            self._peaks[frozenset((*slot.base, split))] = (*slot.base, split), coefficients
        return BestSplit(split, loglik)

    def _exchange(self, chosen: Splits, loglik: float) -> tuple[Splits, float]:
        """Exchange conditions until none has a better, dropping any that then adds too little."""
        seen = {frozenset(chosen)}
        while True:
            for split in chosen:
                rest = without_split(chosen, split)
                slot, best = self.step(rest, chosen), self.best(rest, chosen)
                if best is None or frozenset((*rest, best.split)) in seen:
                    continue
                if slot.excess_chi2(*best) > slot.excess_chi2(split, loglik) + LOGLIK_TIE_TOLERANCE:
                    chosen, loglik = (*rest, best.split), best.loglik
                    seen.add(frozenset(chosen))
                    break
            else:
                slots = {each: self.step(without_split(chosen, each), chosen) for each in chosen}
                p = {each: slot.p(each, loglik) for each, slot in slots.items()}
                if max(p.values(), default=0) <= self._alpha:
                    return chosen, loglik
                weakest = max(p, key=p.__getitem__)
                chosen, loglik = without_split(chosen, weakest), slots[weakest].loglik


def _base_coefficients(
    ground: SplitEvaluator, start: Floats, tolerance: float, *, near: bool
) -> Floats:
    (peak,) = fit_trials([ground.base_fit(start)], tolerance, near=near)
    if not peak.converged[0]:
        raise_not_converged()
    return np.asarray(peak.coefficients[0])
