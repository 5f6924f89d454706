"""The marginal likelihood of a random intercept, by adaptive Gauss-Hermite quadrature.

A row of group g has log odds x'b + offset + sd z_g, where z_g is standard normal. The parameters
are b and then sd. In this form the likelihood is smooth and even in sd, so 0 is an ordinary point.

With h(z) = a group's binomial log-likelihood - z^2 / 2, its likelihood is the integral of
exp(h(z)) / sqrt(2 pi). The nodes are centred at the mode of h and scaled by its second derivative
there (Liu and Pierce 1994).

Shapes: n rows, G groups, Q quadrature points, k columns.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from oddsmith.core.batch import Array, Floats
from oddsmith.core.lazy import lazy
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import event_probabilities
from oddsmith.optimize.likelihood_sums import LikelihoodSums

_MAX_LOG_ODDS = 700.0  # exp overflows a little beyond.
_MODE_TOLERANCE = 1e-8  # In posterior standard deviations.
_MAX_MODE_STEPS = 200


@dataclass(frozen=True)
class GroupedBlock(BinomialBlock):
    """Whole groups, one after another."""

    starts: Array = field(kw_only=True)
    last_modes: Floats = field(kw_only=True)  # Overwritten by each search, to start the next.

    @lazy
    def sizes(self) -> Array:
        return np.diff(self.starts, append=len(self))

    def by_group(self, values: Floats) -> Floats:
        """Sums within each group: (..., n) to (..., G)."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def by_row(self, values: Floats) -> Floats:
        """Each row's group's value: (..., G) to (..., n)."""
        return np.repeat(values, self.sizes, axis=-1)

    @lazy
    def group_events(self) -> Floats:
        return self.by_group(self.yes)

    @lazy
    def group_totals(self) -> Floats:
        return self.by_group(self.totals)

    def group_products(self, amounts: Floats) -> Floats:
        """X' a within each group, for each of Q vectors: (Q, n) to (G, k, Q)."""
        products = self._columns_by_group @ amounts.T
        return np.asarray(products).reshape(len(self.starts), self.n_columns, len(amounts))

    @lazy
    def _columns_by_group(self) -> Any:
        """A sparse (G k, n) matrix with each row's x in the k places of its group."""
        from scipy.sparse import csc_array

        size = len(self.starts) * self.n_columns
        places = np.arange(size, dtype=np.int32).reshape(len(self.starts), -1)
        edges = np.arange(len(self) + 1, dtype=np.int32) * self.n_columns
        entries = self.to_dense().ravel(), places.repeat(self.sizes, axis=0).ravel(), edges
        return csc_array(entries, shape=(size, len(self)))


class Modes(NamedTuple):
    """The mode of each group's h, and the rows' binomial terms there."""

    z: Floats  # (G,)
    precision: Floats  # -h''(z)
    residual: Floats  # The group's events, less those expected.
    variance: Floats  # The sum of `row_variances`.
    row_variances: Floats  # (n,): totals p q.
    p: Floats


def find_modes(log_odds: Floats, sd: float, block: GroupedBlock) -> Modes:
    """Newton's method for all groups at once, with bisection where a step is not safe."""
    z = block.last_modes.copy()
    # h'(z) = sd residual - z, and the residual is no larger than the group.
    high = abs(sd) * block.group_totals + np.abs(z)
    low, last_step = -high, np.full(len(z), np.inf)
    for _ in range(_MAX_MODE_STEPS):
        p, q = event_probabilities(log_odds + block.by_row(sd * z))
        expected = p if block.single else p * block.totals
        residual, row_variances = block.group_events - block.by_group(expected), expected * q
        variance = block.by_group(row_variances)
        precision = sd * sd * variance + 1
        step = (sd * residual - z) / precision
        moving = step * step * precision > _MODE_TOLERANCE**2
        if not moving.any():
            break
        low, high = np.where(step > 0, z, low), np.where(step < 0, z, high)
        slow = moving & (np.abs(step) > last_step / 2) & (np.abs(sd * step) > 1)
        unsafe = slow | (z + step < low) | (z + step > high)
        step = np.where(unsafe, (low + high) / 2 - z, step)
        z, last_step = z + step, np.abs(step)
    block.last_modes[:] = np.nan_to_num(z)
    return Modes(z, precision, residual, variance, row_variances, p)


@cache
def _hermite_rule(points: int) -> tuple[Floats, Floats]:
    """Nodes, and log weights for the integral of f(t) / sqrt(2 pi): each (Q, 1)."""
    nodes, weights = hermegauss(points)
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    return nodes[:, np.newaxis], log_weights[:, np.newaxis]


