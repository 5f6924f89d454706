"""Table 1 against pandas, SciPy and R's survey package."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oddsmith as om
from answers import close
from oddsmith.cli import main
from oddsmith.io import tabular

SURVEY = json.loads((Path(__file__).parents[2] / "answers" / "clustered.json").read_text())
PEOPLE = pd.DataFrame(SURVEY["data"]).assign(
    age=lambda t: t.age + t.index / 1000, three=lambda t: t.female + t.y
)
DESIGN = {"weights": "weight", "strata": "stratum", "cluster": "psu"}


def cohort(n=3000):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "arm": rng.choice(["drug", "placebo"], n),
            "site": rng.choice(["a", "b", "c"], n),
            "age": rng.normal(60, 10, n),
            "crp": rng.exponential(5, n).round(),
            "smoker": rng.binomial(1, 0.3, n),
            "stage": rng.choice(["I", "II", "III"], n),
            "count": rng.integers(0, 4, n),
        }
    )
    return table.mask((rng.random(table.shape) < 0.05) & (table.columns != "count"))


COHORT = cohort()


def indexed(table):
    return table.to_pandas().set_index(["variable", "level", "statistic"])


@pytest.mark.parametrize("by", ["arm", "site"])
@pytest.mark.parametrize("counts", [None, "count"])
def test_figures_and_tests_use_all_that_each_variable_has(by, counts, monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    formula = f"{by} ~ age + crp + smoker + stage"
    table = indexed(om.table_one(formula, COHORT, median=["crp"], p=True, counts=counts))
    rows = COHORT.loc[COHORT.index.repeat(COHORT[counts])] if counts else COHORT
    rows = rows.reset_index().dropna(subset=by)
    age, crp = table.loc["age", "", "mean"], table.loc["crp", "", "median"]
    for name, part in [("all", rows), *rows.groupby(by)]:
        assert table[name].iloc[0] == len(part)
        assert [age[name], age[name + "_sd"]] == close([part.age.mean(), part.age.std()])
        quartiles = [crp[name + x] for x in ("_lower", "", "_upper")]
        assert quartiles == part.crp.quantile([0.25, 0.5, 0.75]).tolist()
        assert table[name]["age", "", "missing"] == part.age.isna().sum()
        assert table[name + "_share"]["smoker", "1", "count"] == close(part.smoker.mean())
    ages, crps = ([x.dropna() for _, x in rows.groupby(by)[name]] for name in ("age", "crp"))
    assert age["p"] == close(stats.f_oneway(*ages, equal_var=False).pvalue)
    assert crp["p"] == close(stats.kruskal(*crps).pvalue)
    pearson = stats.chi2_contingency(pd.crosstab(rows[by], rows.stage), correction=False)
    assert table["p"]["stage", "II", "count"] == close(pearson.pvalue)


def test_standardised_differences_are_austins_and_yang_and_daltons():
    smd = indexed(om.table_one("arm ~ age + smoker + stage", COHORT))["smd"]
    a, b = (part for _, part in COHORT.groupby("arm"))
    gap = abs(a.age.mean() - b.age.mean())
    assert smd["age", "", "mean"] == close(gap / np.sqrt((a.age.var() + b.age.var()) / 2))
    p, q = a.smoker.mean(), b.smoker.mean()
    assert smd["smoker", "1", "count"] == close(abs(p - q) / np.sqrt((p - p * p + q - q * q) / 2))
    x, y = (pd.get_dummies(part.stage.dropna(), drop_first=True) for part in (a, b))
    pooled, gaps = (np.cov(x.T, ddof=0) + np.cov(y.T, ddof=0)) / 2, x.mean() - y.mean()
    assert smd["stage", "I", "count"] == close(np.sqrt(gaps @ np.linalg.solve(pooled, gaps)))


def test_groups_that_do_not_overlap_are_infinitely_far_apart():
    table = om.table_one("g ~ x + same", {"g": list("aabb"), "x": list("uuvv"), "same": [3] * 4})
    assert table["smd"][1:].tolist() == [np.inf, np.inf, 0]


def test_small_counts_get_fishers_test():
    data = {"g": [0] * 4 + [1] * 4, "x": list("abcd") * 2, "n": [102, 10, 2, 0, 56, 14, 3, 1]}
    table = om.table_one("g ~ x + (x == 'c')", data, counts="n", p=True)
    assert table["p"][1] == pytest.approx(0.03824655, abs=0.002)  # R's fisher.test.
    assert table["p"][-1] == close(stats.fisher_exact([[112, 2], [71, 3]]).pvalue)


@pytest.mark.parametrize(
    ("by", "options", "expected"),  # Of svyglm with regTermTest, svyranktest and svychisq.
    [
        ("y", DESIGN, [3.23858282758e-05, 3.81495824139e-05, 6.06741757645e-07]),
        ("three", DESIGN, [0.00298317486581, 0.00350654216159, 0.00600135329326]),
        (
            "three",
            DESIGN | {"subset": "age >= 40 and stratum != 3"},
            [0.0269872904069, 0.0203060238998, 0.371285395396],
        ),
        ("three", {"weights": "weight"}, [0.000130548552074, 9.97059376096e-05, 0.0200911903153]),
    ],
)
def test_weighted_tests_agree_with_r(by, options, expected):
    formula = f"{by} ~ age + I(age) + bins(age, [45, 60])"
    table = om.table_one(formula, PEOPLE, p=True, median=["I(age)"], **options)
    assert table["p"][1:4] == close(expected)


def test_weighted_figures_agree_with_r_whatever_the_other_groups_weigh():
    people = PEOPLE.assign(weight=PEOPLE.weight * np.where(PEOPLE.y, 1, 1e5))
    table = om.table_one("y ~ age + I(age)", people, median=["I(age)"], weights="weight")
    found = [
        table["1"][1],
        table["1_sd"][1],
        *(table["1" + x][2] for x in ("", "_lower", "_upper")),
    ]
    assert found == close([52.6140294404, 19.3789276404, 55.393, 37.071, 70.038])
    assert table["1"][0] == PEOPLE.y.sum()


def test_a_row_of_medians_shares_its_decimals():
    data = {"g": list("aaaaabb"), "x": [10, 20, 30, 40, 50, 21, 40]}
    assert "30.0 (20.0-40.0)" in str(om.table_one("g ~ x", data, median=True))


def test_no_groups():
    table = om.table_one("~ .", COHORT[["age", "stage"]])
    assert table["all"][:2] == close([len(COHORT), COHORT.age.mean()])
    assert [x for x in table.columns if not x.startswith("all")] == [
        "variable",
        "level",
        "statistic",
    ]


def test_groups_may_be_named_like_columns_and_may_lack_a_variable():
    data = {"g": ["p", "p", "smd", "smd"], "x": [1.5, 2.5, None, None]}
    table = om.table_one("g ~ x", data, p=True)
    assert table["p_"][1] == 2
    assert np.isnan([table["p"][1], table["smd"][1], table["smd_"][1]]).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ age", {"p": True}, "Name them left of the ~"),
        ("arm ~ age", {"median": ["agee"]}, "median= names 'agee'"),
        ("arm ~ age * stage", {}, "no interactions"),
        ("count ~ age", {"subset": "count == 1"}, "in every row"),
        ("crp ~ age", {}, "at most 20 groups"),
        ("arm ~ age", {"cluster": "site"}, "Add p=True"),
        ("arm ~ (stage == 'IV')", {}, "has no level"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.table_one(formula, COHORT, **options)


def test_command(tmp_path, capsys):
    COHORT.to_csv(data := tmp_path / "cohort.csv", index=False)
    options = ["--median", "crp", "--p", "--labels", "crp=CRP", "--output", f"{tmp_path}/t.tex"]
    main(["table-one", str(data), "arm ~ age + crp", *options])
    expected = om.table_one(
        "arm ~ age + crp", COHORT, median=["crp"], p=True, labels={"crp": "CRP"}
    )
    assert capsys.readouterr().out == f"{expected}\n"
    assert "CRP, median (IQR)" in (tmp_path / "t.tex").read_text()
