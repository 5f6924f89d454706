"""Firth's estimates are those of the highest mode, against SciPy from many starts."""

import numpy as np
import pytest

import oddsmith as om
from answers import quietly
from oracles import firth, numbers, penalised, with_one


def separated(seed):
    random = np.random.default_rng(seed)
    rows, width = random.choice([10, 20, 40]), random.integers(1, 4)
    x = random.normal(size=(rows, width))
    x[:, 0] = np.exp(x[:, 0])
    score = x @ random.normal(size=width)
    return x, (score > np.median(score)).astype(float)


@pytest.mark.parametrize("seed", [34, 41, 76, 112, 113, 224])
def test_the_highest_of_several_modes_is_found(seed):
    columns, y = separated(seed)
    x, random = with_one(*columns.T), np.random.default_rng(seed)
    nearest, lower = firth(x, y)
    with np.errstate(all="ignore"):
        starts = nearest * random.uniform(0.5, 6, (12, 1)) + random.normal(size=(12, x.shape[1]))
        highest = np.nanmax([firth(x, y, start=start)[1] for start in starts])
    assert highest > lower + 1e-3
    table = {"y": y} | {f"x{at}": column for at, column in enumerate(columns.T)}
    model = quietly(om.fit, "y ~ .", table, method="firth")
    assert penalised(numbers(model.coef), x, y) == pytest.approx(highest, abs=1e-7)
    intervals = model.coefficients()
    assert (intervals["lower"] < numbers(model.coef)).all()
    assert (numbers(model.coef) < intervals["upper"]).all()
