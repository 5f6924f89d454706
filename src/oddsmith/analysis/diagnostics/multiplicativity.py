"""Whether the odds ratios multiply: the model against itself plus a free term for each pattern."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.batched_fits import batched_newton
from oddsmith.analysis.covariate_patterns import (
    CovariatePatterns,
    at_means,
    discrete_factors,
    has_continuous_terms,
    observed_patterns,
)
from oddsmith.analysis.delta_method import covariance_phrase
from oddsmith.analysis.linear_hypotheses import (
    TEST_COLUMNS,
    ChiSquaredTest,
    Hypothesis,
    likelihood_ratio_test,
    wald_test,
)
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
from oddsmith.inference.sandwich import sandwich
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.optimize.aliasing import find_basis
from oddsmith.optimize.likelihood_sums import LikelihoodSums
from oddsmith.optimize.newton import OptimizeResult, raise_not_converged

MAX_FREE_TERMS = 3_000
_MIN_EXPECTED_COUNT = 5  # Below this, the chi-squared approximation is poor, and p is simulated.
_SIGNIFICANCE = 0.05
_MAX_SIMULATIONS, _MIN_SIMULATIONS = 1_999, 199
_SIMULATION_WORK = 6e9  # Simulations x rows x coefficients^2: a few seconds.
_MAX_DENSE_WORK = 1e7  # Rows x coefficients^2 up to which a dense matrix is faster.
_MAX_DENSE_COLUMNS = 16  # Up to this many, indicator columns are faster than category codes.
_CELLS_PER_BATCH = 200_000
_LOGLIK_TOLERANCE = 3e-3  # In standard errors; the log-likelihood is good to its square.
_TIED_STATISTIC = 1e-4  # A simulated statistic this close to the observed one is a tie.


def multiplicativity_test(fit: Fit, seed: int) -> TableData:
    with fit.open() as prepared:
        return _test_table(replace(fit, cached_rows=prepared), prepared, seed)


def _test_table(fit: Fit, prepared: PreparedData, seed: int) -> TableData:
    model, statistics, design = fit.model, fit.model.statistics, fit.model.design
    patterns = observed_patterns(fit)
    free, df = None, len(patterns) - statistics.parameters
    if len(patterns) == 1 or not (has_continuous_terms(design) or model.covariance.sandwich):
        free_loglik = float(saturated_loglik(patterns.yes, patterns.no))
    elif len(patterns) > MAX_FREE_TERMS:
        raise OddsmithError(
            f"This test would fit a term for each of {len(patterns):,} patterns; the limit is "
            f"{MAX_FREE_TERMS:,}. Test the interactions that you suspect with tests()."
        )
    elif model.covariance.sandwich:
        return _wald_table(prepared, patterns, statistics.parameters)
    else:
        free_loglik, free, width = _fit_with_pattern_terms(model, prepared, patterns)
        df = width - statistics.parameters
    if df <= 0:
        return _nothing_to_test()

    loglik = statistics.loglik - prepared.row_counts.log_binomial_coefficients
    if model.method != "ml":
        loglik = _maximised_loglik(likelihood_problem(prepared))
    test = likelihood_ratio_test(max(2 * (free_loglik - loglik), 0.0), df)
    method = "Likelihood-ratio test against the same model plus a free term for each pattern."
    expected = np.minimum(patterns.expected, patterns.yes + patterns.no - patterns.expected)
    if expected.min() >= _MIN_EXPECTED_COUNT:
        return _table(test, method)
    drawn = _simulated_statistics(model, prepared, patterns, free, seed)
    method += (
        f" An expected count is below {_MIN_EXPECTED_COUNT}, so p is simulated: {len(drawn):,} "
        f"data sets drawn from the model, with seed {seed}."
    )
    as_extreme = np.count_nonzero(drawn >= test.chi2 - _TIED_STATISTIC)
    return _table(test._replace(p=(1 + as_extreme) / (1 + len(drawn))), method)


def _fit_with_pattern_terms(
    model: FittedModel, prepared: PreparedData, patterns: CovariatePatterns
) -> tuple[float, Stream[BinomialBlock], int]:
    """The maximised log-likelihood with the free terms, that model's blocks, and its rank."""
    design, builder = prepared.design, prepared.builder
    # The free terms span every term that has only discrete factors.
    terms = (x for x in design.terms if not all(design.factors[at].discrete for at in x.factors))
    columns = np.array([at for term in terms for at in term.columns], np.intp)

    def block_of(rows: Rows) -> BinomialBlock:
        # With the model's linear predictor as an offset, a start at 0 is the model's own fit.
        block = builder.from_rows(rows)
        (offset,) = block.log_odds(model.prediction_coefficients[np.newaxis])
        continuous = replace(block, offset=offset).select(columns)
        free = continuous.with_category(_row_patterns(design, patterns, rows), len(patterns))
        return free.densified() if free.n_columns <= _MAX_DENSE_COLUMNS else free

    blocks = builder.split_rows(prepared.rows).map(block_of)
    start = np.zeros((1, len(columns) + len(patterns)))
    if patterns.yes.all() and patterns.no.all():
        # With full rank this halves the time on large data, as no basis need be found.
        optimum = batched_newton(lambda _: blocks, start, _LOGLIK_TOLERANCE)
        if optimum.converged[0]:
            return float(optimum.value[0]), blocks, start.size
    problem = make_problem(blocks, None, start[0])
    return _maximised_loglik(problem), problem.blocks, len(problem.start)


