"""Rao's score statistic for adding each condition to a base model, from sums by code.

The codes of all candidates are concatenated, so that most steps are one array operation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.model.search_record import Multiplicity
from oddsmith.optimize.likelihood_sums import LikelihoodSums
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.splits import NestedSplits, Split, Splits

_MIN_CORRELATION = 0.5  # Neighbouring statistics that are less correlated start a new run.
# Below these relative and absolute variances, a condition is aliased with the base model.
_ALIASED_SHARE, _ALIASED_VARIANCE = 1e-7, 1e-6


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
    """Scans conditions that leave `min_group_size` on each side, and between thresholds."""

    def __init__(self, found: BinnedData, min_group_size: float) -> None:
        self._candidates, self._spans, self._min_group_size = (
            found.candidates,
            found.code_slices,
            min_group_size,
        )
        self._numeric_orders = [self._orders_of_number(at) for at in range(len(self._spans))]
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
        variance = above[1] - _column_dots(above[2:], above[2:])
        allowed = np.concatenate([each.allowed for each in orders])
        (cuts,) = (allowed & (variance > _ALIASED_SHARE * above[1] + _ALIASED_VARIANCE)).nonzero()
        if not len(cuts):
            return ScoreScan((), {}, {})
        above, variance = above.take(cuts, axis=1), variance.take(cuts)
        scores, ends = above[0] ** 2 / variance, cuts.searchsorted(starts).tolist()
        runs = tuple(
            NestedSplits(each.column, each.rank, cuts[first:last] - start, scores[first:last])
            for each, start, (first, last) in zip(orders, starts, pairwise(ends), strict=False)
            if first < last
        )
        multiplicities = self._multiplicities(runs, above, variance)
        linear_chi2 = self._linear_chi2(by_code)
        numbers = (at for at in multiplicities if not self._candidates[at].levels)
        return ScoreScan(runs, multiplicities, {at: linear_chi2[at] for at in numbers})

    def best_threshold(self, split: Split, gains: Floats, others: Splits) -> Split:
        """The allowed threshold with the highest sum of `gains` over its codes, or else `split`."""
        best, highest = split, gains @ split.holds
        for order in self._orders_beside(split.column, others):
            above = gains[order.rank.argsort()][::-1].cumsum()[::-1]
            above[~order.allowed] = -np.inf
            if above.max() > highest:
                best, highest = (
                    Split(split.column, (order.rank >= above.argmax()).tobytes()),
                    above.max(),
                )
        return best

    def _orders(self, column: int, by_code: Floats, base: Splits) -> list[_Order]:
        candidate = self._candidates[column]
        if candidate.levels:
            # The best two groups of levels are split by their residuals (Fisher 1958).
            residual, variance = by_code[:2, self._spans[column]]
            means = (residual / np.maximum(variance, 1e-9)).round(9)
            order = np.where(candidate.n > 0, means, -np.inf).argsort(kind="stable")
            return [self._order(column, order)]
        return self._orders_beside(column, base)

    def _orders_beside(self, column: int, base: Splits) -> list[_Order]:
        """A number's orders, with no cut allowed near a threshold that `base` has."""
        candidate, orders = self._candidates[column], self._numeric_orders[column]
        for cut in (split.cut for split in base if split.column == column and split.cut):
            below = candidate.n.cumsum() - candidate.n
            apart = np.abs(below - below[cut]) >= self._min_group_size
            apart[-1] = True
            start = self._spans[column].start
            orders = [x._replace(allowed=x.allowed & apart[x.codes - start]) for x in orders]
        return orders

    def _orders_of_number(self, column: int) -> list[_Order]:
        """A number's bins in increasing order, with any missing values first and then last."""
        candidate = self._candidates[column]
        if candidate.levels:
            return []
        rising = np.arange(candidate.n_codes)
        if not candidate.has_missing:
            return [self._order(column, rising)]
        missing_first = self._order(column, np.roll(rising, 1))
        missing_first.allowed[1] = False  # The other order has missing(x).
        return [missing_first, self._order(column, rising)]

    def _order(self, column: int, order: Array) -> _Order:
        n, rank = self._candidates[column].n[order], np.empty(len(order), np.int16)
        rank[order] = np.arange(len(order))
        below = n.cumsum() - n
        large = np.minimum(below, n.sum() - below) >= self._min_group_size
        return _Order(column, order + self._spans[column].start, rank, large)

    def _multiplicities(
        self, runs: Sequence[NestedSplits], above: Floats, variance: Floats
    ) -> dict[int, Multiplicity]:
        """Each column's number of tests, from the correlations of neighbouring statistics."""
        firsts = list(accumulate((len(run.cuts) for run in runs), initial=0))[:-1]
        correlation = np.empty_like(variance)  # Of each condition with the one before.
        correlation[1:] = above[1, 1:] - _column_dots(above[2:, 1:], above[2:, :-1])
        correlation[1:] /= np.sqrt(variance[1:] * variance[:-1])
        correlation[firsts] = 0
        correlated = correlation > _MIN_CORRELATION
        steps = 2 * np.log(1 / np.where(correlated, np.minimum(correlation, 1), 1))
        # Williams's (1976) correction for a two by two table, averaged over the conditions.
        excess = 1 / (8 * np.maximum(variance, 1))
        starts: dict[int, int] = {}
        for run, first in zip(runs, firsts, strict=True):
            starts.setdefault(run.column, first)
        each = np.array([~correlated, correlated, steps, excess])
        sums = np.add.reduceat(each, list(starts.values()), axis=1).T.tolist()
        return {
            at: _multiplicity(self._candidates[at], len(starts), *own)
            for at, own in zip(starts, sums, strict=True)
        }

    def _linear_chi2(self, by_code: Floats) -> list[float]:
        products = by_code * self._x
        products[1] *= self._x
        sums = np.add.reduceat(products, [span.start for span in self._spans], axis=1)
        variance = sums[1] - _column_dots(sums[2:], sums[2:])
        return list(sums[0] ** 2 / np.where(variance > 1e-6 * (sums[1] + 1), variance, np.inf))


