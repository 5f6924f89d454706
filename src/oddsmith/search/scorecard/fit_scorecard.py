"""From the columns to search to a scorecard."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import log

import numpy as np

from oddsmith.analysis.tables.points_tables import information_value_by_bin
from oddsmith.core.batch import Array, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import distinct_names
from oddsmith.formula.tree import Node, unparse
from oddsmith.io.source import Source
from oddsmith.model.fitted import Fit
from oddsmith.model.points import LeftOut, Points, Scaling, WoeRegression
from oddsmith.model.population import (
    Population,
    PopulationWeighted,
    count_bads_and_goods,
    outcome_only,
)
from oddsmith.search.candidates.binned_data import BinnedData, read_candidates
from oddsmith.search.candidates.search_plan import SearchPlan
from oddsmith.search.points_fit import card_item, count_totals, points_fit, population_shift
from oddsmith.search.scorecard.bin_controls import finish_bins, whole_number_minima
from oddsmith.search.scorecard.binning import SCORECARD_FINE_BINS, Binning, bin_column
from oddsmith.search.scorecard.settings import (
    ColumnBinningSpec,
    ScorecardSettings,
    resolve_binning_specs,
)
from oddsmith.search.scorecard.woe_regression import fit_woe_regression
from oddsmith.search.scorecard.woe_statistics import WoeStatistics, woe_statistics
from oddsmith.search.woe import ClassTotals

_MIN_LOG_ODDS_SD = 0.02  # Of a column's log odds over the rows.
_CLEAR_CHI2, _FEW_COLUMNS, _ENTRY_PENALTY = 10, 15, 3
_DISPLACING_CORRELATION, _CLEARLY_NEGATIVE = 0.3, -2
_NO_IV = 1e-12
_WRONG_SIGN = "its coefficient would have the wrong sign"


def fit_scorecard(search: SearchPlan, settings: ScorecardSettings, source: Source) -> Fit:
    population = None
    if settings.population_rate is not None:
        search, source, population = _oversampled(search, source, settings.population_rate)
    search, specs = resolve_binning_specs(search, settings)
    return _fit(search, specs, settings, population, source, resample=False)


def _oversampled(
    search: SearchPlan, source: Source, rate: float
) -> tuple[SearchPlan, Source, Population | None]:
    """The search and its rows, under the weights by outcome that give this bad rate."""
    plan, special = search.plan, search.plan.special
    if special.weights or special.trials:
        raise OddsmithError(
            "population_rate= weights each row by its outcome, so it cannot go with weights= or "
            "trials=. Use weights= alone, scaled so that the weighted bad rate is the population's."
        )
    source = source.sample if isinstance(source, PopulationWeighted) else source
    outcomes = outcome_only(plan)
    bads, goods = count_bads_and_goods(outcomes, source)
    if bads <= 0 or goods <= 0:
        return search, source, None  # The search says what is wrong with the outcome.
    population, (name,) = (
        Population(rate, bads / (bads + goods)),
        distinct_names(["population_rate"], source.names),
    )
    kinds = {**plan.kinds, name: Kind.NUMBER}
    plan = replace(plan, special=replace(special, weights=name), kinds=kinds)
    weighted = PopulationWeighted(source, outcomes, population, name)
    return replace(search, plan=plan), weighted, population


def _fit(
    search: SearchPlan,
    specs: Mapping[Node, ColumnBinningSpec],
    settings: ScorecardSettings,
    population: Population | None,
    source: Source,
    *,
    resample: bool,
) -> Fit:
    kept = source.retain(search.plan.kinds)
    special = {unparse(node): each.special for node, each in specs.items() if not each.fixed}
    reading = read_candidates(
        search, kept, bins=SCORECARD_FINE_BINS, special=special, resample=resample
    )
    with reading as found:
        overall = ClassTotals(found.candidates[0].yes.sum(), found.candidates[0].no.sum())
        own = [specs[each.node] for each in found.candidates]
        minima = {} if resample else whole_number_minima(found, own)
        strict = settings.strict and not resample
        binnings = [
            finish_bins(bin_column(each, spec, overall, strict), spec, overall, minima.get(at))
            for at, (each, spec) in enumerate(zip(found.candidates, own, strict=True))
        ]
        min_iv = [each.min_iv for each in own]
        on_card, points = _points(found, binnings, overall, settings.scaling, min_iv, resample)
        refit = partial(_fit, found.search, specs, settings, population, resample=True)
        factors = [binnings[at].factor for at in on_card]
        fixed = tuple(each.name for each in found.candidates if specs[each.node].fixed)
        points = replace(points, fixed=fixed, population=population)
        lost = [] if resample else _lost_bins(points)
        notes = [*_notes(points), *fixed_bins_notes(points)]
        return points_fit(found, factors, points, notes, (source, kept), refit, warnings=lost)


def fixed_bins_notes(points: Points) -> list[str]:
    if not points.fixed:
        return []
    return [
        f"The bins of {join_words(points.fixed, 30)} are fixed, "
        "so validation does not allow for how "
        "they were chosen. If they were chosen on these rows, its figures are optimistic."
    ]


def _lost_bins(points: Points) -> list[str]:
    lost = [f"{x.column!r} ({x.reason})" for x in points.left_out if x.column in points.fixed]
    return [f"Left off the card, with the bins given: {join_words(lost, 30)}."] if lost else []


def _points(
    found: BinnedData,
    binnings: list[Binning],
    overall: ClassTotals,
    scaling: Scaling,
    min_iv: list[float],
    resample: bool,
) -> tuple[list[int], Points]:
    """The columns on the card, and their points. A `resample` needs nothing else."""
    observed_woe = [overall.woe(each.yes, each.no) for each in binnings]
    shrunken_woe = [overall.smoothed_woe(each.yes, each.no, each.observed) for each in binnings]
    iv = [
        float(information_value_by_bin(x.factor.n, x.factor.events, woe).sum())
        for x, woe in zip(binnings, observed_woe, strict=True)
    ]
    tried = [at for at, each in enumerate(iv) if each >= max(min_iv[at], _NO_IV)]
    # The more columns look like noise, the more of them would get in by chance.
    n_weak = sum(each * overall.yes * overall.no / overall.n < _CLEAR_CHI2 for each in iv)
    entry_penalty = _ENTRY_PENALTY * log(max(n_weak / _FEW_COLUMNS, 1))
    by_code = {at: shrunken_woe[at][binnings[at].bin_of_code] for at in tried}
    penalties = np.array([binnings[at].optimism + entry_penalty for at in tried])
    intercept, weights = fit_woe_regression(found, by_code, penalties)

    at_zero, per_point = scaling.line()
    exact = {}
    for at, weight in zip(tried, weights, strict=True):
        exact[at] = -weight * shrunken_woe[at] / per_point
        spread = weight * np.sqrt(np.average(shrunken_woe[at] ** 2, weights=binnings[at].factor.n))
        if spread < _MIN_LOG_ODDS_SD or np.ptp(exact[at]) < 0.5:
            del exact[at]
    average = (intercept - at_zero) / per_point
    whole = _whole_points(exact, average, binnings)
    base = 0 if whole else round(average)
    totals = count_totals(found, {at: whole[at][binnings[at].bin_of_code] for at in whole}, base)
    to_population = population_shift(found, totals, at_zero, per_point)
    if shift := round(to_population / per_point):
        # The columns share the shift as evenly as whole points allow.
        whole = {
            at: x + (shift + place) // len(whole) for place, (at, x) in enumerate(whole.items())
        }
        base += 0 if whole else shift
        totals = replace(totals, points=tuple(each + shift for each in totals.points))
    items = tuple(
        replace(
            card_item(found, whole[at], binnings[at].observed, observed_woe[at]),
            fitted_woe=tuple(shrunken_woe[at].tolist()),
        )
        for at in whole
    )
    points = Points(at_zero, per_point, items, base, totals, scaling)
    if resample:
        return list(whole), points

    kept = np.isin(tried, list(whole))
    statistics = woe_statistics(found, by_code, intercept, weights * kept)
    correlations = statistics.correlations[np.ix_(kept, kept)].tolist()
    regression = WoeRegression(
        -(intercept + to_population), tuple(weights[kept].tolist()), tuple(map(tuple, correlations))
    )
    on_card = {tried.index(at): binnings[at].factor.name for at in whole}
    left_out = []
    for at in sorted(set(range(len(binnings))) - whole.keys()):
        column = _untried(found, binnings[at], observed_woe[at], iv[at], min_iv[at])
        if at in tried:
            alone = iv[at] * overall.yes * overall.no / overall.n
            column = _outdone(column, statistics, tried.index(at), on_card, alone)
        left_out.append(column)
    return list(whole), replace(points, left_out=tuple(left_out), regression=regression)


def _untried(found: BinnedData, binning: Binning, woe: Floats, iv: float, min_iv: float) -> LeftOut:
    """A column with its bins, and the reason that would keep it out of the regression."""
    yes, no = found.balance.population(binning.yes, binning.no)
    weak = f"its IV of {iv:.3g} is below min_iv, {min_iv:g}"
    n, events, by_bin = (tuple(each.tolist()) for each in (yes + no, yes, woe))
    reason = "no bins of it differ in risk (IV 0)" if iv < _NO_IV else weak
    bins = binning.factor.levels
    return LeftOut(binning.factor.name, iv, reason, bins=bins, n=n, events=events, woe=by_bin)


def _outdone(
    column: LeftOut, statistics: WoeStatistics, place: int, on_card: Mapping[int, str], alone: float
) -> LeftOut:
    """A column that the regression removed. `alone` is about its chi-squared with no others."""
    z, correlations = float(statistics.z[place]), statistics.correlations[place]
    nearest = max(on_card, key=lambda at: abs(correlations[at]), default=None)
    test = f"chi-squared {z * z:.1f}"
    column = replace(column, chi2=z * z, reason=f"it adds no more than chance would ({test})")
    if nearest is None:
        return column
    r, name = float(correlations[nearest]), on_card[nearest]
    explained = alone >= _CLEAR_CHI2 and z * z < alone / 2
    if z > _CLEARLY_NEGATIVE and not explained and abs(r) < _DISPLACING_CORRELATION:
        return column
    cause = _WRONG_SIGN if z <= _CLEARLY_NEGATIVE else "it adds too little"
    reason = f"{cause} beside {name} ({test}, correlation {r:.2f})"
    return replace(column, reason=reason, displaced_by=name, correlation=r)


def _whole_points(
    exact: Mapping[int, Floats], average: float, binnings: list[Binning]
) -> dict[int, Array]:
    """Each column gets an equal share of `average`, and makes up for the rounding before it."""
    whole, rounding_error = {}, 0.0
    for at, points in exact.items():
        wanted = points + average / len(exact) + rounding_error
        whole[at] = np.rint(wanted).astype(np.intp)
        rounding_error = float(np.average(wanted - whole[at], weights=binnings[at].factor.n))
    return whole


def _notes(points: Points) -> list[str]:
    flipped = [each.column for each in points.left_out if each.reason.startswith(_WRONG_SIGN)]
    notes = ["Points are from a regression on each column's weight of evidence."]
    if population := points.population:
        notes.append(
            f"The sample's bad rate of {100 * population.sample_rate:.3g}% is corrected to the "
            f"population's, {100 * population.rate:.3g}%."
        )
    if flipped:
        notes.append(f"Left out for a coefficient of the wrong sign: {join_words(flipped, 30)}.")
    if not points.items:
        notes.append("No column tells the risks apart, so every row has the same points.")
    return notes
