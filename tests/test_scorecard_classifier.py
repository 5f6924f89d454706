"""The scorecard as an estimator, class weights, and levels that a fold never saw."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import oddsmith as om
from loans import loans
from oddsmith.sklearn import OddsClassifier, ScorecardClassifier

LOANS = loans(1500)
X, Y = LOANS.drop(columns="bad"), LOANS["bad"]
RARE = X.assign(job=X["job"].where(X.index > 0, "pilot"))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_own_checks():
    check_estimator(ScorecardClassifier())


def test_it_is_the_scorecard():
    classifier = ScorecardClassifier(pdo=40, max_bins=4).fit(X, np.where(Y, "late", "fine"))
    card = om.scorecard("bad ~ .", LOANS, pdo=40, max_bins=4)
    for each in (classifier, pickle.loads(pickle.dumps(classifier))):
        assert each.predict_proba(X)[:, 1] == pytest.approx(card.predict(X))
        assert each.points(X).tolist() == card.points(X).tolist()
    assert classifier.predict(X).tolist() == np.where(card.classify(X), "late", "fine").tolist()


def test_a_rare_level_leaves_every_fold_its_score():
    search = GridSearchCV(ScorecardClassifier(), {"max_bins": [2, 6]}, scoring="roc_auc", cv=3)
    assert search.fit(RARE, Y).best_params_ == {"max_bins": 6}
    classifier = OddsClassifier("job + age", unseen="commonest")
    with pytest.warns(om.OddsmithWarning, match="Separation"):
        assert np.isfinite(cross_val_score(classifier, RARE, Y, cv=3, error_score="raise")).all()
    as_clerk = classifier.fit(X, Y).predict_proba(RARE[:1].assign(job="clerk"))
    assert classifier.predict_proba(RARE[:1]) == pytest.approx(as_clerk)
    with pytest.raises(om.OddsmithError, match="'job' is missing"):
        classifier.predict(RARE[:2].assign(job=["pilot", None]))


@pytest.mark.parametrize("class_weight", ["balanced", {False: 1, True: 3}])
def test_class_weights_are_scikit_learn_s(class_weight):
    numbers, weights = X[["age", "noise"]], np.arange(len(X)) % 3 + 1
    peer = LogisticRegression(
        C=np.inf, solver="newton-cholesky", tol=1e-10, class_weight=class_weight
    )
    ours = OddsClassifier(class_weight=class_weight).fit(numbers, Y, weights)
    expected = peer.fit(numbers, Y, weights).predict_proba(numbers)
    assert ours.predict_proba(numbers) == pytest.approx(expected, rel=1e-6)


def test_whole_class_weights_add_no_observations():
    numbers = X[["age", "noise"]]
    whole, halved = (
        OddsClassifier(class_weight={False: 1 / k, True: 9 / k}).fit(numbers, Y).model_
        for k in (1, 2)
    )
    assert whole.n == len(X)
    assert whole.se == pytest.approx(halved.se)
    card = ScorecardClassifier(class_weight={False: 1, True: 9}).fit(X, Y).model_
    assert card.bins() == ScorecardClassifier().fit(X, Y).model_.bins()


def test_a_balanced_card_has_even_odds():
    risks = ScorecardClassifier(class_weight="balanced").fit(X, Y).predict_proba(X)[:, 1]
    assert (risks[Y].mean() + risks[~Y].mean()) / 2 == pytest.approx(0.5, abs=0.005)
    with pytest.raises(om.OddsmithError, match="class_weight is 'balanced', or a dict"):
        ScorecardClassifier(class_weight="even").fit(X, Y)


def test_separation_by_many_numbers_points_to_ridge():
    with pytest.warns(om.OddsmithWarning, match=r"overconfident.*om\.Ridge\(\)"):
        OddsClassifier().fit(*load_breast_cancer(return_X_y=True))
    with pytest.warns(om.OddsmithWarning, match="which are finite.$"):
        OddsClassifier("job + age").fit(RARE, Y)
