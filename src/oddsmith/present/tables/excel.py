"""A table as an Excel workbook: one sheet laid out to read, and one of plain data."""

import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import xlsxwriter

from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.present.formatting import (
    format_bounds,
    format_values,
    group_spans,
    overflowed_text,
    plain_values,
    safe_text,
    with_heading_rows,
)
from oddsmith.present.tables import check_limit
from oddsmith.present.wrapping import text_width, widest, wrap

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_WIDEST = 50
_LINE_POINTS = 15

# The two halves of a heading such as "odds ratio (95% CI)".
_WITH_LEVEL = re.compile(r"(.*?) *\(([\d.]+%[^()]*)\)")

Style = Callable[..., Any]


@dataclass(frozen=True)
class _Column:
    """A sheet's column has one number in each cell, so an interval takes three."""

    group: str
    heading: str
    numeric: bool
    values: list[Any]
    texts: list[str]


def write(table: TableData, path: Path) -> None:
    laid_out, indented = with_heading_rows(table)
    check_limit(len(laid_out), _MAX_ROWS - 4 - len(table.notes), "rows", "an Excel sheet")
    columns = [column for shown in laid_out.display for column in _columns(laid_out, shown)]
    check_limit(max(len(columns), len(table.columns)), _MAX_COLUMNS, "columns", "an Excel sheet")
    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    style = cache(lambda **properties: book.add_format(properties))
    _table_sheet(book.add_worksheet("Table"), laid_out, columns, indented, style)
    _data_sheet(book.add_worksheet("Data"), table, style)
    book.close()
    path.write_bytes(content.getvalue())


def _columns(table: TableData, shown: DisplayColumn) -> Iterator[_Column]:
    names = [shown.column, *(shown.interval or ())]
    values = [plain_values(table.columns[name]) for name in names]
    format, undefined = shown.format, safe_text(shown.nan_text)
    headings = [safe_text(shown.heading)]
    if shown.interval:
        rows = [format_bounds(a, b, c, format, undefined) for a, b, c in zip(*values, strict=True)]
        texts = [[row[part] for row in rows] for part in range(3)]
        found = _WITH_LEVEL.fullmatch(headings[0])
        name, level = found.groups() if found else (headings[0], "limit")
        headings = [name, f"lower {level}", f"upper {level}"]
    else:
        texts = [format_values(values[0], format, undefined)]
    for part, name in enumerate(names):
        for row in range(len(table)) if name in table.logs else ():
            if text := overflowed_text(table, name, row, format):
                values[part][row], texts[part][row] = None, text
    if shown.denominator:
        values.append(plain_values(table.columns[shown.denominator]))
        texts.append(format_values(values[-1], format, undefined))
        count, slash, total = headings[0].rpartition("/")
        headings[0] = count.strip() if slash else total
        headings.append(total.strip() if slash else "out of")
    for part, heading in enumerate(headings):
        for row, word in shown.overrides.items():
            values[part][row], texts[part][row] = None, "" if part else safe_text(word)
        numeric = format is not Format.TEXT
        yield _Column(safe_text(shown.group), heading, numeric, values[part], texts[part])


def _table_sheet(
    sheet: Any, table: TableData, columns: list[_Column], indented: list[bool], style: Style
) -> None:
    widths = [min(widest([each.heading, *each.texts]), _WIDEST) + 3 for each in columns]
    groups = [column.group for column in columns]
    _write_text(sheet, 0, 0, safe_text(table.title), style(bold=True))
    head = 2 if any(groups) else 1
    for name, start, stop in group_spans(groups) if any(groups) else ():
        cell_format = style(bold=True, align="center", top=2, bottom=int(bool(name)))
        if stop - start > 1:
            sheet.merge_range(1, start, 1, stop - 1, "", cell_format)
        _write_text(sheet, 1, start, name, cell_format)
    last = head + len(table)

    @cache
    def number_style(side: str, rule: int, code: str) -> Any:
        return style(align=side, valign="top", bottom=rule, num_format=code)

    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        side = "right" if column.numeric else "left"
        sheet.set_column(index, index, width)
        cell_format = style(
            bold=True, align=side, top=0 if any(groups) else 2, bottom=1, text_wrap=True
        )
        _write_text(sheet, head, index, column.heading, cell_format)
        for row, (value, text) in enumerate(
            zip(column.values, column.texts, strict=True), head + 1
        ):
            rule = 2 if row == last else 0
            if _is_finite_number(value):
                code = _number_format(text) if column.numeric else "General"
                sheet.write_number(row, index, value, number_style(side, rule, code))
            else:
                wraps = text_width(text) > _WIDEST
                indent = int(bool(indented) and not index and indented[row - head - 1])
                cell_format = style(
                    align=side,
                    valign="top",
                    bottom=rule,
                    text_wrap=wraps,
                    quote_prefix=True,
                    indent=indent,
                )
                _write_text(sheet, row, index, text, cell_format)
    for row, note in enumerate(map(safe_text, table.notes), last + 1):
        cell_format = style(text_wrap=True, valign="top", font_size=9)
        if len(columns) > 1:
            sheet.merge_range(row, 0, row, len(columns) - 1, "", cell_format)
        _write_text(sheet, row, 0, note, cell_format)
        sheet.set_row(row, _LINE_POINTS * len(wrap(note, sum(widths))))  # Merged cells do not grow.
    sheet.freeze_panes(head + 1, 0)
    sheet.repeat_rows(1, head)
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)
    if sum(widths) > 100:
        sheet.set_landscape()


def _data_sheet(sheet: Any, table: TableData, style: Style) -> None:
    text = style(quote_prefix=True)  # Still text after the cell is edited.
    for index, (name, column) in enumerate(table.columns.items()):
        sheet.set_column(index, index, min(max(text_width(name) + 3, 14), _WIDEST))
        _write_text(sheet, 0, index, safe_text(name), style(bold=True, quote_prefix=True))
        for row, value in enumerate(plain_values(column), 1):
            if isinstance(value, bool):
                sheet.write_boolean(row, index, value)
            elif _is_finite_number(value):
                sheet.write_number(row, index, value)
            elif value is not None and value == value:
                _write_text(sheet, row, index, safe_text(str(value)), text)
    sheet.freeze_panes(1, 0)


def _is_finite_number(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < 10**15  # Excel would round a longer one, such as an account number.
    return type(value) is float and math.isfinite(value)


def _write_text(sheet: Any, row: int, column: int, text: str, cell_format: Any) -> None:
    """Write text as a string, which is never taken for a formula or a link."""
    check_limit(len(text), _MAX_CHARACTERS, "characters in one cell", "Excel")
    if text:
        sheet.write_string(row, column, text, cell_format)
    else:
        sheet.write_blank(row, column, None, cell_format)


@lru_cache(maxsize=4096)
def _number_format(text: str) -> str:
    """The format under which Excel shows a number as `text`.

    >>> _number_format("1,234"), _number_format("99.8%"), _number_format("<0.001")
    ('#,##0', '0.0%', '[<0.001]"<0.001";0.000')
    """
    number, percent = text.lstrip("<>").removesuffix("%"), "%" if text.endswith("%") else ""
    digits, exponent, _ = number.partition("e")
    decimals = len(digits.partition(".")[2])
    code = ("#,##0" if "," in digits else "0") + ("." + "0" * decimals if decimals else "")
    code += ("E+00" if exponent else "") + percent
    if text[0] in "<>":
        bound = f"{float(number) / 100:.{decimals + 2}f}" if percent else number
        return f'[{text[0]}{bound}]"{text}";{code}'
    return code
