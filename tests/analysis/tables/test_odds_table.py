import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom, chi2
from scipy.stats.contingency import odds_ratio

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA, close, quietly
from oddsmith.inference.exact_intervals import exact_odds_ratio_interval
from oracles import glm, patients, with_one

TABLE = patients()
COUNTS = st.integers(0, 12) | st.integers(0, 3000)


@given(COUNTS, COUNTS, COUNTS, COUNTS, st.sampled_from([0.8, 0.95, 0.999]))
def test_exact_limits_are_scipys(a, b, c, d, level):
    expected = odds_ratio([[a, b], [c, d]]).confidence_interval(level)
    found = exact_odds_ratio_interval(np.array([float(a)]), np.array([float(b)]), c, d, level)
    assert np.concatenate(found) == pytest.approx(tuple(expected), rel=1e-6, abs=1e-12)


def test_exact_limits_of_huge_counts_approach_walds():
    lower, upper = exact_odds_ratio_interval(np.array([3e7]), np.array([1e7]), 2e7, 2e7, 0.95)
    width = 1.959964 * (1 / 3e7 + 1 / 1e7 + 1e-7) ** 0.5
    assert [*lower, *upper] == close(3 * np.exp([-width, width]))


def test_an_empty_cell_shows_as_zero_or_infinite_beside_a_finite_model():
    table = om.fit(IRIS_FORMULA, IRIS_FILE).odds_table()
    assert table["petal_length >= 5"].tolist() == [False, True, False, True]
    assert (table["yes"].tolist(), table["no"].tolist()) == ([0, 4, 6, 40], [97, 1, 1, 1])
    assert table["odds_ratio"].tolist() == [1, np.inf, np.inf, np.inf]
    assert table["model_odds_ratio"] == close(np.exp([0, 5.14044883, 5.63956955, 10.78001838]))


def test_with_numbers_the_table_has_the_mean_prediction():
    model = om.fit("y ~ sex*age + (dose > 3)", TABLE, reference={"sex": "male"})
    table = model.odds_table()
    means = (
        TABLE.assign(p=model.predict(TABLE))
        .groupby([TABLE.dose > 3, TABLE.sex != "male"])[["p", "y"]]
        .mean()
    )
    assert table["sex"].tolist() == ["male", "female"] * 2
    assert (table["model_probability"], table["probability"]) == (
        close(means.p.values),
        close(means.y.values),
    )
    assert np.log(table["model_odds_ratio"][1]) == close(
        model.coef["sex[female]"] + model.coef["sex[female]:age"] * TABLE.age.mean()
    )


@pytest.mark.parametrize(
    ("right", "patterns"),
    [
        ("(age >= 50) + (age >= 65)", 3),
        ("(age < 50) + (age > 65) + sex", 6),
        ("(age >= 50) + (age > 50)", 3),
        ("(age / dose > 10) + (age / dose > 30)", 3),
        ("(ward == 'a') + (ward == 'b')", 3),
        ("ward + (ward in ['a', 'b'])", 7),
        ("bins(age, [50, 70]) + (age >= 60)", 4),
        ("smoke + (smoke == 1 and age > 60)", 3),
        ("missing(gappy) + (gappy > 60 and not missing(gappy))", 3),
        ("(age > 60) + (dose > 3) + (age > 60 and dose > 3)", 4),
        ("age", 1),
    ],
)
def test_impossible_patterns_are_left_out(right, patterns):
    model = quietly(om.fit, f"y ~ {right}", TABLE.assign(gappy=TABLE.age.where(TABLE.smoke == 1)))
    assert (len(model.odds_table()), model.odds_table()["yes"].sum()) == (patterns, TABLE.y.sum())


def test_with_many_conditions_only_patterns_that_occur_are_listed():
    x = np.random.default_rng(0).random((2000, 71)) < 0.3
    table = om.fit("x0 ~ .", x).odds_table()
    assert len(table) == 2001  # The baseline too.
    assert table["yes"].sum() == x[:, 0].sum()


@pytest.mark.parametrize("number", [False, True])
@pytest.mark.parametrize("options", [{}, {"robust": True}])
def test_multiplicativity_against_statsmodels(number, options):
    table = patients(3000)
    own = with_one(
        table.sex == "male", table["count"] == 2, table["count"] == 3, *[table.age] * number
    )
    free = np.column_stack([own, own[:, 1] * own[:, 2], own[:, 1] * own[:, 3]])
    expected = 2 * (glm(free, table.y).llf - glm(own, table.y).llf)
    if options:
        expected = (
            glm(free, table.y, cov_type="HC0")
            .wald_test(np.eye(free.shape[1])[-2:], scalar=True)
            .statistic
        )
    found = om.fit("y ~ sex + C(count)" + " + age" * number, table, **options).multiplicativity()
    assert [found[name][0] for name in ("chi2", "df", "p")] == close(
        [expected, 2, chi2.sf(expected, 2)]
    )


def test_a_saturated_model_has_nothing_to_test():
    found = om.fit("y ~ sex*smoke", TABLE).multiplicativity()
    assert (found["df"][0], np.isnan(found["p"][0])) == (0, True)


def test_small_counts_get_a_simulated_p_near_the_exact_one():
    cells = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "yes": [0, 2, 2, 1], "n": 3})
    model = om.fit("yes ~ a + b", cells, trials="n")
    x, chance = with_one(cells.a, cells.b), model.predict(cells)
    every = np.indices([4] * 4).reshape(4, -1).T
    coef = np.zeros((len(every), 3))
    for _ in range(20_000):
        coef += (every - 3 * expit(coef @ x.T)) @ x @ np.linalg.inv(x.T @ x)
    deviances = 2 * (
        binom.logpmf(every, 3, every / 3) - binom.logpmf(every, 3, expit(coef @ x.T))
    ).sum(axis=1)
    found = model.multiplicativity()
    exact = binom.pmf(every, 3, chance).prod(axis=1) @ (deviances >= found["chi2"][0] - 1e-3)
    assert found["p"][0] == pytest.approx(exact, abs=0.025)
    assert abs(exact - chi2.sf(found["chi2"][0], 1)) > 0.025
    assert "simulated" in found.notes[1]
    assert model.multiplicativity()["p"] == found["p"] != model.multiplicativity(seed=1)["p"]


def test_small_counts_are_simulated_with_numbers_in_the_model_too():
    found = om.fit("y ~ sex + ward + age", patients(120)).multiplicativity()
    assert "simulated" in found.notes[1]
    assert found["df"][0] == 6
    assert chi2.sf(found["chi2"][0], 6) < found["p"][0] < 1
