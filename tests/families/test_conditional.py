"""The conditional likelihood against enumeration, closed forms and R's `survival::clogit`."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, softmax
from scipy.stats import nchypergeom_fisher
from scipy.stats.contingency import odds_ratio

import oddsmith as om
from answers import close, dataset, quietly
from oddsmith.families.conditional import separation, sets

R = json.loads((Path(__file__).parents[1] / "answers" / "conditional.json").read_text())
INFERT = dataset("datasets", "infert").eval("weight = 1 + stratum % 3\nshift = induced / 2")
BOTH = "case ~ spontaneous + induced"


def fit(formula, data, matched="set", **options):
    return quietly(om.fit, formula, data, matched=matched, **options)


def values(by_name):
    return np.array(list(by_name.values()))


def random_sets(seed, count=12, largest=7, slope=1.0):
    random = np.random.default_rng(seed)
    members = np.arange(count).repeat(random.integers(2, largest + 1, count))
    a, b = random.normal(size=len(members)), random.integers(0, 2, len(members))
    y = random.logistic(size=len(a)) < slope * (a + b - 0.5)
    return pd.DataFrame({"set": members, "a": a, "b": b, "y": y.astype(int)})


def enumerated(data, at):
    """The log-likelihood, score and information, from every choice of each set's cases."""
    loglik, score, information = 0, np.zeros(2), np.zeros((2, 2))
    for _, members in data.groupby("set"):
        x, y = members[["a", "b"]].to_numpy(), members.y.to_numpy()
        sums = np.array([x[list(c)].sum(axis=0) for c in combinations(range(len(y)), y.sum())])
        chances = softmax(sums @ at)
        centred = sums - chances @ sums
        loglik += y @ x @ at - logsumexp(sums @ at)
        score += y @ x - chances @ sums
        information += centred.T * chances @ centred
    return loglik, score, information


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("plain", BOTH, {}),
        ("interaction", "case ~ spontaneous + spontaneous:age", {}),
        ("offset", "case ~ spontaneous", {"offset": "shift"}),
        ("robust", BOTH, {"robust": True}),
        ("weights", BOTH, {"weights": "weight"}),
        ("cluster", BOTH, {"cluster": "age", "small_sample": False}),
    ],
)
def test_one_case_in_each_set_agrees_with_r(name, formula, options):
    model, expected = fit(formula, INFERT, "stratum", **options), R[name]
    assert values(model.coef) == close(np.ravel(expected["coef"]))
    assert values(model.se) == close(np.ravel(expected["se"]))
    assert "loglik" not in expected or model.loglik == close(expected["loglik"])


def test_several_cases_in_a_set_agree_with_r():
    model = fit("(y == 'y') ~ C(week)", dataset("MASS", "bacteria"), "ID")
    assert list(model.coef) == ["week[2]", "week[4]", "week[6]", "week[11]"]
    assert values(model.coef) == close(R["several_cases"]["coef"])
    assert values(model.se) == close(R["several_cases"]["se"])
    assert model.loglik == close(R["several_cases"]["loglik"])
    assert (model.n, model.events) == (220, 177)
    assert "50 sets matched by ID; 26 have no case or no control" in str(model)


