"""The one place where the cells of any source become a column of the kind asked for."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.core.batch import (
    SECONDS_PER_DAY,
    Array,
    Batch,
    Column,
    Kind,
    Mask,
    date_label,
    number_label,
)
from oddsmith.core.errors import OddsmithError
from oddsmith.formula.levels import as_levels
from oddsmith.io.buffers import (
    Arrow,
    boolean_values,
    combine_chunks,
    from_strings,
    is_text,
    null_mask,
    numpy_view,
)
from oddsmith.io.source import CellParseError, ColumnInfo, MissingRule, normalize_name
from oddsmith.io.text import value_parsing
from oddsmith.io.text.codes import are_codes
from oddsmith.io.text.dates import date_order, to_seconds
from oddsmith.io.text.notation import Notation
from oddsmith.io.text.parse_errors import cell_parse_error
from oddsmith.io.text.type_inference import infer_kind

RawColumn = Column | Arrow  # A source's column as it is stored: already in NumPy, or in Arrow.

_NO_TYPE = pa.null()
_PER_DAY = {"s": 86_400.0, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_READERS: dict[Kind, Callable[[Arrow, Notation], tuple[Column, Mask | None]]] = {
    Kind.NUMBER: value_parsing.read_numbers,
    Kind.BOOLEAN: value_parsing.read_flags,
    Kind.DATE: value_parsing.read_dates,
}


@dataclass(frozen=True, slots=True)
class ColumnProfile:
    """What is settled about a column before a pass, so that every batch is read alike."""

    name: str
    field: ColumnInfo
    notation: Notation

    def described(self, rule: MissingRule | None) -> ColumnInfo:
        """The field, with what the user named as missing, here or in an earlier fit."""
        if not self.notation.missing and rule is None:
            return self.field
        named = _missing_names(self.notation, self.field.kind)
        if not is_complete(self.notation):
            named -= {""}
        return replace(self.field, missing=named if rule is None else named | rule.missing)

    def with_missing_rule(self, rule: MissingRule | None, kind: Kind) -> "ColumnProfile":
        """For reading as `kind`, with a fit's codes beside what else stands for no value."""
        if rule is None:
            return self
        notation, field = self.notation, self.field
        usual = notation.text_markers if kind is Kind.TEXT else notation.exact_markers
        if rule.has_na and "NA" not in (notation.missing or ()):
            usual -= {"NA"}
        if "" in rule.missing:  # The fit was given all the column's codes, so labels add none.
            usual -= {x for code, label in field.off_scale for x in (number_label(code), label)}
            notation, field = replace(notation, by_column=()), replace(field, off_scale=())
        plain = _in_plain_notation(missing_codes(Notation(rule.missing), kind), kind)
        return ColumnProfile(
            self.name, field, replace(notation, missing=usual | rule.missing | plain)
        )


def column_notation(notation: Notation, name: str, names: Collection[str]) -> Notation:
    """A table's notation for the column `name`, one of `names`, with that column's own codes."""
    if not notation.by_column:
        return notation
    own = tuple(
        (key, codes)
        for key, codes in notation.by_column
        if key == name or (key not in names and normalize_name(key) == normalize_name(name))
    )
    missing = (notation.missing or frozenset()).union(*(codes for _, codes in own))
    return replace(notation, missing=missing or None, by_column=own)


def is_complete(notation: Notation) -> bool:
    """Whether the user has said of this very column that it has no other missing codes."""
    return any("" in codes for _, codes in notation.by_column)


def profile_column(
    name: str, samples: Iterable[RawColumn], notation: Notation, label: str | None = None
) -> ColumnProfile:
    """Infer a column's kind from its type or, for text, from the first sample with a value."""
    for sample in samples:
        cells = _simplified(sample, name)
        if isinstance(cells, Column) and cells.kind is Kind.TEXT:
            return ColumnProfile(
                name, ColumnInfo(Kind.TEXT, _order(cells.labels, notation), label), notation
            )
        if isinstance(cells, Column):
            if getattr(sample, "type", None) != _NO_TYPE:
                return ColumnProfile(name, ColumnInfo(cells.kind, None, label), notation)
        elif pa.types.is_dictionary(cells.type):
            ordered = cells.type.ordered
            order = _order(_labels_of(cells.dictionary, name), notation) if ordered else None
            return ColumnProfile(name, ColumnInfo(Kind.TEXT, order, label), notation)
        elif verdict := infer_kind(cells, notation):
            kind, settled = verdict
            codes = kind is Kind.NUMBER and are_codes(cells)
            return ColumnProfile(name, ColumnInfo(kind, None, label, codes), settled)
    return ColumnProfile(name, ColumnInfo(Kind.NUMBER, None, label, empty=True), notation)


def _order(labels: Iterable[str | None], notation: Notation) -> tuple[str, ...]:
    names = value_parsing.level_names(list(labels), notation)
    return tuple(dict.fromkeys(name for name in names if name is not None))


