"""Exported models, run on real engines, give what `predict` gives."""

import json
import sqlite3
import subprocess
import warnings
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import oddsmith as om
from oddsmith.analysis.tables.explain import term_names
from oddsmith.cli import main
from oddsmith.model.export.javascript import term_functions
from oddsmith.model.points import Points
from services import program

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.core.errors.OddsmithWarning")

ENGINES = ["duckdb", "sqlite", "postgresql", "spark", "javascript"]
ODD = [
    "it's",
    'say "hi"',
    "a\\",
    "x'); DROP TABLE t; --",
    "${a}",
    "</script>",
    "a\nb",
    "東京",
    "%s",
]
ODD_NAME = "o'd\"d`; \\--"
POSTGRES_TYPES = {"double": "float8", "float": "real", "int64": "bigint", "string": "text"}
POSTGRES_TYPES |= {"date32[day]": "date", "timestamp[us]": "timestamp", "bool": "boolean"}


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def plain(value):
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, date) else value


def names_of(table):
    return ['"' + name.replace('"', '""') + '"' for name in table.column_names]


def on_duckdb(sql, t):
    return duckdb.connect().execute(f"SELECT {sql} FROM t").fetchall()


def on_sqlite(sql, table):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE t ({', '.join(names_of(table))})")
    marks = ", ".join("?" * table.num_columns)
    database.executemany(
        f"INSERT INTO t VALUES ({marks})", [[*map(plain, r)] for r in rows_of(table)]
    )
    return database.execute(f"SELECT {sql} FROM t").fetchall()


def on_postgres(connection, sql, table):
    types = [POSTGRES_TYPES.get(str(each), "numeric") for each in table.schema.types]
    columns = ", ".join(map(" ".join, zip(names_of(table), types, strict=True)))
    connection.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})")
    with connection.cursor().copy("COPY t FROM STDIN") as copy:
        for row in rows_of(table):
            copy.write_row(row)
    return connection.execute(f"SELECT {sql} FROM t").fetchall()


def on_spark(session, sql, table):
    names = table.column_names
    frame = session.createDataFrame(table.rename_columns([f"c{at}" for at in range(len(names))]))
    frame.toDF(*names).createOrReplaceTempView("t")
    return session.sql(f"SELECT {sql} FROM t").collect()


def in_node(model, table):
    def cell(value):
        return str(value) if isinstance(value, int) and abs(value) > 2**53 else plain(value)

    cases = [{name: cell(value) for name, value in row.items()} for row in table.to_pylist()]
    script = (
        f"console.log(JSON.stringify({json.dumps(cases)}.map({term_functions(model._record)})))"
    )
    done = subprocess.run([program("node")], input=script, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[-500:]
    return np.array(json.loads(done.stdout), float)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


def select(engine, request, sql, table):
    """The query's rows, with NaN for NULL."""
    if engine == "postgresql":
        rows = on_postgres(request.getfixturevalue("postgres"), sql, table)
    elif engine == "spark":
        rows = on_spark(request.getfixturevalue("spark"), sql, table)
    else:
        rows = {"duckdb": on_duckdb, "sqlite": on_sqlite}[engine](sql, table)
    assert all(value == value for row in rows for value in row), "NaN, not NULL"
    return np.array(rows, float)


@pytest.fixture
def run(engine, request):
    """What the engine makes of a model on a table, with NaN for NULL."""

    def run(model, table, **options):
        if engine == "javascript":
            return expit(in_node(model, table).sum(axis=1) + model.coef.get("Intercept", 0))
        return select(engine, request, model.to_sql(engine, **options), table)[:, 0]

    return run


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-300)


