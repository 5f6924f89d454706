"""What tables of odds ratios need from the rows, learned at the fit so that it can be saved."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import floor, log10

import numpy as np

from oddsmith.batch import Array, Batch, Floats, Kind
from oddsmith.design.design import PERCENTILES, Design
from oddsmith.design.quantiles import Distribution, Points, distribution
from oddsmith.design.rows import Rows, encode
from oddsmith.design.variables import Curve, argument, curves, partners
from oddsmith.formula.evaluate import Evaluator
from oddsmith.sources.source import Source
from oddsmith.sources.stream import Stream, add_each


def with_summaries(design: Design, rows: Stream[Rows], size: int, source: Source) -> Design:
    """The design with its curves' percentiles and its strata's counts. `rows` are recoded."""
    found = curves(design)
    if not found and not design.interactions:
        return design
    factors = list(design.factors)
    for curve in found:
        spread = distribution(_values(design, curve, rows, source), size)
        percentiles, sd = _percentiles(spread, design.plan.kinds.get(curve.name)), _sd(spread)
        for at in curve.factors:
            factors[at] = replace(factors[at], percentiles=percentiles, sd=sd)
    together = {at: curve.factors for curve in found for at in curve.factors}
    strata = {
        at: others
        for at in (term.factors[0] for term in design.terms if len(term.factors) == 1)
        if (others := partners(design, together.get(at, (at,))))
        and all(factors[each].discrete for each in others)
    }
    if strata:
        counts = rows.fold(partial(_stratum_counts, design, strata), add_each)
        for at, (n, events) in zip(strata, (each.tolist() for each in counts), strict=True):
            factors[at] = replace(factors[at], stratum_n=tuple(n), stratum_events=tuple(events))
    return replace(design, factors=tuple(factors))


def reference_stratum(design: Design, factors: tuple[int, ...], rows: Rows) -> Array:
    """The positions of the rows in which each of these discrete factors is at its reference."""
    inside = np.ones(len(rows), bool)
    for at in factors:
        inside &= rows.values[at] == design.factors[at].reference
    return np.flatnonzero(inside)


def _stratum_counts(
    design: Design, strata: Mapping[int, tuple[int, ...]], rows: Rows
) -> tuple[Floats, ...]:
    yes, no = rows.weighted(design.weight_scale)
    counts = []
    for at, others in strata.items():
        factor, inside = design.factors[at], reference_stratum(design, others, rows)
        amounts = yes[inside] + no[inside], yes[inside]
        if factor.discrete:
            levels = rows.values[at][inside].astype(np.intp)
            counts.append(np.array([np.bincount(levels, x, factor.size) for x in amounts], float))
        else:
            counts.append(np.array([[x.sum()] for x in amounts]))
    return tuple(counts)


def _values(design: Design, curve: Curve, rows: Stream[Rows], source: Source) -> Stream[Points]:
    """The source is read again only if every factor transforms the column, as log(x) does."""
    for at in curve.factors:
        if argument(design.factors[at].node) == curve.node:
            return rows.map(partial(_factor_values, design, at))
    return source.batches(design.plan.kinds).map(partial(_column_values, design, curve))


def _factor_values(design: Design, at: int, rows: Rows) -> Points:
    return rows.values[at], _weights(design, rows)


def _column_values(design: Design, curve: Curve, batch: Batch) -> Points:
    rows = encode(design.plan, batch)
    return Evaluator(batch).value(curve.node).floats()[rows.places], _weights(design, rows)


def _weights(design: Design, rows: Rows) -> Floats | None:
    return None if rows.single else np.add(*rows.weighted(design.weight_scale))


def _percentiles(spread: Distribution, kind: Kind | None) -> tuple[float, ...]:
    """Rounded, to read well and give away no row. Where ties join the ends, they are the range."""
    values = spread.quantiles(np.array(PERCENTILES) / 100)
    if values[0] == values[-1]:
        values[[0, -1]] = spread.values[[0, -1]]
    if not (span := values[-1] - values[0]):
        return ()
    digits = 1 - floor(log10(span))
    digits = min(digits, 0) if kind is Kind.DATE else digits
    # A small positive value must not round to 0, where a logarithm has no value.
    return tuple(round(x, digits) or float(f"{x:.2g}") for x in values.tolist())


def _sd(spread: Distribution) -> float:
    counts, values = np.diff(spread.running, prepend=0), spread.values.astype(np.float64)
    squares = counts @ (values - counts @ values / spread.n) ** 2
    return float(np.sqrt(squares / max(spread.n - 1, 1)))
