"""Text parsed as numbers, booleans, dates or levels, with a mask of the invalid cells."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.core.batch import BOOLEAN_WORDS, Array, Column, Kind, Mask
from oddsmith.formula.levels import level_key, normalize_numeric_label
from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    bytes_of,
    combine_chunks,
    from_numpy,
    from_strings,
    null_mask,
    numpy_view,
)
from oddsmith.io.text.dates import to_seconds
from oddsmith.io.text.notation import ACCOUNTING, MINUS, SPACERS, Notation, to_half_width

MAX_EXACT_INTEGER = 2.0**53  # From here on, float64 skips whole numbers.
_DATE_AND_TIME = r"(?is)^(?P<date>.*?)(?P<time>(?:T|,? +)\d\d?:.*|)$"
_FULL_WIDTH = 0xEF  # In UTF-8, each full-width character begins with this byte.
_BOOLEANS = {**BOOLEAN_WORDS, "1": True, "0": False, "1.0": True, "0.0": False}


def floats_of(array: Arrow) -> Array:
    """A float array with NaN for null."""
    is_missing = null_mask(array)
    return (
        numpy_view(array) if is_missing is None else np.where(is_missing, np.nan, numpy_view(array))
    )


def may_be_rounded(values: Array) -> bool:
    """Whether floats are so large that the whole numbers they came from may have been rounded."""
    largest = np.fmax.reduce(values, initial=0.0)
    return bool(max(largest, -np.fmin.reduce(values, initial=0.0)) >= MAX_EXACT_INTEGER)


def has_rounded_floats(table: Arrow) -> bool:
    """Whether a parser's floats may have lost digits, so that the text must be read instead."""
    floats = (combine_chunks(each) for each in table.columns if each.type == pa.float64())
    return any(may_be_rounded(floats_of(each)) for each in floats)


def plain_numbers(text: Arrow, notation: Notation) -> Array | None:
    """Cells as floats, if each is a usual missing marker or a number that Arrow can parse."""
    values = _cast(text) if notation.mark == "." else None
    if values is None:
        data, edges = bytes_of(text)
        if notation.other_mark.encode() in data:
            return None
        present = from_numpy(~_is_among(text, notation.exact_markers)).buffers()[1]
        buffers = [present, pa.py_buffer(edges), pa.py_buffer(data.replace(b",", b"."))]
        values = _cast(pa.Array.from_buffers(pa.large_string(), len(text), buffers))
    return None if values is None or may_be_rounded(values) else values


def _cast(text: Arrow) -> Array | None:
    try:
        if len(text) > 1000:  # Arrow goes on past a failure, and takes its time over each.
            pc.cast(text.slice(0, 200), pa.float64())
        return floats_of(pc.cast(text, pa.float64()))
    except pa.ArrowInvalid:
        return None


def trimmed(text: Arrow) -> Arrow:
    """Cells that stand for values, without the spaces round them and at their usual width."""
    if _FULL_WIDTH in bytes_of(text)[0]:
        coded = pc.dictionary_encode(text)
        distinct = from_strings(map(to_half_width, coded.dictionary.to_pylist()))
        text = pc.take(distinct, coded.indices)
    return pc.utf8_trim_whitespace(text)


def read_numbers(text: Arrow, notation: Notation) -> tuple[Column, Mask | None]:
    if not notation.percent and (plain := plain_numbers(text, notation)) is not None:
        return Column(Kind.NUMBER, plain.copy()), None
    text = trimmed(text)
    bare = text
    if notation.currency:
        sign = rf"\s*[{notation.currency}]\s*"
        # A spreadsheet's accounting format writes no money as a dash beside the sign.
        bare = pc.replace_substring_regex(text, f"^(?:{sign}-|-{sign})$", "0")
        bare = pc.replace_substring_regex(bare, sign, "")
    if notation.percent:
        # Among percentages, 0.15 could mean 15% or 0.15%, so a cell with no sign is invalid.
        bare = pc.replace_substring_regex(bare, r"^(.*?)\pZ*%$|^.*$", r"\1")
    if notation.accounting:
        bare = pc.replace_substring_regex(bare, ACCOUNTING, r"-\1\2")
    valid = boolean_values(pc.match_substring_regex(bare, notation.pattern))
    digits = pc.filter(bare, from_numpy(valid))
    if notation.grouped or notation.mark == ",":
        digits = pc.replace_substring(
            pc.replace_substring(digits, notation.other_mark, ""), ",", "."
        )
    try:
        found = pc.cast(digits, pa.float64())
    except pa.ArrowInvalid:
        digits = pc.replace_substring_regex(digits, f"[{SPACERS}]", "")
        digits = pc.replace_substring(digits, MINUS, "-")
        found = pc.cast(digits, pa.float64())
    if may_be_rounded(numpy_view(found)):
        for exact in (pa.uint64(), pa.int64()):
            with suppress(pa.ArrowInvalid):
                found = pc.cast(digits, exact)
    numbers = numpy_view(found)
    is_whole = numbers.dtype.kind != "f"
    values = np.full(len(text), 0 if is_whole else np.nan, numbers.dtype)
    values[valid] = numbers
    invalid = ~valid
    invalid[~valid] = ~_is_marker(pc.filter(text, from_numpy(~valid)), notation)
    return Column(Kind.NUMBER, values, ~valid if is_whole else None), invalid


