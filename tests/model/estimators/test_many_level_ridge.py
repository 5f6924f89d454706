"""Ridge for multinomial and ordinal outcomes, against scikit-learn, glmnet and SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import oddsmith as om
from oddsmith.io.frames import in_memory
from oddsmith.model.resampling import stratified_folds

FAMILIES = ["multinomial", "ordinal"]


def simulated(n=240):
    random = np.random.default_rng(3)
    data = pd.DataFrame(
        {
            "a": random.normal(size=n),
            "b": random.normal(50, 3, n),
            "site": random.choice(list("pqrstuv"), n),
            "times": random.integers(1, 4, n),
            "shift": random.normal(size=n),
        }
    )
    latent = data.a - 0.2 * (data.b - 50) + (data.site == "q") + random.logistic(size=n)
    return data.assign(y=np.digitize(latent, [-1, 0, 1.5]))


DATA = simulated()
X = pd.get_dummies(DATA[["a", "b", "site"]], drop_first=True).to_numpy(float)


def peer(x, y, strength, weights=None, standardize=True, intercept=True):
    """A function from rows to scikit-learn's probabilities."""
    weights = np.ones(len(y)) if weights is None else weights
    sd = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal()) if standardize else 1
    fit = LogisticRegression(
        C=1 / (strength * weights.sum()),
        solver="newton-cholesky",
        tol=1e-11,
        fit_intercept=intercept,
    )
    centre = x.mean(axis=0) * intercept
    fit.fit((x - centre) / sd, y, weights)
    return lambda rows: fit.predict_proba((rows - centre) / sd)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"counts": "times"}, {"weights": "times"}, {"reference": {"y": 2}}]
)
def test_multinomial_is_scikit_learns_for_any_reference(options, standardize):
    method = om.Ridge(0.03, standardize)
    model = om.fit("y ~ a + b + site", DATA, family="multinomial", method=method, **options)
    weights = DATA.times.to_numpy() if "times" in options.values() else None
    expected = peer(X, DATA.y, 0.03, weights, standardize)(X)
    assert model.predict(DATA) == pytest.approx(expected, abs=1e-7)
    assert np.isnan(list(model.se.values())).all()
    assert (pickle.loads(pickle.dumps(model)).predict(DATA) == model.predict(DATA)).all()


def test_with_no_intercept():
    model = om.fit("y ~ a + b - 1", DATA, family="multinomial", method=om.Ridge(0.1))
    expected = peer(X[:, :2], DATA.y, 0.1, intercept=False)(X[:, :2])
    assert model.predict(DATA) == pytest.approx(expected, abs=1e-7)


def test_separated_iris_is_glmnets():
    # glmnet(x, species, "multinomial", alpha = 0, lambda = 0.05, thresh = 1e-20), less setosa's.
    expected = [-3.480548, 0.8409564, 1.294694, -8.82856, 1.310449, 3.16718]
    formula = "species ~ petal_length + petal_width"
    model = om.fit(formula, "examples/iris.csv", family="multinomial", method=om.Ridge(0.05))
    assert list(model.coef.values()) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("strength", [1e-3, 0.3])
def test_ordinal_minimises_its_objective(strength):
    z = (X - X.mean(axis=0)) / X.std(axis=0)

    def probabilities(theta):
        below = expit(theta[:3] - (z @ theta[3:] + DATA["shift"].to_numpy())[:, np.newaxis])
        return np.diff(below, prepend=0, append=1)

    def objective(theta):
        own = probabilities(theta)[np.arange(len(z)), DATA.y]
        return -np.log(own.clip(1e-300)).mean() + strength * theta[3:] @ theta[3:] / 2

    best = minimize(objective, [-1, 0, 1, *[0] * 8], jac="3-point", tol=1e-10).x
    method = om.Ridge(strength)
    model = om.fit("y ~ a + b + site", DATA, family="ordinal", offset="shift", method=method)
    assert model.predict(DATA) == pytest.approx(probabilities(best), abs=1e-6)
    assert model.loglik == pytest.approx(-log_loss(DATA.y, probabilities(best), normalize=False))


