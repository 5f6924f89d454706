"""Risks, predictions, performance and validation of multinomial and ordinal models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn import metrics
from statsmodels.api import MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import oddsmith as om
from answers import IRIS_FILE, dataset, quietly
from oddsmith.analysis.validation.refit import row_refitter
from oddsmith.cli import main
from oddsmith.model.resampling import draw_bootstrap, stratified_folds

R = json.loads((Path(__file__).parents[1] / "answers" / "level_risks.json").read_text())
BIRTHS = dataset("MASS", "birthwt").assign(visits=lambda rows: rows.ftv.clip(upper=3))
OUTCOMES = {"multinomial": "race", "ordinal": "visits"}
Z = 1.959963984540054


@pytest.fixture(params=OUTCOMES)
def family(request):
    return request.param


def fit(family, data=BIRTHS, terms="age + smoke", **options):
    return quietly(om.fit, f"{OUTCOMES[family]} ~ {terms}", data, family=family, **options)


def codes(family):
    return pd.factorize(BIRTHS[OUTCOMES[family]], sort=True)[0]


def measure(table, name, column="estimate"):
    return table[column][table["measure"] == name]


def assert_logit_interval(table, names, expected):
    estimate, se = np.array(expected["estimate"]), np.array(expected["se"])
    for name, side in zip(names, (0, -1, 1), strict=True):
        assert_allclose(table[name], expit(estimate + side * Z * se), 1e-5)


def test_effects_match_r(family):
    model, expected = fit(family), R[family]
    table = model.effects("smoke")
    assert table["outcome"].tolist() == np.repeat(model.outcomes, 4).tolist()
    estimates, ratios = table["estimate"].copy(), table["measure"] == "risk_ratio"
    estimates[ratios] = np.log(estimates[ratios])
    assert_allclose(estimates, expected["effects"]["estimate"], 1e-5)
    assert_allclose(table["se"], expected["effects"]["se"], 1e-5)
    for column in ("estimate", "se"):
        assert_allclose(model.effects("age")[column], expected["slope"][column], 1e-4)


def test_a_curve_matches_r_and_the_coefficients(family):
    model = fit(family)
    table = model.curve("age", reference=25, values=[20, 30])
    assert_logit_interval(table, ("risk", "risk_lower", "risk_upper"), R[family]["curve"])
    names = ["age"] * 3 if family == "ordinal" else ["2: age", "3: age"]
    assert np.isnan(table["odds_ratio"][:2]).all()
    assert_allclose(table["odds_ratio"][3::2], [np.exp(5 * model.coef[x]) for x in names])
    upper = [np.exp(5 * (model.coef[x] + Z * model.se[x])) for x in names]
    assert_allclose(table["upper"][3::2], upper)


def test_the_reference_level_changes_only_the_odds_ratios():
    first, other = (
        fit("multinomial", reference={"race": level}).curve("age", 25, [30]) for level in (1, 2)
    )
    assert_allclose(other["risk_lower"], first["risk_lower"])
    two, three = first["odds_ratio"][1:]
    assert_allclose(other["odds_ratio"], [1 / two, np.nan, three / two])


def test_prediction_intervals_match_r(family):
    model = fit(family)
    table = model.predict_interval(BIRTHS[:2])
    assert_logit_interval(table, ("probability", "lower", "upper"), R[family]["rows"])
    assert table["outcome"].tolist() == list(model.outcomes) * 2
    gap = quietly(model.predict_interval, {"age": [None, 20], "smoke": [0, 1]})
    assert (np.isnan(gap["upper"]) == (gap["row"] == 1)).all()


@pytest.mark.parametrize("terms", ["smoke", "age + smoke"])
def test_two_levels_give_the_binary_results(family, terms):
    data = BIRTHS.assign(race=BIRTHS.low, visits=BIRTHS.low)
    many, binary = fit(family, data, terms), om.fit(f"low ~ {terms}", data)
    assert_allclose(many.effects("smoke")["upper"][4:], binary.effects("smoke")["upper"], 1e-6)
    ours, theirs = many.performance(), binary.performance()
    assert_allclose(ours["estimate"][0], theirs["estimate"][0])
    assert_allclose(measure(ours, "brier"), 2 * measure(theirs, "brier"))
    assert_allclose(measure(ours, "log_loss", "upper"), measure(theirs, "log_loss", "upper"))
    assert_allclose(many.calibration()["upper"][-100:], binary.calibration()["upper"], 1e-5)


def peer_measures(family, y, p, weights=None):
    levels = np.arange(p.shape[1])
    found = {
        "log_loss": metrics.log_loss(y, p, sample_weight=weights, labels=levels),
        "brier": metrics.brier_score_loss(y, p, sample_weight=weights, labels=levels),
        "accuracy": metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=weights),
    }
    w = np.ones(len(y)) if weights is None else np.asarray(weights)
    p = p.round(12)
    if family == "multinomial":
        aucs = [metrics.roc_auc_score(y == j, p[:, j], sample_weight=w) for j in levels]
        return found | {"mean_auc": np.mean(aucs)}
    pairs = np.outer(w, w) * np.greater.outer(y, y)
    concordant = (np.sign(np.subtract.outer(p[:, -1], p[:, -1])) + 1) / 2
    below = p.cumsum(axis=1)
    rps = [metrics.brier_score_loss(y <= j, below[:, j], sample_weight=w) for j in levels[:-1]]
    return found | {"c_statistic": (pairs * concordant).sum() / pairs.sum(), "rps": np.mean(rps)}


@pytest.mark.parametrize("weights", [None, "lwt"])
def test_overall_measures_match_scikit_learn(family, weights):
    model = fit(family, weights=weights)
    expected = peer_measures(family, codes(family), model.predict(BIRTHS), BIRTHS.get(weights))
    for table in (model.performance(), model.performance(BIRTHS)):
        assert table.title == "Apparent performance"
        for name, value in expected.items():
            assert_allclose(measure(table, name), value, 1e-9, err_msg=name)


def test_measures_by_level_match_r(family):
    table = fit(family).performance()
    for name in R[family].keys() & set(table["measure"]):
        estimate, se = np.array(R[family][name])
        assert_allclose(measure(table, name), estimate, 1e-5, 1e-6, err_msg=name)
        assert_allclose(measure(table, name, "lower"), estimate - Z * se, 1e-4, err_msg=name)


def test_the_mean_auc_has_the_standard_error_of_the_infinitesimal_jackknife():
    model, y = fit("multinomial"), codes("multinomial")
    p = model.predict(BIRTHS).round(12)
    wins = (np.sign(p.T[:, :, None] - p.T[:, None, :]) + 1) / 2
    pairs = np.array([np.outer(y == j, y != j) for j in range(3)])

    def mean_auc(w):
        return np.mean((w @ (wins * pairs) @ w) / (w @ pairs @ w))

    influence = [(mean_auc(1 + h) - mean_auc(1 - h)) / 2e-4 for h in 1e-4 * np.eye(len(y))]
    table = model.performance()
    assert_allclose(table["upper"][0] - table["estimate"][0], Z * np.linalg.norm(influence), 1e-6)


def test_roc_curves_match_scikit_learn(family):
    model, y = fit(family), codes(family)
    table, p = model.roc(), model.predict(BIRTHS)
    ordinal = family == "ordinal"
    for at in range(ordinal, p.shape[1]):
        event, score = (y >= at, p[:, at:].sum(axis=1)) if ordinal else (y == at, p[:, at])
        x, sensitivity, cuts = metrics.roc_curve(event, score.round(12), drop_intermediate=False)
        rows = table["outcome"] == model.outcomes[at]
        assert_allclose(table["sensitivity"][rows], sensitivity)
        assert_allclose(1 - table["specificity"][rows], x, atol=1e-12)
        assert_allclose(table["threshold"][rows], cuts, 1e-9)


def test_each_calibration_curve_is_that_of_its_level_alone(family):
    model = fit(family)
    table = model.calibration()
    for at, p in enumerate(model.predict(BIRTHS).T):
        rows = {"y": codes(family) == at, "z": logit(p)}
        alone = om.from_odds(1, {"z": np.e}).calibration(rows, outcome="y")
        assert_allclose(
            table["lower"][table["outcome"] == model.outcomes[at]], alone["lower"], 1e-6
        )


def refitted(family, rows):
    """Every row's probabilities from statsmodels' fit to some of them."""
    x, y = BIRTHS[["age", "smoke"]].to_numpy(float), codes(family)
    if family == "ordinal":
        peer = OrderedModel(y[rows], x[rows], distr="logit")
    else:
        x = np.column_stack([np.ones(len(x)), x])
        peer = MNLogit(y[rows], x[rows])
    return peer.fit(method="newton", disp=False).predict(x)


def resampled(model, scheme):
    """The times that each resample, of three with seed 0, trains on each row."""
    with row_refitter(model._fit) as refitter:
        (rows,) = refitter.rows
        return np.add(*scheme(refitter.rows, 3, 0).training(rows)).astype(int)


def test_cross_validation_matches_refits_by_statsmodels(family):
    model, y = fit(family), codes(family)
    pooled, by_fold = np.empty((len(y), len(model.outcomes))), []
    for times in resampled(model, stratified_folds):
        held = times == 0
        assert (np.abs(np.bincount(y[held]) - np.bincount(y) / 3) < 1).all()
        pooled[held] = refitted(family, ~held)[held]
        by_fold.append(peer_measures(family, y[held], pooled[held]))
    table = model.validate(folds=3)
    ranked = table["measure"][0]
    expected = peer_measures(family, y, pooled) | {ranked: np.mean([x[ranked] for x in by_fold])}
    for name, value in expected.items():
        assert_allclose(measure(table, name, "corrected"), value, 1e-5, err_msg=name)
    assert_allclose(table["apparent"], model.performance()["estimate"][: len(table)], atol=1e-9)


def test_the_bootstrap_matches_refits_by_statsmodels(family):
    model, y, optimisms = fit(family), codes(family), []
    for times in resampled(model, draw_bootstrap):
        rows = np.repeat(np.arange(len(y)), times)
        p = refitted(family, rows)
        optimisms.append(
            pd.Series(peer_measures(family, y[rows], p[rows]))
            - pd.Series(peer_measures(family, y, p))
        )
    table = model.validate(bootstrap=3)
    for name, value in (sum(optimisms) / 3).items():
        optimism = measure(table, name, "apparent") - measure(table, name, "corrected")
        assert_allclose(optimism, value, atol=1e-5, err_msg=name)


def results(model):
    tables = model.performance(), model.effects("smoke"), model.calibration()
    return np.concatenate([table[x] for table in tables for x in ("lower", "upper")])


def test_counts_equal_the_rows_that_they_stand_for(family):
    cells = BIRTHS.value_counts([OUTCOMES[family], "smoke", "ui"]).reset_index()
    counted, whole = (
        fit(family, cells, "smoke + ui", counts="count"),
        fit(family, terms="smoke + ui"),
    )
    assert_allclose(results(counted), results(whole), 1e-6)
    for options in ({"folds": 3}, {"bootstrap": 3}):
        ours, theirs = (quietly(x.validate, **options)["corrected"] for x in (counted, whole))
        assert_allclose(ours, theirs, 1e-6, 1e-8)


@pytest.mark.parametrize("options", [{}, {"cluster": "lwt"}])
def test_a_stream_of_batches_equals_one_table(family, options, tmp_path):
    # In this order, most files lack some of the levels.
    data = BIRTHS.sort_values(OUTCOMES[family])
    for start in range(0, len(data), 40):
        data[start : start + 40].to_parquet(tmp_path / f"{start:03}.parquet", index=False)
    files = str(tmp_path / "*.parquet")
    streamed, whole = fit(family, files, **options), fit(family, data, **options)
    assert_allclose(results(streamed), results(whole), 1e-6)
    assert_allclose(whole.performance(files)["upper"], whole.performance()["upper"], 1e-6)
    ours, theirs = (x.validate(folds=3)["corrected"] for x in (streamed, whole))
    assert_allclose(ours, theirs, 1e-6, 1e-8)


def test_spark_equals_a_frame(family, spark):
    frame = spark.createDataFrame(pa.table(BIRTHS)).coalesce(2)
    ours, theirs = fit(family, frame), fit(family)
    assert_allclose(ours.effects("smoke")["se"], theirs.effects("smoke")["se"], 1e-6)
    assert_allclose(theirs.performance(frame)["upper"], theirs.performance()["upper"], 1e-6)
    assert_allclose(
        *(x.predict_interval(y)["upper"] for x, y in ((ours, frame), (theirs, BIRTHS))), 1e-6
    )
    assert_allclose(*(x.validate(folds=2)["corrected"] for x in (ours, theirs)), 1e-5, 1e-7)


def test_extreme_predictions_keep_an_exact_log_loss():
    model = fit("ordinal")
    rows = {"age": [-20_000, 20_000], "smoke": [0, 0], "visits": [3, 0]}
    b = model.coef
    expected = (2 * 20_000 * b["age"] + b["2|3"] - b["0|1"]) / 2
    assert_allclose(measure(quietly(model.performance, rows), "log_loss"), expected)
    risks = measure(model.effects("age", [20, 1e5]), "risk")[1::2]
    assert_allclose(risks, [0, 0, 0, 1])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_written_predictions_have_each_level_and_the_likeliest(suffix, tmp_path):
    model = om.fit("species ~ sepal_length", IRIS_FILE, family="multinomial")
    rows = pd.DataFrame({"sepal_length": [4.5, None, 6, 7.5]})
    quietly(model.write_predictions, rows, path := tmp_path / f"scored.{suffix}")
    scored = getattr(pd, f"read_{suffix}")(path)
    assert list(scored)[1:] == [*(f"probability_{x}" for x in model.outcomes), "class"]
    assert scored["class"].fillna("").tolist() == ["setosa", "", "versicolor", "virginica"]
    assert_allclose(scored.iloc[:, 1:4], quietly(model.predict, rows))
    with pytest.raises(om.OddsmithError, match="threshold= is for a binary outcome"):
        model.write_predictions(rows, path, threshold=0.5)


def test_the_commands_predict_and_validate(tmp_path, capsys):
    saved = str(tmp_path / "model.json")
    om.fit("species ~ sepal_length", IRIS_FILE, family="multinomial").save(saved)
    main(["predict", saved, IRIS_FILE])
    header, first, *_ = capsys.readouterr().out.splitlines()
    assert header.endswith("probability_virginica,class") and first.endswith(",setosa")
    main(["validate", IRIS_FILE, "species ~ sepal_length", "--family", "multinomial"])
    assert "Mean AUC" in capsys.readouterr().out


def test_new_data_may_lack_a_level_but_not_add_one():
    model = fit("multinomial")
    with pytest.warns(om.OddsmithWarning, match="No row has '2'") as caught:
        table = model.performance(BIRTHS[BIRTHS.race != 2])
    assert caught[0].filename == __file__
    absent, ratio = table["outcome"] == "2", table["measure"] == "observed_expected"
    assert (np.isnan(table["estimate"]) == (absent & ~ratio)).all()
    assert table["estimate"][absent & ratio].tolist() == [0]
    with pytest.raises(om.OddsmithError, match=r"is '4' in row .* knows only '1', '2' and '3'"):
        model.performance(BIRTHS.assign(race=BIRTHS.race + 1))
    with pytest.raises(om.OddsmithError, match="needs rows at two levels"):
        model.roc(BIRTHS[BIRTHS.race == 2])
    with pytest.raises(om.OddsmithError, match="event= is for a binary outcome"):
        model.performance(BIRTHS, event=2)


def test_a_rare_level_limits_validation():
    model = fit("ordinal", BIRTHS.assign(visits=BIRTHS.ftv))
    with pytest.raises(om.OddsmithError, match="'6' occurs in only 1 observation"):
        model.validate()
    with pytest.warns(om.OddsmithWarning, match="no row with the outcome '6'"):
        model.validate(bootstrap=8)
    fewer = fit("ordinal", BIRTHS.assign(visits=BIRTHS.ftv.clip(upper=4))).validate()
    assert "There are 5 folds, not 10, so that each holds every level." in fewer.notes


def test_the_plots_name_each_line():
    def legend(figure):
        pyplot.close(figure)
        return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]

    nominal, ordinal = fit("multinomial").plot, fit("ordinal").plot
    assert legend(nominal.curve("age")) == ["2 against 1", "3 against 1", "95% CI", "Data"]
    assert legend(ordinal.curve("age")) == ["Estimate", "95% CI", "Data"]
    assert legend(ordinal.curve("age", risk=True)) == ["0", "1", "2", "3", "95% CI", "Data"]
    names = [text.partition(", slope ")[0] for text in legend(nominal.calibration())]
    assert names == ["1", "2", "3", "Risk groups", "95% CI", "Ideal"]
    auc = R["ordinal"]["cumulative_auc"][0][0]
    assert legend(ordinal.roc())[0] == f"1 or higher, AUC {auc:.3f}"


def test_a_spline_with_clusters_is_printed_with_its_joint_test():
    model = fit("ordinal", BIRTHS.assign(site=BIRTHS.age % 12), "spline(lwt, 3)", cluster="site")
    assert model.odds_ratios()["p"][0] == pytest.approx(model.tests()["p"][0])


def test_the_thresholds_of_a_model_with_an_interaction_are_drawn():
    figure = fit("ordinal", terms="age*smoke").plot.proportional_odds()
    assert figure.axes[0].has_data()


def test_an_aliased_column_has_no_curve_to_draw(family, tmp_path):
    model = fit(family, BIRTHS.assign(kg=BIRTHS.lwt * 0.45), "spline(lwt, 3) + kg")
    with pytest.raises(om.OddsmithError, match="lwt is aliased"):
        model.plot.curve("lwt", risk=True)
    quietly(model.report, tmp_path / "report.html")
    assert "aliased" in (tmp_path / "report.html").read_text("utf-8")