def test_profiles_tests_and_crude_odds_ratios_agree_with_r():
    model, expected = fit(BOTH, INFERT, "stratum"), R["induced"]
    profile = model.coefficients("profile")
    assert [profile["lower"][1], profile["upper"][1]] == close(
        [expected["lower"], expected["upper"]]
    )
    assert model.tests()["chi2"][1] == close(expected["chi2"])
    smaller = fit("case ~ spontaneous", INFERT, "stratum")
    assert om.compare(smaller, model)["chi2"][1] == close(expected["chi2"])
    assert model.odds_ratios(crude=True)["crude_odds_ratio"][0] == close(np.exp(R["crude"]["coef"]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", [0, 1, 30, 1000])
def test_the_sums_equal_enumeration_however_far_from_the_estimates(seed, scale):
    data = random_sets(seed, largest=9)
    model, at = fit("y ~ a + b", data), scale * np.random.default_rng(seed).normal(size=2)
    family = model._record.family
    with model._fit.open() as prepared:
        sums = family.total(family.blocks(prepared), at[np.newaxis])
    for found, expected in zip(sums, enumerated(data, at), strict=False):
        assert_allclose(found[0], expected, rtol=1e-9, atol=1e-10)


def test_offsets_and_robust_errors_hold_with_several_cases():
    data = random_sets(4, count=25)
    model = fit("y ~ a + b", data, robust=True)
    at = values(model.coef)
    scores = np.array([enumerated(one, at)[1] for _, one in data.groupby("set")])
    bread = np.linalg.inv(enumerated(data, at)[2])
    assert_allclose(model.cov, bread @ scores.T @ scores @ bread, rtol=1e-7)
    shifted = fit("y ~ a + b", data.assign(shift=0.7 * data.a + data.set), offset="shift")
    assert values(shifted.coef) == close(at - [0.7, 0])


@pytest.mark.parametrize("table", [[[1500, 900], [1200, 1400]], [[3, 40], [2000, 9000]]])
def test_a_set_of_thousands_gives_fishers_conditional_estimate(table):
    cells = pd.DataFrame({"set": 1, "x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": np.ravel(table)})
    ratio = odds_ratio(table).statistic
    exposed_cases = nchypergeom_fisher(np.sum(table), sum(table[0]), np.sum(table, 0)[0], ratio)
    support = np.arange(exposed_cases.support()[0], exposed_cases.support()[1] + 1)
    variance = exposed_cases.pmf(support) @ (support - table[0][0]) ** 2
    trials = {"set": [1, 1], "x": [1, 0], "y": np.array(table)[:, 0], "n": np.sum(table, 1)}
    models = [
        fit("y ~ x", cells.loc[cells.index.repeat(cells.n)]),
        fit("y ~ x", cells, counts="n"),
        fit("y ~ x", trials, trials="n"),
    ]
    for model in models:
        assert (model.coef["x"], model.se["x"]) == close((np.log(ratio), variance**-0.5))
    assert models[2].loglik == close(exposed_cases.logpmf(table[0][0]))


def test_counts_of_billions_give_the_cross_product_ratio():
    cells = {"set": [1] * 4, "x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [3e9, 1e9, 2e9, 4e9]}
    model = fit("y ~ x", cells, counts="n")
    assert model.coef["x"] == close(np.log(6))
    assert model.se["x"] == close(np.sqrt(np.sum(1 / np.array(cells["n"]))))


def test_cluster_errors_are_near_those_of_refitting_without_each_cluster():
    data = random_sets(6, count=200).eval("site = set % 12")
    model = fit("y ~ a + b", data, cluster="site")
    left_out = np.array([values(fit("y ~ a + b", data[data.site != x]).coef) for x in range(12)])
    assert_allclose(values(model.se), np.sqrt(11 * left_out.var(axis=0)), rtol=0.03)


def test_many_parts_give_the_same_fit(monkeypatch):
    data = random_sets(5, count=60).eval("site = set // 3")
    whole = fit("y ~ a + b", data, cluster="site")
    monkeypatch.setattr(sets, "_CELLS_IN_PART", 1)
    monkeypatch.setattr(sets, "_MIN_ROWS_IN_PART", 20)
    in_parts = fit("y ~ a + b", data.sample(frac=1, random_state=0), cluster="site")
    assert in_parts.coef == close(whole.coef)
    assert in_parts.cov == close(whole.cov)


def test_firths_estimates_maximise_the_enumerated_penalised_likelihood():
    data = random_sets(1, count=6)

    def loss(at):
        loglik, _, information = enumerated(data, at)
        return -loglik - np.linalg.slogdet(information)[1] / 2

    expected = minimize(loss, np.zeros(2), jac="3-point", tol=1e-8).x
    assert values(fit("y ~ a + b", data, method="firth").coef) == close(expected)


def test_separated_pairs_get_a_half_added_to_each_discordant_count():
    exposed = [1, 0] * 7 + [1, 1] * 3 + [0, 0] * 2
    pairs = {"set": np.arange(24) // 2, "y": [1, 0] * 12, "x": exposed}
    with pytest.warns(om.OddsmithWarning, match="no control has x unless every case in its set"):
        model = om.fit("y ~ x", pairs, matched="set")
    assert (model.method, model.separation) == ("firth", ("x",))
    assert model.coef["x"] == close(np.log(7.5 / 0.5))
    assert 0 < model.coefficients()["lower"][0] < model.coefficients()["upper"][0] < np.inf
    with pytest.raises(om.OddsmithError, match=r"Separation.*Leave method= out"):
        om.fit("y ~ x", pairs, matched="set", method="ml")


@pytest.mark.parametrize("many_pairs", [2, 2000], ids=["intercepts", "pairs"])
def test_separation_is_found_exactly_where_a_linear_programme_finds_it(many_pairs, monkeypatch):
    monkeypatch.setattr(separation, "_MANY_PAIRS", many_pairs)
    verdicts = []
    for seed in range(30):
        data = random_sets(seed, count=6, slope=2.5)
        pairs = data[data.y == 1].merge(data[data.y == 0], on="set")
        gaps = np.column_stack([pairs.a_x - pairs.a_y, pairs.b_x - pairs.b_y])
        best = linprog(-gaps.sum(axis=0), -gaps, np.zeros(len(gaps)), bounds=(-1, 1))
        model = fit("y ~ a + b", data)
        verdicts.append(bool(model.separation))
        assert verdicts[-1] == (best.fun < -1e-9)
        assert np.nanmax(np.abs(values(model.coef))) < 50
    assert 5 < sum(verdicts) < 25


def test_separation_in_a_set_of_thousands_names_only_its_cause():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 4000)
    data = {"set": [1] * 4000, "y": y, "a": random.normal(size=4000)}
    model = fit("y ~ a + rare", data | {"rare": (np.arange(4000) < 20) * (1 - y)})
    assert model.separation == ("rare",)
    assert "no case has rare unless" in model.notes[0]


def test_terms_constant_within_sets_are_aliased():
    data = INFERT.assign(
        noisy=(INFERT.age + INFERT.induced / 7) / 3 - INFERT.induced / 21,
        later=INFERT.induced + INFERT.age,
    )
    with pytest.warns(om.OddsmithWarning, match="age is constant within every informative set"):
        model = om.fit(f"{BOTH} + age + noisy + later", data, matched="stratum")
    assert model.aliased == ("age", "noisy", "later")
    assert "later repeats induced within sets" in model.notes[0]
    assert values(model.coef)[:2] == close(R["plain"]["coef"])


def test_a_column_far_from_zero_loses_no_accuracy():
    model = fit(BOTH, INFERT.assign(induced=INFERT.induced + 1e9 * INFERT.stratum), "stratum")
    assert values(model.coef) == close(R["plain"]["coef"])


def test_a_maximum_too_flat_to_find_gives_firths_estimates():
    """Only two pairs, which `a` predicts almost surely, say anything of b less c."""
    differences = [(1, 0, 0)] * 9 + [(-1, 0, 0), (0, 1, 1), (0, -1, -1), (30, 1, 0), (30, -1, 0)]
    cases = pd.DataFrame(differences, columns=list("abc"))
    data = pd.concat([cases.assign(y=1), 0 * cases.assign(y=0)]).reset_index(names="set")
    model = fit("y ~ a + b + c", data)
    assert model.method == "firth" and "nearly separate" in model.notes[0]
    assert model.coef == close(fit("y ~ a + b + c", data, method="firth").coef)


def test_larger_sets_are_not_described_as_pairs():
    data = {"set": np.arange(9) // 3, "y": [1, 0, 0] * 3, "x": [1, 0, 0, 0, 1, 0, 1, 1, 0]}
    assert "at least one case" in str(om.fit("y ~ x", data, matched="set"))
