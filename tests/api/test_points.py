"""What a scorecard and a risk score both do as ordinary models."""

import json
import pickle
import runpy
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from answers import quietly
from loans import loans, with_outcome

LOANS = loans(2000)


@pytest.fixture(scope="module", params=["scorecard", "risk_score"])
def build(request):
    return getattr(om, request.param)


@pytest.fixture(scope="module")
def model(build):
    return build("bad ~ .", LOANS)


def test_the_figures_are_those_of_the_points(model):
    risk = model.predict(LOANS)
    assert model.loglik == pytest.approx(np.log(np.where(LOANS["bad"], risk, 1 - risk)).sum())
    np.testing.assert_allclose(model.explain(LOANS)["probability"], risk)
    assert np.isnan(model.coefficients()["p"]).all()
    assert np.isnan(model.odds_ratios()["lower"]).all()
    with pytest.raises(om.OddsmithError):
        model.tests()


@pytest.mark.parametrize("terms", [".", "C(age) + lower(job) + log(age) + (income > 30)"])
def test_sql_gives_the_same_points(build, terms):
    model = build(f"bad ~ {terms}", LOANS)
    totals = duckdb.from_df(LOANS).select(model.to_sql("duckdb", points=True)).fetchall()
    assert [total for (total,) in totals] == model.points(LOANS).tolist()


