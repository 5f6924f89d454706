import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import oddsmith as om
from answers import CASES, IRIS_FILE, IRIS_FORMULA, close, dataset
from oddsmith.optimize.penalties import proximal_newton
from optimality import frame, made, slopes, violation

METHODS = [om.Ridge(0.03), om.Lasso(0.03), om.ElasticNet(0.03, False, 0.3)]
each_method = pytest.mark.parametrize("method", METHODS, ids=repr)


def coefficients(model):
    return list(model.coef.values())


@pytest.mark.parametrize(("name", "kind"), [("ridge_pima_te", om.Ridge), ("lasso_nodal", om.Lasso)])
def test_against_glmnet(name, kind):
    each = CASES[name]
    data, r, options = dataset(*each["dataset"]), each["expected"], each["options"]
    model = om.fit(each["formula"], data, method=kind(options["strength"], options["standardize"]))
    assert model.coef == close(r["coef"])
    assert [term for term, value in model.coef.items() if value == 0] == r["zero_terms"]
    assert (model.method, model.loglik) == (options["method"], close(r["loglik"]))
    assert list(model.predict(data)[:5]) == close(r["fitted_first5"])


def test_elastic_net_against_scikit_learn():
    x, y = made(200, 8)
    peer = LogisticRegression(
        C=1 / (0.04 * 200), l1_ratio=0.7, solver="saga", tol=1e-11, max_iter=10_000
    )
    model = om.fit("y ~ .", frame(x, y), method=om.ElasticNet(0.04, False, 0.7))
    assert slopes(model) == pytest.approx(peer.fit(x, y).coef_[0], abs=1e-7)
    assert list(slopes(model) == 0) == list(peer.coef_[0] == 0)


@pytest.mark.filterwarnings("ignore:Some of the terms")
@given(
    shape=st.tuples(st.sampled_from([8, 40, 150]), st.sampled_from([1, 4, 40, 90])),
    seed=st.integers(0, 999),
    method=st.builds(
        om.ElasticNet,
        st.floats(-6, 0.5).map(lambda power: 10**power),
        st.booleans(),
        st.sampled_from([0, 0.05, 0.5, 1]),
    ),
    traits=st.sets(
        st.sampled_from(["separated", "rare", "correlated", "scales", "weights", "offset", "- 1"])
    ),
)
def test_the_conditions_for_a_minimum_hold(shape, seed, method, traits):
    x, y = made(*shape, seed, signal=100 if "separated" in traits else 2)
    random = np.random.default_rng(seed)
    x = x + 3 * x[:, :1] * ("correlated" in traits)
    x = (x > 1.2) * 1.0 if "rare" in traits else x
    x = x * 10 ** random.uniform(-3, 3, shape[1]) if "scales" in traits else x
    drawn = {"weights": random.exponential(size=len(y)), "offset": random.normal(size=len(y))}
    more = {name: values for name, values in drawn.items() if name in traits}
    formula = "y ~ ." + " - 1" * ("- 1" in traits)
    model = om.fit(formula, frame(x, y, **more), method=method, **{name: name for name in more})
    assert violation(coefficients(model), x, y, method, **more) < 1e-9


def test_rare_events_in_many_rare_levels_reach_the_minimum():
    x, _ = made(300, 2, 53)
    random = np.random.default_rng(53)
    y, levels = (random.random(300) < 0.04) * 1, random.integers(0, 150, 300)
    x, method = np.column_stack([x, levels[:, None] == np.unique(levels)[1:]]), om.Ridge(1e-6)
    model = om.fit("y ~ .", frame(x, y), method=method)  # Many of its steps must be cut short.
    assert violation(coefficients(model), x, y, method) < 1e-9


@each_method
def test_counts_and_trials_are_repeated_rows(method):
    x, _ = made(30, 3)
    random = np.random.default_rng(1)
    n = random.integers(1, 6, 30)
    yes = random.binomial(n, expit(x[:, 0]))
    counts = frame(np.vstack([x, x]), np.repeat([1, 0], 30), n=np.append(yes, n - yes))
    rows = counts.loc[counts.index.repeat(counts["n"])].drop(columns="n")
    expected = close(om.fit("y ~ .", rows, method=method).coef)
    assert om.fit("y ~ .", counts, counts="n", method=method).coef == expected
    assert om.fit("y ~ .", frame(x, yes, n=n), trials="n", method=method).coef == expected


