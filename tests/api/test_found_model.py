import json
import pickle
from itertools import combinations
from math import erfc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from oddsmith.cli import main
from oddsmith.core.sequential import SequentialStream
from oddsmith.io import tabular
from oddsmith.io.formats import parquet
from oddsmith.search.conditions import evaluators

IRIS = "(species == 'virginica') ~ petal_length + petal_width"
separating = pytest.mark.filterwarnings("ignore::oddsmith.core.errors.OddsmithWarning")


def table(log_odds=lambda d: -1 + 1.5 * (d.age >= 60), rows=600, seed=0):
    random = np.random.default_rng(seed)
    d = pd.DataFrame(
        {
            "age": random.integers(30, 90, rows),
            "bmi": random.normal(27, 4, rows).round(1),
            "lab": np.where(random.random(rows) < 0.2, np.nan, random.integers(0, 30, rows)),
            "ward": random.choice(list("abcde"), rows),
            "smoke": random.integers(0, 2, rows),
        }
    )
    return d.assign(y=random.random(rows) < 1 / (1 + np.exp(-log_odds(d))))


def terms(model):
    return model.conditions()["term"].tolist()


def loglik(y, *columns):
    x = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    return sm.GLM(np.asarray(y, float), x, sm.families.Binomial()).fit().llf


@pytest.fixture(scope="module")
def found():
    return om.find_conditions("y ~ .", table())


def test_iris_is_chosen_jointly(in_scratch):
    model = om.find_conditions(IRIS, "examples/iris.csv", max_conditions=2)
    assert terms(model) == ["petal_length >= 5", "petal_width >= 1.8"]
    d = pd.read_csv("examples/iris.csv")
    expected = loglik(d.species == "virginica", d.petal_length >= 5, d.petal_width >= 1.8)
    assert model.loglik == pytest.approx(expected) == pytest.approx(-12.14, abs=0.01)


@separating
@pytest.mark.parametrize("trials", [1e5, 1e8])
def test_a_range_with_no_event_among_millions(trials):
    x = np.arange(20)
    d = {"x": x, "n": np.full(20, trials), "y": trials * (0.25 * (x >= 8) + 0.25 * (x >= 14))}
    assert terms(om.find_conditions("y ~ x", d, trials="n")) == ["x >= 8", "x >= 14"]


def test_complete_separation_is_found_and_significant(in_scratch):
    with pytest.warns(om.OddsmithWarning) as caught:
        model = om.find_conditions("(species == 'setosa') ~ petal_length", "examples/iris.csv")
    assert any("Complete separation" in str(each.message) for each in caught)
    found = model.conditions()
    assert (terms(model), model.method) == (["petal_length >= 2"], "flic")
    assert found["p"][0] < 1e-20 and 0 < found["lower"][0] < found["upper"][0] < 0.01


