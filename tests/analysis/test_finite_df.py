"""A covariance with finite degrees of freedom gives t intervals and F tests in every table."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit

import oddsmith as om
from answers import close
from oddsmith.analysis.diagnostics import multiplicativity
from oddsmith.analysis.performance import predicted_outcomes
from oddsmith.inference.sandwich import sandwich
from oddsmith.model.estimators import maximum_likelihood
from oracles import patients

TABLE = patients(900)
DF = 7
WIDER = stats.t.ppf(0.975, DF) / stats.norm.ppf(0.975)
FORMULA = "y ~ age + I(age^2) + smoke + sex"


def with_z_and_t(call, monkeypatch):
    """The same call, as it is and with every sandwich covariance given `DF`."""
    normal, covariance_of = call(), maximum_likelihood.covariance_of

    def finite(*arguments):
        covariance, notes = covariance_of(*arguments)
        return replace(covariance, df=DF), notes

    monkeypatch.setattr(maximum_likelihood, "covariance_of", finite)
    for module in (multiplicativity, predicted_outcomes):
        monkeypatch.setattr(module, "sandwich", lambda *x: replace(sandwich(*x), df=DF))
    return normal, call()


def fit(formula=FORMULA):
    return om.fit(formula, TABLE, robust=True)


def same(x):
    return x


def performance(ratio):
    table = fit().performance(TABLE, weights="age")
    rows = (table["measure"] == "observed_expected") == ratio
    return {name: table[name][rows] for name in ("estimate", "upper")}


INTERVALS = {
    "odds ratios": (lambda: fit().odds_ratios(), "odds_ratio", "upper", np.log),
    "crude": (lambda: fit().odds_ratios(crude=True), "crude_odds_ratio", "crude_upper", np.log),
    "slope": (lambda: fit().effects("age"), "estimate", "upper", same),
    "curve": (lambda: fit().curve("age"), "odds_ratio", "upper", np.log),
    "curve's risk": (lambda: fit().curve("age"), "risk", "risk_upper", logit),
    "prediction": (lambda: fit().predict_interval(TABLE[:5]), "probability", "upper", logit),
    "performance": (lambda: performance(ratio=False), "estimate", "upper", same),
    "observed/expected": (lambda: performance(ratio=True), "estimate", "upper", np.log),
    "calibration": (lambda: fit().calibration(TABLE, weights="age"), "observed", "upper", logit),
}


@pytest.mark.parametrize("name", INTERVALS)
def test_intervals_widen_from_z_to_t(name, monkeypatch):
    call, estimate, upper, scale = INTERVALS[name]
    z, t = (scale(x[upper]) - scale(x[estimate]) for x in with_z_and_t(call, monkeypatch))
    assert np.nanmax(z) > 0
    np.testing.assert_allclose(t, WIDER * z, atol=1e-12)


@pytest.mark.parametrize(
    "call", [lambda: fit().effects("smoke"), lambda: fit().interaction("smoke", "sex")]
)
def test_p_values_of_measures_are_from_t(call, monkeypatch):
    z, t = with_z_and_t(call, monkeypatch)
    assert np.isfinite(t["p"]).sum() >= 2
    np.testing.assert_allclose(t["p"], 2 * stats.t.sf(stats.norm.isf(z["p"] / 2), DF))
    assert "robust (HC0) standard errors and 7 degrees of freedom" in " ".join(t.notes)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit().tests(),
        lambda: fit().multiplicativity(),
        lambda: om.compare(fit("y ~ smoke"), fit()),
    ],
)
def test_joint_tests_are_referred_to_f(call, monkeypatch):
    z, t = with_z_and_t(call, monkeypatch)
    assert np.isfinite(t["p"][-1])
    np.testing.assert_allclose(t["p"], stats.f.sf(z["chi2"] / z["df"], z["df"], DF))


def test_a_curves_overall_p_is_referred_to_f(monkeypatch):
    z, t = with_z_and_t(lambda: fit().odds_ratios()["p"][0], monkeypatch)
    assert t == close(stats.f.sf(stats.chi2.isf(z, 2) / 2, 2, DF))
