"""The joint choice: add the best condition, let each in turn give way to a better, and repeat.

Scores shortlist the conditions, and the likelihood decides among them. Under separation that is
the height which the likelihood approaches.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.design.block import Block
from oddsmith.model.searched import Family
from oddsmith.progress import track
from oddsmith.search.candidates.reading import Candidates
from oddsmith.search.conditions.grounds import Ground, Grounds
from oddsmith.search.conditions.maximal import PLACE_OPTIMISM, critical, search_p
from oddsmith.search.conditions.scan import Scan, scan, whitened
from oddsmith.search.conditions.splits import Chosen, Run, Split, without
from oddsmith.solvers.likelihood import total
from oddsmith.solvers.maximum import not_converged, supremum
from oddsmith.sources.stream import Stream

_WORK = 3e6  # Fits x rows x (coefficients^2 + 30) for one shortlist: some tens of milliseconds.
_LEAST_SHARE = 0.4  # A score can be as little as half of the likelihood-ratio statistic.
_TIE = 1e-6


class Best(NamedTuple):
    split: Split
    loglik: float


@dataclass(frozen=True)
class Slot:
    """The place for one more condition beside a base model, and all that could fill it."""

    coefficients: Floats
    loglik: float
    scan: Scan

    @cached_property
    def hurdles(self) -> dict[int, float]:
        """The chi-squared that is significant in each column. More conditions raise it."""
        return {at: critical(each, 0.95) ** 2 for at, each in self.scan.families.items()}

    def family(self, split: Split) -> Family:
        return self.scan.families.get(split.column, Family())

    def chi2(self, loglik: float) -> float:
        return max(2 * (loglik - self.loglik), 0)

    def p(self, split: Split, loglik: float) -> float:
        return search_p(self.family(split), sqrt(self.chi2(loglik)))

    def merit(self, split: Split, loglik: float) -> float:
        return float(self._merits(split.column, self.chi2(loglik), not split.holds[:-1].any()))

    def merits(self, runs: Sequence[Run], chi2: Iterable[Floats]) -> Floats:
        """How far each condition's chi-squared exceeds its column's hurdle, run after run."""
        return np.concatenate(
            [
                self._merits(run.column, each, run.cuts > run.rank[:-1].max())
                for run, each in zip(runs, chi2, strict=True)
            ]
        )

    def _merits(self, column: int, chi2: float | Floats, only_gaps: bool | Mask) -> Floats:
        spare = np.asarray(chi2 - self.hurdles.get(column, np.inf))
        # A threshold whose chief work is to set the gaps apart should lose to `missing(x)`.
        return np.asarray(spare + 2 * PLACE_OPTIMISM * (only_gaps & (spare > 0)))


class Chooser:
    """Remembers every slot that it has looked at. A condition stays if its p is at most `alpha`."""

    def __init__(self, found: Candidates, fewest: float, alpha: float) -> None:
        self.candidates, self.grounds = found.candidates, Grounds(found)
        self._fewest, self._alpha = fewest, alpha
        self._peaks: dict[frozenset[Split], tuple[Chosen, Floats, float]] = {}
        self._slots: dict[Chosen, Slot] = {}
        self._best: dict[Chosen, Best | None] = {}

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
            if after <= loglik + _TIE or (longer and slot.p(best.split, after) > self._alpha):
                break
            path.append((trial, after))
        return path

    def peak(self, chosen: Chosen, within: Chosen) -> tuple[Floats, float]:
        """A model's coefficients, with its conditions' in the order given, and log-likelihood."""
        key, staying = frozenset(chosen), len(self.grounds.start)
        if key not in self._peaks:
            blocks = self.grounds.under(chosen, within).blocks
            peak = supremum(
                lambda _: blocks, np.pad(self.grounds.start, (0, len(chosen)))[np.newaxis]
            )
            if not peak.converged[0]:
                not_converged()
            self._peaks[key] = chosen, peak.coefficients[0], float(peak.value[0])
        order, coefficients, loglik = self._peaks[key]
        return coefficients[[*range(staying), *(staying + order.index(x) for x in chosen)]], loglik

    def slot(self, base: Chosen, within: Chosen) -> Slot:
        if base not in self._slots:
            coefficients, loglik = self.peak(base, within)
            ground = self.grounds.under(base, within)
            curvature = total(ground.blocks, coefficients[np.newaxis]).curvature
            assert curvature is not None
            by_code = whitened(ground.by_code(coefficients), curvature[0])
            found = scan(self.candidates, by_code, base, self._fewest)
            self._slots[base] = Slot(coefficients, loglik, found)
        return self._slots[base]

    def best(self, base: Chosen, within: Chosen) -> Best | None:
        """The condition whose gain most exceeds its column's hurdle, or least falls short."""
        if base not in self._best:
            slot, ground = self.slot(base, within), self.grounds.under(base, within)
            count, best = affordable(slot, ground), None
            if slot.scan.runs and count > 1:
                best = _likeliest(slot, ground, _shortlist(slot, count))
            elif slot.scan.runs:  # On so many rows the score decides, and the fit is used again.
                (run,) = _shortlist(slot, 1)
                split = run.split(run.cuts.item())
                best = Best(split, self.peak((*base, split), (*base, split))[1])
            self._best[base] = best
        return self._best[base]

    def _settled(self, chosen: Chosen, loglik: float) -> tuple[Chosen, float]:
        """Exchange conditions until none has a better, dropping any that then adds too little."""
        seen = {frozenset(chosen)}
        while True:
            for split in chosen:
                rest = without(chosen, split)
                slot, best = self.slot(rest, chosen), self.best(rest, chosen)
                if best is None or frozenset((*rest, best.split)) in seen:
                    continue
                if slot.merit(*best) > slot.merit(split, loglik) + _TIE:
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