@pytest.mark.parametrize("method", [om.Ridge(0.01), om.Lasso(0.01)], ids=repr)
@pytest.mark.parametrize(("scale", "origin"), [(1e-100, 0), (1e100, 0), (1, 1.7e9), (1e-3, -1e6)])
def test_a_standardised_fit_ignores_scale_and_origin(method, scale, origin):
    x, y = made(100, 3)
    plain = om.fit("y ~ .", frame(x, y), method=method)
    moved = om.fit("y ~ .", frame(x * scale + origin, y), method=method)
    assert slopes(moved) * scale == pytest.approx(slopes(plain), abs=1e-6)
    assert moved.loglik == pytest.approx(plain.loglik, abs=1e-5)


@each_method
def test_hundreds_of_levels_and_their_interactions(method):
    x, y = made(3000, 1)
    random = np.random.default_rng(2)
    data = frame(x + 50, y, g=random.integers(300, size=3000), h=random.integers(6, size=3000))
    method = om.ElasticNet(0.003, method.standardize, method.mix)
    model = om.fit("y ~ C(g) + x0 + C(h):x0", data, method=method)
    g, h = (np.eye(data[name].max() + 1)[data[name]][:, 1:] for name in "gh")
    assert violation(coefficients(model), np.hstack([g, x + 50, h * (x + 50)]), y, method) < 1e-9


@each_method
def test_far_more_columns_than_rows(method):
    x, y = made(100, 5000)
    model = om.fit("y ~ .", frame(x, y), method=method)
    assert violation(coefficients(model), x, y, method) < 1e-9
    assert (np.count_nonzero(slopes(model)) == 5000) == (method.mix == 0)


def test_a_huge_column_among_more_columns_than_rows():
    x, y = made(30, 400)
    x[:, 5] *= 1e9
    method = om.Ridge(0.1, standardize=False)
    assert violation(coefficients(om.fit("y ~ .", frame(x, y), method=method)), x, y, method) < 1e-9


@each_method
def test_rows_in_many_batches_sorted_and_with_a_rare_level(method):
    x, y = made(140_000, 3)
    x, y = x[np.argsort(y)] + [0, 1000, 0], np.sort(y)
    x[:, 2] = np.arange(len(y)) >= len(y) - 5
    method = om.ElasticNet(1e-4, method.standardize, method.mix)
    assert violation(coefficients(om.fit("y ~ .", frame(x, y), method=method)), x, y, method) < 1e-9


@each_method
@pytest.mark.parametrize("constant", [0.0, 1.0, 0.1, np.resize([0.3, 0.1 + 0.2], 80)])
def test_a_constant_column_is_left_at_zero(method, constant):
    x, y = made(80, 2)
    model = om.fit("y ~ .", frame(x, y, same=constant), method=method)
    assert model.coef == close(om.fit("y ~ .", frame(x, y), method=method).coef | {"same": 0})
    assert model.notes[-1] == "The same in every row, and so left at 0: same."


def test_copies_share_a_ridge_coefficient_and_a_lasso_says_that_it_has_no_one_answer():
    x, y = made(80, 1)
    data = frame(x, y, copy=x[:, 0])
    ridge, alone = (
        om.fit(f, data, method=om.Ridge(s)) for f, s in (("y ~ .", 0.1), ("y ~ x0", 0.05))
    )
    assert list(slopes(ridge)) == close([alone.coef["x0"] / 2] * 2)
    with pytest.warns(om.OddsmithWarning, match="follow exactly from others"):
        lasso = om.fit("y ~ .", data, method=om.Lasso(0.05))
    single = om.fit("y ~ x0", data, method=om.Lasso(0.05))
    assert (slopes(lasso).sum(), lasso.aic) == close((single.coef["x0"], single.aic))


