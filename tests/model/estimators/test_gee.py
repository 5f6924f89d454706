"""GEE against R's geepack, and against its equations written with whole matrices."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import oddsmith as om
from answers import close, dataset

R = json.loads((Path(__file__).parents[2] / "answers" / "clustered.json").read_text())["gee"]
VISITS = dataset("geepack", "ohio").query("(id * 7 + age) % 5 > 0")
FORMULA, GEE = "resp ~ age + smoke", {"cluster": "id", "correlation": "exchangeable"}


def test_agrees_with_r(tmp_path):
    model = om.fit(FORMULA, VISITS.sample(frac=1, random_state=0), small_sample=False, **GEE)
    table, clusters = model.coefficients(), VISITS.id.nunique()
    assert table["coef"] == close(R["coef"])
    assert table["se"] * np.sqrt((clusters - 1) / clusters) == close(R["se"])
    model.save(tmp_path / "gee.json")
    assert om.load(tmp_path / "gee.json").correlation == close(R["correlation"])


def test_the_jackknife_uses_the_working_correlation():
    data = VISITS.assign(id=VISITS.id // 5 % 12)
    model = om.fit(FORMULA, data, **GEE)
    table, scores, information = model.coefficients(), [], []
    for _, own in data.groupby("id"):
        x = np.column_stack([np.ones(len(own)), own.age, own.smoke])
        p, alpha = expit(x @ table["coef"]), model.correlation
        sd = np.sqrt(p * (1 - p))
        working = np.outer(sd, sd) * (alpha + (1 - alpha) * np.eye(len(own)))
        weighted = np.linalg.solve(working, x * sd[:, None] ** 2).T
        scores.append(weighted @ (own.resp - p))
        information.append(weighted @ (x * sd[:, None] ** 2))
    steps = np.linalg.solve(sum(information) - information, np.array(scores)[:, :, None])[:, :, 0]
    assert table["se"] == close(np.sqrt(11 / 12 * np.square(steps).sum(axis=0)))


def test_crude_ratios_are_by_gee_too():
    alone = om.fit("resp ~ smoke", VISITS, **GEE).odds_ratios()
    crude = om.fit(FORMULA, VISITS, **GEE).odds_ratios(crude=True)
    assert crude["crude_lower"][-1] == close(alone["lower"][-1])


def test_separation_is_refused():
    data = VISITS.assign(rare=(VISITS.resp == 1) & (VISITS.id % 9 == 0))
    with pytest.raises(om.OddsmithError, match="GEE has no finite estimates"):
        om.fit("resp ~ rare", data, **GEE)


def test_a_crude_fit_that_diverges_leaves_the_rest_of_the_table():
    hours, gee = dataset("Ecdat", "Workinghours"), GEE | {"cluster": "education"}
    table = om.fit("mortgage ~ income + occupation", hours, **gee).odds_ratios(crude=True)
    alone = om.fit("mortgage ~ occupation", hours, **gee).odds_ratios()
    assert np.isnan(table["crude_odds_ratio"][0])
    assert table["crude_odds_ratio"][1:] == close(alone["odds_ratio"])
    assert "no crude odds ratio for income. GEE did not converge" in " ".join(table.notes)


def test_divergence_is_an_error():
    # The children are in order of their outcomes, and geepack's estimates pass 1e14 here.
    with pytest.raises(om.OddsmithError, match="did not converge"):
        om.fit(FORMULA, VISITS.assign(id=VISITS.id // 45), **GEE)


def test_a_correlation_at_its_bound_is_limited_and_noted():
    pairs = {"id": np.arange(80) // 2, "resp": [0, 1, 1, 0] * 20, "x": np.arange(80) % 7}
    model = om.fit("resp ~ x", pairs, **GEE)
    assert model.correlation == close(-0.95)
    assert "edge" in " ".join(model.notes)
