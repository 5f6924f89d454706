"""The parts of a report, independent of its file format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import count
from threading import Lock
from typing import TYPE_CHECKING

from oddsmith.core.table import TableData
from oddsmith.present.report.calculator import Calculator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE_LOCK = Lock()  # Matplotlib's settings are global, so threads draw one at a time.


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[tuple[str, str]]  # A name in bold, and what is said of it.


@dataclass(frozen=True)
class References:
    items: Sequence[str]  # Each begins with its number.


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Picture:
    draw: Callable[[], "Figure"]
    caption: str
    draw_narrow: Callable[[], "Figure"] | None = None  # The same, laid out for a phone.

    def image(self, format: str) -> tuple[bytes, float, float]:
        """The file's bytes, which depend on no clock or user's style, and its size in inches."""
        from matplotlib import style

        with _STYLE_LOCK, style.context(["default", {"svg.hashsalt": "oddsmith"}]):
            figure, stream = self.draw(), BytesIO()
            figure.savefig(stream, format=format, dpi=220, metadata={"Date": None})
        return stream.getvalue(), figure.get_figwidth(), figure.get_figheight()


ReportPart = str | Caution | Bullets | References | Code | TableData | Picture | Calculator


@dataclass(frozen=True)
class Report:
    title: str
    sections: Mapping[str, Sequence[ReportPart]]


def numbered_report(title: str, sections: Mapping[str, Iterable[ReportPart]]) -> Report:
    """The report, with its tables and figures counted and its empty sections left out."""
    tables, figures = count(1), count(1)

    def with_number(part: ReportPart) -> ReportPart:
        if isinstance(part, TableData):
            return replace(part, title=f"Table {next(tables)}. {part.title}")
        if isinstance(part, Picture):
            return replace(part, caption=f"Figure {next(figures)}. {part.caption}".rstrip())
        return part

    filled = {name: [with_number(part) for part in parts] for name, parts in sections.items()}
    return Report(title, {name: parts for name, parts in filled.items() if parts})
