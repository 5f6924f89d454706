import numpy as np
import pytest

from answers import by_term, case, close, having, quietly


@pytest.mark.parametrize("name", having("coef"))
def test_estimates(name):
    model, data, r = case(name)
    assert {term: model.coef[term] for term in r["coef"]} == close(r["coef"])
    assert {term: model.se[term] for term in r["se"]} == close(r["se"])
    assert len(model.coef) == r.get("n_parameters", len(r["coef"]))
    assert (model.n, model.n_dropped, model.events) == (r["n"], r["n_dropped"], r["events"])
    outcome = model.formula.split()[0].replace("C(", "").strip("()")
    fitted = quietly(model.predict, data[data[outcome].notna()])
    assert list(fitted[~np.isnan(fitted)][:5]) == close(r["fitted_first5"])


@pytest.mark.parametrize("name", having("loglik"))
def test_likelihood(name):
    model, _, r = case(name)
    assert (model.loglik, model.aic) == close((r["loglik"], r["aic"]))
    assert (model.method, model.separation, model.aliased) == ("ml", (), ())


@pytest.mark.parametrize("name", having("profile_ci"))
def test_profile_limits(name):
    model, _, r = case(name)
    table = model.coefficients(interval="profile")
    for side, column in enumerate(("lower", "upper")):
        assert by_term(table, column) == close({k: v[side] for k, v in r["profile_ci"].items()})


@pytest.mark.parametrize("name", having("infinite_terms"))
def test_separation(name):
    model, _, r = case(name)
    assert model.separation == tuple(r["infinite_terms"])
    assert by_term(model.coefficients(), "p") == pytest.approx(r["lr_p"], rel=1e-6, abs=0)
    assert model.notes[0].startswith("Complete") == (r["separation"] == "complete")


@pytest.mark.parametrize("name", having("flic_intercept"))
def test_the_default_under_separation_is_flic(name):
    model, data, r = case(name, method="auto")
    assert model.method == "flic"
    assert model.coef == close(r["coef"] | {"Intercept": r["flic_intercept"]})
    assert model.se == close(r["se"])
    assert model.predict(data).mean() == close(r["events"] / r["n"])
