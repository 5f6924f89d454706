"""Heading rows and indented levels, in every format."""

import docx
import numpy as np
import openpyxl

import oddsmith as om
from oddsmith.core.table import DisplayColumn, Format, TableData

TABLE = om.Table(
    TableData(
        "T",
        {
            "level": np.array(["age", "Missing", "men", "women", "bmi"]),
            "n": np.arange(5),
            "p": np.array([0.1, 0.1, 0.2, 0.2, 0.3]),
        },
        (
            DisplayColumn("", "level"),
            DisplayColumn("n", "n", Format.COUNT, overrides={2: "reference"}),
            DisplayColumn("p", "p", Format.P, per_group=True),
        ),
        row_groups=["age", "age", "sex", "sex", ""],
    )
)
ROWS = [
    ["age", "0", "0.10"],
    ["Missing", "1", ""],
    ["sex", "", "0.20"],
    ["men", "reference", ""],
    ["women", "3", ""],
    ["bmi", "4", "0.30"],
]
INDENTED = [False, True, False, True, True, False]


def test_text_formats(tmp_path):
    lines = str(TABLE).splitlines()[4:-1]
    assert [line.split() for line in lines] == [list(filter(None, row)) for row in ROWS]
    assert [line.startswith("  ") for line in lines] == INDENTED
    for ending, mark in {"tex": "\\quad", "md": "\N{EM SPACE}", "html": 'class="level"'}.items():
        TABLE.save(path := tmp_path / f"t.{ending}")
        lines = path.read_text().splitlines()
        assert [any(mark in x and f"{row[0]}" in x for x in lines) for row in ROWS] == INDENTED


def test_word(tmp_path):
    TABLE.save(path := tmp_path / "t.docx")
    rows = docx.Document(path).tables[0].rows[1:]
    assert [[cell.text for cell in row.cells] for row in rows] == ROWS
    assert [bool(x.cells[0].paragraphs[0].paragraph_format.left_indent) for x in rows] == INDENTED


def test_excel_keeps_its_data_sheet_plain(tmp_path):
    TABLE.save(path := tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(path)
    rows = list(book["Table"].rows)[2:]
    assert [row[0].value for row in rows] == [row[0] for row in ROWS]
    assert [bool(row[0].alignment.indent) for row in rows] == INDENTED
    assert [row[2].value for row in rows] == [0.1, None, 0.2, None, None, 0.3]
    assert book["Data"].max_row == len(TABLE) + 1