def efficient_scores(sums: LikelihoodSums, by_code: Floats) -> tuple[Floats, float]:
    """The sums by code, adjusted for the base model; and its Newton decrement.

    The rows are the residual after one more Newton step, the variance, and R X'W, whose squares add
    up to the variance that the base model explains. R'R is the inverse information.
    """
    assert sums.information is not None
    root = inverse_root(sums.information[0])
    step = root @ sums.gradient[0]
    change = np.eye(len(root) + 2, len(root) + 1)
    change[0, 1:], change[2:, 1:] = -step @ root, root
    return change @ by_code, float(step @ step) ** 0.5


def inverse_root(information: Floats) -> Floats:
    """R, where R'R is the inverse. A tiny ridge keeps it finite under separation."""
    scales = np.maximum(information.diagonal(), 1e-200) ** -0.5
    unit = information * scales * scales[:, np.newaxis]
    unit.flat[:: len(unit) + 1] += 1e-10
    return np.asarray(np.linalg.inv(np.linalg.cholesky(unit)) * scales)


def standardised(candidate: Candidate) -> Floats:
    """A number's value in each range, about its mean and at most 1 in size."""
    n = candidate.n[:-1]
    x = candidate.values / (np.abs(candidate.values).max() or 1)
    x -= x @ n / (n.sum() or 1)
    return np.asarray(x / (np.abs(x).max() or 1))


def _column_dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("kn,kn->n", first, second))


def _multiplicity(
    candidate: Candidate, columns: int, runs: float, steps: float, span: float, excess: float
) -> Multiplicity:
    excess = 1 + excess / (runs + steps)
    if candidate.levels:
        groups = 2.0 ** (int(np.count_nonzero(candidate.n)) - 1) - 1
        return Multiplicity(groups, columns=columns, bartlett_factor=excess)
    return Multiplicity(runs, int(steps), span, columns, excess)