def test_strength_zero_is_maximum_likelihood():
    x, y = made(80, 3)
    model, plain = om.fit("y ~ .", frame(x, y), method=om.Lasso(0)), om.fit("y ~ .", frame(x, y))
    assert (model.coef, model.aic) == (close(plain.coef), close(plain.aic))
    assert np.isnan(model.coefficients()["p"]).all()
    with pytest.raises(om.OddsmithError, match=r"separation.*strength above 0"):
        om.fit("(x0 > 0) ~ x0 + x1", frame(x, y), method=om.Ridge(0))


@pytest.mark.parametrize("method", [om.Lasso(1e9), om.Lasso(1e300), om.Ridge(1e300)], ids=repr)
def test_a_vast_strength_leaves_the_event_rate(method):
    x, y = made(80, 3)
    model = om.fit("y ~ .", frame(x, y), method=method)
    assert coefficients(model) == close([np.log(y.mean() / (1 - y.mean())), 0, 0, 0])


@pytest.mark.parametrize("columns", [6, 90])
def test_aic_counts_effective_degrees_of_freedom(columns):
    x, y = made(60, columns)
    data, ones = frame(x, y), np.column_stack([np.ones(60), x])
    lasso, ridge = (om.fit("y ~ .", data, method=kind(0.08)) for kind in (om.Lasso, om.Ridge))
    assert lasso.aic == close(2 * (1 + np.count_nonzero(slopes(lasso))) - 2 * lasso.loglik)
    p = ridge.predict(data)
    curvature = ones.T * (p * (1 - p)) @ ones / 60
    hat = np.linalg.solve(curvature + np.diag([0, *0.08 * x.var(axis=0)]), curvature)
    assert ridge.aic == close(2 * hat.trace() - 2 * ridge.loglik)


@pytest.mark.parametrize("columns", [3, 90])
def test_columns_of_very_different_sizes_each_count_once(columns):
    x, y = made(60, columns)
    x[:, 1] *= 1e9
    model = om.fit("y ~ .", frame(x, y), method=om.Lasso(0.05, standardize=False))
    assert model.aic == close(2 * (1 + np.count_nonzero(slopes(model))) - 2 * model.loglik)


def test_it_reads_saves_and_loads_with_no_errors_or_p_values(tmp_path):
    model = om.fit(IRIS_FORMULA, IRIS_FILE, method=om.ElasticNet(mix=0.25, folds=5, seed=3))
    text = " ".join(str(model).split())
    assert "Elastic net. The penalty is on standardised columns, 25% of it lasso." in text
    assert "5-fold cross-validation (lowest deviance; seed 3)" in text
    assert "CI" not in text
    for table in (model.coefficients(), model.odds_ratios()):
        assert np.isnan([table["lower"], table["upper"], table["p"]]).all()
    assert list(model.odds_table()["model_odds_ratio"][[0, 3]]) == close(
        [1, np.exp(slopes(model).sum())]
    )
    model.save(tmp_path / "model.json")
    for copy in (om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.coef, copy.aic, str(copy)) == (model.coef, model.aic, str(model))
    with pytest.raises(om.OddsmithError, match="not valid"):
        model.coefficients("profile")


def test_not_converging_is_an_error(monkeypatch):
    monkeypatch.setattr(proximal_newton, "_MAX_STEPS", 2)
    with pytest.raises(om.OddsmithError, match="did not converge"):
        om.fit("y ~ .", frame(*made(80, 3)), method=om.Lasso(0.01))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        *(({"strength": each}, "strength must") for each in (-1, np.nan, np.inf, "0.1", True, [1])),
        ({"mix": 1.5}, "mix is"),
        ({"standardize": 0.5}, "standardize is"),
        ({"folds": 1}, "folds is"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(om.OddsmithError, match=words):
        om.fit("y ~ .", frame(*made(20, 1)), method=om.ElasticNet(**settings))


def test_robust_errors_are_refused():
    with pytest.raises(om.OddsmithError, match="no standard errors"):
        om.fit("y ~ .", frame(*made(20, 1)), method=om.Ridge(1), robust=True)
