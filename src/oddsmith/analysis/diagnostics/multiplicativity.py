"""Whether the odds ratios multiply: the model against itself plus a free term for each pattern."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.batched_fits import LOGLIK_TOLERANCE, batched_newton
from oddsmith.analysis.covariate_patterns import (
    CovariatePatterns,
    at_means,
    discrete_factors,
    has_continuous_terms,
    observed_patterns,
)
from oddsmith.analysis.linear_hypotheses import TEST_COLUMNS
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.progress import track
from oddsmith.core.seeds import make_rng
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.core.table import TableData
from oddsmith.core.threads import one_blas_thread, run_in_order
from oddsmith.design.aggregation import pattern_indices
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.binary.family import Binary, likelihood_problem
from oddsmith.families.binary.likelihood import likelihood_sums, saturated_loglik, sigmoid
from oddsmith.families.binary.maximise import maximise_likelihood
from oddsmith.families.binary.objectives import likelihood_supremum
from oddsmith.families.binary.problem import LikelihoodProblem, make_problem
from oddsmith.inference.distributions import chi2_p
from oddsmith.inference.sandwich import sandwich
from oddsmith.inference.wald import wald_chi2
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.optimize.aliasing import find_basis
from oddsmith.optimize.newton import OptimizeResult, raise_not_converged

# The test of multiplicativity on data drawn from the model, for when counts are small.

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


# Whether the odds ratios multiply: the model against itself plus a free term for each pattern.

MAX_FREE_TERMS = 3_000
_NARROW = 16  # Up to so many columns, those of 0 and 1 are faster than codes.


def multiplicativity_test(fit: Fit, seed: int) -> TableData:
    with fit.open() as prepared:
        return _test_table(replace(fit, cached_rows=prepared), prepared, seed)


def _test_table(fit: Fit, prepared: PreparedData, seed: int) -> TableData:
    model, evidence, design = fit.model, fit.model.statistics, fit.model.design
    if not model.from_data or not model.covariance.known:
        raise OddsmithError(
            "multiplicativity() needs an unpenalised fit that converged, not one by "
            f"{model.method}. "
            "Fit the same terms with om.fit and no method=."
        )
    patterns = observed_patterns(fit)
    free, df = None, len(patterns) - evidence.parameters
    if len(patterns) == 1 or not (has_continuous_terms(design) or model.covariance.sandwich):
        best = float(saturated_loglik(patterns.yes, patterns.no))
    elif len(patterns) > MAX_FREE_TERMS:
        raise OddsmithError(
            f"This test would fit a term for each of {len(patterns):,} patterns; the limit is "
            f"{MAX_FREE_TERMS:,}. Test the interactions that you suspect with tests()."
        )
    elif model.covariance.sandwich:
        return _wald(prepared, patterns, evidence.parameters)
    else:
        best, free, width = _fit_with_pattern_terms(model, prepared, patterns)
        df = width - evidence.parameters
    if df <= 0:
        return _nothing_to_test()

    own = evidence.loglik - prepared.tally.constant
    if model.method != "ml":
        own = _maximised_loglik(likelihood_problem(prepared))
    chi2 = max(2 * (best - own), 0.0)
    how = "Likelihood-ratio test against the same model plus a free term for each pattern."
    if min(patterns.expected.min(), (patterns.yes + patterns.no - patterns.expected).min()) >= 5:
        return _table(chi2, df, chi2_p(chi2, df), how)
    drawn = simulated_statistics(model, prepared, patterns, free, seed)
    how += (
        f" An expected count is below 5, so p is simulated: {len(drawn):,} data sets drawn from "
        f"the model, with seed {seed}."
    )
    return _table(chi2, df, (1 + np.count_nonzero(drawn >= chi2 - 1e-4)) / (1 + len(drawn)), how)


def _fit_with_pattern_terms(
    model: FittedModel, prepared: PreparedData, patterns: CovariatePatterns
) -> tuple[float, Stream[BinomialBlock], int]:
    """The highest likelihood with the free terms; its independent columns, and how many."""
    design = prepared.design
    # The free terms give all that the terms without numbers do.
    with_numbers = (
        x for x in design.terms if not all(design.factors[at].discrete for at in x.factors)
    )
    columns = np.array([at for term in with_numbers for at in term.columns], np.intp)
    changes = partial(
        _pattern_term_blocks,
        prepared.builder,
        patterns,
        model.prediction_coefficients[np.newaxis],
        columns,
    )
    blocks, width = (
        prepared.builder.split_rows(prepared.rows).map(changes),
        len(columns) + len(patterns),
    )
    if patterns.yes.all() and patterns.no.all():
        peak = batched_newton(lambda _: blocks, np.zeros((1, width)), LOGLIK_TOLERANCE)
        if peak.converged[0]:
            return float(peak.value[0]), blocks, width
    problem = make_problem(blocks, None, np.zeros(width))
    return _maximised_loglik(problem), problem.blocks, len(problem.start)


def _pattern_term_blocks(
    packer: DesignMatrixBuilder,
    patterns: CovariatePatterns,
    coefficients: Floats,
    columns: Array,
    rows: Rows,
) -> BinomialBlock:
    """With the model's log odds as an offset, so that a climb from 0 starts from its fit."""
    block = packer.from_rows(rows)
    rest = replace(block, offset=block.log_odds(coefficients)[0]).select(columns)
    free = rest.with_category(_row_patterns(packer.design, patterns, rows), len(patterns))
    return free.densified() if free.n_columns <= _NARROW else free


def _wald(prepared: PreparedData, patterns: CovariatePatterns, parameters: int) -> TableData:
    """The free terms come last, so that those which are not aliased are the ones to test."""
    design, packer = prepared.design, prepared.builder

    def block_of(rows: Rows) -> BinomialBlock:
        return packer.from_rows(rows).with_category(
            _row_patterns(design, patterns, rows), len(patterns)
        )

    start, has_offset = (
        np.zeros(design.n_columns + len(patterns)),
        "offset" in design.plan.special.given,
    )
    free = make_problem(packer.split_rows(prepared.rows).map(block_of), None, start, has_offset)
    if (df := len(free.start) - parameters) <= 0:
        return _nothing_to_test()
    free, peak = maximise_likelihood(free)
    if not isinstance(peak, OptimizeResult):
        why = "Some pattern has only one outcome, and sandwich errors are not valid then."
        return _table(np.nan, df, np.nan, why)
    cov = sandwich(
        Binary(), prepared, lambda rows: free.basis.transform(block_of(rows)), peak
    ).matrix
    chi2 = wald_chi2(peak.coefficients[0, -df:], cov[-df:, -df:])
    return _table(chi2, df, chi2_p(chi2, df), "Wald test, with sandwich errors.")


def _row_patterns(design: Design, patterns: CovariatePatterns, rows: Rows) -> Array:
    factors = discrete_factors(design)
    sizes = [design.factors[at].n_levels for at in factors]
    return pattern_indices(patterns.levels, [rows.values[at] for at in factors], sizes)


def _maximised_loglik(problem: LikelihoodProblem) -> float:
    peak = likelihood_supremum(
        lambda at, _: likelihood_sums(problem.blocks, at), np.zeros((1, len(problem.start)))
    )
    return float(peak.value[0]) if peak.converged[0] else raise_not_converged()


def _nothing_to_test() -> TableData:
    why = "There is nothing to test: the model already has a term for each pattern that occurs."
    return _table(0.0, 0, np.nan, why)


def _table(chi2: float, df: int, p: float, how: str) -> TableData:
    if not df:
        verdict = ""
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
        (verdict, how) if verdict else (how,),
    )
