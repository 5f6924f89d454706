"""A sheet of a workbook, as the text of its cells."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.io.buffers import Arrow, from_strings
from oddsmith.io.files import DataFile
from oddsmith.io.formats import table_layout
from oddsmith.io.formats.header import find_header
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_body import data_rows, filter_rows
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.text.notation import decimal_shown


class ExcelReader(Reader):
    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        super().__init__([file], options.notation)
        with file.opened() as stream:
            content = stream.read()
        is_open_document = b"opendocument" in content[:100]
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            sheet = self._sheet(book, options.sheet, merges=not is_open_document)
        except CalamineError as error:
            raise file.unreadable("it is damaged, locked by a password, or no workbook") from error
        rows = sheet.to_python(skip_empty_area=False)
        _fill_merged(rows, [] if is_open_document else sheet.merged_cell_ranges)
        first, last = options.rows or (1, None)
        table = self._as_text([row[sheet.start[1] :] for row in rows[first - 1 : last]])
        options = replace(options, notation=self.notation)
        start = int(table_layout.blank_rows(table).argmin()) if table.num_rows else 0
        top = find_header(
            table_layout.table_rows(table.slice(start, table_layout.TOP_ROWS)), file.name, options
        )
        table = table.slice(start + top.rows)
        keep, skipped = data_rows(table, top.header, file.name, options)
        self.header, self.head, self.complete = top.header, filter_rows(table, keep), True
        self.notes |= top.notes | skipped.notes()
        if is_open_document and any("" in row for row in table_layout.table_rows(self.head)):
            _refuse_merged(content, file.name)

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        yield self.head.select(list(positions))

    def _sheet(self, book: Any, asked: str | int | None, merges: bool) -> Any:
        """The sheet asked for, or else the first visible one that holds a table."""
        names = book.sheet_names
        if asked is not None:
            known = {str(number): name for number, name in enumerate(names, 1)}
            if isinstance(asked, str):
                known |= {name.casefold(): name for name in names}
            name = known.get(str(asked).casefold())
            if name is None:
                raise OddsmithError(
                    f"{self.files[0].name!r} has no sheet {asked!r}. "
                    f"{did_you_mean(str(asked), names, 'sheet')} Numbers count from 1."
                )
            return book.get_sheet_by_name(name, load_merged_cells=merges)
        chosen = None
        for each in book.sheets_metadata:
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet:
                sheet = book.get_sheet_by_name(each.name, load_merged_cells=merges)
                if sheet.height > 1 and (sheet.width > 1 or chosen is None):
                    chosen = sheet
                    if sheet.width > 1:
                        break
        chosen = chosen or book.get_sheet_by_index(0, load_merged_cells=merges)
        if others := [repr(each) for each in names if each != chosen.name]:
            self.notes["sheet"] = (
                f"Read the sheet {chosen.name!r}, not {join_words(others, last='or')}. "
                "Choose another with sheet= or --sheet."
            )
        return chosen

    def _as_text(self, rows: list[list[Any]]) -> Arrow:
        typed = (
            x for row in rows[: table_layout.TOP_ROWS] for x in row if type(x) is str and "," in x
        )
        commas = "," in (self.notation.decimal, decimal_shown(map(str.strip, typed)))
        if commas:
            self.notation = replace(self.notation, usual_decimal=",")

        def text(cell: object) -> str:
            if type(cell) is str:
                return cell
            if type(cell) is not float:
                return str(cell).lower().removesuffix(" 00:00:00")
            number = repr(cell).removesuffix(".0")
            if self.notation.decimal == ",":
                return number.replace(".", ",")
            # Beside decimal commas, a stored 1.234 must not look like a typed thousand.
            return number + "0" if commas and number[-4:-3] == "." else number

        columns = [from_strings(map(text, column)) for column in zip(*rows, strict=True)]
        return pa.Table.from_arrays(columns, [str(at) for at in range(len(columns))])


def _fill_merged(rows: list[list[Any]], ranges: Sequence[Any]) -> None:
    """Copy a cell that is merged down into each row that it spans and that is not empty."""
    has_cells = [any(cell != "" for cell in row) for row in rows] if ranges else []
    for (top, left), (bottom, _) in ranges:
        for at in range(top + 1, min(bottom + 1, len(rows))):
            if has_cells[at] and left < len(rows[at]):
                rows[at][left] = rows[top][left]


def _refuse_merged(content: bytes, name: str) -> None:
    """The library cannot say which cells of an OpenDocument sheet are merged."""
    markup = zipfile.ZipFile(io.BytesIO(content)).read("content.xml")
    if re.search(rb'number-rows-spanned="(?!1")', markup):
        raise OddsmithError(
            f"{name!r} has cells merged over rows, which would be read as missing. "
            "Save it as .xlsx, from which they are read."
        )
