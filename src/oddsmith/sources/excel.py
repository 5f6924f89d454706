"""A sheet of a workbook, as the text of its cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa

from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.sources import kernels, layout
from oddsmith.sources.buffers import Arrow, from_numpy
from oddsmith.sources.files import DataFile
from oddsmith.sources.foot import find_foot
from oddsmith.sources.notation import Notation, decimal_shown
from oddsmith.sources.options import Options
from oddsmith.sources.streamed import Reader
from oddsmith.sources.text import floats_of, read_numbers


class Excel(Reader):
    def __init__(self, file: DataFile, options: Options) -> None:
        super().__init__([file], options.notation)
        with file.opened() as stream:
            content = stream.read()
        try:
            book = fastexcel.read_excel(content)
            name, text = self._sheet(book, options.sheet)
            table = self._exact(book, name, text)
        except fastexcel.FastExcelError as error:
            raise file.unreadable("it is damaged, locked by a password, or no workbook") from error
        rows = layout.rows_of(table.slice(0, layout.TOP_ROWS))
        top = layout.find_top(rows, file.name, self.notation, options.units)
        table = table.slice(top.rows)
        blank = layout.blank_rows(table)
        end, foot = find_foot(table, blank, self.notation)
        empty = blank[:end] & (table.num_columns > 1)
        self.header, self.complete = top.header, True
        self.head = layout.without(table.slice(0, end), empty)
        self.notes |= top.notes | foot | layout.empty_note(int(empty.sum()))

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        yield self.head.select(list(positions))

    def _sheet(self, book: Any, asked: str | int | None) -> tuple[str, Any]:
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
                    f"{suggestion(str(asked), names, 'sheet')} Numbers count from 1."
                )
            return name, _load(book, name, "string")
        narrow = []
        for name in names:
            sheet = _load(book, name, "string")
            if sheet.visible == "visible" and sheet.height > 1:
                if sheet.width > 1:
                    break
                narrow.append((name, sheet))
        else:
            name, sheet = narrow[0] if narrow else (names[0], _load(book, names[0], "string"))
        if others := [repr(each) for each in names if each != name]:
            self.notes["sheet"] = (
                f"Read the sheet {name!r}, not {listing(others, last='or')}. "
                "Choose another with sheet= or --sheet."
            )
        return name, sheet

    def _exact(self, book: Any, name: str, sheet: Any) -> Arrow:
        text = sheet.to_arrow()
        numbers = _load(book, name, "float").to_arrow()
        columns = list(map(_unrounded, text.columns, numbers.columns))
        cells = (cell for row in layout.rows_of(text.slice(0, layout.TOP_ROWS)) for cell in row)
        if "," in (self.notation.decimal, decimal_shown(cell for cell in cells if "," in cell)):
            # Text has decimal commas, so a stored 1.234 must not look like a typed thousand.
            self.notation = replace(self.notation, usual_decimal=",")
            change = (r"\.", ",") if self.notation.decimal == "," else (r"(\.\d{3})$", r"\10")
            stored = _load(book, name, "boolean").to_arrow().columns  # Null where text was typed.
            columns = [
                kernels.if_else(
                    each.is_valid(), kernels.replace_substring_regex(shown, *change), shown
                )
                for each, shown in zip(stored, columns, strict=True)
            ]
        return pa.Table.from_arrays(columns, text.schema.names)


def _load(book: Any, name: str, dtype: str) -> Any:
    return book.load_sheet(name, header_row=None, dtypes=dtype)


def _unrounded(text: Arrow, numbers: Arrow) -> Arrow:
    """Cells as text, with the digits that fastexcel drops past the ninth decimal put back."""
    text = text.cast(pa.string())
    shown = read_numbers(text, Notation())[0].floats()
    exact = floats_of(numbers.cast(pa.float64()))
    rounded = (shown != exact) & ~np.isnan(shown) & ~np.isnan(exact)
    if rounded.any():
        text = kernels.if_else(from_numpy(rounded), numbers.cast(pa.string()), text)
    return kernels.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
