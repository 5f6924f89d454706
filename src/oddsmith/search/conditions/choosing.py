"""The joint choice: add the best condition, let each in turn give way to a better, and repeat.

Under separation, a model's likelihood is the height that it approaches.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Floats
from oddsmith.progress import track
from oddsmith.search.candidates.reading import Candidates
from oddsmith.search.conditions.climbing import climb
from oddsmith.search.conditions.grounds.ground import Ground
from oddsmith.search.conditions.grounds.keeping import Grounds
from oddsmith.search.conditions.maximal import search_p
from oddsmith.search.conditions.scan import Scanner, whitened
from oddsmith.search.conditions.shortlist import TIE, affordable, highest_score, likeliest
from oddsmith.search.conditions.slot import Slot
from oddsmith.search.conditions.splits import Chosen, Split, without
from oddsmith.solvers.newton import not_converged

_SETTLED = 1e-4  # In standard errors: what may be left for a base model to move.


class Best(NamedTuple):
    split: Split
    loglik: float


class Chooser:
    """Remembers every slot that it has looked at. A condition stays if its p is at most `alpha`."""

    def __init__(self, found: Candidates, fewest: float, alpha: float) -> None:
        self.candidates, self.grounds = found.candidates, Grounds(found)
        self._scanner, self._alpha = Scanner(found, fewest), alpha
        # A step of this many errors leaves about its square over the root of the observations.
        self.last_step = 0.003 * found.prepared.tally.n**0.25
        self._peaks: dict[frozenset[Split], tuple[Chosen, Floats]] = {}
        if len(self.grounds.start) == 1:  # The overall log odds need no climb.
            self._peaks[frozenset()] = (), self.grounds.start
        self._slots: dict[frozenset[Split], Slot] = {}
        self._best: dict[frozenset[Split], Best | None] = {}

    def path(self, most: int) -> list[tuple[Chosen, float]]:
        """Ever better sets of conditions, from none, each with its log-likelihood."""
        path: list[tuple[Chosen, float]] = [((), self.slot((), ()).loglik)]
        for _ in track(range(4 * most), "Adding conditions"):
            chosen, loglik = path[-1]
            if len(chosen) >= most or (best := self.best(chosen, chosen)) is None:
                break
            slot = self.slot(chosen, chosen)
            # The others' moves add to its gain, but are not worth trying for one that is far off.
            if search_p(slot.family(best.split), sqrt(2 * slot.chi2(best.loglik))) > self._alpha:
                break
            trial, after = self._settled((*chosen, best.split), best.loglik)
            longer = len(trial) > len(chosen)
            if after <= loglik + TIE or (longer and slot.p(best.split, after) > self._alpha):
                break
            path.append((trial, after))
        return path

    def slot(self, base: Chosen, within: Chosen) -> Slot:
        key = frozenset(base)
        if key not in self._slots:
            base, coefficients = self._peaks.get(key, (base, None))
            ground = self.grounds.under(base, within)
            if coefficients is None:
                start = np.append(self.grounds.start, np.zeros(len(base)))
                coefficients = _peak(ground, start, self.last_step, near=False)
            sums, by_code = ground.scanned(coefficients)
            by_code, left = whitened(sums, by_code)
            if left > _SETTLED:
                coefficients = _peak(ground, coefficients, _SETTLED / 10, near=True)
                sums, by_code = ground.scanned(coefficients)
                by_code, left = whitened(sums, by_code)
            found = self._scanner.scan(by_code, base)
            self._slots[key] = Slot(base, coefficients, sums.loglik.item() + left**2 / 2, found)
        return self._slots[key]

    def best(self, base: Chosen, within: Chosen) -> Best | None:
        """The condition whose gain most exceeds its column's hurdle, or least falls short."""
        key, slot = frozenset(base), self.slot(base, within)
        if key not in self._best:
            self._best[key] = self._likeliest(slot, within) if slot.scan.runs else None
        return self._best[key]

    def _likeliest(self, slot: Slot, within: Chosen) -> Best:
        ground = self.grounds.under(slot.base, within)
        if affordable(slot, ground) <= 1:
            # On so many rows the score decides, and the fit is used again.
            model = (*slot.base, highest_score(slot))
            return Best(model[-1], self.slot(model, model).loglik)
        split, loglik, coefficients = likeliest(slot, ground)
        if coefficients is not None:
            self._peaks[frozenset((*slot.base, split))] = (*slot.base, split), coefficients
        return Best(split, loglik)

    def _settled(self, chosen: Chosen, loglik: float) -> tuple[Chosen, float]:
        """Exchange conditions until none has a better, dropping any that then adds too little."""
        seen = {frozenset(chosen)}
        while True:
            for split in chosen:
                rest = without(chosen, split)
                slot, best = self.slot(rest, chosen), self.best(rest, chosen)
                if best is None or frozenset((*rest, best.split)) in seen:
                    continue
                if slot.merit(*best) > slot.merit(split, loglik) + TIE:
                    chosen, loglik = (*rest, best.split), best.loglik
                    seen.add(frozenset(chosen))
                    break
            else:
                slots = {each: self.slot(without(chosen, each), chosen) for each in chosen}
                p = {each: slot.p(each, loglik) for each, slot in slots.items()}
                if max(p.values(), default=0) <= self._alpha:
                    return chosen, loglik
                weakest = max(p, key=p.__getitem__)
                chosen, loglik = without(chosen, weakest), slots[weakest].loglik


def _peak(ground: Ground, start: Floats, tolerance: float, *, near: bool) -> Floats:
    (peak,) = climb([ground.alone(start)], tolerance, near=near)
    if not peak.converged[0]:
        not_converged()
    return np.asarray(peak.coefficients[0])
