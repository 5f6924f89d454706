"""Saving a table in the format that a file's extension names."""

from importlib import import_module
from pathlib import Path

from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import TableData
from oddsmith.core.temporary_files import PathLike, atomic_write

# Each module has `write(table, path)`, and is imported only when its format is asked for.
_WRITERS = {
    ".docx": "word",
    ".xlsx": "excel",
    ".csv": "csv",
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".tex": "latex",
    ".txt": "text",
}


def save_table(table: TableData, path: PathLike) -> None:
    """Write the whole file, or leave what was there."""
    writer = _WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise OddsmithError(
            f"Cannot tell which format to save '{path}' in. "
            f"End the name with {join_words(_WRITERS, len(_WRITERS), last='or')}."
        )
    with atomic_write(path) as scratch:
        import_module(f"{__name__}.{writer}").write(table, scratch)


def check_limit(count: int, most: int, noun: str, holder: str) -> None:
    """Refuse a table that is too large for its format."""
    if count > most:
        raise OddsmithError(
            f"The table has {count:,} {noun}, and {holder} takes at most {most:,}. "
            "Save it as .csv instead."
        )