def test_a_saved_model_keeps_all_that_needs_no_rows(model, tmp_path):
    model.save(tmp_path / "model.json")
    for copy in (om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert isinstance(copy, om.PointsModel)
        assert str(copy) == str(model)
        assert copy.predict(LOANS).tolist() == model.predict(LOANS).tolist()
        assert copy.reasons(LOANS).to_dict() == model.reasons(LOANS).to_dict()
        assert copy.stability(LOANS[:99]).to_dict() == model.stability(LOANS[:99]).to_dict()


@pytest.mark.parametrize(
    "damage",
    [
        lambda points: points.update(log_odds_per_point=0),
        lambda points: points.update(log_odds_at_zero=3),
        lambda points: points["items"].pop(),
        lambda points: points["items"][0]["points"].__setitem__(1, 999),
        lambda points: points["totals"]["event_weights"].pop(),
    ],
)
def test_a_card_that_does_not_match_its_model_is_refused(model, damage, tmp_path):
    model.save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    damage(saved["origin"]["details"])
    path.write_text(json.dumps(saved))
    with pytest.raises(om.OddsmithError, match="damaged"):
        om.load(path)


def test_every_source_and_order_gives_the_same_card(build, tmp_path):
    table = loans(140_000)
    table.to_parquet(tmp_path / "loans.parquet")
    expected = build("bad ~ .", table)
    for data in (tmp_path / "loans.parquet", pl.from_pandas(table.sort_values("bad"))):
        found = build("bad ~ .", data)
        assert found.coef == pytest.approx(expected.coef, rel=1e-8)
    assert expected.performance(table)["estimate"][0] > 0.7


def test_counts_stand_for_rows(build):
    table = LOANS.assign(k=np.arange(len(LOANS)) % 3)
    counted = build("bad ~ .", table, counts="k")
    repeated = table.loc[table.index.repeat(table["k"])].drop(columns="k")
    assert counted.coef == pytest.approx(build("bad ~ .", repeated).coef, rel=1e-8)
    assert counted.stability(table)["psi"] == pytest.approx(0)


def test_weights_move_the_risks_to_their_population(build):
    table = LOANS.assign(w=np.where(LOANS["bad"], 1.0, 10.0))
    risks = build("bad ~ .", table, weights="w").predict(table)
    rate = np.average(table["bad"], weights=table["w"])
    assert np.average(risks, weights=table["w"]) == pytest.approx(rate, rel=0.03)


def test_validation_repeats_the_search(build):
    random = np.random.default_rng(2)
    table = with_outcome({f"x{at}": random.normal(size=300) for at in range(12)}, np.zeros(300))
    result = quietly(build("bad ~ .", table).validate, folds=5).to_pandas().set_index("measure")
    assert result.loc["auc", "apparent"] > 0.6
    assert result.loc["auc", "corrected"] < result.loc["auc", "apparent"] - 0.08


def test_reasons_are_the_largest_losses_against_the_best_bin():
    model = om.scorecard("bad ~ job + owner + age", LOANS, bins={"age": [30, 65]})
    card = model.card().to_pandas().set_index(["column", "bin"])
    lines = {"job": "driver", "owner": "false", "age": "30-64"}
    row = {"job": "driver", "owner": False, "age": 50}
    for against in ("best", "average"):
        marks = {
            name: each["points"].max()
            if against == "best"
            else np.average(each["points"], weights=each["n"])
            for name, each in card.groupby("column")
        }
        lost = sorted((marks[x] - card["points"][x, line], x) for x, line in lines.items())
        reasons = model.reasons(row, against=against).to_pandas().iloc[0]
        assert [reasons["reason_1"], reasons["reason_2"]] == [lost[2][1], lost[1][1]]
        assert [reasons["points_1"], reasons["points_2"]] == pytest.approx([lost[2][0], lost[1][0]])
        assert reasons[["reason_3", "reason_4"]].isna().all()


def test_a_risk_scores_reasons_add_up_to_its_total():
    reasons = om.risk_score("bad ~ .", LOANS).reasons(LOANS, most=7).to_pandas()
    assert reasons.filter(like="points_").sum(axis=1).tolist() == reasons["points"].tolist()


def test_stability_is_the_usual_index():
    model = om.scorecard("bad ~ job + owner", LOANS, bins={"job": [["driver"]]})
    new = loans(1500, seed=4).sort_values("owner")[:1000]
    psi = model.stability(new).to_pandas().set_index("column")
    for column in ("job", "owner"):
        before, after = (each[column].value_counts(normalize=True) for each in (LOANS, new))
        assert psi["psi"][column] == pytest.approx(
            ((after - before) * np.log(after / before)).sum()
        )
    assert psi["shift"].tolist() == ["large", "small", "large"]
    bins = model.stability(new.assign(job="pilot"), by_bin=True).to_pandas()
    assert bins.query("bin == '(unscored)'")["actual"].tolist() == [1, 1]
    with pytest.raises(om.OddsmithError, match="no rows"):
        model.stability(new[:0])


def test_the_whole_card_is_printed_as_text(build):
    table = LOANS.rename(columns={"owner": "<b>own</b>"})
    model = build("bad ~ .", table)
    assert "&lt;b&gt;own" in model._repr_html_()
    assert "<b>own" not in model._repr_html_()
    assert "not shown" not in str(om.scorecard("bad ~ age", table, bins={"age": range(99)}))


def test_with_nothing_to_find_every_row_has_the_common_risk(build, tmp_path):
    table = {"same": [1] * 40, "empty": [None] * 40, "even": [1, 1, 2, 2] * 10, "y": [0, 1] * 20}
    table = pd.DataFrame(table).assign(blank=pd.Series([None] * 40, dtype="string"))
    build("y ~ .", table).save(tmp_path / "model.json")
    model = om.load(tmp_path / "model.json")
    assert model.predict(table) == pytest.approx(0.5, abs=0.005)
    assert len(set(model.points(table))) == 1
    assert "tells the risks apart" in str(model)
    assert model.stability(table)["psi"].tolist() == [0]
    assert set(model.reasons(table)["reason_1"]) == {None}


def test_terms_that_cannot_have_points_are_refused(build):
    for term in ("spline(age)", "age:owner"):
        with pytest.raises(om.OddsmithError, match="cannot be given whole points"):
            build(f"bad ~ job + {term}", LOANS)


CELLS = [
    st.sampled_from([0, 1, None]),
    st.sampled_from([True, False, None]),
    st.sampled_from(["yes", "No", "YES", None]),
    st.sampled_from(["a", "b", "a, b", "(missing)", 'it\'s "x"', None]),
    st.sampled_from([-1e300, -9, 0, 1e-300, 1.7, 3e20, None]),
    st.floats(-5, 5, width=32),
]


@settings(max_examples=40)
@given(st.data(), st.integers(2, 14), st.sampled_from([1, 30]), st.sampled_from(["f4", "f8"]))
def test_any_small_table_gives_a_model_that_scores_its_own_rows(build, data, rows, repeats, width):
    columns = {
        f"x {at}": data.draw(
            st.lists(data.draw(st.sampled_from(CELLS)), min_size=rows, max_size=rows)
        )
        for at in range(2)
    }
    y = [0, 1, *data.draw(st.lists(st.integers(0, 1), min_size=rows - 2, max_size=rows - 2))]
    table = {name: each * repeats for name, each in (columns | {"y": y}).items()}
    table["z"] = np.tile(np.arange(rows) % 3 * 1.7, repeats).astype(width)
    model = quietly(build, "y ~ .", table)
    totals, risks = model.points(table), model.risks()
    counts = pd.Series(totals).value_counts().reindex(risks["points"], fill_value=0)
    assert counts.tolist() == risks["n"].tolist()
    assert counts.sum() == rows * repeats


@pytest.mark.usefixtures("in_scratch")
def test_the_credit_example():
    names = runpy.run_path("examples/credit_scorecard.py")
    performance = om.load("scorecard.json").performance(names["held_out"]).to_pandas()
    assert performance.set_index("measure")["estimate"]["auc"] > 0.82
    assert "Seniority" in Path("scorecard.sql").read_text()


def test_no_table_has_limits_or_p_values_that_ignore_the_search(build):
    model = build("bad ~ job + owner", LOANS)
    tables = [model.odds_table(), model.odds_ratios(crude=True), model.coefficients()]
    tables += [model.effects("owner"), model.diagnostics()]
    naive = [
        values
        for table in tables
        for name, values in table.to_dict().items()
        if name.removeprefix("crude_") in ("lower", "upper", "p", "se")
    ]
    assert len(naive) > 10
    assert {value for values in naive for value in values} == {None}
    assert "exact" not in str(tables[0])
    assert np.isfinite(tables[1]["crude_odds_ratio"]).any()


def test_bins_handed_back_unchanged_are_still_searched_in_validation():
    card = om.scorecard("bad ~ age + job + income", LOANS)
    bins = card.bins() | {"job": [group[::-1] for group in card.bins()["job"][::-1]]}
    again = card.rebin(bins | {"age": np.array(bins["age"], float)})
    assert str(again.validate(folds=2)) == str(card.validate(folds=2))
    assert again.notes == card.notes


def test_validation_says_which_bins_it_takes_as_given():
    card = om.scorecard("bad ~ age + job", LOANS)
    assert "are fixed" not in " ".join(card.notes)
    for model, columns in [
        (card.refit(LOANS), "age and job"),
        (card.rebin({"age": [30, 70]}), "age"),
        (om.scorecard("bad ~ bins(age, [30, 70]) + job", LOANS), "age"),
    ]:
        for notes in (model.notes, model.validate(folds=2).data.notes):
            assert f"The bins of {columns} are fixed, so validation does not" in " ".join(notes)


def test_a_column_that_is_lost_with_its_given_bins_gets_a_warning():
    card = om.scorecard("bad ~ age + job", LOANS)
    with pytest.warns(om.OddsmithWarning, match=r"Left off the card.*'age' \(no bins of it differ"):
        assert "age" not in card.rebin({"age": [500]}).bins()


@pytest.mark.parametrize("right", ["job", "(age >= 70) + (age < 25) + (age >= 70 or owner)"])
def test_risks_lists_just_the_totals_that_can_occur(build, right):
    """Every job, and every kind of age and owner, is among these rows."""
    log_odds = LOANS.job.map({"clerk": -2, "driver": -1}).fillna(1)
    log_odds += 2 * (LOANS.age >= 70) + (LOANS.age < 25) + ((LOANS.age >= 70) | LOANS.owner)
    rows = with_outcome(LOANS, log_odds)
    model = build(f"bad ~ {right}", rows)
    gaps = [rows.assign(job=None), rows.assign(age=np.nan), rows.assign(owner=None)]
    every = pd.concat([rows, *gaps, gaps[1].assign(owner=None)]).astype({"owner": "boolean"})
    totals = quietly(model.points, every)
    assert model.risks()["points"].tolist() == np.unique(totals[~np.isnan(totals)]).tolist()


def test_nothing_to_search_or_refit_is_told_by_its_cause(build):
    rows = pd.DataFrame({"y": [0, 1] * 20, "day": pd.date_range("2020", periods=40), "x": 1})
    with pytest.raises(om.OddsmithError, match=r"no column to search. Dates .*\(day\)"):
        build("y ~ . - x", rows)
    with pytest.raises(om.OddsmithError, match="has no columns"):
        om.scorecard("y ~ x", rows).refit(rows)


@pytest.mark.filterwarnings("ignore:.*may give the outcome away")
def test_a_risk_scores_threshold_on_a_date_is_a_date():
    days = np.datetime64("2019-06-01") + np.arange(400)
    score = om.risk_score("y ~ days(d)", {"d": days, "y": days >= np.datetime64("2020-01-01")})
    assert score.card()["condition"][0] == "d >= '2020-01-01'"


@pytest.mark.parametrize("start", [2**55, -(2**55), 2**63 - 1])
@pytest.mark.parametrize("build", [om.risk_score, om.scorecard])
def test_counts_agree_with_points_for_integers_too_large_for_floats(build, start):
    x = start - np.arange(400) ** 2 // 20
    d = {"x": x, "y": np.random.default_rng(0).random(400) < np.linspace(0, 1, 400)}
    model = build("y ~ x", d)
    totals, counts = np.unique(model.points(d), return_counts=True)
    counted = model._record.origin.totals
    pairs = zip(
        counted.points, np.add(counted.event_weights, counted.non_event_weights), strict=True
    )
    assert len(totals) > 1
    assert {total: n for total, n in pairs if n} == dict(zip(totals, counts, strict=True))


def test_labels_reach_the_card_the_summary_and_the_reasons(model):
    labels = {"income": "Monthly pay", "age": "Years lived"}
    reasons = model.reasons(LOANS[:50], labels=labels)
    for text in (repr(model.card(labels=labels)), model.summary(labels=labels), repr(reasons)):
        assert "Monthly pay" in text and "income" not in text
    with pytest.raises(om.OddsmithError, match="Did you mean 'income'"):
        model.card(labels={"incme": "Pay"})
