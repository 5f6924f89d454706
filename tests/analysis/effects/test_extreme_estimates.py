"""A column with a tiny range has a huge slope, and finite estimates still print as finite."""

import re

import numpy as np
import pytest
from scipy.special import expit, log_expit, logsumexp

import oddsmith as om

RANDOM = np.random.default_rng(0)
GRAVITY, AGE = RANDOM.uniform(1.005, 1.025, 2_000), RANDOM.normal(size=2_000)
EVENT = RANDOM.random(2_000) < expit(900 * (GRAVITY - 1.015) + AGE)
MODEL = om.fit("y ~ gravity + age", {"y": EVENT, "gravity": GRAVITY, "age": AGE})


def log_risk(gravity, sign=1):
    intercept, slope, of_age = MODEL.coefficients()["coef"]
    return logsumexp(log_expit(sign * (intercept + slope * gravity + of_age * AGE)), b=1 / len(AGE))


def test_a_curve_far_outside_the_range_keeps_its_logits():
    values = [0, 1.015, 1.04, 1.1, 2]
    table = MODEL.curve("gravity", values=values)
    assert table.data.logs["risk"] == pytest.approx([log_risk(x) - log_risk(x, -1) for x in values])
    assert np.isfinite([table["risk_lower"], table["risk_upper"]]).all()
    assert not re.search(r"inf|[ (]0(\.0+)?%|[ (]0(\.0+)? \(|100(\.0+)?%", str(table))


@pytest.mark.parametrize("values", [[0, 1], [1, 0], [0, 2]])
def test_a_risk_ratio_survives_a_risk_that_underflows(values):
    table = MODEL.effects("gravity", values=values)
    assert table.data.logs["estimate"][-1] == pytest.approx(
        log_risk(values[1]) - log_risk(values[0])
    )
    assert not re.search(r"inf| 0 \(", str(table))
    assert table["lower"][values.index(0)] == 0


def test_a_narrow_curve_prints_distinct_values():
    printed = re.findall(r"^\s*(1\.0\d+) ", str(MODEL.curve("gravity")), re.MULTILINE)
    assert len(set(printed)) == len(printed) > 10
