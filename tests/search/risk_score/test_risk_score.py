import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import oddsmith as om
from loans import loans, with_outcome
from oddsmith.search.risk_score.best_subset import SubsetProblem, best_subset

LOANS = loans()


def lines(model):
    return dict(zip(model.card()["condition"], model.card()["points"].tolist(), strict=True))


def patients(rows):
    random = np.random.default_rng(0)
    columns = {
        "age": random.integers(20, 90, rows),
        "sbp": random.integers(70, 160, rows),
        "ward": random.choice(list("abcde"), rows),
        "smoker": random.integers(2, size=rows),
        "noise": random.normal(size=rows),
    }
    table = pd.DataFrame(columns)
    points = table.eval("3 * (age >= 65) + 2 * (sbp < 100) + smoker") + 2 * (table["ward"] > "c")
    return with_outcome(columns, points / 2 - 3)


def test_a_planted_score_is_found_with_nothing_else():
    model = om.risk_score("bad ~ .", patients(40_000))
    assert lines(model) == {
        "age >= 65": 3,
        "sbp < 100": 2,
        "ward in ['d', 'e']": 2,
        "smoker == 1": 1,
    }
    risks = model.risks()
    np.testing.assert_allclose(
        risks["probability"], 1 / (1 + np.exp(3 - np.arange(9) / 2)), atol=0.01
    )


@pytest.mark.parametrize(("conditions", "points"), [(1, 5), (3, 1), (7, 5), (12, 20)])
def test_the_card_keeps_to_its_limits_and_adds_up(conditions, points):
    model = om.risk_score("bad ~ .", LOANS, max_conditions=conditions, max_points=points)
    card = lines(model)
    assert min(conditions, 5) <= len(card) <= conditions
    assert all(1 <= each <= points for each in card.values())
    known = om.from_odds(1, {condition: 2.0**each for condition, each in card.items()})
    totals = np.log2(known.explain(LOANS)["odds"]).round()
    assert model.points(LOANS).tolist() == totals.tolist()
    risks = model.risks().to_pandas().set_index("points")
    assert model.predict(LOANS).tolist() == risks["probability"][totals].tolist()
    assert risks["n"][risks["n"] > 0].tolist() == np.unique(totals, return_counts=True)[1].tolist()


def test_the_risks_are_a_regression_on_the_total():
    model = om.risk_score("bad ~ .", LOANS)
    peer = sm.Logit(LOANS["bad"], sm.add_constant(model.points(LOANS))).fit(disp=0)
    np.testing.assert_allclose(model.predict(LOANS), peer.predict(), atol=0.003)
    assert model.predict(LOANS).mean() == pytest.approx(LOANS["bad"].mean())


def test_gaps_lose_no_row_and_may_score():
    model = om.risk_score("bad ~ .", LOANS)
    assert (model.n, model.n_dropped) == (len(LOANS), 0)
    row = {"income": 60, "age": 50, "job": "clerk", "owner": True, "noise": 0}
    assert model.points(row | {"income": None}) > model.points(row)
    assert np.isfinite(model.points(dict.fromkeys(row))).all()
    assert "and not missing" not in str(model)


def test_a_score_from_complete_rows_does_not_guess_at_a_gap():
    model = om.risk_score("bad ~ age", patients(2000))
    with pytest.warns(om.OddsmithWarning, match="'age' is missing"):
        assert np.isnan(model.points({"age": [None, 70]})).tolist() == [True, False]


def test_a_gap_alone_can_be_the_condition():
    x = np.where(np.arange(2000) % 4, np.arange(2000.0) % 7, np.nan)
    for sign, condition in ((1, "missing(x)"), (-1, "not missing(x)")):
        table = with_outcome({"x": x}, sign * (3 * np.isnan(x) - 1))
        assert lines(om.risk_score("bad ~ x", table, max_conditions=1)) == {condition: 1}


def test_a_protective_level_is_turned_round():
    ward = np.tile(list("abcde"), 400)
    table = with_outcome({"ward": ward}, -3.0 * (ward == "c"))
    assert lines(om.risk_score("bad ~ ward", table, max_conditions=1)) == {"ward != 'c'": 1}


def test_a_written_condition_is_offered_as_it_is():
    table = patients(3000)
    model = om.risk_score("bad ~ (age >= 60 and ward != 'a') + (sbp >= 100)", table)
    assert set(lines(model)) == {"age >= 60 and ward != 'a'", "not (sbp >= 100)"}


def test_many_levels_and_many_columns_are_searched():
    random = np.random.default_rng(1)
    columns = {f"x{at}": random.normal(size=1500).round(1) for at in range(120)}
    site = np.where(random.random(1500) < 0.2, 0, random.integers(1, 200, 1500))
    columns["site"] = np.char.add("s", site.astype(str))
    table = with_outcome(columns, 2.0 * (columns["x110"] >= 0.5) + 2 * (site == 0) - 2)
    assert set(lines(om.risk_score("bad ~ .", table, max_conditions=2))) == {
        "x110 >= 0.5",
        "site == 's0'",
    }


def test_a_perfect_split_has_finite_risks():
    with pytest.warns(om.OddsmithWarning, match="may give the outcome away"):
        model = om.risk_score("(species == 'setosa') ~ .", "examples/iris.csv")
    risks = model.predict("examples/iris.csv")
    assert 0.9 < risks[:50].min() < 1
    assert 0 < risks[50:].max() < 0.1


def test_it_ranks_new_rows_nearly_as_well_as_the_truth():
    table = patients(21_000)
    new = table[1000:]
    truth = new.eval("3 * (age >= 65) + 2 * (sbp < 100) + smoker") + 2 * (new["ward"] > "c")
    found = om.risk_score("bad ~ .", table[:1000]).predict(new)
    assert roc_auc_score(new["bad"], found) > roc_auc_score(new["bad"], truth) - 0.02


@pytest.mark.parametrize(
    "options", [{"max_conditions": 0}, {"max_conditions": 31}, {"max_points": 2.5}]
)
def test_bad_limits_are_named(options):
    with pytest.raises(om.OddsmithError, match=f"{next(iter(options))} is a whole number"):
        om.risk_score("bad ~ .", LOANS, **options)


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_no_single_change_betters_the_subset(seed, most):
    random = np.random.default_rng(seed)
    x = random.normal(size=(30, 9)).cumsum(axis=1)
    y = 3 * random.normal(size=30)
    chosen = best_subset(SubsetProblem(x.T @ x, x.T @ y, np.ones(9)), most)

    def loss(columns):
        residuals = y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y)[0]
        return residuals @ residuals + len(columns)

    fewer = [[at for at in chosen if at != gone] for gone in chosen]
    swapped = [[*each, at] for each in fewer for at in range(9)]
    assert len(set(chosen)) == len(chosen) <= most
    assert loss(chosen) <= min(map(loss, [[], *fewer, *swapped])) + 1e-4


def test_a_rare_strong_flag_survives_the_start_from_a_subsample():
    random = np.random.default_rng(7)
    columns = {"x": random.normal(size=150_000), "flag": random.random(150_000) < 0.002}
    table = with_outcome(columns, -5 + 2 * columns["x"] + 5 * columns["flag"])
    card = lines(om.risk_score("bad ~ .", table))
    assert len(card) >= 5
    assert max(card, key=card.get) == "flag == true"
