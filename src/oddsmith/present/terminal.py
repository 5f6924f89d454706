"""Tables and labelled lines as plain text that fits a terminal.

Rich's tables are not used: they break numbers across lines, and have no headings over groups.
"""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from oddsmith.core.table import TableData
from oddsmith.present.formatting import FormattedTable, format_for_screen, group_spans, safe_text
from oddsmith.present.wrapping import LETTERS, PIECES, WORDS, pad, padded, text_width, widest, wrap

_GAP = 2
_PAGE = 80
_INDENT = "  "
_MAX_HEADING_WORD, _WRAP_TEXT_AT, _BREAK_NAMES_AT, _MIN_NAME_PIECE = 20, 24, 16, 8

# A table is squeezed in steps until it fits. Each step adds to the ones before:
# 1 headings wrap; 2 long text wraps and "probability" is shortened; 3 names break at underscores;
# 4 an interval goes beneath its estimate; 5 names break anywhere. Past that come panels, which
# go back to the last step that reads comfortably.
_STEPS, _COMFORTABLE = 6, 3


@dataclass(frozen=True)
class _Column:
    group: str
    heading: str
    numeric: bool
    cells: list[str]
    widths: list[int]  # At each step.


def table_text(table: TableData, width: int | None = None) -> str:
    """A table with its title and notes, in 80 columns or the width of a wider terminal."""
    return cells_text(format_for_screen(table), width)


def cells_text(cells: FormattedTable, width: int | None = None) -> str:
    """The same, for rows that are already chosen and formatted."""
    width = width or _terminal_width()
    lines = wrap(cells.title, width) if cells.title else []
    for number, panel in enumerate(_panels(_columns(cells, width), width)):
        if number:
            lines += ["", "(continued)"]
        lines += _panel_lines(panel, _widths(panel, width))
    prose = min(width, max(_PAGE, widest(lines)))
    lines += [line for note in cells.notes for line in wrap(note, prose)]
    return "\n".join(line.rstrip(" ") for line in lines)


def labelled_text(lines: Sequence[tuple[str, str]], width: int | None = None) -> str:
    """Each text beside its label, wrapped with a hanging indent.

    >>> print(labelled_text([("Outcome", "low = 1"), ("Note", "No rows were dropped.")], 24))
    Outcome  low = 1
    Note     No rows were
             dropped.
    """
    labels = [safe_text(label) for label, _ in lines]
    indent = widest(labels) + _GAP
    room = max((width or _terminal_width()) - indent, 10)
    return "\n".join(
        (pad("" if number else label, indent) + line).rstrip(" ")
        for label, (_, text) in zip(labels, lines, strict=True)
        for number, line in enumerate(wrap(safe_text(text), room))
    )


def _terminal_width() -> int:
    return max(_PAGE, shutil.get_terminal_size().columns)


