"""The logistic log-likelihood, its gradient and its curvature, as sums over blocks of rows.

With log odds e = X b + offset, p = 1 / (1 + exp(-e)) and q = 1 - p:

    loglik    = sum(yes log p + no log q)
    gradient  = X' (yes q - no p)
    curvature = X' diag((yes + no) p q) X

Each function takes the coefficients of m fits as the rows of an (m, k) matrix.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.block import Block
from oddsmith.sources.stream import Stream

_FARTHEST = 700.0  # exp overflows a little beyond.


class Sums(NamedTuple):
    loglik: Floats  # (m,)
    gradient: Floats  # (m, k)
    curvature: Floats | None  # (m, k, k)
    worst: Floats  # (m,): minus the log-probability of the least likely observation.


def chances(log_odds: Floats) -> tuple[Floats, Floats]:
    """p and 1 - p, each exact in its own tail."""
    against = np.minimum(log_odds, _FARTHEST)
    np.maximum(against, -_FARTHEST, out=against)
    np.exp(np.negative(against, out=against), out=against)
    p = against + 1.0
    np.divide(1.0, p, out=p)
    against *= p
    return p, against


def sigmoid(log_odds: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(-log_odds))


def block_sums(coefficients: Floats, curvature: bool, block: Block) -> Sums:
    log_odds = block.log_odds(coefficients)
    return sums_at(log_odds, *chances(log_odds), curvature, block)


def sums_at(log_odds: Floats, p: Floats, q: Floats, curvature: bool, block: Block) -> Sums:
    log_p, log_q = np.log(p), np.log(q)
    loglik = np.vecdot(log_p, block.yes) + np.vecdot(log_q, block.no)
    log_p *= block.yes > 0
    log_q *= block.no > 0
    log_p += log_q
    least = log_p.min(axis=1, initial=0)
    if least.min() < 1 - _FARTHEST:
        loglik += np.vecdot(np.minimum(log_odds + _FARTHEST, 0), block.yes)
        loglik -= np.vecdot(np.maximum(log_odds - _FARTHEST, 0), block.no)
    gradient = block.transposed(block.yes * q - block.no * p)
    return Sums(loglik, gradient, block.gram(block.totals * p * q) if curvature else None, -least)


def total(blocks: Stream[Block], coefficients: Floats, curvature: bool = True) -> Sums:
    return blocks.fold(partial(block_sums, coefficients, curvature), add_sums)


def add_sums(first: Sums, second: Sums) -> Sums:
    curvature = first.curvature
    if curvature is not None and second.curvature is not None:
        curvature += second.curvature
    return Sums(
        first.loglik + second.loglik,
        first.gradient + second.gradient,
        curvature,
        np.maximum(first.worst, second.worst),
    )


def log_likelihood(blocks: Stream[Block], coefficients: Floats) -> float:
    return float(total(blocks, coefficients[np.newaxis], curvature=False).loglik[0])


def reach(step: Floats, block: Block) -> float:
    """The most that a step moves any row's log odds."""
    return float(np.abs(block.times(step)).max(initial=0))


def saturated(yes: Floats, no: Floats) -> Floats:
    """The log-likelihood when each row has its own observed probability."""
    shares = np.maximum([yes, no], 1e-300) / (yes + no)
    return np.asarray(np.vecdot([yes, no], np.log(shares)).sum(axis=0))
