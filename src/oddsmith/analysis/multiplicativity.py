"""Whether the odds ratios multiply: the model against itself plus a free term for each pattern."""

from functools import partial

import numpy as np

from oddsmith.analysis.hypotheses import TEST_COLUMNS
from oddsmith.analysis.patterns import (
    Patterns,
    at_means,
    discrete_factors,
    has_numbers,
    observed_patterns,
)
from oddsmith.analysis.wald import chi2_p, wald_chi2
from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.design.counts import pattern_numbers
from oddsmith.design.packing import Packer
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.random import generator
from oddsmith.model.sandwich import sandwich
from oddsmith.progress import track
from oddsmith.solvers.basis import find_basis
from oddsmith.solvers.likelihood import saturated, sigmoid
from oddsmith.solvers.maximum import maximise, not_converged, pose, supremum
from oddsmith.solvers.newton import Peak
from oddsmith.sources.stream import Ready, Stream
from oddsmith.sources.threads import one_blas_thread
from oddsmith.table import TableData

MOST_FREE_TERMS = 3_000
_MOST_SIMULATIONS, _FEWEST_SIMULATIONS = 1_999, 199
_SIMULATION_WORK = 6e9  # Simulations x rows x coefficients^2: a few seconds.


def multiplicativity(model: Model, prepared: Prepared, seed: int) -> TableData:
    assert model.evidence is not None
    random, design = generator(seed), model.design
    patterns = observed_patterns(prepared, model.effective)
    own = find_basis(prepared.blocks, design.width)
    blocks = own.blocks(prepared.blocks)
    if len(patterns) == 1:
        return _table(0.0, 0, np.nan, "")
    if not has_numbers(design) and not model.evidence.sandwich:
        df = len(patterns) - len(own.kept)
        best = float(saturated(patterns.yes, patterns.no))
        with_free = None
    else:
        if len(patterns) > MOST_FREE_TERMS:
            raise OddsmithError(
                f"This test would fit a term for each of {len(patterns):,} patterns; the limit is "
                f"{MOST_FREE_TERMS:,}. Test the interactions that you suspect with tests()."
            )
        block_of = partial(_with_free_terms, prepared.packer, patterns)
        problem = pose(
            prepared.packer.cut(prepared.rows).map(block_of),
            None,
            np.zeros(design.width + len(patterns)),
        )
        df, with_free = len(problem.basis.kept) - len(own.kept), problem.blocks
        if df and model.evidence.sandwich:
            peak = maximise(problem)
            if not isinstance(peak, Peak):
                why = "Some pattern has only one outcome, and sandwich errors are not valid then."
                return _table(np.nan, df, np.nan, why)
            cov, _ = sandwich(prepared, lambda rows: problem.basis.block(block_of(rows)), peak)
            chi2 = wald_chi2(peak.coefficients[0, -df:], cov[-df:, -df:])
            return _table(chi2, df, chi2_p(chi2, df), "Wald test, with sandwich errors.")
        best = _highest(with_free, len(problem.basis.kept)) if df else 0.0
    if not df:
        return _table(0.0, 0, np.nan, "")
    chi2 = max(2 * (best - _highest(blocks, len(own.kept))), 0.0)
    how = "Likelihood-ratio test against the same model plus a free term for each pattern."
    if min(patterns.expected.min(), (patterns.yes + patterns.no - patterns.expected).min()) >= 5:
        return _table(chi2, df, chi2_p(chi2, df), how)

    affordable = _SIMULATION_WORK / _MOST_SIMULATIONS
    if (
        isinstance(with_free, Ready)
        and isinstance(prepared.blocks, Ready)
        and _work(with_free.part) <= affordable
    ):
        block, free_block = own.block(prepared.blocks.part), with_free.part.densified()
        chance = sigmoid(prepared.blocks.part.log_odds(model.effective[np.newaxis])[0])
    else:
        (block, chance), free_block = _pattern_block(prepared.packer, patterns), None
    runs = int(np.clip(_SIMULATION_WORK / _work(block), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
    as_large = _simulate(block, chance, free_block, runs, random) >= chi2 - 1e-6
    how += (
        f" An expected count is below 5, so p is simulated: {runs:,} data sets drawn from the "
        f"model, with seed {seed}."
    )
    return _table(chi2, df, (1 + np.count_nonzero(as_large)) / (1 + runs), how)


def _with_free_terms(packer: Packer, patterns: Patterns, rows: Rows) -> Block:
    design = packer.design
    factors = discrete_factors(design)
    sizes = [design.factors[at].size for at in factors]
    codes = pattern_numbers(patterns.levels, [rows.values[at] for at in factors], sizes)
    return packer.block_of(rows).with_category(codes, len(patterns))


def _highest(blocks: Stream[Block], width: int) -> float:
    peak = supremum(lambda _: blocks, np.zeros((1, width)))
    return float(peak.value[0]) if peak.converged[0] else not_converged()


def _highest_of_each(drawn: Block) -> Floats:
    def some(fits: Array) -> Stream[Block]:
        return Ready(drawn.counting(drawn.yes[fits], drawn.no[fits]))

    # A fit that rounding stops early is already within a hair of its highest value.
    return supremum(some, np.zeros((len(drawn.yes), drawn.width))).value


def _pattern_block(packer: Packer, patterns: Patterns) -> tuple[Block, Floats]:
    """One row for each pattern, on which the model's mean predictions are a perfect fit."""
    chance = np.clip(patterns.expected / (patterns.yes + patterns.no), 1e-15, 1 - 1e-15)
    values = at_means(packer.design, patterns.levels, len(patterns))
    block = packer.block(values, patterns.yes, patterns.no, np.log(chance) - np.log1p(-chance))
    block = find_basis(Ready(block), block.width).block(block)
    return block.densified() if _work(block) < 1e7 else block, chance


def _work(block: Block) -> float:
    return len(block) * (block.width**2 + 100.0)


@one_blas_thread()
def _simulate(
    block: Block, chance: Floats, free: Block | None, runs: int, random: np.random.Generator
) -> Floats:
    """`free` has the free terms too. Where it is None, each row of `block` is a pattern."""
    totals = block.totals.astype(np.int64)
    at_once = max(200_000 // (len(block) + block.width**2), 1)
    statistics = []
    for start in track(range(0, runs, at_once), "Simulating", -(-runs // at_once)):
        yes = random.binomial(totals, chance, (min(at_once, runs - start), len(block))).astype(
            np.float64
        )
        no = totals - yes
        best = saturated(yes, no) if free is None else _highest_of_each(free.counting(yes, no))
        statistics.append(2 * (best - _highest_of_each(block.counting(yes, no))))
    return np.concatenate(statistics)


def _table(chi2: float, df: int, p: float, how: str) -> TableData:
    if not df:
        verdict = (
            "There is nothing to test: the model already has a term for each pattern that occurs."
        )
    elif np.isnan(p):
        verdict = "There is no p-value."
    elif p < 0.05:
        verdict = (
            "The odds ratios do not multiply: some patterns differ from the model by more than "
            "chance. Add an interaction, such as a:b."
        )
    else:
        verdict = (
            "The data are consistent with odds ratios that multiply, though few rows could not "
            "show otherwise."
        )
    return TableData(
        "Do the odds ratios multiply?",
        {"chi2": np.array([chi2]), "df": np.array([df]), "p": np.array([p])},
        TEST_COLUMNS,
        (verdict, how) if how else (verdict,),
    )