def read_flags(text: Arrow, notation: Notation) -> tuple[Column, Mask]:
    text = trimmed(text)
    words = [(cell or "").strip().lower() for cell in text.to_pylist()]
    is_missing = _is_marker(text, notation)
    values = np.array([_BOOLEANS.get(word, False) for word in words], bool)
    known = np.array([word in _BOOLEANS for word in words], bool)
    return Column(Kind.BOOLEAN, values & ~is_missing, is_missing | ~known), ~(known | is_missing)


def read_dates(text: Arrow, notation: Notation) -> tuple[Column, Mask]:
    text = trimmed(text)
    present = ~_is_marker(text, notation)
    text = pc.filter(text, from_numpy(present))
    days = np.full(len(present), np.nan)
    try:
        days[present] = numpy_view(pc.cast(text, pa.timestamp("us")), np.int64) / 86_400e6
    except pa.ArrowInvalid:
        # Dates and times of day each recur, though the two together may not.
        parts = pc.extract_regex(text, _DATE_AND_TIME)
        dates, times = (
            _seconds(parts.field(0), "", notation),
            _seconds(parts.field(1), "1970-01-01", notation),
        )
        days[present] = (dates + times) / 86_400
    return Column(Kind.DATE, days), present & np.isnan(days)


def _seconds(text: Arrow, before: str, notation: Notation) -> Array:
    coded = pc.dictionary_encode(text)
    seconds = np.full(len(coded.dictionary), np.nan)
    for at, cell in enumerate(coded.dictionary.to_pylist()):
        with suppress(ValueError):
            seconds[at] = to_seconds(before + cell, notation.dates)
    return seconds.take(numpy_view(coded.indices))


def _is_among(text: Arrow, markers: frozenset[str]) -> Mask:
    return boolean_values(pc.is_in(text, _with_null(markers, text.type)))


@lru_cache(16)
def _with_null(markers: frozenset[str], arrow_type: Arrow) -> Arrow:
    return pc.cast(from_strings([*markers, None]), arrow_type)


def _is_marker(text: Arrow, notation: Notation) -> Mask:
    return _is_among(pc.utf8_lower(text), notation.markers)


def level_names(cells: Sequence[str | None], notation: Notation) -> list[str | None]:
    """Cells as levels, None where missing. No cell's level depends on the other cells."""
    markers = notation.text_markers
    names = [None if (name := (cell or "").strip()) in markers else name for cell in cells]
    if not notation.missing:
        return names
    return [None if name is None or is_named(name, markers) else name for name in names]


def is_named(level: str, markers: frozenset[str]) -> bool:
    """Whether a level is one of the markers, as `-99.0` is -99 and either `é` the other."""
    if level.isascii():
        return level in markers or normalize_numeric_label(level) in markers
    return level_key(level) in map(level_key, markers)


def text_column(codes: Array, names: Sequence[str | None]) -> Column:
    """Codes into `names` as a text column, with equal names merged and None missing."""
    distinct = dict.fromkeys(name for name in names if name is not None)
    if len(distinct) < len(names):
        position = {name: index for index, name in enumerate(distinct)}
        moved = [-1 if name is None else position[name] for name in (*names, None)]
        codes = np.array(moved, np.int32)[codes]
    return Column(Kind.TEXT, codes, labels=tuple(distinct))
