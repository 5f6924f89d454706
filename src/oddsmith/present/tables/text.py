"""A table as plain text: the terminal's layout, with every row."""

from pathlib import Path

from oddsmith.core.table import TableData
from oddsmith.present.formatting import format_table
from oddsmith.present.terminal import cells_text


def write(table: TableData, path: Path) -> None:
    path.write_text(cells_text(format_table(table), width=80) + "\n", encoding="utf-8")
