"""A report as a Word document, with real headings, tables and captions."""

from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import docx
from docx.document import Document
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from oddsmith.present.formatting import safe_text
from oddsmith.present.report.calculator import Calculator
from oddsmith.present.report.document import Bullets, Caution, Code, Picture, Report, ReportPart
from oddsmith.present.tables.word import add_table, save

_WIDTH, _HEIGHT = 6.5, 8.0  # The most inches that a picture may take.
_POINTS = {"Normal": 11, "Title": 20, "Heading 1": 14, "Caption": 10}


def write(report: Report, path: Path) -> None:
    document, title = docx.Document(), safe_text(report.title)
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    for name, points in _POINTS.items():
        style = document.styles[name]
        for theme_font in style.element.findall(f".//{qn('w:rFonts')}"):
            theme_font.getparent().remove(theme_font)
        style.font.name, style.font.size = "Times New Roman", Pt(points)
        style.font.color.rgb = RGBColor(0, 0, 0)
    properties = document.core_properties
    properties.title, properties.author, properties.comments = title[:255], "", ""
    properties.created = properties.modified = datetime.now(UTC)
    document.add_heading(title, 0)
    for name, parts in report.sections.items():
        if not any(isinstance(part, Calculator) for part in parts):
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
    layout.keep_with_next, layout.space_before, layout.space_after = True, Pt(8), Pt(2)
    width *= min(1, _WIDTH / width, _HEIGHT / height)
    shape = paragraph.add_run().add_picture(BytesIO(content), Inches(width))
    shape._inline.docPr.set("descr", caption)  # What a screen reader says.
    document.add_paragraph(caption, style="Caption").runs[0].bold = False