def people(rows, seed, gaps=0.0, **more):
    random = np.random.default_rng(seed)

    def pick(*values):
        return [values[at] for at in random.integers(len(values), size=rows)]

    day = random.integers(1500, size=rows).tolist()
    columns = {
        "x": random.normal(size=rows).round(1).tolist(),
        "size": pick(0.1, 0.5, 1.0, 1.7, 8.0, 1000.0, 2.0**29),
        "age": random.integers(18, 90, rows).tolist(),
        "visits": pick(1, 2, 3, 7),
        "code": pick(-9, -1, 0, 3, 5, 12),
        "dose": pick(0.0, -0.0, 0.1, 1.7, 2.0),
        "price": pick(Decimal("1.10"), Decimal("1.70"), Decimal("2.00")),
        "id": pick(2**60, 2**60 + 1, 2**60 + 2),
        "bit": pick(0, 1),
        "flag": pick(True, False),
        "smoker": pick("yes", "no"),
        "race": pick("black", "white", "other", "asian"),
        "home": pick("black", "white", "yes"),
        "city": pick("École", "ÉCOLE", "ΟΔΟΣ", "Οδος", "İzmir", "МОСКВА", "москва", "Rome", "ROME"),
        ODD_NAME: pick(*ODD),
        "day": [date(2020, 1, 1) + timedelta(each) for each in day],
        "wave": pick(date(1969, 12, 31), date(2021, 1, 1), date(2022, 6, 30)),
        "time": [datetime(2020, 12, 31, 22) + timedelta(minutes=each // 10 * 10) for each in day],
    }
    for name, values in more.items():
        columns[name] = [
            new if random.random() < 0.3 else old
            for old, new in zip(columns[name], pick(*values), strict=True)
        ]
    holed = {
        name: [None if random.random() < gaps else each for each in values]
        for name, values in columns.items()
    }
    return pa.table({**holed, "y": pick(0, 1)})


FITTED = people(1500, 1, 0.02)
NEW = people(
    300,
    2,
    0.04,
    x=[np.nan, 0.5, -7.5, 9.0],
    race=[" white\t", "\u3000black\u00a0", "", "NA", "martian", "white"],
    smoker=["YES", "True", "No", "FALSE", "maybe"],
    home=["TRUE", "white"],
    visits=[4, 2, 1],
    id=[2**60 + 3, 2**60],
    day=[date(2022, 1, 1)],
)
FORMULAS = [
    "1",
    "x + age + bit + flag + price",
    "(x >= 0.5) + (18 <= age < 65) + (0.5 < x) + (price >= 1.7) + (x > dose) + (flag == true)",
    "(x > 0 and age > 50) + (x > 0 or flag) + (not (flag or bit == 1)) + (x >= 1 and not "
    "missing(x))",
    "(visits in [1, 7]) + (dose not in [0, 1.7]) + (race in ['black', 'other']) + (race != "
    "'white')",
    "race + smoker + (home == true) + missing(city)",
    "(race == home) + (smoker != home) + (C(visits) == C(code)) + (lower(race) == lower(home))",
    "C(visits) + C(dose) + C(flag) + C(wave) + C(price) + C(age > 50)",
    "C(id) + (code == '3')",
    f"(id > {2**60 + 1}) + (id in [{2**60}])",
    "lower(city)",
    "(lower(city) == 'école') + (lower(city) in ['οδος', 'rome'])",
    "bins(age, [40, 65]) + bins(code, [0, 5], special=[-9, -1], missing=True) + bins(x, [0.1])",
    "groups(race, [['black', 'other']]) + groups(visits, [[1, 2], [3]], other=3, missing=True)",
    "(groups(race, [['black', 'other']]) == home) + (bins(age, [40]) == '<40') + missing(bins(x, "
    "[0]))",
    "spline(x, 5) + spline(age, knots=[30, 50, 70]):smoker",
    "year(day) + days(time) + (day >= '2022-01-01') + (time < '2021-01-01 06:00') + (day > wave)",
    "I(age / visits) + I(age / 10 * x - 1 / 2 * bit) + I(-x^2) + I(size^-0.5) + I(flag / (1 + "
    "flag))",
    "log(size) + sqrt(age) + exp(x) + abs(x) + (log10(size) >= 3) + (log2(size) > 29) + log2(age)",
    "race * smoker * flag + x:race + age:x",
    "race:smoker - 1",
    "race:C(visits):x",
    "`" + ODD_NAME.replace("`", "``") + "`",
]


@pytest.fixture(scope="module", params=FORMULAS)
def model(request):
    return om.fit(f"y ~ {request.param}", FITTED)


def test_each_kind_of_term(run, model):
    expected = model.predict(NEW)
    assert np.isfinite(expected).sum() > 50
    assert_same(run(model, NEW), expected)


def test_offset(run):
    model = om.fit("y ~ race", FITTED, offset="x")
    assert_same(run(model, NEW), model.predict(NEW))


def test_combinations_that_aliasing_left_undetermined(run):
    data = people(600, 3).to_pandas()
    data = data[~((data.race == "other") & (data.visits > 2))]
    data = data[~((data.race == "asian") & (data.visits == 2))]
    data["code"], data["smoker"] = 2 * data.bit + 1, np.where(data.race == "white", "yes", "no")
    model = om.fit("y ~ race * C(visits) + bit + code + smoker", data)
    new = people(1500, 4, code=[1, 3])
    expected = model.predict(new)
    assert len(model.aliased) == 5 and 20 < np.isfinite(expected).sum() < 200
    assert_same(run(model, new), expected)


@pytest.mark.parametrize("engine", ["duckdb", "postgresql", "spark"])
def test_float32_is_compared_at_its_own_precision(run):
    formula = "y ~ (size >= 1.7) + (x in [0.1, 0.3]) + C(dose) + bins(x, [0.7]) + (x >= price) + x"
    model = om.fit(formula, FITTED)
    new = NEW
    for name in ("size", "x", "dose"):
        new = new.set_column(new.column_names.index(name), name, new[name].cast(pa.float32()))
    assert_same(run(model, new), model.predict(new))


def test_columns_stored_as_other_types(run):
    model = om.fit("y ~ bit + flag + smoker + (code == '3')", FITTED)
    new = pa.table(
        {
            "bit": [True, False, True, None, True],
            "flag": [1, 0, 0, 1, 1],
            "smoker": [True, False, True, True, True],
            "code": [3.0, 5.0, 3.0, 3.0, np.nan],
        }
    )
    assert np.isfinite(model.predict(new)).sum() == 3
    assert_same(run(model, new), model.predict(new))


def by_level(term, levels, make=list):
    """A model in which each level has a probability of its own."""
    x = make([level for level in levels for _ in range(10)])
    return om.fit(f"y ~ {term}", {"x": x, "y": [at % 10 <= at // 10 for at in range(len(x))]})


FLOATS = [0.3, 0.1 + 0.2, 1e-5, 1e7, 1e15, 2.0, 1.1, -0.0]


@pytest.mark.parametrize(
    "cells",
    [
        [*FLOATS, 1.0, np.nan, None],
        [Decimal(each) for each in ("0.30", "1.10", "2.00", "0.00", "7.50")],
        [0, 1, 2, 10**7],
    ],
    ids=["floats", "decimals", "integers"],
)
@pytest.mark.parametrize("term", ["x", "(x in [2, 0.3])", "groups(x, [[2, 1.1]])"])
def test_levels_that_are_numbers_match_however_they_are_stored(run, term, cells):
    model, new = by_level(term, FLOATS, pd.Categorical), pa.table({"x": cells})
    assert_same(run(model, new), model.predict(new))


def test_levels_in_other_spellings(run):
    for levels, cells in (
        (["01", "2", "3", "3.0", "v1"], ["2.00", "3.0", "3.00", "1", "01", "v1.0", "20", "2.01"]),
        ([date(2021, 1, 1), date(2021, 1, 2)], [datetime(2021, 1, 2), datetime(2021, 1, 1, 8)]),
        ([2**60, 2**60 + 1], [2**60 + 1, 2**60 + 2]),
    ):
        model, new = by_level("x", levels, pd.Categorical), pa.table({"x": cells})
        assert_same(run(model, new), model.predict(new))
    new = pa.table({"x": ["250", "250.0", "250.00"]})
    for term in ("(x == '250')", "(x == 250)", "groups(x, [['250'], ['a']], other='a')"):
        model = by_level(term, ["250", "a", "b", "c"], pd.Categorical)
        assert_same(run(model, new), model.predict(new))
    new = pa.table({"x": [Decimal("1.00"), Decimal("0.00")]})
    assert_same(run(by_level("x", [True, False]), new), [0.1, 0.2])


def test_a_level_in_another_letter_case_has_no_score(run):
    model = om.from_odds(1, {"x in ['white', 'École', 'WHITE']": 3})
    cells = ["white", "WHITE", "École", "black", "White", "école", None]
    assert_same(run(model, pa.table({"x": cells})), [0.75, 0.75, 0.75, 0.5, *[np.nan] * 3])
    with pytest.raises(om.OddsmithError, match="letter case"):
        model.predict({"x": "White"})


@pytest.mark.parametrize("term", ["x", "(x in ['é', 'ê\u0323', '2'])", "groups(x, [['é', '2']])"])
def test_a_level_is_one_however_it_is_typed(run, term):
    model = by_level(term, ["é", "e\u0301", "ê\u0323", "2", "b"])
    new = pa.table({"x": ["é", "e\u0301", "ê\u0323", "ệ"]})
    expected = model.predict(new)
    assert np.isfinite(expected).all() and (expected[::2] == expected[1::2]).all()
    assert_same(run(model, new), expected)


@pytest.mark.parametrize(
    "terms", ["x + bit", "(x > 0) + (s == 'a') + bit", "bins(x, [0], missing=True) + s"]
)
def test_codes_that_were_missing_in_the_fit_stay_so(run, tmp_path, terms):
    columns = {
        "x": [-99, 1, -1, 2, 3] * 12,
        "s": ["a", "?", "b", "a"] * 15,
        "bit": [0, 1, -99] * 20,
    }
    table = pa.table(columns | {"y": [at % 7 < 3 for at in range(60)]})
    told = om.source(table, missing=[-99, "?"])
    om.fit(f"y ~ {terms}", told).save(tmp_path / "model.json")
    model = om.load(tmp_path / "model.json")
    expected = model.predict(told)
    assert np.isnan(expected).any()
    assert_same(model.predict(table), expected)
    assert_same(run(model, table), expected)
    assert_same(*(model.performance(each)["estimate"] for each in (table, told)))


@pytest.mark.parametrize(
    ("term", "cells", "code", "stored"),
    [
        ("days(x)", ["2020-01-05", "2021-03-01"], "1900-01-01", None),
        ("year(x)", ["13/01/2020", "14/03/2021"], "31/12/9999", date(9999, 12, 31)),
        ("(x > '2021-01-01')", [date(2020, 1, 5), date(2021, 3, 1)], "1.1.1900", date(1900, 1, 1)),
        ("x", [2.5, 4.0], 1e30, 1e30),
        ("x", [2.5, 4.0], np.inf, np.inf),
        ("x", ["$1,200.50", "$4.25"], "$9,999", 9999.0),
        ("x", ["1.200,5", "4,25"], "-9.999,5", -9999.5),
        ("(x == 'a')", ["a", "b"], -99, "-99.0"),
        ("(x == 'a')", ["a", "b"], "refus\u00e9", "refuse\u0301"),
    ],
)
def test_a_missing_code_matches_however_it_is_stored(run, tmp_path, term, cells, code, stored):
    stored = code if stored is None else stored
    typed = stored if type(stored) is type(cells[0]) else code
    y = [1, 0, 0, 1, 0, 1, 1, 1, 1]
    told = om.source({"x": [*cells * 4, typed], "y": y}, missing=code)
    om.fit(f"y ~ {term}", told).save(tmp_path / "model.json")
    model = om.load(tmp_path / "model.json")
    assert_same(model.predict(told), [0.5, 0.75] * 4 + [np.nan])
    new = pa.table({"x": [stored]})
    assert_same(model.predict(new), [np.nan])
    assert_same(run(model, new), [np.nan])


@pytest.mark.parametrize("missing", [["", -99], []])
@pytest.mark.parametrize("term", ["x", "lower(x)", "groups(x, [['DE']], missing=True)"])
def test_a_level_na_is_no_gap_in_new_data(run, tmp_path, term, missing):
    table = pa.table({"x": ["DE", "NA"] * 4 + [None] * 3, "y": [1, 0, 0, 1, 0, 1, 1, 1, 0, 0, 1]})
    om.fit(f"y ~ {term}", om.source(table, missing=missing)).save(tmp_path / "model.json")
    model = om.load(tmp_path / "model.json")
    expected = [0.5, 0.75] * 4 + [1 / 3 if "missing" in term else np.nan] * 3
    assert_same(model.predict(table), expected)
    assert_same(run(model, table), expected)
    assert_same(model.predict(om.source(table, missing="NA"))[1], expected[-1])


def test_a_word_that_was_missing_in_the_fit_stays_so(tmp_path):
    path, scored = tmp_path / "data.csv", tmp_path / "scored.csv"
    path.write_text("x,y\n2,1\n2,0\n5,1\n5,0\n5,1\n5,1\nrefused,1\n")
    model = om.fit("y ~ x", om.source(path, missing="refused"))
    expected = [0.5] * 2 + [0.75] * 4 + [np.nan]
    model.write_predictions(path, scored)
    assert_same(pd.read_csv(scored)["probability"].to_numpy(), expected)
    assert_same(model.predict(path), expected)
    assert_same(model.predict({"x": ["2", "n/a", "refused"]}), [0.5, np.nan, np.nan])
    assert_same(model.performance(path)["estimate"], model.performance()["estimate"])


def test_no_date_is_guessed(run):
    cells = ["01/02/2021", "01/02/03", "2021", "today", "infinity", "2021-01-01 08:00 PM", ""]
    new = pa.table({"x": ["2021-01-01 08:00:00+02", "2021-01-01T08:00:00Z", *cells]})
    found = run(om.from_odds(1, {"days(x) == 18628 + 1 / 3": 3}), new)
    assert_same(found, [0.75, 0.75, *[np.nan] * len(cells)])


@pytest.mark.parametrize("engine", ENGINES[:-1])
def test_a_collation_changes_nothing(engine, request):
    cells = "('a'), ('A'), ('na'), ('NA'), ('I')"
    model = om.from_odds(1, {"C(x) == 'a'": 3, "lower(x) == 'i'": 4})
    collation = {"postgresql": "loose", "spark": "UTF8_LCASE"}.get(engine, "NOCASE")
    query = (
        f"WITH u (c) AS (VALUES {cells}), t AS (SELECT c COLLATE {collation} AS x FROM u) "
        f"SELECT {model.to_sql(engine)} FROM t"
    )
    if engine == "spark":
        rows = request.getfixturevalue("spark").sql(query).collect()
    elif engine == "postgresql":
        database = request.getfixturevalue("postgres")
        database.execute(
            "CREATE COLLATION loose "
            "(provider = icu, locale = 'tr-u-ks-level2', deterministic = false)"
        )
        rows = database.execute(query).fetchall()
    else:
        rows = (
            (duckdb if engine == "duckdb" else sqlite3)
            .connect(":memory:")
            .execute(query)
            .fetchall()
        )
    assert_same(np.array([row[0] for row in rows], float), [0.75, 0.5, 0.5, np.nan, 0.8])


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "spark", "javascript"])
def test_numbers_and_dates_stored_as_text(run):
    model = om.fit("y ~ x + days(time)", FITTED)
    times = ["2021-01-01 03:00:00.5", "2021-01-01", "2021-01-01", "2021-01-01", "NA"]
    new = pa.table({"x": [" 1.5", "2", "", "NA", "1"], "time": times})
    assert_same(run(model, new), model.predict(new))


@pytest.mark.parametrize(
    ("term", "bad"),
    [
        ("log(x)", [0, -1]),
        ("log10(x)", [0, -1]),
        ("sqrt(x)", [-1]),
        ("I(1 / x)", [0]),
        ("I(x^-1)", [0]),
        ("I(x^0.5)", [-4]),
        ("exp(x)", [1000]),
        ("x", [np.inf, -np.inf]),
    ],
)
def test_no_finite_value_is_null(run, term, bad):
    model = om.from_odds(0.5, {term: 1.5})
    found = run(model, pa.table({"x": [2.0, *map(float, bad)]}))
    assert_same(found, [model.predict({"x": 2.0})[0], *[np.nan] * len(bad)])


def test_extreme_log_odds(run):
    model = om.from_odds(1, {"x": np.e, "exp(-abs(x))": 2})
    new = pa.table({"x": [-1e300, -5000, -720, -600, -40, 40, 720, 5000, 1e300, None]})
    assert_same(run(model, new), model.predict(new))


def test_2000_terms(run):
    model = om.from_odds(0.1, {f"x >= {at}": 1 + (at % 7 - 3) / 50 for at in range(2000)})
    new = pa.table({"x": [-1.0, 700.0, 1999.0, None]})
    assert_same(run(model, new), model.predict(new))


def test_5000_levels(run):
    small = om.fit("y ~ race", FITTED)._record
    factor = replace(small.design.factors[0], levels=tuple(f"r{at}" for at in range(5000)))
    design = replace(small.design, factors=(factor,))
    model = om.Model(replace(small, design=design, coefficients=np.sin(np.arange(5000.0))))
    new = pa.table({"race": ["r0", "r17", "r4999", "r5000", None]})
    assert_same(run(model, new), model.predict(new))


@pytest.mark.parametrize("engine", ENGINES[:-1])
def test_points(run):
    known = om.from_odds(np.exp(-3 + 0.7), {"age >= 65": np.exp(0.7 * 3), "x < 0": np.exp(-1.4)})
    model = om.Model(replace(known._record, origin=Points(-3, 0.7)))
    new = pa.table({"age": [70, 70, 20, None], "x": [1.0, -1.0, -1.0, 1.0]})
    np.testing.assert_array_equal(run(model, new, points=True), [4, 2, -1, np.nan])
    assert_same(run(model, new), model.predict(new))


@given(st.lists(st.text(min_size=1).map(str.strip), min_size=1, max_size=4))
def test_any_text_stays_text(levels):
    listed = ", ".join("'" + level.replace("'", "''") + "'" for level in levels)
    model = om.from_odds(1, {f"C(s) in [{listed}]": 3})
    new = pa.table({"s": [*levels, *["other"] * 9, *"vwxyz"]})
    with warnings.catch_warnings(action="ignore"):
        expected = model.predict(new)
    for dialect, on in (("duckdb", on_duckdb), ("sqlite", on_sqlite)):
        assert_same(np.array(on(model.to_sql(dialect), new), float)[:, 0], expected)


def test_a_missing_column_is_an_error_in_sqlite():
    with pytest.raises(sqlite3.OperationalError, match="no such column: race"):
        on_sqlite(om.fit("y ~ race", FITTED).to_sql("sqlite"), pa.table({"x": [1]}))


def test_javascript_gives_each_term_as_explain_does():
    model = om.fit(f"y ~ race * x + {FORMULAS[-1]}", FITTED, offset="dose")
    assert not any(each in term_functions(model._record) for each in ("</", "<!--"))
    found, explained = in_node(model, NEW), model.explain(NEW)
    expected = np.log([explained[name] for name in term_names(model._record)]).T
    scored = np.isfinite(expected).all(axis=1)
    np.testing.assert_allclose(found[scored], expected[scored], atol=1e-12)
    np.testing.assert_array_equal(np.isnan(found[:, 1]), np.isnan(NEW["x"].to_numpy()))


def test_refusals():
    model = om.from_odds(1, {"`${x}`": 2, "s == 'a\0'": 2})
    with pytest.raises(om.OddsmithError, match="Did you mean 'sqlite'"):
        model.to_sql("sqlit")
    with pytest.raises(om.OddsmithError, match="no points"):
        model.to_sql("sqlite", points=True)
    with pytest.raises(om.OddsmithError, match="as a variable"):
        model.to_sql("spark")
    with pytest.raises(om.OddsmithError, match="null character"):
        model.to_sql("postgres")
    with pytest.raises(om.OddsmithError, match="limit"):
        om.from_odds(1, {"log2(" * 12 + "x" + ")" * 12: 2}).to_sql("duckdb")


def test_command(tmp_path, capsys):
    model, path = om.fit("y ~ lower(city) + x", FITTED), str(tmp_path / "model.json")
    model.save(path)
    assert main(["sql", path, "--dialect", "DuckDB"]) == 0
    assert_same(np.array(on_duckdb(capsys.readouterr().out, NEW), float)[:, 0], model.predict(NEW))
    assert main(["sql", path, "--dialect", "duckdb", "--points"]) == 2


@pytest.mark.parametrize("engine", ENGINES[:-1])
@pytest.mark.parametrize("build", ["risk_score", "scorecard"])
def test_built_points_models(run, build):
    data = people(3000, 5, 0.05).to_pandas()
    risk = data.x.fillna(1) + data.age.fillna(50) / 30 + (data.race == "white") - 2
    data["y"] = np.random.default_rng(0).random(len(data)) < expit(risk)
    model = getattr(om, build)("y ~ x + age + race", data)
    assert len(np.unique(model.points(NEW))) > 5
    np.testing.assert_array_equal(run(model, NEW, points=True), model.points(NEW))
    assert_same(run(model, NEW), model.predict(NEW))


@pytest.mark.parametrize("build", ["risk_score", "find_conditions"])
@pytest.mark.parametrize("column", ["job", "lower(job)"])
def test_a_searched_column_has_no_score_at_an_unseen_level(run, build, column):
    jobs = ["a", "b", "c", None] * 100
    y = [int((job == "a") != (at % 7 == 0)) for at, job in enumerate(jobs)]
    model = getattr(om, build)(f"y ~ {column}", {"job": jobs, "y": y})
    new = pa.table({"job": ["a", "b", "c", None, "typo"]})
    assert np.isnan(model.predict(new)).tolist() == [False] * 4 + [True]
    assert_same(run(model, new), model.predict(new))


@pytest.mark.parametrize("engine", ENGINES[:4])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x * smoker + race + spline(age, 3)", {"reference": {"grade": "it's"}}),
        ("x + bit + I(2 * bit) + I(bit * bit * visits) + I(visits * bit) - 1", {}),
        ("1", {}),
        ("x * smoker + race", {"family": "ordinal", "order": ODD[:4], "offset": "dose"}),
    ],
)
def test_each_level_of_an_outcome_has_its_probability(engine, request, terms, options):
    train = people(400, 1).append_column("grade", [np.resize(ODD[:4], 400)])
    model = om.fit(f"grade ~ {terms}", train, **{"family": "multinomial"} | options)
    new = people(120, 2, gaps=0.05, race=["unseen"], x=[-1e300, -1e6, -500.0, 500.0, 1e6, 1e300])
    expected = model.predict(new)
    assert_same(select(engine, request, model.to_sql(engine), new), expected)
    one = model.to_sql(engine, outcome=model.outcomes[1])
    assert_same(select(engine, request, one, new)[:, 0], expected[:, 1])


def test_levels_are_named_in_sql_and_on_the_command_line(tmp_path, capsys):
    table = people(200, 1)
    model = om.fit("visits ~ x", table, family="ordinal")
    found = duckdb.from_arrow(table).project(model.to_sql("duckdb"))
    assert found.columns == [f"probability_{level}" for level in (1, 2, 3, 7)]
    model.save(path := tmp_path / "model.json")
    main(["sql", str(path), "--dialect", "sqlite", "--outcome", "7"])
    assert capsys.readouterr().out.strip() == model.to_sql("sqlite", outcome=7.0)
    with pytest.raises(
        om.OddsmithError, match=r"no level 4\. The levels are '1', '2', '3' and '7'"
    ):
        model.to_sql("duckdb", outcome=4)
    with pytest.raises(om.OddsmithError, match="only for multinomial and ordinal"):
        om.fit("y ~ x", table).to_sql("duckdb", outcome=1)
