"""A category of a thousand levels is fitted through its diagonal block, with the same results."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import oddsmith as om
from answers import quietly
from oddsmith.families.binary import family, wide_category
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


@pytest.mark.parametrize("empty", [["s0007"], ["s0000", "s0500"], "all"])
def test_firths_fit_of_the_category_alone_adds_a_half_to_each_count(table, empty, monkeypatch):
    monkeypatch.delattr(family, "maximise_likelihood")
    y = table["site"] < "s0400" if empty == "all" else table["y"] & ~table["site"].isin(empty)
    model = quietly(om.fit, "y ~ site", table.assign(y=y), method="firth")
    events = y.groupby(table["site"]).sum().to_numpy()
    log_odds = np.log((events + 0.5) / (ROWS / LEVELS - events + 0.5))
    log_odds[1:] -= log_odds[0]
    assert numbers(model.coef) == pytest.approx(log_odds, abs=1e-5)
    assert len(model.separation) == (1 if empty == ["s0007"] else LEVELS)


@pytest.mark.parametrize(
    ("formula", "empty", "options"),
    [
        ("y ~ x + site", "site == 's0007'", {}),
        ("y ~ x + site", "site == 's0000'", {}),
        ("y ~ ward + site + x", "ward == 'a' or site == 's0003'", {"offset": "shift"}),
        ("y ~ site + x + ward", "ward == 'c'", {"counts": "n"}),
        ("y ~ x + site:n", "site == 's0007'", {}),
    ],
)
def test_a_separated_fit_equals_that_of_the_whole_matrix(
    table, formula, empty, options, monkeypatch
):
    few = table[table["site"] < "s0200"]
    few = few.assign(y=few["y"] & ~few.eval(empty))
    monkeypatch.setattr("oddsmith.model.intervals._DEFAULT_WORK", 0)
    dense = quietly(om.fit, formula, few, **options)
    expected = dense.coefficients()
    monkeypatch.setattr(wide_category, "_MIN_LEVELS", 100)
    monkeypatch.setattr(wide_category, "_MIN_INVERSE_WORK", 0)
    for name in ("maximise_likelihood", "fit_firth", "firth_objective"):
        monkeypatch.delattr(family, name)
    wide = quietly(om.fit, formula, few, **options)
    assert (
        wide.separation == dense.separation
        and str(wide).split("Terms")[0] == str(dense).split("Terms")[0]
    )
    assert numbers(wide.coef) == pytest.approx(numbers(dense.coef), abs=1e-5)
    assert wide.cov == pytest.approx(dense.cov, abs=1e-5)
    for name in ("lower", "upper", "p"):
        assert wide.coefficients()[name] == pytest.approx(expected[name], abs=1e-4)


def test_a_number_that_is_constant_in_each_level_is_still_aliased(table):
    beds = table.assign(beds=np.arange(ROWS) % LEVELS / 7)
    assert np.isnan(quietly(om.fit, "y ~ site + beds", beds).coef["beds"])
