"""Reports: one list of sections, written as HTML or as Word."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from oddsmith.core.errors import OddsmithError
from oddsmith.core.temporary_files import PathLike
from oddsmith.present.report.document import Report

_WRITERS = {".html": "html", ".htm": "html", ".docx": "word"}


def report_writer_for(path: PathLike) -> Callable[[Report, Path], None]:
    name = _WRITERS.get(Path(path).suffix.lower())
    if name is None:
        raise OddsmithError(
            f"Cannot tell which kind of report '{path}' is. End the name with .html or .docx. "
            "For a PDF, print the HTML report from a browser."
        )
    write: Callable[[Report, Path], None] = import_module(f"{__name__}.{name}").write
    return write
