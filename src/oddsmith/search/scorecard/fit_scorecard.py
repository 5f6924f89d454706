"""From the columns to search to a scorecard."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import log

import numpy as np

from oddsmith.analysis.tables.points_tables import information_value_by_bin
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import join_words
from oddsmith.formula.tree import Node, unparse
from oddsmith.io.source import Source
from oddsmith.model.fitted import Fit
from oddsmith.model.points import LeftOut, Points
from oddsmith.search.candidates.binned_data import BinnedData, read_candidates
from oddsmith.search.candidates.search_plan import SearchPlan
from oddsmith.search.points_fit import card_item, count_totals, points_fit, population_shift
from oddsmith.search.scorecard.binning import SCORECARD_FINE_BINS, Binning, bin_column
from oddsmith.search.scorecard.settings import (
    ColumnBinningSpec,
    ScorecardSettings,
    resolve_binning_specs,
)
from oddsmith.search.scorecard.woe_regression import fit_woe_regression
from oddsmith.search.woe import ClassTotals

_MIN_LOG_ODDS_SD = 0.02  # Of a column's log odds over the rows.
_CLEAR_CHI2, _FEW_COLUMNS, _ENTRY_PENALTY = 10, 15, 3
_FLIPS = "its sign flips beside the other columns"
_NO_SPLIT = "no bins of it differ in risk"
_ADDS_NOTHING = "it adds nothing to the other columns"
_WEAK = "its information value is below min_iv"


def fit_scorecard(search: SearchPlan, settings: ScorecardSettings, source: Source) -> Fit:
    return _fit(*resolve_binning_specs(search, settings), settings, source, resample=False)


def _fit(
    search: SearchPlan,
    specs: Mapping[Node, ColumnBinningSpec],
    settings: ScorecardSettings,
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
        binnings = [
            bin_column(each, specs[each.node], settings, overall, resample)
            for each in found.candidates
        ]
        on_card, points = _points(found, binnings, overall, settings)
        refit = partial(_fit, found.search, specs, settings, resample=True)
        factors = [binnings[at].factor for at in on_card]
        fixed = tuple(each.name for each in found.candidates if specs[each.node].fixed)
        points = replace(points, fixed=fixed)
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
    found: BinnedData, binnings: list[Binning], overall: ClassTotals, settings: ScorecardSettings
) -> tuple[list[int], Points]:
    observed_woe = [overall.woe(each.yes, each.no) for each in binnings]
    shrunken_woe = [overall.smoothed_woe(each.yes, each.no, each.observed) for each in binnings]
    iv = [
        float(information_value_by_bin(x.factor, woe).sum())
        for x, woe in zip(binnings, observed_woe, strict=True)
    ]
    reasons = {at: _WEAK for at, each in enumerate(iv) if each < settings.min_iv}
    reasons |= {at: _NO_SPLIT for at, each in enumerate(iv) if each < 1e-12}
    tried = [at for at in range(len(binnings)) if at not in reasons]
    # The more columns look like noise, the more of them would get in by chance.
    n_weak = sum(each * overall.yes * overall.no / overall.n < _CLEAR_CHI2 for each in iv)
    entry_penalty = _ENTRY_PENALTY * log(max(n_weak / _FEW_COLUMNS, 1))
    intercept, weights, flips = fit_woe_regression(
        found,
        {at: shrunken_woe[at][binnings[at].bin_of_code] for at in tried},
        np.array([binnings[at].optimism + entry_penalty for at in tried]),
    )

    at_zero, per_point = settings.scaling.line()
    exact = {}
    for at, weight, flipped in zip(tried, weights, flips, strict=True):
        exact[at] = -weight * shrunken_woe[at] / per_point
        spread = weight * np.sqrt(np.average(shrunken_woe[at] ** 2, weights=binnings[at].factor.n))
        if spread < _MIN_LOG_ODDS_SD or np.ptp(exact[at]) < 0.5:
            reasons[at] = _FLIPS if flipped else _ADDS_NOTHING
            del exact[at]
    average = (intercept - at_zero) / per_point
    whole = _whole_points(exact, average, binnings)
    base = 0 if whole else round(average)
    totals = count_totals(found, {at: whole[at][binnings[at].bin_of_code] for at in whole}, base)
    if shift := round(population_shift(found, totals, at_zero, per_point) / per_point):
        # The columns share the shift as evenly as whole points allow.
        whole = {
            at: x + (shift + place) // len(whole) for place, (at, x) in enumerate(whole.items())
        }
        base += 0 if whole else shift
        totals = replace(totals, points=tuple(each + shift for each in totals.points))
    items = tuple(
        card_item(found, whole[at], binnings[at].observed, observed_woe[at]) for at in whole
    )
    left_out = tuple(
        LeftOut(binnings[at].factor.name, iv[at], reasons[at]) for at in sorted(reasons)
    )
    return list(whole), Points(at_zero, per_point, items, base, totals, settings.scaling, left_out)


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
    flipped = [each.column for each in points.left_out if each.reason == _FLIPS]
    notes = ["Points are from a regression on each column's weight of evidence."]
    if flipped:
        notes.append(f"Removed because the sign flips: {join_words(flipped, 30)}.")
    if not points.items:
        notes.append("No column tells the risks apart, so every row has the same points.")
    return notes
