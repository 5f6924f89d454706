"""A random small table gives the same fit from a CSV, a workbook and a frame."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import quietly

NAMES = ["a", "b", "North", "Average", "Max", "Min", "SD", "Count", "Source", "Note", "Site 2"]


def dose_series(random):
    """Small, regular numbers, so that the last row often holds sums by chance."""
    rows = random.integers(3, 7)
    dose = [np.arange(rows), np.arange(1, rows + 1), 2 ** np.arange(rows)][random.integers(3)]
    dead = np.sort(random.integers(1, 4, rows))
    if random.random() < 0.5:
        dead[-1] = dead[:-1].sum()
    return {"dose": dose, "n": np.full(rows, 20), "dead": dead}, "dead ~ dose", {"trials": "n"}


def counts(random):
    rows = random.integers(2, 7)
    y = random.integers(1, 5, rows)
    n = y + random.integers(1, 5, rows)
    if random.random() < 0.3:
        y[-1], n[-1] = y[:-1].sum(), n[:-1].sum()
    return (
        {"g": random.choice(NAMES, rows, replace=False), "y": y, "n": n},
        "y ~ g",
        {"trials": "n"},
    )


def frequencies(random):
    table = {"x": ["no", "no", "yes", "yes"], "y": [0, 1, 0, 1], "k": random.integers(1, 6, 4)}
    return table, "y ~ x", {"counts": "k"}


def patients(random):
    rows = random.integers(12, 70)
    age = np.where(random.random(rows) < 0.15, np.nan, random.integers(200, 900, rows) / 10)
    levels = [["Total", "Subtotal", "Partial"], ["Poor", "Average", "Good"], ["All", "Some", "Few"]]
    level = random.permutation(np.resize(levels[random.integers(3)], rows))
    table = {"id": np.arange(1, rows + 1), "age": age, "level": level}
    return table | {"y": random.permutation(np.arange(rows) % 2)}, "y ~ age", {}


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("make", [dose_series, counts, frequencies, patients])
def test_the_same_fit_from_each_source(tmp_path, make, seed):
    random = np.random.default_rng(seed)
    table, formula, options = make(random)
    frame = pd.DataFrame(table)[random.permutation(list(table))]
    expected = quietly(om.fit, formula, frame, **options)
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    for path in (tmp_path / "data.csv", tmp_path / "data.xlsx"):
        model = quietly(om.fit, formula, path, **options)
        assert (model.n, model.n_dropped) == (expected.n, expected.n_dropped)
        assert model.coef == pytest.approx(expected.coef)
        assert len(quietly(model.predict, path)) == len(frame)
