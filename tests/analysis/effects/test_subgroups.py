import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import oddsmith as om
from answers.cohort import COHORT, fit_kind

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

# From R's fits of `drug * region + age`: each region's log odds ratio, its standard error, and p
# for interaction. By glm, nnet, ordinal, survival, lme4, sandwich, geepack, survey and mice.
R = {
    "binary": ([-0.5059344, -0.5338618, 0.4592386], [0.2452046, 0.2475457, 0.2414749], 0.004408335),
    "ordinal": ([-0.564545, -0.7167471, 0.3055001], [0.2213367, 0.2231626, 0.2138425], 0.001579237),
    "matched": ([-0.5194888, -0.627864, 0.4647966], [0.2755429, 0.2683301, 0.271527], 0.006645226),
    "random intercept": (
        [-0.4920445, -0.5458061, 0.407906],
        [0.2532207, 0.2535117, 0.2486605],
        0.01014622,
    ),
    "multinomial": (
        [-0.3619276, -0.2417749, 0.1779853, -0.7666132, -1.187716, 0.4510793],
        [0.271283, 0.2725267, 0.2828604, 0.3116759, 0.3343745, 0.2973393],
        0.003059409,
    ),
    "cluster": (
        [-0.5059344, -0.5338618, 0.4592386],
        [0.2680624, 0.2707418, 0.2256509],
        0.003951985,
    ),
    "gee": ([-0.4711777, -0.5250678, 0.3904901], [0.2551529, 0.2734373, 0.220459], 0.01020329),
    "survey": ([-0.4330355, -0.5211184, 0.4535636], [0.2839892, 0.310205, 0.288875], 0.07600912),
}


@pytest.fixture(scope="module")
def model():
    return fit_kind("binary", "drug + age")


@pytest.mark.parametrize("kind", R)
def test_subgroups_of_a_column_outside_the_model_match_r(kind):
    estimates, std_errors, p = R[kind]
    table = fit_kind(kind, "drug + age").subgroups("drug", by=["region"])
    tolerance = 1e-4 if kind in ("random intercept", "multinomial") else 1e-6  # R's optimisers.
    critical = stats.t.ppf(0.975, 24) if kind == "survey" else stats.norm.ppf(0.975)
    assert table["level"][:3].tolist() == ["east", "north", "west"]
    assert np.log(table["odds_ratio"]) == pytest.approx(estimates, rel=tolerance)
    widths = np.log(table["upper"] / table["lower"])
    assert widths / (2 * critical) == pytest.approx(std_errors, rel=tolerance)
    assert table["p_interaction"] == pytest.approx([p] * len(table), rel=tolerance)


def test_imputed_subgroups_match_mice():
    table = fit_kind("imputed", "drug + age").subgroups("drug", "region")
    assert np.log(table["odds_ratio"]) == pytest.approx([-0.4380331, -0.5357667, 0.4132125])
    assert np.log(table["lower"]) == pytest.approx([-0.9697431, -1.0462658, -0.08666988])
    assert table["p"] == pytest.approx([0.10497438, 0.03974626, 0.10487454])
    # mice's D1 has the same statistic, with another approximation to its degrees of freedom.
    assert table["p_interaction"][0] == pytest.approx(0.03126763, rel=0.03)


def test_gaps_are_imputed_under_the_model_with_the_interaction():
    data = COHORT.assign(bmi=COHORT.bmi.mask(COHORT.index % 5 == 0))
    data["sex"] = data.sex.mask(data.index % 7 == 0)
    fitted = om.fit("died ~ drug + bmi", data, impute=om.Impute(3, ["sex"], cycles=2))
    whole = om.fit("died ~ C(sex) + C(sex):drug + bmi", data, impute=om.Impute(3, cycles=2))
    table = fitted.subgroups("drug", "sex")
    assert np.log(table["odds_ratio"]) == pytest.approx(list(whole.coef.values())[-2:])
    assert table["n"].sum() == len(data)


def test_a_separated_subgroup_has_logistfs_profile_interval():
    data = COHORT[:120].copy()
    data.loc[(data.region == "west") & (data.drug == 1), "died"] = 1
    table = om.fit("died ~ drug + age", data).subgroups("drug", "region")
    west = np.log([table[name][2] for name in ("odds_ratio", "lower", "upper")])
    assert west == pytest.approx([4.06270695, 1.8527363, 8.9585719], rel=1e-4)
    assert "Firth" in " ".join(table.notes)


def test_with_no_covariate_each_subgroup_has_its_own_cross_product_ratio():
    table = om.fit("died ~ drug", COHORT).subgroups("drug", ["sex", "(age >= 65)"], overall=True)
    assert table["by"].tolist() == ["Overall", "sex", "sex", "age >= 65", "age >= 65"]
    assert table["level"].tolist() == ["", "0", "1", "no", "yes"]
    masks = [COHORT.age > 0, COHORT.sex == 0, COHORT.sex == 1, COHORT.age < 65, COHORT.age >= 65]
    for row, mask in zip(table, masks, strict=True):
        (d, c), (b, a) = pd.crosstab(COHORT.drug[mask], COHORT.died[mask]).to_numpy()
        assert row["odds_ratio"] == pytest.approx(a * d / (b * c))
        assert (row["events"], row["n"]) == (a + c, a + b + c + d)
        assert (row["exposed_events"], row["reference_n"]) == (a, c + d)


