import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import ks_2samp
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import oddsmith as om
import simulated
from answers import IRIS_FILE, case, close, having, quietly
from oddsmith.analysis.performance import discrimination
from oddsmith.io import tabular
from oddsmith.io.frames import in_memory

Z = 1.959963984540054
FORMULA = "y ~ x + z + g"


def table(n=400, seed=0):
    data = simulated.table(n, seed)
    return data.assign(k=data["k"] - 1)  # A count may be 0.


def rows_of(result):
    values = np.column_stack([result[each] for each in ("estimate", "lower", "upper")])
    return dict(zip(result["measure"], values, strict=True))


def same(first, second, **tolerance):
    for name, values in first.data.columns.items():
        if name != "measure":
            np.testing.assert_allclose(values, second[name], **{"atol": 1e-8} | tolerance)


@pytest.mark.parametrize("name", having("auc"))
def test_the_auc_and_its_interval_are_those_of_r(name):
    model, data, r = case(name)
    for result in (model.performance(), quietly(model.performance, data)):
        assert list(rows_of(result)["auc"]) == close([r["auc"], *r["auc_ci"]])
        assert result.data.title == "Apparent performance"


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"cluster": "site", "small_sample": False}]
)
def test_new_rows_against_scikit_learn_and_statsmodels(options):
    model, new = om.fit(FORMULA, table(), **options), table(seed=1)
    result = model.performance(new)
    found, p, y = rows_of(result), model.predict(new), new["y"]
    w = new["w"] / new["w"].mean() if "weights" in options else None
    false_alarms, caught, _ = metrics.roc_curve(y, p, sample_weight=w)
    auc = metrics.roc_auc_score(y, p, sample_weight=w)
    assert [found[each][0] for each in ("auc", "gini", "ks", "brier", "log_loss")] == close(
        [
            auc,
            2 * auc - 1,
            np.abs(caught - false_alarms).max(),
            metrics.brier_score_loss(y, p, sample_weight=w),
            metrics.log_loss(y, p, sample_weight=w),
        ]
    )
    how = {"cov_type": "HC0"} if "weights" in options else {}
    if "cluster" in options:
        groups = {"groups": pd.factorize(new["site"])[0], "use_correction": False}
        how = {"cov_type": "cluster", "cov_kwds": groups}
    factor = np.sqrt(30 / 29) if "cluster" in options else 1
    log_odds, binomial = np.log(p / (1 - p)), sm.families.Binomial()
    for name, x, offset in (
        ("calibration_slope", sm.add_constant(log_odds), None),
        ("calibration_intercept", np.ones(len(y)), log_odds),
    ):
        peer = sm.GLM(y, x, binomial, offset, var_weights=w).fit(tol=1e-13, **how)
        at, width = peer.params.iloc[-1], Z * factor * peer.bse.iloc[-1]
        assert list(found[name]) == close([at, at - width, at + width])
    assert result.data.title == "Performance"


@pytest.mark.parametrize("options", [{"weights": "w"}, {"cluster": "site"}])
def test_errors_under_weights_and_clusters_are_near_the_jackknife(options):
    data = table(300)
    data["x"] += pd.factorize(data["site"])[0] % 3 * (2 * data["y"] - 1)
    model = om.from_odds(1, {"x": 1.5})
    found = rows_of(model.performance(data, outcome="y", **options))
    p, y = model.predict(data), data["y"].to_numpy()
    w = data["w"].to_numpy() if "weights" in options else np.ones(300)
    units = data["site"].to_numpy() if "cluster" in options else np.arange(300)
    wins = (p[y == 1, None] > p[y == 0]) * 1.0
    left = []
    for kept in (w * (units != each) for each in np.unique(units)):
        yes, no = kept[y == 1], kept[y == 0]
        left.append(
            [yes @ wins @ no / yes.sum() / no.sum(), np.average((p - y) ** 2, weights=kept)]
        )
    critical = stats.t.ppf(0.975, len(left) - 1) if "cluster" in options else Z
    errors = [(found[name][0] - found[name][1]) / critical for name in ("auc", "brier")]
    assert errors == pytest.approx(np.std(left, axis=0) * np.sqrt(len(left) - 1), rel=0.03)


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=2, max_size=40))
def test_ties_count_one_half(pairs):
    x, y = map(np.array, zip(*pairs, (0, True), (1, False), strict=True))
    found = rows_of(om.from_odds(1, {"x": 2}).performance({"x": x, "y": y}, outcome="y"))
    assert found["auc"][0] == pytest.approx((np.sign(x[y, None] - x[~y]).mean() + 1) / 2)
    assert found["ks"][0] == pytest.approx(ks_2samp(x[y], x[~y], method="asymp").statistic)


def test_predictions_that_differ_only_by_rounding_are_tied():
    model = om.from_odds(0.3, {"a": 1.1, "b": 7, "c": 7.7})
    data = {"a": [1, 0], "b": [1, 0], "c": [0, 1], "y": [1, 0]}
    assert model.performance(data, outcome="y")["estimate"][0] == 0.5


