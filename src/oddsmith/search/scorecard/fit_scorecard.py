"""From the columns to search to a scorecard."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import log

import numpy as np

from oddsmith.analysis.tables.points_tables import information_value_by_bin
from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import join_words
from oddsmith.formula.tree import Node, unparse
from oddsmith.io.source import Source
from oddsmith.model.fitted import Fit
from oddsmith.model.points import LeftOut, Points
from oddsmith.optimize.newton import Iterate, newton, raise_not_converged, step_tolerance
from oddsmith.search.candidates.binned_data import BinnedData, read_candidates
from oddsmith.search.candidates.search_plan import SearchPlan
from oddsmith.search.points_regression import (
    card_item,
    count_totals,
    lookup_blocks,
    points_fit,
    population_shift,
    ridge_iterate,
)
from oddsmith.search.scorecard.binning import SCORECARD_FINE_BINS, Binning, ClassTotals, bin_column
from oddsmith.search.scorecard.settings import (
    ColumnBinningSpec,
    ScorecardSettings,
    resolve_binning_specs,
)

# How much each column's weight of evidence counts, given the others.

_RIDGE = 0.3


def fit_woe_regression(
    found: BinnedData, woe: Mapping[int, Floats], optimism: Floats
) -> tuple[float, Floats, Mask]:
    """The intercept; each column's weight, of 0 or more; and which would have a negative one.

    The log odds are the intercept less each weight times its `woe`, which goes by code. Each unit
    of weight is charged its column's `optimism`. Columns leave within Newton's steps, so that
    removing them takes no more passes over the rows.
    """
    blocks = lookup_blocks(found, {at: -each[np.newaxis] for at, each in woe.items()})
    ridge, charges = np.append(0.0, np.full(len(woe), _RIDGE)), np.append(0.0, optimism)
    target, pull = np.zeros((2, len(ridge)))

    def point(at: Floats, _fits: Array) -> Iterate:
        plain, curvature = ridge_iterate(blocks, ridge, at)
        if not np.isfinite(plain.inverse_information).all():
            return plain
        target[:], pull[:] = _nonnegative_maximum(
            curvature, curvature @ at[0] + plain.gradient[0] - charges
        )
        # With this gradient, Newton's step goes to the top of the quadratic within the bounds.
        return plain._replace(value=plain.value - at @ charges, gradient=(target - at) @ curvature)

    start = np.append(found.log_odds, np.full(len(woe), min(0.8, 8 / max(len(woe), 1))))
    if not newton(point, start[np.newaxis], step_tolerance(0.1)).converged[0]:
        raise_not_converged()
    return float(target[0]), target[1:], ((target == 0) & (pull + charges < 0))[1:]


def _nonnegative_maximum(curvature: Floats, linear: Floats) -> tuple[Floats, Floats]:
    """A quadratic's highest point with no negative value after the first, and its gradient there.

    By Murty's pivoting, after a few bolder rounds that move every offender at once.
    """
    free = np.ones(len(linear), bool)
    for done in range(20 * len(linear)):
        top = np.zeros(len(linear))
        top[free] = np.linalg.solve(curvature[np.ix_(free, free)], linear[free])
        gradient = linear - curvature @ top
        wrong = 1 + np.flatnonzero(np.where(free, top < 0, gradient > 1e-7)[1:])
        if not len(wrong):
            break
        free[wrong if done < 10 else wrong[-1]] ^= True
    else:
        raise_not_converged()
    return top, gradient


# From the columns to search to a scorecard.

_MIN_SPREAD = 0.02  # Of a column's log odds over the rows.
_CLEAR_CHI2, _FEW_COLUMNS, _ENTRY = 10, 15, 3
_FLIPS = "its sign flips beside the other columns"
_NO_SPLIT = "no bins of it differ in risk"
_ADDS_NOTHING = "it adds nothing to the other columns"
_WEAK = "its information value is below min_iv"


def fit_scorecard(search: SearchPlan, settings: ScorecardSettings, source: Source) -> Fit:
    return _fit(*resolve_binning_specs(search, settings), settings, source, resample=False)


def _fit(
    search: SearchPlan,
    wishes: Mapping[Node, ColumnBinningSpec],
    settings: ScorecardSettings,
    source: Source,
    *,
    resample: bool,
) -> Fit:
    kept = source.retain(search.plan.kinds)
    special = {unparse(node): each.special for node, each in wishes.items() if not each.fixed}
    reading = read_candidates(
        search, kept, bins=SCORECARD_FINE_BINS, special=special, resample=resample
    )
    with reading as found:
        overall = ClassTotals(found.candidates[0].yes.sum(), found.candidates[0].no.sum())
        binnings = [
            bin_column(each, wishes[each.node], settings, overall, resample)
            for each in found.candidates
        ]
        on_card, points = _points(found, binnings, overall, settings)
        refit = partial(_fit, found.search, wishes, settings, resample=True)
        factors = [binnings[at].factor for at in on_card]
        fixed = tuple(each.name for each in found.candidates if wishes[each.node].fixed)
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
    shown = [overall.woe(each.yes, each.no) for each in binnings]
    trusted = [overall.smoothed_woe(each.yes, each.no, each.observed) for each in binnings]
    iv = [
        float(information_value_by_bin(x.factor, woe).sum())
        for x, woe in zip(binnings, shown, strict=True)
    ]
    reasons = {at: _WEAK for at, each in enumerate(iv) if each < settings.min_iv}
    reasons |= {at: _NO_SPLIT for at, each in enumerate(iv) if each < 1e-12}
    tried = [at for at in range(len(binnings)) if at not in reasons]
    # The more columns look like noise, the more of them would get in by chance.
    doubtful = sum(each * overall.yes * overall.no / overall.n < _CLEAR_CHI2 for each in iv)
    entry = _ENTRY * log(max(doubtful / _FEW_COLUMNS, 1))
    intercept, weights, flips = fit_woe_regression(
        found,
        {at: trusted[at][binnings[at].bin_of_code] for at in tried},
        np.array([binnings[at].optimism + entry for at in tried]),
    )

    at_zero, per_point = settings.scaling.line()
    exact = {}
    for at, weight, flipped in zip(tried, weights, flips, strict=True):
        exact[at] = -weight * trusted[at] / per_point
        spread = weight * np.sqrt(np.average(trusted[at] ** 2, weights=binnings[at].factor.n))
        if spread < _MIN_SPREAD or np.ptp(exact[at]) < 0.5:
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
    items = tuple(card_item(found, whole[at], binnings[at].observed, shown[at]) for at in whole)
    left_out = tuple(
        LeftOut(binnings[at].factor.name, iv[at], reasons[at]) for at in sorted(reasons)
    )
    return list(whole), Points(at_zero, per_point, items, base, totals, settings.scaling, left_out)


def _whole_points(
    exact: Mapping[int, Floats], average: float, binnings: list[Binning]
) -> dict[int, Array]:
    """Each column gets an equal share of `average`, and makes up for the rounding before it."""
    whole, owed = {}, 0.0
    for at, points in exact.items():
        wanted = points + average / len(exact) + owed
        whole[at] = np.rint(wanted).astype(np.intp)
        owed = float(np.average(wanted - whole[at], weights=binnings[at].factor.n))
    return whole


def _notes(points: Points) -> list[str]:
    flipped = [each.column for each in points.left_out if each.reason == _FLIPS]
    notes = ["Points are from a regression on each column's weight of evidence."]
    if flipped:
        notes.append(f"Removed because the sign flips: {join_words(flipped, 30)}.")
    if not points.items:
        notes.append("No column tells the risks apart, so every row has the same points.")
    return notes
