"""Cluster errors against one Newton step on the data without each cluster."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import oddsmith as om
from answers import close, quietly


def clinics(count=8, rows=600):
    random = np.random.default_rng(count)
    site = (count * random.random(rows) ** 2).astype(int)
    x, ward = random.normal(size=rows), random.integers(7, size=rows)
    latent = 0.5 * x + random.normal(0, 0.5, count)[site] + random.logistic(size=rows)
    columns = {"site": site, "x": x, "arm": site % 2, "ward": ward, "y": (latent > 0) * 1}
    return pd.DataFrame(columns).assign(grade=np.digitize(latent, [-0.5, 0.7]))


def jackknife(model_of, data, at):
    rests = [model_of(data[data.site != each]) for each in data.site.unique()]
    steps = np.array([np.linalg.solve(x.hessian(at), x.score(at)) for x in rests])
    return np.sqrt((len(steps) - 1) / len(steps) * np.square(steps).sum(axis=0))


@pytest.mark.parametrize(
    ("right", "rows"), [("x + arm", 600), ("x + C(ward)", 600), ("x + arm", 90_000)]
)
def test_errors_and_t_limits(right, rows):
    data = clinics(rows=rows)
    table = om.fit(f"y ~ {right}", data, cluster="site").coefficients()

    def logit(part):
        others = part.arm if "arm" in right else pd.get_dummies(part.ward, drop_first=True) * 1
        return sm.Logit(part.y, np.column_stack([np.ones(len(part)), part.x, others]))

    errors = jackknife(logit, data, table["coef"])
    assert table["se"] == close(errors)
    assert table["upper"] == close(table["coef"] + stats.t.ppf(0.975, table["df"]) * errors)
    assert table["p"] == close(2 * stats.t.sf(np.abs(table["coef"]) / errors, table["df"]))


def limits_in_errors(x, p, sites):
    """Hansen's t_K / a, from the n by n matrices of the weighted linear model."""
    x, count = x * np.sqrt(p * (1 - p))[:, None], len(set(sites))
    weights = np.linalg.pinv(x)
    residual, limits = np.eye(len(x)) - x @ weights, []
    for own in weights:
        members = (sites == each for each in set(sites))
        forms = np.array(
            [np.linalg.solve(residual[g][:, g], own[g]) @ residual[g] for g in members]
        )
        values = np.linalg.eigvalsh(forms @ forms.T) * (count - 1) / count / (own @ own)
        limits.append(
            stats.t.ppf(0.975, values.sum() ** 2 / (values @ values)) / values.sum() ** 0.5
        )
    return np.clip(limits, stats.t.ppf(0.975, count - 1), stats.t.ppf(0.975, 1))