def test_two_conditions_are_the_best_of_all_pairs():
    d = table(lambda d: -2 + 1.5 * (d.age >= 60) + 1.5 * (d.bmi >= 27), 300)
    d = d.assign(age=d.age // 8, bmi=d.bmi // 2)
    splits = [d[x] >= at for x in ("age", "bmi") for at in np.unique(d[x])]
    splits = [each for each in splits if 15 <= each.sum() <= 285]
    best = max(loglik(d.y, *pair) for pair in combinations(splits, 2))
    assert om.find_conditions("y ~ age + bmi", d, max_conditions=2).loglik == pytest.approx(best)


@pytest.mark.parametrize("adjustment", ["I(bmi)", "I(smoke)", "(bmi >= 30)"])
def test_the_curve_is_the_likelihood_of_each_refit(adjustment):
    d = table()
    model = om.find_conditions(f"y ~ age + {adjustment}", d, max_conditions=1)
    other = {"I(bmi)": d.bmi, "I(smoke)": d.smoke, "(bmi >= 30)": d.bmi >= 30}[adjustment]
    curve = model.threshold_curve("Age").to_pandas()
    expected = np.array([loglik(d.y, other, d.age >= at) for at in curve.threshold])
    assert curve.exact.all()
    assert curve.loglik.to_numpy() == pytest.approx(expected)
    assert curve.chosen.tolist() == (expected == expected.max()).tolist()
    assert curve.plausible.tolist() == (2 * (expected.max() - expected) < 7.352).tolist()
    assert model.conditions()["threshold_lower"] == curve.threshold[curve.plausible].min()
    assert adjustment in model.formula


def test_where_fits_are_dear_the_curve_is_exact_at_its_top_and_close_nearby():
    d = table(lambda d: -1 + 0.25 * (d.age >= 60), 30_000)
    curve = om.find_conditions("y ~ age + I(bmi)", d).threshold_curve("age").to_pandas()
    near = curve[curve.threshold.between(54, 66)]
    errors = np.abs(near.loglik - [loglik(d.y, d.bmi, d.age >= at) for at in near.threshold])
    assert near.exact[near.chosen].all() and not near.exact.all()
    assert errors[near.exact].max() < 1e-6
    assert (errors <= 0.05 * (near.loglik.max() - near.loglik) + 1e-6).all()


def test_noise_gives_no_condition_and_names_the_best():
    d = table(lambda d: -1 + 0 * d.age)
    model = om.find_conditions("y ~ .", d)
    assert model.formula == "y ~ 1" and not len(model.conditions())
    assert model.predict(d) == pytest.approx(d.y.mean())
    best = om.find_conditions("y ~ .", d, alpha=1, max_conditions=1).conditions()
    assert f"{best['term'][0]}, with p = {best['p'][0]:.2g}" in model.notes[0]
    assert best["lower"][0] < 1 < best["upper"][0]


@separating
def test_noise_is_seldom_significant():
    runs = (table(lambda d: -1 + 0 * d.age, 300, seed) for seed in range(600))
    assert sum(len(om.find_conditions("y ~ .", d).conditions()) > 0 for d in runs) <= 0.07 * 600


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (lambda d: d.lab.isna(), "missing(lab)"),
        (lambda d: d.lab >= 20, "lab >= 20 and not missing(lab)"),
        (lambda d: ~(d.lab < 20), "lab >= 20 or missing(lab)"),
        (lambda d: d.ward.isin(["a", "c", "d"]), "ward in ['b', 'e']"),
        (lambda d: d.ward == "a", "ward == 'a'"),
        (lambda d: d.smoke, "smoke == 1"),
    ],
)
def test_each_kind_of_condition_keeps_every_row(effect, expected):
    d = table(lambda d: -2 + 3.5 * effect(d))
    model = om.find_conditions("y ~ .", d)
    assert terms(model) == [expected] and model.n == len(d)
    assert model.coef == pytest.approx(om.fit(model.formula, d).coef)


def test_gaps_with_a_risk_of_their_own_get_a_plain_condition():
    d = table(lambda d: -2 + 3 * (d.lab >= 15) + 1.5 * d.lab.isna(), 3000)
    assert terms(om.find_conditions("y ~ lab", d))[0] == "missing(lab)"


def test_the_reference_level_is_in_the_baseline():
    d = table(lambda d: -2 + 3 * (d.ward == "a"))
    model = om.find_conditions("y ~ ward", d, reference={"ward": "a"})
    assert terms(model) == ["ward in ['b', 'c', 'd', 'e']"]


def test_a_band_gets_two_thresholds_and_one_curve():
    model = om.find_conditions("y ~ .", table(lambda d: -2 + 4 * d.age.between(45, 69)))
    assert terms(model) == ["age >= 45", "age >= 70"]
    curve = model.threshold_curve("age")
    assert curve["threshold"][curve["chosen"]].tolist() == [45, 70]


def test_a_written_condition_is_not_found_again():
    assert om.find_conditions("y ~ . + (age >= 60)", table()).formula == "y ~ (age >= 60)"


@pytest.mark.parametrize(
    ("log_odds", "advice"),
    [
        (lambda d: (d.age - 60) / 12, "I(age)"),
        (lambda d: ((d.age - 60) / 13) ** 2 - 2, "spline(age)"),
    ],
)
def test_a_smooth_effect_is_reported(log_odds, advice, found):
    assert advice in om.find_conditions("y ~ .", table(log_odds, 3000)).notes[0]
    assert "clearly better" not in str(found)


def test_a_line_is_reported_in_a_column_that_got_no_threshold():
    d = table(lambda d: -1 + 3 * (d.age >= 60) + (d.bmi - 27) / 8, 2000)
    model = om.find_conditions("y ~ age + bmi", d, max_conditions=1)
    assert terms(model) == ["age >= 60"] and "Consider adding I(bmi)" in model.notes[0]


def test_min_share_bounds_each_side():
    d = table(lambda d: -2 + 4 * (d.age >= 85))
    assert terms(om.find_conditions("y ~ age", d)) == ["age >= 85"]
    assert 120 <= om.find_conditions("y ~ age", d, min_share=0.2).conditions()["n"][0] < 135