@pytest.mark.parametrize(
    "call", ["performance", "roc", "calibration", "decision_curve", "at_threshold"]
)
def test_counts_trials_and_batches_give_the_plain_result(call, monkeypatch):
    data = table(1500).round({"x": 1})
    long = data.loc[data.index.repeat(data["k"])]
    grouped = long.groupby(["x", "g"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    plain = getattr(om.fit("y ~ x + g", long), call)()
    same(getattr(om.fit("y ~ x + g", data, counts="k"), call)(), plain)
    same(getattr(om.fit("y ~ x + g", grouped, trials="n"), call)(), plain)
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    same(getattr(om.fit("y ~ x + g", long), call)(), plain)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ (x > 0) + g"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "site"}])
def test_beyond_the_limit_only_the_ranking_is_approximate(formula, options, monkeypatch):
    model = om.fit(formula, table(6000), **options)
    exact = model.performance()
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    monkeypatch.setattr(discrimination, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(discrimination, "_EDGES", 500)
    near = model.performance(table(6000))
    bound = float(near.notes[-1].split()[-1][:-1]) if formula == FORMULA else 1e-12
    assert abs(near["estimate"][0] - exact["estimate"][0]) <= bound < 0.003
    np.testing.assert_allclose(near["lower"][3:], exact["lower"][3:], atol=1e-8)
    same(near, exact, atol=0.01)


def test_rows_left_out_are_counted_in_one_warning():
    model, new = om.fit(FORMULA, table()), table(seed=1).astype({"y": float})
    new.loc[:2, "x"], new.loc[2:4, "y"], new.loc[9, "g"] = np.nan, np.nan, "d"
    with pytest.warns(om.OddsmithWarning) as caught:
        result = model.performance(new)
    (message,) = (str(each.message) for each in caught)
    for part in ("6 of 400 rows", "'x' is missing in 3", "'y' is missing in 3", "'g' has 'd'"):
        assert part in message
    assert message in result.notes
    same(result, model.performance(new.drop(index=[0, 1, 2, 3, 4, 9])))


def test_new_data_may_lack_the_weights_and_the_cluster():
    model, new = om.fit(FORMULA, table(), weights="w", cluster="site"), table(seed=1)
    plain = model.performance(new, weights=None, cluster=None)
    with pytest.warns(om.OddsmithWarning, match="no column 'w'.*no column 'site'"):
        same(model.performance(new.drop(columns=["w", "site"])), plain)
    same(model.performance(new.assign(site="one"), weights=None), plain)


def test_a_loaded_model_needs_data(tmp_path):
    model = om.fit(FORMULA, table(), offset="w")
    model.save(tmp_path / "m.json")
    for copy in (om.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        same(copy.performance(table()), model.performance())
        with pytest.raises(om.OddsmithError, match="Give the data"):
            copy.roc()


def test_known_odds_need_the_outcome():
    model = om.from_odds(0.1, {"petal_length >= 5": 16})
    named = model.performance(IRIS_FILE, outcome="species", event="virginica")
    same(model.performance(IRIS_FILE, outcome="species == 'virginica'"), named)
    assert named["estimate"][0] == pytest.approx((44 / 50 + 98 / 100) / 2)
    for options, message in (
        ({}, "outcome='died'"),
        ({"outcome": "species"}, "event is not obvious"),
        ({"outcome": "species", "event": "virginca"}, "Did you mean 'virginica'"),
        ({"outcome": [0, 1]}, "Put the outcomes in the table"),
    ):
        with pytest.raises(om.OddsmithError, match=message):
            model.performance(IRIS_FILE, **options)


def test_one_outcome_leaves_only_the_losses():
    model, new = om.fit(FORMULA, table()), table().query("y == 0")
    with pytest.warns(om.OddsmithWarning, match="occurs in none"):
        found = model.performance(new)["estimate"]
    assert np.isnan(found).tolist() == [True] * 3 + [False] * 2 + [True] * 2 + [False, True]
    assert found[3] == pytest.approx(np.mean(model.predict(new) ** 2))
    with pytest.raises(om.OddsmithError, match="with the event and rows without"):
        model.roc(new)
    with pytest.raises(om.OddsmithError, match="No row has both"):
        model.performance(new.assign(g="unseen"))


def test_wild_predictions_leave_the_calibration_intercept_exact():
    model, new = om.fit(FORMULA, table()), table(seed=1)
    usual, at = model.performance(new)["estimate"][5], new["y"].idxmax()
    far = model.performance(new.assign(x=new["x"] + 200))["estimate"][5]
    assert far == pytest.approx(usual - 200 * model.coef["x"])
    coded = model.performance(new.assign(x=new["x"].mask(new.index == at, 1e9)))["estimate"][5]
    assert coded == pytest.approx(model.performance(new.drop(index=at))["estimate"][5])


def test_new_data_may_spell_the_outcome_in_another_way():
    model, new = om.fit(FORMULA, table()), table(seed=1)
    plain = model.performance(new, outcome=None, event=None)
    same(model.performance(new.assign(y=new["y"].map({0: "No", 1: "Yes"}))), plain)
    same(model.performance(new.assign(y=new["y"] + 1), event=2), plain)


def test_equal_or_separating_predictions_say_what_became_of_the_slope():
    flat = om.fit("y ~ 1", table())
    assert flat.performance()["estimate"][0] == 0.5
    assert "no calibration slope" in flat.performance().notes[-1]
    assert flat.calibration()["observed"] == pytest.approx([table()["y"].mean()])
    sharp = quietly(om.fit, "(x > 0) ~ x", table(30)).performance()
    assert sharp["estimate"][0] == 1
    assert "Firth" in sharp.notes[-1]


def test_the_roc_curve_is_scikit_learns_and_agrees_with_classify():
    data = table(60)
    model = om.fit(FORMULA, data)
    curve = model.roc()
    peer = metrics.roc_curve(data["y"], model.predict(data), drop_intermediate=False)
    np.testing.assert_allclose(
        [1 - curve["specificity"], curve["sensitivity"], curve["threshold"]], peer, atol=1e-10
    )
    for threshold, caught in zip(curve["threshold"][1:], curve["sensitivity"][1:], strict=True):
        assert model.classify(data, threshold)[data["y"] == 1].mean() == pytest.approx(caught)


def test_a_long_roc_curve_is_thinned_but_keeps_its_area():
    model = om.fit(FORMULA, table(30_000))
    curve = model.roc()
    assert len(curve) <= 10_000
    area = np.trapezoid(curve["sensitivity"], 1 - curve["specificity"])
    assert area == pytest.approx(model.performance()["estimate"][0], abs=1e-5)


def test_the_calibration_curve_finds_a_bend():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 30_000)
    y = random.logistic(size=len(x)) < x + 0.3 * x * x
    curve = om.from_odds(1, {"x": np.e}).calibration({"x": x, "y": y}, outcome="y")
    at = np.log(curve["predicted"] / (1 - curve["predicted"]))
    np.testing.assert_allclose(curve["observed"], 1 / (1 + np.exp(-at - 0.3 * at**2)), atol=0.025)
    assert ((curve["lower"] < curve["observed"]) & (curve["observed"] < curve["upper"])).all()


def test_net_benefit_and_the_shares_at_a_threshold():
    data = table()
    model = om.fit(FORMULA, data)
    (tn, fp), (fn, tp) = metrics.confusion_matrix(data["y"], model.classify(data, 0.3))
    curve = model.decision_curve()
    assert [curve[name][29] for name in curve.data.columns] == pytest.approx(
        [0.3, (tp - fp * 3 / 7) / 400, (tp + fn - (tn + fp) * 3 / 7) / 400, 0]
    )
    hits, among = np.array([tp, tn, tp, tn, tp + tn]), [tp + fn, tn + fp, tp + fp, tn + fn, 400]
    expected = np.transpose([hits / among, *proportion_confint(hits, among, method="wilson")])
    np.testing.assert_allclose(list(rows_of(model.at_threshold(0.3)).values()), expected)
    even = model.at_threshold(0.3, data.assign(w=7.0), weights="w")
    np.testing.assert_allclose(list(rows_of(even).values()), expected)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "site"}])
