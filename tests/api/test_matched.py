"""A matched model as its user meets it: tables, refusals, errors, the report and the command."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import close, dataset, quietly
from oddsmith.cli import main

INFERT = dataset("datasets", "infert")
BOTH = "case ~ spontaneous + induced"
SMOKES = [(1, 0)] * 30 + [(0, 1)] * 10 + [(1, 1)] * 15 + [(0, 0)] * 45
PAIRS = pd.DataFrame({"pair": np.arange(200) // 2, "case": [1, 0] * 100, "x": np.ravel(SMOKES)})


def fit(formula=BOTH, data=INFERT, **options):
    return quietly(om.fit, formula, data, **{"matched": "stratum"} | options)


def test_pairs_give_mcnemars_table_and_its_odds_ratio():
    lone = pd.DataFrame({"pair": [100, 101, 101], "case": [1, 0, 0], "x": [1, 1, 0]})
    model = fit("case ~ x", pd.concat([PAIRS, lone]), matched="pair")
    assert (model.coef["x"], model.se["x"]) == close((np.log(3), np.sqrt(1 / 30 + 1 / 10)))
    table, sizes = model.discordance(), model.matched_sets()
    cells = ("cases_higher", "controls_higher", "all_exposed", "none_exposed", "discordant")
    assert [table[name][0] for name in cells] == [30, 10, 15, 45, 40]
    assert [sizes[name].tolist() for name in ("cases", "controls", "sets", "informative")] == [
        [0, 1, 1],
        [2, 0, 1],
        [1, 1, 100],
        [False, False, True],
    ]


def test_a_category_keeps_its_reference_with_or_without_an_intercept_in_the_formula():
    model = fit("case ~ C(induced)", reference={"induced": 1})
    assert list(model.coef) == ["induced[0]", "induced[2]"]
    assert model.odds_ratios()["reference"].tolist() == [True, False, False]
    assert fit("case ~ C(induced) - 1", reference={"induced": 1}).coef == model.coef


def test_explain_and_curve_give_relative_odds_past_a_matched_variable():
    model = fit("case ~ spontaneous * age + induced")
    b = model.coef
    slope = b["spontaneous"] + 30 * b["spontaneous:age"]
    table = model.explain({"spontaneous": 2, "age": 30, "induced": 1})
    assert table["odds"] == close([np.exp(2 * slope + b["induced"])])
    assert not {"baseline", "probability", "age"} & set(table.data.columns)
    curve = model.curve("spontaneous", 0, [1, 2], at={"age": 30})
    assert curve["odds_ratio"] == close(np.exp([slope, 2 * slope]))
    assert "risk" not in curve.data.columns
    assert np.isnan(model.curve("age", 30, [35])["odds_ratio"]).all()
    assert np.isnan(model.odds_ratios(crude=True)["crude_odds_ratio"][1])


def test_a_spline_equals_the_same_columns_in_an_ordinary_fit_to_pair_differences():
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, (300, 2))
    first = random.logistic(size=300) < np.subtract(*((x - 1) ** 2).T)
    data = {"pair": np.arange(600) // 2, "x": x.ravel(), "y": np.c_[first, ~first].ravel()}
    model = fit("y ~ spline(x)", data, matched="pair")
    with model._fit.open() as prepared:
        columns = prepared.builder.matrix_of(prepared.rows.part).to_dense()
    differences = pd.DataFrame(columns[::2] - columns[1::2]).add_prefix("d").assign(y=first)
    assert list(model.coef.values()) == close(list(om.fit("y ~ . - 1", differences).coef.values()))
    assert model.curve("x").nonlinearity["p"][0] < 0.01


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.predict(INFERT),
        lambda m: m.effects("induced"),
        lambda m: m.plot.curve("induced", risk=True),
        lambda m: m.report("report.html", data=INFERT),
        lambda m: m.report("report.html", validate=True),
    ],
)
def test_absolute_risk_is_refused(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(om.OddsmithError, match="needs absolute risks"):
        call(fit())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"data": INFERT.assign(stratum=INFERT.stratum.where(INFERT.index != 4))},
            "no value in row",
        ),
        ({"data": INFERT.assign(stratum=["a", None] * 124)}, "'stratum' has no value in row"),
        ({"matched": "rownames"}, "None of the 248 sets in 'rownames' has both"),
        ({"matched": "case"}, "None of the 2 sets"),
        ({"matched": "strata"}, "Did you mean 'stratum'"),
        ({"formula": "case ~ age + education"}, "never differ within a set"),
        ({"formula": "case ~ 1"}, "no intercept to estimate"),
        ({"weights": "rownames"}, "several values in the matched set '1'. A weight belongs"),
        ({"cluster": "induced"}, "Each set must lie within one cluster"),
        ({"family": "ordinal"}, "matched= needs a binary outcome"),
        ({"family": "conditional", "matched": None}, "Give matched="),
        ({"method": "flic"}, "matched sets have none"),
        ({"method": om.Lasso()}, "not matched sets"),
    ],
)
def test_bad_input_gets_a_clear_error(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        fit(**options)


def test_models_of_other_sets_are_not_compared():
    for other in (om.fit(BOTH, INFERT), fit(matched="age")):
        with pytest.raises(om.OddsmithError, match="same matched="):
            om.compare(fit(), other)
    with pytest.raises(om.OddsmithError, match="different rows"):
        om.compare(fit(), fit(data=INFERT.assign(stratum=INFERT.age)))


def test_counts_that_look_like_counts_of_sets_are_refused():
    with pytest.raises(om.OddsmithError, match="identical sets or the members"):
        om.fit("case ~ x", PAIRS.assign(n=PAIRS.pair % 3 + 1), matched="pair", counts="n")


@pytest.mark.parametrize("options", [{"robust": True}, {"cluster": "site"}])
def test_an_exposure_that_varies_in_one_set_gets_no_sandwich_error(options):
    """That set's score is 0 at the estimates, so the sandwich would see no variation in it."""
    one = pd.DataFrame({"pair": 100, "case": [1, 1, 1, 0, 0, 0], "x": 0, "z": [1, 1, 0, 1, 0, 0]})
    data = pd.concat([PAIRS.assign(z=PAIRS.pair % 2), one]).eval("site = pair // 2")
    model = fit("case ~ x + z", data, matched="pair", **options)
    assert np.isnan(model.se["z"]) and model.se["x"] > 0