@pytest.mark.parametrize(("count", "rows"), [(8, 300), (30, 600), (1500, 2400)])
def test_an_exposure_in_three_clusters_has_few_degrees_of_freedom(count, rows):
    data = clinics(count, rows).assign(site=lambda t: t.site if count < 99 else t.index // 2)
    data["arm"] = data.site.isin([3, 4, 5]) * 1
    data.loc[6:11, "y"] = [0, 0, 1, 1, 0, 1]
    model = om.fit("y ~ x + arm", data, cluster="site")
    table, x = model.coefficients(), sm.add_constant(data[["x", "arm"]]).to_numpy()
    expected = limits_in_errors(x, expit(x @ table["coef"]), data.site.to_numpy())
    assert (table["upper"] - table["coef"]) / table["se"] == pytest.approx(expected, rel=0.01)
    assert table["df"][2] < 5


def test_every_table_uses_a_coefficients_own_degrees_of_freedom(tmp_path):
    data = clinics(30).assign(arm=lambda t: t.site.isin([3, 4, 5]) * 1)
    model = om.fit("y ~ arm", data, cluster="site")
    table = model.coefficients()
    assert model.tests()["p"] == close(table["p"][1:])
    ratios = model.odds_ratios(crude=True)
    assert [ratios["upper"][-1], ratios["crude_upper"][-1]] == close(
        [np.exp(table["upper"][1])] * 2
    )
    unexposed, exposed = model.predict_interval({"arm": [0, 1]})["upper"]
    assert unexposed == close(expit(table["upper"][0]))
    limit = stats.t.ppf(0.975, table["df"][1])
    assert exposed == close(expit(table["coef"].sum() + limit * np.sqrt(model.cov.sum())))
    effects = model.effects("arm")
    assert (effects["upper"] - effects["estimate"])[2] == pytest.approx(
        limit * effects["se"][2], 0.02
    )
    model.save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").coefficients()["upper"] == close(table["upper"])


def test_a_whole_term_is_tested_by_hotellings_t_squared():
    model = om.fit("y ~ C(ward)", clinics(), cluster="site")
    slopes = model.coefficients()["coef"][1:]
    squared = slopes @ np.linalg.solve(model.cov[1:, 1:], slopes)
    assert model.tests()["p"] == close([stats.f.sf(squared * 2 / (7 * 6), 6, 2)])


def test_other_families_get_the_same_correction():
    data = clinics()
    table = om.fit("grade ~ x + arm", data, family="multinomial", cluster="site").coefficients()
    errors = jackknife(
        lambda x: sm.MNLogit(x.grade, sm.add_constant(x[["x", "arm"]])), data, table["coef"]
    )
    assert table["se"] == close(errors)


def test_very_many_small_clusters_are_near_the_exact_jackknife():
    data = clinics(3000, 12_000)
    data.loc[:2000, "site"] = 0
    table = om.fit("y ~ x", data, cluster="site").coefficients()
    x = np.column_stack([np.ones(len(data)), data.x])
    p, codes = expit(x @ table["coef"]), pd.factorize(data.site)[0]
    scores, information = np.zeros((codes.max() + 1, 2, 1)), np.zeros((codes.max() + 1, 2, 2))
    np.add.at(scores, codes, (x * (data.y.to_numpy() - p)[:, None])[:, :, None])
    np.add.at(information, codes, np.einsum("n,ni,nj->nij", p * (1 - p), x, x))
    steps = np.linalg.solve(information.sum(axis=0) - information, scores)[:, :, 0]
    assert table["se"] == pytest.approx(np.sqrt(np.square(steps).sum(axis=0)), rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"correlation": "exchangeable"}, {"weights": "ward"}, {"method": om.GradientAscent()}],
)
def test_three_clusters_give_no_interval(options):
    with pytest.warns(om.OddsmithWarning, match="only 3 clusters"):
        model = om.fit("y ~ x", clinics(3), cluster="site", **options)
    assert np.isnan([model.coefficients()["lower"][1], model.tests()["p"][0]]).all()
    assert np.isnan(model.performance()["lower"]).all()


def test_a_number_that_varies_in_one_cluster_has_no_error():
    data = clinics().assign(dose=lambda t: t.ward * (t.site == 0))
    with pytest.warns(om.OddsmithWarning, match="p-value for dose: .* only one cluster"):
        errors = om.fit("y ~ x + dose", data, cluster="site").se
    assert np.isnan(list(errors.values())).tolist() == [False, False, True]


def test_a_term_with_very_many_cells_is_checked_for_single_clusters():
    data = clinics()
    names = [f"a{at}" for at in range(17)]
    inside = (data.site == 0) & (data.ward > 2)
    data = data.assign(**dict.fromkeys(names, inside))
    formula = f"y ~ x + {':'.join(names)}"
    model = quietly(om.fit, formula, data, cluster="site", small_sample=False)
    assert np.isnan(list(model.se.values())).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"small_sample": False}, "only cluster errors"),
        ({"small_sample": "no", "cluster": "site"}, "True or False"),
        ({"small_sample": False, "cluster": "site", "strata": "arm"}, "no strata="),
        ({"strata": "arm", "method": om.Ridge(0.1)}, "no standard errors"),
        ({"strata": "arm", "matched": "site"}, "matched sets"),
        ({"correlation": "exchangeable"}, "cluster="),
        ({"correlation": "ar1", "cluster": "site"}, "only 'exchangeable'"),
        ({"correlation": "exchangeable", "cluster": "site", "weights": "ward"}, "weights="),
        ({"correlation": "exchangeable", "cluster": "site", "method": "firth"}, "method="),
        (
            {"correlation": "exchangeable", "cluster": "site", "family": "ordinal"},
            "out correlation",
        ),
        ({"correlation": "exchangeable", "cluster": "x"}, "one observation"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit("y ~ x", clinics(), **options)


def test_the_methods_paragraph_says_that_degrees_of_freedom_vary(tmp_path):
    om.fit("y ~ arm", clinics(), cluster="site").report(tmp_path / "report.html")
    assert "or fewer for terms" in (tmp_path / "report.html").read_text(encoding="utf-8")
