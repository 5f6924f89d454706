"""A table as a real Word table in journal style: three rules, and no grid."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from html import escape
from io import BytesIO
from math import ceil
from pathlib import Path

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Inches, Pt, RGBColor, Twips

from oddsmith.core.table import TableData
from oddsmith.present.formatting import FormattedTable, format_table, group_spans
from oddsmith.present.tables import check_limit
from oddsmith.present.wrapping import WORDS, text_width

_MAX_ROWS, _MAX_COLUMNS = 20_000, 63  # The second is Word's own.
_KEPT_TOGETHER = 25  # A table of up to this many rows is not split across pages.
_POINTS = (10, 9, 8, 7)
_STYLE_POINTS = {"Normal": 11, "Title": 20, "Heading 1": 14, "Caption": 10}

# Lengths are in twips, twentieths of a point.
_PADDING, _INDENT = 70, 200
_MARGIN, _WIDEST_PAGE = 1440, 31_680

# Letter widths in ems, of DejaVu Serif: the widest font that commonly stands in for Times.
_EM_WIDTHS = dict.fromkeys(" .,:;'/-ijl", 0.34) | dict.fromkeys("()[]ftrI", 0.44)
_EM_WIDTHS |= dict.fromkeys("mwMW%@&<>=+", 0.95)
_DIGIT, _CAPITAL, _BOLD, _SLACK = 0.64, 0.8, 1.12, 0.2
_WRAP_LABELS_AT, _LONGEST_WORD = 9.0, 15.0
_MAX_STRETCH = 1.5  # A narrow table is not stretched past easy reading.


def new_document(title: str) -> Document:
    """An empty document in black Times New Roman, with margins of an inch."""
    document = docx.Document()
    page = document.sections[0]
    page.left_margin = page.right_margin = Twips(_MARGIN)
    for name, points in _STYLE_POINTS.items():
        style = document.styles[name]
        for theme_font in style.element.findall(f".//{qn('w:rFonts')}"):
            theme_font.getparent().remove(theme_font)
        style.font.name, style.font.size = "Times New Roman", Pt(points)
        style.font.color.rgb = RGBColor(0, 0, 0)
    properties = document.core_properties
    properties.title, properties.author, properties.comments = title[:255], "", ""
    properties.created = properties.modified = datetime.now(UTC)
    return document


def add_table(document: Document, table: TableData) -> None:
    """Append a table, with its title above and notes beneath, fitted to the document's page."""
    _add(document, _cells(table))


def write(table: TableData, path: Path) -> None:
    cells = _cells(table)
    document = new_document(cells.title)
    page = document.sections[-1]
    tightest = _column_ems(cells)[0]
    if sum(_twips(tightest, 9)) > _text_area_width(document):
        needed = sum(_twips(tightest, _POINTS[-1])) + 2 * _MARGIN
        page.orientation, page.page_height = WD_ORIENT.LANDSCAPE, Inches(8.5)
        page.page_width = max(Inches(11), Twips(min(needed, _WIDEST_PAGE)))
    _add(document, cells)
    save(document, path)


def save(document: Document, path: Path) -> None:
    """Build the zip in memory: one that fails on a full disk raises again when it is freed."""
    document.save(content := BytesIO())
    path.write_bytes(content.getvalue())


def _cells(table: TableData) -> FormattedTable:
    check_limit(len(table), _MAX_ROWS, "rows", "a Word table")
    check_limit(len(table.display), _MAX_COLUMNS, "columns", "a Word table")
    return format_table(table)


def _add(document: Document, cells: FormattedTable) -> None:
    points, widths = _fit_to_width(cells, _text_area_width(document))
    if cells.title:
        title = document.add_paragraph(cells.title, style="Caption").paragraph_format
        title.keep_with_next, title.space_before, title.space_after = True, Pt(12), Pt(4)
    # A paragraph always follows, or Word would join this table to the next.
    notes = [document.add_paragraph() for _ in cells.notes or [""]]
    for paragraph, note in zip(notes, cells.notes, strict=False):
        paragraph.add_run(note).font.size = Pt(min(points, 9))
        layout = paragraph.paragraph_format
        layout.keep_together = True
        layout.space_before, layout.space_after, layout.line_spacing = Pt(3), Pt(0), 1
    notes[-1].paragraph_format.space_after = Pt(10)
    # python-docx has no calls for borders or repeated rows, and is slow cell by cell.
    element = parse_xml(_table_xml(cells, points, widths))
    rows = list(element)
    for row in rows:
        element.remove(row)  # Moving a whole tree between documents takes lxml quadratic time.
    notes[0]._p.addprevious(element)
    element.extend(rows)


def _text_area_width(document: Document) -> int:
    page = document.sections[-1]
    margins = (page.left_margin or 0) + (page.right_margin or 0)
    return ((page.page_width or Inches(8.5)) - margins) // Twips(1)


def _ems(text: str) -> float:
    return sum(
        _EM_WIDTHS.get(x) or (_CAPITAL if x.isupper() else _DIGIT) * text_width(x) for x in text
    )


def _longest_word(texts: Iterable[str]) -> float:
    words = {word.strip() for text in texts for word in WORDS.findall(text)}
    return min(max(map(_ems, words), default=0), _LONGEST_WORD)


