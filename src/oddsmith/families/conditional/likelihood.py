"""The exact conditional likelihood of matched sets (Breslow and Day 1980, chapter 7).

Given that a set has m cases, the chance that they are the observed ones is exp(b'T) over its sum
across all choices of m members, where T is the sum of the cases' columns. So the score is
T - E[T], the information is Var[T], and Firth's penalty needs T's third cumulant.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.lazy import lazy
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.families.conditional.sets import SetBlock

_MAX_EXPONENT = 600.0  # Sums of exponentials overflow a little beyond.
_NEGLIGIBLE = 45.0  # Terms below exp(-45) cannot change a sum in double precision.
_MAX_INTERCEPT_STEPS = 100


class SetLikelihood(ABC):
    """A block's likelihood at one vector of parameters."""

    block: SetBlock
    logliks: Floats  # (S,), before weighting.
    residuals: Floats  # (n,): each row's cases, less those expected given its set's total.
    max_loss: float

    @abstractmethod
    def information(self) -> Floats:
        """The weighted sum of Var[T]: (k, k)."""

    @abstractmethod
    def penalty_gradient(self, inverse: Floats) -> Floats:
        """The block's share of the gradient of log det(I) / 2, given the inverse of all of I."""

    def loglik(self) -> float:
        return float(np.dot(self.block.weights, self.logliks))

    def gradient(self) -> Floats:
        return np.asarray(np.dot(self.block.dense, self.residuals * self.block.row_weights))

    def scores(self) -> Floats:
        """Each set's weighted gradient: (k, S)."""
        block = self.block
        return np.asarray(block.set_sums(block.dense * self.residuals) * block.weights)


def set_likelihood(parameters: Floats, block: SetBlock) -> SetLikelihood:
    log_odds = block.log_odds(parameters[np.newaxis])[0]
    return (_OneCase if block.set_cases.max() == 1 else _SeveralCases)(block, log_odds)


class _OneCase(SetLikelihood):
    """Each member's probability of being the one case is its share of the set's odds."""

    def __init__(self, block: SetBlock, log_odds: Floats) -> None:
        # Each set's first row has log odds of 0, so no set's sum can underflow.
        if log_odds.max() > _MAX_EXPONENT:
            log_odds = log_odds - block.to_rows(block.set_maxima(log_odds))
        odds = np.exp(log_odds) * block.totals
        sums = block.set_sums(odds)
        self.block, self._shares = block, odds / block.to_rows(sums)
        self.logliks = block.set_sums(block.cases * log_odds) - np.log(sums)
        self.residuals = block.cases - self._shares
        self.max_loss = -self.logliks.min()

    def information(self) -> Floats:
        block = self.block
        weighted = block.dense * (self._shares * block.row_weights)
        means = block.set_sums(weighted)
        return np.asarray(np.dot(weighted, block.dense.T) - np.dot(means / block.weights, means.T))

    def penalty_gradient(self, inverse: Floats) -> Floats:
        block = self.block
        centred = block.dense - block.to_rows(block.set_sums(block.dense * self._shares))
        leverages = np.einsum("kn,kn->n", inverse @ centred, centred) * self._shares
        return np.asarray(np.dot(centred, leverages * block.row_weights) / 2)


class _Node(NamedTuple):
    """One term of the Fourier sum. All are complex."""

    weight: Array  # (S,): the term itself.
    p: Array  # (n,): p exp(it) / (q + p exp(it)), which stands in for p in the derivatives.
    q: Array


