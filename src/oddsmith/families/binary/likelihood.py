"""The logistic log-likelihood, its gradient and its curvature, as sums over blocks of rows.

With log odds e = X b + offset, p = 1 / (1 + exp(-e)) and q = 1 - p:

    loglik    = sum(yes log p + no log q)
    gradient  = X' (yes q - no p)
    curvature = X' diag((yes + no) p q) X

Each function takes the coefficients of m fits as the rows of an (m, k) matrix.
"""

from functools import partial
from math import exp, log
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums

_MAX_LOG_ODDS = 700.0  # exp overflows a little beyond.


def event_probabilities(log_odds: Floats) -> tuple[Floats, Floats]:
    """p and 1 - p, each exact in its own tail."""
    against = np.minimum(log_odds, _MAX_LOG_ODDS)
    np.maximum(against, -_MAX_LOG_ODDS, out=against)
    np.exp(np.negative(against, out=against), out=against)
    p = against + 1.0
    np.divide(1.0, p, out=p)
    against *= p
    return p, against


def scalar_probabilities(log_odds: float) -> tuple[float, float]:
    """`event_probabilities` for a single number."""
    return 1 / (1 + exp(-log_odds)), 1 / (1 + exp(log_odds))


def sigmoid(log_odds: Floats, out: Floats | None = None) -> Floats:
    with np.errstate(over="ignore"):
        against = np.exp(np.negative(log_odds, out=out), out=out)
    against += 1.0
    p: Floats = np.divide(1.0, against, out=out)
    return p


class TailProbabilities(NamedTuple):
    """Each row seen from its commoner outcome, which takes half the arithmetic of p and q."""

    minority_log_odds: Floats  # The log odds against that outcome.
    minority_probability: Floats  # The probability of the other one.
    inverse_majority_probability: Floats  # 1 over its own probability.
    max_minority_log_odds: Floats  # The largest of `minority_log_odds`, for each fit.


def tail_probabilities(coefficients: Floats, block: BinomialBlock) -> TailProbabilities:
    against = block.log_odds(coefficients)
    against *= block.sides
    worst = np.maximum.reduce(against, axis=1, initial=-np.inf)
    wrong = np.exp(np.minimum(against, _MAX_LOG_ODDS) if _exp_would_overflow(worst) else against)
    over_right = wrong + 1.0
    wrong /= over_right
    return TailProbabilities(against, wrong, over_right, worst)


def _exp_would_overflow(worst: Floats) -> bool:
    return not (worst.item() if len(worst) == 1 else worst.max()) < _MAX_LOG_ODDS


def block_sums(coefficients: Floats, curvature: bool, block: BinomialBlock) -> LikelihoodSums:
    return sums_from_tails(tail_probabilities(coefficients, block), curvature, block)


def sums_from_tails(
    rows: TailProbabilities, curvature: bool, block: BinomialBlock
) -> LikelihoodSums:
    against, wrong, over_right, worst = rows
    # The plain logarithm is faster, but has only the first digits of a tiny loss.
    losses = np.log1p(wrong * over_right) if block.heavy else np.log(over_right)
    if _exp_would_overflow(worst):
        losses += np.maximum(against - _MAX_LOG_ODDS, 0)
    if block.single:
        loglik, expected = -np.add.reduce(losses, axis=1), wrong
    else:
        loglik, expected = -np.vecdot(losses, block.totals), wrong * block.totals
    information = block.gram(expected / over_right) if curvature else None
    if (rarer := block.rarer) is not None:
        loglik += np.vecdot(against, rarer)
        worst = np.maximum(worst, (np.abs(against) * (rarer > 0)).max(axis=1))
        expected = expected - rarer
    gradient = -block.rmatvec(np.multiply(expected, block.sides, out=losses))
    return LikelihoodSums(loglik, gradient, information, np.logaddexp(0, worst))


def null_sums(log_odds: float, block: BinomialBlock) -> LikelihoodSums:
    """The sums of one fit that gives every row the same log odds, which need no logarithms."""
    p, q = scalar_probabilities(log_odds)
    yes, no = float(block.yes.sum()), float(block.no.sum())
    residuals = block.yes - p if block.single else block.yes * q - block.no * p
    return LikelihoodSums(
        np.array([yes * log(p) + no * log(q)]),
        block.rmatvec(residuals[np.newaxis]),
        p * q * block.counted_gram()[np.newaxis],
        np.array([-log(min(p, q))]),
    )


def likelihood_sums(
    blocks: Stream[BinomialBlock], coefficients: Floats, curvature: bool = True
) -> LikelihoodSums:
    return blocks.fold(partial(block_sums, coefficients, curvature), add_sums)


def log_likelihood(blocks: Stream[BinomialBlock], coefficients: Floats) -> float:
    return float(likelihood_sums(blocks, coefficients[np.newaxis], curvature=False).loglik[0])


def max_log_odds_change(steps: Floats, block: BinomialBlock) -> Floats:
    """The most that each step moves any row's log odds."""
    return np.asarray(np.abs(block.matvec(steps)).max(axis=1, initial=0))


def information_change(coefficients: Floats, step: Floats, block: BinomialBlock) -> Floats:
    """What a short step adds to the curvature, to first order."""
    p, q = event_probabilities(block.log_odds(coefficients))
    return block.gram(block.totals * p * q * (q - p) * block.matvec(step))


def saturated_loglik(yes: Floats, no: Floats) -> Floats:
    """The log-likelihood when each row has its own observed probability."""
    shares = np.maximum([yes, no], 1e-300) / (yes + no)
    return np.asarray(np.vecdot([yes, no], np.log(shares)).sum(axis=0))
