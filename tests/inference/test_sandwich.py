import numpy as np
import pytest

import oddsmith as om
from answers import close, quietly
from oracles import glm, numbers, patients, with_one


def by_hand(x, y, weights, groups=None):
    result = glm(x, y, var_weights=weights)
    p = result.fittedvalues
    bread, scores = (
        np.linalg.inv(x.T @ (x * (weights * p * (1 - p))[:, None])),
        x * (weights * (y - p))[:, None],
    )
    factor = 1
    if groups is not None:
        scores = np.array([scores[groups == each].sum(axis=0) for each in np.unique(groups)])
        factor = len(scores) / (len(scores) - 1)
    return result.params, factor * bread @ scores.T @ scores @ bread


@pytest.mark.parametrize("rows", [300, 140_000])
@pytest.mark.parametrize("right", ["age + ward", "(age >= 60) + ward"])
@pytest.mark.parametrize(
    "options",
    [
        {"robust": True},
        {"weights": "weight"},
        {"cluster": "clinic", "small_sample": False},
        {"cluster": "name", "weights": "weight"},
    ],
)
def test_errors_come_from_each_observations_score(rows, right, options):
    table = patients(rows).assign(name=lambda t: "c" + t.clinic.astype(str))
    x = with_one(
        table.age >= 60 if "(" in right else table.age, *(table.ward == each for each in "bcdefg")
    )
    weights = table.weight.to_numpy() if "weights" in options else np.ones(rows)
    coef, cov = by_hand(
        x, table.y.to_numpy(), weights, table.clinic.to_numpy() if "cluster" in options else None
    )
    model = om.fit(f"y ~ {right}", table, **options)
    assert (numbers(model.coef), model.n) == (close(coef), rows)
    scale = np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
    assert model.cov / scale == pytest.approx(cov / scale, abs=1e-6)


def test_the_scale_of_weights_does_not_matter():
    table = patients().assign(large=lambda t: t.weight * 1e6)
    one, other = (om.fit("y ~ age", table, weights=name) for name in ("weight", "large"))
    assert (one.se, one.loglik) == (close(other.se), close(other.loglik))


def test_a_separated_term_has_no_sandwich_error():
    table = {"x": [1] * 5 + [0] * 200, "y": [0] * 5 + [1] * 60 + [0] * 140}
    with pytest.warns(om.OddsmithWarning, match="no error, interval or p-value"):
        model = om.fit("y ~ x", table, robust=True)
    row = model.coefficients()
    assert np.isnan([row[name][1] for name in ("se", "lower", "upper", "p")]).all()
    assert np.isnan(model.predict_interval({"x": [0, 1]})["lower"]).tolist() == [False, True]
    assert np.isnan(model.tests()["p"][0])


def test_what_rests_on_the_likelihood_is_not_offered():
    model = quietly(om.fit, "y ~ sex", patients(), cluster="clinic")
    with pytest.raises(om.OddsmithError, match="not valid with weights, robust or cluster"):
        model.coefficients(interval="profile")
    assert np.isnan(model.odds_table()["lower"]).all()
    assert model.tests()["p"] == close(model.coefficients()["p"][1:])
    assert "hosmer_lemeshow" not in model.diagnostics()["measure"]


@pytest.mark.parametrize(
    ("right", "blank"),
    [
        ("age + (clinic == 7)", lambda name: name == "clinic == 7"),
        ("age + (clinic != 7)", lambda name: name != "age"),
        ("age + C(clinic)", lambda name: name != "age"),
        ("age + sex*(clinic == 7)", lambda name: name not in ("age",)),
    ],
)
@pytest.mark.parametrize("cluster", ["clinic", "name"])
def test_a_level_in_only_one_cluster_has_no_cluster_error(right, blank, cluster):
    table = patients(2000).assign(name=lambda t: "c" + t.clinic.astype(str))
    with pytest.warns(om.OddsmithWarning, match="only one cluster"):
        model = om.fit(f"y ~ {right}", table, cluster=cluster)
    assert {name: np.isnan(error) for name, error in model.se.items()} == {
        name: blank(name) for name in model.se
    }
