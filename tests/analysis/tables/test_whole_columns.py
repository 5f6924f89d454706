"""A column that enters several terms is read as a whole. Expected values are statsmodels'."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import oddsmith as om
from answers import by_term, close, quietly
from oracles import glm, patients, with_one

TABLE = patients(900)
AGE, MALE = TABLE.age, TABLE.sex == "male"
RATIOS = ("odds_ratio", "lower", "upper", "p")


def ratio(peer, weights):
    found = peer.t_test(np.asarray(weights, float))
    return [*np.exp([found.effect[0], *found.conf_int()[0]]), float(found.pvalue)]


def row(table, at, prefix=""):
    return [table[prefix + name][at] for name in RATIOS]


def steps(table):
    return [(at, table["start"][at], table["end"][at]) for at in np.flatnonzero(table["end"] > 0)]


FORMS = {
    "age + I(age^2)": lambda x: [x, x**2],
    "log(age) + sqrt(age)": lambda x: [np.log(x), np.sqrt(x)],
    "age + (age >= 55)": lambda x: [x, 1.0 * (x >= 55)],
    "age + age:(age >= 55)": lambda x: [x, x * (x >= 55)],
    "age + C(bins(age, [55]))": lambda x: [x, 1.0 * (x >= 55)],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("per", [None, {"age": 10}, {"age": -5}, "sd"])
def test_odds_ratios_are_between_stated_values(form, per):
    columns = FORMS[form]
    table = om.fit(f"y ~ {form} + smoke", TABLE).odds_ratios(crude=True, per=per)
    adjusted = glm(with_one(*columns(AGE), TABLE.smoke), TABLE.y)
    crude = glm(with_one(*columns(AGE)), TABLE.y)
    assert len(steps(table)) >= 2 and "age" not in table["term"]
    for at, start, end in steps(table):
        change = np.subtract(columns(end), columns(start))
        assert row(table, at) == close(ratio(adjusted, [0, *change, 0]))
        assert row(table, at, "crude_") == close(ratio(crude, [0, *change]))
        if per:
            assert end - start == close(AGE.std() if per == "sd" else per["age"])
    assert table["p"][0] == close(adjusted.wald_test(np.eye(4)[1:3], scalar=True).pvalue)


def test_the_default_steps_run_from_the_10th_percentile_to_the_median_to_the_90th():
    table = om.fit("y ~ log(age) + I(age^2)", TABLE).odds_ratios()
    assert [*table["start"][1:], table["end"][2]] == list(AGE.quantile([0.1, 0.5, 0.9]).round())


def test_the_terms_of_one_column_are_tested_together():
    table = om.fit("y ~ age + I(age^2) + smoke", TABLE).tests()
    full, less = (glm(with_one(*x, TABLE.smoke), TABLE.y) for x in ([AGE, AGE**2], []))
    assert table["term"].tolist() == ["age + I(age^2)", "smoke"]
    assert table["p"][0] == close(chi2.sf(2 * (full.llf - less.llf), 2))


def test_a_spline_s_steps_agree_with_its_predictions_at_the_reference_stratum():
    model = om.fit("y ~ spline(age, 4) * sex", TABLE)
    table = model.odds_ratios(per={"age": 10})
    assert steps(table)
    for at, start, end in steps(table):
        p = model.predict({"age": [start, end], "sex": ["female"] * 2})
        assert table["odds_ratio"][at] == close(p[1] / (1 - p[1]) * (1 - p[0]) / p[0])
        assert table["at"][at] == "sex = female"


def test_a_curve_of_dates_names_its_dates():
    data = TABLE.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE.index, "D"))
    table = om.fit("y ~ spline(days(day), 3)", data).odds_ratios()
    assert table["label"][1] == "day, 2021-03-24 vs 2020-03-29"


def test_per_refuses_one_term_of_a_curve():
    with pytest.raises(om.OddsmithError, match="rise in 'age' itself"):
        om.fit("y ~ age + I(age^2)", TABLE).odds_ratios(per={"I(age^2)": 100})


def test_a_term_says_what_stays_fixed_when_its_column_is_shared():
    labels = om.fit("y ~ age + I(dose / age)", TABLE).odds_ratios()["label"].tolist()
    assert labels == ["age (at fixed I(dose / age))", "I(dose / age) (at fixed age)"]


def test_crude_thresholds_of_one_column_compare_the_same_bands_as_the_adjusted():
    table = om.fit("y ~ (age >= 45) + (age >= 60) + smoke", TABLE).odds_ratios(crude=True)
    peer = glm(with_one(AGE >= 45, AGE >= 60), TABLE.y)
    assert by_term(table, "crude_odds_ratio")["age >= 60"] == close(np.exp(peer.params[2]))


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"counts": "times"}])
@pytest.mark.parametrize("others", ["", "+ smoke*(age >= 50)"])
def test_a_row_inside_an_interaction_has_its_own_stratum(options, others):
    data = TABLE.assign(times=1 + TABLE.index % 3 * ("counts" in options))
    table = om.fit(f"y ~ smoke*sex + dose {others}", data, **options).odds_ratios(crude=True)
    data = data.loc[data.index.repeat(data.times)]
    own = data[(data.sex == "female") & ((data.age < 50) | (not others))]
    counts = own.groupby("smoke").y.agg(["sum", "size"])
    assert table["events"][:2].tolist() == counts["sum"].tolist()
    assert table["n"][:2].tolist() == counts["size"].tolist()
    errors = {"cov_type": "HC0"} if "robust" in options else {}
    peer = glm(with_one(own.smoke), own.y.to_numpy(), **errors)
    assert row(table, 1, "crude_") == close(ratio(peer, [0, 1]))
    assert table["at"][0] == table["at"][1]


def test_a_continuous_partner_has_no_stratum_to_count():
    table = om.fit("y ~ sex*age + dose", TABLE).odds_ratios(crude=True)
    peer = glm(with_one(MALE, AGE, MALE * AGE), TABLE.y)
    assert np.isnan(table["n"][:2]).all() and table["n"][2] == (~MALE).sum()
    assert row(table, 1, "crude_") == close(ratio(peer, [0, 1, 0, 0]))
    assert row(table, 2, "crude_") == close(ratio(peer, [0, 0, 1, 0]))


def test_a_stratum_with_one_outcome_has_no_crude_ratio():
    table = quietly(om.fit, "y ~ smoke*sex", TABLE.assign(y=TABLE.y * MALE)).odds_ratios(True)
    assert np.isnan(by_term(table, "crude_odds_ratio")["smoke"])


def test_a_saved_model_has_the_same_table(tmp_path):
    model = om.fit("y ~ (age + I(age^2)) * sex + spline(dose, 3)", TABLE)
    model.save(tmp_path / "m.json")
    assert str(om.load(tmp_path / "m.json").odds_ratios(per={"age": 10})) == str(
        model.odds_ratios(per={"age": 10})
    )


@pytest.mark.parametrize("name", ["age", "I(age^2)"])
def test_the_forest_plot_draws_a_curve_s_rows_together(name):
    figure = om.fit("y ~ age + I(age^2) + smoke", TABLE).plot.forest(terms=[name], per={"age": 10})
    texts = " ".join(x.get_text() for x in figure.findobj(lambda x: hasattr(x, "get_text")))
    assert "age 60 vs 50" in texts and "smoke" not in texts


def test_a_column_s_terms_do_not_inflate_each_other():
    table = om.fit("y ~ age + I(age^2) + dose", TABLE).diagnostics().vif
    cov = np.asarray(glm(with_one(AGE, AGE**2, TABLE.dose), TABLE.y).cov_params())[1:, 1:]
    expected = np.linalg.det(cov[:2, :2]) * cov[2, 2] / np.linalg.det(cov)
    assert table["vif"] == close([expected] * 2)


def test_many_rows_give_an_exact_sd_and_close_percentiles():
    data = patients(200_000)
    model = om.fit("y ~ dose + I(dose^2)", data)
    table = model.odds_ratios(per="sd")
    assert table["end"][1] - table["start"][1] == close(data.dose.std())
    assert (data.dose < model.odds_ratios()["start"][1]).mean() == pytest.approx(0.1, abs=0.02)


def test_a_search_keeps_the_steps_of_a_spline_that_it_adjusts_for():
    model = quietly(om.find_conditions, "y ~ age + spline(dose, 3)", TABLE)
    assert len(steps(model.odds_ratios())) == 2


def test_per_scales_only_the_interaction_with_the_column_itself():
    model = om.fit("y ~ I(age^2)*sex + age*smoke", TABLE)
    found = by_term(model.odds_ratios(per={"age": 10}), "odds_ratio")
    assert found["age:smoke"] == close(np.exp(10 * model.coef["age:smoke"]))
    assert found["I(age^2):sex[male]"] == close(np.exp(model.coef["I(age^2):sex[male]"]))
