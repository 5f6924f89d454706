"""A threshold on an ordered or labelled scale, by code or by label."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from matplotlib import pyplot

import oddsmith as om
from answers import quietly

LABELS = {1: "primary", 2: "lower", 4: "upper", 5: "degree"}
RANDOM = np.random.default_rng(5)
CODES = pd.DataFrame({"school": RANDOM.choice(list(LABELS), 400), "age": RANDOM.normal(50, 9, 400)})
CODES["ill"] = (RANDOM.random(400) < 0.1 + CODES.school / 8).astype(int)
WORDS = CODES.assign(school=CODES.school.map(LABELS))


def two_by_two(exposed, events=CODES.ill):
    odds = [events[rows].sum() / (1 - events[rows]).sum() for rows in (~exposed, exposed)]
    return pytest.approx([np.log(odds[0]), np.log(odds[1] / odds[0])])


def saved_with_labels(path, table=CODES, labels=LABELS):
    pyreadstat.write_sav(table, path, variable_value_labels={"school": labels})
    return path


@pytest.fixture
def sav(tmp_path):
    return saved_with_labels(tmp_path / "school.sav")


@pytest.mark.parametrize(
    ("term", "passing"),
    [
        ("school >= 3", [4, 5]),
        ("school > 4", [5]),
        ("school >= 'upper'", [4, 5]),
        ("'lower' >= school", [1, 2]),
        ("2 <= school < 'degree'", [2, 4]),
        ("not (school < 2 or school > 4)", [2, 4]),
    ],
)
def test_a_labelled_scale(sav, term, passing):
    model = om.fit(f"ill ~ ({term})", sav)
    assert list(model.coef) == ["Intercept", term]
    assert list(model.coef.values()) == two_by_two(CODES.school.isin(passing))


def test_an_ordered_category_takes_a_label_but_has_no_codes(tmp_path):
    order = list(LABELS.values())
    ordered = WORDS.astype({"school": pd.CategoricalDtype(order, ordered=True)})
    ordered.to_parquet(path := tmp_path / "a.parquet")
    for data in (ordered, path, pl.from_pandas(WORDS).cast({"school": pl.Enum(order)})):
        found = om.fit("ill ~ (school > 'lower')", data).coef
        assert list(found.values()) == two_by_two(CODES.school > 2)
        with pytest.raises(om.OddsmithError, match=r"no codes.*'primary', 'lower'"):
            om.fit("ill ~ (school > 2)", data)
        with pytest.raises(om.OddsmithError, match="Did you mean 'lower'"):
            om.fit("ill ~ (school > 'lowre')", data)
    with pytest.raises(om.OddsmithError, match="cannot order"):
        om.fit("ill ~ (school > 'lower')", WORDS.astype({"school": "category"}))


@pytest.mark.parametrize("term", ["school >= 3", "school >= 'upper'"])
@pytest.mark.parametrize(
    "new", [CODES, CODES.astype(float), WORDS], ids=["codes", "floats", "words"]
)
def test_new_data_may_hold_codes_or_labels(sav, tmp_path, term, new):
    om.fit(f"ill ~ ({term})", sav).save(tmp_path / "model.json")
    model = om.load(tmp_path / "model.json")
    expected = pytest.approx(CODES.groupby(CODES.school >= 3).ill.transform("mean").tolist())
    new.to_csv(csv := tmp_path / "new.csv", index=False)
    for data in (new, csv, sav):
        assert model.predict(data).tolist() == expected
    found = duckdb.from_df(new).select(model.to_sql("duckdb")).fetchall()
    assert [value for (value,) in found] == expected
    new.to_sql("t", database := sqlite3.connect(":memory:"))
    found = database.execute(f"select {model.to_sql('sqlite')} from t").fetchall()
    database.close()
    assert [value for (value,) in found] == expected


def test_a_threshold_as_the_outcome(sav, tmp_path):
    fitted = om.fit("(school >= 'upper') ~ ill", sav)
    assert list(fitted.coef.values()) == two_by_two(CODES.ill == 1, CODES.school >= 4)
    fitted.save(tmp_path / "model.json")
    for new in (CODES, WORDS):
        found = om.load(tmp_path / "model.json").performance(new)
        assert found["estimate"] == pytest.approx(fitted.performance()["estimate"])


@pytest.mark.parametrize(("code", "label"), [(6, "Refused"), (99, "Ei vastausta")])
def test_a_non_answer_is_on_neither_side(tmp_path, code, label):
    table = pd.concat([CODES, CODES[:30].assign(school=code)])
    path = saved_with_labels(tmp_path / "a.sav", table, LABELS | {code: label})
    with pytest.raises(om.OddsmithError, match=f"'{label}' in row 401, which is not on its scale"):
        om.fit("ill ~ (school >= 3)", path)
    for named in (code, label):
        model = quietly(om.fit, "ill ~ (school >= 3)", om.source(path, missing={"school": named}))
        assert list(model.coef.values()) == two_by_two(CODES.school >= 3)
        for new in (path, table):
            assert np.isnan(quietly(model.predict, new)).tolist() == [False] * 400 + [True] * 30


def test_an_unknown_level_gets_no_prediction(sav):
    model, new = om.fit("ill ~ (school >= 3)", sav), pd.DataFrame({"school": ["doctorate"]})
    with pytest.raises(om.OddsmithError, match="'doctorate' in row 1"):
        model.predict(new)
    assert duckdb.from_df(new).select(model.to_sql("duckdb")).fetchall() == [(None,)]


@pytest.mark.parametrize("fit", [om.fit, om.scorecard, om.risk_score, om.find_conditions])
def test_every_kind_of_model_keeps_the_scale(sav, tmp_path, fit):
    model = quietly(fit, "ill ~ (school >= 'upper') + age", sav)
    model.save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").predict(CODES) == pytest.approx(model.predict(sav))
    quietly(model.report, tmp_path / "report.html")
    quietly(model.validate)
    pyplot.close("all")