def test_counts_give_what_their_rows_do():
    cells = COHORT.groupby(["drug", "region"]).died.agg(["sum", "size"]).reset_index()
    counted = om.fit("sum ~ drug", cells, trials="size").subgroups("drug", "region")
    rows = om.fit("died ~ drug", COHORT).subgroups("drug", "region")
    for name in ("events", "n", "odds_ratio", "p_interaction"):
        assert counted[name] == pytest.approx(rows[name])


def test_a_subgroup_without_the_reference_level_has_no_odds_ratio():
    data = COHORT[(COHORT.region != "east") | (COHORT.site >= 10)].assign(
        band=lambda d: d.site // 10
    )
    small = om.fit("died ~ region + C(band)", data)
    table = small.subgroups("region", "band")
    assert np.isnan(table["odds_ratio"]).tolist() == [True, False, False] * 2
    assert "not estimable" in str(table)
    test = om.compare(small, om.fit("died ~ region * C(band)", data))
    assert table["p_interaction"][0] == pytest.approx(test["p"][1])


def test_a_matching_variable_can_define_subgroups():
    data = COHORT.assign(late=COHORT.pair >= 75)
    table = om.fit("died ~ drug", data, matched="pair").subgroups("drug", "late")
    halves = [om.fit("died ~ drug", half, matched="pair") for _, half in data.groupby("late")]
    assert np.log(table["odds_ratio"]) == pytest.approx([each.coef["drug"] for each in halves])


def test_a_model_that_has_the_interaction_already_gives_the_same(model):
    own = om.fit("died ~ drug * sex + age", COHORT).subgroups("drug", "sex")
    assert own["odds_ratio"] == pytest.approx(model.subgroups("drug", "sex")["odds_ratio"])


def test_a_continuous_exposure_takes_a_unit(model):
    one, ten = (model.subgroups("age", "sex", per={"age": size}) for size in (1, -10))
    assert ten["lower"] == pytest.approx(one["upper"] ** -10)


def test_rows_with_no_subgroup_are_counted():
    data = COHORT.assign(sex=COHORT.sex.mask(COHORT.index < 7))
    table = om.fit("died ~ drug", data).subgroups("drug", "sex")
    assert table["n"].sum() == 893
    assert "sex: 7 observations with no value left out." in table.notes


def test_a_column_is_found_though_its_name_reads_as_a_formula():
    data = COHORT.rename(columns={"sex": "sex (0-1)"})
    assert om.fit("died ~ drug", data).subgroups("drug", "sex (0-1)")["by"][0] == "sex (0-1)"


def test_a_unit_for_another_term_is_refused(model):
    with pytest.raises(om.OddsmithError, match="no unit to the exposure"):
        model.subgroups("drug", "sex", per={"age": 10})


def test_changed_data_are_refused():
    data = COHORT.copy()
    fitted = om.fit("died ~ drug", data)
    data["died"] = 1 - data.died
    with pytest.raises(om.OddsmithError, match="have changed"):
        fitted.subgroups("drug", "sex")


@pytest.mark.parametrize(
    ("terms", "exposure", "by", "message"),
    [
        ("drug", "drug", "age", "age >= 65, with quantiles"),
        ("drug", "drug", "regoin", "Did you mean 'region'"),
        ("drug", "drgu", "sex", "Did you mean 'drug'"),
        ("drug", "drug", "drug", "the exposure or the outcome"),
        ("drug", "drug", [], "is empty"),
        ("drug", "drug", 3, "as text"),
        ("drug * age", "drug", "sex", "has the interaction drug:age"),
        ("spline(age)", "age", "sex", "no single odds ratio"),
        ("age + I(age^2)", "age", "sex", "no single odds ratio"),
    ],
)
def test_bad_requests(terms, exposure, by, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(f"died ~ {terms}", COHORT).subgroups(exposure, by)


def test_the_plot_draws_each_row_at_its_odds_ratio(model):
    labels = {"sex": "Sex", "sex[1]": "Women"}
    (ax,) = model.plot.subgroups("drug", ["sex", "region"], labels=labels).axes
    table = model.subgroups("drug", ["sex", "region"], overall=True)
    marks = [line.get_xydata()[0] for line in ax.lines if line.get_marker() in ("s", "D")]
    assert [x for x, _ in marks] == pytest.approx(table["odds_ratio"])
    heights = {text.get_text(): text.xy[1] for text in ax.texts}
    assert heights["Women"] == marks[2][1]
    assert heights["region"] == heights["0.004"]
    pyplot.close("all")
