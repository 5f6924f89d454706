"""What tables of odds ratios need from the rows, learned at the fit so that it can be saved."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import floor, log10
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Batch, Floats, Kind
from oddsmith.core.stream import SingleChunk, Stream, add_elementwise
from oddsmith.design.design import PERCENTILES, Design
from oddsmith.design.learning.quantiles import WeightedValues, empirical_distribution
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.variables import (
    ContinuousEffect,
    continuous_effects,
    function_argument,
    interacting_factors,
)
from oddsmith.formula.evaluate import Evaluator
from oddsmith.io.source import Source

# The percentiles only choose where to quote odds ratios, so a sample of many rows will do.
_MAX_POINTS = 50_000


class _Part(NamedTuple):
    """A chunk's sample of one column, with the moments of all its rows."""

    sample: WeightedValues
    n: float
    mean: float
    squares: float  # The sum of squared deviations from the chunk's own mean.


def with_summaries(design: Design, rows: Stream[Rows], size: int, source: Source) -> Design:
    """The design with the percentiles and counts that its tables show. `rows` are recoded."""
    if design.response:
        design = _with_outcome_counts(design, rows)
    found = continuous_effects(design)
    if not found and not design.interactions:
        return design
    factors = list(design.factors)
    for curve in found:
        stride = size // _MAX_POINTS | 1
        parts = _values(design, curve, rows, source).fold(partial(_summarised, stride))
        percentiles = _percentiles(parts, design.plan.kinds.get(curve.name))
        sd = _sd(parts)
        for at in curve.factors:
            factors[at] = replace(factors[at], percentiles=percentiles, sd=sd)
    together = {at: curve.factors for curve in found for at in curve.factors}
    strata = {
        at: others
        for at in (term.factors[0] for term in design.terms if len(term.factors) == 1)
        if (others := interacting_factors(design, together.get(at, (at,))))
        and all(factors[each].discrete for each in others)
    }
    if strata and design.response:
        count = partial(_stratum_outcome_counts, design, strata)
        for at, table in zip(strata, rows.fold(count, add_elementwise), strict=True):
            factors[at] = replace(factors[at], stratum_outcome_n=tuple(map(tuple, table.tolist())))
    elif strata:
        counts = rows.fold(partial(_stratum_counts, design, strata), add_elementwise)
        for at, (n, events) in zip(strata, (each.tolist() for each in counts), strict=True):
            factors[at] = replace(factors[at], stratum_n=tuple(n), stratum_events=tuple(events))
    return replace(design, factors=tuple(factors))


def _with_outcome_counts(design: Design, rows: Stream[Rows]) -> Design:
    """With each discrete factor cross-tabulated against a many-level outcome."""
    factors = list(design.factors)
    discrete = [at for at, each in enumerate(factors) if each.discrete]
    if not discrete:
        return design

    def cross_tabulate(part: Rows) -> tuple[Array, ...]:
        return tuple(_by_outcome(design, at, part) for at in discrete)

    for at, table in zip(discrete, rows.fold(cross_tabulate, add_elementwise), strict=True):
        factors[at] = replace(factors[at], events=(), outcome_n=tuple(map(tuple, table.tolist())))
    return replace(design, factors=tuple(factors))


def _by_outcome(design: Design, at: int, rows: Rows) -> Array:
    """The count of each outcome at each of a factor's levels. A number has one level."""
    assert design.response is not None
    factor, n_outcomes = design.factors[at], design.response.n_levels
    levels, size = (rows.values[at].astype(np.intp), factor.n_levels) if factor.discrete else (0, 1)
    cells = levels * n_outcomes + rows.response
    return np.bincount(cells, rows.totals, size * n_outcomes).reshape(size, n_outcomes)


def _stratum_outcome_counts(
    design: Design, strata: Mapping[int, tuple[int, ...]], rows: Rows
) -> tuple[Array, ...]:
    return tuple(
        _by_outcome(design, at, rows.take(reference_stratum(design, others, rows)))
        for at, others in strata.items()
    )


