import zipfile
from datetime import date, datetime
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import oddsmith as om
from oddsmith.core.errors import OddsmithError
from oddsmith.io.open_source import source
from reading import column, everything


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    book.active.append(["Read this first"])
    sheet = book.create_sheet("Trial")
    rows = [["A title"], [], ["id", "x"], ["007", "#DIV/0!"], [], ["b", 1 / 3], ["c", 1.234]]
    for row in [*rows, ["Total", 1.567], [], ["Source: the clinic"]]:
        sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    return tmp_path / "data.xlsx"


@pytest.mark.parametrize("options", [{}, {"sheet": "trial"}, {"sheet": 2}, {"decimal": ","}])
def test_a_sheet_is_read_between_its_title_and_its_totals(workbook, options):
    data = source(workbook, **options)
    assert everything(data) == {"id": ["007", "b", "c"], "x": [None, 1 / 3, 1.234]}
    assert len(data.notes) == 3 + ("sheet" not in options)


def test_an_unknown_sheet(workbook):
    with pytest.raises(OddsmithError, match="Did you mean 'Trial'"):
        source(workbook, sheet="Trail")


@pytest.mark.parametrize(("suffix", "write"), [("dta", "write_dta"), ("sav", "write_sav")])
def test_value_labels_are_levels_in_the_order_of_their_codes(tmp_path, suffix, write):
    path = tmp_path / f"data.{suffix}"
    getattr(pyreadstat, write)(
        pd.DataFrame({"pain": [2, 1, 9, 3], "age": [30, 41, 99, 52]}),
        path,
        column_labels={"pain": "Pain at rest"},
        variable_value_labels={"pain": {2: "bad", 1: "mild", 9: "unsure"}, "age": {99: "refused"}},
    )
    data = source(path)
    assert data.field("pain").order == ("mild", "bad", "3", "unsure")
    assert data.field("pain").label == "Pain at rest"
    assert "99 (refused)" in data.notes[0]
    found = everything(source(path, missing=[9, 99]))
    assert found == {"pain": ["bad", "mild", None, "3"], "age": [30, 41, None, 52]}


def test_json_values_may_change_type(saved, small_pieces):
    path = saved('{"x": 1}\n' * 3000 + '{"x": "2.5"}\n{}\n', "data.jsonl")
    assert column(path, "x") == [1] * 3000 + [2.5, None]
    with pytest.raises(OddsmithError, match="one JSON object on each line"):
        source(saved('{"x": 1}\n{"x": \n', "data.jsonl"))


def test_the_files_of_a_glob_must_share_the_columns_used(saved, tmp_path):
    saved("x,y\n1,2\n", "a.csv")
    saved("z,X\n3,4\n", "b.csv")
    assert column(tmp_path / "*.csv", "x") == [1, 4]
    with pytest.raises(OddsmithError, match=r"b\.csv.*'y'"):
        column(tmp_path / "*.csv", "y")


def test_stored_numbers_are_never_ambiguous_but_typed_ones_may_be(tmp_path):
    frame = pd.DataFrame({"comma": ["2,5"], "stored": [1.234], "typed": ["1.234"]})
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    data = source(tmp_path / "data.xlsx")
    assert column(data, "comma") + column(data, "stored") == [2.5, 1.234]
    with pytest.raises(OddsmithError, match="ambiguous"):
        column(data, "typed")


