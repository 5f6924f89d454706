"""From the whole points of a scorecard or risk score to a fitted model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import log

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Factor, Role
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.prepare import PreparedData, read_rows
from oddsmith.families.binary.likelihood import log_likelihood
from oddsmith.inference.covariance import Covariance
from oddsmith.io.source import Source
from oddsmith.model.estimators.base import fit_statistics
from oddsmith.model.estimators.fit_formula import finalize_fit
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Item, Points, Totals, reachable_totals
from oddsmith.optimize.aliasing import Aliases
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData
from oddsmith.search.points_regression import ridge_fit, sum_lookups


def count_totals(found: BinnedData, tables: Mapping[int, Array], base: int = 0) -> Totals:
    """Each total that the points can reach, with its balanced weight. `tables` goes by code."""
    above_least = {at: table - table.min() for at, table in tables.items()}
    reachable = reachable_totals(above_least.values())
    scale = found.prepared.design.weight_scale
    sums = found.parts.fold(partial(_by_total, above_least, reachable[-1] + 1, scale))
    least = base + sum(int(table.min()) for table in tables.values())
    yes, no = sums[:, reachable].tolist()
    return Totals(tuple((least + reachable).tolist()), tuple(yes), tuple(no))


def _by_total(
    tables: Mapping[int, Array], size: int, weight_scale: float, part: BinnedChunk
) -> Floats:
    totals = sum_lookups(tables, part)
    sums = [np.bincount(totals, each, size) for each in part.rows.weighted_outcomes(weight_scale)]
    return np.array(sums, np.float64)


def population_totals(found: BinnedData, totals: Totals) -> Totals:
    yes, no = found.balance.population(
        np.array(totals.event_weights), np.array(totals.non_event_weights)
    )
    return Totals(totals.points, tuple(yes.tolist()), tuple(no.tolist()))


def population_shift(found: BinnedData, totals: Totals, at_zero: float, per_point: float) -> float:
    """What to add to log odds from balanced weights, so that the mean risk is the population's."""
    if found.search.plan.special.weights is None:
        return 0.0
    totals = population_totals(found, totals)
    offset = at_zero + per_point * np.array(totals.points)
    block = BinomialBlock(
        np.ones((1, len(offset))),
        np.array(totals.event_weights),
        np.array(totals.non_event_weights),
        offset=offset,
    )
    start = log(found.balance.yes / found.balance.no)
    return ridge_fit(SingleChunk(block), np.zeros(1), start, 1e-6).coefficients.item()


def card_item(
    found: BinnedData, points: Array, observed: Floats, woe: Iterable[float] = ()
) -> Item:
    """`observed` has each level's unweighted events and non-events."""
    item = Item(tuple(points.tolist()), tuple(map(float, woe)))
    if found.search.plan.special.weights is None:
        return item
    return replace(item, n=tuple(observed.sum(axis=0).tolist()), events=tuple(observed[0].tolist()))


def _in_population(found: BinnedData, factor: Factor) -> Factor:
    events = np.array(factor.events)
    yes, no = found.balance.population(events, np.maximum(factor.n - events, 0))
    n = yes + no
    mean = float(n[1] / n.sum()) if factor.role is Role.CONDITION else factor.mean
    return replace(factor, mean=mean, n=tuple(n.tolist()), events=tuple(yes.tolist()))


def totals_block(totals: Totals) -> BinomialBlock:
    """The rows as counts, under an intercept and the total."""
    columns = np.array([np.ones(len(totals.points)), totals.points])
    return BinomialBlock(
        columns, np.array(totals.event_weights), np.array(totals.non_event_weights)
    )


def points_fit(
    found: BinnedData,
    factors: Sequence[Factor],
    points: Points,
    notes: Sequence[str],
    sources: tuple[Source, Source],
    refit: Callable[[Source], Fit],
    *,
    seen: Mapping[str, Factor] | None = None,
    warnings: Sequence[str] = (),
) -> Fit:
    """`sources` are the user's, and what its `retain` gave. Counts come with balanced weights."""
    factors = [_in_population(found, factor) for factor in factors]
    points = replace(points, totals=population_totals(found, points.totals))
    plan = found.search.plan_with(factor.node for factor in factors)
    design = replace(found.prepared.design, plan=plan, factors=tuple(factors))
    rows = read_rows(plan, sources[1]).map(partial(recode_rows, design))
    prepared = PreparedData(design, found.prepared.row_counts, rows, found.prepared.n_rows)
    line = np.array([points.log_odds_at_zero, points.log_odds_per_point])
    loglik = log_likelihood(SingleChunk(totals_block(points.totals)), line)
    method = "scorecard" if points.scaling else "risk score"
    optimism = (
        "The points were chosen to suit these rows, so they have no errors or p-values; validate() "
        "repeats the search to tell how well they will do on others."
    )
    model = FittedModel(
        design,
        points.coefficients(),
        Aliases.none(design.n_columns),
        Covariance.none(design.n_columns),
        fit_statistics(prepared, method, loglik, design.n_columns, requested_method=method),
        points,
        warnings=(*found.warnings, *warnings),
        notes=(*notes, *found.search.notes, optimism),
        seen_levels=seen or {},
    )
    return finalize_fit(Estimate(model), prepared, *sources, refit)
