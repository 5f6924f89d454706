import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import by_term, case, close, having, quietly
from oracles import firth, glm, patients, with_one

TABLE = patients()


@pytest.mark.parametrize("name", having("lr_tests"))
def test_term_tests_are_rs(name):
    model, _, r = case(name)
    table = model.tests()
    for column in ("chi2", "df", "p"):
        expected = {term: each[column] for term, each in r["lr_tests"].items()}
        assert by_term(table, column) == pytest.approx(expected, rel=1e-6, abs=0)


def test_nonlinearity_is_rs():
    model, _, r = case("spline_wells")
    test = model.curve("arsenic").nonlinearity
    assert {name: test[name][0] for name in ("chi2", "df", "p")} == close(
        r["nonlinearity_lr"]["spline(arsenic)"]
    )
    assert model.curve("distance").nonlinearity is None


def test_a_term_is_tested_only_for_what_aliased_terms_do_not_give():
    table = TABLE.assign(east=TABLE.ward.isin(["b", "c"]))
    found = quietly(om.fit, "y ~ ward + east", table).tests()
    expected = 2 * (om.fit("y ~ ward", table).loglik - om.fit("y ~ east", table).loglik)
    assert (found["df"].tolist(), found["chi2"][0]) == ([5, 0], close(expected))


def test_firths_test_of_a_whole_term_keeps_the_full_penalty():
    table = patients(60).assign(
        y=lambda t: t.y * (t["count"] != 3), age=lambda t: (t.age - 60) / 10
    )
    x, y = with_one(table.age, table["count"] == 2, table["count"] == 3), table.y.to_numpy()
    found = quietly(om.fit, "y ~ age + C(count)", table).tests()
    assert found["chi2"][1] == close(2 * (firth(x, y)[1] - firth(x, y, held=(2, 3))[1]))


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("age", "age + ward", 6),
        ("age + sex", "spline(age) + sex + dose", 3),
        ("(ward == 'a')", "ward", 5),
        ("bins(age, [60])", "bins(age, [50, 60])", 1),
        ("1", "sex - 1", 1),
    ],
)
def test_compare_finds_nested_models_in_either_order(small, large, df):
    one, other = (om.fit(f"y ~ {right}", TABLE) for right in (small, large))
    for table in (om.compare(one, other), om.compare(other, one)):
        assert (table["chi2"][1], table["df"][1]) == (close(2 * (other.loglik - one.loglik)), df)


def test_compare_gives_only_aic_for_models_that_are_not_nested():
    one, other = om.fit("y ~ (age > 60)", TABLE), om.fit("y ~ age + sex", TABLE)
    table = om.compare(one, other)
    assert table["aic"] == close([one.aic, other.aic])
    assert np.isnan(table["p"]).all()


def test_compare_uses_walds_test_under_sandwich_errors():
    one, other = (om.fit(f"y ~ {right}", TABLE, robust=True) for right in ("age", "age + ward"))
    full = glm(
        with_one(TABLE.age, pd.get_dummies(TABLE.ward, drop_first=True)), TABLE.y, cov_type="HC0"
    )
    assert om.compare(one, other)["chi2"][1] == close(
        full.wald_test(np.eye(8)[2:], scalar=True).statistic
    )


def test_compare_refuses_different_rows_even_if_they_are_as_many():
    first, second = TABLE.index[TABLE.y == 1][:2]
    table = TABLE.assign(
        age=TABLE.age.where(TABLE.index != first), dose=TABLE.dose.where(TABLE.index != second)
    )
    by_age = quietly(om.fit, "y ~ age", table)
    for other in (
        quietly(om.fit, "y ~ dose", table),
        om.fit("y ~ sex", table),
        quietly(om.fit, "y ~ age", table.assign(age=table.age * 2)),
    ):
        with pytest.raises(om.OddsmithError, match="different rows"):
            om.compare(by_age, other)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(age=t.age.where(t.index > 1, -t.age)),
        lambda t: t.assign(age=np.roll(t.age, 1)),
        lambda t: t.assign(y=np.roll(t.y, 1)),
        lambda t: t.assign(sex=t.sex.where(t.index != 9, "other")),
    ],
)
def test_compare_notices_any_change_in_what_the_models_share(change):
    table = patients()
    with pytest.raises(om.OddsmithError, match="different rows"):
        om.compare(quietly(om.fit, "y ~ age + sex", change(table)), om.fit("y ~ age * sex", table))


def test_compare_refuses_another_outcome_with_as_many_events():
    table = patients()
    other = om.fit("other ~ 1", table.assign(other=np.roll(table.y, 1)))
    with pytest.raises(om.OddsmithError, match="different rows"):
        om.compare(other, om.fit("y ~ age", table))