class _SeveralCases(SetLikelihood):
    """The likelihood as P(the observed outcomes) / P(m cases in all), for independent members.

    That ratio is the same whatever intercept a set is given. We take the one at which m cases are
    expected, so P(m cases) is at least 1 / (size + 1) and nothing overflows. It is the mean of
    prod(q + p exp(it)) exp(-itm) over N equally spaced angles t: exactly so if N exceeds the cases
    and the controls, and to rounding error once N is some ten standard deviations of the total.
    At most about 30 of the terms matter, so the cost is linear in the rows, where that of Gail's
    recursion is the rows times the cases.
    """

    def __init__(self, block: SetBlock, log_odds: Floats) -> None:
        log_odds = log_odds + block.to_rows(_set_intercepts(block, log_odds))
        p, q = event_probabilities(log_odds)
        self.block, self._nodes = block, list(_fourier_terms(block, p, q))
        self._total = sum(node.weight.real for node in self._nodes)
        case_loss, control_loss = np.logaddexp(0, -log_odds), np.logaddexp(0, log_odds)
        losses = block.set_sums(block.cases * case_loss + block.controls * control_loss)
        self.logliks = -losses - np.log(self._total)
        self.max_loss = max(
            case_loss[block.cases > 0].max(), control_loss[block.controls > 0].max()
        )
        self.residuals = np.zeros(len(block))
        for share, node in self._shares:
            self.residuals += (block.to_rows(share) * self._residuals_at(node)).real

    @lazy
    def _shares(self) -> list[tuple[Array, _Node]]:
        """T is in effect a mixture of sums of independent terms, with these (complex) shares."""
        return [(node.weight / self._total, node) for node in self._nodes]

    def _residuals_at(self, node: _Node) -> Array:
        return np.asarray(self.block.cases * node.q - self.block.controls * node.p)

    def _components(self) -> Iterator[tuple[Array, _Node, Array, Array]]:
        """For each node: its weighted share, itself, its variances, and its mean less E[T]."""
        block = self.block
        for share, node in self._shares:
            shift = self.residuals - self._residuals_at(node)
            mean = block.set_sums(block.dense * shift.real) + 1j * block.set_sums(
                block.dense * shift.imag
            )
            yield share * block.weights, node, block.totals * node.p * node.q, mean

    def information(self) -> Floats:
        block = self.block
        within, between = np.zeros(len(block)), np.zeros((block.n_columns,) * 2)
        for share, _, variances, mean in self._components():
            within += (block.to_rows(share) * variances).real
            between += np.dot(mean * share, mean.T).real
        return block.weighted_gram(within) + between

    def penalty_gradient(self, inverse: Floats) -> Floats:
        block, solved = self.block, inverse @ self.block.dense
        forms = np.einsum("kn,kn->n", solved, block.dense)
        by_row, by_set = np.zeros(len(block)), np.zeros(block.n_columns)
        for share, node, variances, mean in self._components():
            cross = np.einsum("kn,kn->n", solved, block.to_rows(mean))
            skew = variances * ((node.q - node.p) * forms + 2 * cross)
            by_row += (block.to_rows(share) * skew).real
            spread = block.set_sums(variances * forms) + np.einsum("ks,ks->s", inverse @ mean, mean)
            by_set += np.dot(mean, share * spread).real
        return np.asarray((np.dot(block.dense, by_row) + by_set) / 2)


def _set_intercepts(block: SetBlock, log_odds: Floats) -> Floats:
    """The intercepts at which each set expects about the cases it has, by Newton or bisection."""
    sizes = block.set_sums(block.totals)
    logit = np.log(block.set_cases / (sizes - block.set_cases))
    low, high = logit - block.set_maxima(log_odds), logit + block.set_maxima(-log_odds)
    intercepts = logit - block.set_sums(block.totals * log_odds) / sizes
    for _ in range(_MAX_INTERCEPT_STEPS):
        p, q = event_probabilities(log_odds + block.to_rows(intercepts))
        excess = block.set_sums(block.controls * p - block.cases * q)
        variance = block.set_sums(block.totals * p * q)
        if not (unsettled := np.abs(excess) > 0.01 + 0.1 * np.sqrt(variance)).any():
            break
        low, high = np.where(excess < 0, intercepts, low), np.where(excess > 0, intercepts, high)
        step = intercepts - excess / np.maximum(variance, 1e-100)
        step = np.where((low < step) & (step < high), step, (low + high) / 2)
        intercepts = np.where(unsettled, step, intercepts)
    return np.asarray(intercepts)


def _fourier_terms(block: SetBlock, p: Floats, q: Floats) -> Iterator[_Node]:
    """The terms for angles from 0 to pi, each doubled to stand for its complex conjugate too."""
    variance, controls = block.set_sums(block.totals * p * q), block.set_sums(block.controls)
    # By Bernstein's inequality, a total this far from its mean has a negligible chance.
    reach = _NEGLIGIBLE / 3 + np.sqrt(_NEGLIGIBLE**2 / 9 + 2 * _NEGLIGIBLE * variance)
    # An odd number, so that no angle is pi, where q + p exp(it) can be 0.
    points = 2 * np.ceil(np.minimum(controls, reach) / 2) + 1
    yield _Node(1 / points, p, q)
    for at in range(1, int(points.max()) // 2 + 1):
        angle = 2 * np.pi * at / points
        fall = 2 * np.sin(angle / 2) ** 2  # 1 - cos t. A term is at most exp(-variance * fall).
        if not (needed := (2 * at < points) & (variance * fall < _NEGLIGIBLE)).any():
            return
        angle, fall = angle * needed, block.to_rows(fall * needed)
        turned = p * block.to_rows(np.exp(1j * angle))
        factor = q + turned
        log_size = block.set_sums(block.totals * np.log1p(-2 * p * q * fall)) / 2
        phase = block.set_sums(block.totals * np.angle(factor)) - block.set_cases * angle
        yield _Node(
            2 * needed / points * np.exp(log_size + 1j * phase), turned / factor, q / factor
        )
