"""The plots that are lines: each is checked against a figure worked out another way."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import oddsmith as om
from drawn import birthwt, birthwt_model, iris_model, misplaced, points, texts


def test_the_sigmoid_holds_each_pattern_of_known_odds_and_of_a_loaded_model(tmp_path):
    known = om.from_odds(0.1, {"a >= 5": 16, "b >= 1.7": 15})
    known.save(tmp_path / "m.json")
    for model in (known, om.load(tmp_path / "m.json")):
        figure = model.plot.sigmoid()
        x, y = np.array([points(figure.axes[0], mark)[0] for mark in "o^sD"]).T
        assert np.exp(x) == pytest.approx([0.1, 1.6, 1.5, 24])
        assert y == pytest.approx([1 / 11, 16 / 26, 0.6, 0.96])
        assert "a >= 5 & b >= 1.7: 96.0%" in texts(figure)


def test_convergence_ends_at_the_coefficients_with_no_gradient_left():
    model = iris_model(method=om.GradientAscent())
    coefficients, gradients, loglik = model.plot.convergence().axes
    ends = [[line.get_ydata()[-1] for line in ax.lines[1:]] for ax in (coefficients, gradients)]
    assert ends[0] == pytest.approx([-4.65947406, 5.14044883, 5.63956955], abs=1e-4)
    assert ends[1] == pytest.approx([0, 0, 0], abs=1e-4)
    assert loglik.lines[0].get_ydata()[-1] == pytest.approx(model.loglik)


def test_a_long_trace_is_thinned_without_losing_its_swings():
    model = birthwt_model("low ~ lwt", method=om.GradientAscent(0.1, 5000))
    y = model.plot.convergence("loglik").axes[0].lines[0].get_ydata()
    assert len(y) < 3000
    assert (y.min(), y.max()) == (model.trace["loglik"].min(), model.trace["loglik"].max())
    with pytest.raises(om.OddsmithError, match="Did you mean 'gradient'"):
        model.plot.convergence("gradients")
    with pytest.raises(om.OddsmithError, match="GradientAscent"):
        iris_model().plot.convergence()


def test_the_area_under_the_drawn_roc_curve_is_the_auc():
    model, data = birthwt_model(), birthwt()[::2]
    x, y = model.plot.roc(data).axes[0].lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(data["low"], model.predict(data)))


def test_a_straight_term_s_curve_is_its_odds_ratio_to_a_power():
    model = birthwt_model("low ~ lwt")
    x, y = model.plot.curve("lwt", 100, [150, 100, 120]).axes[0].lines[1].get_data()
    assert x.tolist() == [100, 120, 150]
    assert y == pytest.approx(np.exp(model.coef["lwt"] * (x - 100)))
    x, y = model.plot.curve("lwt", risk=True).axes[0].lines[0].get_data()
    assert y == pytest.approx(model.predict({"lwt": x}))


def test_treating_all_breaks_even_at_the_event_rate():
    x, y = birthwt_model().plot.decision().axes[0].lines[1].get_data()
    assert np.interp(0, -y, x) == pytest.approx(59 / 189, abs=1e-3)


def test_a_saturated_model_is_calibrated():
    x, y = birthwt_model("low ~ smoke").plot.calibration().axes[0].lines[1].get_data()
    assert y == pytest.approx(x) and [x[0], x[-1]] == pytest.approx([29 / 115, 30 / 74])


def test_influence_names_the_outlier_among_many_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    y = random.random(len(x)) < 1 / (1 + np.exp(-x))
    x[12_344], y[12_344] = 9, False
    ax = om.fit("y ~ x", {"x": x, "y": y}).plot.influence().axes[0]
    assert ax.texts[0].get_text() == "row 12,345"
    assert len(ax.collections[0].get_offsets()) <= 3000


def test_the_path_passes_through_the_coefficients_at_the_strength_used():
    model = birthwt_model(method=om.Lasso())
    used, _, *lines = model.plot.path().axes[0].lines
    at = lines[0].get_xdata().tolist().index(used.get_xdata()[0])
    assert [line.get_ydata()[at] for line in lines] == list(model.coef.values())[1:]


def test_the_chosen_threshold_is_the_top_of_its_curve():
    found = om.find_conditions("low ~ lwt", birthwt(), max_conditions=1, alpha=1)
    ax = found.plot.threshold().axes[0]
    ((x, y),) = points(ax, "D")
    assert (
        y
        == ax.lines[0].get_ydata().max()
        == pytest.approx(birthwt_model(f"low ~ (lwt >= {x})").loglik)
    )
    with pytest.raises(om.OddsmithError, match="find_conditions"):
        iris_model().plot.threshold()


def test_a_found_model_s_plots_have_upright_steps_and_say_what_allows_for_the_search():
    data = {"x": [1, 2, 8, 9] * 30, "y": [0, 0, 1, 1] * 25 + [1, 1, 0, 0] * 5}
    found = om.find_conditions("y ~ x", data)
    figure = found.plot.curve("x", reference=1)
    x, y = figure.axes[0].lines[-1].get_data()
    (rise,) = np.flatnonzero(np.diff(y) > 1e-9)
    assert x[rise : rise + 2] == pytest.approx([5, 5]) and y[-1] == pytest.approx(25)
    assert "95% CI (not adjusted for the search)" in texts(figure)
    forest = found.plot.forest()
    assert "allow for the search" in forest.axes[0].get_xlabel() and not misplaced(forest)
    assert "95% CI" in texts(om.fit(found.formula, data).plot.curve("x"))


def test_a_pattern_s_compound_conditions_are_in_parentheses():
    figure = om.from_odds(0.1, {"a > 5": 2, "b > 1 or c > 1": 3}).plot.sigmoid()
    assert any(each.startswith("a > 5 & (b > 1 or c > 1):") for each in texts(figure))


def test_a_misspelt_option_is_refused_with_the_nearest_name():
    with pytest.raises(om.OddsmithError, match=r"no option 'outcom'\. Did you mean 'outcome'"):
        birthwt_model().plot.roc(birthwt(), outcom="low")
