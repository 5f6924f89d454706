"""A fit with `subset=` is the fit to the filtered table."""

import numpy as np
import pytest

import oddsmith as om
from answers import close, quietly
from contract.kinds import DATA, KINDS, make

CONDITION = "weight >= 0.8 and group != 'b'"


@pytest.mark.parametrize("kind", [each for each in KINDS if each != "known odds"])
def test_every_kind_of_model(kind):
    chosen, filtered = make(kind, DATA, subset=CONDITION), make(kind, DATA.query(CONDITION))
    assert (chosen.n, chosen.n_dropped) == (filtered.n, filtered.n_dropped)
    assert chosen.coef == pytest.approx(filtered.coef, rel=1e-4, abs=1e-6, nan_ok=True)


def test_analyses_see_only_the_subset():
    formula = "y ~ spline(x) + flag + group"
    models = om.fit(formula, DATA, subset=CONDITION), om.fit(formula, DATA.query(CONDITION))
    for analysis in (
        lambda m: m.describe()["all"],
        lambda m: m.effects("flag")["estimate"],
        lambda m: m.performance()["estimate"],
        lambda m: m.odds_table()["yes"],
        lambda m: m.validate(folds=3)["corrected"],
    ):
        np.testing.assert_allclose(*map(analysis, models), rtol=1e-6, atol=1e-9)


def test_values_outside_it_are_not_checked_or_counted():
    inside = DATA.x > 0
    data = DATA.assign(y=DATA.y.where(inside, 9), flag=DATA.flag.where(DATA.index % 50 > 0))
    model = quietly(om.fit, "y ~ log(x) + flag", data, subset="x > 0")
    assert model.coef == close(quietly(om.fit, "y ~ log(x) + flag", data[inside]).coef)
    assert model.n_dropped == (inside & data.flag.isna()).sum()


def test_a_missing_condition_leaves_its_row_out():
    data = DATA.assign(age=DATA.site.where(DATA.index >= 100))
    assert om.fit("y ~ x", data, subset="not age < 0").n == 500


def test_errors_give_the_row_of_the_whole_table():
    data = DATA.assign(place=DATA.index, weight=DATA.weight.where(DATA.index != 399, -1))
    with pytest.raises(om.OddsmithError, match="row 400"):
        om.fit("y ~ x", data, weights="weight", subset="place >= 300")


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("x", "true or false"),
        ("x > 99", "No row meets"),
        ("group != 'd'", "no level 'd'"),
        ("z > 0", "no column 'z'"),
        (DATA.x > 0, "as text"),
    ],
)
def test_a_bad_subset_is_refused(subset, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit("y ~ x", DATA, subset=subset)
