from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oddsmith as om
from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.io.open_source import open_source, source
from oddsmith.io.source import CellParseError
from reading import column

BIG = 2**60
LATE = datetime(1970, 1, 1, 21, tzinfo=UTC)
NUMBER, FLAG, TEXT, DATE = Kind


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pd.array([1, None], "Int8"), NUMBER, [1, None]),
        (pd.array([1.5, None], "Float32"), NUMBER, [1.5, None]),
        (pd.array([True, None], "boolean"), FLAG, [True, None]),
        (pd.Series([False, None, pd.NA]), FLAG, [False, None, None]),
        (pd.Series([Decimal("1.7"), None]), NUMBER, [1.7, None]),
        (pd.Series([1, "2.5", None]), NUMBER, [1, 2.5, None]),
        (pd.Series([0.0, 2.0], dtype="Sparse[float]"), NUMBER, [0, 2]),
        (pd.Categorical([2.0, None, 1.5]), TEXT, ["2", None, "1.5"]),
        (pd.cut([1, 7], [0, 5, 10]), TEXT, ["(0, 5]", "(5, 10]"]),
        (pd.Series([LATE]).dt.tz_convert("Asia/Tokyo"), DATE, [1.25]),
        (pa.array([LATE], pa.timestamp("s", "Asia/Tokyo")), DATE, [1.25]),
        (pa.array([True] * 9 + [None, False])[8:], FLAG, [True, None, False]),
        (pa.array(["x", " a ", "NA"], pa.string_view())[1:], TEXT, ["a", None]),
        (pa.array([BIG + 1], pa.decimal128(20)), NUMBER, [BIG + 1]),
        (pa.array(np.array([1.5], "f2")), NUMBER, [1.5]),
        (pa.nulls(2), NUMBER, [None, None]),
        (pl.Series([5], dtype=pl.Int128), NUMBER, [5]),
        (pl.Series([5], dtype=pl.UInt128), NUMBER, [5]),
        (np.ma.array([1, 2], mask=[0, 1]), NUMBER, [1, None]),
        (np.array([1.5], ">f8"), NUMBER, [1.5]),
        (np.array(["1970-02", "NaT"], "M8[M]"), DATE, [31, None]),
        ([BIG + 1, None], NUMBER, [BIG + 1, None]),
        ([str(BIG + 1), "?"], NUMBER, [BIG + 1, None]),
        (["1" * 25, "2" * 25], TEXT, ["1" * 25, "2" * 25]),
        (["9", " 12", "?", ".", "n/a", "#DIV/0!", ""], NUMBER, [9, 12] + [None] * 5),
        (["1,234.5", "−2", "3,000", "inf"], NUMBER, [1234.5, -2, 3000, np.inf]),
        (["1.234,5", "1\u00a0000", "1,234"], NUMBER, [1234.5, 1000, 1.234]),
        (["$5", "$1,200.50"], NUMBER, [5, 1200.5]),
        (["2.5", "(1.6)", " (3) ", "(1,200.50)"], NUMBER, [2.5, -1.6, -3, -1200.5]),
        (["$5", "($3)", " $  (4)", " $ -  "], NUMBER, [5, -3, -4, 0]),
        (["2,5", "1,6-", "3-", "1.200,50-"], NUMBER, [2.5, -1.6, -3, -1200.5]),
        (["20-", "30-", "40-"], TEXT, ["20-", "30-", "40-"]),
        ([*map(str, range(5000)), "$1,200.50"], NUMBER, [*range(5000), 1200.5]),
        (["TRUE", "false", "?"], FLAG, [True, False, None]),
        (["Yes", "no", "?", "None"], TEXT, ["Yes", "no", "?", "None"]),
        (["10 mg", "20 mg"], TEXT, ["10 mg", "20 mg"]),
        (["0", "1", "2", "3+"], TEXT, ["0", "1", "2", "3+"]),
        (["13/01/1970", "02/01/1970 6:00 PM"], DATE, [12, 1.75]),
        (["1/13/1970", "2/1/1970"], DATE, [12, 31]),
        (["2.1.1970", "2 Jan 1970", "January 2, 1970", "1970年1月2日"], DATE, [1] * 4),
        (
            [None] * 20_000 + ["a"] + [None] * 30_000,
            TEXT,
            [None] * 20_000 + ["a"] + [None] * 30_000,
        ),
    ],
)
def test_each_column_type(values, kind, expected):
    data = open_source({"x": values})
    assert data.field("x").kind is kind
    assert column(data, "x") == expected


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["YES", "no", "1", "0", "NA"], FLAG, [True, False, True, False, None]),
        ([0.0, 1.0, np.nan], FLAG, [False, True, None]),
        ([True, False], NUMBER, [1, 0]),
        (["True", "False"], NUMBER, [1, 0]),
        ([True, False], TEXT, ["true", "false"]),
        (np.array([1.7, -0.0, 0.0], "f4"), TEXT, ["1.7", "0", "0"]),
        (["2.0", "2", "007", "?", "<5"], TEXT, ["2.0", "2", "007", "?", "<5"]),
        (pd.Categorical(["1", "2"], ["1", "2", "unused"]), NUMBER, [1, 2]),
        *(([None], kind, [None]) for kind in Kind),
    ],
)
def test_conversion_to_the_kind_asked_for(values, kind, expected):
    assert column({"x": values}, "x", kind) == expected


