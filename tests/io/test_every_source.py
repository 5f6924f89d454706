"""Each source that streams, in several batches, gives the answer of the same rows in memory."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import oddsmith as om
from oddsmith.core import sequential
from oddsmith.core.batch import Kind
from oddsmith.io import tabular
from oddsmith.io.formats import decoding
from oddsmith.io.open_source import open_source
from oddsmith.io.spark import stream

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.core.errors.OddsmithWarning")

ROWS = 36_000  # Enough for a fit to start from a subsample.


def _table():
    random = np.random.default_rng(8)
    x, z = random.normal(size=(2, ROWS)).round(3)
    site = random.choice(["north", "south", "west"], ROWS).astype(object)
    smoker = random.random(ROWS) < 0.3
    y = random.random(ROWS) < expit(
        0.6 * x + 0.8 * (z >= 0.5) + smoker + 0.4 * (site == "west") - 1
    )
    site[-6:], y[-6:] = "last", [True, False] * 3  # A level that only the last batch has.
    table = pd.DataFrame({"y": y.astype(int), "x": x, "z": z, "site": site, "smoker": smoker})
    table["twice"] = 2 * x + 1
    table["rare"] = (random.random(ROWS) < 5e-4) & ~y
    table["clinic"] = random.integers(300, size=ROWS)
    table.loc[5:30_000:97, "z"] = np.nan
    table.loc[7:30_000:211, "site"] = None
    return table


TABLE = _table()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    TABLE.to_csv(folder / "all.csv", index=False)
    TABLE.to_parquet(folder / "all.parquet", row_group_size=9_000)
    for at, start in enumerate(range(0, ROWS, ROWS // 2)):
        TABLE[start : start + ROWS // 2].to_parquet(folder / f"part-{at}.parquet", index=False)
    return folder


@pytest.fixture(params=["csv", "parquet", "glob", "polars", "duckdb", "spark"])
def data(request, folder, monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 8_192)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 400_000)
    monkeypatch.setattr(sequential, "MEMORY_BYTES", 500_000)  # The rest goes to a file.
    monkeypatch.setattr(stream, "MAX_ROWS_IN_ORDER", 0)  # Only sums may come to the driver.
    parquet = str(folder / "all.parquet")
    return {
        "csv": lambda: folder / "all.csv",
        "parquet": lambda: parquet,
        "glob": lambda: str(folder / "part-*.parquet"),
        "polars": lambda: pl.scan_parquet(parquet),
        "duckdb": lambda: duckdb.read_parquet(parquet),
        "spark": lambda: request.getfixturevalue("spark").read.parquet(str(folder / "part-*")),
    }[request.param]()


def figures(model):
    names = (model.method, model.separation, model.aliased, model.n, model.n_dropped)
    names += model._record.warnings
    return {"names": names, **model.coef, "se": list(model.se.values()), "loglik": model.loglik}


def columns(*tables):
    return {
        f"table {at} {name}": each[name]
        for at, each in enumerate(tables)
        for name in each.data.columns
    }


def conditions(data):
    model = om.fit("y ~ (x >= 0) + (z >= 0.5) + site + smoker", data)
    return figures(model) | columns(model.odds_table(), model.tests(), model.effects("smoker"))


def numbers(data):
    model = om.fit("y ~ x + z + site + smoker", data)
    return figures(model) | columns(model.odds_table(), model.tests(), model.effects("smoker"))


def separation(data):
    model = om.fit("y ~ x + rare", data)
    assert (model.method, model.separation) == ("flic", ("rare",))
    return figures(model)


def firth(data):
    return figures(om.fit("y ~ x + smoker", data, method="firth"))


def aliasing(data):
    model = om.fit("y ~ x + twice + smoker", data, robust=True)
    assert model.aliased == ("twice",)
    return figures(model)


def clusters(data):
    return figures(om.fit("y ~ spline(x, 3) + smoker", data, cluster="clinic"))


def gee(data):
    model = om.fit("y ~ x + smoker", data, cluster="clinic", correlation="exchangeable")
    return {**model.coef, "se": list(model.se.values()), "correlation": model.correlation}


def survey_domain(data):
    model = om.fit("y ~ x + smoker", data, strata="site", cluster="clinic", subset="z >= 0.5")
    return figures(model)


def performance(data):
    return columns(om.fit("y ~ x + (z >= 0.5)", TABLE[:500]).performance(data))


def find_conditions(data):
    model = om.find_conditions("y ~ z + site + smoker", data, max_conditions=2)
    return figures(model) | columns(model.odds_ratios())


def scorecard(data):
    model = om.scorecard("y ~ x + z + site", data)
    return figures(model) | columns(model.card())


def risk_score(data):
    model = om.risk_score("y ~ x + z + smoker", data, max_conditions=3)
    return figures(model) | columns(model.card())


CALLS = [conditions, numbers, separation, firth, aliasing, clusters, performance]
CALLS += [gee, survey_domain, find_conditions, scorecard, risk_score]


@cache
def in_memory(call):
    return call(TABLE)


@pytest.mark.parametrize("call", CALLS)
def test_same_as_in_memory(call, data):
    found, expected = call(data), in_memory(call)
    assert list(found) == list(expected)
    assert found.pop("names", None) == expected.get("names")
    for name, values in found.items():
        if np.asarray(values).dtype.kind != "f":
            np.testing.assert_array_equal(values, expected[name], err_msg=name)
        else:
            np.testing.assert_allclose(values, expected[name], 1e-8, 1e-10, err_msg=name)


def test_there_are_several_batches(data):
    sizes = open_source(data).batches({"x": Kind.NUMBER}).fold(lambda batch: [batch.n_rows])
    assert len(sizes) > 1 and sum(sizes) == ROWS