def to_batch(
    table: Arrow, wanted: Mapping[str, tuple[ColumnProfile, Kind]], start: int | None = None
) -> Batch:
    """An Arrow table or record batch as a batch, whose columns have the names in `wanted`."""
    columns = {
        name: convert(table.column(each.name), each, kind, start)
        for name, (each, kind) in wanted.items()
    }
    return Batch(columns, table.num_rows, start)


def convert(cells: RawColumn, profile: ColumnProfile, kind: Kind, start: int | None) -> Column:
    """Cells as a column of `kind`. The first invalid one raises `CellParseError`."""
    column, invalid = try_convert(cells, profile, kind)
    if invalid is not None and invalid.any():
        raise first_parse_error(cells, invalid, profile, kind, start)
    return column


def first_parse_error(
    cells: RawColumn, invalid: Mask, profile: ColumnProfile, kind: Kind, start: int | None
) -> CellParseError:
    cells, index = _simplified(cells, profile.name), int(invalid.argmax())
    is_typed = isinstance(cells, Column) and cells.kind is not Kind.TEXT
    stored_type = cells.kind if is_typed else profile.field.kind
    place = Batch({}, 0, start).row_label(index)
    if is_typed and (label := dict(profile.field.off_scale).get(cells.values[index])):
        return _off_scale_error(profile.name, place, _cell(cells, index), label)
    return cell_parse_error(
        profile.name, stored_type, kind, place, _cell(cells, index), profile.notation
    )


def _off_scale_error(name: str, place: str, code: str, label: str) -> CellParseError:
    return CellParseError(
        f"Column {name!r} has {code} in {place}, which is labelled {label!r} and does not look "
        f"like a value on its scale. If it stands for no value, give om.source(..., "
        f"missing={{{name!r}: {code}}}) or --missing {shlex.quote(f'{name}={code}')}. If it is a "
        f"true value, give missing={{{name!r}: []}} or --missing {shlex.quote(f'{name}=')}.",
        name,
    )


def try_convert(cells: RawColumn, profile: ColumnProfile, kind: Kind) -> tuple[Column, Mask | None]:
    """Cells as a column of `kind`, and a mask of the invalid ones, which become missing."""
    cells = _simplified(cells, profile.name)
    notation = profile.notation
    if isinstance(cells, Column) and cells.kind is not Kind.TEXT:
        column = _mask_missing_codes(cells, notation)
        if kind is Kind.NUMBER and profile.field.off_scale:
            off = np.isin(column.floats(), [code for code, _ in profile.field.off_scale])
            if off.any():
                return Column(kind, np.where(off, np.nan, column.floats())), off
        return _recast(column, kind)
    is_plain_text = not isinstance(cells, Column) and is_text(cells.type)
    if is_plain_text and kind is profile.field.kind is Kind.NUMBER:
        column, invalid = value_parsing.read_numbers(cells, notation)
        return _mask_missing_codes(column, notation), invalid
    codes, labels = _coded(cells, profile.name)
    if kind is Kind.TEXT:
        return value_parsing.text_column(codes, value_parsing.level_names(labels, notation)), None
    # The last entry is what code -1 picks.
    distinct = from_strings([*labels, None])
    column, invalid = _READERS[kind](distinct, notation)
    if kind is Kind.NUMBER and invalid is not None and invalid.any():
        flags, no_flag = value_parsing.read_flags(distinct, notation)
        if not no_flag.any():
            column, invalid = _recast(flags, kind)
    column = _mask_missing_codes(column, notation).take(codes)
    return column, None if invalid is None or not invalid.any() else invalid[codes]


def _coded(cells: RawColumn, name: str) -> tuple[Array, list[str | None]]:
    if isinstance(cells, Column):
        return cells.values, list(cells.labels)
    hashed = is_text(cells.type)
    if hashed:
        cells = pc.dictionary_encode(cells)
    codes, is_missing = numpy_view(cells.indices), null_mask(cells.indices)
    if hashed or is_missing is not None or codes.dtype.kind == "u":
        codes = codes.astype(np.min_scalar_type(-len(cells.dictionary) - 1))
    if is_missing is not None:
        codes[is_missing] = -1
    return codes, _labels_of(cells.dictionary, name)


def _labels_of(values: Arrow, name: str) -> list[str | None]:
    """Values of any type as the names of levels."""
    cells = _simplified(values, name)
    if not isinstance(cells, Column):
        return list(cells.to_pylist())
    column = _as_text(cells)
    return [None if code < 0 else column.labels[code] for code in column.values.tolist()]