def test_a_threshold_that_no_row_reaches_has_no_predictive_value(options):
    with warnings.catch_warnings(action="error"):
        found = rows_of(om.fit(FORMULA, table(), **options).at_threshold(1))
    assert np.isnan(found["ppv"]).all()
    assert found["sensitivity"][0] == 0 < found["sensitivity"][2]


def test_wrong_arguments():
    model = om.fit(FORMULA, table())
    for call, message in (
        (lambda: model.at_threshold(table()), "threshold comes first"),
        (lambda: model.at_threshold(30), "from 0 to 1"),
        (lambda: model.decision_curve(thresholds=[10, 20]), "probabilities"),
        (lambda: model.performance(level=95), "between 0 and 1"),
        (lambda: model.performance(weights="w"), "Give the data"),
        (lambda: model.performance(table().drop(columns="y")), "no column 'y'"),
    ):
        with pytest.raises(om.OddsmithError, match=message):
            call()


def test_apparent_performance_refuses_data_that_have_changed(monkeypatch):
    monkeypatch.setattr(in_memory, "SMALL_BYTES", 0)
    data = {"x": np.arange(40.0), "y": np.arange(40) % 25 > 12}
    model = om.fit("y ~ x", data)
    data["x"][5] = 90
    with pytest.raises(om.OddsmithError, match="have changed"):
        model.performance()


def test_a_calibration_curve_that_has_no_limits_is_still_drawn():
    model = om.from_odds(1, {"x": np.e})
    data = {"x": [-1, -1, -1, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1], "w": [1.0] * 6}
    curve = quietly(model.calibration, data, outcome="y", weights="w")
    # Firth's method adds half an observation to each cell, and has no sandwich errors.
    assert curve["observed"][[0, -1]] == close([0.5 / 4, 3.5 / 4])
    assert np.isnan(curve["lower"]).all()
