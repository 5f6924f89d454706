"""Every condition's score statistic beside a base model, from sums by code.

All the candidates' codes lie end to end, so that most steps are taken once for all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.model.search_record import Multiplicity
from oddsmith.optimize.likelihood_sums import LikelihoodSums
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.splits import NestedSplits, Splits

_MIN_CORRELATION = 0.5  # Neighbours that are less alike start a new run.


@dataclass(frozen=True)
class ScoreScan:
    runs: tuple[NestedSplits, ...]
    multiplicities: dict[int, Multiplicity]  # For each candidate that has a condition to try.
    linear_chi2: dict[int, float]  # For each number, the score chi-squared of a straight line.


class _Order(NamedTuple):
    """An order of one candidate's codes, and the places at which it may be cut."""

    column: int
    codes: Array  # Among those of all the candidates.
    rank: Array  # Each of its own codes' place.
    allowed: Mask


class ScoreScanner:
    """A condition leaves `fewest` observations on each side, and beside any other threshold."""

    def __init__(self, found: BinnedData, fewest: float) -> None:
        self._candidates, self._spans, self._fewest = found.candidates, found.code_slices, fewest
        self._rising = [self._orders_of_number(at) for at in range(len(self._spans))]
        self._x = np.zeros(self._spans[-1].stop)
        for each, span in zip(self._candidates, self._spans, strict=True):
            if not each.levels:
                self._x[span][:-1] = standardised(each)

    def scan(self, by_code: Floats, base: Splits) -> ScoreScan:
        """`by_code` is `efficient_scores`, at the base model's maximum."""
        orders = [x for at in range(len(self._spans)) for x in self._orders(at, by_code, base)]
        starts = list(accumulate((len(each.codes) for each in orders), initial=0))
        above = np.empty((len(by_code), starts[-1]))
        for each, (start, stop) in zip(orders, pairwise(starts), strict=True):
            falling = by_code.take(each.codes[::-1], axis=1)
            np.add.accumulate(falling, axis=1, out=above[:, start:stop][:, ::-1])
        variance = above[1] - _dots(above[2:], above[2:])
        allowed = np.concatenate([each.allowed for each in orders])
        (cuts,) = (allowed & (variance > 1e-7 * above[1] + 1e-6)).nonzero()
        if not len(cuts):
            return ScoreScan((), {}, {})
        above, variance = above.take(cuts, axis=1), variance.take(cuts)
        scores, ends = above[0] ** 2 / variance, cuts.searchsorted(starts).tolist()
        runs = tuple(
            NestedSplits(each.column, each.rank, cuts[first:last] - start, scores[first:last])
            for each, start, (first, last) in zip(orders, starts, pairwise(ends), strict=False)
            if first < last
        )
        families = self._multiplicities(runs, above, variance)
        lines = self._linear_chi2(by_code)
        numbers = (at for at in families if not self._candidates[at].levels)
        return ScoreScan(runs, families, {at: lines[at] for at in numbers})

    def _orders(self, column: int, by_code: Floats, base: Splits) -> list[_Order]:
        candidate = self._candidates[column]
        if candidate.levels:
            # The best two groups of levels are split by their residuals (Fisher 1958).
            residual, variance = by_code[:2, self._spans[column]]
            means = (residual / np.maximum(variance, 1e-9)).round(9)
            order = np.where(candidate.n > 0, means, -np.inf).argsort(kind="stable")
            return [self._order(column, order)]
        orders = self._rising[column]
        for cut in (split.cut for split in base if split.column == column and split.cut):
            below = candidate.n.cumsum() - candidate.n
            apart = np.abs(below - below[cut]) >= self._fewest
            apart[-1] = True
            start = self._spans[column].start
            orders = [x._replace(allowed=x.allowed & apart[x.codes - start]) for x in orders]
        return orders

    def _orders_of_number(self, column: int) -> list[_Order]:
        """Its ranges in order, with any gaps first and then with them last."""
        candidate = self._candidates[column]
        if candidate.levels:
            return []
        rising = np.arange(candidate.n_codes)
        if not candidate.has_missing:
            return [self._order(column, rising)]
        gaps_first = self._order(column, np.roll(rising, 1))
        gaps_first.allowed[1] = False  # The other order has the gaps alone.
        return [gaps_first, self._order(column, rising)]

    def _order(self, column: int, order: Array) -> _Order:
        n, rank = self._candidates[column].n[order], np.empty(len(order), np.int16)
        rank[order] = np.arange(len(order))
        below = n.cumsum() - n
        large = np.minimum(below, n.sum() - below) >= self._fewest
        return _Order(column, order + self._spans[column].start, rank, large)

    def _multiplicities(
        self, runs: Sequence[NestedSplits], above: Floats, variance: Floats
    ) -> dict[int, Multiplicity]:
        firsts = list(accumulate((len(run.cuts) for run in runs), initial=0))[:-1]
        correlation = np.empty_like(variance)  # Of each condition with the one before.
        correlation[1:] = above[1, 1:] - _dots(above[2:, 1:], above[2:, :-1])
        correlation[1:] /= np.sqrt(variance[1:] * variance[:-1])
        correlation[firsts] = 0
        alike = correlation > _MIN_CORRELATION
        steps = 2 * np.log(1 / np.where(alike, np.minimum(correlation, 1), 1))
        # Williams's (1976) correction for a two by two table, averaged over the conditions.
        excess = 1 / (8 * np.maximum(variance, 1))
        starts: dict[int, int] = {}
        for run, first in zip(runs, firsts, strict=True):
            starts.setdefault(run.column, first)
        each = np.array([~alike, alike, steps, excess])
        sums = np.add.reduceat(each, list(starts.values()), axis=1).T.tolist()
        return {
            at: _multiplicity(self._candidates[at], len(starts), *own)
            for at, own in zip(starts, sums, strict=True)
        }

    def _linear_chi2(self, by_code: Floats) -> list[float]:
        products = by_code * self._x
        products[1] *= self._x
        sums = np.add.reduceat(products, [span.start for span in self._spans], axis=1)
        variance = sums[1] - _dots(sums[2:], sums[2:])
        return list(sums[0] ** 2 / np.where(variance > 1e-6 * (sums[1] + 1), variance, np.inf))


