"""What the multinomial and ordinal families must both do."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, softmax
from scipy.stats import chi2

import oddsmith as om

pytestmark = pytest.mark.parametrize("family", ["multinomial", "ordinal"])
RICH = "y ~ spline(x, 3) + g + (z > 0) * x2"


def simulated(n=600, seed=0):
    rng = np.random.default_rng(seed)
    x, x2, z = rng.normal(size=(3, n))
    y = np.digitize(x - z / 2 + rng.logistic(size=n), [-1, 0.2, 1.5])
    return pd.DataFrame(
        {
            "y": y,
            "x": x,
            "x2": x2,
            "z": z,
            "g": rng.choice(list("abcdefg"), n),
            "w": rng.uniform(0.5, 3, n),
            "n": rng.integers(1, 4, n),
            "site": rng.integers(40, size=n),
        }
    )


def estimates(model):
    return np.array(list(model.coef.values()))


def assert_same(first, second, rtol=1e-6):
    assert_allclose(estimates(first), estimates(second), rtol, 1e-8)
    assert_allclose(first.cov, second.cov, rtol, 1e-10)
    assert_allclose(first.loglik, second.loglik, 1e-9)


def derivative(function, at, step=1e-5):
    moves = np.eye(len(at)) * step
    return np.stack([function(at + x) - function(at - x) for x in moves], axis=-1) / (2 * step)


def textbook_probabilities(family, parameters, x):
    """Of `y ~ x`, as (n, L)."""
    if family == "ordinal":
        cumulative = expit(parameters[:-1] - parameters[-1] * x[:, None])
        return np.diff(cumulative, prepend=0, append=1)
    intercepts, slopes = np.append([0, 0], parameters).reshape(-1, 2).T
    return softmax(intercepts + slopes * x[:, None], axis=1)


def textbook_logliks(family, parameters, data):
    p = textbook_probabilities(family, parameters, data.x.to_numpy())
    return np.log(p[np.arange(len(data)), data.y])


@contextmanager
def opened(model):
    with model._fit.open() as prepared:
        yield model._record.family, prepared


@pytest.mark.parametrize(("rows", "firth"), [(600, False), (600, True), (45_000, True)])
def test_derivatives_by_finite_differences(family, rows, firth):
    # With many rows, the category is held as codes, and pairs of levels are taken one at a time.
    model = om.fit(RICH, simulated(rows), family=family, counts="n")
    at = estimates(model) * 0.8
    with opened(model) as (own, prepared):
        objective = own.objective(prepared, model._fit.estimate.basis, firth)
        point = objective(at[None], np.arange(1))
        if firth:  # The penalty alone, which the likelihood would swamp.
            plain = own.objective(prepared, model._fit.estimate.basis, False)
            direction = np.random.default_rng(0).normal(size=len(at))
            ends = at + np.outer([1e-4, -1e-4], direction)
            penalties = objective(ends, np.arange(2)).value - plain(ends, np.arange(2)).value
            gradient = point.gradient[0] - plain(at[None], np.arange(1)).gradient[0]
            assert_allclose(gradient @ direction, (penalties[0] - penalties[1]) / 2e-4, 1e-5)
            return
        value = derivative(lambda x: objective(x[None], np.arange(1)).value[0], at)
        hessian = derivative(lambda x: objective(x[None], np.arange(1)).gradient[0], at)
        assert_allclose(point.gradient[0], value, 1e-6, 1e-6)
        assert_allclose(np.linalg.inv(point.inverse_information[0]), -hessian, 1e-6, 1e-6)
        (block,) = own.blocks(prepared)
        counts, gradient = own.expected_counts(at, block, block.totals)
        assert_allclose(counts, own.probabilities(at, block) @ block.totals)
        expected = derivative(lambda x: own.probabilities(x, block) @ block.totals, at)
        assert_allclose(gradient, expected, 1e-6, 1e-6)


def test_firth_maximises_the_penalised_likelihood_under_complete_separation(family):
    data = pd.DataFrame({"x": np.linspace(-2, 2, 12), "y": np.repeat([0, 1, 2], 4)})
    with pytest.warns(om.OddsmithWarning, match="Complete separation"):
        model = om.fit("y ~ x", data, family=family, method="firth")

    def penalised(parameters):
        def probabilities(at):
            return textbook_probabilities(family, at, data.x.to_numpy()).ravel()

        jacobian = derivative(probabilities, parameters)
        information = jacobian.T / probabilities(parameters) @ jacobian
        loglik = textbook_logliks(family, parameters, data).sum()
        return loglik + np.linalg.slogdet(information).logabsdet / 2

    assert_allclose(derivative(penalised, estimates(model), 1e-3), 0, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{"robust": True}, {"weights": "w"}, {"weights": "w", "cluster": "site"}]
)
def test_sandwich_errors(family, options):
    data = simulated()
    model = om.fit("y ~ x", data, family=family, **options)
    weights = data.w.to_numpy() if "weights" in options else 1

    def scores(at):
        return derivative(lambda x: weights * textbook_logliks(family, x, data), at, 1e-4)

    rows = scores(estimates(model))
    assert_allclose(rows.sum(axis=0), 0, atol=1e-4)
    if "cluster" in options:
        rows = pd.DataFrame(rows).groupby(data.site).sum().to_numpy() * np.sqrt(40 / 39)
    bread = np.linalg.inv(derivative(lambda at: scores(at).sum(axis=0), estimates(model), 1e-4))
    assert_allclose(model.cov, bread @ rows.T @ rows @ bread, 1e-4, 1e-8)


def test_profile_intervals_and_likelihood_ratio(family):
    data = simulated(60)
    model = om.fit("y ~ x", data, family=family)
    intervals, best = model.coefficients("profile"), estimates(model)

    limits = {"xatol": 1e-5, "fatol": 1e-9, "maxfev": 5_000}

    def deviance(slope):
        def loss(others):
            return -textbook_logliks(family, np.append(others, slope), data).sum()

        return 2 * (
            minimize(loss, best[:-1], method="Nelder-Mead", options=limits).fun + model.loglik
        )

    assert_allclose(
        [deviance(intervals["lower"][-1]), deviance(intervals["upper"][-1])], 3.841459, 1e-5
    )
    assert_allclose(intervals["p"][-1], chi2.sf(deviance(0), 1), 1e-4)


@pytest.mark.parametrize("formula", [RICH, "y ~ g + (x > 0)"])
@pytest.mark.parametrize("robust", [False, True])
def test_counts_equal_repeated_rows(family, formula, robust):
    data = simulated()
    repeated = data.loc[data.index.repeat(data.n)].sample(frac=1, random_state=0)
    counted = om.fit(formula, data, family=family, counts="n", robust=robust)
    assert_same(counted, om.fit(formula, repeated, family=family, robust=robust))


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ g + (x > 0)"])
def test_a_file_sorted_by_outcome_equals_its_frame(family, formula, tmp_path):
    order = ["none", "mild", "moderate", "severe"]
    data = simulated(80_000)[["y", "x", "g"]]
    data["y"] = np.array(order)[data.y]
    data.sort_values("y").to_parquet(tmp_path / "rows.parquet", row_group_size=9_000)
    streamed = om.fit(formula, tmp_path / "rows.parquet", family=family, order=order)
    assert_same(streamed, om.fit(formula, data, family=family, order=order), 1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"method": "firth"}, {"method": "flic"}, {"cluster": "site"}]
)
def test_two_levels_equal_the_binary_fit(family, options):
    data = simulated().eval("y = y > 1")
    model, binary = om.fit(RICH, data, family=family, **options), om.fit(RICH, data, **options)
    signs = np.ones(len(binary.coef))
    signs[0] = -1 if family == "ordinal" else 1
    assert_allclose(estimates(model) * signs, estimates(binary), 1e-6)
    assert_allclose(model.cov * np.outer(signs, signs), binary.cov, 1e-5, 1e-9)
    assert_allclose(model.predict(data)[:, 1], binary.predict(data), 1e-6)


def test_aliased_terms_are_named_and_saved(family, tmp_path):
    data = simulated().eval("twice = 2 * x + 1")
    with pytest.warns(om.OddsmithWarning, match="twice follows from Intercept and x"):
        model = om.fit("y ~ x + twice + g", data, family=family)
    model.save(tmp_path / "model.json")
    loaded, plain = om.load(tmp_path / "model.json"), om.fit("y ~ x + g", data, family=family)
    assert loaded.aliased == tuple(name for name in model.coef if "twice" in name)
    assert_same(loaded, model)
    assert {x: loaded.coef[x] for x in plain.coef} == pytest.approx(plain.coef)
    assert_allclose(loaded.predict(data), plain.predict(data))
    with pytest.warns(om.OddsmithWarning, match="left twice aliased"):
        assert np.isnan(loaded.predict({"x": 1, "twice": 0, "g": "a"})).all()


def test_a_column_far_from_zero_keeps_its_digits(family):
    data = simulated()
    near = om.fit("y ~ x + z", data, family=family, robust=True)
    shifted = data.assign(x=data.x + 1e7)
    far = om.fit("y ~ x + z", shifted, family=family, robust=True)
    slopes = [name for name in near.coef if name.endswith(("x", "z"))]
    assert_allclose(*([(m.coef[x], m.se[x]) for x in slopes] for m in (far, near)), 1e-6)
    assert_allclose(far.predict(shifted), near.predict(data), 1e-6)


def test_separation_of_a_rare_level_in_large_data(family):
    data = simulated(40_000)
    data["rare"] = (data.y == 3) & (data.index % 2000 < 3)
    with pytest.warns(om.OddsmithWarning, match="rows with rare are '3'"):
        model = om.fit("y ~ x + rare", data, family=family)
    assert model.separation == tuple(name for name in model.coef if "rare" in name)


def test_complete_separation_of_many_rows_converges(family):
    data = simulated(60_000)
    data["y"] = np.digitize(data.x, [-0.5, 0.5])
    with pytest.warns(om.OddsmithWarning, match="Complete separation"):
        model = om.fit("y ~ x + z", data, family=family)
    assert (model.predict(data).argmax(axis=1) == data.y).mean() > 0.9999


def test_a_fit_from_a_pilot_sample_ends_at_the_maximum(family):
    data = simulated(100_000)
    data.loc[(data.y == 1) & (data.index % 500 > 0), "y"] = 2  # One level is rare.
    model = om.fit("y ~ x + z + g", data, family=family)
    with opened(model) as (own, prepared):
        assert prepared.pilot_rows() is not None
        _, (gradient,), (information,), _ = own.total(own.blocks(prepared), estimates(model)[None])
    assert gradient @ model.cov @ gradient < 1e-12
    assert_allclose(model.cov.diagonal(), np.linalg.inv(information).diagonal(), 1e-6)


def test_the_design_keeps_counts_by_outcome(family):
    data = simulated()
    design = om.fit("y ~ g + x", data, family=family, counts="n")._record.design
    table = pd.crosstab(data.g, data.y, data.n, aggfunc="sum")
    assert_allclose(design.factors[0].outcome_n, table)
    assert_allclose(design.response.n, table.sum())


def test_classify_gives_the_likeliest_level(family):
    model = om.fit("y ~ x", simulated(), family=family)
    with pytest.warns(om.OddsmithWarning, match="'x' is missing"):
        assert model.classify({"x": [-9, np.nan, 9]}).tolist() == ["0", None, "3"]
    with pytest.raises(om.OddsmithError, match="for a binary outcome"):
        model.classify({"x": 0}, threshold=0.5)


def test_spark_equals_a_frame(family, spark):
    data = simulated()
    data["rare"] = (data.y == 3) & (data.index < 20)
    frame = spark.createDataFrame(pa.table(data)).repartition(3)
    model = om.fit("y ~ x + g", frame, family=family, cluster="site")
    assert_same(model, om.fit("y ~ x + g", data, family=family, cluster="site"))
    scored = model.classify(model.predict(frame)).toArrow().to_pandas()
    assert_allclose(scored[[f"probability_{x}" for x in model.outcomes]], model.predict(scored))
    assert scored["class"].tolist() == model.classify(scored).tolist()
    with pytest.warns(om.OddsmithWarning, match="Separation"):
        assert_same(*(om.fit("y ~ x + rare", each, family=family) for each in (frame, data)))


def test_changed_data_are_noticed(family, monkeypatch):
    monkeypatch.setattr("oddsmith.io.frames.in_memory.SMALL_BYTES", 0)
    data = {name: column.to_numpy().copy() for name, column in simulated()[["y", "x"]].items()}
    model = om.fit("y ~ x", data, family=family)
    with opened(model):
        data["y"][0] = 7
    with pytest.raises(om.OddsmithError, match="have changed"), opened(model):
        pass


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("(y > 9) ~ x", {}, "is 'false' in all of the 600 rows used"),
        ("z ~ x", {}, "more than 100 different values"),
        ("y ~ x", {"event": 1}, "event= makes the outcome binary"),
        ("y ~ x", {"trials": "n"}, "trials= is for a binary outcome"),
        ("y ~ x", {"method": om.Lasso()}, "only a binary outcome"),
    ],
)
def test_bad_input(family, formula, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(formula, simulated(), family=family, **options)


def test_the_binary_family_offers_this_one(family):
    with pytest.raises(om.OddsmithError, match=f"family='{family}'"):
        om.fit("y ~ x", simulated())
    with pytest.raises(om.OddsmithError, match="this model is binary"):
        om.fit("(y > 1) ~ x", simulated(), order=[0, 1])
