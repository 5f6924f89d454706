import pytest
from formulaic import Formula
from hypothesis import given
from hypothesis import strategies as st

import oddsmith as om
from answers import quietly
from oddsmith.formula.parser import parse_expression, parse_formula
from oddsmith.formula.terms import expand_terms
from oddsmith.formula.tree import Name, Text, quoted_name, quoted_text, unparse
from oracles import patients

TABLE = patients(120).assign(**{"petal length": 1.0, "seen": "2024-01-31"})


def terms_of(right):
    found = expand_terms(parse_formula(f"y ~ {right}").right, lambda: "abc")
    names = [":".join(unparse(found.factors[at]) for at in term) for term in found.terms]
    return ["1"] * found.intercept + names


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("a*b", "1|a|b|a:b"),
        ("(a + b):c", "1|a:c|b:c"),
        ("a:b + b + a", "1|b|a|a:b"),
        ("(a + b + c)^2", "1|a|b|c|a:b|a:c|b:c"),
        (". - b", "1|a|c"),
        ("a - 1", "a"),
        ("-1 + a", "a"),
        ("0 + a", "a"),
        ("a + a + a:a", "1|a"),
        ("1", "1"),
        ("((a>=5))", "1|a >= 5"),
        ("I(a**2) + I(a/10)", "1|I(a^2)|I(a / 10)"),
        ('c:(not a<-1.50 or b in [1,"x"])', "1|c:not a < -1.50 or b in [1, 'x']"),
        ("`petal length (cm)` + loan.size + 身長 + उम्र", "1|petal length (cm)|loan.size|身長|उम्र"),
    ],
)
def test_terms(right, terms):
    assert terms_of(right) == terms.split("|")


@pytest.mark.parametrize(
    ("formula", "marked", "advice"),
    [
        ("y ~ age >= 65", "age >= 65", "write (age >= 65)"),
        ("y ~ sex + age >= 65 + dose", "sex + age >= 65 + dose", "write (age >= 65)"),
        ("y ~ age^2", "age^2", "write I(age^2)"),
        ("y ~ age / 10", "age / 10", "write I(age / 10)"),
        ("y ~ agee", "agee", "Did you mean 'age'?"),
        ("y ~ . - agee", "agee", "Did you mean 'age'?"),
        ("y ~ (sex == 'mail')", "'mail'", "Did you mean 'male'"),
        ("(sex == 'mal') ~ age", "'mal'", "Did you mean 'male'"),
        ("y ~ (sex = 'male')", "=", "'=='"),
        ("y ~ (age > 5 & dose > 2)", "&", "'and'"),
        ("y ~ (age > 5 AND dose > 2)", "AND", "lower case"),
        ("y ~ (age > 5", " ", "')'"),
        ("y ~ age +", " ", "missing"),
        ("y ~ age, dose", ",", "'+'"),
        ("y ~ petal length", "length", "backticks"),
        ("y ~ factor(ward)", "factor(ward)", "C(x)"),
        ("y ~ lgo(age)", "lgo(age)", "'log'"),
        ("y ~ log(sex)", "sex", "text"),
        ("y ~ (sex > 'a')", "sex", "in ['a', 'b']"),
        ("y ~ (smoke and age > 5)", "smoke", "smoke == 1"),
        ("y ~ bins(age, [65, 40])", "[65, 40]", "each above the last"),
        ("y ~ spline(age, 2)", "2", "3 to 20 knots"),
        ("y ~ 'age'", "'age'", "backticks"),
        ("y ~ seen", "seen", "year(seen)"),
        ("y ~ (seen > '31/01/2024')", "'31/01/2024'", "year, month, day"),
        ("y ~ age + y", "y", "outcome"),
        ("y + age", "y", "'~'"),
        ("y ~ __import__('os')", "__import__('os')", "no function"),
    ],
)
def test_a_mistake_gets_a_caret_and_advice(formula, marked, advice):
    with pytest.raises(om.OddsmithError) as caught:
        om.fit(formula, TABLE)
    *message, line, carets = str(caught.value).split("\n")
    assert advice in message[0]
    assert (line + " ")[carets.index("^") : len(carets)] == marked


_RIGHT_SIDES = st.recursive(
    st.sampled_from("abcd"),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+:*"), inner),
    max_leaves=8,
)


@given(_RIGHT_SIDES, st.sampled_from(["", " - a", " - a:b", " - 1"]))
def test_formulas_expand_as_formulaic_expands_them(right, removal):
    theirs = [{str(factor) for factor in term.factors} for term in Formula(right + removal)]
    ours = [set(term.split(":")) for term in terms_of(right + removal)]
    assert sorted(map(sorted, ours)) == sorted(map(sorted, theirs))


_PIECES = (
    "age sex y smoke seen 1 0 2.5 'male' `x` ( ) ( ) [ ] , + - * / ^ : . ~ = == < >= and or not in "
    "true"
)
_FUNCTIONS = "I( C( log( bins( groups( spline( missing( lower( year( knots= missing="


@given(
    st.text()
    | st.lists(st.sampled_from(f"{_PIECES} {_FUNCTIONS}".split()), max_size=9).map(" ".join)
)
def test_any_text_ends_in_a_model_or_our_error(text):
    for formula in (text, f"y ~ {text}", f"y ~ ({text})", f"y ~ I({text})", f"{text} ~ age"):
        try:
            assert quietly(om.fit, formula, TABLE).n == len(TABLE)
        except om.OddsmithError as error:
            assert str(error)


@given(st.text())
def test_any_name_or_text_can_be_written(text):
    assert parse_expression(quoted_name(text)) == Name(text)
    assert parse_expression(quoted_text(text)) == Text(text)


@pytest.mark.parametrize(
    "right",
    [
        "(" * 5000 + "age" + ")" * 5000,
        "I(" + "-" * 5000 + "age)",
        "age + " * 100_000,
        "*".join(f"x{i}" for i in range(40)),
    ],
    ids=["nesting", "signs", "length", "terms"],
)
def test_limits(right):
    with pytest.raises(om.OddsmithError, match=r"limit|nested more than"):
        om.fit(f"y ~ {right}", TABLE)


def test_two_thousand_terms_expand():
    assert len(terms_of(" + ".join(f"(x >= {at})" for at in range(2000)))) == 2001