def test_every_table_allows_for_the_search_or_says_that_it_does_not(found):
    plain, own = om.fit(found.formula, table()), found.conditions()
    naive = plain.odds_ratios(interval="profile")
    assert own["lower"][0] < naive["lower"][1] and own["upper"][0] > naive["upper"][1]
    assert 50 * naive["p"][1] < own["p"][0] and 1 < own["shrunken"][0] < own["odds_ratio"][0]
    for each in (found.coefficients(), found.odds_ratios(), found.tests()):
        assert each["p"][-1] == own["p"][0] and "maximal statistic" in " ".join(each.notes)
    assert found.coefficients("wald")["p"][1] > 50 * plain.coefficients()["p"][1]
    assert np.isnan(found.odds_ratios(crude=True)["crude_p"]).all()
    assert np.isnan(found.odds_table()["lower"]).all() and "exact" not in str(found.odds_table())
    for each in (
        found.effects("age", values=[50, 70]),
        found.curve("age"),
        found.multiplicativity(),
        found.predict_interval({"age": 70}),
    ):
        assert "not adjusted for the search" in each.title
    with pytest.raises(om.OddsmithError, match="not valid"):
        om.compare(found, plain)


def test_an_interval_just_reaches_one_at_the_level_of_its_p_value():
    model = om.find_conditions(
        "y ~ .", table(lambda d: -1 + 0.6 * (d.age >= 60)), alpha=1, max_conditions=1
    )
    at_p = model.conditions(level=1 - model.conditions()["p"][0])
    assert min(abs(at_p["lower"][0] - 1), abs(at_p["upper"][0] - 1)) < 1e-5


@pytest.mark.parametrize(("level", "tolerance"), [(0.95, 1e-9), (0.9, 1e-9), (0.975, 1e-4)])
def test_a_loaded_model_has_the_same_statistics(found, tmp_path, level, tolerance):
    found.save(tmp_path / "model.json")
    for loaded in (om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(found))):
        pd.testing.assert_frame_equal(
            loaded.conditions(level).to_pandas(),
            found.conditions(level).to_pandas(),
            rtol=tolerance,
        )
        assert str(loaded) == str(found)
        assert loaded.predict({"age": 70}) == found.predict({"age": 70})
        with pytest.raises(om.OddsmithError, match="needs the rows"):
            loaded.threshold_curve("age")


@pytest.mark.parametrize(("key", "value"), [("name", "other"), ("multiplicity", {"columns": 0})])
def test_a_damaged_search_record_is_refused(found, tmp_path, key, value):
    path = tmp_path / "model.json"
    found.save(path)
    saved = json.loads(path.read_text())
    saved["origin"]["details"]["conditions"][0][key] = value
    path.write_text(json.dumps(saved))
    with pytest.raises(om.OddsmithError, match="damaged"):
        om.load(path)


def test_validation_repeats_the_search():
    d = table(lambda d: 0 * d.age, 200, seed=3)
    model = om.find_conditions("y ~ .", d, alpha=1, max_conditions=1)
    fixed = om.fit(model.formula, d).validate(bootstrap=30)["corrected"][0]
    assert model.validate(bootstrap=30)["corrected"][0] < fixed - 0.03


def same_search(first, second):
    pd.testing.assert_frame_equal(
        first.conditions().to_pandas(), second.conditions().to_pandas(), rtol=1e-6
    )


def test_counts_and_trials_stand_for_rows():
    d = table(rows=2000)[["age", "ward", "y"]]
    rows = om.find_conditions("y ~ .", d)
    same_search(rows, om.find_conditions("y ~ .", d.value_counts().reset_index(), counts="count"))
    trials = d.groupby(["age", "ward"]).y.agg(y="sum", n="size").reset_index()
    same_search(rows, om.find_conditions("y ~ .", trials, trials="n"))


def test_batches_and_passes_give_the_same_search(monkeypatch):
    d = table(lambda d: -2 + 1.5 * (d.age >= 60) + (d.lab >= 9) + d.ward.isin(["a", "b"]), 3000)
    whole = om.find_conditions("y ~ . - smoke + C(smoke)", d)
    assert len(whole.conditions()) == 3
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    same_search(whole, om.find_conditions("y ~ . - smoke + C(smoke)", d))
    monkeypatch.setattr(evaluators, "_MAX_CELLS", 0)
    same_search(whole, om.find_conditions("y ~ . - smoke + C(smoke)", d))


