"""Large models defer their exchanges, and must still end at the true conditions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import oddsmith as om

# Two are in one column, and one is a group of levels.
TRUE = [f"x{at} >= {2 + at % 6}" for at in range(10)] + ["x0 >= 7", "ward == 'c'"]


@pytest.mark.parametrize("max_conditions", [12, 20])
def test_many_conditions_are_all_found(max_conditions):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 10, (30_000, 12))).add_prefix("x")
    table["ward"] = random.choice(list("abc"), len(table))
    table["decoy"] = table.eval(TRUE[1]) + random.normal(0, 0.3, len(table))
    table["age"] = random.normal(size=len(table))
    log_odds = sum(0.6 * table.eval(each) for each in TRUE) + 0.3 * table["age"]
    table["y"] = random.random(len(table)) < expit(log_odds - log_odds.mean())
    found = om.find_conditions("y ~ . - age + I(age)", table, max_conditions=max_conditions)
    assert sorted(found.conditions()["term"]) == sorted(TRUE)
