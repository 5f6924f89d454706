"""Arrays of text read as numbers, truths, dates or levels. Each reader also marks stray cells."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.batch import TRUTH_WORDS, Array, Column, Kind, Mask
from oddsmith.sources.buffers import Arrow, equal_to, from_numpy, nulls, truths, view
from oddsmith.sources.dates import to_days
from oddsmith.sources.notation import MINUS, SPACERS, Notation

EXACT = 2.0**53  # From here on, float64 skips whole numbers.
_TRUTHS = {**TRUTH_WORDS, "1": True, "0": False, "1.0": True, "0.0": False}


def floats_of(array: Arrow) -> Array:
    """A float array with NaN for null."""
    gaps = nulls(array)
    return view(array) if gaps is None else np.where(gaps, np.nan, view(array))


def may_be_rounded(values: Array) -> bool:
    """Whether floats are so large that the whole numbers they came from may have been rounded."""
    largest = np.fmax.reduce(values, initial=0.0)
    return bool(max(largest, -np.fmin.reduce(values, initial=0.0)) >= EXACT)


def read_numbers(text: Arrow, notation: Notation) -> tuple[Column, Mask | None]:
    if notation.mark == ".":
        with suppress(pa.ArrowInvalid):
            values = floats_of(text.cast(pa.float64()))
            if not may_be_rounded(values):
                return Column(Kind.NUMBER, values.copy()), None
    text = pc.utf8_trim_whitespace(text)
    bare = text
    if notation.currency:
        bare = pc.replace_substring_regex(text, rf"\s*[{notation.currency}]\s*", "")
    valid = truths(pc.match_substring_regex(bare, notation.pattern))
    digits = bare.filter(from_numpy(valid))
    if notation.grouped or notation.mark == ",":
        digits = pc.replace_substring(
            pc.replace_substring(digits, notation.other_mark, ""), ",", "."
        )
    try:
        found = digits.cast(pa.float64())
    except pa.ArrowInvalid:
        digits = pc.replace_substring_regex(digits, f"[{SPACERS}]", "")
        digits = pc.replace_substring(digits, MINUS, "-")
        found = digits.cast(pa.float64())
    if may_be_rounded(view(found)):
        for exact in (pa.uint64(), pa.int64()):
            with suppress(pa.ArrowInvalid):
                found = digits.cast(exact)
    numbers = view(found)
    whole = numbers.dtype.kind != "f"
    values = np.full(len(text), 0 if whole else np.nan, numbers.dtype)
    values[valid] = numbers
    stray = ~valid
    stray[~valid] = ~_is_marker(text.filter(from_numpy(~valid)), notation)
    return Column(Kind.NUMBER, values, ~valid if whole else None), stray


def read_flags(text: Arrow, notation: Notation) -> tuple[Column, Mask]:
    words = [(cell or "").strip().lower() for cell in text.to_pylist()]
    gaps = _is_marker(pc.utf8_trim_whitespace(text), notation)
    values = np.array([_TRUTHS.get(word, False) for word in words], bool)
    known = np.array([word in _TRUTHS for word in words], bool)
    return Column(Kind.FLAG, values & ~gaps, gaps | ~known), ~(known | gaps)


def read_dates(text: Arrow, notation: Notation) -> tuple[Column, Mask]:
    text = pc.utf8_trim_whitespace(text)
    present = ~_is_marker(text, notation)
    text = text.filter(from_numpy(present))
    days = np.full(len(present), np.nan)
    try:
        days[present] = view(text.cast(pa.timestamp("us")), np.int64) / 86_400e6
    except pa.ArrowInvalid:
        days[present] = [_days_or_nan(cell, notation) for cell in text.to_pylist()]
    return Column(Kind.DATE, days), present & np.isnan(days)


def _days_or_nan(cell: str, notation: Notation) -> float:
    try:
        return to_days(cell, notation.dates)
    except ValueError:
        return np.nan


def _is_marker(trimmed: Arrow, notation: Notation) -> Mask:
    gaps, marked = nulls(trimmed), equal_to(pc.utf8_lower(trimmed), *notation.markers)
    return marked if gaps is None else marked | gaps


def level_names(cells: Sequence[str | None], notation: Notation) -> list[str | None]:
    """Cells as levels, None where missing. No cell's level depends on the other cells."""
    markers = notation.text_markers
    return [None if (name := (cell or "").strip()) in markers else name for cell in cells]


def levels(codes: Array, names: Sequence[str | None]) -> Column:
    """Codes into `names` as a text column, with equal names merged and None missing."""
    distinct = dict.fromkeys(name for name in names if name is not None)
    if len(distinct) < len(names):
        position = {name: index for index, name in enumerate(distinct)}
        moved = [-1 if name is None else position[name] for name in (*names, None)]
        codes = np.array(moved, np.int32)[codes]
    return Column(Kind.TEXT, codes, labels=tuple(distinct))
