"""The plots that are laid out as tables: the forest plot, the odds table and the chain."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import oddsmith as om
from drawn import birthwt, birthwt_model, iris_model, misplaced, points, texts

LEFT_ARROW, RIGHT_ARROW = 4, 5


def test_forest_draws_r_s_odds_ratio_in_the_row_that_prints_it():
    figure = birthwt_model("low ~ smoke").plot.forest()
    ax = figure.axes[0]
    (start, y), (end, _) = ax.collections[0].get_segments()[0]
    error = np.sqrt(1 / 30 + 1 / 44 + 1 / 29 + 1 / 86)
    assert [start, end] == pytest.approx(
        30 * 86 / (44 * 29) * np.exp([-1.96 * error, 1.96 * error]), 1e-4
    )
    row = [each.get_text() for each in ax.texts if each.xy[1] == y]
    assert row == ["1", "30/74", "2.02 (1.08-3.78)", "0.028"]
    assert ax.get_xscale() == "log"


def test_forest_takes_the_options_of_odds_ratios_and_chooses_rows():
    options = {"per": {"age": 10}, "labels": {"race": "Race"}, "terms": ["race", "age"]}
    figure = birthwt_model().plot.forest(True, level=0.9, **options)
    names = [each.get_text() for each in figure.axes[0].texts[:5]]
    assert names == ["Race", "black", "other", "white", "age, per 10"]
    assert {"Crude OR\n(90% CI)", "Adjusted"} <= set(texts(figure))
    assert not misplaced(figure)
    with pytest.raises(om.OddsmithError, match="Did you mean 'race'"):
        birthwt_model().plot.forest(terms=["rase"])


def test_limits_that_are_infinite_or_cut_off_are_arrows():
    ax = iris_model().plot.odds_table().axes[0]
    assert [x for x, _ in points(ax, RIGHT_ARROW)] == [ax.get_xlim()[1]] * 3
    assert [x for x, _ in points(ax, "D")] == pytest.approx([1, 170.8, 281.3, 48_051], 1e-3)
    ax = iris_model().plot.forest(xlim=(20, 3000)).axes[0]
    assert (len(points(ax, LEFT_ARROW)), len(points(ax, RIGHT_ARROW))) == (1, 1)
    with pytest.raises(om.OddsmithError, match="xlim="):
        iris_model().plot.forest(xlim=(0, 10))


@pytest.mark.parametrize("layout", ["new figure", "none", "tight", "constrained"])
def test_forty_long_names_do_not_collide(layout):
    odds = {f"`{'a very long name ' * (i % 9)}{i}`": 1.1**i for i in range(40)}
    ax = None if layout == "new figure" else pyplot.subplots(figsize=(7, 9), layout=layout)[1]
    figure = om.from_odds(0.1, odds).plot.forest(ax=ax)
    assert not misplaced(figure)
    assert all(figure.axes[0].texts[i].get_text().endswith(str(i)) for i in range(40))


@settings(max_examples=15)
@given(st.lists(st.floats(-60, 60), min_size=1, max_size=3))
def test_any_odds_ratios_get_readable_ticks(logs):
    figure = om.from_odds(1, {f"x{i}": np.exp(each) for i, each in enumerate(logs)}).plot.forest()
    assert not misplaced(figure)
    assert len(figure.axes[0].get_xticks()) >= 2
    pyplot.close(figure)


def test_the_chain_multiplies_into_the_prediction():
    model = om.from_odds(0.1, {"a >= 5": 16, "b": 0.5})
    figure = model.plot.explain({"a": 6, "b": 2})
    ax = figure.axes[0]
    assert [points(ax, mark)[0][0] for mark in "o><D"] == pytest.approx([0.1, 1.6, 0.4, 0.4])
    assert {"a >= 5: yes", "b = 2", "× 16.0", "× 0.25", "28.6%"} <= set(texts(figure))
    with pytest.raises(om.OddsmithError, match="one case, and this has 2 rows"):
        model.plot.explain({"a": [1, 2], "b": [1, 2]})
    with pytest.raises(om.OddsmithError, match="'a' is missing"):
        model.plot.explain({"a": None, "b": 1})


def test_too_many_rows_are_refused_before_a_figure_is_made():
    model = om.from_odds(1, {f"x{i}": 2 for i in range(251)})
    with pytest.raises(om.OddsmithError, match="251 rows; the limit is 250"):
        model.plot.forest()
    assert not pyplot.get_fignums()


def test_a_scorecard_s_bars_are_its_weights_of_evidence():
    card = om.scorecard("low ~ lwt + smoke", birthwt())
    bars = card.plot.bins("smoke").axes[0].patches
    woe = np.log(np.array([86 / 29, 44 / 30]) * 59 / 130)
    assert [bar.get_width() for bar in bars] == pytest.approx([*woe, 0], abs=0.02)
    with pytest.raises(om.OddsmithError, match="Did you mean 'smoke'"):
        card.plot.bins("smok")


def test_a_risk_score_s_bars_are_its_points():
    score = om.risk_score("low ~ lwt + smoke + ht", birthwt())
    bars = score.plot.bins().axes[0].patches
    assert [bar.get_width() for bar in bars] == score.card()["points"].tolist()
