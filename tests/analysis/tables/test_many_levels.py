"""The tables of multinomial and ordinal models."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import oddsmith as om
from answers import IRIS_FILE, dataset, quietly
from oddsmith.cli import main

IRIS = "species ~ (petal_length >= 5) + (petal_width >= 1.7)"
RATIOS = ("odds_ratio", "lower", "upper", "p")
families = pytest.mark.parametrize("family", ["multinomial", "ordinal"])


def simulate(n=400):
    random = np.random.default_rng(1)
    data = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "a": random.integers(2, size=n),
            "g": random.choice(list("pqr"), n),
        }
    )
    latent = data.x + data.a + random.logistic(size=n)
    return data.assign(
        y=np.digitize(latent, [0, 1.5]), high=(latent > 0).astype(int), id=np.arange(n) // 4
    )


DATA = simulate()


def fit(formula, family, data=DATA, **options):
    return quietly(om.fit, formula, data, family=family, **options)


def test_the_iris_odds_table_counts_each_species():
    model = fit(IRIS, "multinomial", IRIS_FILE)
    table = model.odds_table()
    counts = [table[name].tolist() for name in model.outcomes]
    assert counts == [[50, 0, 0, 0], [47, 1, 1, 1], [0, 4, 6, 40]]
    cases = {"petal_length": [1, 5, 1, 5], "petal_width": [1, 1, 2, 2]}
    assert_allclose(table["model_probability_virginica"], model.predict(cases)[:, 2])
    assert_allclose(np.log(table["model_odds_ratio_virginica"][1]), 5.5725009237, 1e-6)  # brglm2
    assert "50 at setosa (33.3%)" in str(model)


@families
@pytest.mark.parametrize("options", [{}, {"method": "firth"}, {"robust": True}])
def test_two_levels_give_the_binary_models_tables(family, options):
    formula, per = "high ~ spline(x, 3) + a * g", {"x": 0.5}
    own, binary = (fit(formula, each, **options) for each in (family, "binary"))
    ours, theirs = (each.odds_ratios(crude=True, per=per) for each in (own, binary))
    assert_array_equal(ours["label"], theirs["label"])
    for name in (*RATIOS, *(f"crude_{x}" for x in RATIOS)):
        assert_allclose(ours[name], theirs[name], 1e-4, err_msg=name)
    assert_allclose(own.tests()["chi2"], binary.tests()["chi2"], 1e-5)
    assert_allclose(own.diagnostics().vif["vif"], binary.diagnostics().vif["vif"], 1e-5)


def test_multinomial_tables_match_statsmodels():
    model, peer = fit("y ~ x + g", "multinomial"), smf.mnlogit("y ~ x + g", DATA).fit(disp=0)
    table = model.odds_ratios(per={"x": "sd"})
    assert table["outcome"].tolist() == ["1"] * 4 + ["2"] * 4
    rows = table["term"] == "x"
    assert_allclose(np.log(table["odds_ratio"][rows]), DATA.x.std() * peer.params.loc["x"], 1e-6)
    assert_allclose(
        np.log(table["upper"][rows]), DATA.x.std() * peer.conf_int().xs("x", level=1)["upper"], 1e-6
    )
    smaller = smf.mnlogit("y ~ x", DATA).fit(disp=0)
    for test in (model.tests(), om.compare(fit("y ~ x", "multinomial"), model)):
        assert_allclose([test["chi2"][1], test["df"][1]], [2 * (peer.llf - smaller.llf), 4], 1e-6)
    checks = dict(zip(model.diagnostics()["measure"], model.diagnostics()["value"], strict=True))
    ours = [checks[x] for x in ("null_loglik", "bic", "model_chi2", "r2_mcfadden", "parameters")]
    assert_allclose(ours, [peer.llnull, peer.bic, peer.llr, peer.prsquared, peer.df_model], 1e-6)


def test_crude_odds_ratios_are_cross_products_against_the_chosen_reference():
    table = fit("y ~ x + a", "multinomial", reference={"y": 1}).odds_ratios(crude=True)
    counts, rows = pd.crosstab(DATA.a, DATA.y), table["term"] == "a"
    odds = counts[[0, 2]].div(counts[1], axis=0)
    assert_allclose(table["crude_odds_ratio"][rows], odds.loc[1] / odds.loc[0], 1e-6)
    assert_array_equal(table["events"][rows], counts.loc[1, [0, 2]])
    assert_array_equal(table["n_1"][rows], counts.loc[1, 1])


def test_ordinal_profile_intervals_and_tests_match_clm():
    model = fit("rating ~ temp + contact", "ordinal", dataset("ordinal", "wine"))
    table = model.odds_ratios(interval="profile")
    limits = np.log([table[name][[1, 3]] for name in ("lower", "upper")])
    assert_allclose(limits, [[1.5097627, 0.6157925], [3.595225, 2.492404]], atol=2e-4)
    assert_allclose(model.tests()["chi2"], [26.928, 11.043], atol=1e-3)


@families
def test_a_curves_odds_ratio_is_a_ratio_of_predicted_odds(family):
    model = fit("y ~ x + I(x^2)", family)
    table = model.odds_ratios(crude=True)
    p = model.predict({"x": [table["start"][-1], table["end"][-1]]})
    odds = p[:, 2] / (p[:, 0] if family == "multinomial" else 1 - p[:, 2])
    assert_allclose(
        [table[x][-1] for x in ("odds_ratio", "crude_odds_ratio")], odds[1] / odds[0], 1e-6
    )


@families
def test_tests_and_comparisons_allow_for_aliasing_and_recoding(family):
    data = DATA.assign(copy=2 * DATA.x, z=DATA.x + DATA.a)
    sets = 2 if family == "multinomial" else 1
    assert fit("y ~ x + g + copy", family, data).tests()["df"].tolist() == [0, 2 * sets, 0]
    pairs = [("y ~ I(x + a)", "y ~ x + a"), ("y ~ z", "y ~ z + a")]
    one, other = (om.compare(*(fit(x, family, data) for x in pair)) for pair in pairs)
    assert_allclose([one["chi2"][1], one["df"][1]], [other["chi2"][1], sets], 1e-6)


def test_only_models_of_one_family_and_order_are_nested():
    ordinal = fit("y ~ x", "ordinal")
    for other in (fit("y ~ x + a", "multinomial"), fit("y ~ x + a", "ordinal", order=[1, 0, 2])):
        table = om.compare(ordinal, other)
        assert np.isnan(table["p"]).all()
        assert_allclose(table["aic"], [ordinal.aic, other.aic])
    for other in (fit("high ~ x", "binary"), fit("y ~ x", "ordinal", DATA.assign(y=2 - DATA.y))):
        with pytest.raises(om.OddsmithError, match="different rows"):
            om.compare(ordinal, other)


@families
def test_explain_multiplies_out_to_the_predictions(family):
    model = fit("y ~ x + g", family, **{"reference": {"y": 2}} if family == "multinomial" else {})
    table, p = model.explain(DATA[:5]), model.predict(DATA[:5])
    expected = p if family == "multinomial" else 1 - p.cumsum(axis=1)[:, :-1]
    assert_allclose(table["probability"], expected.ravel())
    assert_allclose(table["baseline"] * table["x"] * table["g"], table["odds"])


def test_describe_has_a_column_for_each_level():
    data = DATA.assign(y=np.array(["all", "b", "c"], object)[DATA.y])
    data.loc[0, ["y", "x"]] = "only where dropped", np.nan
    table = fit("y ~ x", "multinomial", data).describe()
    assert table["all"][0] == len(data)
    means = data.groupby("y").x.mean()[:3]
    assert_allclose([table[x][1] for x in ("all_", "b", "c")], means)


@families
def test_an_odds_table_has_the_mean_prediction_and_a_saved_model_its_tables(family):
    model = fit("y ~ x + g", family)
    means = pd.Series(model.predict(DATA)[:, 1]).groupby(DATA.g).mean()
    assert_allclose(model.odds_table()["model_probability_1"], means)
    loaded = pickle.loads(pickle.dumps(model))
    assert str(loaded) == str(model)
    assert len(loaded.odds_table()) == 3


def test_labels_name_the_outcomes_levels():
    labels = {"y": "Grade", "y[0]": "Low", "y[2]": "High"}
    text = fit("y ~ a", "multinomial").summary(labels=labels)
    assert (
        "Grade in 400 rows" in text
        and "rather than Low" in text
        and " High " in text.partition("---")[2]
    )


def test_the_command_takes_a_family_and_an_order(capsys):
    arguments = ["fit", IRIS_FILE, "species ~ sepal_width", "--family", "ordinal", "--json"]
    main([*arguments, "--order", "virginica,versicolor,setosa", "--proportional-odds"])
    result = json.loads(capsys.readouterr().out)
    assert result["outcomes"] == ["virginica", "versicolor", "setosa"]
    assert result["odds_ratios"]["odds_ratio"][0] > 1
    assert result["proportional_odds"]["df"] == [1]


def test_with_weights_the_odds_table_has_plain_counts_and_weighted_shares():
    data = DATA.assign(w=1 + DATA.y + DATA.a)
    table = fit("y ~ g", "multinomial", data, weights="w").odds_table()
    assert_array_equal(table["2"], pd.crosstab(data.g, data.y)[2])
    shares = pd.crosstab(data.g, data.y, data.w, aggfunc="sum", normalize="index")
    assert_allclose([table["probability_2"], table["model_probability_2"]], [shares[2]] * 2, 1e-6)


@families
def test_a_main_effect_inside_an_interaction_counts_its_stratum(family, tmp_path):
    fit("y ~ (x + a) * g", family).save(tmp_path / "model.json")
    table, stratum = om.load(tmp_path / "model.json").odds_ratios(), DATA[DATA.g == "p"]
    highest = stratum[stratum.y == 2]
    assert table["n_2"][:3].tolist() == [len(highest), *np.bincount(highest.a)]
    assert table["n"][0] == len(stratum)


@families
def test_an_imputed_curves_overall_test_matches_the_binary_models(family):
    copies = [DATA.assign(x=DATA.x + (DATA.id < 20) * at / 3, copy=at) for at in range(3)]
    own, binary = (
        fit("high ~ x + I(x^2)", each, pd.concat(copies), imputed="copy").odds_ratios()
        for each in (family, "binary")
    )
    for name in RATIOS:
        assert_allclose(own[name], binary[name], 1e-4)


def test_the_command_labels_the_levels_of_the_odds_table(capsys):
    main(["fit", IRIS_FILE, IRIS, "--family", "multinomial", "--labels", "species[setosa]=Bristly"])
    table = capsys.readouterr().out.partition("Odds table")[2].partition("The observed")[0]
    assert "Bristly" in table and "setosa" not in table
