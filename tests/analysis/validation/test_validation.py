"""Each result is set against a plain loop of `om.fit` and `predict` on the same resamples."""

from contextlib import contextmanager
from copy import copy
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA
from oddsmith.analysis.validation import validate
from oddsmith.analysis.validation.refit import source_refitter
from oddsmith.core.progress import use_display
from oddsmith.core.stream import InMemoryStream
from oddsmith.io import tabular
from oddsmith.io.frames import in_memory
from oddsmith.model.estimators import penalised
from oddsmith.model.resampling import draw_bootstrap, stratified_folds
from simulated import table

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def resampled(model, data, plan, count, options):
    """Each resample's training and testing rows, as tables."""
    with source_refitter(model._fit) as refitter:
        rows = InMemoryStream([partial(copy, part) for part in refitter.rows], 0)
    resamples = plan(rows, count, 0)
    for number in range(resamples.count):
        pair = []
        for side in (resamples.training, resamples.testing):
            yes, no = np.concatenate([side(part, [number]) for part in rows], axis=2)[:, 0]
            if "trials" in options:
                pair.append(data.assign(events=yes, k=yes + no))
            elif "counts" in options:
                pair.append(data.assign(k=yes + no))
            else:
                pair.append(data.loc[data.index.repeat(yes + no)])
        yield pair


def bootstrap_loop(fit, data, count, options):
    model, optimism = fit(data), []
    for own, everyone in resampled(model, data, draw_bootstrap, count, options):
        refit = fit(own)
        optimism.append(
            refit.performance(own)["estimate"][:7] - refit.performance(everyone)["estimate"][:7]
        )
    return model.performance()["estimate"][:7] - np.mean(optimism, axis=0)


def folds_loop(fit, data, count, options):
    """The AUC, Brier score and log loss."""
    aucs, pooled = [], []
    for training, held in resampled(fit(data), data, stratified_folds, count, options):
        p = fit(training).predict(held)
        yes = held["events"] if "trials" in options else held["y"]
        no = (held["k"] if "trials" in options else 1) - yes
        times = (
            held[options.get("counts") or options.get("weights")]
            if "counts" in options or "weights" in options
            else 1
        )
        both = np.array(
            [np.repeat([1, 0], len(p)), np.tile(p, 2), np.append(yes * times, no * times)]
        )
        y, p, w = both = both[:, ~np.isnan(both[1])]
        aucs.append(roc_auc_score(y, p, sample_weight=w))
        pooled.append(both)
    y, p, w = np.concatenate(pooled, axis=1)
    return [np.mean(aucs), *(each(y, p, sample_weight=w) for each in (brier_score_loss, log_loss))]


CASES = {
    "numbers": ("y ~ x + z + g", {}),
    "no intercept": ("y ~ x + z - 1", {}),
    "aliased": ("y ~ x + I(2 * x) + z", {}),
    "a rare level": ("y ~ x + h", {}),
    "knots": ("y ~ spline(x, 4)", {}),
    "firth": ("y ~ x + h", {"method": "firth"}),
    "offset": ("y ~ x", {"offset": "z"}),
    "weights": ("y ~ x + h", {"weights": "w"}),
    "counts": ("y ~ x + g", {"counts": "k"}),
    "trials": ("events ~ x + g", {"trials": "k"}),
    "clusters": ("y ~ (x > 0) + g", {"cluster": "site"}),
    "ridge": ("y ~ x + z + h", {"method": om.Ridge(0.05)}),
    "taken away": ("y ~ . - site - events - h - k - w", {}),
}


@pytest.mark.parametrize("name", CASES)
def test_both_ways_of_refitting_agree_with_a_plain_loop(name, monkeypatch):
    (formula, options), data = CASES[name], table()

    def fit(rows):
        return om.fit(formula, rows, **options)

    booted, folded = bootstrap_loop(fit, data, 8, options), folds_loop(fit, data, 4, options)
    for _ in range(2):
        result = fit(data).validate(bootstrap=8)
        np.testing.assert_allclose(result["corrected"], booted, atol=1e-7)
        np.testing.assert_allclose(result["apparent"], fit(data).performance()["estimate"][:7])
        np.testing.assert_allclose(fit(data).validate(folds=4)["corrected"][[0, 3, 4]], folded)
        monkeypatch.setattr(validate, "has_fixed_terms", lambda _: False)


@pytest.mark.parametrize("method", ["auto", om.GradientAscent(steps=5)])
def test_many_batches_agree_with_the_loop_at_any_thread_count(method, monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    monkeypatch.setattr(in_memory, "SMALL_BYTES", 0)
    data, results = table(2500), []

    def fit(rows):
        return om.fit("y ~ x + g", rows, method=method)

    for threads in ("1", "3"):
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        results.append(
            [fit(data).validate(**how)["corrected"] for how in ({"folds": 3}, {"bootstrap": 2})]
        )
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0][0][[0, 3, 4]], folds_loop(fit, data, 3, {}))
    np.testing.assert_allclose(results[0][1], bootstrap_loop(fit, data, 2, {}), atol=1e-7)


