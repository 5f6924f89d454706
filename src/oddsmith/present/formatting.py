"""Values as people read them: the one formatting path behind every way of showing a table."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.table import DisplayColumn, Format, TableData

# Controls, line separators, marks that reorder the text around them, and what XML cannot hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

# Outside this range a number is written with an exponent.
_SMALL, _LARGE = 0.0001, 999_999.5

# A tie rounds away from zero, as by hand and in spreadsheets: 1/16 is 6.3%.
_ROUND_HALF_UP = 1 + 2**-51

# By significant digits, the sizes that round up to one decimal fewer: ... 0.9995, 9.995, 99.95.
_CARRIES = {
    digits: [float(f"{'9' * digits}.5e{power}") for power in range(-12, 0)] for digits in (2, 3, 4)
}

# Past e to this power a float soon overflows; past this logit a probability soon rounds to 1.
_LARGEST_LOG, _LARGEST_LOGIT = 700, 30

# Only a value this near to a boundary such as 1, 0.05 or 100% can round to it.
_NEAR_BOUNDARY = 0.06

# A screen shows up to 60 rows whole; of more, the first 20 and the last 20.
_SCREEN_ROWS, _END_ROWS = 60, 20


@dataclass(frozen=True)
class FormattedTable:
    """A table as text, with every control character made visible."""

    title: str
    groups: list[str]
    headings: list[str]
    numeric: list[bool]
    rows: list[Sequence[str]]
    notes: list[str]
    indented: list[bool]  # Whether each row stands under a heading row.

    def indented_rows(self, indent: str) -> list[Sequence[str]]:
        """The rows, for a format in which an indent is part of the text."""
        pairs = zip(self.rows, self.indented, strict=True)
        return [(indent + row[0], *row[1:]) if under else row for row, under in pairs]


def safe_text(text: str) -> str:
    r"""Text on one line, with its control characters written out.

    >>> print(safe_text("[red]a\x1b[2J\n"))
    [red]a\x1b[2J\n
    """
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def format_value(value: Any, format: Format, undefined: str = "-") -> str:
    """One value, rounded as journals do.

    >>> format_value(0.009472, Format.RATIO), format_value(0.0496, Format.P)
    ('0.00947', '0.0496')
    """
    if isinstance(value, str):
        return safe_text(value)
    if value is None:
        return "" if format is Format.TEXT else undefined
    if value != value:
        return undefined
    if format is Format.TEXT:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if isinstance(value, float | np.floating):
            return str(value).removesuffix(".0")
        return safe_text(str(value))
    if format is Format.COUNT and isinstance(value, int | np.integer):
        return f"{value:,}"
    return _FORMATTERS[format](float(value))


def format_decimals(value: float, decimals: int) -> str:
    """A number with a fixed count of decimals, for figures that are read side by side."""
    return (
        "-" if math.isnan(value) else _fixed(value, decimals, "," if abs(value) >= 9999.5 else "")
    )


def format_log(log: float, format: Format = Format.RATIO, undefined: str = "-") -> str:
    """A ratio from its logarithm, or a percentage from its logit, without overflow.

    >>> format_log(1000), format_log(-1000), format_log(-1000, Format.PERCENT)
    ('1.97e+434', '5.08e-435', '<0.001%')
    """
    if format is Format.PERCENT:
        logit = min(max(log, -_LARGEST_LOGIT), _LARGEST_LOGIT) if math.isfinite(log) else log
        return format_value(1 / (1 + math.exp(-logit)), format, undefined)
    if not _LARGEST_LOG < abs(log) < math.inf:
        return format_value(math.exp(log), format, undefined)
    power, fraction = divmod(log / math.log(10), 1)
    digits, _, carry = f"{10**fraction:.2e}".partition("e")
    return f"{digits}e{int(power) + int(carry):+d}"


def format_values(values: list[Any], format: Format, undefined: str = "-") -> list[str]:
    """`format_value` of a whole column, which is faster for long tables."""
    formatter, kind = _FORMATTERS[format], None if format is Format.TEXT else float
    return [
        formatter(x) if type(x) is kind and x == x else format_value(x, format, undefined)
        for x in values
    ]


def p_phrase(p: float) -> str:
    """A p-value in a sentence.

    >>> p_phrase(0.32), p_phrase(0.999)
    ('p = 0.32', 'p >0.99')
    """
    text = format_value(p, Format.P)
    return f"p {text}" if text[0] in "<>" else f"p = {text}"


def format_bounds(
    estimate: Any, lower: Any, upper: Any, format: Format, undefined: str = "-"
) -> list[str]:
    """An estimate and its confidence limits, with enough decimals to tell the limits apart.

    >>> format_bounds(1.00041, 1.00012, 1.00070, Format.RATIO)
    ['1.0004', '1.0001', '1.0007']
    """
    values = [math.nan if each is None else float(each) for each in (estimate, lower, upper)]
    width = (values[2] - values[1]) * (100 if format is Format.PERCENT else 1)
    decimals = 0
    if math.isfinite(width) and width > 1e-13 * max(abs(values[2]), 1e-3):
        decimals = max(0, math.ceil(math.log10(3 / width)))  # The width spans 3 in the last place.
    texts = [undefined if each != each else _FORMATTERS[format](each, decimals) for each in values]
    if format is Format.RATIO and width > 0.03 and abs(values[0] - 1) < 0.005:
        texts[0] = "1.00"  # Beside a wide interval, the distance from 1 is noise.
    size = abs(values[0]) or width / 2
    rounded = values[0] not in values[1:] and any(map(_is_rounded, values[1:]))
    if format is Format.NUMBER and _SMALL <= size < 999.95 and rounded:
        # Beside rounded limits, an estimate that happens to be exact keeps its zeros.
        texts[0] = _fixed(values[0] + 0.0, max(decimals, _usual_decimals(size)))
    return texts


def format_interval(
    estimate: Any, lower: Any, upper: Any, format: Format, undefined: str = "-"
) -> str:
    """An estimate with its interval, or alone if the limits are undefined.

    >>> format_interval(2.2381, 1.0114, 4.9526, Format.RATIO)
    '2.24 (1.01-4.95)'
    >>> format_interval(0.021, -0.013, 0.055, Format.PERCENT)
    '2.1% (-1.3% to 5.5%)'
    """
    return _interval(format_bounds(estimate, lower, upper, format, undefined), undefined)


def cell_limits(
    table: TableData, names: Sequence[str], row: int, format: Format, undefined: str = "-"
) -> list[str]:
    """`format_bounds` of three columns in one row, with any that overflowed taken from its log."""
    estimate, lower, upper = (plain_values(table.columns[x][row : row + 1])[0] for x in names)
    texts = format_bounds(estimate, lower, upper, format, undefined)
    return [
        overflowed_text(table, name, row, format) or text
        for name, text in zip(names, texts, strict=True)
    ]


def overflowed_text(table: TableData, name: str, row: int, format: Format) -> str | None:
    """A cell's text from its logarithm, if its float overflowed or underflowed; else None."""
    if name not in table.logs or np.isnan(table.columns[name][row]):
        return None
    log = float(table.logs[name][row])
    largest = _LARGEST_LOGIT if format is Format.PERCENT else _LARGEST_LOG
    return format_log(log, format) if abs(log) > largest else None


def _interval(texts: Sequence[str], undefined: str) -> str:
    middle, low, high = texts
    if low == high == undefined:
        return middle
    dash_is_clear = low[:1].isdigit() and "-" not in low + high and high != undefined
    return f"{middle} ({low}{'-' if dash_is_clear else ' to '}{high})"


def format_table(table: TableData, rows: Sequence[int] | None = None) -> FormattedTable:
    """The headings and rows of a table as text; only the rows numbered in `rows`, if given."""
    table, indented = with_heading_rows(table, rows)
    rows = None if indented else rows
    chosen = np.arange(len(table)) if rows is None else np.asarray(rows, dtype=np.intp)
    return FormattedTable(
        title=safe_text(table.title),
        groups=[safe_text(shown.group) for shown in table.display],
        headings=[safe_text(shown.heading) for shown in table.display],
        numeric=[shown.format is not Format.TEXT for shown in table.display],
        rows=list(zip(*(_column(table, shown, chosen) for shown in table.display), strict=True)),
        notes=[safe_text(note) for note in table.notes],
        indented=indented or [False] * len(chosen),
    )


def outline(
    table: TableData, rows: Sequence[int] | Array | None = None
) -> list[tuple[int, bool, str | None]]:
    """For each line shown: its data row, whether it is indented, and any heading inserted there."""
    chosen = np.arange(len(table)) if rows is None else np.asarray(rows, dtype=np.intp)
    labels, lines = _column(table, table.display[0], chosen), list[tuple[int, bool, str | None]]()
    for heading, start, stop in group_spans([table.row_groups[row] for row in chosen]):
        own = [label == safe_text(heading) for label in labels[start:stop]]
        if heading and not own[0]:
            lines.append((chosen[start], False, heading))
        lines += (
            (row, bool(heading) and not (own[0] and is_own), None)
            for row, is_own in zip(chosen[start:stop], own, strict=True)
        )
    return lines


def with_heading_rows(
    table: TableData, rows: Sequence[int] | None = None
) -> tuple[TableData, list[bool]]:
    """The `rows` with a row inserted to head each group, and which of them are indented.

    A table with no groups comes back whole, with an empty list.
    """
    if not any(table.row_groups):
        return table, []
    lines = outline(table, rows)

    def moved(shown: DisplayColumn) -> DisplayColumn:
        texts = {}
        for at, (row, indented, heading) in enumerate(lines):
            if heading is not None and not shown.per_group:
                texts[at] = heading if shown is table.display[0] else ""
            elif indented and shown.per_group:
                texts[at] = ""
            elif row in shown.overrides:
                texts[at] = shown.overrides[row]
        return replace(shown, overrides=texts)

    source = [row for row, _, _ in lines]
    laid_out = replace(
        table,
        columns={name: column[source] for name, column in table.columns.items()},
        logs={name: column[source] for name, column in table.logs.items()},
        display=tuple(map(moved, table.display)),
        row_groups=(),
    )
    return laid_out, [indented for _, indented, _ in lines]


def texts_by_column(
    table: TableData, rows: Array | None = None
) -> list[tuple[DisplayColumn, list[str]]]:
    """Each displayed column with its cells' texts; only for `rows`, if given."""
    chosen = np.arange(len(table)) if rows is None else rows
    return [(shown, _column(table, shown, chosen)) for shown in table.display]


def format_for_screen(table: TableData) -> FormattedTable:
    """The same for a screen: a long table is cut to its head and tail, and a note says so."""
    count = len(table)
    if count <= _SCREEN_ROWS:
        return format_table(table)
    cells = format_table(table, range(_END_ROWS))
    tail = format_table(table, range(count - _END_ROWS, count))
    cells.rows.extend([["..."] * len(cells.headings), *tail.rows])
    cells.indented.extend([False, *tail.indented])
    left_out = count - 2 * _END_ROWS
    cells.notes.insert(0, f"{left_out:,} of {count:,} rows are not shown; a saved table has all.")
    return cells


def escape_cells(cells: Sequence[str], change: Callable[[str], str]) -> list[str]:
    """Escape many cells in one call. Formatted cells never contain a line break."""
    return change("\n".join(cells)).split("\n")


def group_spans(groups: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each run of neighbours in one group, as its name, its first column and the one past it.

    >>> group_spans(["", "Observed", "Observed", "Model"])
    [('', 0, 1), ('Observed', 1, 3), ('Model', 3, 4)]
    """
    runs, start = [], 0
    for name, members in groupby(groups):
        stop = start + len(list(members))
        runs.append((name, start, stop))
        start = stop
    return runs


def plain_values(column: Any) -> list[Any]:
    """An array as Python values, keeping a float32 1.7 as 1.7 and a date as a date."""
    if column.dtype == np.float32:
        column = column.astype(str).astype(np.float64)
    elif column.dtype == "datetime64[ns]":
        column = column.astype("datetime64[us]")
    values: list[Any] = column.tolist()
    if column.dtype == object:
        return [each.item() if isinstance(each, np.generic) else each for each in values]
    return values


def _column_texts(table: TableData, name: str, rows: Array, shown: DisplayColumn) -> list[str]:
    """These rows of one column of data, with any that overflowed taken from its logarithm."""
    values = plain_values(table.columns[name][rows])
    texts = format_values(values, shown.format, safe_text(shown.nan_text))
    if name not in table.logs:
        return texts
    pairs = zip(rows.tolist(), texts, strict=True)
    return [overflowed_text(table, name, row, shown.format) or text for row, text in pairs]


def _column(table: TableData, shown: DisplayColumn, rows: Array) -> list[str]:
    undefined = safe_text(shown.nan_text)
    if shown.interval:
        names = (shown.column, *shown.interval)
        texts = [
            _interval(cell_limits(table, names, row, shown.format, undefined), undefined)
            for row in rows.tolist()
        ]
    else:
        texts = _column_texts(table, shown.column, rows, shown)
    if shown.denominator:
        totals = _column_texts(table, shown.denominator, rows, shown)
        texts = [
            text if undefined in (text, total) else f"{text}/{total}"
            for text, total in zip(texts, totals, strict=True)
        ]
    if shown.overrides:
        pairs = zip(rows.tolist(), texts, strict=True)
        texts = [safe_text(shown.overrides.get(row, text)) for row, text in pairs]
    return texts


def _ratio(value: float, decimals: int = 0) -> str:
    size = abs(value)
    if not _SMALL <= size < _LARGE:
        return _scientific(value, decimals)
    usual = 2 if 0.09995 <= size < 9.99 else _decimals(size, 3)
    return _distinct_from(value, 1.0, max(decimals, usual), max(decimals + 3, 9))


def _number(value: float, decimals: int = 0) -> str:
    if _LARGE <= abs(value) < 1e8:
        return _fixed(value, decimals)  # As short as the exponent form, and exact.
    return _significant(value, decimals)


def _count(value: float, decimals: int = 0) -> str:
    if 1 <= abs(value) < 1e13:
        return _fixed(value, 1).removesuffix(".0")  # Weighted counts need not be whole.
    return _significant(value, decimals)


def _significant(value: float, decimals: int = 0) -> str:
    size = abs(value)
    if not _SMALL <= size < _LARGE:
        return _scientific(value, decimals)
    decimals = max(decimals, _usual_decimals(size))
    text = _fixed(value, decimals, "," if size >= 9999.5 else "")
    if "." in text and round(value, decimals) == value:
        return text.rstrip("0").removesuffix(".")  # Exactly 1.5 is not written 1.500.
    return text


def _usual_decimals(size: float) -> int:
    return _decimals(size, 4 if size >= 0.9995 else 3)


def _is_rounded(limit: float) -> bool:
    """Whether printing loses digits, as it does not for a quartile such as 19.25."""
    return math.isfinite(limit) and round(limit, 3) != limit


def _scientific(value: float, decimals: int) -> str:
    if value == 0 or math.isinf(value):
        return str(value or 0)
    needed = decimals + math.floor(math.log10(abs(value))) if decimals else 0
    return f"{value * _ROUND_HALF_UP:.{min(max(2, needed), 12)}e}"


def _fixed(value: float, decimals: int, separator: str = ",") -> str:
    return f"{value * _ROUND_HALF_UP:{separator}.{decimals}f}"


def _decimals(size: float, digits: int) -> int:
    """How many decimals show `digits` significant digits, once rounding has carried."""
    carries = _CARRIES[digits]
    return len(carries) - bisect_right(carries, size * _ROUND_HALF_UP)


def _distinct_from(value: float, boundary: float, decimals: int, most: int) -> str:
    """Add decimals, up to `most`, until a value near a boundary no longer rounds to it."""
    nudged = value * _ROUND_HALF_UP
    if 0 < abs(value - boundary) < _NEAR_BOUNDARY and round(nudged, decimals) == boundary:
        more = range(decimals + 1, most + 1)
        decimals = next((each for each in more if round(nudged, each) != boundary), decimals)
    return _fixed(value, decimals)


def _percent(share: float, decimals: int = 0) -> str:
    if math.isinf(share):
        return str(share)
    value = 100 * share
    size, decimals = abs(value), decimals or 1
    if size >= _LARGE:
        return f"{value:.2e}%"
    if 0 < size < 0.001:
        return "<0.001%" if value > 0 else f"{value:.1e}%"
    if 99.999 < size < 100:
        return ">99.999%" if value > 0 else "<-99.999%"
    if 0 < size < 0.0995:
        decimals = max(decimals, _decimals(size, 2))
    return _distinct_from(value + 0.0, math.copysign(100, value), decimals, most=3) + "%"


def _p_value(value: float, decimals: int = 0) -> str:
    if not -math.inf < value < 2:
        return _significant(value, decimals)
    if value < 0.001:
        return "<0.001"
    if 0.99 < value < 1:
        return ">0.99"
    if value < 0.05 and round(value * _ROUND_HALF_UP, 5) == 0.05:
        return "0.04999"  # Rounded down, to stay on its own side of 0.05.
    return _distinct_from(value, 0.05, 3 if value < 0.0995 else 2, most=5)


# Each takes a number that is not NaN, and the least number of decimals.
_FORMATTERS: dict[Format, Callable[..., str]] = {
    Format.TEXT: _significant,
    Format.COUNT: _count,
    Format.NUMBER: _number,
    Format.RATIO: _ratio,
    Format.PERCENT: _percent,
    Format.P: _p_value,
}
