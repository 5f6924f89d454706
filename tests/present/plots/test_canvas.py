"""What holds for every plot."""

import io
import warnings

import matplotlib
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure

import oddsmith as om
from drawn import HOSTILE, birthwt, birthwt_model, hostile_model, iris_model, misplaced, texts
from oddsmith.present.plots import canvas

PLOTS = {
    "forest": lambda **ax: birthwt_model().plot.forest(**ax),
    "odds_table": lambda **ax: iris_model().plot.odds_table(**ax),
    "sigmoid": lambda **ax: iris_model().plot.sigmoid(**ax),
    "explain": lambda **ax: birthwt_model().plot.explain(birthwt()[:1], **ax),
    "scatter": lambda **ax: birthwt_model().plot.scatter("race", **ax),
    "curve": lambda **ax: birthwt_model("low ~ spline(lwt)").plot.curve("lwt", **ax),
    "convergence": lambda **ax: iris_model(method=om.GradientAscent()).plot.convergence(**ax),
    "path": lambda **ax: birthwt_model(method=om.Lasso()).plot.path(**ax),
    "bins": lambda **ax: om.scorecard("low ~ lwt + race", birthwt()).plot.bins(**ax),
    "threshold": lambda **ax: om.find_conditions(
        "low ~ lwt", birthwt(), max_conditions=1, alpha=1
    ).plot.threshold(**ax),
    "roc": lambda **ax: birthwt_model().plot.roc(**ax),
    "calibration": lambda **ax: birthwt_model().plot.calibration(**ax),
    "decision": lambda **ax: birthwt_model().plot.decision(**ax),
    "influence": lambda **ax: birthwt_model().plot.influence(**ax),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_is_one_open_figure_with_no_collisions_and_no_setting_changed(name):
    before = dict(matplotlib.rcParams)
    figure = PLOTS[name]()
    assert pyplot.get_fignums() == [figure.number]  # So pyplot.show() shows it.
    assert not misplaced(figure)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_on_the_given_axes_alone(name):
    figure = Figure((12, 4))
    own, other = figure.subfigures(1, 2)[0].subplots(1, 2)
    assert PLOTS[name](ax=own) is figure
    assert own.has_data() and not other.has_data()
    assert len(figure.axes) == 2 and not pyplot.get_fignums()


def test_axes_in_an_array_are_refused():
    with pytest.raises(om.OddsmithError, match="one Matplotlib Axes, not ndarray"):
        iris_model().plot.forest(ax=Figure().subplots(2))


@pytest.mark.parametrize("name", ["forest", "odds_table", "sigmoid", "scatter"])
def test_levels_are_drawn_as_typed(name):
    figure = getattr(hostile_model().plot, name)()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    shown = " ".join(texts(figure)).replace("\n", "")
    assert all(level in shown for level in HOSTILE[1:-1])  # The last is the baseline.
    assert any("$x_1$" in part.rpartition(">")[2] for part in svg.getvalue().split("</text>"))


def drawn_with_warnings(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = om.from_odds(0.1, {f"`{name}` >= 5": 2, f"`{name}` >= 6": 3}).plot.forest()
        figure.savefig(io.BytesIO())
    return figure, [each for each in caught if each.category is om.OddsmithWarning], caught


def test_a_character_that_the_usual_font_lacks_comes_from_one_that_has_it():
    # The STIX fonts, which come with Matplotlib, have this letter.
    figure, _, caught = drawn_with_warnings("\N{MATHEMATICAL SCRIPT CAPITAL A}")
    assert not caught
    assert len(figure.axes[0].texts[0].get_fontfamily()) == 2


def test_with_no_font_one_warning_says_what_to_install(monkeypatch):
    monkeypatch.setattr(canvas, "_font_with", lambda letter: None)
    _, ours, caught = drawn_with_warnings("花弁の長さ")
    assert len(ours) == 1 and "fonts-noto-cjk" in str(ours[0].message)
    assert len(caught) == 1 or matplotlib.__version_info__ < (3, 11)


def test_a_heading_in_a_font_with_no_bold_face_logs_no_complaint(monkeypatch, caplog):
    monkeypatch.setattr(canvas, "_font_with", lambda letter: None)
    model = om.fit("y ~ 治療", {"y": [0, 1, 1, 1, 0, 0] * 3, "治療": ["a", "b", "c"] * 6})
    with pytest.warns(om.OddsmithWarning, match="No installed font"):
        model.plot.forest().savefig(io.BytesIO())
    assert not caplog.records


def test_fonts_that_matplotlib_did_not_list_are_left_alone(monkeypatch):
    def reject(font):
        raise TypeError("as for LastResort.otf on macOS")

    listed = [each for each in font_manager.fontManager.ttflist if "mpl-data" in each.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", listed)
    monkeypatch.setattr(font_manager, "ttfFontProperty", reject)
    monkeypatch.setattr(canvas, "_font_with", canvas._font_with.__wrapped__)
    _, ours, _ = drawn_with_warnings("花弁")
    assert len(ours) == 1 and matplotlib.get_cachedir() in str(ours[0].message)
