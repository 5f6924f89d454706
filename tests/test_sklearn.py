import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy.sparse import csr_array, random_array
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import oddsmith as om
from answers import close
from oddsmith.sklearn import OddsClassifier
from optimality import frame, made

X, Y = made(200, 3)
TABLE = frame(X, Y, site=np.resize(["a", "b", "c"], 200))


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@parametrize_with_checks(
    [OddsClassifier(method=each) for each in ("auto", om.Ridge(0.01), om.ElasticNet(0.01))]
)
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check skips itself.
    check(estimator)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_column_names_are_checked():
    check_dataframe_column_names_consistency("OddsClassifier", OddsClassifier())


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), (-1, 1), (1.0, 2.0), ("NA", "no"), ("Yes", "yes")]
)
@pytest.mark.parametrize("weights", [None, np.arange(200) % 4, np.linspace(0, 3, 200)])
def test_against_logistic_regression(labels, weights):
    y = np.array(labels)[Y]
    ours = OddsClassifier().fit(X, y, weights)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, Y, weights)
    assert ours.classes_.tolist() == list(labels)
    assert (ours.coef_, ours.intercept_) == (close(peer.coef_), close(peer.intercept_))
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert getattr(ours, name)(X) == close(getattr(peer, name)(X))
    assert list(ours.predict(X)) == [labels[each] for each in peer.predict(X)]


def test_whole_weights_repeat_rows_in_the_errors_too():
    times = np.arange(200) % 3
    repeated = OddsClassifier().fit(X.repeat(times, axis=0), Y.repeat(times)).model_
    assert OddsClassifier().fit(X, Y, times).model_.se == close(repeated.se)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("formula", [None, "~ site + (x0 >= 0) + spline(x1, 3)", "x0 - 1"])
def test_frames_and_formulas(convert, formula):
    x = convert(TABLE.drop(columns="y"))
    ours = OddsClassifier(formula).fit(x, TABLE["y"])
    model = om.fit(f"y ~ {(formula or '.').lstrip('~')}", TABLE)
    assert ours.model_.coef == close(model.coef)
    assert {
        "Intercept": ours.intercept_[0],
        **dict(zip(ours.coef_names_, ours.coef_[0], strict=True)),
    } == close({"Intercept": 0} | model.coef)
    assert ours.predict_proba(x)[:, 1] == close(model.predict(TABLE))


def test_columns_may_have_the_names_of_the_outcome_and_the_weights():
    x = pd.DataFrame(X, columns=["y", "sample_weight", "a `b` ~ c"])
    assert OddsClassifier().fit(x, Y, 2).coef_ == close(OddsClassifier().fit(X, Y).coef_)


def test_a_search_over_strength_in_a_pipeline():
    method = om.Lasso(1.0)
    pipeline = make_pipeline(StandardScaler(), OddsClassifier(method=method))
    grid = {"oddsclassifier__method__strength": [10, 0.01, 0.2]}
    best = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, Y).best_estimator_
    assert (best[-1].method, method.strength) == (om.Lasso(0.01), 1.0)
    assert best.predict_proba(X)[:, 1] == close(
        om.fit("y ~ .", frame(X, Y), method=om.Lasso(0.01)).predict(TABLE)
    )
    assert clone(best).get_params()["oddsclassifier__method__strength"] == 0.01
    with pytest.raises(om.OddsmithError, match="Did you mean 'strength'"):
        best[-1].set_params(method__strenght=1)


def test_a_bad_setting_is_refused_by_fit_and_not_by_set_params():
    classifier = clone(OddsClassifier(method=om.Lasso(0.1)).set_params(method__strength=-1))
    assert classifier.get_params()["method__strength"] == -1
    with pytest.raises(om.OddsmithError, match="strength must be a number, 0 or more, not -1"):
        classifier.fit(X, Y)


def test_a_pickle_predicts_alike_and_holds_no_rows():
    x, y = made(5000, 3)
    ours = OddsClassifier("x0 + (x1 > 0)").fit(x, y)
    saved = pickle.dumps(ours)
    assert len(saved) < 10_000
    assert (pickle.loads(saved).predict_proba(x) == ours.predict_proba(x)).all()


