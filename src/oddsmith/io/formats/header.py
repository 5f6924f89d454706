"""Where a table begins: its title, its rows of names, and their labels or units."""

import re
from dataclasses import dataclass
from itertools import pairwise

from oddsmith.core.errors import OddsmithError
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.formats.table_layout import (
    ROWS_OPTION,
    SAMPLE_ROWS,
    Row,
    RowSample,
    ambiguous_row_error,
    is_value,
    quote_row,
    skipped_row_notes,
)

_QUESTION = re.compile(r"(?s).* .*\?|.+？|(Open-Ended )?Response")  # The last is SurveyMonkey's.


@dataclass(frozen=True)
class HeaderLayout:
    header: tuple[str, ...]
    rows: int  # How many come before the data, the header included.
    notes: dict[str, str]


def find_header(rows: list[Row], name: str, options: ReadOptions) -> HeaderLayout:
    """The header among the first rows of the file called `name`."""
    used = [at for at, row in enumerate(rows) if any(row)]
    if not used:
        where = " in the lines that rows= (--rows) gives" * bool(options.rows)
        raise OddsmithError(f"{name!r} is empty{where}. It needs column names, then the data.")
    several = [at for at in used if sum(map(bool, rows[at])) > 1]
    # The later half of the rows is taken to be data, and the earlier rows are compared with it.
    body = several if len(several) > 1 else used
    body = body[min(max(len(body) // 2, 3), len(body) - 1) :][-2 * SAMPLE_ROWS :]
    data = RowSample([rows[at] for at in body], options.notation)
    if not options.header:
        if options.units:
            raise OddsmithError("units= (--units) needs a header. Leave out one of the two.")
        starts = (at for at in used if options.rows or at in several or data.resembles(rows[at]))
        start = next(starts, used[0]) if several else used[0]
        names = tuple(f"x{at}" for at in range(max(len(rows[at]) for at in (start, *body))))
        title = [*filter(any, rows[:start])]
        return HeaderLayout(names, start, skipped_row_notes(title, "above the data"))
    first = last = used[0] if options.rows else _below_title(rows, used, data, name)
    header = list(rows[first])
    if first and sum(map(bool, rows[first - 1])) > 1 and _is_incomplete(header, data):
        first, header = first - 1, _combined(rows[first - 1], header)
    while _completes(header, rows[last + 1 : last + 3], data, options.units):
        last, header = last + 1, _combined(header, rows[last + 1])
    if not options.rows and _is_data(header, data):
        raise OddsmithError(
            f"{name!r} seems to have no header: its first row is {quote_row(header)}. If that is "
            "data, use om.source(..., header=False) or --no-header. If it names the columns, "
            f"give the lines that hold the table with {ROWS_OPTION}."
        )
    below = [at for at in used if at > last]
    # In a sorted table, the first rows' levels may be none of the last rows'.
    rest = RowSample([rows[at] for at in below[2:] or below[1:]], options.notation)
    labels = below[: _label_rows([rows[at] for at in below[:3]], rest, name, options)]
    notes = skipped_row_notes([*filter(any, rows[:first])], "above the header")
    notes |= skipped_row_notes([rows[at] for at in labels], "of labels or units")
    if last > first:
        notes["names"] = f"The column names come from {last - first + 1} rows: {quote_row(header)}."
    if unnamed := [
        str(at + 1) for at in data.filled_columns if at < len(header) and not header[at]
    ]:
        notes["unnamed"] = f"Left out column {', '.join(unnamed)}, which the header does not name."
    return HeaderLayout(tuple(header), max([last, *labels]) + 1, notes)


def _below_title(rows: list[Row], used: list[int], data: RowSample, name: str) -> int:
    """The first row that spans the table, unless it begins a title or a list of details."""

    def span(at: int) -> int:
        return sum(
            bool(rows[at][column]) for column in data.filled_columns if column < len(rows[at])
        )

    # pandas and R leave the first column, of row names, without a name.
    has_row_names = data.filled_columns == [0, 1]
    wide = [
        at
        for at in used
        if 2 * (span(at) + (has_row_names and not rows[at][0])) > len(data.filled_columns)
    ]
    first, has_data = (wide or used)[0], False
    for at, after in pairwise(wide[1:]):
        row, apart = rows[at], not any(rows[at - 1])
        if has_data and not apart:
            continue
        below_details = span(first) < 3 <= span(at) and rows[first][0]
        is_names = data.words(row) and not data.resembles(row) and row != rows[first]
        if is_names and has_data and apart and not data.words(rows[after]):
            raise ambiguous_row_error(name, row, "the header of another table")
        if not is_names and not (apart and below_details and not data.value_columns):
            # Above a header, only a detail such as "Exported, 2024-03-01" may hold a value.
            is_whole = span(at) == len(data.filled_columns) and not data.words(row)
            has_data |= is_whole or max(span(first), span(at)) > 2
        elif not has_data and (apart or below_details):
            first = at
    return first


def _is_incomplete(names: Row, data: RowSample) -> bool:
    """Whether a column of data lacks a name of its own, or a name lacks a column."""
    named = {at for at, name in enumerate(names) if name}
    recur = len(set(filter(None, names))) < len(named)
    return recur or not {*data.filled_columns} - {0} <= named <= {*data.value_columns, *data.levels}


def _completes(header: Row, below: list[Row], data: RowSample, units: bool) -> bool:
    """Whether the next row holds the names of columns that `header` only groups."""
    if len(below) < 2 or data.resembles(below[0]) or (units and data.resembles(below[1])):
        return False
    unusual = len(data.words(below[0])) + len(_new_levels(below[0], data))
    return unusual > 0 if _is_incomplete(header, data) else unusual > 1 and not header[0]


def _new_levels(row: Row, data: RowSample) -> list[str]:
    """The row's cells in columns of levels that occur three times or more on average."""
    few = (at for at, levels in data.levels.items() if 0 < 3 * len(levels) <= levels.total())
    return [row[at] for at in few if at < len(row) and row[at].lower() not in data.markers]


def _combined(upper: Row, lower: Row) -> list[str]:
    """Each column's lower name, led by the heading above it where that name is not unique."""
    upper = [*upper, *[""] * len(lower)][: len(lower)]
    headings = [next(filter(None, upper[at::-1]), "") for at in range(len(upper))]
    names = []
    for own, heading, name in zip(upper, headings, lower, strict=True):
        if name and lower.count(name) > 1:
            name = heading if headings.count(heading) == 1 else f"{heading} {name}".strip()
        names.append(name or own)
    return names


def _is_data(header: Row, data: RowSample) -> bool:
    """Whether the supposed header is itself a row of data."""
    cells = [header[at] for at in data.value_columns if at < len(header) and header[at]]
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells) and cells == sorted({*cells})
    if data.words(header) or (cells[1:] and (years or cells == [*map(str, range(len(cells)))])):
        return False  # Words, years, or the 0, 1, 2 of pandas.
    recurs = any(cell in data.levels.get(at, ()) for at, cell in enumerate(header))
    decimals = any(re.fullmatch(r"[-+]?\d*[.,]\d+", cell) for cell in cells)
    return any(map(is_value, cells)) and (
        recurs or decimals or len(cells) == len(data.filled_columns)
    )


def _label_rows(rows: list[Row], data: RowSample, name: str, options: ReadOptions) -> int:
    """How many of the rows below the names hold questions, units or a survey tool's own keys."""
    keys = (at for at, row in enumerate(rows, 1) if any('{"ImportId"' in cell for cell in row))
    if count := next(keys, 0):
        return count
    for at, row in enumerate(rows):
        words, new = data.words(row), _new_levels(row, data)
        is_units = len(words) == 1 and (words[0][0] in "([" or not all(row))
        is_unusual = is_units or len(words + new) > 1
        is_question = any(map(_QUESTION.fullmatch, words + new))
        if (data.resembles(row) or not (is_unusual or is_question)) and (at or not options.units):
            return at
        if not (is_question or options.units):
            if options.rows:
                return at
            raise OddsmithError(
                f"In {name!r}, the row {quote_row(row)} below the header could be units or labels, "
                "or data. Pass over it with om.source(..., units=True) or --units. If it is "
                f"data, give the lines that hold the table with {ROWS_OPTION}."
            )
    return len(rows)