def _columns(cells: FormattedTable, page: int) -> list[_Column]:
    columns, rows = [], cells.indented_rows(_INDENT)
    for group, start, stop in group_spans(cells.groups):
        share = -(-min(widest([group], WORDS), _MAX_HEADING_WORD) // (stop - start))
        for index in range(start, stop):
            heading, numeric = cells.headings[index], cells.numeric[index]
            texts = [row[index] for row in rows]
            steps = _number_steps(heading, texts) if numeric else _text_steps(heading, texts, page)
            widths = [max(each, share, 1) for each in accumulate(steps, min)]
            columns.append(_Column(group, heading, numeric, texts, widths))
    return columns


def _number_steps(heading: str, cells: list[str]) -> list[int]:
    aligned, whole = widest(_aligned(cells)), widest(cells)
    stacked = (
        widest([x for cell in cells for x in _stacked(cell)]) if _has_intervals(cells) else whole
    )
    short = [_shortened(heading)]
    piece = max(min(widest(short, PIECES), _MAX_HEADING_WORD), widest(short, LETTERS))
    return [
        max(aligned, text_width(heading)),
        max(aligned, widest([heading], WORDS)),
        max(aligned, widest(short, WORDS)),
        max(whole, piece),
        max(stacked, piece),
        max(stacked, piece),
    ]


def _text_steps(heading: str, cells: list[str], page: int) -> list[int]:
    texts, whole = [heading, *cells], widest(cells)
    indent = len(_INDENT) * any(cell.startswith(_INDENT) for cell in cells)
    word, piece, letter = (widest(texts, unit) + indent for unit in (WORDS, PIECES, LETTERS))
    broken = max(min(whole, _BREAK_NAMES_AT), min(piece, page // 3), letter)
    return [
        widest(texts),
        max(whole, widest([heading], WORDS)),
        max(min(whole, _WRAP_TEXT_AT), word),
        broken,
        broken,
        max(min(whole, _BREAK_NAMES_AT), min(piece, _MIN_NAME_PIECE), letter),
    ]


def _shortened(heading: str) -> str:
    return re.sub(r"(?i)(?<!\S)(prob)ability(?!\S)", r"\1.", heading)


def _has_intervals(cells: list[str]) -> bool:
    return "(" in "".join(cells)


def _stacked(cell: str) -> list[str]:
    estimate, _, interval = cell.partition(" (")
    return [estimate, f"({interval}"] if interval else [cell]


def _aligned(cells: list[str]) -> list[str]:
    """Cells padded so that, set to the right, the estimates line up and so do their intervals."""
    parts = [_stacked(cell) for cell in cells] if _has_intervals(cells) else []
    interval = widest([part[1] for part in parts if part[1:]])
    if not interval:
        return cells
    return [
        part[0] if _is_word(part) else f"{part[0]} {pad(''.join(part[1:]), interval)}"
        for part in parts
    ]


def _is_word(part: list[str]) -> bool:
    return len(part) == 1 and part[0][:1].isalpha() and part[0] != "inf"


def _total_width(columns: Sequence[_Column], step: int) -> int:
    return sum(column.widths[step] + _GAP for column in columns) - _GAP


def _panels(columns: list[_Column], page: int) -> list[list[_Column]]:
    """The columns in as few panels as fit, each led by the columns that name the rows."""
    if _total_width(columns, _STEPS - 1) <= page:
        return [columns] if columns else []
    count = next((index for index, column in enumerate(columns) if column.numeric), 1)
    lead, rest = columns[:count], columns[count:]
    if not lead or not rest or _total_width(lead, _COMFORTABLE) > page * 2 // 3:
        # The names would leave no room to repeat beside, so the lines are numbered.
        numbers = [str(line + 1) for line in range(len(columns[0].cells))]
        lead, rest = [_Column("", "#", True, numbers, [widest(["#", *numbers])] * _STEPS)], columns
    panels = [list(lead)]
    for group, start, stop in group_spans([column.group for column in rest]):
        members = rest[start:stop]
        together = group and _total_width(lead + members, _COMFORTABLE) <= page
        for block in [members] if together else [[member] for member in members]:
            if (
                len(panels[-1]) > len(lead)
                and _total_width(panels[-1] + block, _COMFORTABLE) > page
            ):
                panels.append(list(lead))
            panels[-1] += block
    return panels


def _widths(columns: list[_Column], page: int) -> list[int]:
    """Squeeze all the columns until they fit, then hand back whatever room is left."""
    step = next((step for step in range(_STEPS) if _total_width(columns, step) <= page), _STEPS - 1)
    widths = [column.widths[step] for column in columns]
    spare = max(0, page - _total_width(columns, step))
    for looser in reversed(range(step)):
        # Columns with one heading change together, so that they go on reading alike.
        for heading in dict.fromkeys(column.heading for column in columns):
            alike = [index for index, column in enumerate(columns) if column.heading == heading]
            cost = sum(columns[index].widths[looser] - widths[index] for index in alike)
            if cost <= spare:
                spare -= cost
                for index in alike:
                    widths[index] = columns[index].widths[looser]
        for index, column in enumerate(columns):
            if not column.numeric:
                wanted = min(widest(column.cells), column.widths[looser]) - widths[index]
                extra = max(0, min(spare, wanted))
                widths[index] += extra
                spare -= extra
    return widths


def _panel_lines(columns: list[_Column], widths: list[int]) -> list[str]:
    right = [column.numeric for column in columns]
    rule = "-" * (sum(widths) + _GAP * (len(widths) - 1))
    sized = list(zip(columns, widths, strict=True))
    lines = [rule]
    if any(column.group for column in columns):
        lines += _group_lines([column.group for column in columns], widths)
    headings = [_heading_lines(column, width) for column, width in sized]
    lines += [*_side_by_side(_bottom_aligned(headings), widths, right), rule]
    body = _split_into_lines([_wrapped_cells(column, width) for column, width in sized])
    lines += _side_by_side(body, widths, right)
    return [*lines, rule if columns[0].cells else "(no rows)"]


def _group_lines(groups: list[str], widths: list[int]) -> list[str]:
    blocks, rooms = [], []
    for name, start, stop in group_spans(groups):
        room = sum(widths[start:stop]) + _GAP * (stop - start - 1)
        centred = [" " * ((room - text_width(line)) // 2) + line for line in wrap(name, room)]
        blocks.append([*centred, "-" * room] if name else [])
        rooms.append(room)
    return _side_by_side(_bottom_aligned(blocks), rooms, [False] * len(rooms))


def _heading_lines(column: _Column, width: int) -> list[str]:
    tight = column.numeric and widest([column.heading], WORDS) > width
    return wrap(_shortened(column.heading) if tight else column.heading, width)


def _wrapped_cells(column: _Column, width: int) -> list[str]:
    """The cells, with line breaks in those that are too wide."""
    cells = _aligned(column.cells) if column.numeric else column.cells
    if widest(cells) <= width:
        return cells
    if not column.numeric:
        return [_wrapped_text(cell, width) for cell in cells]
    return [x if text_width(x) <= width else "\n".join(_stacked(x)) for x in column.cells]


def _wrapped_text(cell: str, width: int) -> str:
    indent = _INDENT if cell.startswith(_INDENT) else ""
    lines = wrap(cell.removeprefix(indent), max(width - len(indent), 1))
    return "\n".join(indent + line for line in lines)


def _split_into_lines(columns: list[list[str]]) -> list[list[str]]:
    """Each column's lines, with a row as high as its highest cell."""
    if not any("\n" in "".join(cells) for cells in columns):
        return columns
    breaks = [max(cell.count("\n") for cell in row) for row in zip(*columns, strict=True)]

    def filled(cell: str, wanted: int) -> str:
        return cell + "\n" * (wanted - cell.count("\n"))

    return ["\n".join(map(filled, cells, breaks)).split("\n") for cells in columns]


def _bottom_aligned(blocks: list[list[str]]) -> list[list[str]]:
    height = max(map(len, blocks))
    return [[""] * (height - len(block)) + block for block in blocks]


def _side_by_side(blocks: Sequence[list[str]], widths: list[int], right: list[bool]) -> list[str]:
    """The blocks are equally high."""
    return list(map((" " * _GAP).join, zip(*map(padded, blocks, widths, right), strict=True)))