def test_log_probabilities_stay_finite_far_out():
    ours = OddsClassifier().fit(X, Y)
    far = [[1e4, 0, 0]]
    assert list(ours.predict_log_proba(far)[0]) == close([-ours.decision_function(far)[0], 0])


def test_missing_values_are_refused_unless_the_formula_gives_them_a_meaning():
    x = TABLE[["x0", "site"]].assign(x0=TABLE["x0"].mask(TABLE.index < 9))
    with pytest.raises(om.OddsmithError, match=r"9 rows with missing values \(x0: 9\)"):
        OddsClassifier().fit(x, Y)
    ours = OddsClassifier("(x0 > 0 and not missing(x0)) + site").fit(x, Y)
    assert (ours.model_.n, len(ours.predict(x))) == (200, 200)
    with pytest.raises(om.OddsmithError, match="'d', never seen"):
        ours.predict(x.assign(site="d"))


@pytest.mark.parametrize(
    ("formula", "y", "words"),
    [
        ("y ~ x0", Y, "right side alone.*Write 'x0'"),
        (["x0"], Y, "formula is text"),
        ("x9", Y, "no column 'x9'"),
        (None, Y[:5], "200 rows and y has 5"),
        (None, np.array(["a", None] * 100), "missing labels"),
        (None, np.array(["a", "b", None, "a"] * 50), "missing labels"),
        (None, pd.Series(["a", "b", None, "a"] * 50, dtype="string"), "missing labels"),
        (None, np.array([1, np.nan] * 100, object), "missing labels"),
    ],
)
def test_bad_input(formula, y, words):
    with pytest.raises(om.OddsmithError, match=words):
        OddsClassifier(formula).fit(X, y)


def test_fractions_are_no_labels_as_no_scorer_takes_them():
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        OddsClassifier().fit(X, Y + 0.5)


def test_an_encoders_sparse_output_is_taken():
    x = TABLE[["site"]]
    pipeline = make_pipeline(OneHotEncoder(drop="first"), OddsClassifier()).fit(x, Y)
    assert pipeline.predict_proba(x)[:, 1] == close(TABLE.groupby("site").y.transform("mean"))
    with pytest.raises(om.OddsmithError, match="the limit is 500,000,000 cells"):
        OddsClassifier().fit(csr_array((200, 3_000_000)), Y)


def test_a_failed_fit_leaves_no_model_to_answer_for_other_columns():
    ours = OddsClassifier().fit(X, Y)
    with pytest.raises(om.OddsmithError, match="one class"):
        ours.fit(X[:, ::-1], 0 * Y)
    with pytest.raises(NotFittedError):
        ours.predict(X)


def test_a_column_with_no_name_is_not_passed_over():
    with pytest.raises(om.OddsmithError, match="has no name"):
        OddsClassifier().fit(pd.DataFrame(X, columns=["a", "", "c"]), Y)


