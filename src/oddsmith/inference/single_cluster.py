"""Coefficients that depend on a single cluster.

That cluster's scores sum to 0 at the estimates, so the sandwich estimator sees no variation in them
and gives a standard error that is far too small.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.stream import Stream
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.design import Design, Term
from oddsmith.design.groups import Groups
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.conditional.sets import set_starts
from oddsmith.families.registry import family_of
from oddsmith.formula.levels import factorize

# The cells that occur, and the lowest and highest cluster key in each.
_KeyRanges = tuple[Array, Array, Array]


def single_cluster_columns(prepared: PreparedData) -> list[int]:
    """The columns of each level, or cell of an interaction, that occurs in only one cluster.

    Matched sets with no cluster are their own clusters. They say something of a level only if they
    have another level too.
    """
    design, rows = prepared.design, prepared.rows
    if design.plan.special.matched is None:
        return sorted(_in_one_cluster(design, design.terms, rows))
    rows = family_of(design).parts(prepared).map(_clustered_by_set)
    columns = _in_one_cluster(design, design.terms, rows)
    for term in design.terms:
        if _discrete_factors(design, term) == term.factors:
            columns |= _in_one_cluster(design, [term], rows.map(partial(_discordant_sets, term)))
    return sorted(columns)


def _clustered_by_set(rows: Rows) -> Rows:
    return replace(rows, special={"cluster": rows.special["matched"], **rows.special})


def _discordant_sets(term: Term, rows: Rows) -> Rows:
    sets = Groups(rows, set_starts(rows))
    varies = np.any([sets.varies(rows.values[at]) for at in term.factors], axis=0)
    return rows.take(np.flatnonzero(np.repeat(varies, sets.sizes)))


def _in_one_cluster(design: Design, terms: Sequence[Term], rows: Stream[Rows]) -> set[int]:
    discrete = {term.factors: _discrete_factors(design, term) for term in terms}
    factor_sets = [
        each
        for each in dict.fromkeys(discrete.values())
        if any(design.factors[at].n_levels > 1 for at in each)
    ]
    if not factor_sets:
        return set()
    ranges = rows.fold(
        partial(_cluster_ranges, design, factor_sets), lambda a, b: list(map(_merged, a, b))
    )
    single_cluster_cells = {
        factors: cells[lowest == highest]
        for factors, (cells, lowest, highest) in zip(factor_sets, ranges, strict=True)
    }
    columns: set[int] = set()
    for term in terms:
        factors = discrete[term.factors]
        if len(single_cluster_cells.get(factors, ())):
            columns |= _columns_depending_on(
                design, term, factors, single_cluster_cells[factors].tolist()
            )
    return columns


def _discrete_factors(design: Design, term: Term) -> tuple[int, ...]:
    return tuple(at for at in term.factors if design.factors[at].discrete)


def _cells(design: Design, factors: Sequence[int], levels: Sequence[Array]) -> Array:
    cells = np.zeros(len(levels[0]), np.int64)
    for at, each in zip(factors, levels, strict=True):
        cells = cells * design.factors[at].n_levels + each.astype(np.int64)
    return cells


def _cluster_ranges(
    design: Design, factor_sets: list[tuple[int, ...]], rows: Rows
) -> list[_KeyRanges]:
    keys = np.take(*cluster_keys(rows.special))
    return [
        _ranges(_cells(design, factors, [rows.values[at] for at in factors]), keys, keys)
        for factors in factor_sets
    ]


def _ranges(cells: Array, lows: Array, highs: Array) -> _KeyRanges:
    distinct, codes = factorize(cells)
    highest = np.zeros(len(distinct), np.uint64)
    lowest = ~highest
    np.minimum.at(lowest, codes, lows)
    np.maximum.at(highest, codes, highs)
    return distinct, lowest, highest


def _merged(first: _KeyRanges, second: _KeyRanges) -> _KeyRanges:
    return _ranges(*map(np.concatenate, zip(first, second, strict=True)))


def _columns_depending_on(
    design: Design, term: Term, factors: tuple[int, ...], cells: list[int]
) -> set[int]:
    parts = np.array(list(term.combinations())).T
    own = _cells(design, factors, [parts[term.factors.index(at)] for at in factors])
    by_cell: dict[int, list[int]] = {}
    for column, cell in zip(term.columns, own.tolist(), strict=True):
        by_cell.setdefault(cell, []).append(column)
    if all(cell in by_cell for cell in cells):
        return {column for cell in cells for column in by_cell[cell]}
    # A cell at a reference level has no column of its own: the others are measured against it.
    continuous = set(term.factors) - set(factors)
    within = (each for each in design.terms if continuous <= set(each.factors) <= set(term.factors))
    return {column for each in within for column in each.columns} | set(
        range(design.intercept and not continuous)
    )
