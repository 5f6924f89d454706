"""The one place where the cells of any source become a column of the kind asked for."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.batch import Array, Batch, Column, Kind, Mask, date_label, number_label
from oddsmith.errors import OddsmithError
from oddsmith.sources import text
from oddsmith.sources.buffers import (
    Arrow,
    from_numpy,
    from_strings,
    is_text,
    nulls,
    truths,
    view,
    whole,
)
from oddsmith.sources.notation import Notation, are_codes, classify
from oddsmith.sources.source import Field, StrayValueError
from oddsmith.sources.strays import stray_error

Cells = Column | Arrow  # A source's column as it is stored: already in NumPy, or in Arrow.

_MOST_JUDGED = 600  # Distinct cells that decide a column's kind.
_PER_DAY = {"s": 86_400.0, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_READERS: dict[Kind, Callable[[Arrow, Notation], tuple[Column, Mask | None]]] = {
    Kind.NUMBER: text.read_numbers,
    Kind.FLAG: text.read_flags,
    Kind.DATE: text.read_dates,
}


@dataclass(frozen=True, slots=True)
class Profile:
    """What is settled about a column before a pass, so that every batch is read alike."""

    name: str
    field: Field
    notation: Notation


def profile(
    name: str, samples: Iterable[Cells], notation: Notation, label: str | None = None
) -> Profile:
    """Judge a column by its type or, if that is text, by the first sample that has a value."""
    for sample in samples:
        cells = _simplified(sample, name)
        if isinstance(cells, Column) and cells.kind is Kind.TEXT:
            return Profile(name, Field(Kind.TEXT, _order(cells.labels, notation), label), notation)
        if isinstance(cells, Column):
            if getattr(sample, "type", None) != pa.null():
                return Profile(name, Field(cells.kind, None, label), notation)
        elif pa.types.is_dictionary(cells.type):
            order = _order(labels_of(cells.dictionary, name), notation)
            return Profile(
                name, Field(Kind.TEXT, order if cells.type.ordered else None, label), notation
            )
        elif _are_plain_numbers(cells, notation):
            return Profile(name, Field(Kind.NUMBER, None, label), notation)
        elif verdict := classify(counts := _counts(cells), notation):
            codes = verdict[0] is Kind.NUMBER and are_codes(counts)
            return Profile(name, Field(verdict[0], None, label, codes), verdict[1])
    return Profile(name, Field(Kind.NUMBER, None, label), notation)


def _are_plain_numbers(cells: Arrow, notation: Notation) -> bool:
    """The usual case, which needs no cell looked at in Python."""
    if notation.decimal or notation.missing or notation.mark != ".":
        return False
    try:
        cells.slice(0, 32).cast(pa.float64())  # Arrow takes its time over each cell that fails.
        values = text.floats_of(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return False
    if np.isnan(values).all() or text.may_be_rounded(values):
        return False
    return not truths(pc.match_substring_regex(cells, r"^0\d|\.\d+0$")).any()


def _order(labels: Iterable[str | None], notation: Notation) -> tuple[str, ...]:
    names = text.level_names(list(labels), notation)
    return tuple(dict.fromkeys(name for name in names if name is not None))


def _counts(cells: Arrow) -> dict[str, int]:
    found = cells.value_counts()
    values, counts = found.field(0), view(found.field(1))
    if len(values) > _MOST_JUDGED:
        # The commonest cells as they are, and an even spread that stands for the others.
        step = len(values) // _MOST_JUDGED + 1
        chosen = {index: int(counts[index]) * step for index in range(0, len(values), step)}
        chosen |= {int(index): int(counts[index]) for index in np.argsort(counts)[-20:]}
        return {values[index].as_py() or "": count for index, count in chosen.items()}
    return dict(zip((cell or "" for cell in values.to_pylist()), counts.tolist(), strict=True))


def to_batch(
    table: Arrow, wanted: Mapping[str, tuple[Profile, Kind]], start: int | None = None
) -> Batch:
    """An Arrow table or record batch as a batch, whose columns have the names in `wanted`."""
    columns = {
        name: convert(table.column(each.name), each, kind, start)
        for name, (each, kind) in wanted.items()
    }
    return Batch(columns, table.num_rows, start)


def convert(cells: Cells, profile: Profile, kind: Kind, start: int | None) -> Column:
    """Cells as a column of `kind`. The first that is no such thing raises `StrayValueError`."""
    column, stray = attempt(cells, profile, kind)
    if stray is not None and stray.any():
        raise first_stray(cells, stray, profile, kind, start)
    return column


def first_stray(
    cells: Cells, stray: Mask, profile: Profile, kind: Kind, start: int | None
) -> StrayValueError:
    cells, index = _simplified(cells, profile.name), int(stray.argmax())
    is_typed = isinstance(cells, Column) and cells.kind is not Kind.TEXT
    held = cells.kind if is_typed else profile.field.kind
    place = Batch({}, 0, start).place(index)
    return stray_error(profile.name, held, kind, place, _cell(cells, index), profile.notation)


def attempt(cells: Cells, profile: Profile, kind: Kind) -> tuple[Column, Mask | None]:
    """Cells as a column of `kind`, and where they are stray, which the column has as missing."""
    cells = _simplified(cells, profile.name)
    notation = profile.notation
    if isinstance(cells, Column) and cells.kind is not Kind.TEXT:
        return _recast(_without_codes(cells, notation), kind)
    is_plain_text = not isinstance(cells, Column) and is_text(cells.type)
    if is_plain_text and kind is profile.field.kind is Kind.NUMBER:
        column, stray = text.read_numbers(cells, notation)
        return _without_codes(column, notation), stray
    codes, labels = _coded(cells, profile.name)
    if kind is Kind.TEXT:
        return text.levels(codes, text.level_names(labels, notation)), None
    # The last entry is what code -1 picks.
    distinct = from_strings([*labels, None])
    column, stray = _READERS[kind](distinct, notation)
    if kind is Kind.NUMBER and stray is not None and stray.any():
        flags, no_flag = text.read_flags(distinct, notation)
        if not no_flag.any():
            column, stray = _recast(flags, kind)
    column = _without_codes(column, notation).take(codes)
    return column, None if stray is None or not stray.any() else stray[codes]


def _coded(cells: Cells, name: str) -> tuple[Array, list[str | None]]:
    if isinstance(cells, Column):
        return cells.values, list(cells.labels)
    hashed = is_text(cells.type)
    if hashed:
        cells = cells.dictionary_encode()
    codes, gaps = view(cells.indices), nulls(cells.indices)
    if hashed or gaps is not None or codes.dtype.kind == "u":
        codes = codes.astype(np.min_scalar_type(-len(cells.dictionary) - 1))
    if gaps is not None:
        codes[gaps] = -1
    return codes, labels_of(cells.dictionary, name)


def labels_of(values: Arrow, name: str) -> list[str | None]:
    """Values of any type as the names of levels."""
    cells = _simplified(values, name)
    if not isinstance(cells, Column):
        return list(cells.to_pylist())
    column = _as_text(cells)
    return [None if code < 0 else column.labels[code] for code in column.values.tolist()]


def _simplified(cells: Cells, name: str) -> Cells:
    """Cells as a `Column` if their type says what they are, else as Arrow text or dictionary."""
    if isinstance(cells, Column):
        return cells
    array = whole(cells)
    held, types = array.type, pa.types
    if types.is_floating(held):
        return Column(
            Kind.NUMBER, text.floats_of(array.cast(pa.float32()) if held.byte_width == 2 else array)
        )
    if types.is_integer(held):
        return Column(Kind.NUMBER, view(array), nulls(array))
    if is_text(held) or types.is_dictionary(held):
        return array
    if types.is_boolean(held):
        return Column(Kind.FLAG, truths(array), nulls(array))
    if types.is_null(held):
        return Column(Kind.NUMBER, np.full(len(array), np.nan))
    if types.is_timestamp(held) or types.is_date(held):
        return _dates(array)
    if types.is_decimal(held):
        # By way of text, which gives the nearest float; Arrow's own cast can miss it.
        return text.read_numbers(array.cast(pa.string()), Notation())[0]
    if types.is_run_end_encoded(held):
        return _simplified(pc.run_end_decode(array), name)
    if getattr(held, "extension_name", "") == "arrow.bool8":
        return Column(Kind.FLAG, view(array.storage) != 0, nulls(array.storage))
    if getattr(held, "extension_name", "") == "arrow.uuid":
        return from_strings(each and str(each) for each in array.to_pylist())
    if held in (pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.large_string())
    raise unusable(name, held)


def unusable(name: str, held: object) -> OddsmithError:
    return OddsmithError(
        f"Column {name!r} holds values of type {held}, which a model cannot use. "
        "Convert it to numbers, text, true/false or dates, or leave it out."
    )


def _dates(array: Arrow) -> Column:
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    elif array.type.tz:
        array = pc.local_timestamp(array)
    days = view(array, np.int64) / _PER_DAY[array.type.unit]
    if (gaps := nulls(array)) is not None:
        days[gaps] = np.nan
    return Column(Kind.DATE, days)


def _without_codes(column: Column, notation: Notation) -> Column:
    """The column with the numbers that `missing=` names made missing."""
    if column.kind is not Kind.NUMBER or not notation.missing_numbers:
        return column
    coded = np.logical_or.reduce([column.values == code for code in notation.missing_numbers])
    if column.values.dtype.kind == "f":
        return replace(column, values=np.where(coded, np.nan, column.values))
    return replace(column, gaps=coded if column.gaps is None else coded | column.gaps)


def _recast(column: Column, kind: Kind) -> tuple[Column, Mask | None]:
    if column.kind is kind:
        return column, None
    if kind is Kind.TEXT:
        return _as_text(column), None
    if (column.kind, kind) == (Kind.FLAG, Kind.NUMBER):
        return Column(kind, column.values.astype(np.int8), column.gaps), None
    gaps, rows = column.missing(), len(column.values)
    present = np.ones(rows, bool) if gaps is None else ~gaps
    if (column.kind, kind) == (Kind.NUMBER, Kind.FLAG):
        ones = column.values == 1
        stray = present & ~ones & (column.values != 0)
        return Column(kind, ones, gaps), stray
    if kind is Kind.FLAG:
        return Column(kind, np.zeros(rows, bool), np.ones(rows, bool)), present
    return Column(kind, np.full(rows, np.nan)), present


def _as_text(column: Column) -> Column:
    values, gaps = column.values, column.missing()
    labels: tuple[str, ...]
    if column.kind is Kind.FLAG:
        codes, labels = values.astype(np.int8), ("false", "true")
    else:
        # Adding zero makes -0.0 and 0.0 one level.
        encoded = from_numpy(values + 0, gaps).dictionary_encode()
        codes = view(encoded.indices).astype(np.min_scalar_type(-len(encoded.dictionary) - 1))
        label = date_label if column.kind is Kind.DATE else number_label
        distinct = view(encoded.dictionary)
        labels = tuple(map(label, distinct if values.dtype == "f4" else distinct.tolist()))
    if gaps is not None:
        codes[gaps] = -1
    return text.levels(codes, labels)


def _cell(cells: Cells, index: int) -> str:
    if isinstance(cells, Column):
        one = cells.take(slice(index, index + 1))
        one = one if one.kind is Kind.TEXT else _as_text(one)
        return one.labels[int(one.values[0])]
    return str(cells[index].as_py()).strip()