def test_a_file_gives_the_same_search(tmp_path):
    d = table(lambda d: -2 + 1.5 * (d.lab >= 9) + d.ward.isin(["a", "b"]), 3000)
    d.to_csv(tmp_path / "d.csv", index=False)
    d.to_parquet(tmp_path / "d.parquet", row_group_size=500)
    for name in ("d.csv", "d.parquet"):
        same_search(om.find_conditions("y ~ .", d), om.find_conditions("y ~ .", tmp_path / name))


def test_an_offset_explains_its_own_effect():
    d = table().assign(known=lambda d: 1.5 * (d.age >= 60))
    assert not terms(om.find_conditions("y ~ .", d, offset="known"))


@separating
def test_copies_within_clusters_are_no_new_evidence():
    d = table(lambda d: 0 * d.age, 100).assign(person=range(100))
    copies = pd.concat([d] * 8)
    assert terms(om.find_conditions("y ~ age + bmi", copies))
    assert not terms(om.find_conditions("y ~ age + bmi", copies, cluster="person"))


@separating
def test_a_clear_separation_is_kept_under_sandwich_errors(in_scratch):
    formula = "(species == 'setosa') ~ petal_length"
    found = om.find_conditions(formula, "examples/iris.csv", robust=True).conditions()
    assert found["term"].tolist() == ["petal_length >= 2"] and np.isnan(found["p"][0])


def test_weights_get_sandwich_errors():
    d = table().assign(w=lambda d: 1 + d.smoke)
    model = om.find_conditions("y ~ age + bmi", d, weights="w")
    assert model.se == pytest.approx(om.fit(model.formula, d, weights="w").se)
    assert "Bonferroni" in model.conditions().notes[0]
    with pytest.raises(om.OddsmithError, match="not valid"):
        model.coefficients("profile")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_conditions": 0}, "max_conditions is"),
        ({"min_share": 10}, "min_share is"),
        ({"alpha": 0}, "alpha is"),
        ({"alpha": 0.5}, "needs max_conditions=1"),
        ({"cluster": "ward"}, "5 clusters"),
        ({"reference": {"ward": "z"}}, "no level 'z'"),
        ({"reference": {"age": 50}}, "not text"),
        ({"reference": {"wards": "a"}}, "no category"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.find_conditions("y ~ .", table(), **options)


@separating
@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, -1e100, -2.5, 0.0, 1e-9, 1.0, 7.0]),
            st.sampled_from([None, "a", "it's", "c d"]),
            st.sampled_from([None, True, False]),
            st.booleans(),
            st.integers(1, 40),
        ),
        max_size=14,
    ),
    st.sampled_from(["y ~ .", "y ~ x + `a b` + I(k)"]),
)
def test_any_small_table_gives_an_ordinary_model_of_all_its_rows(rows, formula):
    rows = [(1.0, "a", True, True, 3), (0.0, "a", True, False, 2), *rows]
    d = dict(zip(("x", "a b", "flag", "y", "k"), map(list, zip(*rows, strict=True)), strict=True))
    model = om.find_conditions(formula, d, counts="k")
    assert model.n == sum(d["k"]) and not model.aliased
    assert model.predict(d) == pytest.approx(om.fit(model.formula, d, counts="k").predict(d))
    found = model.conditions()
    assert ((found["lower"] <= found["odds_ratio"]) & (found["odds_ratio"] <= found["upper"])).all()


def test_the_command(in_scratch, capsys):
    assert main(["find", "examples/iris.csv", IRIS, "--max-conditions", "1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["conditions"]["term"] == list(result["coef"])[1:] == ["petal_width >= 1.8"]
    assert main(["find", "examples/iris.csv", IRIS, "--level", "0.9", "--save", "m.json"]) == 0
    assert "Found conditions" in capsys.readouterr().out
    assert len(om.load("m.json").conditions()) == 2
    assert main(["find", "examples/iris.csv", IRIS, "--alpha", "2"]) == 2


@separating
def test_skewed_weights_on_few_events_find_little_in_noise():
    def finds(seed):
        random = np.random.default_rng(seed)
        d = {"x": random.integers(0, 2, 200), "y": random.random(200) < 0.15}
        d["w"] = random.lognormal(0, 1.5, 200)
        return len(om.find_conditions("y ~ x", d, weights="w").conditions())

    assert np.mean([finds(seed) for seed in range(300)]) <= 0.07


@pytest.mark.parametrize(("cell", "widening"), [(10, 1.2), (1000, 1.002), (1, 3)])
def test_a_weighted_interval_is_widened_by_how_few_its_events_are(cell, widening):
    # Four equal cells have a variance of 4 / cell, and 4 * cell degrees of freedom.
    d = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [3, 1, 1, 3]})
    d = pd.concat([d] * cell)
    model = om.find_conditions("y ~ x", d, weights="w", alpha=1, max_conditions=1, min_share=0.1)
    found, error = model.conditions(), np.sqrt(4 / cell * widening)
    assert np.log(found["upper"][0] / 9) == pytest.approx(1.959964 * error, rel=0.02)
    assert found["p"][0] == pytest.approx(erfc(np.log(9) / error / np.sqrt(2)), abs=0.003)


