import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import oddsmith as om
from impute.gapped import cohort, with_gaps
from oddsmith.core.seeds import make_rng
from oddsmith.impute import held

FULL = cohort()
DATA = with_gaps(FULL, "x", "group", "flag")
FORMULA, QUICK = "y ~ x + group + flag + z", om.Impute(m=3, cycles=2)


def coef(model):
    return np.array(list(model.coef.values()))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("(x >= 0.5) + z", {}),
        ("spline(x, knots=[-1, 0, 1]) + z", {}),
        ("x * z", {}),
        ("(count > 0) + z", {}),
        ("flag * z", {}),
        ("group + z", {"weights": "weight", "offset": "w"}),
        ("level + z", {}),
        ("(x >= 0.5) + z", {"family": "ordinal"}),
        ("(x >= 0.5) + z", {"family": "multinomial"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Dropped")
def test_imputation_recovers_the_fit_to_the_full_data(terms, options):
    """Where complete cases are far off; ordinary imputation would shrink the first term."""
    random, data = np.random.default_rng(3), cohort(12_000)
    x, z, n = data.x, data.z, len(data)
    data["count"] = (random.random(n) < expit(z)) * random.lognormal(size=n)
    data["w"], data["level"] = random.normal(size=n), pd.Categorical(data.group, ordered=True)
    effect = {"(x": 2 * (x >= 0.5), "sp": np.abs(x), "x ": x * z, "(c": 2 * (data["count"] > 0)}
    effect |= {"fl": data.flag * z, "gr": (data.group == "b") + data.w, "le": data.group == "b"}
    latent = effect[terms[:2]] + 0.5 * z + random.logistic(size=n)
    data["y"] = np.digitize(latent, [0, 1.5] if "family" in options else [0.7])
    lost = random.random(n) < expit(-0.7 + (data.y > 0) * (z + 0.5))
    gapped = data.assign(
        **{x: data[x].mask(lost) for x in ("x", "count", "flag", "group", "level")}
    )
    truth = om.fit(f"y ~ {terms}", data, **options)
    errors = np.array(list(truth.se.values()))
    complete = om.fit(f"y ~ {terms}", gapped, **options)
    imputed = om.fit(f"y ~ {terms}", gapped, impute=om.Impute(m=3), **options)
    assert np.abs((coef(complete) - coef(truth)) / errors).max() > 6
    assert np.abs((coef(imputed) - coef(truth)) / errors).max() < 3


def test_an_auxiliary_column_recovers_information_without_adjusting_for_it():
    data = cohort(3000)
    data["proxy"] = data.x + 0.5 * data.y + np.random.default_rng(0).normal(0, 0.2, len(data))
    gapped = with_gaps(with_gaps(data, "x", share=0.5), "proxy", share=0.05, seed=5)
    truth = om.fit("y ~ x + z", data)
    helped = om.fit("y ~ x + z", gapped, impute=om.Impute(m=8, auxiliary=["proxy"]))
    assert helped.coef["x"] == pytest.approx(truth.coef["x"], abs=truth.se["x"])
    assert helped.se["x"] < 1.15 * truth.se["x"]


def test_a_value_that_a_cluster_shares_is_imputed_from_the_cluster():
    data = FULL.assign(size=np.random.default_rng(0).normal(size=20)[FULL.site])
    model = om.fit("y ~ size + z", with_gaps(data, "size"), cluster="site", impute=om.Impute(m=2))
    assert np.corrcoef(model.imputations()["size"], np.tile(data["size"], 2))[0, 1] > 0.98


def test_copies_keep_what_was_observed_and_pool_to_the_same_model():
    data = with_gaps(DATA, "y", share=0.1, seed=7)
    data["day"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(data.site, "D")).mask(data.z > 1)
    data["yes"] = pd.array(data.weight > 2, "boolean")
    data["whole"] = pd.array(data.site % 3, "Int64")
    data, formula = with_gaps(data, "yes", "whole"), f"{FORMULA} + days(day) + yes + C(whole)"
    before = data.copy()
    with pytest.warns(
        om.OddsmithWarning, match=r"Dropped \d+ rows with missing values \(y: \d+\)\.$"
    ):
        model = om.fit(formula, data, impute=QUICK)
    pd.testing.assert_frame_equal(data, before)
    copies = model.imputations().to_pandas()
    assert model.n == data.y.count() == len(copies) / 3 and not copies.isna().any().any()
    for name in ("x", "group", "flag", "day", "yes", "whole"):
        original = data[name].iloc[copies.row - 1].reset_index(drop=True)
        assert (copies[name] == original)[original.notna()].all()
        assert copies[name].isin(data[name].dropna()).all()
    assert om.fit(formula, copies, imputed="imputation").se == pytest.approx(model.se)


def test_a_seed_fixes_the_result_at_any_number_of_threads(monkeypatch, tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    results = []
    for threads, data in (("1", DATA), ("3", DATA), ("2", tmp_path / "data.csv")):
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        results.append(om.fit(FORMULA, data, impute=QUICK).coef)
    assert results[0] == results[1] == pytest.approx(results[2], rel=1e-9)
    assert om.fit(FORMULA, DATA, impute=om.Impute(3, seed=1, cycles=2)).coef != results[0]


def test_the_imputations_follow_the_missing_information():
    steps = []
    with om.progress(lambda *step: steps.append(step)):
        few = om.fit("y ~ x", with_gaps(FULL, "x", share=0.03), impute=True)
    many = om.fit("y ~ x", with_gaps(FULL, "x", share=0.6), impute=True)
    assert few.imputations()["imputation"].max() == 20 and ("Imputing", 20, 20) in steps
    share = many.coefficients()["missing_information"].max()
    assert many.imputations()["imputation"].max() >= 98 * share > 40


def test_separation_and_aliasing_in_the_imputation_models_do_not_stop_it():
    data = DATA.assign(twin=FULL.group, double=2 * FULL.z, one=1, sign=FULL.y, rare="a")
    data.loc[:1, "rare"] = "b", None
    settings = om.Impute(m=10, auxiliary=["twin", "double", "one", "sign", "rare"])
    model = om.fit(FORMULA, data, impute=settings)
    assert np.isfinite(list(model.se.values())).all()
    assert np.mean(model.imputations()["group"] == np.tile(FULL.group, 10)) > 0.98


def test_separation_and_aliasing_in_the_model_are_reported():
    data = DATA.assign(rare=(FULL.y == 1) & (FULL.index < 15), double=2 * DATA.z)
    with pytest.warns(om.OddsmithWarning) as caught:
        model = om.fit("y ~ x + rare + z + double", data, impute=QUICK)
    assert (model.method, model.separation, model.aliased) == ("flic", ("rare",), ("double",))
    assert len(caught) == 2 and "3 of the 3 copies" in str(caught[0].message)
    assert np.isfinite(model.odds_ratios(crude=True)["upper"][[0, 2, 3]]).all()
    assert np.isfinite(model.tests()["p"][:2]).all() and model.complete_cases()


def test_a_survey_domain_keeps_its_design():
    data = DATA.assign(stratum=DATA.site % 4)
    design = {"weights": "weight", "strata": "stratum", "cluster": "site", "subset": "site != 3"}
    pooled = om.fit(
        "y ~ z + x", data.assign(x=FULL.x.mask(FULL.index == 0)), impute=QUICK, **design
    )
    full = om.fit("y ~ z + x", data.assign(x=FULL.x), **design)
    assert pooled.n == full.n == 380 and pooled.se == pytest.approx(full.se, rel=0.02)
    assert pooled.coefficients()["df"] == pytest.approx(16 * 17 / 19, rel=0.02)


def test_gaps_that_the_formula_models_stay():
    model = om.fit("y ~ bins(x, [0], missing=True) + group", DATA, impute=QUICK)
    assert np.isnan(model.imputations()["x"]).sum() == 3 * DATA.x.isna().sum()


def test_with_no_gaps_the_fit_is_the_ordinary_one():
    model = om.fit(FORMULA, FULL, impute=True)
    assert model.se == om.fit(FORMULA, FULL).se and "nothing was imputed" in str(model.notes)


def test_a_held_out_outcome_does_not_inform_an_imputation():
    held_out = np.arange(len(DATA)) < 100
    drawn = []
    for y in (DATA.y, DATA.y.mask(held_out, 1 - DATA.y)):
        equations = om.fit(FORMULA, DATA.assign(y=y), impute=QUICK)._imputed.equations
        drawn.append(equations.run(3, make_rng(0), held_out).codes)
    assert all((drawn[0][name] == drawn[1][name]).all() for name in drawn[0])


def test_validation_gives_no_credit_for_imputed_values():
    """Where x is missing, a new case can only be guessed at."""
    data = FULL.assign(x=FULL.y + 0.4 * FULL.x)
    table = om.fit("y ~ x", with_gaps(data, "x", share=0.6), impute=om.Impute(2)).validate(folds=3)
    assert table["apparent"][0] > 0.95 and 0.6 < table["corrected"][0] < 0.78


def test_complete_cases_are_the_ordinary_fit():
    formula = "y ~ spline(x, knots=[-1, 0, 1]) + group + z"
    table = om.fit(formula, DATA, impute=QUICK).complete_cases(per={"z": 2})
    with pytest.warns(om.OddsmithWarning, match=r"Dropped .*impute=True"):
        ordinary = om.fit(formula, DATA)
    assert table["complete_upper"][-3:] == pytest.approx(
        ordinary.odds_ratios(per={"z": 2})["upper"][-3:]
    )
    step = ordinary.curve("x", table["start"][1], [table["end"][1]])
    assert table["complete_odds_ratio"][1] == pytest.approx(step["odds_ratio"][0])


def test_the_report_says_what_was_done(tmp_path):
    om.fit(FORMULA, DATA, impute=om.Impute(3, ["weight"], 4, 2)).report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    gapped = DATA.isna().any(axis=1).sum()
    for phrase in (
        f"Complete cases (n = {400 - gapped})",
        f"Missing values in {gapped} of 400 observations",
        "imputed 3 times",
        "2 cycles, seed 4",
        "multinomial logistic regression for group",
        "impute=om.Impute(m=3, auxiliary=[",
    ):
        assert phrase in text


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + empty", {}, "'empty' has no observed value"),
        (FORMULA, {"impute": om.Impute(auxiliary=["empty"])}, "'empty' has no observed value"),
        (FORMULA, {"impute": om.Impute(auxiliary=["name"])}, "'name' .* an identifier"),
        (FORMULA, {"impute": om.Impute(auxiliary=["number"])}, "'number' .* an identifier"),
        (FORMULA, {"impute": om.Impute(auxiliary=["y"])}, "'y' is in the formula"),
        (FORMULA, {"impute": om.Impute(auxiliary=["wieght"])}, "Did you mean 'weight'"),
        ("y ~ x + missing(x)", {}, "models the gaps in 'x'"),
        ("y ~ x + (1 | site)", {}, "random intercept"),
        (FORMULA, {"impute": 5}, "impute= is True, False or"),
        (FORMULA, {"imputed": "site"}, "not both"),
        (FORMULA, {"counts": "number"}, "does not work with counts="),
        (FORMULA, {"matched": "site"}, "does not work with matched="),
        (FORMULA, {"method": om.Lasso()}, "does not work with om.Lasso"),
        ("y ~ log(upper - x)", {}, "undefined for some imputed values"),
    ],
)
def test_what_cannot_be_imputed_is_refused(formula, options, message):
    data = DATA.assign(empty=np.nan, number=DATA.index * 7 + 1, name="p" + DATA.index.astype(str))
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(formula, data.assign(upper=FULL.x + 1), **{"impute": True, **options})


@pytest.mark.parametrize("options", [{"m": 1}, {"cycles": 0}, {"seed": -1}, {"auxiliary": "age"}])
def test_bad_settings_are_refused(options):
    with pytest.raises(om.OddsmithError, match=next(iter(options))):
        om.Impute(**options)


def test_data_beyond_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(held, "MAX_HELD_CELLS", 1000)
    with pytest.raises(om.OddsmithError, match="limit is 1,000 values"):
        om.fit(FORMULA, DATA, impute=True)


def test_missing_values_are_counted_by_column_and_pattern():
    found = om.missing_values(DATA)
    assert dict(zip(found["column"], found["missing"], strict=True)) == DATA.isna().sum().to_dict()
    patterns = found.patterns.to_pandas().set_index(["x", "group", "flag"])["rows"]
    assert patterns.to_dict() == DATA[["x", "group", "flag"]].isna().value_counts().to_dict()
    assert len(found.plot().axes[0].get_yticklabels()) == 3


def test_a_wide_table_prints_its_columns_with_gaps():
    wide = {f"x{at}": [1, None if at == 40 else 2] for at in range(80)}
    assert "x40 " in repr(om.missing_values(wide)).partition("Patterns")[0]
    assert om.missing_values(wide, ["x1", "x40"])["column"].tolist() == ["x1", "x40"]


def test_the_command_imputes_and_pools(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "oddsmith", "fit", *arguments, FORMULA, "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    DATA.to_csv(tmp_path / "data.csv", index=False)
    flags = "--impute --imputations 3 --cycles 2 --complete-cases --save-imputations copies.csv"
    printed = run(*flags.split(), "data.csv")
    assert printed["se"] == pytest.approx(om.fit(FORMULA, DATA, impute=QUICK).se)
    assert "complete_odds_ratio" in printed["complete_cases"]
    assert run("--imputed", "imputation", "copies.csv")["se"] == pytest.approx(printed["se"])
