import csv
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape

import docx
import lxml.html
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from example_tables import AWKWARD, level_table, long_table, odds_table, ratio_table
from oddsmith.core.errors import OddsmithError
from oddsmith.present.formatting import format_table, safe_text
from oddsmith.present.tables import save_table
from oddsmith.present.tables.html import cells_html
from oddsmith.present.tables.word import add_table

EXTENSIONS = [".docx", ".xlsx", ".csv", ".html", ".md", ".tex", ".txt"]
LABEL = "=<b>$a$ & \x07"
LABEL_SHOWN = "=<b>$a$ & \\x07"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(table, extension, name="table"):
        save_table(table, folder / f"{name}{extension}")
        return folder / f"{name}{extension}"

    return save


def page_of(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        text = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    return lxml.html.fromstring(text)


def body_rows(path):
    if path.suffix == ".docx":
        rows = docx.Document(path).tables[0].rows
        body = [row for row in rows if not row._tr.xpath("w:trPr/w:tblHeader")]
        return [tuple(cell.text for cell in row.cells) for row in body]
    return [tuple(c.text_content() for c in row) for row in page_of(path).xpath("//tbody/tr")]


@pytest.mark.parametrize("extension", [".docx", ".html", ".md"])
def test_documents_hold_the_printed_cells_and_text_as_typed(saved, extension):
    for table in (odds_table(), ratio_table(), long_table(70)):
        assert body_rows(saved(table, extension)) == format_table(table).rows
    rows = body_rows(saved(level_table(label=LABEL), extension))
    assert [row[0] for row in rows] == list(AWKWARD.values())


@pytest.mark.parametrize("extension", [".html", ".md"])
@given(st.text("a1_*`[]()<>&;#!|\\~$-+.=:/ \n", min_size=1).map(str.strip).filter(bool))
def test_markup_is_never_read_as_markup(saved, extension, text):
    path = saved(replace(level_table([text]), notes=(text,)), extension)
    assert body_rows(path)[0][0] == safe_text(text)
    assert page_of(path).xpath("//p")[-1].text_content() == safe_text(text)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_empty_table_keeps_its_headings_in_any_letter_case(saved, extension):
    path = saved(long_table(0), extension.upper())
    if extension == ".docx":
        assert docx.Document(path).tables[0].cell(0, 1).text == "share"
    elif extension == ".xlsx":
        assert list(pd.read_excel(path, "Data", engine="openpyxl")) == ["row", "share"]
    else:
        assert "share" in path.read_text(encoding="utf-8")


def test_html_escapes_every_part_and_parts_dollar_signs():
    fragment = cells_html(format_table(level_table(label=LABEL)))
    assert not re.search(r"<b>|<script|<style|\$[^<]", fragment)
    assert unescape(re.sub("<.*?>", "", fragment)).count(LABEL_SHOWN) == 4


def test_word_is_in_journal_style(saved):
    document = docx.Document(saved(odds_table(), ".docx"))
    table = document.tables[0]
    assert [p.text for p in document.paragraphs] == [odds_table().title, *odds_table().notes]
    assert [(c.text, c.grid_span) for c in table.rows[0].cells[::4]] == [
        ("", 2),
        ("Observed", 5),
        ("Model", 2),
    ]
    assert len(table._tbl.xpath("w:tr/w:trPr/w:tblHeader")) == 2
    rules = table._tbl.xpath("w:tblPr/w:tblBorders/*")
    assert [rule.tag.partition("}")[2] for rule in rules] == ["top", "bottom"]
    assert [c.paragraphs[0].alignment.name for c in table.rows[2].cells[1:3]] == ["LEFT", "RIGHT"]


@pytest.mark.parametrize("table", [odds_table(("smoke", "ht", "ui")), ratio_table()])
def test_word_columns_hold_their_words_and_numbers_in_a_wide_substitute_font(table, saved):
    rows = docx.Document(saved(table, ".docx")).tables[0].rows
    for cell in (cell for row in rows for cell in row.cells if cell.text):
        run = cell.paragraphs[0].runs[0]
        font = FontProperties(
            family="DejaVu Serif", weight="bold" if run.bold else "normal", size=run.font.size.pt
        )
        for text in cell.text.split(" ") if run.bold else [cell.text]:
            width = text_to_path.get_text_width_height_descent(text, font, False)[0]
            assert width <= cell.width.pt - 7, text  # Less the cell's margins.


def test_a_wide_word_table_turns_the_page(saved):
    table = odds_table([f"petal_length{i} >= 5" for i in range(8)])
    page = docx.Document(saved(table, ".docx")).sections[0]
    assert page.page_width > page.page_height


def test_tables_added_to_a_document_stay_apart_and_within_its_margins():
    document = docx.Document()
    for _ in range(2):
        add_table(document, replace(odds_table(), title="", notes=()))
    kinds = [type(block).__name__ for block in document.iter_inner_content()]
    assert kinds == ["Table", "Paragraph"] * 2
    assert sum(column.width for column in document.tables[0].columns) <= docx.shared.Inches(6)


def test_excel_holds_numbers_as_numbers(saved):
    sheet = openpyxl.load_workbook(saved(ratio_table(), ".xlsx"))["Table"]
    assert list(sheet.values)[1:4] == [
        ("term", "events", "n", "odds ratio", "lower 95% CI", "upper 95% CI", "log odds", "p"),
        ("race[white]", 23, 96, "reference", None, None, 0, "-"),
        ("race[black]", 29, 115, 2.2381, 1.0114, 4.9526, 0.80563, 0.0496),
    ]
    assert [cell.number_format for cell in sheet[4][2:5]] == ["0", "0.00", "0.00"]
    assert (sheet["H5"].value, sheet["H5"].number_format) == (1e-7, '[<0.001]"<0.001";0.000')


def test_excel_holds_text_as_text(saved):
    book = openpyxl.load_workbook(saved(level_table(label=LABEL), ".xlsx"))
    for sheet, first in ((book["Table"], 3), (book["Data"], 1)):
        texts = [cell.value for cell in sheet["A"]][: first + len(AWKWARD)]
        assert texts == [LABEL_SHOWN] * first + list(AWKWARD.values())
        assert all(cell.data_type == "s" and not cell.hyperlink for cell in sheet["A"])


@pytest.mark.parametrize("extension", [".csv", ".xlsx"])
def test_the_data_read_back(saved, extension):
    table = odds_table(("花びら >= 5", "b"))
    path = saved(table, extension)
    if extension == ".csv":
        assert path.read_bytes().startswith(b"\xef\xbb\xbf")
        frame, tolerance = pl.read_csv(path), 0
    else:
        frame, tolerance = pd.read_excel(path, "Data"), 1e-15
    assert list(frame.columns) == list(table.columns)
    for name, column in table.columns.items():
        np.testing.assert_allclose(frame[name].to_numpy().astype(float), column, rtol=tolerance)


def test_csv_disarms_formulas_and_leaves_numbers(saved):
    levels = ["=1+1", "+x", "@x", "-2+3", " =1", "\t=1", "-1.5", "a,b", None]
    with saved(level_table(levels, "=A1"), ".csv").open(encoding="utf-8-sig") as file:
        texts, numbers = zip(*csv.reader(file), strict=True)
    assert texts == ("'=A1", "'=1+1", "'+x", "'@x", "'-2+3", "' =1", "\\t=1", "-1.5", "a,b", "")
    assert numbers[1] == "-0.5"


def test_text_has_every_row(saved):
    assert len(re.findall("%", saved(long_table(100), ".txt").read_text())) == 100


def test_latex_escapes(saved):
    text = saved(level_table(), ".tex").read_text(encoding="utf-8")
    for line in (
        r"\$x\_1\$ & $-$6.5 \\",
        r"{}[red] & ",
        r"50\% \& up & ",
        r"\textbackslash{}input\{x\} & ",
        r"café $\geq$ 5 & ",
    ):
        assert f"\n{line}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_within_the_margins(saved):
    wide = [odds_table([f"petal_length{i} >= 5" for i in range(n)]) for n in (2, 4, 8, 16)]
    tables = [*wide, ratio_table(), level_table(label=LABEL), long_table(70), long_table(0)]
    repeated = {name: np.resize(each, 70) for name, each in wide[2].columns.items()}
    tables.append(replace(wide[2], columns=repeated))
    paths = [saved(table, ".tex", f"t{index}") for index, table in enumerate(tables)]
    (paths[0].parent / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable,lscape,rotating}\begin{document}"
        + "".join(rf"\input{{{path.stem}}}" for path in paths)
        + r"\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper"]
    run = subprocess.run(command, cwd=paths[0].parent, capture_output=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("t.pdf", ratio_table, r"End the name with \.docx, \.xlsx"),
        ("t", ratio_table, "Cannot tell which format"),
        ("t.docx", lambda: long_table(20_001), "20,001 rows.*at most 20,000.*csv"),
        ("t.docx", lambda: odds_table([f"c{i}" for i in range(57)]), "64 columns"),
        ("t.xlsx", lambda: long_table(1_048_576), "1,048,576 rows"),
        ("t.xlsx", lambda: level_table(["x" * 40_000]), "40,000 characters"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, name, table, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(OddsmithError, match=message):
        save_table(table(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("rows", [0, 45_000])
def test_csv_has_every_row_and_every_digit(saved, rows):
    table = long_table(rows)
    frame = pl.read_csv(saved(table, ".csv"))
    assert frame.columns == list(table.columns)
    for name, column in table.columns.items():
        assert frame[name].to_list() == column.tolist()