def _column_ems(cells: FormattedTable) -> tuple[list[float], list[float], list[float]]:
    """Each column's width: wrapped, with only its heading wrapped, and unwrapped.

    Numbers never wrap.
    """
    tight, body, loose = [], [], []
    rows = cells.indented_rows("__")  # About as wide as the indent.
    for index, (heading, numeric) in enumerate(zip(cells.headings, cells.numeric, strict=True)):
        texts = {row[index] for row in rows}
        whole, word = max(map(_ems, texts), default=0), _BOLD * _longest_word([heading])
        least = whole if numeric else min(whole, max(_WRAP_LABELS_AT, _longest_word(texts)))
        tight.append(max(least, word, 1))
        body.append(max(tight[-1], whole))
        loose.append(max(body[-1], _BOLD * _ems(heading)))
    return tight, body, loose


def _twips(ems: list[float], points: int) -> list[int]:
    return [ceil(20 * points * (each + _SLACK)) + 2 * _PADDING for each in ems]


def _fit_to_width(cells: FormattedTable, room: int) -> tuple[int, list[int]]:
    """The largest type that fits, and column widths that fill the line."""
    tight, body, loose = _column_ems(cells)
    points = next((each for each in _POINTS if sum(_twips(tight, each)) <= room), _POINTS[-1])
    widths = _twips(tight, points)
    # Spare room goes first to labels that would wrap, and then to headings.
    for ems in (body, loose):
        wanted = [most - width for most, width in zip(_twips(ems, points), widths, strict=True)]
        share = min(1, max(0, room - sum(widths)) / (sum(wanted) or 1))
        widths = [width + int(share * more) for width, more in zip(widths, wanted, strict=True)]
    scale = min(room / sum(widths), _MAX_STRETCH)
    return points, [int(width * scale) for width in widths]


def _heading(text: str, points: int, width: int) -> str:
    """A heading that has to wrap does not do so inside `>= 5` or `(95% CI)`."""
    if _twips([_BOLD * _ems(text)], points)[0] <= width:
        return text
    return WORDS.sub(lambda word: re.sub(r"(?<=\S) ", "\N{NO-BREAK SPACE}", word[0]), text)


def _rule(side: str, eighths: int) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighths}" w:space="0" w:color="auto"/>'


def _table_xml(cells: FormattedTable, points: int, widths: list[int]) -> str:
    sides = ["right" if numeric else "left" for numeric in cells.numeric]
    size = f'<w:sz w:val="{2 * points}"/>'
    keep = "<w:keepNext/>" if len(cells.rows) <= _KEPT_TOGETHER else ""

    def cell(text: str, start: int, stop: int, side: str, kind: str = "") -> str:
        """`kind` is "group" or "heading" above the body, and "variable" or "level" within it."""
        head = kind if kind in ("group", "heading") else ""
        indent = f'<w:ind w:left="{_INDENT}"/>' if kind == "level" and not start else ""
        with_next = "<w:keepNext/>" if head or kind == "variable" else keep
        span = f'<w:gridSpan w:val="{stop - start}"/>' if stop - start > 1 else ""
        rule = f"<w:tcBorders>{_rule('bottom', 4)}</w:tcBorders>" if head == "heading" else ""
        foot = '<w:vAlign w:val="bottom"/>' if head else ""
        # A group's rule belongs to its paragraph, which leaves a gap before the next group's.
        under = f"<w:pBdr>{_rule('bottom', 4)}</w:pBdr>" if head == "group" and text else ""
        font = f"<w:rPr>{'<w:b/>' if head else ''}{size}</w:rPr>"
        return (
            f'<w:tc><w:tcPr><w:tcW w:w="{sum(widths[start:stop])}" w:type="dxa"/>'
            f"{span}{rule}{foot}</w:tcPr><w:p><w:pPr>{with_next}{under}"
            '<w:spacing w:before="40" w:after="40" w:line="240" w:lineRule="auto"/>'
            f'{indent}<w:jc w:val="{side}"/>{font}</w:pPr>'
            f'<w:r>{font}<w:t xml:space="preserve">{escape(text)}</w:t></w:r></w:p></w:tc>'
        )

    def row(parts: list[str], repeated: bool = False) -> str:
        header = "<w:tblHeader/>" if repeated else ""
        return f"<w:tr><w:trPr><w:cantSplit/>{header}</w:trPr>{''.join(parts)}</w:tr>"

    rows = []
    if any(cells.groups):
        rows.append(row([cell(*run, "center", "group") for run in group_spans(cells.groups)], True))
    headings = [
        cell(_heading(text, points, widths[i]), i, i + 1, sides[i], "heading")
        for i, text in enumerate(cells.headings)
    ]
    rows.append(row(headings, True))
    for at, texts in enumerate(cells.rows):
        kind = "level" if cells.indented[at] else "variable" * any(cells.indented[at + 1 : at + 2])
        rows.append(row([cell(text, i, i + 1, sides[i], kind) for i, text in enumerate(texts)]))
    padding = "".join(f'<w:{side} w:w="{_PADDING}" w:type="dxa"/>' for side in ("left", "right"))
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblInd w:w="{_PADDING}" w:type="dxa"/>'
        f"<w:tblBorders>{_rule('top', 10)}{_rule('bottom', 10)}</w:tblBorders>"
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{padding}</w:tblCellMar></w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )
