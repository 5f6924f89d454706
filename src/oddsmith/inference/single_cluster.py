"""Coefficients that rest on a single cluster, whose scores then sum to 0 and show no scatter."""

from collections.abc import Sequence
from functools import partial
from math import prod
from zlib import crc32

import numpy as np

from oddsmith.core.batch import Floats, Kind
from oddsmith.design.design import Design, Term
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData


def single_cluster_columns(prepared: PreparedData) -> list[int]:
    """Those of a level, or of a cell of an interaction, that occurs in only one cluster."""
    design = prepared.design
    groups = {term.factors: _discrete(design, term) for term in design.terms}
    wanted = [
        each for each in dict.fromkeys(groups.values()) if 1 < _cells(design, each) <= 100_000
    ]
    if not wanted:
        return []
    spans = prepared.rows.fold(
        partial(_cluster_ranges, design, wanted), lambda a, b: list(map(np.maximum, a, b))
    )
    lone = {
        factors: np.flatnonzero(span[0] == -span[1])
        for factors, span in zip(wanted, spans, strict=True)
    }
    columns: set[int] = set()
    for term in design.terms:
        factors = groups[term.factors]
        if len(lone.get(factors, ())):
            columns |= _columns_depending_on(design, term, factors, lone[factors].tolist())
    return sorted(columns)


def _discrete(design: Design, term: Term) -> tuple[int, ...]:
    return tuple(at for at in term.factors if design.factors[at].discrete)


def _cells(design: Design, factors: Sequence[int]) -> int:
    return prod(design.factors[at].n_levels for at in factors)


def _cluster_ranges(design: Design, wanted: list[tuple[int, ...]], rows: Rows) -> list[Floats]:
    """For each cell, the largest number of a cluster in it, and minus the smallest."""
    assert rows.cluster is not None
    values = rows.cluster.values
    if rows.cluster.kind is Kind.TEXT:
        values = np.array([crc32(each.encode(errors="replace")) for each in rows.cluster.labels])[
            values
        ]
    elif values.dtype.kind != "f":
        values = values.astype(np.int64) % 2**53
    numbers, spans = values.astype(np.float64), []
    for factors in wanted:
        sizes = [design.factors[at].n_levels for at in factors]
        cells = np.ravel_multi_index([rows.values[at].astype(np.intp) for at in factors], sizes)
        spans.append(np.full((2, prod(sizes)), -np.inf))
        np.maximum.at(spans[-1][0], cells, numbers)
        np.maximum.at(spans[-1][1], cells, -numbers)
    return spans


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
    numbers = set(term.factors) - set(factors)
    within = (each for each in design.terms if numbers <= set(each.factors) <= set(term.factors))
    return {column for each in within for column in each.columns} | set(
        range(design.intercept and not numbers)
    )
