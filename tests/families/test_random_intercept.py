"""R's figures are from lme4's `glmer` with `nAGQ = 25`. Others are by direct integration."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit

import oddsmith as om
from answers import dataset, quietly
from oddsmith.cli import main
from oddsmith.families.random_intercept import family
from oddsmith.families.random_intercept.marginal import marginal_log_odds
from oddsmith.io.frames import in_memory

HERDS = "incidence ~ C(period) + (1 | herd)"
FORMULA = "y ~ x + treated + (1 | site)"


def simulate(groups=25, size=16, sd=1.0, seed=0):
    random = np.random.default_rng(seed)
    site = random.permutation(np.arange(groups).repeat(size))
    x, treated = random.normal(size=len(site)), site % 2
    chance = expit(-0.4 + 0.7 * x + 0.5 * treated + sd * random.normal(size=groups)[site])
    y = (random.random(len(site)) < chance).astype(int)
    return pd.DataFrame({"site": site, "x": x, "treated": treated, "y": y})


DATA = simulate()


@pytest.fixture(scope="module")
def model():
    return om.fit(FORMULA, DATA)


@pytest.fixture(scope="module")
def herds():
    return om.fit(HERDS, dataset("lme4", "cbpp"), trials="size")


def sd_of(model):
    return model.variance_components()["estimate"][0]


def averaged(log_odds, sd):
    def integrand(z):
        return expit(log_odds + sd * z) * stats.norm.pdf(z)

    return integrate.quad_vec(integrand, -12, 22, epsabs=0, epsrel=1e-11)[0]


def fixed_part(model, rows):
    return np.column_stack([np.ones(len(rows)), rows.x, rows.treated]) @ list(model.coef.values())


@pytest.mark.parametrize(
    ("source", "formula", "coef", "se", "components", "loglik"),
    [
        (
            "Contraception",
            "(use == 'Y') ~ age + urban + livch + (1 | district)",
            [-1.690151, -0.026600, 0.732414, 1.109328, 1.376526, 1.345600],
            [0.147725, 0.007887, 0.119481, 0.158012, 0.174799, 0.179603],
            [0.464217, 0.0614765, 1.557067],
            -1206.674234,
        ),
        (
            "guImmun",  # Laplace's approximation gives an SD of 1.29.
            "(immun == 'Y') ~ kid2p + momEd + rural + pcInd81 + (1 | mom)",
            [-0.778400, 1.720038, 0.584431, 0.601160, -0.983460, -1.179325],
            [0.320276, 0.215539, 0.207792, 0.401853, 0.232781, 0.276345],
            [2.478618, 0.651254, 10.636438],
            -1347.581239,
        ),
    ],
)
def test_estimates_match_r(source, formula, coef, se, components, loglik):
    model = om.fit(formula, dataset("mlmRev", source))
    assert_allclose(list(model.coef.values()), coef, atol=1e-5)
    assert_allclose(list(model.se.values()), se, rtol=1e-3)
    assert_allclose(model.variance_components()["estimate"], components, rtol=1e-5)
    assert model.loglik == pytest.approx(loglik, abs=1e-5)
    assert model.aic == pytest.approx(14 - 2 * loglik)


def test_trials_match_r(herds):
    coefficients, variance = herds.coefficients(), herds.variance_components()
    assert_allclose(coefficients["coef"], [-1.399230, -0.991404, -1.127819, -1.579471], atol=1e-5)
    assert_allclose(coefficients["se"], [0.233512, 0.306768, 0.326768, 0.427594], rtol=1e-3)
    interval = [variance[name][0] for name in ("estimate", "lower", "upper")]
    # The corrected upper limit is R's at another level: that of the root of 15 (w - 1 - log w),
    # where w = qchisq(0.025, 14) / 15.
    assert_allclose(interval, [0.647518, 0.348802, 1.227231], atol=1e-4)
    assert variance["p"][0] == pytest.approx(stats.chi2.sf(14.091661, 1) / 2, rel=1e-4)
    assert herds.tests()["chi2"][0] == pytest.approx(25.551006, rel=1e-6)
    profile = herds.coefficients("profile")
    assert_allclose([profile["lower"][1], profile["upper"][1]], [-1.616084, -0.406611], atol=1e-4)


def test_group_effects_and_their_predictions_match_r(herds):
    effects = herds.random_effects()
    assert effects["group"][:3].tolist() == ["1", "2", "3"]
    assert_allclose(effects["estimate"][:3], [0.593025, -0.300258, 0.407864], atol=1e-5)
    assert_allclose(effects["se"][:3], [0.348893, 0.366666, 0.297722], atol=1e-5)
    predicted = herds.predict(dataset("lme4", "cbpp"))
    assert_allclose(predicted[:3], [0.308700, 0.142142, 0.126306], atol=1e-5)


def test_an_offset_matches_r():
    data = dataset("lme4", "cbpp")
    model = om.fit(HERDS, data.assign(o=np.log(data["size"]) / 2), trials="size", offset="o")
    expected = [-2.875320, -0.889641, -0.978384, -1.390729, 0.726961]
    assert_allclose([*model.coef.values(), sd_of(model)], expected, atol=1e-5)


@pytest.mark.parametrize(("groups", "size", "sd"), [(150, 3, 5), (5, 3000, 1), (40, 2, 1.5)])
def test_the_likelihood_is_the_integral(groups, size, sd):
    data = simulate(groups, size, sd)
    model = om.fit(FORMULA, data)
    z = np.linspace(-8, 8, 1601)
    log_odds = fixed_part(model, data)[:, np.newaxis] + sd_of(model) * z
    logs = -np.logaddexp(0, log_odds * (1 - 2 * data.y.to_numpy()[:, np.newaxis]))
    by_group = pd.DataFrame(logs).groupby(data.site).sum().to_numpy() + stats.norm.logpdf(z)
    expected = (np.logaddexp.reduce(by_group, axis=1) + np.log(z[1] - z[0])).sum()
    assert model.loglik == pytest.approx(expected, abs=1e-4)


def test_an_sd_of_zero_is_an_answer():
    block = DATA[:40].drop(columns="site")
    data = pd.concat([block.assign(site=each) for each in range(6)])
    model, ordinary = om.fit(FORMULA, data), om.fit("y ~ x + treated", data)
    variance = model.variance_components()
    assert variance["estimate"].tolist() == variance["lower"].tolist() == [0, 0, 1]
    assert variance["upper"][0] > 0 and variance["p"][0] == 1
    assert model.coef == pytest.approx(ordinary.coef) and model.se == pytest.approx(ordinary.se)
    assert_allclose(model.predict(block), ordinary.predict(block))
    assert_allclose(model.effects("treated")["se"], ordinary.effects("treated")["se"], rtol=1e-6)
    assert "The SD is estimated as 0" in str(model)


def test_a_test_lets_the_sd_leave_zero():
    """Without `arm` the groups differ, though with it they do not."""
    data = {"site": range(8), "arm": [0, 1] * 4, "events": [10, 30] * 4, "n": [50] * 8}
    full, null = (om.fit(f"events ~ {x} + (1 | site)", data, trials="n") for x in ("arm", "1"))
    assert sd_of(full) == 0 < sd_of(null)
    assert full.tests()["chi2"][0] == pytest.approx(2 * (full.loglik - null.loglik), abs=1e-4)
    assert om.compare(null, full)["p"][1] == pytest.approx(full.tests()["p"][0])


def test_a_group_level_term_has_the_groups_degrees_of_freedom(model):
    table = model.coefficients()
    assert table["df"].tolist() == [23, np.inf, 23]
    margins = stats.t.ppf(0.975, table["df"]) * table["se"] * np.sqrt([25 / 23, 1, 25 / 23])
    assert_allclose(table["upper"] - table["coef"], margins)
    difference = {name: model.effects("treated")[name][2] for name in ("estimate", "upper", "se")}
    assert difference["upper"] == pytest.approx(
        difference["estimate"] + stats.t.ppf(0.975, 23) * difference["se"] * np.sqrt(25 / 23)
    )
    # A profile interval just reaches 0 at the level that its test gives.
    profile = model.coefficients("profile", 1 - model.tests()["p"][1])
    assert min(abs(profile["lower"][2]), abs(profile["upper"][2])) < 1e-3


def test_large_groups_give_the_t_test_of_their_log_odds():
    log_odds, arm = np.array([-0.9, 0.4, -0.2, 0.9, 0.1, 0.2]), np.arange(6) % 2
    data = {"site": range(6), "arm": arm, "y": np.rint(expit(log_odds) * 1e5), "n": [1e5] * 6}
    table = om.fit("y ~ arm + (1 | site)", data, trials="n").coefficients()
    expected = stats.ttest_ind(log_odds[1::2], log_odds[::2]).confidence_interval()
    assert_allclose([table["lower"][1], table["upper"][1]], expected, atol=1e-3)


def test_a_profile_limit_that_is_not_found_is_explained():
    data = {"site": np.arange(12) // 4, "y": [0, 1, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1]}
    data["x"] = [1, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0]
    table = om.fit("y ~ x + (site == 1) + (1 | site)", data).coefficients("profile")
    assert np.isnan(table["lower"][2])
    assert "No limit was found" in " ".join(table.notes)


def test_matched_sets_are_refused_with_advice_that_suits_them():
    with pytest.raises(om.OddsmithError, match="Matching already removes"):
        om.fit(FORMULA, DATA, matched="site")


def test_a_new_or_absent_group_is_averaged_over(model):
    rows = DATA[:3]
    expected = averaged(fixed_part(model, rows), sd_of(model))
    assert_allclose(model.predict(rows.drop(columns="site")), expected, rtol=1e-9)
    own = expit(fixed_part(model, rows)[2] + model.random_effects()["estimate"][4])
    for sites in ([99, None, 4], ["new", None, "4"]):
        assert_allclose(model.predict(rows.assign(site=sites)), [*expected[:2], own], rtol=1e-9)


@pytest.mark.parametrize("sd", [0.01, 1, 9])
def test_averaged_log_odds_are_exact_in_the_tails(sd):
    log_odds = np.array([-60, -3, 0.2, 40])
    expected = [np.log(averaged(x, sd) / averaged(-x, sd)) for x in log_odds]
    assert_allclose(marginal_log_odds(log_odds, sd), expected, rtol=1e-8)


def test_effects_average_over_groups_and_allow_for_the_sd(model):
    def risk(parameters):
        fixed = parameters[0] + parameters[1] * DATA.x.to_numpy() + parameters[2]
        return averaged(fixed, parameters[3]).mean()

    at, table = model._record.coefficients, model.effects("treated")
    gradient = np.array([risk(at + step) - risk(at - step) for step in 1e-4 * np.eye(4)]) / 2e-4
    assert table["estimate"][1] == pytest.approx(risk(at))
    assert table["se"][1] ** 2 == pytest.approx(
        gradient @ model._record.covariance.matrix @ gradient, rel=1e-5
    )


def test_many_blocks_of_a_file_give_the_same_fit(model, monkeypatch, tmp_path):
    monkeypatch.setattr(family, "_ROWS_IN_BLOCK", 50)
    monkeypatch.setattr(in_memory, "batch_rows", lambda columns: 37)
    named = DATA.assign(site="s" + DATA.site.astype(str))
    named.to_csv(tmp_path / "rows.csv", index=False)
    for data in (named, tmp_path / "rows.csv"):
        split = om.fit("y ~ . + (1 | site)", data)
        assert split.coef == pytest.approx(model.coef) and split.se == pytest.approx(model.se)
        assert_allclose(split.predict(named), model.predict(DATA))
        assert_allclose(split.validate(4)["corrected"][0], model.validate(4)["corrected"][0], 0.1)
        assert_allclose(split.performance()["estimate"], model.performance(DATA)["estimate"], 1e-5)


def test_aliased_and_ill_scaled_columns(model):
    data = DATA.assign(twice=2 * DATA.x, x=DATA.x + 1e7)
    other = quietly(om.fit, "y ~ x + treated + I(2 * treated) + (1 | site)", data)
    assert other.aliased == ("I(2 * treated)",)
    assert other.se["x"] == pytest.approx(model.se["x"], rel=1e-5)
    for name in ("estimate", "upper"):
        assert_allclose(other.variance_components()[name], model.variance_components()[name], 1e-4)
    assert_allclose(other.effects("treated")["se"], model.effects("treated")["se"], rtol=1e-4)
    assert_allclose(other.predict(data), model.predict(DATA), rtol=1e-5)


def test_crude_odds_ratios_keep_the_random_intercept(model):
    alone = om.fit("y ~ treated + (1 | site)", DATA).odds_ratios()
    table = model.odds_ratios(crude=True)
    for name in ("odds_ratio", "upper"):
        assert table[f"crude_{name}"][-1] == pytest.approx(alone[name][-1])


def test_validation_is_for_new_groups():
    """Only the groups matter, and a new group's intercept is unknown."""
    data = simulate(60, 8, 3).assign(noise=np.random.default_rng(1).normal(size=480))
    model = om.fit("y ~ noise + (1 | site)", data)
    assert model.performance()["estimate"][0] > 0.85
    for table in (model.validate(), model.validate(bootstrap=10)):
        assert max(table["apparent"][0], table["corrected"][0]) < 0.6


