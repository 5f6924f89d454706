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

from oddsmith.batch import Floats
from oddsmith.design.block import Block
from oddsmith.solvers.sums import Sums, add_sums
from oddsmith.sources.stream import Stream

_FARTHEST = 700.0  # exp overflows a little beyond.


def chances(log_odds: Floats) -> tuple[Floats, Floats]:
    """p and 1 - p, each exact in its own tail."""
    against = np.minimum(log_odds, _FARTHEST)
    np.maximum(against, -_FARTHEST, out=against)
    np.exp(np.negative(against, out=against), out=against)
    p = against + 1.0
    np.divide(1.0, p, out=p)
    against *= p
    return p, against


def one_chance(log_odds: float) -> tuple[float, float]:
    """`chances` for a single number."""
    return 1 / (1 + exp(-log_odds)), 1 / (1 + exp(log_odds))


def sigmoid(log_odds: Floats, out: Floats | None = None) -> Floats:
    with np.errstate(over="ignore"):
        against = np.exp(np.negative(log_odds, out=out), out=out)
    against += 1.0
    p: Floats = np.divide(1.0, against, out=out)
    return p


class Tails(NamedTuple):
    """Each row seen from its commoner outcome, which takes half the arithmetic of p and q."""

    against: Floats  # The log odds against that outcome.
    wrong: Floats  # The probability of the other one.
    over_right: Floats  # 1 over its own probability.
    worst: Floats  # The largest of `against`, for each fit.


def tails(coefficients: Floats, block: Block) -> Tails:
    against = block.log_odds(coefficients)
    against *= block.sides
    worst = np.maximum.reduce(against, axis=1, initial=-np.inf)
    wrong = np.exp(np.minimum(against, _FARTHEST) if _too_far(worst) else against)
    over_right = wrong + 1.0
    wrong /= over_right
    return Tails(against, wrong, over_right, worst)


def _too_far(worst: Floats) -> bool:
    return not (worst.item() if len(worst) == 1 else worst.max()) < _FARTHEST


def block_sums(coefficients: Floats, curvature: bool, block: Block) -> Sums:
    return sums_at(tails(coefficients, block), curvature, block)


def sums_at(rows: Tails, curvature: bool, block: Block) -> Sums:
    against, wrong, over_right, worst = rows
    # The plain logarithm is faster, but has only the first digits of a tiny loss.
    losses = np.log1p(wrong * over_right) if block.heavy else np.log(over_right)
    if _too_far(worst):
        losses += np.maximum(against - _FARTHEST, 0)
    if block.single:
        loglik, expected = -np.add.reduce(losses, axis=1), wrong
    else:
        loglik, expected = -np.vecdot(losses, block.totals), wrong * block.totals
    information = block.gram(expected / over_right) if curvature else None
    if (rarer := block.rarer) is not None:
        loglik += np.vecdot(against, rarer)
        worst = np.maximum(worst, (np.abs(against) * (rarer > 0)).max(axis=1))
        expected = expected - rarer
    gradient = -block.transposed(np.multiply(expected, block.sides, out=losses))
    return Sums(loglik, gradient, information, np.logaddexp(0, worst))


def null_sums(log_odds: float, block: Block) -> Sums:
    """The sums of one fit that gives every row the same log odds, which need no logarithms."""
    p, q = one_chance(log_odds)
    yes, no = float(block.yes.sum()), float(block.no.sum())
    residuals = block.yes - p if block.single else block.yes * q - block.no * p
    return Sums(
        np.array([yes * log(p) + no * log(q)]),
        block.transposed(residuals[np.newaxis]),
        p * q * block.counted_gram()[np.newaxis],
        np.array([-log(min(p, q))]),
    )


def total(blocks: Stream[Block], coefficients: Floats, curvature: bool = True) -> Sums:
    return blocks.fold(partial(block_sums, coefficients, curvature), add_sums)


def log_likelihood(blocks: Stream[Block], coefficients: Floats) -> float:
    return float(total(blocks, coefficients[np.newaxis], curvature=False).loglik[0])


def reach(steps: Floats, block: Block) -> Floats:
    """The most that each step moves any row's log odds."""
    return np.asarray(np.abs(block.times(steps)).max(axis=1, initial=0))


def curvature_change(coefficients: Floats, step: Floats, block: Block) -> Floats:
    """What a short step adds to the curvature, to first order."""
    p, q = chances(block.log_odds(coefficients))
    return block.gram(block.totals * p * q * (q - p) * block.times(step))


def saturated(yes: Floats, no: Floats) -> Floats:
    """The log-likelihood when each row has its own observed probability."""
    shares = np.maximum([yes, no], 1e-300) / (yes + no)
    return np.asarray(np.vecdot([yes, no], np.log(shares)).sum(axis=0))
