import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from example_tables import INF, NAN, long_table, ratio_table
from oddsmith.core.table import Format
from oddsmith.present.formatting import (
    format_for_screen,
    format_interval,
    format_table,
    format_value,
    plain_values,
    safe_text,
)

VALUES = {
    Format.RATIO: [
        (0.009472, "0.00947"),
        (0.9812, "0.98"),
        (2.2381, "2.24"),
        (15.04, "15.0"),
        (9.996, "10.0"),
        (171.3, "171"),
        (48113.3, "48,113"),
        (6.871e8, "6.87e+08"),
        (3.2e-9, "3.20e-09"),
        (1.0004, "1.0004"),
        (0.9996, "0.9996"),
        (1, "1.00"),
        (1 + 1e-13, "1.00"),
        (0.125, "0.13"),
        (0, "0"),
        (INF, "inf"),
        (NAN, "-"),
    ],
    Format.NUMBER: [
        (-4.65912, "-4.659"),
        (0.74621, "0.746"),
        (1.49999, "1.500"),
        (1.5, "1.5"),
        (2020.0, "2020"),
        (1234567.8, "1,234,568"),
        (6.871e8, "6.87e+08"),
        (-0.0, "0"),
        (-INF, "-inf"),
        (None, "-"),
    ],
    Format.PERCENT: [
        (0.9978, "99.8%"),
        (1 / 16, "6.3%"),
        (0, "0.0%"),
        (-0.0, "0.0%"),
        (1, "100.0%"),
        (0.00012, "0.012%"),
        (0.9997, "99.97%"),
        (1e-30, "<0.001%"),
        (1 - 2**-53, ">99.999%"),
        (-0.013, "-1.3%"),
    ],
    Format.P: [
        (0.321, "0.32"),
        (0.048, "0.048"),
        (0.0496, "0.0496"),
        (0.0503, "0.0503"),
        (0.05, "0.050"),
        (0.0499999999, "0.04999"),
        (0.00096, "<0.001"),
        (0, "<0.001"),
        (0.998, ">0.99"),
        (1, "1.00"),
    ],
    Format.COUNT: [(1234, "1,234"), (1234.0, "1,234"), (12.46, "12.5"), (0.02, "0.02")],
    Format.TEXT: [(np.True_, "yes"), (False, "no"), (None, ""), (2.0, "2"), (2020, "2020")],
}


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [(format, *case) for format, cases in VALUES.items() for case in cases],
)
def test_values_round_as_journals_do(format, value, text):
    assert format_value(value, format) == text


@pytest.mark.parametrize(
    ("values", "format", "text"),
    [
        ((2.2381, 1.0114, 4.9526), Format.RATIO, "2.24 (1.01-4.95)"),
        ((1.00041, 0.99962, 1.00121), Format.RATIO, "1.0004 (0.9996-1.0012)"),
        ((1.00000021, 1.00000011, 1.00000032), Format.RATIO, "1.00000021 (1.00000011-1.00000032)"),
        ((2.2381, 1.004, 4.9526), Format.RATIO, "2.24 (1.004-4.95)"),
        ((1.00002, 0.5, 2), Format.RATIO, "1.00 (0.50-2.00)"),
        ((0, 0, 2.5), Format.RATIO, "0 (0-2.50)"),
        ((INF, 312.4, INF), Format.RATIO, "inf (312-inf)"),
        ((2.2381, NAN, NAN), Format.RATIO, "2.24"),
        ((2.2381, 1.5, NAN), Format.RATIO, "2.24 (1.50 to -)"),
        ((0.002, 1.2e-6, 0.5), Format.RATIO, "0.00200 (1.20e-06 to 0.50)"),
        ((0.3121, -0.1234, 0.7476), Format.NUMBER, "0.312 (-0.123 to 0.748)"),
        ((1.0, 0.83712, 1.16288), Format.NUMBER, "1.000 (0.837-1.163)"),
        ((0.0, -0.21341, 0.21341), Format.NUMBER, "0.000 (-0.213 to 0.213)"),
        ((0.75, 0.41234, 1.0), Format.NUMBER, "0.750 (0.412-1)"),
        ((0, 0, 0.20001), Format.NUMBER, "0 (0-0.200)"),
        ((23, 19.25, 26), Format.NUMBER, "23 (19.25-26)"),
        ((0.31204, 0.31192, 0.31216), Format.PERCENT, "31.204% (31.192%-31.216%)"),
    ],
)
def test_intervals(values, format, text):
    assert format_interval(*values, format) == text


def number(text):
    return float(text.replace(",", "").removesuffix("%"))


@given(st.floats(), st.floats(), st.floats(), st.sampled_from(list(Format)[1:]))
def test_any_floats_give_short_ascii(estimate, lower, upper, format):
    text = format_interval(estimate, lower, upper, format)
    assert text.isascii()
    assert 0 < len(text) < 80


@given(st.floats(-600, 600), st.sampled_from([Format.RATIO, Format.NUMBER]))
def test_text_reads_back_close_to_the_value(power, format):
    value = math.exp(power)
    assert number(format_value(value, format)) == pytest.approx(value, rel=0.05, abs=0)


@given(st.floats(-3, 3), st.floats(-8, 1))
def test_limits_stay_apart_and_on_their_side_of_one(coef, power):
    lower, upper = math.exp(coef - 10**power), math.exp(coef + 10**power)
    text = format_interval(math.exp(coef), lower, upper, Format.RATIO)
    limits = text.partition("(")[2][:-1]
    low, high = map(number, limits.split(" to " if " to " in limits else "-"))
    assert low < high
    for shown, true in ((low, lower), (high, upper)):
        assert abs(true - 1) < 1e-9 or np.sign(shown - 1) == np.sign(true - 1)


@given(st.floats(0, 1, exclude_min=True, exclude_max=True) | st.floats(0.999, 0.9999999))
def test_an_uncertain_event_never_looks_certain(share):
    text = format_value(share, Format.PERCENT)
    assert text[0] in "<>" or 0 < number(text) < 100


@given(st.floats(0.049, 0.051))
def test_p_stays_on_its_side_of_five_percent(p):
    assert (number(format_value(p, Format.P)) < 0.05) == (p < 0.05)


def test_a_table_becomes_rows_of_text():
    assert format_table(ratio_table()).rows == [
        ("race[white]", "23/96", "reference", "0", "-"),
        ("race[black]", "29/115", "2.24 (1.01-4.95)", "0.806", "0.0496"),
        ("lwt", "", "0.985 (0.971-0.998)", "-0.0154", "<0.001"),
        ("copy", "", "aliased", "-", "-"),
    ]
    assert format_table(ratio_table(), [3]).rows == [("copy", "", "aliased", "-", "-")]


def test_a_screen_shows_the_ends_of_a_long_table():
    assert len(format_for_screen(long_table(60)).rows) == 60
    cells = format_for_screen(long_table(1_000_000))
    assert [row[0] for row in cells.rows[19:22]] == ["19", "...", "999,980"]
    assert cells.notes[0].startswith("999,960 of 1,000,000 rows are not shown")


def test_a_float32_keeps_the_digits_it_was_typed_with():
    assert plain_values(np.array([1.7], dtype=np.float32)) == [1.7]


def test_only_control_characters_are_rewritten():
    assert safe_text("\x1b]0;x\x07\x9b\r\ud800") == "\\x1b]0;x\\x07\\x9b\\r\\ud800"
    assert safe_text("[red] 花\u3000弁 a\\b") == "[red] 花\u3000弁 a\\b"
