"""Standard SQL, run on four real engines, gives what `predict`, `points` and `reasons` give."""

import sqlite3
from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import oddsmith as om
from loans import loans
from model.export.test_sql import on_duckdb, on_postgres, on_spark, on_sqlite

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.core.errors.OddsmithWarning")

LOANS = loans(1500).assign(
    job=lambda t: t["job"].where(t.index % 30 > 0),
    zone=lambda t: t.index % 3 + t["bad"] * (t.index % 2),
    opened=lambda t: [date(2020, 1, 1) + timedelta(int(x)) for x in 9 * t["age"] + 200 * t["bad"]],
    phone=lambda t: np.where(t["noise"] + t["bad"] > 0.5, "Yes", "No"),
    twice=lambda t: 2 * t["age"],
)
NEW = LOANS[:300].assign(
    job=lambda t: t["job"].where(t.index % 17 > 0, "pilot"),
    twice=lambda t: t["twice"] + (t.index % 7 == 0),
)
TABLE = pa.Table.from_pandas(NEW, preserve_index=False)
for name in ("job", "phone"):
    TABLE = TABLE.drop_columns(name).append_column(name, TABLE[name].cast(pa.string()))


@pytest.fixture(params=["duckdb", "sqlite", "postgresql", "spark"])
def select(request):
    """The rows of `SELECT sql FROM t`."""

    def run(sql, table=TABLE):
        if request.param == "postgresql":
            return on_postgres(request.getfixturevalue("postgres"), sql, table)
        if request.param == "spark":
            session = request.getfixturevalue("spark")
            session.conf.set("spark.sql.ansi.doubleQuotedIdentifiers", '"' in sql)
            try:
                return on_spark(session, sql, table)
            finally:
                session.conf.unset("spark.sql.ansi.doubleQuotedIdentifiers")
        return {"duckdb": on_duckdb, "sqlite": on_sqlite}[request.param](sql, table)

    return run


def cards():
    columns = "bad ~ income + age + job + owner + phone"
    controls = {"special": {"income": {"No": [-9, -8]}}, "unseen": "worst", "missing_bin": "worst"}
    return [
        om.scorecard(columns, LOANS, special=[-9]),
        om.scorecard(f"{columns} + C(zone) + days(opened)", LOANS, base_score=0, **controls),
        om.risk_score(columns, LOANS),
    ]


def test_probabilities(select):
    formulas = [
        "job * age + owner + (income >= 30 and not owner) + C(zone)",
        "log(age) + I(age / 7) + I(age^2) + sqrt(age):owner + log2(age) + exp(noise) + abs(noise)",
        "spline(age, 4) + bins(income, [20, 40], missing=True, special=[-9]) + missing(job)",
        "(job in ['clerk', 'tutor']) + (30 <= age < 50) + (opened >= '2021-03-01') + (zone != 1)",
        "(phone == 'yes') + groups(job, [['clerk', 'tutor']]) + age + twice - 1",
    ]
    models = [om.fit(f"bad ~ {each}", LOANS) for each in formulas]
    models += [
        om.fit(
            "bad ~ income + lower(job)", om.source(LOANS, missing={"income": -9}), offset="noise"
        ),
        om.find_conditions("bad ~ job + age + income", LOANS),
        om.from_odds(0.1, {"age >= 65": 2.5}),
        *cards(),
    ]
    found = np.array(select(", ".join(each.to_sql("ansi") for each in models)), float)
    for model, column in zip(models, found.T, strict=True):
        np.testing.assert_allclose(column, model.predict(NEW), rtol=1e-9, err_msg=model.formula)


def test_the_databases_own_dialects_take_merged_bins():
    card = cards()[1]
    for dialect, run in (("duckdb", on_duckdb), ("sqlite", on_sqlite)):
        found = np.array(run(card.to_sql(dialect, points=True), TABLE), float)[:, 0]
        np.testing.assert_array_equal(found, card.points(NEW))


def test_points_and_reason_codes(select):
    for card in cards():
        expected = card.reasons(NEW, most=3).to_dict()
        total, query = card.to_sql("ansi", points=True), card.to_sql("ansi", reasons=3, table="t")
        # The comment mark takes out the FROM that `select` adds.
        rows = select(f"{', '.join(expected)}, {total} FROM ({query}) q --")
        assert [list(x) for x in zip(*rows, strict=True)] == [
            *expected.values(),
            expected["points"],
        ]


def test_awkward_names_are_quoted(select):
    names = {"age": 'an "age"', "job": "order", "owner": "user"}
    card = om.scorecard("bad ~ .", LOANS[["bad", *names]].rename(columns=names))
    table = TABLE.select(list(names)).rename_columns(list(names.values()))
    with pytest.warns(om.OddsmithWarning, match="doubleQuotedIdentifiers"):
        sql = card.to_sql("ansi", points=True)
    np.testing.assert_array_equal(np.array(select(sql, table), float)[:, 0], card.points(table))


def test_no_keyword_is_mistaken_for_a_column():
    model = om.from_odds(1, {"xyz >= 1": 3})
    assert model.to_sql("ansi", quote=True).count('"xyz"') == 2
    duck, lite = duckdb.connect(), sqlite3.connect(":memory:")
    for (word,) in duck.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall():
        sql = om.from_odds(1, {f"`{word}` >= 1": 3}).to_sql("ansi")
        for database in (duck, lite):
            found = database.execute(f'SELECT {sql} FROM (SELECT 2 AS "{word}") t').fetchone()
            assert found[0] == pytest.approx(0.75), word


def test_a_card_is_one_plain_case_for_each_column():
    card = om.scorecard("bad ~ age + owner", LOANS, bins={"age": [30, 65]})
    young, middle, old, gap, owner, renter, unknown = card.card()["points"]
    assert " ".join(card.to_sql("ansi", points=True).split()) == (
        f"( CASE WHEN age IS NULL THEN {gap} WHEN age < 30 THEN {young} WHEN age < 65 "
        f"THEN {middle} ELSE {old} END + CASE WHEN owner IS NULL THEN {unknown} "
        f"WHEN owner = TRUE THEN {owner} WHEN owner = FALSE THEN {renter} END )"
    )


def test_a_threshold_on_an_ordered_scale(select):
    scale = pd.CategoricalDtype(["tutor", "clerk", "o'hara; --", "driver"], ordered=True)
    model = om.fit("bad ~ (job > 'clerk')", LOANS.astype({"job": scale}))
    found = np.array(select(model.to_sql("ansi")), float)[:, 0]
    np.testing.assert_allclose(found, model.predict(NEW.replace({"pilot": None})), rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "dialect", "options", "message"),
    [
        ("bad ~ year(opened)", "ansi", {}, r"no way to write year\(opened\)"),
        ("bad ~ slash", "ansi", {}, "Use the dialect of your database"),
        ("bad ~ age", "ansi", {"reasons": True}, "needs a card of points"),
        ("bad ~ age", "ansi", {"table": "t"}, "table= is for the query"),
        ("bad ~ age", "duckdb", {"quote": True}, "Use 'ansi'"),
    ],
)
def test_refusals(formula, dialect, options, message):
    model = om.fit(formula, LOANS.assign(slash=np.where(LOANS["owner"], "a\\", "b")))
    with pytest.raises(om.OddsmithError, match=message):
        model.to_sql(dialect, **options)