def _simplified(cells: RawColumn, name: str) -> RawColumn:
    """Cells as a `Column` if their type says what they are, else as Arrow text or dictionary."""
    if isinstance(cells, Column):
        return cells
    array = combine_chunks(cells)
    stored_type, types = array.type, pa.types
    if types.is_floating(stored_type):
        return Column(
            Kind.NUMBER,
            value_parsing.floats_of(
                array.cast(pa.float32()) if stored_type.byte_width == 2 else array
            ),
        )
    if types.is_integer(stored_type):
        return Column(Kind.NUMBER, numpy_view(array), null_mask(array))
    if is_text(stored_type) or types.is_dictionary(stored_type):
        return array
    if types.is_boolean(stored_type):
        return Column(Kind.BOOLEAN, boolean_values(array), null_mask(array))
    if types.is_null(stored_type):
        return Column(Kind.NUMBER, np.full(len(array), np.nan))
    if types.is_timestamp(stored_type) or types.is_date(stored_type):
        return _dates(array)
    if types.is_decimal(stored_type):
        # By way of text, which gives the nearest float; Arrow's own cast can miss it.
        return value_parsing.read_numbers(array.cast(pa.string()), Notation())[0]
    if types.is_run_end_encoded(stored_type):
        return _simplified(pc.run_end_decode(array), name)
    if getattr(stored_type, "extension_name", "") == "arrow.bool8":
        return Column(Kind.BOOLEAN, numpy_view(array.storage) != 0, null_mask(array.storage))
    if getattr(stored_type, "extension_name", "") == "arrow.uuid":
        return from_strings(each and str(each) for each in array.to_pylist())
    if stored_type in (pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.large_string())
    raise unsupported_type_error(name, stored_type)


def unsupported_type_error(name: str, stored_type: object) -> OddsmithError:
    return OddsmithError(
        f"Column {name!r} holds values of type {stored_type}, which a model cannot use. "
        "Convert it to numbers, text, true/false or dates, or leave it out."
    )


def _dates(array: Arrow) -> Column:
    stored = numpy_view(array, f"i{array.type.byte_width}")
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    elif array.type.tz:
        array = pc.local_timestamp(array)
    days = numpy_view(array, np.int64) / _PER_DAY[array.type.unit]
    # DuckDB hands over its dates 'infinity' and '-infinity' as the ends of the type's range.
    endless = np.abs(stored) == np.iinfo(stored.dtype).max
    days[endless] = np.copysign(np.inf, stored[endless])
    if (is_missing := null_mask(array)) is not None:
        days[is_missing] = np.nan
    return Column(Kind.DATE, days)


def _cell(cells: RawColumn, index: int) -> str:
    if isinstance(cells, Column):
        one = cells.take(slice(index, index + 1))
        one = one if one.kind is Kind.TEXT else _as_text(one)
        return one.labels[int(one.values[0])]
    return str(cells[index].as_py()).strip()


def _mask_missing_codes(column: Column, notation: Notation) -> Column:
    """The column with the numbers, dates or levels that `missing=` names made missing."""
    if not (named := notation.missing):
        return column
    if column.kind is Kind.TEXT:
        labels = [None if value_parsing.is_named(x, named) else x for x in column.labels]
        return value_parsing.text_column(column.values, labels)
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
        column, _ = value_parsing.read_numbers(from_strings(named), replace(notation, missing=None))
        typed = column.floats()
        codes = {*notation.missing_numbers, *typed[~np.isnan(typed)].tolist()}
    for cell in named if kind is Kind.DATE else ():
        with suppress(ValueError):
            codes.add(float(round(to_seconds(cell, notation.dates or date_order(named)))))
    return tuple(sorted(codes))


def _missing_names(notation: Notation, kind: Kind) -> frozenset[str]:
    """What `missing=` names, also spelt plainly wherever reading it takes the column's notation."""
    plain = missing_codes(Notation(notation.missing), kind)
    more = [code for code in missing_codes(notation, kind) if code not in plain]
    return _in_plain_notation(more, kind) | (notation.missing or frozenset())


def _in_plain_notation(codes: Iterable[float], kind: Kind) -> frozenset[str]:
    """`missing_codes` as text that every notation reads alike."""
    return frozenset(
        date_label(x / SECONDS_PER_DAY) if kind is Kind.DATE else number_label(x) for x in codes
    )


def _recast(column: Column, kind: Kind) -> tuple[Column, Mask | None]:
    """A column of numbers, booleans or dates as `kind`, and a mask of the invalid values."""
    if column.kind is kind:
        return column, None
    if kind is Kind.TEXT:
        return _as_text(column), None
    if (column.kind, kind) == (Kind.BOOLEAN, Kind.NUMBER):
        return Column(kind, column.values.astype(np.int8), column.missing_mask), None
    mask, rows = column.missing(), len(column.values)
    present = np.ones(rows, bool) if mask is None else ~mask
    if (column.kind, kind) == (Kind.NUMBER, Kind.BOOLEAN):
        ones = column.values == 1
        invalid = present & ~ones & (column.values != 0)
        return Column(kind, ones, mask), invalid
    if kind is Kind.BOOLEAN:
        return Column(kind, np.zeros(rows, bool), np.ones(rows, bool)), present
    return Column(kind, np.full(rows, np.nan)), present


def _as_text(column: Column) -> Column:
    levels = as_levels(replace(column, missing_mask=column.missing()))
    # Times within one second share a label, so equal labels are merged.
    return value_parsing.text_column(levels.values, levels.labels)
