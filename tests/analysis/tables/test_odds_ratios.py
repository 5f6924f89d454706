import numpy as np
import pytest

import oddsmith as om
from answers import by_term, close, quietly
from oracles import firth, glm, patients, with_one

TABLE = patients()


def test_counts_and_reference_rows():
    table = om.fit("y ~ sex + (age >= 60) + dose", TABLE).odds_ratios()
    assert table["term"].tolist() == [
        "sex[female]",
        "sex[male]",
        "not (age >= 60)",
        "age >= 60",
        "dose",
    ]
    groups = [
        TABLE.sex == "female",
        TABLE.sex == "male",
        TABLE.age < 60,
        TABLE.age >= 60,
        TABLE.dose > 0,
    ]
    assert table["events"].tolist() == [TABLE.y[each].sum() for each in groups]
    assert table["n"].tolist() == [each.sum() for each in groups]
    assert table["odds_ratio"][table["reference"]].tolist() == [1, 1]


def test_crude_ratios_use_the_same_rows_and_errors():
    gappy = TABLE.assign(dose=TABLE.dose.where(TABLE.index >= 50))
    table, rest = (
        quietly(om.fit, "y ~ age + dose", gappy, robust=True).odds_ratios(crude=True, level=0.9),
        TABLE[50:],
    )
    alone = glm(with_one(rest.age), rest.y, cov_type="HC0")
    expected = [*np.exp([alone.params[1], *alone.conf_int(0.1)[1]]), alone.pvalues[1]]
    assert [table[f"crude_{name}"][0] for name in ("odds_ratio", "lower", "upper", "p")] == close(
        expected
    )


def test_a_separated_crude_fit_gets_firths_estimate():
    data = TABLE.assign(rare=(TABLE.y == 0) & (TABLE.index < 12))
    table = quietly(om.fit, "y ~ age + rare", data).odds_ratios(crude=True)
    (a, b), (c, d) = (
        data.y[data.rare == each].value_counts().reindex([1, 0], fill_value=0) + 0.5
        for each in (True, False)
    )
    assert by_term(table, "crude_odds_ratio")["rare"] == close(a * d / (b * c))
    assert by_term(table, "crude_odds_ratio")["age"] == close(
        np.exp(glm(with_one(data.age), data.y).params[1])
    )
    assert "separated for rare" in table.notes[-1]


@pytest.mark.parametrize(
    ("method", "interval", "wald"),
    [("auto", None, True), ("auto", "profile", False), ("firth", None, False)],
)
def test_crude_wald_limits_beside_profile_ones_are_named(method, interval, wald):
    data = TABLE.assign(rare=(TABLE.y == 0) & (TABLE.index < 12))
    table = quietly(om.fit, "y ~ age + rare", data, method=method).odds_ratios(True, interval)
    limits = np.exp(glm(with_one(data.age), data.y).conf_int()[1])
    assert table.notes[0].startswith("Profile-likelihood intervals")
    assert np.allclose([table["crude_lower"][0], table["crude_upper"][0]], limits, 1e-7) == wald
    assert any("interval and p-value are Wald's" in each for each in table.notes) == wald


def test_units_and_labels():
    model = om.fit("y ~ age + dose + sex", TABLE)
    table = model.odds_ratios(
        per={"age": -10, "dose": "sd"}, labels={"age": "Age", "sex": "Sex", "sex[male]": "Men"}
    )
    assert table["odds_ratio"][:2] == close(
        np.exp([-10 * model.coef["age"], TABLE.dose.std() * model.coef["dose"]])
    )
    assert table["lower"][0] == close(model.odds_ratios()["upper"][0] ** -10)
    assert table["label"].tolist() == [
        "Age, per -10",
        f"dose, per SD ({TABLE.dose.std():.3g})",
        "Sex: female",
        "Sex: Men",
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"per": {"sex": 2}},
        {"per": {"age": 0}},
        {"labels": {"agee": "A"}},
        {"level": 95},
        {"interval": "exact"},
    ],
)
def test_bad_options(options):
    with pytest.raises(om.OddsmithError):
        om.fit("y ~ age + sex", TABLE).odds_ratios(**options)


def test_a_main_effect_inside_an_interaction_says_where_it_holds():
    labels = by_term(om.fit("y ~ sex*age + dose", TABLE).odds_ratios(), "label")
    assert (labels["age"], labels["sex[male]"], labels["dose"]) == (
        "age (at sex = female)",
        "sex[male] (at age = 0)",
        "dose",
    )


@pytest.mark.parametrize("rows", [300, 70_000])
def test_crude_ratios_of_every_kind_of_term_are_statsmodels(rows):
    table = patients(rows).assign(stamp=lambda t: 1.7e9 + 60 * t.dose)
    model = om.fit("y ~ age + stamp + smoke + ward", table, reference={"ward": "c"})
    found = model.odds_ratios(crude=True).to_pandas().query("not reference")
    wards = [table.ward == ward for ward in "abdefg"]
    terms = [[table.age], [table.stamp - 1.7e9], [table.smoke], wards]
    peers = [glm(with_one(*columns), table.y) for columns in terms]
    limits = np.exp(np.vstack([np.asarray(peer.conf_int())[1:] for peer in peers]))
    np.testing.assert_allclose(found[["crude_lower", "crude_upper"]], limits, rtol=1e-7)


def test_a_number_that_separates_alone_gets_firths_crude_ratio():
    table = patients(60).assign(leak=lambda t: t.y + t.weight / 10)
    found = quietly(om.fit, "y ~ age + leak", table).odds_ratios(crude=True)
    alone = [glm(with_one(table.age), table.y).params, firth(with_one(table.leak), table.y)[0]]
    slopes = [np.asarray(each)[1] for each in alone]
    np.testing.assert_allclose(np.log(found["crude_odds_ratio"]), slopes, rtol=1e-4)
    assert "separated for leak" in found.notes[-1]
