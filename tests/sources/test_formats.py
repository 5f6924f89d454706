import openpyxl
import pandas as pd
import pyreadstat
import pytest

from oddsmith.errors import OddsmithError
from oddsmith.sources.opening import source
from reading import column, everything


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    book.active.append(["Read this first"])
    sheet = book.create_sheet("Trial")
    rows = [["A title"], [], ["id", "x"], ["007", "#DIV/0!"], [], ["b", 1 / 3], ["c", 1.234]]
    for row in [*rows, ["Total", 1.5], [], ["Source: the clinic"]]:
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
