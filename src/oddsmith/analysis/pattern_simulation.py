"""The test of multiplicativity on data drawn from the model, for when counts are small."""

from functools import partial

import numpy as np

from oddsmith.analysis.patterns import CovariatePatterns, at_means
from oddsmith.batch import Array, Floats
from oddsmith.design.block import BinomialBlock
from oddsmith.design.packing import DesignMatrixBuilder
from oddsmith.design.prepare import PreparedData
from oddsmith.model.model import FittedModel
from oddsmith.model.random import make_rng
from oddsmith.progress import track
from oddsmith.solvers.basis import find_basis
from oddsmith.solvers.likelihood import likelihood_sums, saturated_loglik, sigmoid
from oddsmith.solvers.objectives import likelihood_supremum
from oddsmith.sources.stream import SingleChunk, Stream
from oddsmith.sources.threads import one_blas_thread, run_in_order

_MAX_SIMULATIONS, _MIN_SIMULATIONS = 1_999, 199
_SIMULATION_WORK = 6e9  # Simulations x rows x coefficients^2: a few seconds.


def simulated_statistics(
    model: FittedModel,
    prepared: PreparedData,
    patterns: CovariatePatterns,
    with_free: Stream[BinomialBlock] | None,
    seed: int,
) -> Floats:
    """Row by row where the model has numbers and the rows are few; else pattern by pattern."""
    rows, free = prepared.blocks, None
    if (
        isinstance(with_free, SingleChunk)
        and isinstance(rows, SingleChunk)
        and _work(with_free.part) * _MAX_SIMULATIONS <= _SIMULATION_WORK
    ):
        block, free = (
            find_basis(rows, rows.part.n_columns).transform(rows.part),
            with_free.part.densified(),
        )
        chance = sigmoid(rows.part.log_odds(model.prediction_coefficients[np.newaxis])[0])
    else:
        block, chance = _pattern_block(prepared.builder, patterns)
    runs = int(np.clip(_SIMULATION_WORK / _work(block), _MIN_SIMULATIONS, _MAX_SIMULATIONS))
    return _simulate(block, chance, free, runs, make_rng(seed))


def _maximised_logliks(drawn: BinomialBlock) -> Floats:
    def some(fits: Array) -> Stream[BinomialBlock]:
        return SingleChunk(drawn.with_response(drawn.yes[fits], drawn.no[fits]))

    # A fit that rounding stops early is already within a hair of its highest value.
    return likelihood_supremum(
        lambda at, fits: likelihood_sums(some(fits), at),
        np.zeros((len(drawn.yes), drawn.n_columns)),
        3e-3,
    ).value


def _pattern_block(
    packer: DesignMatrixBuilder, patterns: CovariatePatterns
) -> tuple[BinomialBlock, Floats]:
    """One row for each pattern, on which the model's mean predictions are a perfect fit."""
    chance = np.clip(patterns.expected / (patterns.yes + patterns.no), 1e-15, 1 - 1e-15)
    values = at_means(packer.design, patterns.levels, len(patterns))
    block = packer.from_values(
        values, patterns.yes, patterns.no, np.log(chance) - np.log1p(-chance)
    )
    block = find_basis(SingleChunk(block), block.n_columns).transform(block)
    return block.densified() if _work(block) < 1e7 else block, chance


def _work(block: BinomialBlock) -> float:
    return len(block) * (block.n_columns**2 + 100.0)


@one_blas_thread()
def _simulate(
    block: BinomialBlock,
    chance: Floats,
    free: BinomialBlock | None,
    runs: int,
    random: np.random.Generator,
) -> Floats:
    """`free` has the free terms too. Where it is None, each row of `block` is a pattern."""
    totals = block.totals.astype(np.int64)
    at_once = max(200_000 // (len(block) + block.n_columns**2), 1)
    sizes = [min(at_once, runs - start) for start in range(0, runs, at_once)]
    draws = (random.binomial(totals, chance, (size, len(block))) for size in sizes)
    found = run_in_order(partial(_statistics, block, free, yes, totals - yes) for yes in draws)
    return np.concatenate(list(track(found, "Simulating", len(sizes))))


def _statistics(
    block: BinomialBlock, free: BinomialBlock | None, events: Array, others: Array
) -> Floats:
    yes, no = events.astype(np.float64), others.astype(np.float64)
    best = (
        saturated_loglik(yes, no)
        if free is None
        else _maximised_logliks(free.with_response(yes, no))
    )
    return 2 * (best - _maximised_logliks(block.with_response(yes, no)))
