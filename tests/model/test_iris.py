"""The worked figures of the iris tutorial, and gradient ascent."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA, close, quietly
from oracles import numbers, patients

IRIS = pd.read_csv(IRIS_FILE)
TEN = IRIS.iloc[[*range(50, 55), *range(100, 105)]]
PATTERNS = {"petal_length": [4, 5, 4, 5], "petal_width": [1, 1, 1.7, 1.7]}


def test_counts_to_odds_ratios():
    counts = {name: values[:3] for name, values in PATTERNS.items()} | {
        "yes": [1, 16, 15],
        "n": [11, 26, 25],
    }
    table = om.fit(
        "yes ~ (petal_length >= 5) + (petal_width >= 1.7)", counts, trials="n"
    ).odds_table()
    assert table["odds"][0] == close(0.1)
    assert table["odds_ratio"] == pytest.approx([1, 16, 15, np.nan], nan_ok=True)
    assert table["model_odds_ratio"] == close([1, 16, 15, 240])
    assert (table["yes"][3], table["no"][3]) == (0, 0)


def test_known_odds():
    model = om.from_odds(0.1, {"petal_length >= 5": 16, "(petal_width>=1.7)": 15})
    expected = [0.0909090909, 0.6153846154, 0.6, 0.96]
    assert model.predict(PATTERNS) == close(expected)
    assert model.odds_table()["model_probability"] == close(expected)
    assert "yes" not in model.odds_table()
    assert "Odds 0.1" in str(model)
    with pytest.raises(om.OddsmithError, match="Refit"):
        model.multiplicativity()


def test_known_odds_of_every_kind_of_term():
    ratios = {
        "age:(sex == 'm')": 1.1,
        "age": 1.5,
        "not well": 2,
        "seen >= '2024-01-01'": 3,
        "missing(z)": 5,
    }
    case = {"age": 2, "sex": "m", "well": False, "seen": "2024-05-01", "z": None}
    assert om.from_odds(0.01, ratios).explain(case)["odds"] == close([0.01 * 1.21 * 2.25 * 30])


@pytest.mark.parametrize(
    "ratios", [{"a": 0}, {"a": "2"}, {"a + b": 2}, {"a > 1": 2, "a>1": 3}, {"C(a)": 2}, [2]]
)
def test_bad_known_odds(ratios):
    with pytest.raises(om.OddsmithError):
        om.from_odds(0.1, ratios)


def test_all_rows():
    model = om.fit(IRIS_FORMULA, IRIS_FILE)
    assert numbers(model.coef) == close([-4.65947406, 5.14044883, 5.63956955])
    assert numbers(model.se) == close([1.01004437, 1.29596065, 1.25982752])
    assert str(model).startswith(
        "Outcome  species == 'virginica' in 50 of 150 rows (33.3%); no rows dropped"
    )


def test_ten_rows_by_default():
    with pytest.warns(om.OddsmithWarning) as caught:
        model = om.fit(IRIS_FORMULA, TEN)
    separation, aliasing = (str(each.message) for each in caught)
    assert "no maximum" in separation
    assert "petal_width >= 1.7 repeats petal_length >= 5" in aliasing
    assert model.aliased == ("petal_width >= 1.7",)
    assert np.exp(model.coef["petal_length >= 5"]) == close(121)
    with pytest.warns(om.OddsmithWarning, match="petal_width >= 1.7 aliased"):
        assert model.predict(PATTERNS) == pytest.approx(
            [1 / 12, np.nan, np.nan, 11 / 12], nan_ok=True
        )


def test_ten_rows_by_gradient_ascent():
    with pytest.warns(om.OddsmithWarning) as caught:
        model = om.fit(
            IRIS_FORMULA, TEN, method=om.GradientAscent(rate=0.1, steps=10_000, start=1.0)
        )
    assert "No maximum exists" in str(caught[0].message)
    assert numbers(model.coef) == pytest.approx([-7.8221738, 8.16888097, 8.16888097], abs=1e-7)
    last = [model.trace[f"gradient {name}"][-1] for name in model.coef]
    assert last == pytest.approx([-0.0010016, 0.0010015, 0.0010015], abs=1e-7)
    assert list(model.classify(TEN)) == [0] * 5 + [1] * 5
    assert (len(model.trace), model.converged) == (10_000, False)
    assert np.isnan(numbers(model.se)).all()
    assert model.trace["Intercept"][0] == close(1 + 0.1 * model.trace["gradient Intercept"][0])


def test_ascent_left_to_itself_reaches_the_maximum():
    model, newton = (
        om.fit(IRIS_FORMULA, IRIS, method=om.GradientAscent()),
        om.fit(IRIS_FORMULA, IRIS),
    )
    assert (model.coef, model.se, model.converged) == (close(newton.coef), close(newton.se), True)
    assert (np.diff(model.trace["loglik"]) > -1e-12).all()


@pytest.mark.parametrize(
    ("rate", "steps", "words"),
    [
        (None, 10, "stopped short"),
        (1e-9, 100, "stopped short"),
        (1.0, 100, "diverged"),
        (1.0, 1, "diverged"),
        (1e300, 5, "diverged"),
    ],
)
def test_ascent_says_when_it_has_not_arrived(rate, steps, words):
    with pytest.warns(om.OddsmithWarning, match=words):
        model = om.fit("y ~ age", patients(), method=om.GradientAscent(rate, steps))
    assert not model.converged
    assert np.isnan(model.coefficients()["p"]).all()


@pytest.mark.parametrize(
    "options",
    [{"rate": 0}, {"steps": 1.5}, {"start": [1, 2]}, {"start": {"x": 1}}, {"steps": 10**12}],
)
def test_bad_ascent_settings(options):
    with pytest.raises(om.OddsmithError):
        quietly(om.fit, IRIS_FORMULA, IRIS, method=om.GradientAscent(**options))
