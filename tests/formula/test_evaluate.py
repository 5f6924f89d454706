import itertools

import duckdb
import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.type_check import factor_kind
from oddsmith.io.open_source import open_source


def values(text, **columns):
    source, node = open_source(columns), parse_expression(text)
    kinds = {name: source.field(name).kind for name in columns}
    factor_kind(node, kinds)
    (batch,) = source.batches(kinds)
    column = Evaluator(batch).value(node)
    found = (
        [column.labels[code] for code in column.values] if column.labels else column.values.tolist()
    )
    gaps = [False] * len(found) if column.missing_mask is None else column.missing_mask
    return [None if gap else value for value, gap in zip(found, gaps, strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        "a > 0 and b > 0",
        "a > 0 or b > 0",
        "not a > 0 or b > 0 and not a = b",
        "not (a > 0 and b <= 0)",
        "a in [0, 2] or b not in [1]",
        "a + b * 2 - 1 >= 1",
        "a > 0 and true",
    ],
)
def test_logic_is_sqls(text):
    table = pd.DataFrame(itertools.product([0.0, 1.0, np.nan], repeat=2), columns=["a", "b"])
    sql = text.replace("[", "(").replace("]", ")")
    expected = [row[0] for row in duckdb.from_df(table).select(sql).fetchall()]
    assert values(text.replace(" = ", " == "), a=table.a, b=table.b) == expected


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("x >= 5 and not missing(x)", [4, 5, None], [False, True, False]),
        ("18 <= x < 65", [17, 18, 65, None], [False, True, False, None]),
        ("x >= 1.7", np.float32([1.7, 1.6]), [True, False]),
        ("1.7 < x", np.float32([1.7, 1.8]), [False, True]),
        ("x in [1.7]", np.float32([1.7, 1.8]), [True, False]),
        ("x == 9007199254740993", np.int64([2**53, 2**53 + 1]), [False, True]),
        ("x < 1000", np.int8([100]), [True]),
        ("I(x * x)", np.int8([100]), [10_000]),
        ("I(-x^2)", np.uint8([3]), [-9]),
        ("I(2^x^2 / 4 / 2)", [3], [64]),
        ("I(x^0)", [None, 2.0], [None, 1]),
        ("bins(x, [40, 65])", [39, 40, 65, None], ["<40", "40 to <65", ">=65", None]),
        ("bins(x, [1.7], missing=True)", np.float32([1.7, np.nan]), [">=1.7", "(missing)"]),
        ("bins(x, [0], special=[-9])", [-9, -1], ["=-9", "<0"]),
        ("groups(x, [['a', 'b']])", ["a", "b", "c", None], ["a, b", "a, b", "c", None]),
        ("groups(x, [['a'], ['b']], other='b', missing=True)", ["c", None], ["b", "(missing)"]),
        ("C(x)", [2.0, 10.5, None], ["2", "10.5", None]),
        ("lower(x)", ["Ab", "aB", None], ["ab", "ab", None]),
        ("x == 'yes'", ["YES", "No", "Yes"], [True, False, True]),
        ("x != 'a'", ["a", "b", None], [False, True, None]),
        ("year(x)", ["1969-12-31", "2024-02-29", None], [1969, 2024, None]),
        ("days(x)", ["1970-01-11"], [10]),
        ("x >= '2024-01-01'", ["2023-12-31", "2024-01-01"], [False, True]),
    ],
)
def test_values(text, x, expected):
    assert values(text, x=x) == expected


@pytest.mark.parametrize(
    ("text", "x", "words"),
    [
        ("log(x)", [1, 0], "row 2, where 'x' is 0. A logarithm needs a positive"),
        ("sqrt(x)", [-1], "row 1"),
        ("I(x / x)", [1, 0], "row 2"),
        ("x > 1", [1, None, -np.inf], "'x' has the infinite value -inf in row 3"),
        ("x == 'white'", ["white", "White"], "differ only by letter case"),
    ],
)
def test_a_value_with_no_meaning_is_an_error(text, x, words):
    with pytest.raises(om.OddsmithError, match=words):
        values(text, x=x)