@pytest.mark.parametrize("suffix", ["por", "zsav", "xpt", "dta", "sas7bdat"])
@pytest.mark.parametrize("zipped", [False, True])
def test_statistical_formats(tmp_path, small_pieces, suffix, zipped):
    table = {"X": [1.7, None] * 500, "S": ["a", "b"] * 500, "D": [date(1970, 1, 3), None] * 500}
    path = tmp_path / f"data.{suffix}"
    if suffix == "zsav":
        pyreadstat.write_sav(pd.DataFrame(table), path, compress=True)
    else:
        getattr(pyreadstat, f"write_{suffix}".replace("xpt", "xport"))(pd.DataFrame(table), path)
    if zipped:
        with zipfile.ZipFile(tmp_path / "survey.zip", "w") as archive:
            archive.write(path, path.name)
        path = archive.filename
    assert everything(path) == table | {"D": [2, None] * 500}


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_other_workbooks(suffix):
    """LibreOffice saved these."""
    found = everything(Path(__file__).parent / "files" / f"small.{suffix}")
    assert found == {"x": [1.7, None, 1e-12], "s": ["año", "b", None], "d": [2, None, 0.5]}


def test_wide_characters_under_a_narrow_code_page():
    """As R's WriteXLS saves text: in UTF-16, in a file that declares Windows-1252."""
    found = everything(Path(__file__).parent / "files" / "wide.xls")
    assert found == {"site": ["Łódź", "west"], "ill": [1, 0]}


def test_stata_floats_are_compared_at_their_own_precision(tmp_path):
    x = np.array([1.7, 1.8, np.nan], "f4")
    pd.DataFrame({"x": x}).to_stata(tmp_path / "data.dta")
    with pytest.warns(om.OddsmithWarning):
        found = om.from_odds(1, {"x <= 1.7": 3}).predict(tmp_path / "data.dta")
    np.testing.assert_allclose(found, [0.75, 0.5, np.nan])


@pytest.mark.parametrize(
    ("suffix", "shown", "stored"),
    [
        ("dta", "%tdDD/NN/CCYY", 3655),
        ("dta", "%dD_m_Y", 3655),
        ("dta", "%tcCCYY.NN.DD_HH:MM", 3655 * 86_400_000),
        ("sav", "MOYR8", (date(1970, 1, 3) - date(1582, 10, 14)).days * 86_400),
        ("sas7bdat", "DATE9.", 3655),
        ("sas7bdat", "DATETIME20.", 3655 * 86_400),
        ("xpt", "MONYY7.", 3655),
        ("xpt", "WORDDATE18.", 3655),
        ("xpt", "DATEAMPM22.", 3655 * 86_400),
    ],
)
def test_a_date_is_one_in_any_display_format(tmp_path, suffix, shown, stored):
    path, write = tmp_path / f"data.{suffix}", f"write_{suffix}".replace("xpt", "xport")
    getattr(pyreadstat, write)(
        pd.DataFrame({"d": [float(stored)]}), path, variable_format={"d": shown}
    )
    assert everything(path) == {"d": [2]}


def test_a_hidden_sheet_is_not_chosen(tmp_path):
    book = openpyxl.Workbook()
    for sheet, name in ((book.active, "hidden"), (book.create_sheet(), "x")):
        sheet.append([name])
        sheet.append([1])
    book.active.sheet_state = "hidden"
    book.save(tmp_path / "data.xlsx")
    assert everything(tmp_path / "data.xlsx") == {"x": [1]}


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("<html><table><tr><td>1</td></tr></table></html>", "data.xls", "web page"),
        ('{"x": {"0": 1, "1": 2}}', "data.json", "records"),
    ],
)
def test_a_file_that_is_not_what_it_seems(saved, text, name, words):
    with pytest.raises(OddsmithError, match=words):
        source(saved(text, name))


@pytest.mark.parametrize("held", ["DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ"])
def test_endless_dates_are_infinite(held):
    rows = duckdb.sql(f"SELECT unnest(['infinity', '-infinity', NULL]::{held}[]) AS d")
    assert column(rows, "d") == [np.inf, -np.inf, None]
    assert om.inspect(rows)["values"][0] == "-inf to inf"


def test_far_timestamps_as_spark_writes_them(tmp_path):
    table, path = pa.table({"t": [datetime(9999, 12, 31)]}), tmp_path / "data.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert column(path, "t") == [(date(9999, 12, 31) - date(1970, 1, 1)).days]