def reference_stratum(design: Design, factors: tuple[int, ...], rows: Rows) -> Array:
    """The positions of the rows in which each of these discrete factors is at its reference."""
    inside = np.ones(len(rows), bool)
    for at in factors:
        inside &= rows.values[at] == design.factors[at].reference
    return np.flatnonzero(inside)


def _stratum_counts(
    design: Design, strata: Mapping[int, tuple[int, ...]], rows: Rows
) -> tuple[Floats, ...]:
    counts = []
    for at, others in strata.items():
        factor = design.factors[at]
        own = (rows.values[at],) if factor.discrete else ()
        inside = Rows(own, (), rows.response, rows.totals, rows.special).take(
            reference_stratum(design, others, rows)
        )
        yes, no = inside.weighted_outcomes(design.weight_scale)
        amounts = yes + no, yes
        if factor.discrete:
            levels = inside.values[0].astype(np.intp)
            counts.append(
                np.array([np.bincount(levels, x, factor.n_levels) for x in amounts], float)
            )
        else:
            counts.append(np.array([[x.sum()] for x in amounts]))
    return tuple(counts)


def _values(
    design: Design, curve: ContinuousEffect, rows: Stream[Rows], source: Source
) -> Stream[WeightedValues]:
    """The source is read again only if every factor transforms the column, as log(x) does."""
    for at in curve.factors:
        if function_argument(design.factors[at].node) == curve.node:
            return rows.map(partial(_factor_values, design, at))
    return source.batches(design.plan.kinds).map(partial(_column_values, design, curve))


def _factor_values(design: Design, at: int, rows: Rows) -> WeightedValues:
    return rows.values[at], _weights(design, rows)


def _column_values(design: Design, curve: ContinuousEffect, batch: Batch) -> WeightedValues:
    rows = encode_rows(design.plan, batch)
    return Evaluator(batch).value(curve.node).floats()[rows.batch_positions], _weights(design, rows)


def _weights(design: Design, rows: Rows) -> Floats | None:
    return None if rows.single else rows.case_weights(design.weight_scale)


def _summarised(stride: int, points: WeightedValues) -> list[_Part]:
    x, weights = points
    n = len(x) if weights is None else float(weights.sum())
    if not n:
        return []
    x = x.astype(np.float64, copy=False)
    mean = float(x.sum() if weights is None else weights @ x) / n
    deviations = x - mean
    squares = float(deviations @ (deviations if weights is None else weights * deviations))
    sample = x[::stride].copy()
    counts = np.ones(len(sample)) if weights is None else weights[::stride].copy()
    return [_Part((sample, counts), n, mean, squares)]


def _percentiles(parts: list[_Part], kind: Kind | None) -> tuple[float, ...]:
    """Rounded, to read well and disclose no row. If the outer two tie, the range replaces them."""
    x, counts = (np.concatenate(each) for each in zip(*(x.sample for x in parts), strict=True))
    distribution = empirical_distribution(SingleChunk((x, counts)), len(x))
    values = distribution.quantiles(np.array(PERCENTILES) / 100)
    if values[0] == values[-1]:
        values[[0, -1]] = distribution.values[[0, -1]]
    if not (span := values[-1] - values[0]):
        return ()
    digits = 1 - floor(log10(span))
    digits = min(digits, 0) if kind is Kind.DATE else digits
    # A small positive value must not round to 0, where a logarithm has no value.
    return tuple(round(v, digits) or float(f"{v:.2g}") for v in values.tolist())


def _sd(parts: list[_Part]) -> float:
    n, means, squares = np.array([part[1:] for part in parts]).T
    between = n @ (means - n @ means / n.sum()) ** 2
    return float(np.sqrt((squares.sum() + between) / max(n.sum() - 1, 1)))