def _wald_table(prepared: PreparedData, patterns: CovariatePatterns, parameters: int) -> TableData:
    """The free terms come last, so that those which are not aliased are the ones to test."""
    design, builder = prepared.design, prepared.builder

    def block_of(rows: Rows) -> BinomialBlock:
        return builder.from_rows(rows).with_category(
            _row_patterns(design, patterns, rows), len(patterns)
        )

    start = np.zeros(design.n_columns + len(patterns))
    has_offset = design.plan.special.offset is not None
    free = make_problem(builder.split_rows(prepared.rows).map(block_of), None, start, has_offset)
    if (df := len(free.start) - parameters) <= 0:
        return _nothing_to_test()
    free, optimum = maximise_likelihood(free)
    if not isinstance(optimum, OptimizeResult):
        why = "Some pattern has only one outcome, and sandwich standard errors are not valid then."
        return _table(ChiSquaredTest(np.nan, df, np.nan), why)
    covariance = sandwich(Binary(), prepared, lambda x: free.basis.transform(block_of(x)), optimum)
    hypothesis = Hypothesis(np.arange(parameters, parameters + df), np.eye(df))
    test = wald_test(optimum.coefficients[0], covariance, hypothesis)
    return _table(test, f"Wald test{covariance_phrase(covariance)}.")


def _row_patterns(design: Design, patterns: CovariatePatterns, rows: Rows) -> Array:
    factors = discrete_factors(design)
    sizes = [design.factors[at].n_levels for at in factors]
    return pattern_indices(patterns.levels, [rows.values[at] for at in factors], sizes)


def _maximised_loglik(problem: LikelihoodProblem) -> float:
    optimum = likelihood_supremum(
        lambda at, _: likelihood_sums(problem.blocks, at), np.zeros((1, len(problem.start)))
    )
    return float(optimum.value[0]) if optimum.converged[0] else raise_not_converged()


def _nothing_to_test() -> TableData:
    why = "There is nothing to test: the model already has a term for each pattern that occurs."
    return _table(ChiSquaredTest(0.0, 0, np.nan), why)


