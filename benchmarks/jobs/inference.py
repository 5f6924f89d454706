"""Firth's method, and what a paper needs from a model of a million rows."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from firthmodels import FirthLogisticRegression

import oddsmith as om
from benchmarks import tables
from benchmarks.timing import Result, best, best_of_peer


def firth():
    table = tables.numbers(1_000, 20)
    x, y = table.drop(columns="y"), table["y"]

    def ours():
        return om.fit("y ~ .", table, method="firth").coefficients()

    def theirs():
        model = FirthLogisticRegression(backend="numba").fit(x, y)
        return model.conf_int(method="pl"), model.lrt().lrt_pvalues_

    limits, _ = theirs()
    assert np.allclose(np.roll(limits[:, 0], 1), ours()["lower"], atol=1e-3)
    job = "Firth with profile intervals and tests, 20 columns, 1,000 rows"
    yield Result(job, best(ours), {"firthmodels, Numba, warm": best_of_peer(theirs)})


def million():
    """Both sides start from a fitted model, except for cluster errors, which come with the fit."""
    table = tables.numbers(1_000_000, 10).assign(id=lambda t: t.index % 20_000)
    x, y = sm.add_constant(table.drop(columns=["y", "id"]).to_numpy()), table["y"].to_numpy()
    model, peer = om.fit("y ~ . - id", table), sm.Logit(y, x, check_rank=False).fit(disp=0)

    def refits():
        for at in range(1, x.shape[1]):
            smaller = sm.Logit(y, np.delete(x, at, axis=1), check_rank=False)
            smaller.fit(np.delete(peer.params, at), disp=0, tol=1e-4)

    def clustered():
        options = {"cov_type": "cluster", "cov_kwds": {"groups": table["id"].to_numpy()}}
        return sm.Logit(y, x, check_rank=False).fit(disp=0, tol=1e-4, **options).bse

    jobs = {
        "`effects`, the average slope": (partial(model.effects, "x0"), peer.get_margeff),
        "`tests`": (model.tests, refits),
        "A fit with cluster errors": (partial(om.fit, "y ~ .", table, cluster="id"), clustered),
    }
    for job, (ours, theirs) in jobs.items():
        yield Result(
            f"{job}, 10 columns, 1 million rows",
            best(ours),
            {"statsmodels": best_of_peer(theirs, fewest=1)},
        )


def results(only=None):
    for job in (firth, million):
        if only in (None, job.__name__):
            yield from job()
