"""The calls of a scorecard on new rows, and a model as SQL.

The peer has the card's edges and points ready as arrays, and does the same in pandas and NumPy.
"""

from functools import partial

import duckdb
import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks import tables
from benchmarks.jobs.calls import FORMULA
from benchmarks.timing import Result, best

ROWS = 2_000_000
EDGES = {f"x{at}": [-1.0, -0.3, 0.3, 1.0] for at in range(6)}


class Peer:
    def __init__(self, card, fitted):
        record = card._record
        self.names = np.array([factor.name for factor in record.design.factors], object)
        self.levels = {factor.name: list(factor.levels) for factor in record.design.factors}
        self.scores = [np.array(item.points) for item in record.origin.items]
        self.base = record.origin.base
        self.bands = np.unique(np.quantile(self.points(fitted), np.arange(1, 10) / 10))
        self.before = self.shares(fitted)

    def bins(self, table):
        return [
            np.searchsorted(EDGES[name], table[name].to_numpy(), "right")
            if name in EDGES
            else table[name].cat.codes.to_numpy()
            for name in self.names
        ]

    def total(self, bins):
        return self.base + sum(map(np.take, self.scores, bins))

    def points(self, table):
        return self.total(self.bins(table))

    def reasons(self, table):
        bins = self.bins(table)
        lost = np.column_stack([(x.max() - x)[at] for x, at in zip(self.scores, bins, strict=True)])
        order = np.argsort(-lost, axis=1, kind="stable")[:, :4]
        worst = np.take_along_axis(lost, order, 1)
        return self.total(bins), np.where(worst > 0, self.names[order], None), worst

    def shares(self, table):
        bins = self.bins(table)
        bands = np.searchsorted(self.bands, self.total(bins), "right")
        sizes = [len(self.bands) + 1, *map(len, self.scores)]
        counts = (np.bincount(x, minlength=n) for x, n in zip([bands, *bins], sizes, strict=True))
        return [np.maximum(each, 0.5) / len(table) for each in counts]

    def stability(self, table):
        pairs = zip(self.shares(table), self.before, strict=True)
        psi = [np.sum((new - old) * np.log(new / old)) for new, old in pairs]
        return pd.DataFrame({"column": ["total", *self.names], "psi": psi})


def scorecard():
    fitted = tables.categories(50_000, (5,), 6)
    # Each column matters, so that the card keeps them all.
    risk = fitted[list(EDGES)].sum(axis=1) + fitted["c0"].cat.codes
    fitted["y"] = risk + np.random.default_rng(0).logistic(0, 2, len(fitted)) > 3
    levels = [[each] for each in fitted["c0"].cat.categories]
    card = om.scorecard("y ~ .", fitted, bins=EDGES | {"c0": levels})
    peer = Peer(card, fitted)
    assert len(peer.names) == 7
    assert (card.points(fitted) == peer.points(fitted)).all()
    assert (card.reasons(fitted)["reason_2"] == peer.reasons(fitted)[1][:, 1]).all()
    table = tables.categories(ROWS, (5,), 6)
    for name in ("points", "reasons", "stability"):
        ours, theirs = (best(partial(getattr(x, name), table), 0.2) for x in (card, peer))
        yield Result(f"`{name}`, 7 columns, {ROWS:,} rows", ours, {"pandas": theirs})


def by_hand(model):
    """With no care for infinite values or for levels that the model has not seen."""
    first, *slopes = model.coef.values()
    levels = [name[3:-1] for name in model.coef if name.startswith("c0[")]
    columns = ["x0", "x1", "x2", "(x3 >= 0)::INT", *(f"(c0 = '{each}')::INT" for each in levels)]
    terms = " + ".join(f"{b:.17e} * {x}" for b, x in zip(slopes, columns, strict=True))
    return f"1 / (1 + exp(-({first:.17e} + {terms})))"


def sql():
    model = om.fit(FORMULA, tables.categories(20_000, (3,), 4))
    database = duckdb.connect()
    database.register("frame", tables.categories(ROWS, (3,), 4).astype({"c0": str}))
    database.execute("CREATE TABLE new AS FROM frame")

    def run(expression):
        return database.sql(f"SELECT avg({expression}) FROM new").fetchall()[0][0]

    ours, theirs = partial(run, model.to_sql("duckdb")), partial(run, by_hand(model))
    assert np.isclose(ours(), theirs())
    job = f"A model as SQL in DuckDB, {ROWS:,} rows"
    yield Result(job, best(ours), {"SQL by hand": best(theirs)}, 1 / 1.5, "ours checks each value")


def results(only=None):
    for job in (scorecard, sql):
        if only in (None, job.__name__):
            yield from job()
