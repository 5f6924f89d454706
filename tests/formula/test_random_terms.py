import pytest

from oddsmith.core.errors import OddsmithError
from oddsmith.formula.parser import parse_formula


@pytest.mark.parametrize(
    ("text", "rest", "group"),
    [
        ("y ~ x + (1 | site)", "y ~ x", "site"),
        ("y ~ (1|site) + x", "y ~ 1 + x", "site"),
        ("y ~ (1 | `the site`)", "y ~ 1", "the site"),
        ("y ~ a*b + (1 | site) - 1", "y ~ a*b - 1", "site"),
        ("y ~ 0 + (1 | site) + (a == '|')", "y ~ 0 + (a == '|')", "site"),
    ],
)
def test_the_random_intercept_is_taken_out_of_the_terms(text, rest, group):
    formula = parse_formula(text, random_intercept=True)
    assert (formula.right, formula.group.name) == (parse_formula(rest).right, group)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x + (1 | a) + (1 | b)", "only one random term"),
        ("y ~ x + (x | a)", "Random slopes"),
        ("y ~ x + (1 + x | a)", "Random slopes"),
        ("y ~ x + (0 + log(x) || a)", "Random slopes"),
        ("y ~ x + (1 | a/b)", "Nested and crossed"),
        ("y ~ x + (1 | a:b)", "Nested and crossed"),
        ("y ~ x + (1 | )", "Name one column"),
        ("y ~ x * (1 | a)", "a term of its own"),
        ("y ~ x - (1 | a)", "a term of its own"),
        ("y ~ (1 | a):x", "a term of its own"),
        ("y ~ I(x + (1 | a))", "a term of its own"),
        ("y ~ x + 1 | a", "add the term"),
        ("y ~ (x > 1 | a < 2)", "Write 'or'"),
        ("y ~ ((x > 1) | (a < 2))", "Write 'or'"),
        ("(y | z) ~ x", "Write 'or'"),
    ],
)
def test_other_uses_of_the_bar_are_refused(text, message):
    with pytest.raises(OddsmithError, match=message):
        parse_formula(text, random_intercept=True)


def test_a_caller_must_ask_for_random_intercepts():
    with pytest.raises(OddsmithError, match=r"cannot be used here.*om\.fit"):
        parse_formula("y ~ x + (1 | site)")