@pytest.mark.parametrize(
    ("values", "kind", "words"),
    [
        (
            ["1", "2", "<5"],
            None,
            r"'x' holds numbers, but row 3 has the text '<5'.*--missing.*C\(x\)",
        ),
        (["<5"] * 9 + ["6", "7"], None, "row 1"),
        ([f"{kilos} kg" for kilos in range(50, 90)], None, "'50 kg'"),
        (["2.5", "3.5", "(1)"], None, "'.1.' in row 3, which is ambiguous.*Write -1"),
        (["-2.5", "3.5", "(1.6)"], None, "ambiguous.*Write -1.6"),
        (["(2.5)", "(1.6)"], None, "ambiguous"),
        (["1", "2", "3-"], None, "ambiguous.*Write -3"),
        (["5", "1,234"], None, "ambiguous.*--decimal"),
        (["0.5", "1,234"], None, "ambiguous.*--decimal"),
        (["0.5", "1.5", "2,5"], None, "decimal mark"),
        (["03/04/2024"], None, "ambiguous.*--dates"),
        (["2024-02-30"], None, "2024-02-30"),
        (["2024-02-03"], NUMBER, "date is not a number"),
        ([LATE], NUMBER, "date is not a number"),
        ([0, 2], FLAG, "row 2 has '2'"),
    ],
)
def test_stray_cells_are_named(values, kind, words):
    with pytest.raises(CellParseError, match=words):
        column({"x": values}, "x", kind)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["1,234"], {"decimal": "."}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["02/01/1970"], {"dates": "dmy"}, [1]),
        (["02/01/70"], {"dates": "mdy"}, [31]),
        (["NA", "x", ""], {"missing": "x"}, [None, None, None]),
        (["NA", "x", ""], {"missing": ["x", ""]}, ["NA", None, None]),
        (["1", "-99.0", "<5"], {"missing": ["<5", -99]}, [1, None, None]),
        ([1, -99], {"missing": -99}, [1, None]),
    ],
)
def test_options_settle_cells(values, options, expected):
    assert column(source({"x": values}, **options), "x") == expected


@pytest.mark.parametrize("values", [[[1]], [timedelta(1)], pa.array([{"a": 1}]), np.array([1j])])
def test_other_types_matter_only_when_used(values):
    data = open_source({"x": values, "y": [1]})
    assert column(data, "y") == [1]
    with pytest.raises(OddsmithError, match="'x' holds values of type"):
        data.field("x")


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pa.table])
def test_numbers_are_views_until_they_are_kept(make):
    values = np.arange(5, dtype="f4")
    data = open_source(
        make({"x": values}, copy=False) if make is pd.DataFrame else make({"x": values})
    )
    (batch,) = data.batches({"x": NUMBER})
    assert np.shares_memory(batch.columns["x"].values, values)
    kept = data.retain(["x"])
    values[0] = 9
    assert column(kept, "x")[0] == 0


@pytest.mark.parametrize("make", [list, pl.Series, lambda cells: pa.array(["x", *cells])[1:]])
@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (["5", None, "042"], True),
        (["5", " 042"], True),
        (["1.1", "", "1.10"], True),
        (["0", "0.5", "10", "100", "1.0", "2.25"], False),
        (["1.10", "22.25", "NA", "3"], False),
        (["1.5e10", "2.25"], False),
    ],
)
def test_one_code_among_many_numbers_is_seen(make, cells, codes):
    field = open_source({"x": make([*map(str, range(3000)), *cells])}).field("x")
    assert (field.kind, field.codes) == (NUMBER, codes)


def test_times_of_day_on_dates_in_any_order():
    moments = [datetime(2024, 1, 1) + timedelta(minutes=977 * at) for at in range(200)]
    for form in ("%d/%m/%Y %H:%M", "%m/%d/%Y, %I:%M:%S %p", "%d %b %Y %H:%M", "%Y-%m-%dT%H:%M+02"):
        assert column({"x": [each.strftime(form) for each in moments]}, "x") == column(
            {"x": np.array(moments, "M8[s]")}, "x"
        )


def test_a_time_as_a_level_has_one_spelling():
    times = [datetime(2024, 1, 1, 8), datetime(2024, 1, 1, 9)] * 2
    for term, x in (("C(x)", times), ("x", pd.Categorical(times))):
        model = om.fit(f"y ~ {term}", {"x": x, "y": [0, 0, 1, 1]})
        assert list(model.coef) == ["Intercept", "x[2024-01-01 09:00:00]"]
        assert np.isfinite(model.predict({"x": times})).all()


def test_levels_that_differ_by_an_unseen_character_are_refused():
    with pytest.raises(OddsmithError, match="how they were typed"):
        om.fit("y ~ x", {"x": ["a", "a\0", "b"] * 2, "y": [0, 1] * 3})