def test_a_nearly_perfect_split_is_found_under_weights(in_scratch):
    d = pd.read_csv("examples/iris.csv").assign(w=[1, 2, 3] * 50)
    formula = "(species == 'virginica') ~ petal_width"
    assert terms(om.find_conditions(formula, d, weights="w", max_conditions=1))


def test_a_large_adjusted_search_parses_its_file_once_and_takes_few_passes(tmp_path, monkeypatch):
    d = table(lambda d: -2 + 1.5 * (d.age >= 60) + (d.lab >= 9) + (d.bmi - 27) / 8, 60_000)
    d.to_parquet(tmp_path / "d.parquet", row_group_size=20_000)
    formula, passes, each_pass = "y ~ age + lab + I(bmi)", [], SequentialStream.__iter__

    def counted(stream):
        passes.append(stream._description)
        return each_pass(stream)

    reads, read = [], parquet.ParquetReader.read
    monkeypatch.setattr(
        parquet.ParquetReader, "read", lambda *given: reads.append(1) or read(*given)
    )
    monkeypatch.setattr(SequentialStream, "__iter__", counted)
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 20_000)
    monkeypatch.setattr(parquet, "WHOLE_CELLS", 0)
    model = om.find_conditions(formula, tmp_path / "d.parquet", max_conditions=2)
    assert len(reads) == 1 and 10 < len(passes) <= 36
    assert terms(model) == ["age >= 60", "lab >= 9 and not missing(lab)"]
    gain = loglik(d.y, d.bmi, d.age >= 60, d.lab >= 9) - loglik(d.y, d.bmi, d.lab >= 9)
    assert model._record.origin.conditions[0].chi2 == pytest.approx(2 * gain, rel=1e-9)
    same_search(model, om.find_conditions(formula, d, max_conditions=2))


def test_an_adjusted_search_on_spark_is_that_in_memory(spark):
    d, formula = table(rows=36_000)[["age", "bmi", "y"]], "y ~ age + I(bmi)"
    on_spark = om.find_conditions(
        formula, spark.createDataFrame(pa.table(d)).coalesce(2), max_conditions=1
    )
    same_search(on_spark, om.find_conditions(formula, d, max_conditions=1))


def test_a_condition_too_rare_for_the_subsample_is_found():
    d = table(lambda d: -2 + (d.bmi - 27) / 8, 60_000).assign(flag=0)
    d.loc[20:49, ["flag", "y"]] = [1, True]
    d.loc[20:24, "y"] = False
    model = om.find_conditions("y ~ flag + I(bmi)", d, min_share=1e-4)
    gain = loglik(d.y, d.bmi, d.flag) - loglik(d.y, d.bmi)
    assert model._record.origin.conditions[0].chi2 == pytest.approx(2 * gain)


def test_a_threshold_on_a_date_is_a_date(tmp_path):
    d = table(lambda d: -3 + 6 * (d.age >= 60))
    d["seen on"] = pd.Timestamp("2020-01-05") + pd.to_timedelta((d.age - 60) * 9, "D")
    d.loc[d.age < 33, "seen on"] = pd.NaT
    model = om.find_conditions("y ~ days(`seen on`)", d)
    assert terms(model) == ["seen on >= '2020-01-01' and not missing(seen on)"]
    assert model.conditions()["n"][0] == (d.age >= 60).sum()
    curve = model.threshold_curve("seen on")
    assert curve["date"][curve["chosen"]].tolist() == ["2020-01-01"]
    model.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert loaded.conditions()["range"][0] == "2020-01-01 to 2020-01-01"
    assert loaded.classify({"seen on": ["2019-12-31", "2020-01-01"]}).tolist() == [0, 1]
