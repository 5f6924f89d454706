"""The exact maximum on every path, at any scale, and the verdict where there is none."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import expit

import oddsmith as om
from answers import close, quietly
from oddsmith.core.stream import SingleChunk
from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.accelerated_newton import AcceleratedNewton
from oddsmith.families.binary.maximise import maximise_likelihood
from oddsmith.families.binary.plain_newton import PlainNewton
from oddsmith.families.binary.problem import make_problem
from oracles import firth, glm, infinite_columns, numbers, patients, penalised, with_one

SEEDS = st.integers(0, 10**6)


@np.errstate(over="ignore")
def assert_exact(model, x, y):
    expected = glm(x, y)
    assert np.abs((numbers(model.coef) - expected.params) / expected.bse).max() < 1e-6
    assert numbers(model.se) == pytest.approx(expected.bse, rel=1e-6)
    assert model.loglik == pytest.approx(expected.llf, rel=1e-10)


@pytest.mark.parametrize(
    "shape", ["plain", "sorted", "rare level", "rare events", "sparse", "heavy tail"]
)
def test_large_fits_end_on_the_exact_answer(shape):
    table, random = patients(150_000), np.random.default_rng(1)
    if shape == "sorted":
        table = table.sort_values(["y", "ward", "age"])
    elif shape == "rare level":
        table.loc[[*table.index[table.y == 0][500:504], table.index[table.y == 1][900]], "ward"] = (
            "z"
        )
    elif shape == "rare events":
        table["y"] *= random.random(len(table)) < 0.002
    elif shape == "sparse":
        table["dose"] *= random.random(len(table)) < 0.0001
    elif shape == "heavy tail":
        table["dose"] = random.standard_cauchy(len(table))
    x = with_one(table.age, table.dose, pd.get_dummies(table.ward, drop_first=True))
    assert_exact(om.fit("y ~ age + dose + ward", table), x, table.y)


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([(20_000, 9), (3_000, 25), (20_000, 30)]))
def test_medium_sized_fits_end_on_the_exact_answer(seed, shape):
    random = np.random.default_rng(seed)
    x = random.normal(size=shape) ** random.choice([1, 2, 3], shape[1])
    y = random.logistic(size=len(x)) < x @ random.normal(0, 1 / shape[1], shape[1]) - 2
    model = om.fit("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y))
    assert_exact(model, with_one(*x.T), y * 1.0)


def solve_counting_passes(method, x, y, stride):
    """The optimum, and how many times the information of all the rows was computed for it."""
    passes = []

    class CountedBlock(BinomialBlock):
        def gram(self, weights):
            passes.append(1)
            return super().gram(weights)

    sample = None
    if stride:
        yes = y[::stride] * stride
        sample = BinomialBlock(x[::stride].T.copy(), yes, stride - yes)
    blocks = SingleChunk(CountedBlock(x.T.copy(), y, 1 - y, single=True))
    _, optimum = maximise_likelihood(make_problem(blocks, sample, np.zeros(x.shape[1])), method)
    return optimum, len(passes)


@pytest.mark.parametrize(
    ("rows", "width", "stride"), [(60_000, 8, 6), (60_000, 30, 6), (8_000, 70, None)]
)
@pytest.mark.parametrize("power", [1, 2])
def test_the_shortcuts_give_plain_newtons_result_with_less_work(rows, width, stride, power):
    random = np.random.default_rng(width)
    x = with_one(*random.normal(size=(width, rows)) ** power)
    y = 1.0 * (random.logistic(size=rows) < x @ random.normal(0, width**-0.5, width + 1))
    plain, plain_passes = solve_counting_passes(PlainNewton, x, y, stride)
    fast, fast_passes = solve_counting_passes(AcceleratedNewton, x, y, stride)
    std_errors = np.sqrt(plain.inverse_information[0].diagonal())
    assert np.abs((fast.coefficients - plain.coefficients) / std_errors).max() < 1e-8
    assert np.sqrt(fast.inverse_information[0].diagonal()) == close(std_errors)
    assert fast.value == pytest.approx(plain.value, rel=1e-12)
    assert fast_passes < plain_passes


@pytest.mark.parametrize(("width", "tolerance"), [(8, 1e-8), (20, 3e-7)])
@pytest.mark.parametrize("shape", ["plain", "skewed", "seldom 1", "in runs"])
def test_the_errors_of_a_large_fit_belong_to_its_last_coefficients(shape, width, tolerance):
    random, rows = np.random.default_rng(width), 200_000
    x = random.normal(size=(width, rows))
    if shape == "skewed":
        x[0] = np.exp(1.5 * x[0]) / 3
    elif shape == "seldom 1":
        x[0] = x[0] > 2.4
    elif shape == "in runs":
        x = x[:, : rows // 100].repeat(100, axis=1) + x / 10
    y = random.random(rows) < expit(random.normal(0, 2 / width**0.5, width) @ x - 1)
    model = om.fit("y ~ .", {f"x{at}": each for at, each in enumerate(x)} | {"y": y})
    matrix = with_one(*x)
    p = expit(matrix @ numbers(model.coef))
    cov = np.linalg.inv(matrix.T * (p * (1 - p)) @ matrix)
    errors = np.sqrt(cov.diagonal())
    assert numbers(model.se) == pytest.approx(errors, rel=tolerance, abs=0)
    assert np.abs(cov @ ((y - p) @ matrix) / errors).max() < 1e-8


def test_the_thread_count_changes_nothing(monkeypatch):
    table, results = patients(300_000), []
    for threads in "13":
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        model = om.fit("y ~ age + ward*sex", table)
        results.append((model.coef, model.se))
    assert results[0] == results[1]


@given(SEEDS, st.integers(-60, 60), st.sampled_from([0, 1e3, -1e6, 1.7e9]))
def test_units_and_origin_change_nothing(seed, power, origin):
    table, scale = patients(150, seed).round({"age": 0}), 10.0**power
    plain = om.fit("y ~ age*sex", table)
    moved = table.assign(age=(table.age + origin) * scale)
    model = om.fit("y ~ age*sex", moved)
    for term in ("age", "age:sex[male]"):
        assert model.coef[term] * scale == pytest.approx(
            plain.coef[term], abs=1e-5 * plain.se[term]
        )
        assert model.se[term] * scale == pytest.approx(plain.se[term], rel=1e-5)
    assert model.predict_interval(moved)["lower"] == pytest.approx(
        plain.predict_interval(table)["lower"], rel=1e-5
    )


def test_a_cubic_in_calendar_years_is_not_aliased():
    table = patients().assign(year=lambda t: 2010 + t.index % 15)
    model, t = om.fit("y ~ year + I(year^2) + I(year^3)", table), table.year - 2017
    expected = glm(with_one(t, t**2, t**3), table.y)
    assert (model.coef["I(year^3)"], model.se["I(year^3)"]) == close(
        (expected.params[3], expected.bse[3])
    )
    limits = expected.get_prediction().conf_int()
    assert model.predict_interval(table)["upper"] == close(limits[:, 1])


@given(SEEDS)
def test_row_order_and_expanding_counts_change_nothing(seed):
    table = patients(80, seed)
    expanded = table.loc[table.index.repeat(table["count"])].sample(frac=1, random_state=seed)
    formula = "y ~ (age >= 60) + sex" if seed % 2 else "y ~ spline(age, 3) + sex"
    counted = quietly(om.fit, formula, table, counts="count", robust=seed % 3 == 0)
    model = quietly(om.fit, formula, expanded, robust=seed % 3 == 0)
    assert (model.coef, model.n, model.loglik) == (
        close(counted.coef),
        counted.n,
        close(counted.loglik),
    )
    assert model.se == pytest.approx(counted.se, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("rows", [200, 150_000])
@pytest.mark.parametrize(
    ("copy", "words"),
    [
        (lambda t: t.age * 1.8 + 32, "copy follows from Intercept and age"),
        (
            lambda t: (t.age / 7 - t.dose / 3).map("{:.15g}".format).astype(float),
            "copy follows from age and dose",
        ),
        (lambda t: t.ward.isin(["b", "c"]), r"copy follows from ward\[b\] and ward\[c\]"),
        (lambda t: 0.1, "copy is the same in every row"),
        (lambda t: 0, "copy is 0 or false in every row"),
        (lambda t: "one", r"copy\[one\] is the same in every row"),
    ],
)
def test_aliasing(rows, copy, words):
    table = patients(rows).assign(copy=copy)
    with pytest.warns(om.OddsmithWarning, match=words):
        model = om.fit("y ~ age + dose + ward + copy + smoke", table)
    without, (name,) = om.fit("y ~ age + dose + ward + smoke", table), model.aliased
    assert np.isnan([model.coef[name], model.se[name]]).all()
    assert {term: model.se[term] for term in without.se} == close(without.se)
    assert (model.predict(table[:200]), model.aic) == (
        close(without.predict(table[:200])),
        close(without.aic),
    )


def small_table(seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(6, 30), random.integers(1, 5)
    draw = [
        lambda: random.normal(size=rows),
        lambda: random.integers(3, size=rows),
        lambda: random.random(rows) < 0.2,
    ]
    x = with_one(*(draw[random.integers(3)]() for _ in range(width)))
    y = (random.random(rows) < expit(x @ random.normal(0, 1.5, width + 1))).astype(int)
    assume(0 < y.sum() < rows and np.linalg.matrix_rank(x) == width + 1)
    return x, y, {f"x{at}": x[:, at] for at in range(1, width + 1)} | {"y": y}


@settings(max_examples=150)
@given(SEEDS)
def test_the_separation_verdict_is_the_linear_programmes(seed):
    x, y, table = small_table(seed)
    model = quietly(om.fit, "y ~ .", table)
    assert model.separation == tuple(list(model.coef)[at] for at in infinite_columns(x, y))
    assert model.method == ("flic" if model.separation else "ml")


@given(SEEDS)
def test_firths_estimates_are_a_peak_with_limits_round_it(seed):
    x, y, table = small_table(seed)
    model = quietly(om.fit, "y ~ .", table, method="firth")
    ours, limits = numbers(model.coef), model.coefficients()
    assert penalised(ours, x, y) >= firth(x, y, start=ours)[1] - 1e-9
    assert ((limits["lower"] < ours) & (ours < limits["upper"]) & (limits["p"] > 0)).all()


@pytest.mark.parametrize(
    ("change", "terms"),
    [
        (lambda t: t.y * (t.ward != "c"), ("ward[c]",)),
        (lambda t: t.y * (t.ward != "a"), ("Intercept", *(f"ward[{x}]" for x in "bcdefg"))),
        (lambda t: t.y.where(t.index > 2, 0), ("rare",)),
        (lambda t: t.y.where(t.age == 60, t.age > 60).astype(int), ("Intercept", "age")),
    ],
    ids=["level", "reference", "three rows", "threshold"],
)
def test_separation_in_large_data(change, terms):
    table = patients(140_000).assign(y=change, rare=lambda t: t.index <= 2)
    rare = " + rare" if terms == ("rare",) else ""
    model = quietly(om.fit, "y ~ age + ward" + rare, table)
    assert (model.separation, model.method) == (terms, "flic")
    assert model.predict(table).mean() == close(table.y.mean())


@pytest.mark.parametrize("seed", range(4))
def test_a_flag_in_one_row_beside_a_strong_effect(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=60_000)
    y, flag = random.logistic(size=len(x)) < 25 * x, np.abs(x - 0.7) == np.abs(x - 0.7).min()
    model = quietly(om.fit, "y ~ x + flag", {"x": x, "flag": flag, "y": y}, method="firth")
    assert model.separation == ("flag",)
    # A row with a coefficient of its own has leverage 1, so Firth's fit gives it 1.5 of 2.
    assert model.predict({"x": x[flag], "flag": [True]}) == pytest.approx([0.75], abs=1e-3)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("band", "rest"), [(1e-4, 300), (5e-3, 0.8)])
def test_intervals_keep_their_digits_where_only_a_narrow_band_has_curvature(band, rest, robust):
    random = np.random.default_rng(0)
    far = rest * random.uniform(0.5, 1, 300) * random.choice([-1, 1], 300)
    x = 300 + np.concatenate([random.normal(0, band, 300), far])
    table = pd.DataFrame({"x": x, "y": random.logistic(size=600) < (x - 300) / band})
    # The other rows are predicted perfectly, so the band alone has the same answer.
    band = sm.GLM(table.y[:300] * 1.0, with_one((x[:300] - 300) / band), sm.families.Binomial())
    expected = band.fit(tol=1e-13, cov_type="HC0" if robust else "nonrobust").get_prediction()
    found = om.fit("y ~ x", table, robust=robust).predict_interval(table[:300])
    assert found["upper"] == close(expected.conf_int()[:, 1])


def test_one_row_of_overlap_is_not_separation():
    x = np.linspace(-1, 1, 2001)
    y = (x > 0).astype(int)
    y[[1000, 1001]] = 1, 0
    assert_exact(om.fit("y ~ x", {"x": x, "y": y}), with_one(x), y)


def test_maximum_likelihood_under_separation_is_an_error_naming_the_terms():
    table = patients().assign(y=lambda t: t.y * (t.ward != "c"))
    with pytest.raises(om.OddsmithError, match=r"none of the \d+ rows with ward = c .* ward\[c\]"):
        om.fit("y ~ ward", table, method="ml")
    assert quietly(om.fit, "y ~ ward - 1", table).method == "firth"


def test_a_fit_that_does_not_converge_is_an_error():
    table = patients().assign(shift=lambda t: 1e7 * (t.age - 60))
    with pytest.raises(om.OddsmithError, match="did not converge"):
        om.fit("y ~ dose + ward", table, offset="shift")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("right", [".", ". - x1", ". - x5 + x0:x1", "x4 + x3 + x2 + x1 + x0"])
def test_an_arrays_memory_order_changes_nothing(monkeypatch, dtype, right):
    monkeypatch.setattr("oddsmith.io.frames.in_memory.SMALL_BYTES", 0)
    monkeypatch.setattr("oddsmith.io.frames.in_memory.batch_rows", lambda _: 100)
    grid = np.random.default_rng(0).normal(size=(600, 8)).astype(dtype)
    by_row, by_column = (
        om.fit(f"(x7 > 0) ~ {right}", np.array(grid, order=each)[::2]) for each in "CF"
    )
    expected = om.fit(
        f"(x7 > 0) ~ {right}", {f"x{at}": list(each) for at, each in enumerate(grid[::2].T)}
    )
    for model in (by_row, by_column):
        assert (model.coef, model.se) == (close(expected.coef), close(expected.se))


@pytest.mark.parametrize("seed", range(6))
def test_profiles_reach_far_under_complete_separation(seed):
    x = np.random.default_rng(seed).normal(50, 10, size=(3, 150))
    model = quietly(om.fit, "y ~ .", {"a": x[0], "b": x[1], "c": x[2], "y": 2 * x[0] > x[1] + 50})
    usual, far = model.coefficients(), model.coefficients(level=0.999)
    assert (far["lower"] < usual["lower"]).all() and (far["upper"] > usual["upper"]).all()


@pytest.mark.parametrize("seed", [8, 9])
def test_firth_ends_on_its_peak_though_the_samples_lies_far_beyond(seed):
    random, rows = np.random.default_rng(seed), 100_000
    x = random.normal(size=(rows, 2))
    y = random.random(rows) < expit(x @ random.normal(size=2) / 2**0.5)
    dose = (np.abs(x[:, 0]) if seed % 2 else np.exp(2 * x[:, 0])) * y * (random.random(rows) < 0.1)
    dose[y.argmax()] = dose[dose > 0].min() / (3 if seed % 2 else 100)  # The sample has this row.
    model = quietly(om.fit, "y ~ dose + z", {"y": y, "dose": dose, "z": x[:, 1]}, method="firth")
    assert model.separation == ("dose",)
    x = with_one(dose, x[:, 1])
    p = expit(x @ numbers(model.coef))
    inverse = np.linalg.inv(x.T * p * (1 - p) @ x)
    score = x.T @ (y - p + np.vecdot(x @ inverse, x) * p * (1 - p) * (0.5 - p))
    assert score @ inverse @ score < 1e-12
