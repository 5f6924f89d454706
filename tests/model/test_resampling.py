import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from oddsmith.core.batch import Column, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import InMemoryStream, SingleChunk
from oddsmith.design.model_frame import Rows
from oddsmith.io import tabular
from oddsmith.model.resampling import (
    draw_bootstrap,
    full_sample_counts,
    stratified_folds,
    unit_index,
)


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(unit_index, "RUN_LENGTH", 16)


def make_rows(n, seed=0, most=1, clusters=0):
    random = np.random.default_rng(seed)
    totals = random.integers(1, most + 1, n)
    events = random.binomial(totals, 0.4)
    cluster = None
    if clusters:
        labels = tuple(f"c{each}" for each in range(clusters))
        cluster = Column(Kind.TEXT, random.integers(clusters, size=n), labels=labels)
    if most == 1:
        return Rows(
            (random.normal(size=n),),
            (None,),
            events > 0,
            special={"cluster": cluster} if cluster else {},
        )
    return Rows(
        (random.normal(size=n),),
        (None,),
        events * 1.0,
        totals * 1.0,
        special={"cluster": cluster} if cluster else {},
    )


def in_parts(rows, *edges):
    cuts = map(slice, (0, *edges), (*edges, len(rows)))
    return InMemoryStream([partial(rows.take, cut) for cut in cuts], 0)


def gathered(stream, function):
    return np.concatenate([np.array(each) for each in stream.map(function)], axis=2)


@pytest.mark.usefixtures("short_runs")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 7]), st.integers(2, 10), st.integers(0, 80))
def test_folds_share_each_outcome_evenly_and_hold_each_observation_once(seed, most, count, edge):
    rows = make_rows(80, seed, most)
    stream = in_parts(rows, edge)
    folds = stratified_folds(stream, count, seed)
    held, trained = gathered(stream, folds.testing), gathered(stream, folds.training)
    whole = np.array(full_sample_counts(rows))
    assert (held.sum(axis=1, keepdims=True) == whole).all()
    assert (held + trained == whole).all()
    assert np.ptp(held.sum(axis=2), axis=1).max() <= 1


@pytest.mark.parametrize("plan", [stratified_folds, draw_bootstrap])
@pytest.mark.parametrize("options", [{}, {"most": 9}, {"clusters": 20}])
def test_a_part_gets_the_same_answer_whenever_and_wherever_it_asks(plan, options):
    stream = in_parts(make_rows(90, **options), 30, 30, 70)
    resamples = plan(stream, 5, 3)
    elsewhere = pickle.loads(pickle.dumps(resamples))
    for part in reversed(list(stream)):
        assert (elsewhere.training(part, [3]).yes == resamples.training(part).yes[3]).all()
    other = plan(stream, 5, 4)
    assert (gathered(stream, other.training) != gathered(stream, resamples.training)).any()


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("plan", [stratified_folds, draw_bootstrap])
@pytest.mark.parametrize("options", [{}, {"most": 400}, {"clusters": 20}])
@settings(max_examples=15)
@given(st.lists(st.integers(0, 90), max_size=6))
def test_where_the_parts_are_cut_changes_nothing(plan, options, edges):
    rows = make_rows(90, **options)
    stream = in_parts(rows, *sorted(edges))
    whole = np.array(plan(SingleChunk(rows), 4, 1).training(rows))
    assert (gathered(stream, plan(stream, 4, 1).training) == whole).all()


