"""Effects, curves and interactions, against R and against the delta method done numerically."""

import numpy as np
import pytest
from scipy.special import expit, logit

import oddsmith as om
from answers import case, close, quietly
from oracles import glm, patients, with_one

TABLE = patients(900)
FORMULA = "y ~ sex*smoke + age + I(age^2) + (age >= 65) + smoke:log(dose)"


def design(**setting):
    t = TABLE.assign(**setting)
    male = t.sex == "male"
    return with_one(
        male, t.smoke, t.age, t.age**2, t.age >= 65, male * t.smoke, t.smoke * np.log(t.dose)
    )


PEER = glm(design(), TABLE.y)
MODEL = om.fit(FORMULA, TABLE)


def delta(function):
    """The estimate and limits of a function of the coefficients."""
    coef, steps = PEER.params, np.diag(PEER.bse * 1e-5)
    slopes = np.array(
        [(function(coef + step) - function(coef - step)) / (2 * step.sum()) for step in steps]
    )
    return function(coef) + 1.959963984540054 * np.sqrt(
        slopes @ PEER.cov_params() @ slopes
    ) * np.array([0, -1, 1])


def risk(coef, **setting):
    return expit(design(**setting) @ coef).mean()


def row(table, **wanted):
    (at,) = np.flatnonzero(np.all([table[name] == value for name, value in wanted.items()], axis=0))
    return [table[name][at] for name in ("estimate", "lower", "upper")]


def test_standardised_risks_are_rs():
    model, _, r = case("marginal_whickham")
    table = model.effects("smoker")
    names = ("risk_unexposed", "risk_exposed", "risk_difference", "risk_ratio")
    assert table["level"].tolist() == ["No", "Yes", "Yes", "Yes"]
    assert table["estimate"] == close([r[name] for name in names])
    assert table["se"] == close([r[f"{name}_se"] for name in (*names[:3], "log_risk_ratio")])
    for name in names[2:]:
        assert row(table, measure=name)[1:] == close(r[f"{name}_ci"])


@pytest.mark.parametrize(
    ("column", "values", "low", "high"),
    [
        ("sex", None, "female", "male"),
        ("smoke", None, 0, 1),
        ("sex", ["male", "female"], "male", "female"),
        ("age", [50, 70], 50, 70),
    ],
)
def test_contrasts_go_through_interactions_and_conditions(column, values, low, high):
    table = MODEL.effects(column, values)
    assert row(table, measure="risk_difference") == close(
        delta(lambda b: risk(b, **{column: high}) - risk(b, **{column: low}))
    )
    assert row(table, measure="risk_ratio") == close(
        np.exp(delta(lambda b: np.log(risk(b, **{column: high}) / risk(b, **{column: low}))))
    )


@pytest.mark.parametrize(
    ("column", "rise"),
    [
        ("age", lambda b: b[3] + 2 * b[4] * TABLE.age),
        ("dose", lambda b: b[7] * TABLE.smoke / TABLE.dose),
    ],
)
def test_the_average_slope(column, rise):
    def slope(coef):
        p = expit(design() @ coef)
        return np.mean(p * (1 - p) * rise(coef))

    assert row(MODEL.effects(column), measure="slope") == close(delta(slope))


def test_counts_and_dropped_rows_are_honoured():
    table = TABLE.assign(dose=TABLE.dose.where(TABLE.index % 9 > 0))
    counted = quietly(om.fit, FORMULA, table, counts="count")
    expanded = om.fit(FORMULA, table.loc[table.index.repeat(table["count"])].dropna())
    for call in (
        lambda m: m.effects("age"),
        lambda m: m.effects("sex"),
        lambda m: m.curve("age"),
        lambda m: m.interaction("sex", "smoke"),
    ):
        assert call(counted)["upper"] == close(call(expanded)["upper"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["agee"], "Did you mean 'age'"),
        (["age >= 65"], "Name the column"),
        (["sex", ["male", "x"]], "no level 'x'"),
        (["age", 5], "list"),
        (["dose", [0, 1]], "positive"),
    ],
)
def test_bad_requests(arguments, words):
    with pytest.raises(om.OddsmithError, match=words):
        MODEL.effects(*arguments)


def test_a_curve_has_odds_ratios_and_risks_with_bands():
    table = MODEL.curve("dose", reference=2, values=[5], at={"smoke": 1})
    assert [table[name][0] for name in ("odds_ratio", "lower", "upper")] == close(
        np.exp(delta(lambda b: b[7] * np.log(2.5)))
    )
    assert [table[name][0] for name in ("risk", "risk_lower", "risk_upper")] == close(
        expit(delta(lambda b: logit(risk(b, dose=5, smoke=1))))
    )
    assert "depends on smoke" in str(MODEL.curve("dose"))
    assert MODEL.curve("age").nonlinearity["df"] == [2]


def test_interaction_measures():
    table, both = MODEL.interaction("sex", "smoke"), {"sex": "male", "smoke": "1"}
    # Men who do not smoke have the lowest risk.
    strata = [{"sex": sex, "smoke": smoke} for sex in ("male", "female") for smoke in (0, 1)]

    def odds(coef):
        return np.exp([(design(**each) @ coef).mean() for each in strata])

    def risks(coef):
        return np.array([risk(coef, **each) for each in strata])

    signs = np.array([1, -1, -1, 1])
    assert row(table, measure="ratio_of_odds_ratios") == close(np.exp(delta(lambda b: b[6])))
    assert row(table, measure="odds_ratio_of_first", **both) == close(
        np.exp(delta(lambda b: b[1] + b[6]))
    )
    for suffix, scale in (("", odds), ("_risk", risks)):
        for measure, base in (("reri", 0), ("attributable_proportion", 3)):
            assert row(table, measure=measure + suffix) == close(
                delta(lambda b, f=scale, at=base: signs @ f(b) / f(b)[at])
            )
    assert table["events"][:4].tolist() == TABLE.groupby(["sex", "smoke"]).y.sum().tolist()


def test_interaction_adds_the_product_term_if_the_model_lacks_it():
    without, with_it = (
        om.fit(f"y ~ age + sex {sign} smoke", TABLE).interaction("smoke", "sex") for sign in "+*"
    )
    assert without["upper"] == close(with_it["upper"])
    assert "refitted" in without.notes[0]


def test_predict_interval_is_statsmodels():
    table = MODEL.predict_interval(TABLE, level=0.9)
    assert np.column_stack([table["lower"], table["upper"]]) == close(
        PEER.get_prediction().conf_int(alpha=0.1)
    )


def test_the_delta_method_is_withheld_where_it_rests_on_a_separated_term():
    table = TABLE.assign(rare=(TABLE.y == 1) & (TABLE.index < 8))
    model = quietly(om.fit, "y ~ rare + sex", table)
    assert np.isnan(model.effects("rare")["lower"]).tolist() == [False, True, True, True]
    assert not np.isnan(model.effects("sex")["lower"]).any()
