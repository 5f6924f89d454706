"""A column of numbers, truths or dates as another kind."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from oddsmith.batch import SECONDS_PER_DAY, Column, Kind, Mask, date_label, number_label
from oddsmith.formula.levels import as_levels
from oddsmith.sources import text
from oddsmith.sources.buffers import from_strings
from oddsmith.sources.dates import date_order, to_seconds
from oddsmith.sources.notation import Notation


def mask_missing_codes(column: Column, notation: Notation) -> Column:
    """The column with the numbers, dates or levels that `missing=` names made missing."""
    if not (named := notation.missing):
        return column
    if column.kind is Kind.TEXT:
        labels = [None if text.is_named(x, named) else x for x in column.labels]
        return text.text_column(column.values, labels)
    if not (codes := missing_codes(notation, column.kind)):
        return column
    values = np.rint(column.values * SECONDS_PER_DAY) if column.kind is Kind.DATE else column.values
    with np.errstate(over="ignore"):
        coded = np.logical_or.reduce([values == code for code in codes])
    if column.values.dtype.kind == "f":
        return replace(column, values=np.where(coded, np.nan, column.values))
    return replace(
        column, missing_mask=coded if column.missing_mask is None else coded | column.missing_mask
    )


@lru_cache(64)
def missing_codes(notation: Notation, kind: Kind) -> tuple[float, ...]:
    """The values that `missing=` names in a column of this notation; dates in whole seconds."""
    named, codes = sorted(notation.missing or ()), set()
    if kind is Kind.NUMBER and named:
        typed = text.read_numbers(from_strings(named), replace(notation, missing=None))[0].floats()
        codes = {*notation.missing_numbers, *typed[~np.isnan(typed)].tolist()}
    for cell in named if kind is Kind.DATE else ():
        with suppress(ValueError):
            codes.add(float(round(to_seconds(cell, notation.dates or date_order(named)))))
    return tuple(sorted(codes))


def missing_names(notation: Notation, kind: Kind) -> frozenset[str]:
    """What `missing=` names, also spelt plainly wherever reading it takes the column's notation."""
    plain = missing_codes(Notation(notation.missing), kind)
    more = [code for code in missing_codes(notation, kind) if code not in plain]
    return spelt_plainly(more, kind) | (notation.missing or frozenset())


def spelt_plainly(codes: Iterable[float], kind: Kind) -> frozenset[str]:
    """`missing_codes` as text that every notation reads alike."""
    return frozenset(
        date_label(x / SECONDS_PER_DAY) if kind is Kind.DATE else number_label(x) for x in codes
    )


def recast(column: Column, kind: Kind) -> tuple[Column, Mask | None]:
    if column.kind is kind:
        return column, None
    if kind is Kind.TEXT:
        return as_text(column), None
    if (column.kind, kind) == (Kind.FLAG, Kind.NUMBER):
        return Column(kind, column.values.astype(np.int8), column.missing_mask), None
    gaps, rows = column.missing(), len(column.values)
    present = np.ones(rows, bool) if gaps is None else ~gaps
    if (column.kind, kind) == (Kind.NUMBER, Kind.FLAG):
        ones = column.values == 1
        stray = present & ~ones & (column.values != 0)
        return Column(kind, ones, gaps), stray
    if kind is Kind.FLAG:
        return Column(kind, np.zeros(rows, bool), np.ones(rows, bool)), present
    return Column(kind, np.full(rows, np.nan)), present


def as_text(column: Column) -> Column:
    levels = as_levels(replace(column, missing_mask=column.missing()))
    return text.text_column(levels.values, levels.labels)  # Times within a second share a label.