def test_names_are_forgotten_and_missed_as_scikit_learn_has_it():
    named = pd.DataFrame(X, columns=list("abc"))
    ours = OddsClassifier().fit(named, Y)
    expected = ours.predict_proba(named)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert ours.predict_proba(X) == close(expected)
    assert not hasattr(ours.fit(X, Y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert ours.predict_proba(named) == close(expected)


def test_a_selector_passes_on_gaps_that_the_formula_gives_a_meaning():
    x, ours = np.where(X > 1, np.nan, X), OddsClassifier("(x0 > 0 or missing(x0))")
    selector = SequentialFeatureSelector(ours, n_features_to_select=1, cv=2).fit(x, Y)
    assert selector.transform(x).shape == (200, 1)


def test_weights_are_routed_as_metadata():
    weights, peer = np.linspace(0.5, 3, 200), LogisticRegression(C=np.inf, tol=1e-12)
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_validate(
                each.set_fit_request(sample_weight=True).set_score_request(sample_weight=True),
                X,
                Y,
                params={"sample_weight": weights},
            )["test_score"]
            for each in (OddsClassifier(), peer)
        )
    assert ours == close(theirs)


def test_bagging_gives_what_it_gives_with_logistic_regression():
    ours, theirs = (
        BaggingClassifier(each, 3, random_state=0).fit(X, Y).predict_proba(X)
        for each in (OddsClassifier(), LogisticRegression(C=np.inf, tol=1e-12))
    )
    assert ours == pytest.approx(theirs, abs=1e-6)


THREE = Y + (X[:, 1] + np.sin(np.arange(200)) > 0.5)


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        ((-1.0, 2.0, 10.0), ("-1", "2", "10")),
        (("high", "low", "very low"), ("high", "low", "very low")),
        (("NA", "a", "b"), ("class 0", "class 1", "class 2")),
        (("a", "true", "yes"), ("class 0", "class 1", "class 2")),
        (("01", "1", "1 "), ("class 0", "class 1", "class 2")),
    ],
)
@pytest.mark.parametrize("formula", [None, "x0 + x1 + x2"])
def test_three_classes_against_logistic_regression(labels, levels, formula):
    y, weights = np.array(labels)[THREE], np.linspace(0, 3, 200)
    ours = OddsClassifier(formula).fit(X, y, weights)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    assert (ours.coef_, ours.intercept_) == (close(peer.coef_), close(peer.intercept_))
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert getattr(ours, name)(X) == close(getattr(peer, name)(X))
    assert list(ours.predict(X)) == list(peer.predict(X))
    assert ours.model_.outcomes == levels


def test_the_lasso_refuses_three_classes():
    with pytest.raises(om.OddsmithError, match=r"Only binary.*om\.Ridge"):
        OddsClassifier(method=om.Lasso()).fit(X, THREE)


@pytest.mark.parametrize("y", [Y, THREE])
@pytest.mark.parametrize("weights", [None, np.arange(200) % 4, np.linspace(0, 3, 200)])
@pytest.mark.parametrize("method", [om.Ridge(1e-4), om.Ridge(0.1, False), om.Ridge(folds=2)])
def test_a_sparse_ridge_is_the_dense_one(y, weights, method):
    x = np.column_stack([X * (X > 0.3), X[:, 0] + 1e4, np.zeros(200), np.full(200, 0.1)])
    if method.strength is None:
        x = X - np.average(X, axis=0, weights=weights)  # Then both try the very same strengths.
    sparse, dense = (OddsClassifier(method=method).fit(z, y, weights) for z in (csr_array(x), x))
    assert sparse.coef_ == pytest.approx(dense.coef_, abs=1e-6)
    assert sparse.predict_proba(csr_array(x)) == pytest.approx(dense.predict_proba(x), abs=1e-6)


@pytest.mark.parametrize("y", [Y, THREE])
def test_a_ridge_stays_sparse_at_a_width_that_no_dense_fit_takes(y):
    narrow = random_array((200, 300), density=0.05, rng=0, format="csr")
    x = csr_array((narrow.data, narrow.indices * 100, narrow.indptr), shape=(200, 30_000))
    ours = OddsClassifier(method=om.Ridge(0.005, standardize=False)).fit(x, y)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-11).fit(narrow, y)
    assert ours.coef_[:, ::100] == pytest.approx(peer.coef_, abs=1e-6)
    assert ours.predict_proba(x) == pytest.approx(peer.predict_proba(narrow), abs=1e-6)


def test_a_sparse_ridge_makes_its_model_on_first_use_and_pickles_no_rows():
    x, y = made(5000, 3)
    ours = OddsClassifier(method=om.Ridge(0.01)).fit(csr_array(x), y)
    saved = pickle.dumps(ours)
    assert len(saved) < 10_000
    assert (pickle.loads(saved).predict(x) == ours.predict(x)).all()
    with pytest.raises(om.OddsmithError, match="Use model_ before pickling"):
        pickle.loads(saved).model_.coefficients()
    ours.set_params(method__strength=5)
    assert list(ours.model_.coef.values())[1:] == close(list(ours.coef_[0]))
