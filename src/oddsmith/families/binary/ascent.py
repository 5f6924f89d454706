"""Plain gradient ascent on the summed log-likelihood, with a record of every step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import likelihood_sums


@dataclass(frozen=True)
class AscentTrace:
    """For each step: the gradient that it used, and the coefficients and likelihood it led to."""

    coefficients: Floats
    loglik: Floats
    gradients: Floats
    initial_loglik: float  # At the start.


def safe_learning_rate(blocks: Stream[BinomialBlock]) -> float:
    """1 / L, where L = max eigenvalue of X'X / 4 bounds the Hessian, so that every step gains."""
    return float(4 / np.linalg.eigvalsh(blocks.fold(_gram))[-1])


def _gram(block: BinomialBlock) -> Floats:
    return np.asarray(block.gram(block.totals[np.newaxis])[0])


def gradient_ascent(
    blocks: Stream[BinomialBlock],
    start: Floats,
    rate: float,
    steps: int,
    has_converged: Callable[[Floats], bool],
) -> AscentTrace:
    """Take `steps` steps, or fewer if the gradient `has_converged` or the numbers overflow."""
    coefficients, gradients = np.empty((2, steps, len(start)))
    loglik = np.empty(steps)
    at, taken = start[np.newaxis], 0
    with np.errstate(over="ignore", invalid="ignore"):
        sums = likelihood_sums(blocks, at, information=False)
        initial_loglik = float(sums.loglik[0])
        for step in track(range(steps), "Gradient ascent", steps):
            before, at = sums, at + rate * sums.gradient
            sums = likelihood_sums(blocks, at, information=False)
            if not np.isfinite(sums.loglik[0]):
                break
            coefficients[step], gradients[step], loglik[step] = at, before.gradient, sums.loglik[0]
            taken = step + 1
            if has_converged(sums.gradient[0]):
                break
    return AscentTrace(
        coefficients[:taken].copy(), loglik[:taken].copy(), gradients[:taken].copy(), initial_loglik
    )
