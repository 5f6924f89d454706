"""A category of a thousand levels is fitted through its diagonal block, with the same results."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import oddsmith as om
from answers import quietly
from oddsmith.families.binary import family
from oracles import numbers

LEVELS, ROWS = 1_010, 20_200


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, shift = random.normal(size=(2, ROWS))
    y = random.random(ROWS) < expit(x / 2)
    y[: 2 * LEVELS] = np.arange(2 * LEVELS) < LEVELS  # Each site has both outcomes.
    return pd.DataFrame(
        {
            "y": y,
            "x": x,
            "shift": shift / 4,
            "n": random.integers(1, 4, ROWS),
            "site": [f"s{at % LEVELS:04}" for at in range(ROWS)],
            "ward": random.choice(list("abcdefg"), ROWS),
            "shop": random.choice(list("uvwxyz"), ROWS),
        }
    )


def column(table, name):
    values = np.ones(len(table))
    for part in [] if name == "Intercept" else name.split(":"):
        variable, _, level = part.rstrip("]").partition("[")
        values = values * (table[variable] == level if level else table[variable]).to_numpy()
    return sparse.csc_array(values[:, np.newaxis])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ site", {}),
        ("y ~ ward + site + x + shop", {"offset": "shift", "counts": "n"}),
        ("y ~ x + site:shift", {}),
    ],
)
def test_the_score_is_zero_and_the_covariance_inverts_the_information(
    table, formula, options, monkeypatch
):
    monkeypatch.delattr(family, "maximise_likelihood")
    model = quietly(om.fit, formula, table, **options)
    coded = table.astype(dict.fromkeys(["site", "ward", "shop"], "category"))
    x = sparse.hstack([column(coded, name) for name in model.coef])
    offset, counts = (table[name].to_numpy() for name in ("shift", "n")) if options else (0, 1)
    p = expit(x @ numbers(model.coef) + offset)
    cov = np.linalg.inv(((x.T * (counts * p * (1 - p))) @ x).toarray())
    step = cov @ (x.T @ (counts * (table["y"].to_numpy() - p)))
    assert np.abs(step / numbers(model.se)).max() < 1e-6
    errors = np.sqrt(cov.diagonal())
    assert np.abs((model.cov - cov) / np.outer(errors, errors)).max() < 1e-6


def test_separation_is_still_found(table):
    with pytest.raises(om.OddsmithError, match=r"site\[s0007\]"):
        om.fit("y ~ site", table.assign(y=table["y"] & (table["site"] != "s0007")), method="ml")


def test_a_number_that_is_constant_in_each_level_is_still_aliased(table):
    beds = table.assign(beds=np.arange(ROWS) % LEVELS / 7)
    assert np.isnan(quietly(om.fit, "y ~ site + beds", beds).coef["beds"])
