"""What a validator asks of the regression on weights of evidence: correlations and score tests."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import likelihood_sums
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.points_regression import lookup_blocks

_COLLINEAR = 1e-9  # The share of a column's information that the others leave to it.


class WoeStatistics(NamedTuple):
    """By column, in the order given."""

    correlations: Floats
    z: Floats  # The signed score statistic for adding the column to those on the card.


def woe_statistics(
    found: BinnedData, woe: Mapping[int, Floats], intercept: float, weights: Floats
) -> WoeStatistics:
    """The log odds of a bad are `intercept` less each weight times its `woe`, by code.

    The score is the efficient one, U_j - I_jk I_kk^-1 U_k over the card's columns k, since their
    shrunken weights are not at the likelihood's maximum (Neyman's C(alpha) test).
    """
    blocks = lookup_blocks(found, {at: -each[np.newaxis] for at, each in woe.items()})
    sums = likelihood_sums(blocks, np.append(intercept, weights)[np.newaxis])
    assert sums.information is not None
    information, score = sums.information[0], sums.gradient[0]
    products = blocks.fold(BinomialBlock.counted_gram)
    covariance = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    kept = np.append(True, weights > 0)
    projection = np.linalg.lstsq(information[np.ix_(kept, kept)], information[kept])[0]
    variance = information.diagonal() - np.sum(information[kept] * projection, axis=0)
    variance[variance <= _COLLINEAR * information.diagonal()] = np.inf
    z = (score - score[kept] @ projection) / np.sqrt(variance)
    return WoeStatistics(np.clip(covariance / np.outer(sd, sd), -1, 1), z[1:])