def test_an_ordinary_fit_with_many_tiny_levels_points_to_matched():
    with pytest.warns(om.OddsmithWarning, match="83 levels.*matched='stratum'"):
        om.fit(f"{BOTH} + C(stratum)", INFERT)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        om.fit(f"{BOTH} + C(group)", INFERT.eval("group = stratum % 12"))


def test_changed_sets_are_noticed():
    data = {
        name: each.to_numpy().copy() for name, each in INFERT.astype({"induced": float}).items()
    }
    model = fit(data=data)
    assert model.tests()["df"].tolist() == [1, 1]
    data["stratum"] //= 2
    try:
        chi2 = model.tests()["chi2"]
    except om.OddsmithError as error:
        assert "data have changed" in str(error)
    else:
        assert chi2 == close(fit().tests()["chi2"])


def test_the_command_fits_saves_and_reports(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    INFERT.to_csv("infert.csv", index=False)
    flags = "--matched stratum --sets --json --save model.json --report report.html"
    assert main(["fit", "infert.csv", BOTH, *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["coef"] == close(fit().coef)
    assert "discordance" in printed
    assert str(om.load("model.json")) == str(fit())
    report = (tmp_path / "report.html").read_text("utf-8")
    for phrase in ("by conditional logistic regression", "83 sets matched by stratum", "matched="):
        assert phrase in report
    assert "The baseline is" not in report and "ROC" not in report
