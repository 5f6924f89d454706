"""Whether an ordinal model's odds ratios are the same at every threshold."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import or_

import numpy as np

from oddsmith.analysis.delta_method import covariance_phrase
from oddsmith.analysis.fitted_rows import refit
from oddsmith.analysis.linear_hypotheses import (
    TEST_COLUMNS,
    ChiSquaredTest,
    Hypothesis,
    likelihood_ratio_test,
    wald_test,
)
from oddsmith.analysis.tables.odds_ratios import OddsRatioLayout, odds_ratio_table
from oddsmith.analysis.term_groups import fitted_curves, term_groups
from oddsmith.core.batch import Array, Floats
from oddsmith.core.progress import track
from oddsmith.core.stream import Stream
from oddsmith.core.table import DisplayColumn, TableData
from oddsmith.design.design import Factor
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.categorical import CategoricalBlock, response_of
from oddsmith.families.partial_proportional_odds import PartialProportionalOdds
from oddsmith.inference.sandwich import sandwich
from oddsmith.model.fitted import Estimate
from oddsmith.model.intervals import default_interval, profile_intervals, wald_coefficient_intervals
from oddsmith.model.model import FittedModel
from oddsmith.optimize.aliasing import Basis, find_basis
from oddsmith.optimize.likelihood_sums import iterate_from_sums
from oddsmith.optimize.newton import OptimizeResult, newton, step_tolerance

PROPORTIONAL_ODDS = "Tests of proportional odds"
# In standard errors. An infinite estimate passes it too, once the likelihood has stopped rising.
_TOLERANCE = 1e-4
_MAX_STEPS = 60
_BARRIER_RATIO, _MAX_SHORTFALL = 10.0, 0.01
_BARRIERS = _BARRIER_RATIO ** -np.arange(1, 13)
_MAX_BLOCK_CELLS = 2_000_000


def proportional_odds_table(estimate: Estimate, prepared: PreparedData) -> TableData:
    """Each term in turn is given a coefficient of its own at each threshold."""
    model = estimate.model
    groups = term_groups(model.design, fitted_curves(model))
    tester = _Tester(estimate, prepared)
    tests = [tester.test(x.columns) for x in track(groups, "Testing terms", len(groups))]
    chi2, df, p = np.array(tests, np.float64).reshape(-1, 3).T
    kind = "Likelihood-ratio tests"
    if model.covariance.sandwich:
        kind = f"Score tests{covariance_phrase(model.covariance)},"
    notes = [
        f"{kind} against a model in which the term has an odds ratio of its own at each threshold.",
        "A small p-value is evidence against proportional odds. A multinomial model makes "
        "no such assumption.",
    ]
    if model.method != "ml" and not model.covariance.sandwich:
        notes.append("The tests use the likelihood without Firth's penalty.")
    if np.isnan(chi2).any():
        notes.append("A term has no test where the data are too sparse to fit that model.")
    names = np.array([each.name for each in groups], object)
    columns = {"term": names, "chi2": chi2, "df": df.astype(np.int64), "p": p}
    return TableData(
        PROPORTIONAL_ODDS, columns, (DisplayColumn("term", "term"), *TEST_COLUMNS), tuple(notes)
    )


class _Tester:
    """Holds the maximum of the likelihood with proportional odds, which every test starts from."""

    def __init__(self, estimate: Estimate, prepared: PreparedData) -> None:
        assert estimate.basis is not None and estimate.optimum is not None
        self._model, self._prepared = estimate.model, prepared
        self._basis = self._model.family.column_basis(estimate.basis)
        self._blocks = self._model.family.blocks(prepared)
        self._family = PartialProportionalOdds(response_of(prepared.design).n_levels)
        blocks = self._basis.transform_stream(self._blocks).flat_map(_small_blocks)
        self._start = estimate.optimum.coefficients
        self._null = _maximise(self._family, blocks, self._start)

    def test(self, columns: list[int]) -> ChiSquaredTest:
        own = np.append(0, np.intersect1d(columns, self._basis.kept))
        df = (len(own) - 1) * (self._family.n_levels - 2)
        if not df:
            return ChiSquaredTest(0.0, 0, np.nan)
        own_basis = find_basis(self._blocks.map(partial(_selected, own)), len(own))
        extend = partial(_with_free_columns, self._basis, own, own_basis)
        family = replace(self._family, n_free=len(own) - 1)
        blocks = self._blocks.flat_map(_small_blocks).map(extend)
        start = np.append(self._start, np.zeros((1, df)), axis=1)
        if self._model.covariance.sandwich:
            return self._score_test(family, blocks, extend, start, df)
        gain = _supremum(family, blocks, start) - self._null.value.item()
        if np.isnan(gain) or not self._null.converged[0]:
            return ChiSquaredTest(np.nan, df, np.nan)
        return likelihood_ratio_test(max(2 * gain, 0), df)

    def _score_test(
        self,
        family: PartialProportionalOdds,
        blocks: Stream[CategoricalBlock],
        extend: Callable[[CategoricalBlock], CategoricalBlock],
        null: Floats,
        df: int,
    ) -> ChiSquaredTest:
        """Boos's (1992) generalised score test: Wald's test of one Newton step from the null."""
        if self._model.statistics.separation:
            return ChiSquaredTest(np.nan, df, np.nan)
        null[:, :-df] = self._null.coefficients
        point = iterate_from_sums(family.total(blocks, null))
        at_null = OptimizeResult(null, *point[:3], self._null.converged)
        pack = partial(self._prepared.builder.build_block, family.block)
        covariance = sandwich(family, self._prepared, lambda rows: extend(pack(rows)), at_null)
        step = point.inverse_information[0] @ point.gradient[0]
        free = Hypothesis(np.arange(len(step))[-df:], np.eye(df))
        return wald_test(step, replace(covariance, df=self._model.covariance.df), free)


def _supremum(
    family: PartialProportionalOdds, blocks: Stream[CategoricalBlock], start: Floats
) -> float:
    """The greatest log-likelihood at which no row's thresholds cross; NaN if it is not found.

    In sparse data it lies on that boundary, or at infinity. Fits with ever smaller barriers fall
    short of it in proportion to the barrier, so the last two that converge extrapolate to it.
    """
    best = _maximise(family, blocks, start)
    if best.converged[0] and not blocks.fold(partial(family.crosses, best.coefficients[0]), or_):
        return float(best.value.item())
    loglik = shortfall = np.nan
    for barrier in _BARRIERS:
        best = _maximise(replace(family, barrier=barrier), blocks, start)
        if not best.converged[0]:
            break
        start, previous = best.coefficients, loglik
        loglik = family.total(blocks, start).loglik.item()
        if (shortfall := (loglik - previous) / (_BARRIER_RATIO - 1)) < _TOLERANCE:
            break
    return loglik + shortfall if shortfall < _MAX_SHORTFALL else np.nan


def _maximise(
    family: PartialProportionalOdds, blocks: Stream[CategoricalBlock], start: Floats
) -> OptimizeResult:
    return newton(
        lambda parameters, _: iterate_from_sums(family.total(blocks, parameters)),
        start,
        step_tolerance(_TOLERANCE),
        max_steps=_MAX_STEPS,
    )


def _small_blocks(block: CategoricalBlock) -> Iterator[CategoricalBlock]:
    """The test's likelihood makes each block dense."""
    size = max(_MAX_BLOCK_CELLS // block.n_columns, 1)
    return (block.take(slice(at, at + size)) for at in range(0, max(len(block), 1), size))


def _selected(columns: Array, block: CategoricalBlock) -> CategoricalBlock:
    return block.select(columns)


def _with_free_columns(
    basis: Basis, own: Array, own_basis: Basis, block: CategoricalBlock
) -> CategoricalBlock:
    free = own_basis.transform(block.select(own)).to_dense().T[1:]
    return basis.transform(block).extended(free)


def threshold_odds_ratios(
    model: FittedModel, prepared: PreparedData, layout: OddsRatioLayout, level: float
) -> Iterator[TableData]:
    """For each threshold, those of a fit to an outcome of two levels: up to it, and above it."""
    design, response = prepared.design, response_of(prepared.design)
    count = response.n_levels - 1
    for threshold in track(range(count), "Fitting each threshold", count):
        levels = response.levels[threshold : threshold + 2]
        two = replace(response, levels=levels, n=_split(response.n, threshold))
        factors = tuple(_split_factor(each, threshold) for each in design.factors)
        rows = prepared.rows.map(partial(_split_rows, threshold, levels))
        split = replace(design, response=two, factors=factors)
        data = replace(prepared, design=split, rows=rows)
        own = refit(model, data)
        if default_interval(own.model) == "profile":
            intervals = profile_intervals(own, data, level, all_terms=False)
        else:
            intervals = wald_coefficient_intervals(own.model, level)
        yield odds_ratio_table(own.model, intervals, layout)


def _split(counts: tuple[float, ...], threshold: int) -> tuple[float, ...]:
    return sum(counts[: threshold + 1]), sum(counts[threshold + 1 :])


def _split_factor(factor: Factor, threshold: int) -> Factor:
    return replace(
        factor,
        outcome_n=tuple(_split(each, threshold) for each in factor.outcome_n),
        stratum_outcome_n=tuple(_split(each, threshold) for each in factor.stratum_outcome_n),
    )


def _split_rows(threshold: int, levels: tuple[str, ...], rows: Rows) -> Rows:
    above = (rows.response > threshold).astype(np.intp)
    return replace(rows, response=above, response_labels=levels)
