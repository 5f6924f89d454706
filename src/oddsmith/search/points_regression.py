"""What scorecards and risk scores share: both add up a value that is looked up for each column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import log
from statistics import NormalDist

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Factor, Role
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.prepare import PreparedData, read_rows
from oddsmith.families.binary.likelihood import likelihood_sums, log_likelihood, sigmoid
from oddsmith.inference.covariance import Covariance
from oddsmith.io.source import Source
from oddsmith.model.estimators.fit_formula import finalize_fit
from oddsmith.model.estimators.maximum_likelihood import fit_statistics
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Item, Points, Totals, reachable_totals
from oddsmith.optimize.aliasing import Aliases
from oddsmith.optimize.linalg import invert
from oddsmith.optimize.newton import (
    Iterate,
    OptimizeResult,
    newton,
    raise_not_converged,
    step_tolerance,
)
from oddsmith.search.candidates.binned_data import BinnedChunk, BinnedData

# Logistic regression on values that are looked up by each row's codes.

_CELLS_IN_CACHE = 400_000


def lookup_blocks(
    found: BinnedData, tables: Mapping[int, Floats], sample: BinnedChunk | None = None
) -> Stream[BinomialBlock]:
    """An intercept, then each row of each table. A table has a column for each of its codes."""
    parts = found.parts if sample is None else SingleChunk(sample)
    return parts.flat_map(partial(_blocks, tables, found.prepared.design.weight_scale))


def _blocks(
    tables: Mapping[int, Floats], weight_scale: float, part: BinnedChunk
) -> Iterator[BinomialBlock]:
    width = 1 + sum(map(len, tables.values()))
    yes, no = part.rows.weighted_outcomes(weight_scale)
    step = max(_CELLS_IN_CACHE // width, 1024)
    for start in range(0, max(len(yes), 1), step):
        cut = slice(start, start + step)
        dense, row = np.empty((width, len(yes[cut]))), 1
        dense[0] = 1
        for at, table in tables.items():
            table.take(part.codes[at][cut], 1, dense[row : (row := row + len(table))], "clip")
        yield BinomialBlock(dense, yes[cut], no[cut])


def sum_lookups(tables: Mapping[int, Array], part: BinnedChunk) -> Array:
    """Each row's sum of one value from each table."""
    start = np.zeros(len(part.rows), np.intp)
    return sum((table.take(part.codes[at]) for at, table in tables.items()), start)


def ridge_iterate(
    blocks: Stream[BinomialBlock], ridge: Floats, at: Floats
) -> tuple[Iterate, Floats]:
    """The likelihood at (1, k) coefficients, less half of `ridge` x squares; and its curvature."""
    sums = likelihood_sums(blocks, at)
    assert sums.information is not None
    curvature = sums.information + np.diag(ridge)
    value, gradient = sums.loglik - at**2 @ ridge / 2, sums.gradient - ridge * at
    return Iterate(value, gradient, invert(curvature), sums.max_loss), curvature[0]


def ridge_fit(
    blocks: Stream[BinomialBlock], ridge: Floats, first: float | Floats, tolerance: float
) -> OptimizeResult:
    """The fit to within `tolerance` standard errors. It starts from `first`, then zeros."""
    start = np.zeros((1, len(ridge)))
    start[0, : np.size(first)] = first
    peak = newton(
        lambda at, _: ridge_iterate(blocks, ridge, at)[0], start, step_tolerance(tolerance)
    )
    if not peak.converged[0]:
        raise_not_converged()
    return peak


# What is believed of a number's effect before its outcomes are seen.
#
# Along the number's normal scores, the log odds are a straight line plus a random walk, with a
# sudden step wherever the data clearly show one. Thresholds that are chosen against that curve move
# far less from sample to sample.

_SLOPE_VARIANCE, _WALK_VARIANCE = 0.25, 0.08  # Of the log odds, over one unit of normal score.
_SCALES = (4.0, 1.0, 0.1, 1e-4)  # Of those variances, from which the data choose beside a step.
_MAX_STEPS = 4
_STEP_ODDS = 5  # Against a number's having one more step, anywhere.


