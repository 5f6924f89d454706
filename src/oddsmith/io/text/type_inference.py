"""Which kind a column of text really is, and in which notation."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from oddsmith.core.batch import Array, Kind
from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    from_numpy,
    numpy_view,
)
from oddsmith.io.text.dates import date_order, looks_like_date
from oddsmith.io.text.notation import (
    ACCOUNTING,
    CURRENCY,
    MINUS,
    Notation,
    decimal_shown,
    is_ambiguous,
    is_numeric,
    number_pattern,
    to_half_width,
)
from oddsmith.io.text.value_parsing import plain_numbers

_SAMPLE_CELLS = 600  # Distinct cells that decide a column's kind.
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*\s?([^\d\s.,]{1,10})")
_MAX_DOSES = 12  # More distinct cells such as "10 mg" are measurements, not levels.
_TOO_LONG = re.compile(r"\d{20,}")  # No integer type holds it, so it can only be a name.


def infer_kind(text: Arrow, notation: Notation) -> tuple[Kind, Notation] | None:
    """The kind and notation of an array of text; None if all its cells are missing."""
    if _are_plain_numbers(text, notation):
        return Kind.NUMBER, notation
    found = pc.value_counts(text)
    return _classify(_counts(found.field(0), numpy_view(found.field(1))), notation)


def _are_plain_numbers(text: Arrow, notation: Notation) -> bool:
    """Whether all cells are plain numbers or NA: the usual case, which needs no Python loop."""
    if notation.decimal or notation.missing:
        return False
    others = bytes_of(text)[0].translate(None, f"0123456789+-eE{notation.mark}".encode())
    if others.replace(b"NA", b""):
        return False
    # Dates and ranges consist of the same characters, so a sample is parsed too.
    if (step := len(text) // _SAMPLE_CELLS) > 1:
        text = text.take(from_numpy(np.arange(0, len(text), step)))
    values = plain_numbers(text, notation)
    return values is not None and not np.isnan(values).all()


def _counts(cells: Arrow, counts: Array) -> dict[str, int]:
    """The frequency of each distinct cell or, if there are many, of a weighted sample of them."""
    if len(cells) <= _SAMPLE_CELLS:
        return dict(zip((cell or "" for cell in cells.to_pylist()), counts.tolist(), strict=True))
    # One $1,200.50 among thousands of plain numbers settles a notation, so plain
    # and other cells are sampled separately.
    plain = boolean_values(pc.match_substring_regex(cells, r"^[0-9.]*$"))
    chosen: dict[int, int] = {}
    for group in (np.flatnonzero(plain), np.flatnonzero(~plain)):
        step = len(group) // _SAMPLE_CELLS + 1
        chosen |= {int(at): int(counts[at]) * step for at in group[::step]}
    chosen |= {int(at): int(counts[at]) for at in np.argsort(counts)[-20:]}
    return {cells[at].as_py() or "": count for at, count in chosen.items()}


def _classify(counts: Mapping[str, int], notation: Notation) -> tuple[Kind, Notation] | None:
    markers = notation.markers
    cells: Counter[str] = Counter()
    for cell, count in counts.items():
        if (plain := to_half_width(cell).strip()).lower() not in markers:
            cells[plain] += count
    if not cells:
        return None
    if all(cell.lower() in ("true", "false") for cell in cells):
        return Kind.BOOLEAN, notation
    if _are_capped_counts(cells):
        return Kind.TEXT, notation
    with_digits = [cell for cell in cells if not cell.isalpha() or is_numeric(cell)]
    dates = [cell for cell in with_digits if looks_like_date(cell)]
    if _most(dates, cells):
        return Kind.DATE, replace(notation, dates=notation.dates or date_order(dates))
    numbers = [cell for cell in with_digits if is_numeric(cell)]
    censored = [
        cell for cell in with_digits if cell[0] in "<>≤≥" and is_numeric(cell.lstrip("<>≤≥= "))
    ]
    if numbers and _most(numbers + censored, cells) and not all(map(_TOO_LONG.fullmatch, numbers)):
        return Kind.NUMBER, _number_notation(numbers, notation)
    return Kind.NUMBER if _are_measurements(with_digits, cells) else Kind.TEXT, notation


def _are_capped_counts(cells: Counter[str]) -> bool:
    """Whether the cells are a few levels such as 0, 1, 2 and 3+, which no number can stand for."""
    found = [re.fullmatch(r"([0-9]{1,3})(\+?)", cell) for cell in cells]
    levels = sorted((int(each[1]), each[2]) for each in found if each)
    return len(levels) == len(cells) <= _MAX_DOSES and bool(levels[-1][1])


def _are_measurements(candidates: list[str], cells: Counter[str]) -> bool:
    """Whether cells such as `71.5 kg` are too varied to be levels, as `10 mg` and `20 mg` are."""
    units = {cell: match[1] for cell in candidates if (match := _WITH_UNIT.fullmatch(cell))}
    varied = len(units) > _MAX_DOSES or len(units) == cells.total() > 4
    return varied and len(set(units.values())) == 1 and _most(list(units), cells)


def _most(some: list[str], cells: Counter[str]) -> bool:
    """Most rows, or most distinct values: `<5` may well be the commonest cell among numbers."""
    rows = sum(cells[cell] for cell in some)
    return 2 * rows >= cells.total() or 2 * len(some) > len(cells)


def _number_notation(numbers: list[str], notation: Notation) -> Notation:
    joined = "".join(numbers)
    signs = [sign for sign in CURRENCY if sign in joined]
    if len(signs) == 1:
        notation = replace(notation, currency=signs[0])
        numbers = [cell.replace(signs[0], "").strip() for cell in numbers]
    if all(cell.endswith("%") for cell in numbers):
        notation = replace(notation, percent=True)
        numbers = [cell[:-1].strip() for cell in numbers]
    if _are_accounts(numbers, bool(notation.currency)):
        notation = replace(notation, accounting=True)
        numbers = [re.sub(ACCOUNTING, r"\1\2", cell) for cell in numbers]
    if notation.decimal:
        return replace(notation, grouped=True)
    if notation.other_mark not in joined:
        return notation
    notation = replace(notation, decimal=decimal_shown(numbers))
    is_grouped = re.compile(number_pattern(notation.mark, True)).match
    sure = (cell for cell in numbers if notation.other_mark in cell and not is_ambiguous(cell))
    return replace(notation, grouped=any(map(is_grouped, sure)))


def _are_accounts(numbers: list[str], money: bool) -> bool:
    """Whether (1.6) or 1.6- is the column's way to write a negative amount.

    Beside -1.6, or with no other number, it means something else. A whole (1) may be a footnote.
    """
    marked = [cell for cell in numbers if cell[-1] in ")-"]
    amounts = money or any("." in cell or "," in cell for cell in marked)
    signed = any(cell[0] in "-" + MINUS for cell in numbers)
    return 0 < len(marked) < len(numbers) and amounts and not signed
