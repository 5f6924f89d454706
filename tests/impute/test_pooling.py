"""Rubin's rules. The figures are from mice 3.17 and survey 4.4, on `stacked()`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import oddsmith as om
from impute.gapped import stacked

COPIES, FORMULA = stacked(), "y ~ x + group + z"
MODEL = om.fit(FORMULA, COPIES, imputed="copy")


def each_copy(formula=FORMULA, **options):
    return [om.fit(formula, copy, **options) for _, copy in COPIES.groupby("copy")]


def rubin(estimates, errors, complete_df=395):
    m, between = len(estimates), np.var(estimates, axis=0, ddof=1)
    total = np.mean(np.square(errors), axis=0) + (1 + 1 / m) * between
    share = (1 + 1 / m) * between / total
    old, observed = (m - 1) / share**2, (complete_df + 1) / (complete_df + 3) * complete_df
    df = old * observed * (1 - share) / (old + observed * (1 - share))
    mean = np.mean(estimates, axis=0)
    return np.array([mean, *stats.t.interval(0.95, df, mean, np.sqrt(total))])


def test_coefficients_match_mice():
    table = MODEL.coefficients()
    expected = {
        "coef": [-0.603861809, 0.371859505, -0.360450321, 0.316428083, 0.878534026],
        "se": np.sqrt([0.0431676195, 0.0279863094, 0.105062967, 0.102116283, 0.0296473462]),
        "df": [358.459783, 28.6671185, 199.793286, 117.892604, 139.521259],
        "missing_information": [0.0344483355, 0.430201654, 0.112885356, 0.178673682, 0.156780316],
    }
    for name, values in expected.items():
        assert_allclose(table[name], values, rtol=1e-6)
    lower = stats.t.ppf(0.025, expected["df"], expected["coef"], expected["se"])
    assert_allclose(table["lower"], lower, rtol=1e-6)
    assert MODEL.n == 400


def test_a_survey_matches_mice_on_the_design_degrees_of_freedom():
    design = {"weights": "weight", "strata": "stratum", "cluster": "site"}
    data = COPIES.assign(stratum=COPIES.site % 4)
    table = om.fit("y ~ x + z", data, imputed="copy", **design).coefficients()
    assert_allclose(table["coef"], [-0.555184784, 0.355845839, 0.938598006], rtol=1e-6)
    assert_allclose(table["se"] ** 2, [0.0148344834, 0.0254098311, 0.041764304], rtol=1e-6)
    assert_allclose(table["df"], [14.2307502, 7.16529215, 13.5917741], rtol=1e-6)


def test_tests_of_terms_are_d1():
    tests = MODEL.tests()
    assert tests["chi2"][1] / 2 == pytest.approx(2.052933909)
    # mice gives 0.1349 on Reiter's degrees of freedom, and 0.1334 on the large-sample ones.
    assert 0.1345 < tests["p"][1] < 0.1353
    assert_allclose(tests["p"][[0, 2]], MODEL.coefficients()["p"][[1, 4]])


def test_crude_odds_ratios_are_pooled():
    row = next(iter(MODEL.odds_ratios(crude=True)))
    limits = stats.t.interval(0.95, 23.4953334, 0.698865651, np.sqrt(0.0234644083))
    assert np.log(row["crude_odds_ratio"]) == pytest.approx(0.698865651)
    assert np.log([row["crude_lower"], row["crude_upper"]]) == pytest.approx(limits, abs=1e-4)


@pytest.mark.parametrize("column", ["group", "x"])
def test_effects_are_pooled_on_their_own_scales(column):
    tables, pooled = [each.effects(column) for each in each_copy()], MODEL.effects(column)
    ratio = pooled["measure"] == "risk_ratio"

    def scaled(values):
        return np.where(ratio, np.log(np.abs(values)), values)

    expected = rubin([scaled(each["estimate"]) for each in tables], [x["se"] for x in tables])
    assert_allclose([scaled(pooled[x]) for x in ("estimate", "lower", "upper")], expected)


def test_a_curve_is_pooled_with_shared_knots():
    knots = np.quantile(COPIES.x, [0.1, 0.5, 0.9]).tolist()
    model = om.fit("y ~ spline(x, 3) + z", COPIES, imputed="copy")
    assert model.formula == "y ~ spline(x, 3) + z"
    curve = model.curve("x", 0, iter([-1, 2]))
    tables = [x.curve("x", 0, [-1, 2]) for x in each_copy(f"y ~ spline(x, knots={knots}) + z")]
    for names, to, back in (
        (("odds_ratio", "lower", "upper"), np.log, np.exp),
        (("risk", "risk_lower", "risk_upper"), logit, expit),
    ):
        estimates, _, upper = (to([each[name] for each in tables]) for name in names)
        expected = rubin(estimates, (upper - estimates) / stats.norm.ppf(0.975), 396)
        assert_allclose([curve[name] for name in names], back(expected), rtol=1e-6)
    assert curve.nonlinearity["p"][0] == pytest.approx(model.coefficients()["p"][2])
    assert len(model.curve("x")) == 51


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ x + group", {"family": "multinomial"}),
        ("grade ~ x + group", {"family": "ordinal"}),
        ("y ~ x + group", {"method": "firth"}),
        ("y ~ x + group", {"matched": "site"}),
        ("y ~ x + group", {"subset": "z > -1", "robust": True}),
    ],
)
def test_other_models_are_pooled(formula, options):
    fits = each_copy(formula, **options)
    coef, se = ([list(getattr(each, name).values()) for each in fits] for name in ("coef", "se"))
    table = om.fit(formula, COPIES, imputed="copy", **options).coefficients()
    expected = rubin(coef, se, fits[0].n - len(coef[0]))
    assert_allclose([table[x] for x in ("coef", "lower", "upper")], expected, rtol=1e-6)


def test_a_prediction_has_its_own_degrees_of_freedom():
    found = MODEL.predict_interval({"x": 0, "group": "a", "z": 0})
    assert logit(found["lower"][0]) == pytest.approx(MODEL.coefficients()["lower"][0])


def test_a_dot_leaves_out_the_numbers_and_the_order_of_rows_is_free():
    shuffled = COPIES[["y", "x", "group", "z", "copy"]].sample(frac=1, random_state=0)
    assert om.fit("y ~ .", shuffled, imputed="copy").se == pytest.approx(MODEL.se)


def test_a_saved_model_keeps_its_pooling(tmp_path):
    MODEL.save(tmp_path / "model.json")
    assert (
        om.load(tmp_path / "model.json").coefficients().to_dict() == MODEL.coefficients().to_dict()
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (COPIES[COPIES["copy"] == 1], "pooling needs 2 or more"),
        (COPIES[1:], "copy = 1 has 399 rows, and others have 400"),
        (COPIES.assign(x=COPIES.x.mask(COPIES.index < 9)), "copy = 1 has 391 complete rows"),
        (COPIES.assign(copy=COPIES["copy"].mask(COPIES.index == 4)), "'copy' is missing in row 5"),
        (
            COPIES.assign(group=COPIES.group.mask(COPIES.index < 9, "d")),
            r"group\[d\] can be estimated in only some",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_copies_that_do_not_match_are_refused(data, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(FORMULA, data, imputed="copy")
