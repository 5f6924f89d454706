import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import IRIS_FILE
from drawn import birthwt_model, iris_model, misplaced, texts


def test_each_row_is_drawn_under_its_outcome_with_the_thresholds():
    figure, iris = iris_model().plot.scatter(), pd.read_csv(IRIS_FILE)
    ax, columns = figure.axes[0], ["petal_length", "petal_width"]
    for marks, event in zip(ax.collections, (False, True), strict=True):
        own = iris[(iris["species"] == "virginica") == event]
        assert marks.get_offsets().tolist() == own[columns].to_numpy().tolist()
    assert [ax.lines[0].get_xdata()[0], ax.lines[1].get_ydata()[0]] == [5, 1.7]
    assert {">= 5", ">= 1.7", "species == 'virginica' (50)"} <= set(texts(figure))
    assert not misplaced(figure)


def test_thresholds_come_from_ranges_mirrored_comparisons_and_bins():
    ax = (
        birthwt_model("low ~ smoke + (20 <= age < 30) + bins(lwt, [110, 140])")
        .plot.scatter()
        .axes[0]
    )
    assert [each.get_text() for each in ax.texts] == [">= 20", "< 30", "110", "140"]


def test_many_rows_are_sampled_evenly_and_keep_a_rare_outcome():
    x = np.arange(300_000.0)
    model = om.fit("y ~ x + z", {"x": x, "z": x % 7, "y": x % 10_000 == 0})
    figure = model.plot.scatter()
    others, events = (marks.get_offsets() for marks in figure.axes[0].collections)
    assert (len(others), len(events)) == (2500, 30)
    assert others[:, 0].mean() == pytest.approx(150_000, rel=0.05)
    assert "the others (2,500 of 299,970 rows shown)" in texts(figure)
    again = model.plot.scatter().axes[0].collections[0].get_offsets()
    assert (again == others).all()


def test_one_column_is_drawn_against_the_outcome_and_counts_add_up():
    data = {"dose": [1, 2, 3], "dead": [0, 4, 9], "n": [10, 10, 10]}
    figure = om.fit("dead ~ dose", data, trials="n").plot.scatter()
    assert {"dead out of n (13)", "the others (17)", "no", "yes"} <= set(texts(figure))


def test_dropped_rows_and_gaps_are_not_drawn():
    data = {"a": [1, 2, None, 4, 5, 6], "b": [1, None, 3, 1, 5, 2], "y": [0, 1, 0, 1, 0, 1]}
    ax = (
        om.fit("y ~ I(missing(b))", {**data, "b": [1, None, None, 1, 5, 2]})
        .plot.scatter("a", "b", data=data)
        .axes[0]
    )
    assert [marks.get_offsets()[:, 0].tolist() for marks in ax.collections] == [[1, 5], [4, 6]]


def test_other_columns_and_loaded_models_need_the_data(tmp_path):
    model = iris_model()
    with pytest.raises(om.OddsmithError, match=r"no column 'sepal_width'.*data="):
        model.plot.scatter("sepal_width")
    model.save(tmp_path / "m.json")
    loaded = om.load(tmp_path / "m.json")
    with pytest.raises(om.OddsmithError, match="Refit"):
        loaded.plot.scatter()
    ax = loaded.plot.scatter("sepal_width", data=IRIS_FILE).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("sepal_width", "petal_length")
