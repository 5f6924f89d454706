import pandas as pd
import pytest

import oddsmith as om
from answers.cohort import COHORT, fit_kind

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

# R's p-values for the quartile's number, beside age. The packages are those of test_subgroups.
R = {
    "binary": 0.00103817,
    "ordinal": 4.915537e-05,
    "matched": 0.006721156,
    "random intercept": 0.001617539,
    "multinomial": 0.0003145004,
    "cluster": 5.340982e-05,
    "gee": 0.0001531015,
    "survey": 0.0004488597,
    "imputed": 0.07727578,
}


@pytest.mark.parametrize("kind", R)
def test_the_trend_over_quartiles_matches_r(kind):
    table = fit_kind(kind, "quantiles(bmi, 4) + age").trend("bmi")
    assert table["p"].item() == pytest.approx(R[kind], rel=1e-5)
    assert table["df"].item() == 1 + (kind == "multinomial")


def test_median_scores_match_r():
    table = fit_kind("binary", "quantiles(bmi, 4) + age").trend("quantiles(bmi, 4)", "median")
    assert table["chi2"].item() == pytest.approx(10.95453707)


def test_scores_follow_the_declared_order_or_the_users():
    order = ["west", "east", "north"]
    data = COHORT.assign(ranked=pd.Categorical(COHORT.region, order, ordered=True))
    data["score"] = data.ranked.cat.codes
    expected = om.fit("died ~ score", data).tests()["chi2"]
    declared = om.fit("died ~ ranked", data, reference={"ranked": "east"}).trend("ranked")
    given = om.fit("died ~ region", data).trend("region", {"west": 0, "east": 5, "north": 10})
    assert declared["chi2"] == pytest.approx(expected)
    assert given["chi2"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("terms", "term", "scores", "message"),
    [
        ("region", "region", None, "no known order"),
        ("region", "region", "median", "is for the ranges"),
        ("region", "region", [1, 2], "a number for each level"),
        ("region", "region", [1, 1, 1], "not all equal"),
        ("region", "region", {"east": 1, "west": 2, "nort": 3}, "a number for each level"),
        ("bins(age, [50], special=[30])", "age", None, "no known order"),
        ("age", "age", None, "takes a category"),
        ("C(grade) * sex", "grade", None, "no single trend"),
    ],
)
def test_bad_requests(terms, term, scores, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(f"drug ~ {terms}", COHORT).trend(term, scores)