def varied_table(rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame({f"b{at}": random.random(rows) < 0.3 for at in range(16)})
    table["x"] = np.where(random.random(rows) < 0.01, np.nan, random.normal(size=rows))
    table["mostly_0_or_1"] = np.append(random.integers(2, size=rows - 1), 2)
    table["g"] = pd.Categorical(random.choice(list("zam"), rows), list("zma"))
    table["n"] = random.integers(1, 4, rows)
    table["y"] = random.random(rows) < 0.3 + 0.2 * table["b0"] + 0.1 * (table["g"] == "a")
    return table


def conditions(count):
    return "y ~ " + " + ".join(f"b{at}" for at in range(count))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + b0 + g", {}),
        ("y ~ x + b0", {"counts": "n"}),
        ("y ~ b0 + g", {}),
        ("y ~ b0 + mostly_0_or_1", {}),
        (conditions(14), {}),
        (conditions(16), {}),
        (conditions(16), {"counts": "n"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Dropped")
def test_every_source_gives_the_same_validation(formula, options, tmp_path, monkeypatch):
    def figures(data):
        model = om.fit(formula, data, **options)
        ridge = om.fit(formula, data, method=om.Ridge(folds=2), **options)
        found = model.validate(folds=3)["corrected"], model.validate(bootstrap=2)["corrected"]
        # A ridge shrinks towards the reference level, which a declared order moves.
        return np.concatenate([*found, [] if "g" in formula else ridge.path["cv_deviance"]])

    table = varied_table(14_000)
    expected = figures(table)
    table[:3_000].to_csv(tmp_path / "1.csv", index=False)
    table[3_000:].to_csv(tmp_path / "2.csv", index=False)
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 5_000)
    for data in (table, str(tmp_path / "*.csv")):
        np.testing.assert_allclose(figures(data), expected, rtol=2e-5, atol=1e-7)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_batches_that_are_copies_are_dealt_apart(monkeypatch):
    table = pd.concat([varied_table(1_024)] * 4)
    expected = om.fit("y ~ x", table).validate()["corrected"]
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1_024)
    np.testing.assert_allclose(om.fit("y ~ x", table).validate()["corrected"], expected, atol=1e-7)


@pytest.mark.parametrize("plan", [stratified_folds, draw_bootstrap])
def test_clusters_go_whole_across_parts(plan):
    rows = make_rows(200, clusters=25)
    stream = in_parts(rows, 50, 120)
    times = gathered(stream, plan(stream, 5, 0).training).sum(axis=0)
    for cluster in range(25):
        assert not np.ptp(times[:, rows.cluster.values == cluster], axis=1).any()
    assert (times == 0).any(axis=1).all()


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("most", [1, 6])
def test_the_bootstrap_is_multinomial_over_observations(most):
    rows = make_rows(40, most=most)
    stream = in_parts(rows, 5)
    times = gathered(stream, draw_bootstrap(stream, 1500, 0).training)
    whole = np.array(full_sample_counts(rows))[:, 0]
    assert (times.sum(axis=(0, 2)) == whole.sum()).all()
    np.testing.assert_allclose(times.mean(axis=1), whole, rtol=0.12)
    np.testing.assert_allclose(times.var(axis=1), whole * (1 - whole / whole.sum()), rtol=0.25)


@pytest.mark.parametrize("size", [1e3, 1e10])
def test_a_counted_row_is_dealt_by_chance_and_not_evenly(size):
    rows = Rows((np.arange(50.0),), (None,), np.full(50, size), np.full(50, 2 * size))
    held = stratified_folds(SingleChunk(rows), 10, 0).testing(rows)
    assert held.yes.var() == pytest.approx(size * 0.1 * 0.9, rel=0.2)


@pytest.mark.parametrize("clusters", [0, 50])
def test_rows_that_changed_between_passes_are_refused(clusters):
    folds = stratified_folds(SingleChunk(make_rows(20, clusters=clusters)), 2, 0)
    with pytest.raises(OddsmithError, match="rows changed"):
        folds.testing(make_rows(20, seed=1, clusters=clusters))


def test_there_are_no_more_folds_than_events():
    rows = Rows((np.arange(30.0),), (None,), np.arange(30) < 3)
    assert stratified_folds(SingleChunk(rows), 10, 0).testing(rows).yes.sum(axis=1).tolist() == [
        1,
        1,
        1,
    ]
    with pytest.raises(OddsmithError, match="present in only 1 observation"):
        stratified_folds(SingleChunk(rows.take(slice(2, None))), 10, 0)


@pytest.mark.parametrize("count", [1, 2.5, "10", True, 10**9])
@pytest.mark.parametrize("plan", [stratified_folds, draw_bootstrap])
def test_a_wrong_count_is_refused(plan, count):
    with pytest.raises(OddsmithError, match="whole number from 2"):
        plan(SingleChunk(make_rows(20)), count, 0)