def test_a_group_drawn_twice_is_two_groups(model):
    from oddsmith.analysis.validation.refit import row_refitter
    from oddsmith.model.resampling import draw_bootstrap

    with row_refitter(model._fit) as refitter:
        refit = refitter.refit(draw_bootstrap(refitter.rows, 2, 0), 0)
    assert refit.random_effects.n == (16,) * 25


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        (FORMULA, {"site": 1}, "one value"),
        (FORMULA, {"site": range(400)}, "one observation"),
        (FORMULA, {"y": DATA.site % 3 == 0}, "never varies"),
        (FORMULA, {"y": DATA.y * DATA.treated}, "Separation: none of the .* Merge"),
        (FORMULA, {"y": DATA.x > DATA.site / 12 - 1}, "has no estimate"),
        ("y ~ x + C(site) + (1 | site)", {"y": np.arange(400) % 2}, "its own odds"),
        ("y ~ x + (1 | sight)", {}, "Did you mean 'site'"),
    ],
)
def test_data_with_no_answer_are_refused(formula, changes, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(formula, DATA.assign(**changes))


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "site"},
        {"weights": "y"},
        {"robust": True},
        {"matched": "site"},
        {"method": "firth"},
        {"method": om.Lasso()},
        {"family": "ordinal"},
    ],
)
def test_no_option_is_ignored(options):
    with pytest.raises(om.OddsmithError, match=f"combined with {next(iter(options))}="):
        om.fit(FORMULA, DATA, **options)


def test_models_with_other_groups_are_not_compared(model):
    with pytest.raises(om.OddsmithError, match="variance_components"):
        om.compare(om.fit("y ~ x + treated", DATA), model)


def test_the_command_fits_reports_saves_and_predicts(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("rows.csv", index=False)
    outputs = ["--save", "m.json", "--report", "m.html", "--random-effects", "--json"]
    assert main(["fit", "rows.csv", FORMULA, *outputs]) == 0
    assert {"variance_components", "random_effects"} <= json.loads(capsys.readouterr().out).keys()
    report = (tmp_path / "m.html").read_text("utf-8")
    for phrase in ("each of 25 groups", "Gauss-Hermite", "conditional on the group", "(1 | site)"):
        assert phrase in report
    loaded = om.load("m.json")
    assert_allclose(loaded.variance_components()["upper"], model.variance_components()["upper"])
    loaded.write_predictions("rows.csv", "scored.csv")
    assert_allclose(pd.read_csv("scored.csv").probability, model.predict(DATA), rtol=1e-5)
    with pytest.raises(om.OddsmithError, match="needs the rows"):
        loaded.variance_components(0.9)
