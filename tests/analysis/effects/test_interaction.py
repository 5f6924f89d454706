"""Additive interaction, against the closed form for a table of counts."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import oddsmith as om

RISKS = {(0, 0): 0.05, (1, 0): 0.1, (0, 1): 0.2, (1, 1): 0.4}


def trial(flip_a, flip_b):
    rows = [
        (a ^ flip_a, b ^ flip_b, int(person < 200 * risk))
        for (a, b), risk in RISKS.items()
        for person in range(200)
    ]
    return om.fit("y ~ a*b", pd.DataFrame(rows, columns=["a", "b", "y"])).interaction("a", "b")


@pytest.mark.parametrize(("flip_a", "flip_b"), list(product((0, 1), repeat=2)))
def test_additive_measures_start_from_the_lowest_risk_however_exposures_are_coded(flip_a, flip_b):
    table, plain = trial(flip_a, flip_b), trial(0, 0)
    risks = np.array(list(RISKS.values()))
    for suffix, scale in (("", risks / (1 - risks)), ("_risk", risks)):
        for name, base in (("reri", 0), ("attributable_proportion", 3)):
            (at,) = np.flatnonzero(table["measure"] == name + suffix)
            assert table["estimate"][at] == pytest.approx(scale @ [1, -1, -1, 1] / scale[base])
            assert table["se"][at] == pytest.approx(plain["se"][at])
            assert (table["a"][at], table["b"][at]) == (str(1 - flip_a), str(1 - flip_b))
    noted = f"lowest risk: a = {flip_a}, b = {flip_b}" in " ".join(table.notes)
    assert noted == bool(flip_a or flip_b)
