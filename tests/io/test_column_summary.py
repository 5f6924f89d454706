import pytest

from oddsmith.io.column_summary import describe_columns, first_rows
from oddsmith.io.open_source import source


@pytest.mark.parametrize("copies", [1, 1000])
def test_problems_are_reported_in_their_rows(saved, small_pieces, copies):
    rows = "007,1.5,Male,2024-01-02,1,1\n008,?,male,,1,1\n009,3,,2024-03-04,1,1\n"
    data = source(saved("id,x,sex,seen,d,d\n" + rows * copies + "010,<5,,,1,1\n"))
    table = describe_columns(data)
    assert table.title == f"{3 * copies + 1:,} rows, 6 columns"
    assert list(table.columns["kind"][:4]) == ["number", "number", "text", "date"]
    assert list(table.columns["missing"][:4]) == [0, copies, copies + 1, copies + 1]
    assert list(table.columns["values"][1:4]) == [
        "1.5 to 3",
        f"Male ({copies:,}) and male ({copies:,})",
        "2024-01-02 to 2024-03-04",
    ]
    problems = table.columns["problem"]
    assert f"row {3 * copies + 1:,} has the text '<5'" in problems[1]
    assert "letter case" in problems[2]
    assert "duplicate" in problems[4]
    assert list(first_rows(data, 2).columns["id"]) == ["007", "008"]