def prior_basis(yes: Floats, no: Floats, most: int) -> tuple[Floats, Floats]:
    """The `most` leading curves over a number's bins, and its steps; one to a row.

    They are scaled so that their coefficients are believed to be standard normal.
    """
    shares = (yes + no) / (yes + no).sum()
    ranks = np.clip(np.cumsum(shares) - shares / 2, 1e-4, 1 - 1e-4)
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks.tolist()])
    covariance = _SLOPE_VARIANCE * np.outer(scores, scores)
    covariance -= _WALK_VARIANCE / 2 * np.abs(scores - scores[:, np.newaxis])
    centring = np.eye(len(shares)) - shares
    covariance = centring @ covariance @ centring.T
    scale, starts = 1.0, list[int]()
    if yes.any() and no.any() and len(shares) > 2:
        tried = [(*_steps(each * covariance, yes, no), each) for each in _SCALES]
        _, starts, scale = max(tried)
    variances, curves = np.linalg.eigh(covariance * (scale if starts else 1))
    leading = slice(-1, -1 - min(most, len(shares) - 1), -1)
    steps = np.arange(len(shares)) >= np.array(starts, np.intp)[:, np.newaxis]
    return (curves[:, leading] * np.sqrt(variances[leading].clip(0))).T, steps @ centring.T


def _steps(covariance: Floats, yes: Floats, no: Floats) -> tuple[float, list[int]]:
    """The log evidence for this curve with the steps that earn a place, and where those start.

    The bins' rates are taken as normal about the curve.
    """
    rate = yes.sum() / (yes + no).sum()
    weights = np.maximum((yes + no) * rate * (1 - rate), 1e-9)
    effects = (yes - (yes + no) * rate) / weights
    covariance = covariance + np.diag(1 / weights) + 1
    precision = np.linalg.inv(covariance)
    evidence = -(np.linalg.slogdet(covariance).logabsdet + effects @ precision @ effects) / 2
    starts: list[int] = []
    for _ in range(_MAX_STEPS):
        onward = np.cumsum(precision[::-1], axis=0)[::-1]  # For the step that starts at each bin.
        spread = 1 + np.triu(onward).sum(axis=1)
        gains = ((onward @ effects) ** 2 / spread - np.log(spread)) / 2
        best = 1 + int(gains[1:].argmax())
        if (gain := gains[best] - log(_STEP_ODDS * len(yes))) <= 0:
            break
        starts.append(best)
        evidence += gain
        precision = precision - np.outer(onward[best], onward[best]) / spread[best]
    return float(evidence), starts


def smoothed_events(yes: Floats, no: Floats) -> Floats:
    """The events that the curve expects in each of a number's bins."""
    if not yes.any() or not no.any():
        return yes
    columns = np.vstack([np.ones(len(yes)), *prior_basis(yes, no, len(yes))])
    ridge = np.append(0.0, np.ones(len(columns) - 1))
    peak = ridge_fit(
        SingleChunk(BinomialBlock(columns, yes, no)), ridge, log(yes.sum() / no.sum()), 0.01
    )
    return np.asarray((yes + no) * sigmoid(peak.coefficients[0] @ columns))


# From whole points to an ordinary fitted model.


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
    yes, no = found.balance.population(np.array(totals.yes), np.array(totals.no))
    return Totals(totals.points, tuple(yes.tolist()), tuple(no.tolist()))


def population_shift(found: BinnedData, totals: Totals, at_zero: float, per_point: float) -> float:
    """What to add to log odds from balanced weights, so that the mean risk is the population's."""
    if found.search.plan.special.weights is None:
        return 0.0
    totals = population_totals(found, totals)
    offset = at_zero + per_point * np.array(totals.points)
    block = BinomialBlock(
        np.ones((1, len(offset))), np.array(totals.yes), np.array(totals.no), offset=offset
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
    return BinomialBlock(columns, np.array(totals.yes), np.array(totals.no))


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
    prepared = PreparedData(design, found.prepared.tally, rows, found.prepared.n_rows)
    line = np.array([points.at_zero, points.per_point])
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
        fit_statistics(prepared, method, loglik, design.n_columns, asked=method),
        points,
        warnings=(*found.warnings, *warnings),
        notes=(*notes, *found.search.notes, optimism),
        seen_levels=seen or {},
    )
    return finalize_fit(Estimate(model), prepared, *sources, refit)