def block_sums(
    points: int, parameters: Floats, information: bool, block: GroupedBlock
) -> LikelihoodSums:
    """`max_loss` holds the SD, so that Newton's method limits how fast that can grow."""
    logliks, gradients, matrices = zip(
        *(_integrate(points, each, information, block) for each in parameters), strict=True
    )
    return LikelihoodSums(
        np.array(logliks),
        np.array(gradients),
        np.array(matrices) if information else None,
        np.abs(parameters[:, -1]),
    )


def _integrate(
    points: int, parameters: Floats, information: bool, block: GroupedBlock
) -> tuple[float, Floats, Floats | None]:
    sd, log_odds = float(parameters[-1]), block.log_odds(parameters[np.newaxis, :-1])[0]
    modes, (nodes, log_weights) = find_modes(log_odds, sd, block), _hermite_rule(points)
    z = modes.z + nodes / np.sqrt(modes.precision)  # (Q, G)

    odds = block.by_row(sd * z)  # (Q, n), as are the next few.
    odds += log_odds
    overflow = odds.max() > _MAX_LOG_ODDS
    excess = np.maximum(odds - _MAX_LOG_ODDS, 0) if overflow else None
    np.exp(odds if excess is None else odds - excess, out=odds)
    inverse_q = odds + 1
    losses = np.log1p(odds) if block.has_large_counts else np.log(inverse_q)
    expected = np.divide(odds, inverse_q, out=odds)
    if excess is not None:
        losses += excess
    if not block.single:
        losses *= block.totals
        expected *= block.totals

    logs = sd * z * block.group_events - block.by_group(losses) - z * z / 2 + log_weights
    largest = logs.max(axis=0)
    posterior = np.exp(logs - largest)
    mass = posterior.sum(axis=0)
    posterior /= mass
    loglik = np.dot(block.yes, log_odds) + (largest + np.log(mass / np.sqrt(modes.precision))).sum()

    residuals, row_posterior = (
        block.group_events - block.by_group(expected),
        block.by_row(posterior),
    )
    row_shift, sd_shift = _node_movement(sd, modes, z, posterior, residuals, block)
    row_scores = block.yes - np.einsum("qn,qn->n", row_posterior, expected) + row_shift
    gradient = np.append(
        block.rmatvec(row_scores[np.newaxis]), (posterior * z * residuals).sum() + sd_shift
    )
    if not information:
        return loglik, gradient, None

    # Louis (1982): the posterior mean of the information given z, less the variance of the score.
    variances = np.divide(expected, inverse_q, out=inverse_q)
    variances *= row_posterior
    matrix = np.empty((len(parameters), len(parameters)))
    matrix[:-1, :-1] = block.weighted_gram(variances.sum(axis=0))
    by_z = np.einsum("qn,qn->n", variances, block.by_row(z))
    matrix[-1, :-1] = matrix[:-1, -1] = block.rmatvec(by_z[np.newaxis])[0]
    matrix[-1, -1] = (block.by_group(variances) * z * z).sum()
    scores = np.empty((len(parameters), *z.shape))
    np.negative(block.group_products(expected).transpose(1, 2, 0), out=scores[:-1])
    scores[-1] = z * residuals
    scores -= np.einsum("kqg,qg->kg", scores, posterior)[:, np.newaxis]
    scores *= np.sqrt(posterior)
    flat = scores.reshape(len(scores), -1)
    return loglik, gradient, matrix - np.dot(flat, flat.T)


def _node_movement(
    sd: float, modes: Modes, z: Floats, posterior: Floats, residuals: Floats, block: GroupedBlock
) -> tuple[Floats, float]:
    """What the nodes' own movement adds to the gradient, in each row's log odds and in the SD.

    It vanishes as points are added. With it the gradient is exactly that of the quadrature's
    value, which a line search relies on.
    """
    slopes = posterior * (sd * residuals - z)
    row_skews = modes.row_variances * (1 - 2 * modes.p)
    skew = block.by_group(row_skews)
    by_precision = -(1 + (slopes * (z - modes.z)).sum(axis=0)) / (2 * modes.precision)
    by_slope = (slopes.sum(axis=0) + by_precision * sd**3 * skew) / modes.precision
    rows = block.by_row(by_precision * sd**2) * row_skews
    rows -= block.by_row(by_slope * sd) * modes.row_variances
    in_sd = by_slope * (modes.residual - sd * modes.variance * modes.z)
    in_sd += by_precision * sd * (2 * modes.variance + sd * skew * modes.z)
    return rows, float(in_sd.sum())
