"""Two models on one axes."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import oddsmith as om
from drawn import birthwt, birthwt_model, misplaced, points, texts

FORMULAS = "low ~ lwt + smoke", "low ~ lwt + smoke + ht"
PLOTS = {
    "forest": lambda f, ax: birthwt_model(f).plot.forest(ax=ax),
    "sigmoid": lambda f, ax: birthwt_model(f).plot.sigmoid(ax=ax),
    "scatter": lambda f, ax: birthwt_model(f).plot.scatter(ax=ax),
    "curve": lambda f, ax: birthwt_model(f).plot.curve("lwt", ax=ax),
    "risk": lambda f, ax: birthwt_model(f).plot.curve("lwt", risk=True, ax=ax),
    "roc": lambda f, ax: birthwt_model(f).plot.roc(ax=ax),
    "calibration": lambda f, ax: birthwt_model(f).plot.calibration(ax=ax),
    "decision": lambda f, ax: birthwt_model(f).plot.decision(ax=ax),
    "influence": lambda f, ax: birthwt_model(f).plot.influence(ax=ax),
    "path": lambda f, ax: birthwt_model(f, method=om.Lasso()).plot.path(ax=ax),
    "deviance": lambda f, ax: birthwt_model(f, method=om.Lasso()).plot.path("deviance", ax=ax),
    "convergence": lambda f, ax: birthwt_model(
        f.replace("lwt", "ui"), method=om.GradientAscent()
    ).plot.convergence(ax=ax),
    "threshold": lambda f, ax: om.find_conditions(
        "low ~ lwt", birthwt()[len(f) :], max_conditions=1, alpha=1
    ).plot.threshold(ax=ax),
}
TABLES = {
    "odds_table": lambda ax: birthwt_model().plot.odds_table(ax=ax),
    "explain": lambda ax: birthwt_model().plot.explain(birthwt()[:1], ax=ax),
    "bins": lambda ax: om.scorecard("low ~ lwt + race", birthwt()).plot.bins(ax=ax),
}


def new_axes():
    return Figure((8, 5), layout="constrained").subplots()


def entries(ax):
    return [each.get_text() for each in ax.get_legend().get_texts()]


def first_colour(ax, model):
    pairs = zip(entries(ax), ax.get_legend().legend_handles, strict=True)
    key = next(key for text, key in pairs if text.startswith(model))
    return to_hex(key.get_markeredgecolor() if isinstance(key, Line2D) else key.get_edgecolor()[0])


@pytest.mark.parametrize("name", PLOTS)
def test_each_model_has_its_colour_and_entries_and_stays_in_view(name):
    both, alone = new_axes(), [new_axes(), new_axes()]
    for formula, ax in zip(FORMULAS, alone, strict=True):
        PLOTS[name](formula, both)
        PLOTS[name](formula, ax)
    assert len(set(entries(both))) == len(entries(both))
    if name == "threshold":  # Its first mark is outlined in black.
        keys = both.get_legend().legend_handles
        assert keys[0].get_color() != keys[3].get_color()
    else:
        assert first_colour(both, "Model 1") != first_colour(both, "Model 2")
    for ax in alone if name != "forest" else ():
        for limits in ("get_xlim", "get_ylim"):
            (low, high), (own_low, own_high) = getattr(both, limits)(), getattr(ax, limits)()
            slack = 0.06 * (own_high - own_low)  # The margins need not be kept.
            assert low <= own_low + slack and high >= own_high - slack


def test_each_roc_curve_keeps_its_area_and_only_the_apparent_one_is_called_so():
    ax, model, others = new_axes(), birthwt_model(), birthwt()[::2]
    model.plot.roc(others, ax=ax)
    model.plot.roc(ax=ax)
    new, own = (model.performance(rows)["estimate"][0] for rows in (others, None))
    assert entries(ax) == [
        f"Model 1, AUC {new:.3f}",
        f"Model 2 (apparent), AUC {own:.3f}",
        "Chance",
    ]
    assert ax.get_title("left") == "ROC curve"


def test_forests_share_their_terms_rows_and_overprint_nothing():
    ax, models = new_axes(), [birthwt_model(x) for x in (*FORMULAS, "low ~ smoke")]
    ax.set_title("Mine")
    for model in models:
        model.plot.forest(references=False, ax=ax)
    assert not misplaced(ax.figure) and ax.get_title() == "Mine"
    assert texts(ax.figure).count("smoke: 1") == 1
    expected = [x.coef[name] for name in ("lwt", "smoke", "ht") for x in models if name in x.coef]
    drawn = sorted(points(ax, "s"), key=lambda point: point[1])
    assert [x for x, _ in drawn] == pytest.approx(np.exp(expected))


@pytest.mark.parametrize("name", TABLES)
def test_other_tables_refuse_to_overprint(name):
    TABLES[name](ax := new_axes())
    before = texts(ax.figure)
    with pytest.raises(om.OddsmithError, match="Give each its own axes"):
        TABLES[name](ax)
    assert texts(ax.figure) == before


@pytest.mark.parametrize("name", ["roc", "forest"])
def test_cleared_axes_start_again(name):
    PLOTS[name](FORMULAS[0], ax := new_axes())
    ax.clear()
    PLOTS[name](FORMULAS[1], ax)
    assert not any("Model 2" in text for text in texts(ax.figure))


def test_two_scatters_put_each_level_at_its_own_tick():
    data, ax = birthwt(), new_axes()
    parts = [data[data.race != "black"], data[data.race != "other"]]
    for part in parts:
        om.fit("low ~ race + lwt", part).plot.scatter("race", "lwt", ax=ax)
    ticks = np.array([each.get_text() for each in ax.get_xticklabels()])
    for part, events in zip(parts, ax.collections[1::2], strict=True):
        read = ticks[np.round(events.get_offsets()[:, 0]).astype(int)]
        assert read.tolist() == part.race[part.low == 1].tolist()


def test_categories_and_numbers_cannot_share_an_axis():
    model, ax = birthwt_model("low ~ race + lwt + age"), new_axes()
    model.plot.scatter("race", "lwt", ax=ax)
    with pytest.raises(om.OddsmithError, match="'age' cannot share an axis"):
        model.plot.scatter("age", "lwt", ax=ax)
    assert len(ax.collections) == 2


def test_an_axis_that_shows_different_columns_names_each():
    model, ax = birthwt_model("low ~ lwt + age"), new_axes()
    for name in ("lwt", "age"):
        model.plot.curve(name, ax=ax)
    assert ax.get_xlabel() == "Model 1: lwt; Model 2: age"
    assert ax.get_ylabel() == "Odds ratio (log scale)"
