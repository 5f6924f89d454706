"""Coefficients that depend on a single cluster.

That cluster's scores sum to 0 at the estimates, so the sandwich estimator sees no variation in them
and gives a standard error that is far too small.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from zlib import crc32

import numpy as np

from oddsmith.core.batch import Floats, Kind
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design, Term
from oddsmith.design.groups import Groups
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.conditional.sets import set_starts
from oddsmith.families.registry import family_of

_MAX_CELLS = 100_000  # Terms with more combinations of levels are not checked.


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
    sets = Groups(rows, set_starts(rows), 0)
    varies = np.any([sets.varies(rows.values[at]) for at in term.factors], axis=0)
    return rows.take(np.flatnonzero(np.repeat(varies, sets.sizes)))


def _in_one_cluster(design: Design, terms: Sequence[Term], rows: Stream[Rows]) -> set[int]:
    discrete = {term.factors: _discrete_factors(design, term) for term in terms}
    factor_sets = [
        each
        for each in dict.fromkeys(discrete.values())
        if 1 < _n_cells(design, each) <= _MAX_CELLS
    ]
    if not factor_sets:
        return set()
    id_ranges = rows.fold(
        partial(_cluster_ranges, design, factor_sets), lambda a, b: list(map(np.maximum, a, b))
    )
    single_cluster_cells = {
        factors: np.flatnonzero(id_range[0] == -id_range[1])
        for factors, id_range in zip(factor_sets, id_ranges, strict=True)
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


def _n_cells(design: Design, factors: Sequence[int]) -> int:
    return prod(design.factors[at].n_levels for at in factors)


def _cluster_ranges(design: Design, factor_sets: list[tuple[int, ...]], rows: Rows) -> list[Floats]:
    """For each cell, the largest cluster id and minus the smallest, so both merge by maximum.

    Text labels are hashed, since their codes differ from chunk to chunk.
    """
    assert rows.cluster is not None
    values = rows.cluster.values
    if rows.cluster.kind is Kind.TEXT:
        values = np.array([crc32(each.encode(errors="replace")) for each in rows.cluster.labels])[
            values
        ]
    elif values.dtype.kind != "f":
        values = values.astype(np.int64) % 2**53
    ids, id_ranges = values.astype(np.float64), []
    for factors in factor_sets:
        sizes = [design.factors[at].n_levels for at in factors]
        cells = np.ravel_multi_index([rows.values[at].astype(np.intp) for at in factors], sizes)
        id_ranges.append(np.full((2, prod(sizes)), -np.inf))
        np.maximum.at(id_ranges[-1][0], cells, ids)
        np.maximum.at(id_ranges[-1][1], cells, -ids)
    return id_ranges


def _columns_depending_on(
    design: Design, term: Term, factors: tuple[int, ...], cells: list[int]
) -> set[int]:
    sizes = [design.factors[at].n_levels for at in factors]
    by_cell: dict[int, list[int]] = {}
    for column, parts in zip(term.columns, term.combinations(), strict=True):
        levels = [part for at, part in zip(term.factors, parts, strict=True) if at in factors]
        by_cell.setdefault(int(np.ravel_multi_index(levels, sizes)), []).append(column)
    if all(cell in by_cell for cell in cells):
        return {column for cell in cells for column in by_cell[cell]}
    # A cell at a reference level has no column of its own: the others are measured against it.
    continuous = set(term.factors) - set(factors)
    within = (each for each in design.terms if continuous <= set(each.factors) <= set(term.factors))
    return {column for each in within for column in each.columns} | set(
        range(design.intercept and not continuous)
    )
