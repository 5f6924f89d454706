"""From whole points to an ordinary fitted model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.batch import Array, Floats
from oddsmith.design.block import Block
from oddsmith.design.design import Factor
from oddsmith.design.packing import recoded
from oddsmith.design.prepare import Prepared, read_rows
from oddsmith.model.estimate import evidence_of
from oddsmith.model.fit import Estimate, Fit
from oddsmith.model.fitting import finished
from oddsmith.model.model import Model
from oddsmith.model.points import Points, Totals, reachable_totals
from oddsmith.search.candidates.reading import Candidates, Part
from oddsmith.search.points.lookups import added_up
from oddsmith.solvers.basis import Aliases
from oddsmith.solvers.likelihood import log_likelihood
from oddsmith.sources.source import Source
from oddsmith.sources.stream import Ready


def count_totals(found: Candidates, tables: Mapping[int, Array], base: int = 0) -> Totals:
    """Each total that the points can reach, with its rows. `tables` has the points by code."""
    above_least = {at: table - table.min() for at, table in tables.items()}
    reachable = reachable_totals(above_least.values())
    scale = found.prepared.design.weight_scale
    sums = found.parts.fold(partial(_by_total, above_least, reachable[-1] + 1, scale))
    least = base + sum(int(table.min()) for table in tables.values())
    yes, no = sums[:, reachable].tolist()
    return Totals(tuple((least + reachable).tolist()), tuple(yes), tuple(no))


def _by_total(tables: Mapping[int, Array], size: int, weight_scale: float, part: Part) -> Floats:
    totals = added_up(tables, part)
    sums = [np.bincount(totals, each, size) for each in part.rows.weighted(weight_scale)]
    return np.array(sums, np.float64)


def totals_block(totals: Totals) -> Block:
    """The rows as counts, under an intercept and the total."""
    columns = np.array([np.ones(len(totals.points)), totals.points])
    return Block(columns, np.array(totals.yes), np.array(totals.no))


def points_fit(
    found: Candidates,
    factors: Sequence[Factor],
    points: Points,
    notes: Sequence[str],
    sources: tuple[Source, Source],
    refit: Callable[[Source], Fit],
    *,
    seen: Mapping[str, Factor] | None = None,
    warnings: Sequence[str] = (),
) -> Fit:
    """`sources` are the user's, and what its `keep` gave."""
    plan = found.search.plan_with(factor.node for factor in factors)
    design = replace(found.prepared.design, plan=plan, factors=tuple(factors))
    rows = read_rows(plan, sources[1]).map(partial(recoded, design))
    prepared = Prepared(design, found.prepared.tally, rows, found.prepared.size)
    line = np.array([points.at_zero, points.per_point])
    loglik = log_likelihood(Ready(totals_block(points.totals)), line)
    method = "scorecard" if points.scaling else "risk score"
    optimism = (
        "The points were chosen to suit these rows, so they have no errors or p-values; validate() "
        "repeats the search to tell how well they will do on others."
    )
    model = Model(
        design,
        points.coefficients(),
        Aliases.none(design.width),
        evidence=evidence_of(prepared, method, loglik, design.width, errors="none", asked=method),
        warnings=tuple(warnings),
        notes=(*notes, *found.search.notes, optimism),
        points=points,
        seen=seen or {},
    )
    return finished(Estimate(model), prepared, *sources, refit)
