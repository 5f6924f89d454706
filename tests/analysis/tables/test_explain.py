import openpyxl
import pytest

import oddsmith as om
from oracles import patients


def test_a_variable_with_several_terms_is_shown_as_one_factor(tmp_path):
    data = patients(900)
    table = om.fit("y ~ age + I(age^2) + smoke", data).explain(data[:1])
    assert table.columns == ("baseline", "age", "I(age^2)", "smoke", "odds", "probability")
    assert "age + I(age^2)" in str(table)
    table.save(tmp_path / "explained.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "explained.xlsx").active.iter_rows(values_only=True)
    shown = next(row for row in rows if isinstance(row[0], float))
    assert len(shown) == 5
    assert shown[1] == pytest.approx(table["age"][0] * table["I(age^2)"][0])
