"""The logistic log-likelihood, its gradient and its information, as sums over blocks of rows.

With linear predictor e = X b + offset, p = 1 / (1 + exp(-e)) and q = 1 - p:

    loglik      = sum(yes log p + no log q)
    gradient    = X' (yes q - no p)
    information = X' diag((yes + no) p q) X

Each function takes the coefficients of m fits as the rows of an (m, k) matrix.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.optimize.likelihood_sums import LikelihoodSums, add_sums

_MAX_LOG_ODDS = 700.0  # exp overflows a little beyond.


def event_probabilities(log_odds: Floats) -> tuple[Floats, Floats]:
    """p and 1 - p, each exact in its own tail."""
    odds_against = np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    np.exp(np.negative(odds_against, out=odds_against), out=odds_against)
    p = odds_against + 1.0
    np.divide(1.0, p, out=p)
    odds_against *= p
    return p, odds_against


def sigmoid(log_odds: Floats, out: Floats | None = None) -> Floats:
    with np.errstate(over="ignore"):
        odds_against = np.exp(np.negative(log_odds, out=out), out=out)
    odds_against += 1.0
    p: Floats = np.divide(1.0, odds_against, out=out)
    return p


class MinorityProbabilities(NamedTuple):
    """Each row's probabilities by its minority and majority outcome, rather than by event.

    For a single observation, the minority outcome is the one that did not occur. This form needs
    one logarithm for each row, where p and q need two.
    """

    minority_log_odds: Floats
    minority_probability: Floats
    inverse_majority_probability: Floats
    max_minority_log_odds: Floats  # The largest of `minority_log_odds`, for each fit.


def minority_probabilities(coefficients: Floats, block: BinomialBlock) -> MinorityProbabilities:
    log_odds = block.log_odds(coefficients)
    log_odds *= block.minority_signs
    largest = log_odds.max(axis=1, initial=-np.inf)
    minority = np.exp(
        log_odds if largest.max() < _MAX_LOG_ODDS else np.minimum(log_odds, _MAX_LOG_ODDS)
    )
    inverse_majority = minority + 1.0
    minority /= inverse_majority
    return MinorityProbabilities(log_odds, minority, inverse_majority, largest)


def block_sums(coefficients: Floats, information: bool, block: BinomialBlock) -> LikelihoodSums:
    return sums_from_minority(minority_probabilities(coefficients, block), information, block)


def sums_from_minority(
    rows: MinorityProbabilities, information: bool, block: BinomialBlock
) -> LikelihoodSums:
    log_odds, minority, inverse_majority, largest = rows
    # log is faster than log1p, whose accuracy matters only when a row has a very large count.
    losses = (
        np.log1p(minority * inverse_majority)
        if block.has_large_counts
        else np.log(inverse_majority)
    )
    if not largest.max() < _MAX_LOG_ODDS:
        losses += np.maximum(log_odds - _MAX_LOG_ODDS, 0)
    if block.single:
        loglik, expected = -losses.sum(axis=1), minority
    else:
        loglik, expected = -np.vecdot(losses, block.totals), minority * block.totals
    matrix = block.gram(expected / inverse_majority) if information else None
    if (rarer := block.minority_counts) is not None:
        loglik += np.vecdot(log_odds, rarer)
        largest = np.maximum(largest, (np.abs(log_odds) * (rarer > 0)).max(axis=1))
        expected = expected - rarer
    gradient = -block.rmatvec(np.multiply(expected, block.minority_signs, out=losses))
    return LikelihoodSums(loglik, gradient, matrix, np.logaddexp(0, largest))


def likelihood_sums(
    blocks: Stream[BinomialBlock], coefficients: Floats, information: bool = True
) -> LikelihoodSums:
    return blocks.fold(partial(block_sums, coefficients, information), add_sums)


def log_likelihood(blocks: Stream[BinomialBlock], coefficients: Floats) -> float:
    return float(likelihood_sums(blocks, coefficients[np.newaxis], information=False).loglik[0])


def max_log_odds_change(steps: Floats, block: BinomialBlock) -> Floats:
    """The most that each step moves any row's log odds."""
    return np.asarray(np.abs(block.matvec(steps)).max(axis=1, initial=0))


def saturated_loglik(yes: Floats, no: Floats) -> Floats:
    """The log-likelihood when each row has its own observed probability."""
    shares = np.maximum([yes, no], 1e-300) / (yes + no)
    return np.asarray(np.vecdot([yes, no], np.log(shares)).sum(axis=0))
