"""One table, through every kind of source."""

import gzip
import io
import subprocess
import sys
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.io.open_source import open_source, source
from reading import column, everything

COLUMNS = {
    "dose": [1.5, None, -2.25e-11, 4.0],
    "visits": [3, 0, None, 12],
    "site": ["año", None, "None", "b, c"],
    "seen": [date(1970, 1, 2), date(2024, 3, 4), None, date(1969, 12, 31)],
}
EXPECTED = {**COLUMNS, "seen": [1, 19786, None, -1]}


def written(suffix, write):
    def make(frame, folder):
        write(frame, folder / f"data{suffix}")
        return folder / f"data{suffix}"

    return make


def globbed(frame, folder):
    frame[:1].write_csv(folder / "part1.csv")
    frame[1:, ::-1].write_csv(folder / "part2.csv", separator=";")
    return folder / "part*.csv"


def as_pandas(frame):
    return frame.to_pandas(date_as_object=True)


SOURCES = {
    "dict": lambda frame, _: frame.to_dict(as_series=False),
    "dicts": lambda frame, _: frame.to_dicts(),
    "polars": lambda frame, _: frame,
    "lazy": lambda frame, _: frame.lazy(),
    "pandas": lambda frame, _: frame.to_pandas().set_axis(range(len(frame), 0, -1)),
    "objects": lambda frame, _: as_pandas(frame).astype(object),
    "nullable": lambda frame, _: frame.to_pandas(use_pyarrow_extension_array=True),
    "chunked": lambda frame, _: pa.concat_tables([frame.to_arrow()[:1], frame.to_arrow()[1:]]),
    "stream": lambda frame, _: frame.to_arrow().to_reader(),
    "duckdb": lambda frame, _: duckdb.connect().from_arrow(frame.to_arrow()),
    "glob": globbed,
    "csv": written(".csv", pl.DataFrame.write_csv),
    "tsv": written(".tsv", lambda frame, path: frame.write_csv(path, separator="\t")),
    "gzip": written(
        ".csv.gz", lambda f, path: path.write_bytes(gzip.compress(f.write_csv().encode()))
    ),
    "jsonl": written(".jsonl", pl.DataFrame.write_ndjson),
    "json": written(".json", pl.DataFrame.write_json),
    "parquet": written(".parquet", pl.DataFrame.write_parquet),
    "excel": written(".xlsx", pl.DataFrame.write_excel),
    "stata": written(".dta", lambda frame, path: pyreadstat.write_dta(as_pandas(frame), path)),
    "spss": written(".sav", lambda frame, path: pyreadstat.write_sav(as_pandas(frame), path)),
    "sas": written(".xpt", lambda frame, path: pyreadstat.write_xport(as_pandas(frame), path)),
}


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_one_answer(name, copies, tmp_path, small_pieces):
    frame = pl.DataFrame({key: values * copies for key, values in COLUMNS.items()})
    data = open_source(SOURCES[name](frame, tmp_path))
    assert [data.field(key).kind for key in COLUMNS] == ["number", "number", "text", "date"]
    assert everything(data) == {key: values * copies for key, values in EXPECTED.items()}
    assert column(data, "VISITS", Kind.TEXT) == ["3", "0", None, "12"] * copies
    places = [(batch.start, batch.n_rows) for batch in data.batches({"dose": Kind.NUMBER})]
    assert [start for start, _ in places] == [0, *np.cumsum([rows for _, rows in places])[:-1]]
    assert sum(table.num_rows for table in data.tables()) == 4 * copies


@pytest.mark.parametrize("name", ["polars", "lazy", "pandas", "duckdb", "csv", "parquet"])
def test_no_rows_give_one_empty_batch(name, tmp_path):
    data = open_source(SOURCES[name](pl.DataFrame(COLUMNS).clear(), tmp_path))
    assert [batch.n_rows for batch in data.batches({"dose": Kind.NUMBER, "site": Kind.TEXT})] == [0]


def test_declared_order_survives_every_library(tmp_path, small_pieces):
    levels, cells = ("low", "mid", "high"), ["high", "low", None] * 500
    pandas = pd.DataFrame({"x": pd.Categorical(cells, levels)})
    polars = pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(levels))})
    pandas.to_parquet(tmp_path / "pandas.parquet")
    polars.write_parquet(tmp_path / "polars.parquet")
    relation = duckdb.connect().from_arrow(pa.table({"x": cells}))
    relation = relation.project("x::ENUM('low', 'mid', 'high') AS x")
    for data in (pandas, polars, polars.lazy(), pa.table(pandas), relation, *tmp_path.iterdir()):
        assert open_source(data).field("x").order == levels
        assert column(data, "x") == cells


def test_one_row_only_when_asked():
    row = {"age": 61, "sex": "f", "gap": None}
    for data in (row, pd.Series(row)):
        found = everything(open_source(data, one_row=True))
        assert found == {"age": [61], "sex": ["f"], "gap": [None]}
        with pytest.raises(OddsmithError):
            open_source(data)


def test_standard_input(monkeypatch):
    for rows in (2, 300_000):
        piped = io.TextIOWrapper(io.BytesIO(b"x,y\n" + b"1,a\n" * rows))
        monkeypatch.setattr(sys, "stdin", piped)
        assert everything(source("-")) == {"x": [1] * rows, "y": ["a"] * rows}


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (3, {}, "dict of columns"),
        (np.zeros(3), {}, "2-D"),
        ({"a": [1], "b": [1, 2]}, {}, "'b' has 2 values"),
        ("examples/iriss.csv", {}, "Did you mean 'iris.csv'"),
        ("examples", {}, "folder"),
        ("examples/*.none", {}, "No file matches"),
        ("examples/iris.csv", {"sheet": 1}, "--sheet"),
        ("examples/iris.csv", {"decimal": ";"}, "--decimal"),
        ("examples/iris.csv", {"encoding": "rot13"}, "--encoding"),
        ("examples/iris.csv", {"delimiter": "ab"}, "--delimiter"),
    ],
)
def test_what_cannot_be_opened_says_why(data, options, words):
    with pytest.raises(OddsmithError, match=words):
        source(data, **options)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet", "xlsx", "dta", "sav"])
@pytest.mark.parametrize("content", [b"", b"\x1f\x8b\x08\x00", b"PK\x03\x04\0", bytes(range(256))])
def test_damaged_files_get_a_message(saved, suffix, content):
    with pytest.raises(OddsmithError, match=r"data\."):
        open_source(saved(content, f"data.{suffix}"))


def test_a_small_file_imports_no_frame_library():
    script = (
        "import sys; from oddsmith.io.open_source import open_source\n"
        "s = open_source('examples/iris.csv'); s.batches({n: s.field(n).kind for n in s.names})\n"
        "assert not {'pandas', 'polars', 'duckdb', 'chardet'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
