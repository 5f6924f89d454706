"""From the columns to search to a risk score."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import SingleChunk
from oddsmith.design.design import Factor, Role
from oddsmith.io.source import Source
from oddsmith.model.fitted import Fit
from oddsmith.model.points import Points, round_for_exact_sums
from oddsmith.search.candidates.binned_data import BinnedData, read_candidates
from oddsmith.search.candidates.search_plan import SearchPlan, check_number
from oddsmith.search.points_fit import (
    card_item,
    count_totals,
    points_fit,
    population_shift,
    totals_block,
)
from oddsmith.search.points_regression import ridge_fit
from oddsmith.search.risk_score.additive_model import (
    RIDGE,
    fit_additive_model,
    quadratic_approximation,
)
from oddsmith.search.risk_score.auc_refinement import measure_aucs, refine_by_auc
from oddsmith.search.risk_score.best_subset import best_subset
from oddsmith.search.risk_score.candidate_items import (
    RISK_SCORE_FINE_BINS,
    CoarseBins,
    coarse_bins,
    condition_node,
    condition_pool,
)


@dataclass(frozen=True)
class RiskScoreSettings:
    max_conditions: int = 7
    max_points: int = 5

    def __post_init__(self) -> None:
        check_number("max_conditions", self.max_conditions, 1, 30, whole=True)
        check_number("max_points", self.max_points, 1, 100, whole=True)


@dataclass(frozen=True)
class _CardItem:
    """One condition on the card."""

    cells: CoarseBins
    holds: Mask
    points: int

    @property
    def observed(self) -> Floats:
        return self.cells.candidate.observed_by(self.holds[self.cells.bin_of_code], 2)


def fit_risk_score(
    search: SearchPlan, settings: RiskScoreSettings, source: Source, *, resample: bool = False
) -> Fit:
    kept = source.retain(search.plan.kinds)
    with read_candidates(search, kept, bins=RISK_SCORE_FINE_BINS, resample=resample) as found:
        lines = _search(found, settings)
        any_missing = any(each.has_missing for each in found.candidates)
        factors = [_factor(line, any_missing) for line in lines]
        notes = [] if lines else ["No condition tells the risks apart, so every total is 0."]
        refit = partial(fit_risk_score, found.search, settings, resample=True)
        seen = {
            factor.name: category
            for factor, line in zip(factors, lines, strict=True)
            if (category := line.cells.candidate.category)
        }
        points = _points(found, lines)
        return points_fit(found, factors, points, notes, (source, kept), refit, seen=seen)


def _search(found: BinnedData, settings: RiskScoreSettings) -> list[_CardItem]:
    columns = coarse_bins(found)
    additive, effects = fit_additive_model(found, columns)
    pools = [each for each in map(condition_pool, columns, effects) if len(each.holds)]
    if not pools:
        return []
    problem = quadratic_approximation(found, additive, pools)
    chosen = best_subset(problem, int(settings.max_conditions))
    if not chosen:
        return []

    conditions = [(each.bins, holds) for each in pools for holds in each.holds]
    tests = [(cells.candidate_index, holds[cells.bin_of_code]) for cells, holds in conditions]
    aucs = partial(measure_aucs, found.parts, tests, additive.events)
    lines = []
    for at, points in sorted(
        refine_by_auc(problem, chosen, int(settings.max_points), aucs).items()
    ):
        cells, holds = conditions[at]
        # A condition that lowers the risk is turned round, so that all points are positive.
        holds = holds.copy() if points > 0 else ~holds
        holds[-1] &= cells.n[-1] > 0
        lines.append(_CardItem(cells, holds, abs(points)))
    return sorted(lines, key=lambda line: -line.points)


def _factor(line: _CardItem, keep_every_row: bool) -> Factor:
    candidate, holds = line.cells.candidate, line.holds[line.cells.bin_of_code]
    yes, no = (np.bincount(holds, each, 2) for each in (candidate.yes, candidate.no))
    n = yes + no
    return Factor(
        condition_node(line.cells, line.holds, keep_every_row),
        Role.CONDITION,
        n=tuple(n.tolist()),
        events=tuple(yes.tolist()),
    )


def _points(found: BinnedData, lines: list[_CardItem]) -> Points:
    """The risk at each total comes from a regression of the outcomes on the total."""
    tables: dict[int, Array] = {}
    for line in lines:
        at = line.cells.candidate_index
        tables[at] = tables.get(at, 0) + line.points * line.holds[line.cells.bin_of_code]
    totals = count_totals(found, tables)
    at_zero, per_point = found.log_odds, 1.0
    if lines:
        ridge = np.array([0, RIDGE * sum(line.points**2 for line in lines)])
        optimum = ridge_fit(SingleChunk(totals_block(totals)), ridge, at_zero, 1e-6)
        at_zero, per_point = optimum.coefficients[0].tolist()
    at_zero += population_shift(found, totals, at_zero, per_point)
    items = tuple(card_item(found, np.array([0, x.points]), x.observed) for x in lines)
    return Points(
        round_for_exact_sums(at_zero),
        round_for_exact_sums(per_point) or 2**-44,
        items,
        totals=totals,
    )