def test_cross_validated_deviance_is_scikit_learns_on_the_same_folds():
    model = om.fit("y ~ a + b + site", DATA, family="multinomial", method=om.Ridge(folds=4))
    with model._fit.open() as prepared:
        (rows,) = prepared.rows
        held_out = np.add(*stratified_folds(prepared.rows, 4, 0).testing(rows)) > 0
    path, y = model.path, DATA.y.to_numpy()
    assert path["chosen"].argmax() == path["cv_deviance"].argmin()
    for at in (0, path["chosen"].argmax(), -1):
        losses = (
            log_loss(y[x], peer(X[~x], y[~x], path["strength"][at])(X[x]), normalize=False)
            for x in held_out
        )
        assert path["cv_deviance"][at] == pytest.approx(2 * sum(losses) / len(y), rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_limits_are_maximum_likelihood_and_the_null_model(family):
    def fit(terms, method="auto"):
        return om.fit(f"y ~ {terms}", DATA, family=family, method=method)

    for strength, terms in ((0, "a + b"), (1e-10, "a + b"), (1e10, "1")):
        ridge, plain = fit("a + b", om.Ridge(strength)), fit(terms)
        assert ridge.predict(DATA) == pytest.approx(plain.predict(DATA), abs=1e-7)
        assert ridge.aic == pytest.approx(plain.aic)
    assert fit("1", om.Ridge()).coef == pytest.approx(fit("1").coef)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constant_column_gets_zero_and_a_distant_origin_changes_nothing(family):
    far, method = DATA.assign(a=DATA.a + 1e8, same=7.0), om.Ridge(0.01)
    model = om.fit("y ~ a + same", far, family=family, method=method)
    assert {value for name, value in model.coef.items() if "same" in name} == {0}
    near = om.fit("y ~ a", DATA, family=family, method=method)
    assert model.predict(far) == pytest.approx(near.predict(DATA), abs=1e-6)


def test_thresholds_stay_in_order_under_separation():
    data = {"x": [*range(41)], "y": [0] * 20 + [1] + [2] * 20}
    model = om.fit("y ~ x", data, family="ordinal", method=om.Ridge(1e-7))
    assert list(model.classify(data)) == list(map(str, data["y"]))
    with pytest.raises(om.OddsmithError, match="Use a strength above 0"):
        om.fit("y ~ x", data, family="ordinal", method=om.Ridge(0))
    with pytest.raises(om.OddsmithError, match="'1' occurs in only 1 observation"):
        om.fit("y ~ x", data, family="ordinal", method=om.Ridge())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", [om.Lasso(), om.ElasticNet(0.1), om.GradientAscent()])
def test_other_methods_point_to_ridge(family, method):
    with pytest.raises(om.OddsmithError, match=r"only a binary outcome.*om\.Ridge\(\)"):
        om.fit("y ~ a", DATA, family=family, method=method)


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validation_streams(family, monkeypatch):
    def fit():
        return om.fit("y ~ a + site", DATA, family=family, method=om.Ridge(folds=3))

    whole = fit()
    monkeypatch.setattr(in_memory, "batch_rows", lambda columns: 70)
    streamed = fit()
    assert len(list(streamed._fit.batches())) == 4
    assert streamed.coef == pytest.approx(whole.coef)
    assert streamed.path["cv_deviance"] == pytest.approx(whole.path["cv_deviance"], rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_spark_equals_a_frame(family, spark):
    frame = spark.createDataFrame(DATA).repartition(2)
    found, expected = (
        om.fit("y ~ a + b", data, family=family, method=om.Ridge(0.05)) for data in (frame, DATA)
    )
    assert found.coef == pytest.approx(expected.coef)
