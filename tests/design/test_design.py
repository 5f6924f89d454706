"""What is learned from the data: the event, the levels, the coding and the rows dropped."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import oddsmith as om
from answers import close, quietly
from oracles import glm, numbers, patients

TABLE = patients()


@pytest.mark.parametrize(
    "right",
    [
        "sex*ward",
        "ward*age",
        "age + ward:age",
        "ward + ward:sex",
        "ward:age - 1",
        "sex + ward - 1",
        "ward*age*sex",
        "sex:ward - 1",
        "C(count)*log(dose) + age:dose",
    ],
)
def test_coding_spans_what_formulaic_spans(right):
    table = patients(3000)
    x = formulaic.model_matrix(right, table)
    model = om.fit(f"y ~ {right}", table)
    assert len(model.coef) == x.shape[1]
    assert model.predict(table) == close(glm(x, table.y).fittedvalues)


def test_names_and_order_are_rs():
    model = om.fit("y ~ sex*C(count) + sex:(age >= 60) + (age >= 60) + I(age/10)", TABLE)
    assert list(model.coef) == [
        *("Intercept", "sex[male]", "count[2]", "count[3]", "age >= 60", "I(age / 10)"),
        *("sex[male]:count[2]", "sex[male]:count[3]", "sex[male]:age >= 60"),
    ]


@pytest.mark.parametrize("rows", [400, 40_000])
def test_each_coefficient_of_an_interaction_is_its_own(rows):
    table = patients(rows)
    model = om.fit("y ~ ward*sex + ward:age", table, reference={"ward": "c"})

    def column(part):
        name, _, level = part.rstrip("]").partition("[")
        return table[name] == level if level else table.get(name, pd.Series(1, table.index))

    x = np.array(
        [np.prod([column(part) for part in name.split(":")], axis=0) for name in model.coef]
    )
    expected = glm(x.T, table.y)
    assert numbers(model.coef) == close(expected.params)
    assert numbers(model.se) == close(expected.bse)


@pytest.mark.parametrize(
    ("levels", "term", "names"),
    [
        (["b", "B2", "a"], "x", ["x[a]", "x[b]"]),
        ([10, 9, 2], "C(x)", ["x[9]", "x[10]"]),
        (["10", "9", "2"], "C(x)", ["x[9]", "x[10]"]),
        (["1", "2", "3+"], "C(x)", ["x[2]", "x[3+]"]),
        (["no", "Yes", "YES"], "x", ["x[Yes]"]),
        (["a", "A", "b"], "C(x)", ["x[a]", "x[b]"]),
        (["a", "A", "b"], "lower(x)", ["lower(x)[b]"]),
        (
            pd.Categorical(["low", "mid", "high"], ["none", "low", "mid", "high"]),
            "x",
            ["x[mid]", "x[high]"],
        ),
        ([70, 50, 30], "bins(x, [10, 40, 65])", ["x[40 to <65]", "x[>=65]"]),
    ],
)
def test_the_reference_is_the_lowest_level_present(levels, term, names):
    table = pd.DataFrame({"x": levels}).loc[[0, 1, 2] * 4].assign(y=[0] * 6 + [1] * 6)
    assert list(om.fit(f"y ~ {term}", table).coef)[1:] == names


def test_a_level_only_in_dropped_or_empty_rows_is_no_level():
    table = TABLE.assign(age=TABLE.age.where(TABLE.ward != "a"), count=(TABLE.ward != "b") * 1)
    model = quietly(om.fit, "y ~ ward + age", table, counts="count")
    assert model.coef == close(om.fit("y ~ ward + age", TABLE[TABLE.ward > "b"]).coef)
    assert model.n_dropped == (TABLE.ward == "a").sum()


@pytest.mark.parametrize(
    ("values", "left", "event"),
    [
        ([False, True], "y", None),
        (["No", "YES"], "y", None),
        (["FALSE", "true"], "y", None),
        (pd.Categorical([0, 1], [1, 0]), "y", None),
        (["good", "bad"], "y", "bad"),
        (["good", "bad"], "(y == 'bad')", None),
        ([2, 1], "y", 1),
        ([2, 1], "y", "1"),
        ([1, 0], "y", 0),
        ([True, False], "y", False),
        (["yes", "no"], "y", "NO"),
    ],
)
def test_the_event(values, left, event):
    table = TABLE.assign(y=pd.Series(values)[TABLE.y].array)
    assert om.fit(f"{left} ~ age", table, event=event).coef == close(om.fit("y ~ age", TABLE).coef)


@pytest.mark.parametrize("option", ["counts", "weights", "offset", "cluster"])
def test_a_gap_in_an_option_column_drops_its_row(option):
    table = TABLE.assign(count=TABLE["count"].where(TABLE.index >= 7))
    if option == "cluster":  # Enough clusters for intervals.
        table["count"] += 10 * (table.index % 4)
    with pytest.warns(om.OddsmithWarning, match=r"Dropped 7 rows .*\(count: 7\)") as caught:
        model = om.fit("y ~ age", table, **{option: "count"})
    complete = om.fit("y ~ age", table[7:], **{option: "count"})
    assert (model.coef, model.se) == (close(complete.coef), close(complete.se))
    assert (len(caught), caught[0].filename) == (1, __file__)


def test_a_dot_leaves_out_the_outcome_and_the_options():
    table = TABLE[["y", "age", "count"]].assign(ID=[f"p{at}" for at in TABLE.index])
    assert list(om.fit("y ~ . - id", table, counts="count").coef) == ["Intercept", "age"]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("count ~ age", {}, r"'count' has the values 1, 2 and 3.*event=\d.*trials="),
        ("sex ~ age", {}, r"'female' and 'male'.*event='\w*male'"),
        ("sex ~ age", {"event": "mail"}, "Did you mean 'male'"),
        ("(age > 500) ~ sex", {}, "none of the 400 rows"),
        ("y ~ typo", {}, "'male' and 'male.' differ only in how they were typed"),
        ("y ~ (sex == 1 or age > 70)", {}, "'sex' has no level 1. The levels are 'female' and"),
        ("unknown ~ age", {}, "'N/A' in row 1.*missing='N/A'"),
        ("unknown ~ age", {"event": "male"}, r"'N/A' in row 1.*C\(unknown\)"),
        ("y ~ id", {}, "identifier"),
        ("y ~ mixed", {}, r"differ only by letter case. Write lower\(mixed\)"),
        ("y ~ age", {"counts": "weight"}, r"'weight' has .* in row 1.*whole.*weights="),
        ("y ~ age", {"weights": "minus"}, "'minus' has -1 in row 1"),
        ("count ~ age", {"trials": "smoke"}, "from 0 to the trials"),
        ("y ~ age", {"counts": [1, 2]}, "name of a column"),
        ("y ~ age", {"offset": "dos"}, "offset='dos'.*'dose'"),
        ("y ~ sex", {"reference": {"sex": "mal"}}, "Did you mean 'male'"),
        ("y ~ count", {"reference": {"count": 2}}, r"C\(x\)"),
        ("y ~ age", {"method": "frith"}, "Did you mean 'firth'"),
        ("y ~ age + empty", {}, r"no rows to fit.*empty: 400"),
        ("y ~ C(age):C(dose)", {}, "coefficients; the limit is 10,000"),
    ],
)
def test_bad_data_or_options_get_a_clear_error(formula, options, words):
    mixed = TABLE.sex.where(TABLE.index > 0, "Male")
    table = TABLE.assign(
        id=[f"p{at}" for at in TABLE.index],
        mixed=mixed,
        unknown=mixed.replace("Male", "N/A"),
        typo=mixed.replace("Male", "male."),
        minus=-1,
        empty=np.nan,
    )
    with pytest.raises(om.OddsmithError, match=words):
        om.fit(formula, table, **options)


def test_too_many_levels_are_refused():
    with pytest.raises(om.OddsmithError, match=r"more than 10,000 levels.*identifier"):
        om.fit("y ~ C(dose)", patients(12_000))


@pytest.mark.parametrize(
    ("knots", "shares"),
    [(3, [0.1, 0.5, 0.9]), (4, [0.05, 0.35, 0.65, 0.95]), (5, [0.05, 0.275, 0.5, 0.725, 0.95])],
)
def test_a_spline_is_natural_with_harrells_knots(knots, shares):
    model, places = om.fit(f"y ~ spline(dose, {knots})", TABLE), np.quantile(TABLE.dose, shares)
    basis = CubicSpline(places, np.eye(knots), bc_type="natural")

    def natural(x):
        inside = np.clip(x, places[0], places[-1])
        return basis(inside) + basis(inside, 1) * (x - inside)[:, None]

    new = np.array([-20, 0.1, 3, 9, 60])
    expected = glm(natural(TABLE.dose.to_numpy()), TABLE.y).predict(natural(new))
    assert model.predict({"dose": new}) == close(expected)


@pytest.mark.parametrize("term", ["days(x)", "(x > '2020-01-01')"])
@pytest.mark.parametrize("rows", ["", "0,\n1,NA\n"])
def test_an_empty_column_is_not_called_a_number_column(tmp_path, term, rows):
    (tmp_path / "empty.csv").write_text(f"y,x\n{rows}")
    with pytest.raises(om.OddsmithError, match="Column 'x' has no values"):
        om.fit(f"y ~ {term}", tmp_path / "empty.csv")