def test_a_lassos_strength_is_chosen_again_in_each_fold():
    def fit(rows):
        return om.fit("y ~ x * z * g", rows, method=om.Lasso())

    found = fit(table()).validate(folds=3)["corrected"]
    np.testing.assert_allclose(found[[0, 3, 4]], folds_loop(fit, table(), 3, {}))


@pytest.mark.parametrize("search", ["find_conditions", "risk_score", "scorecard"])
@pytest.mark.parametrize("options", [{}, {"counts": "k"}])
def test_a_search_is_repeated_on_all_its_columns(search, options):
    data = table(240)
    data.loc[::9, "z"] = np.nan

    def fit(rows):
        return getattr(om, search)("y ~ x + z + g", rows, **options)

    found = fit(data).validate(folds=3)["corrected"]
    np.testing.assert_allclose(found[[0, 3, 4]], folds_loop(fit, data, 3, options))
    found = fit(data).validate(bootstrap=2)["corrected"]
    np.testing.assert_allclose(found, bootstrap_loop(fit, data, 2, options), atol=1e-7)


@pytest.mark.parametrize("method", ["auto", om.Ridge(0.1)])
def test_a_streamed_file_gives_the_frames_result(method, tmp_path):
    data, path = table(), tmp_path / "rows.parquet"
    data.to_parquet(path)
    first, second = (om.fit("y ~ x + g", each, method=method) for each in (data, path))
    np.testing.assert_allclose(first.validate()["corrected"], second.validate()["corrected"])


def test_a_search_that_found_nothing_is_still_repeated():
    model = om.find_conditions("y ~ z", table())
    assert list(model.coef) == ["Intercept"]
    assert not validate.has_fixed_terms(model._record)


def test_a_table_of_counts_is_resampled_alike_in_a_batch_and_one_by_one(monkeypatch):
    model = om.fit(IRIS_FORMULA, IRIS_FILE)
    batched = model.validate(bootstrap=30)
    monkeypatch.setattr(validate.BatchedRefits, "of", lambda *_: None)
    alone = model.validate(bootstrap=30)
    np.testing.assert_allclose(batched["corrected"], alone["corrected"], atol=1e-7)
    assert batched.notes == alone.notes
    assert "of the 30 resamples separation called for Firth's" in batched.notes[1]


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ " + " + ".join(f"(x{i} > 0)" for i in range(8))])
def test_cross_validation_finds_nothing_in_noise(formula):
    found = []
    for seed in range(25):
        random = np.random.default_rng(seed)
        data = {f"x{i}": random.normal(size=200) for i in range(8)} | {
            "y": random.random(200) < 0.5
        }
        result = om.fit(formula, data).validate()
        found.append([result["apparent"][0], result["corrected"][0]])
    apparent, corrected = np.mean(found, axis=0)
    assert apparent > 0.59
    assert corrected == pytest.approx(0.5, abs=0.035)


def test_the_corrected_figures_are_near_those_of_new_rows():
    found, truth, new = [], [], table(20_000, seed=99)
    for seed in range(20):
        model = om.fit("y ~ x * z * g", table(400, seed))
        found.append(model.validate()["corrected"])
        truth.append(model.performance(new)["estimate"][:7])
    misses = np.abs(np.mean(found, axis=0) - np.mean(truth, axis=0))
    assert (misses < [0.015, 0.03, 0.05, 0.006, 0.02, 0.06, 0.08]).all()


def test_the_folds_own_intercepts_are_not_taken_for_a_signal():
    result = om.fit("y ~ 1", table(125)).validate()
    assert result["corrected"][:3].tolist() == [0.5, 0, 0]
    assert np.isnan(result["corrected"][-1])


def test_a_level_that_the_training_rows_lack_is_counted_and_warned_of():
    data = table()
    data.loc[0, "g"] = "only"
    model = om.fit("y ~ x + g", data)
    with pytest.warns(om.OddsmithWarning, match="1 of the 10 folds.*1 observation in all"):
        assert np.isfinite(model.validate()["corrected"]).all()


def test_rows_that_the_fit_dropped_take_no_part():
    data = table()
    data.loc[:9, "x"] = np.nan
    for method in ("auto", om.GradientAscent()):
        first, second = (om.fit("y ~ x", x, method=method).validate() for x in (data, data[10:]))
        np.testing.assert_allclose(first["corrected"], second["corrected"])