def _table(test: ChiSquaredTest, method: str) -> TableData:
    if not test.df:
        verdict = ""
    elif np.isnan(test.p):
        verdict = "There is no p-value."
    elif test.p < _SIGNIFICANCE:
        verdict = (
            "The odds ratios do not multiply: some patterns differ from the model by more than "
            "chance. Add an interaction, such as a:b."
        )
    else:
        verdict = (
            "There is no evidence of interaction on the multiplicative scale, though the test has "
            "little power in a small sample."
        )
    columns = {name: np.array([value]) for name, value in test._asdict().items()}
    notes = (verdict, method) if verdict else (method,)
    return TableData("Do the odds ratios multiply?", columns, TEST_COLUMNS, notes)


def _simulated_statistics(
    model: FittedModel,
    prepared: PreparedData,
    patterns: CovariatePatterns,
    with_free: Stream[BinomialBlock] | None,
    seed: int,
) -> Floats:
    """A parametric bootstrap: by row with continuous terms and few rows, else by pattern."""
    rows, free = prepared.blocks, None
    few_rows = isinstance(with_free, SingleChunk) and isinstance(rows, SingleChunk)
    if with_free and few_rows and with_free.fold(_work) * _MAX_SIMULATIONS <= _SIMULATION_WORK:
        (block,), (free,) = rows, with_free.map(BinomialBlock.densified)
        probabilities = sigmoid(block.log_odds(model.prediction_coefficients[np.newaxis])[0])
        block = find_basis(rows, block.n_columns).transform(block)
    else:
        block, probabilities = _pattern_block(prepared.builder, patterns)
    runs = int(np.clip(_SIMULATION_WORK / _work(block), _MIN_SIMULATIONS, _MAX_SIMULATIONS))
    return _simulate(block, probabilities, free, runs, make_rng(seed))


def _maximised_logliks(drawn: BinomialBlock) -> Floats:
    def sums(coefficients: Floats, fits: Array) -> LikelihoodSums:
        block = drawn.with_response(drawn.yes[fits], drawn.no[fits])
        return likelihood_sums(SingleChunk(block), coefficients)

    start = np.zeros((len(drawn.yes), drawn.n_columns))
    return likelihood_supremum(sums, start, _LOGLIK_TOLERANCE).value


def _pattern_block(
    builder: DesignMatrixBuilder, patterns: CovariatePatterns
) -> tuple[BinomialBlock, Floats]:
    """One row for each pattern, on which the model's mean predictions are a perfect fit."""
    probabilities = np.clip(patterns.expected / (patterns.yes + patterns.no), 1e-15, 1 - 1e-15)
    values = at_means(builder.design, patterns.levels, len(patterns))
    block = builder.from_values(
        values, patterns.yes, patterns.no, np.log(probabilities) - np.log1p(-probabilities)
    )
    block = find_basis(SingleChunk(block), block.n_columns).transform(block)
    return block.densified() if _work(block) < _MAX_DENSE_WORK else block, probabilities


def _work(block: BinomialBlock) -> float:
    return len(block) * (block.n_columns**2 + 100.0)


@one_blas_thread()
def _simulate(
    block: BinomialBlock,
    probabilities: Floats,
    free: BinomialBlock | None,
    runs: int,
    rng: np.random.Generator,
) -> Floats:
    """`free` has the free terms too. Where it is None, each row of `block` is a pattern."""
    totals = block.totals.astype(np.int64)
    batch_size = max(_CELLS_PER_BATCH // (len(block) + block.n_columns**2), 1)
    sizes = [min(batch_size, runs - start) for start in range(0, runs, batch_size)]
    draws = (rng.binomial(totals, probabilities, (size, len(block))) for size in sizes)
    found = run_in_order(partial(_statistics, block, free, yes, totals - yes) for yes in draws)
    return np.concatenate(list(track(found, "Simulating", len(sizes))))


def _statistics(
    block: BinomialBlock, free: BinomialBlock | None, events: Array, others: Array
) -> Floats:
    yes, no = events.astype(np.float64), others.astype(np.float64)
    free_loglik = (
        saturated_loglik(yes, no)
        if free is None
        else _maximised_logliks(free.with_response(yes, no))
    )
    return 2 * (free_loglik - _maximised_logliks(block.with_response(yes, no)))
