"""A report as a Word document, with real headings, tables and captions."""

from io import BytesIO
from pathlib import Path

from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Inches, Pt

from oddsmith.present.formatting import safe_text
from oddsmith.present.report.calculator import Calculator
from oddsmith.present.report.document import (
    Bullets,
    Caution,
    Code,
    Picture,
    References,
    Report,
    ReportPart,
)
from oddsmith.present.tables.word import add_table, new_document, save

_WIDTH, _HEIGHT = 6.5, 8.0  # The most inches that a picture may take.


def write(report: Report, path: Path) -> None:
    title = safe_text(report.title)
    document = new_document(title)
    if title:
        document.add_heading(title, 0)
    for name, parts in report.sections.items():
        if not any(isinstance(part, Calculator) for part in parts):
            if name:
                document.add_heading(name, 1)
            for part in parts:
                _add(document, part)
    save(document, path)


def _add(document: Document, part: ReportPart) -> None:
    match part:
        case str():
            document.add_paragraph(safe_text(part)).paragraph_format.keep_with_next = (
                part.endswith(":") or None
            )
        case Caution(text):
            _add_with_bold_lead(document, "Note.", f" {text}")
        case Bullets(items):
            for lead, rest in items:
                _add_with_bold_lead(document, lead, f": {rest}", "List Bullet")
        case References(lines):
            for line in lines:
                paragraph = document.add_paragraph()
                paragraph.add_run(line.replace(" ", "\t", 1)).font.size = Pt(9)
                layout = paragraph.paragraph_format
                layout.left_indent, layout.first_line_indent = Pt(18), Pt(-18)
                layout.space_after, layout.line_spacing = Pt(2), 1
        case Code(text):
            paragraph = document.add_paragraph()
            paragraph.paragraph_format.keep_together = True
            font = paragraph.add_run("\n".join(map(safe_text, text.split("\n")))).font
            font.name, font.size = "Courier New", Pt(9)
        case Picture():
            _add_picture(document, part)
        case _:
            assert not isinstance(part, Calculator)
            add_table(document, part)


def _add_with_bold_lead(document: Document, lead: str, rest: str, style: str | None = None) -> None:
    paragraph = document.add_paragraph(style=style)
    paragraph.add_run(safe_text(lead)).bold = True
    paragraph.add_run(safe_text(rest))


def _add_picture(document: Document, picture: Picture) -> None:
    (content, width, height), caption = picture.image("png"), safe_text(picture.caption)
    paragraph = document.add_paragraph()
    layout = paragraph.paragraph_format
    layout.keep_with_next, layout.space_before, layout.space_after = True, Pt(18), Pt(2)
    layout.alignment = WD_ALIGN_PARAGRAPH.CENTER
    width *= min(1, _WIDTH / width, _HEIGHT / height)
    shape = paragraph.add_run().add_picture(BytesIO(content), Inches(width))
    shape._inline.docPr.set("descr", caption)  # What a screen reader says.
    below = document.add_paragraph(caption, style="Caption")
    below.runs[0].bold, below.paragraph_format.keep_together = False, True