def efficient_scores(sums: LikelihoodSums, by_code: Floats) -> tuple[Floats, float]:
    """By code: the residual, the variance, and the parts of it that the base model explains.

    The residuals are those that one more step would leave. Its length, in errors, comes second.
    """
    assert sums.information is not None
    undo = inverse_root(sums.information[0])
    step = undo @ sums.gradient[0]
    change = np.eye(len(undo) + 2, len(undo) + 1)
    change[0, 1:], change[2:, 1:] = -step @ undo, undo
    return change @ by_code, float(step @ step) ** 0.5


def inverse_root(curvature: Floats) -> Floats:
    """R, where R'R is the inverse. A sliver on the diagonal lets a separated model through."""
    scales = np.maximum(curvature.diagonal(), 1e-200) ** -0.5
    unit = curvature * scales * scales[:, np.newaxis]
    unit.flat[:: len(unit) + 1] += 1e-10
    return np.asarray(np.linalg.inv(np.linalg.cholesky(unit)) * scales)


def standardised(candidate: Candidate) -> Floats:
    """A number's value in each range, about its mean and at most 1 in size."""
    n = candidate.n[:-1]
    x = candidate.values / (np.abs(candidate.values).max() or 1)
    x -= x @ n / (n.sum() or 1)
    return np.asarray(x / (np.abs(x).max() or 1))


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("kn,kn->n", first, second))


def _multiplicity(
    candidate: Candidate, columns: int, runs: float, steps: float, span: float, excess: float
) -> Multiplicity:
    excess = 1 + excess / (runs + steps)
    if candidate.levels:
        groups = 2.0 ** (int(np.count_nonzero(candidate.n)) - 1) - 1
        return Multiplicity(groups, columns=columns, excess=excess)
    return Multiplicity(runs, int(steps), span, columns, excess)


# How high the likelihood can go with one more condition, for many conditions and with no fit.
#
# One Newton step from the base model gives a lower bound. Any expected counts that match the
# observed ones in every column give an upper bound, the likelihood of those counts as if they were
# the data (Fenchel's duality). The counts that the step predicts are such, and so are the observed
# ones.

_TINY = 1e-200
_FARTHEST = 30  # In log odds. A step beyond is wild, and is cut short.


def likelihood_bounds(base: BinomialBlock, coefficients: Floats, yes: Floats, no: Floats) -> Floats:
    """(2, conditions), from counts of shape (false and true, the base's rows, conditions)."""
    log_odds = base.log_odds(coefficients[np.newaxis])[0]
    p, q = event_probabilities(log_odds)
    slopes, totals = p * q, yes + no
    columns = inverse_root(base.gram((base.totals * slopes)[np.newaxis])[0]) @ base.dense
    p += slopes * ((columns @ (base.yes * q - base.no * p)) @ columns)  # The base's own last step.

    explained = (columns * slopes) @ totals[1]
    variance = slopes @ totals[1] - np.einsum("km,km->m", explained, explained)
    ratios = (yes[1].sum(axis=0) - p @ totals[1]) / np.maximum(variance, 1e-7)
    steps = np.empty_like(totals)
    np.matmul(columns.T, -ratios * explained, out=steps[0])
    np.add(steps[0], ratios, out=steps[1])

    # From the observed counts towards the predicted ones, as far as none falls below 0.
    way = totals * (p[:, np.newaxis] + slopes[:, np.newaxis] * steps) - yes
    way /= np.maximum(way / (no + _TINY), -way / (yes + _TINY)).max(axis=(0, 1), initial=1)
    highest = _entropy(yes + way) + _entropy(no - way) - _entropy(totals)

    steps /= np.abs(steps).max(axis=(0, 1), initial=_FARTHEST) / _FARTHEST
    steps += log_odds[:, np.newaxis]
    lowest = _summed(yes, steps) - _summed(totals, np.log(1 + np.exp(steps)))
    return np.array([lowest, highest])


def _entropy(counts: Floats) -> Floats:
    return _summed(counts, np.log(np.maximum(counts, _TINY)))


def _summed(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("snm,snm->m", first, second))
