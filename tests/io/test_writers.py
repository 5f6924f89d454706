import gzip
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.io.open_source import source
from oddsmith.io.writers import write_with_columns

ROWS = '007,"a, ""b""",1.50\n008, c ,NA\n'
SCORED = '007,"a, ""b""",1.50,0.75,1\n008, c ,NA,,\n'


def score(batch):
    half = batch.columns["x"].floats() / 2
    return {"probability": half, "class": np.round(half)}, batch.n_rows


def write(data, path):
    names = ["probability", "class"]
    return write_with_columns(source(data), {"x": Kind.NUMBER}, score, names, path)


@pytest.mark.parametrize("copies", [0, 1, 2000])
def test_cells_stay_as_typed(saved, small_pieces, tmp_path, capsys, copies):
    path = saved("id,class,x\n" + ROWS * copies)
    expected = "id,class,x,probability,class_2\n" + SCORED * copies
    written = write(path, tmp_path / "out.csv")
    write(path, tmp_path / "out.csv.gz")
    write(path, None)
    assert (tmp_path / "out.csv").read_text() == capsys.readouterr().out == expected
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == expected
    assert written.rows == sum(written.extras) == 2 * copies
    assert "'class_2'" in written.notes[0]


def test_parquet_keeps_its_types(tmp_path, small_pieces):
    table = pa.table({"x": pa.array([2, None] * 900, pa.int16()), "tags": [["a"], []] * 900})
    parquet.write_table(table, tmp_path / "in.parquet")
    write(tmp_path / "in.parquet", tmp_path / "out.parquet")
    found = parquet.read_table(tmp_path / "out.parquet")
    assert found.select(["x", "tags"]).equals(table)
    assert found["class"].type == pa.int64()
    assert found["probability"].to_pylist() == [1, None] * 900


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", None])
def test_a_late_fault_writes_nothing(saved, small_pieces, tmp_path, capsys, name):
    path = saved("id,class,x\n" + ROWS * 3000 + "9,a,<5\n")
    with pytest.raises(OddsmithError, match="row 6,001"):
        write(path, name and tmp_path / name)
    assert list(tmp_path.iterdir()) == [path]
    assert not capsys.readouterr().out


def test_the_input_is_never_overwritten(saved, tmp_path):
    path = saved("id,class,x\n" + ROWS)
    os.symlink(path, tmp_path / "soft.csv")
    os.link(path, tmp_path / "hard.csv")
    for data in (path, tmp_path / "*.csv"):
        for name in ("data.csv", "soft.csv", "hard.csv"):
            with pytest.raises(OddsmithError, match="never overwritten"):
                write(data, tmp_path / name)


@pytest.mark.parametrize("levels", [3, 5000])
def test_a_category_is_written_without_the_levels_that_no_row_has(tmp_path, levels):
    names = pd.Categorical.from_codes([2, -1, 0], [f"person {at}" for at in range(levels)])
    for suffix, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
        write(pd.DataFrame({"name": names, "x": [1, 2, 3]}), path := tmp_path / f"out.{suffix}")
        assert [x if x == x else None for x in read(path)["name"]] == ["person 2", None, "person 0"]
    stored = parquet.read_table(path, read_dictionary=["name"])["name"].chunk(0).dictionary
    assert set(stored.to_pylist()) == {"person 0", "person 2"}


@pytest.mark.parametrize("before", [0, 3000])
def test_excel_gets_a_byte_order_mark_once_there_is_an_accent(
    saved, small_pieces, tmp_path, monkeypatch, before
):
    monkeypatch.setattr("oddsmith.io.writers._PIECE", 1000)
    rows = [f"a{at},2" for at in range(before)] + ["Zoë,2"] + ["b,2", "東京,2"] * 2000
    write(saved("\n".join(["name,x", *rows, ""])), out := tmp_path / "out.csv")
    expected = ["\ufeffname,x,probability,class", *(f"{row},1,1" for row in rows), ""]
    assert out.read_bytes() == "\n".join(expected).encode()