def affordable(slot: Slot, ground: Ground) -> int:
    """How many exact fits one shortlist may have."""
    width = len(slot.coefficients) + 1
    return int(_WORK / (2 * ground.size * (width**2 + 30) + width**3))


def heights(ground: Ground, runs: Sequence[Run], start: Floats) -> Floats:
    """The log-likelihood of the base model with each condition."""
    count = sum(len(run.cuts) for run in runs)
    return highest(ground.trying(runs), np.tile(start, (count, 1)))


def highest(blocks: Callable[[Array], Stream[Block]], starts: Floats) -> Floats:
    peak = supremum(blocks, starts)
    return np.where(peak.converged, peak.value, -np.inf)


def _shortlist(slot: Slot, most: int) -> list[Run]:
    runs = slot.scan.runs
    scores = np.concatenate([run.scores for run in runs])
    lengths = [len(run.cuts) for run in runs]
    merits = slot.merits(runs, (run.scores for run in runs)).round(6)
    needed = scores - merits + max(merits.max(), 0)
    listed = np.flatnonzero((scores >= _LEAST_SHARE * needed) | (merits == merits.max()))
    ranked = listed[np.argsort(-merits[listed], kind="stable")]
    listed = np.sort(ranked[:most])
    starts = np.cumsum([0, *lengths])
    pieces = np.split(listed, np.searchsorted(listed, starts[1:-1]))
    return [
        run.take(at - start)
        for run, at, start in zip(runs, pieces, starts, strict=False)
        if len(at)
    ]


def _likeliest(slot: Slot, ground: Ground, tried: list[Run]) -> Best:
    logliks = np.maximum(heights(ground, tried, np.append(slot.coefficients, 0)), slot.loglik)
    ends = np.cumsum([len(run.cuts) for run in tried[:-1]], dtype=np.intp)
    merits = slot.merits(tried, np.split(2 * (logliks - slot.loglik), ends))
    at = int(np.argmax(merits >= merits.max() - _TIE))
    run, cut = [(run, cut) for run in tried for cut in run.cuts.tolist()][at]
    return Best(run.split(cut), float(logliks[at]))
