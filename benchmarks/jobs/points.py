"""A scorecard beside optbinning's, and risk scores beside FasterRisk's."""

from functools import partial

import numpy as np

import oddsmith as om
from benchmarks import tables
from benchmarks.accuracy import load
from benchmarks.points_peers import run
from benchmarks.timing import Result, best, peak_megabytes


def applications(rows, seed=6):
    """Eight numbers, some skewed, whole or with gaps, and two categories."""
    random = np.random.default_rng(seed)
    table = tables.categories(rows, sizes=(5, 20), count=8, seed=seed)
    return table.assign(
        x0=np.exp(table["x0"] + 10),
        x1=(45 + 12 * table["x1"]).round(),
        x2=table["x2"].where(random.random(rows) > 0.1),
    )


def scorecard():
    table = applications(1_000_000)
    ours = partial(om.scorecard, "y ~ .", table)
    peers = {"optbinning": run("optbinning", "seconds", table)}
    note = f"adds {peak_megabytes(ours):.0f} MB"
    yield Result("A scorecard, 10 columns, 1 million rows", best(ours), peers, 25, note)


def risk_score():
    for name in ("ISLR/OJ", "modeldata/credit_data", "survival/flchain"):
        table = load(name)
        job = f"A 7-condition risk score, {len(table):,} rows"
        peers = {"FasterRisk": run("fasterrisk", "seconds", table)}
        yield Result(job, best(partial(om.risk_score, "y ~ .", table)), peers, 30, name)


def results(only=None):
    for job in (scorecard, risk_score):
        if only in (None, job.__name__):
            yield from job()
