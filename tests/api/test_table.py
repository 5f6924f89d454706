import json
import subprocess
import sys

import numpy as np
import pytest

from example_tables import level_table, long_table, odds_table, ratio_table
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError


def test_it_reads_like_a_mapping_of_columns():
    table = Table(ratio_table())
    assert len(table) == 4
    assert table.columns[:2] == ("term", "events") == tuple(next(iter(table)))[:2]
    assert "p" in table
    assert "q" not in table
    assert table["odds_ratio"][1] == 2.2381
    assert (table.title, table.notes) == ("Odds ratios for low = 1", ("Wald intervals.",))
    assert str(table) == repr(table)
    assert "2.24 (1.01-4.95)" in str(table)


def test_changing_a_column_leaves_the_table_alone():
    table = Table(ratio_table())
    table["odds_ratio"][1] = 0
    assert table["odds_ratio"][1] == 2.2381


@pytest.mark.parametrize(
    ("name", "hint"), [("odds ratio", "Did you mean 'odds_ratio'"), (0, "The columns are 'term'")]
)
def test_an_unknown_column_is_both_kinds_of_error(name, hint):
    with pytest.raises(OddsmithError, match=f"^The table has no column .*{hint}") as caught:
        Table(ratio_table())[name]
    assert isinstance(caught.value, KeyError)


def test_to_dict_is_strict_json():
    columns = json.loads(json.dumps(Table(odds_table()).to_dict(), allow_nan=False))
    assert columns["upper"] == [None, 16012.3, 12345.6, "inf"]
    assert columns["petal_length >= 5"] == [False, True, False, True]
    mixed = Table(level_table([None, np.int64(2), -np.inf])).to_dict()
    assert json.dumps(mixed["level"]) == '[null, 2, "-inf"]'


def test_frames_keep_values_and_gaps():
    table = Table(level_table([None, "a"]))
    assert table.to_polars().rows() == [(None, -0.5), ("a", -1.5)]
    frame = table.to_pandas()
    assert frame["level"].isna().tolist() == [True, False]
    assert frame["value"].tolist() == [-0.5, -1.5]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_absent_library_is_named(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(OddsmithError, match=f"pip install {library}"):
        getattr(Table(ratio_table()), f"to_{library}")()


def test_a_notebook_gets_the_ends_and_a_file_gets_every_row(tmp_path):
    table = Table(long_table(500))
    assert table._repr_html_().count("<tr>") == 1 + 41
    table.save(tmp_path / "long.html")
    assert (tmp_path / "long.html").read_text().count("<tr>") == 1 + 500


def test_importing_loads_nothing_heavy():
    code = "import sys, oddsmith.api.table, oddsmith.present.progress_bar; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "oddsmith.api.table" in loaded
    assert not {"rich", "docx", "xlsxwriter", "pandas", "polars", "scipy"} & set(loaded.split())
