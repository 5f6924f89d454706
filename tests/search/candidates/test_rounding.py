from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from oddsmith.core.batch import date_label
from oddsmith.search.candidates.rounding import roundest_between, roundest_date_between


def one(low, high, dtype=np.float64):
    return float(roundest_between(np.array([low], dtype), np.array([high], dtype))[0])


def digits(number):
    return len(Decimal(repr(number)).normalize().as_tuple().digits) if number else 0


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (4.9, 5.0, 5),
        (5.0, 5.1, 5.1),
        (4.9, 5.1, 5),
        (1.9, 3.0, 2),
        (61, 69, 65),
        (64, 72, 70),
        (-0.2, 0, 0),
        (-5.0, -4.9, -4.9),
        (-5.1, -4.9, -5),
        (99, 1234, 700),
        (2.91e-30, 3.2e-30, 3e-30),
        (1.0, 1.0000000000000002, 1.0000000000000002),
    ],
)
def test_known_gaps(low, high, expected):
    assert one(low, high) == expected


def test_float32_is_compared_at_its_own_precision():
    assert one(1.6, 1.7, np.float32) == 1.7
    assert one(1.7, 1.8, np.float32) == 1.8


@pytest.mark.parametrize("width", [32, 64])
@given(data=st.data())
def test_the_split_is_the_same(width, data):
    numbers = st.floats(allow_nan=False, allow_infinity=False, width=width)
    ends = np.sort(np.array([data.draw(numbers), data.draw(numbers)], f"float{width}"))
    assume(ends[0] < ends[1])
    assert (ends >= one(*ends, ends.dtype)).tolist() == [False, True]


@given(st.integers(-3000, 3000), st.integers(1, 400))
def test_against_trying_every_number(start, length):
    inside = range(10 * start + 1, 10 * (start + length) + 1)
    best = min(inside, key=lambda k: (digits(k), abs(k - 10 * start - 5 * length), -k))
    assert one(start / 100, (start + length) / 100) == best / 1000


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("2019-11-20", "2020-04-02", "2020-01-01"),
        ("2020-01-01", "2020-04-02", "2020-03-01"),
        ("1969-07-20", "1969-07-21", "1969-07-21"),
        ("2020-03-02T08:10", "2020-03-02T09:50", "2020-03-02 09:00:00"),
        ("2020-03-02T08:10:01", "2020-03-02T08:10:02", "2020-03-02 08:10:02"),
        ("2020-03-02T08:10:01.2", "2020-03-02T08:10:01.7", None),
    ],
)
def test_the_roundest_date(low, high, expected):
    days = np.array([[low], [high]], "datetime64[ms]").view(np.int64) / 86_400e3
    assert [date_label(each) for each in roundest_date_between(*days)] == [expected] * bool(
        expected
    )