def test_few_events():
    data = table(40).assign(y=np.arange(40) < 2)
    model = om.fit("y ~ z", data)
    assert "There are 2 folds, not 10" in model.validate().notes[1]
    with pytest.warns(om.OddsmithWarning, match=r"Left out \d+ of the 30 resamples.*only one"):
        assert np.isfinite(model.validate(bootstrap=30)["corrected"]).all()
    with pytest.raises(om.OddsmithError, match="only 1 observation"):
        om.fit("y ~ z", data[1:]).validate()


def test_resamples_that_separate_are_kept_even_under_plain_maximum_likelihood():
    strict, usual = (om.fit(IRIS_FORMULA, IRIS_FILE, method=each) for each in ("ml", "auto"))
    np.testing.assert_array_equal(strict.validate(10)["corrected"], usual.validate(10)["corrected"])


def test_a_model_that_cannot_be_refitted_is_an_error():
    data = table().assign(site=np.arange(120) % 2)
    model = om.fit("y ~ x", data, cluster="site")
    assert "kept whole" in model.validate().notes[-1]
    data["x"] = np.where(data["site"], 0, data["x"])
    with pytest.raises(om.OddsmithError, match=r"cannot be validated.*too many equal values"):
        om.fit("y ~ spline(x, 5)", data, cluster="site").validate()


def test_counts_that_cannot_be_rewritten_are_refused():
    ascent = om.GradientAscent(steps=3)
    with pytest.raises(om.OddsmithError, match="must be a column"):
        om.fit("I(k - events) ~ x", table(), trials="k", method=ascent).validate()
    with pytest.raises(om.OddsmithError, match="changes the counts in 'k'"):
        om.fit("y ~ x + k", table(), counts="k", method=ascent).validate()


def test_progress_is_reported():
    steps = []

    @contextmanager
    def display(description, total):
        yield lambda: steps.append((description, total))

    model = om.fit("y ~ x", table())
    with use_display(display):
        model.validate(bootstrap=7)
        model.validate(folds=2)
    assert steps == [("Bootstrapping", 7)] * 7 + [("Cross-validating", 2)] * 2


def test_the_seed_and_wrong_arguments():
    model = om.fit("y ~ x", table())
    assert model.validate(seed=1)["corrected"][3] != model.validate()["corrected"][3]
    for arguments, message in (
        ({"bootstrap": True}, "whole number"),
        ({"bootstrap": 0}, "whole number"),
        ({"bootstrap": table()}, r"use performance\(data\)"),
        ({"folds": 1}, "whole number"),
        ({"seed": None}, "seed must be"),
        ({"bootstrap": 20, "folds": 5}, "not both"),
    ):
        with pytest.raises(om.OddsmithError, match=message):
            model.validate(**arguments)
    with pytest.raises(om.OddsmithError, match="Refit it"):
        om.from_odds(1, {"x": 2}).validate()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ . - events - site", {}),
        ("y ~ x + g", {"weights": "w", "subset": "z > -1"}),
        ("y ~ x + g", {"counts": "k"}),
        ("y ~ x + g", {"trials": "k"}),
        ("g ~ x + z", {"family": "multinomial"}),
    ],
)
def test_copies_of_a_row_share_a_fold_when_a_resample_chooses_its_penalty(
    formula, options, monkeypatch
):
    data, inner = table().assign(Fold=1.5, k=1), []
    model = om.fit(formula, data, method=om.Ridge(folds=3), **options)

    def recorded(rows, count, seed):
        folds = stratified_folds(rows, count, seed)
        (part,) = rows
        inner.append((part.values[0], sum(folds.testing(part))))
        return folds

    monkeypatch.setattr(penalised, "stratified_folds", recorded)
    model.validate(bootstrap=2)
    assert len(inner) == 2
    for x, held_out in inner:
        by_row = np.array([np.bincount(np.unique(x, return_inverse=True)[1], y) for y in held_out])
        assert by_row.shape[0] == 3
        assert by_row.max() > 1
        assert (np.count_nonzero(by_row, axis=0) == 1).all()


def test_counted_rows_keep_their_observations_when_given_folds():
    data = table().assign(k=lambda rows: 20 * rows["k"])
    model = om.fit("events ~ x + g", data, trials="k", method=om.Ridge(folds=3))
    apparent = model.validate(bootstrap=2)["apparent"]
    np.testing.assert_allclose(apparent, model.performance()["estimate"][:7], atol=1e-7)


@pytest.mark.parametrize(("formula", "family"), [("y ~ x", "binary"), ("g ~ x", "multinomial")])
def test_the_bootstrap_gives_the_calibration_slope_no_interval(formula, family):
    result = om.fit(formula, table(), family=family).validate(bootstrap=10)
    assert (np.isnan(result["lower"]) == (result["measure"] == "calibration_slope")).all()
    assert np.isfinite(result["corrected"]).all()
