"""Firth's method, other ways to fit, and what a paper needs from a model of a million rows."""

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


def options():
    """Each beside statsmodels, from a ready matrix."""
    table = tables.numbers(200_000, 10).assign(
        n=lambda t: 1 + t.index % 3, shift=lambda t: t.x0**2 / 9
    )
    x = sm.add_constant(table.drop(columns=["y", "n", "shift"]).to_numpy())
    y, n, shift = (table[name].to_numpy(float) for name in ("y", "n", "shift"))
    logit = partial(sm.Logit, y, x, check_rank=False, hasconst=True)
    glm = partial(sm.GLM, exog=x, family=sm.families.Binomial(), hasconst=True)
    newton = {"method": "newton", "max_start_irls": 0, "tol": 1e-4, "disp": 0}
    peers = {
        ("robust", True): lambda: logit().fit(disp=0, tol=1e-4, cov_type="HC0").bse,
        ("offset", "shift"): lambda: logit(offset=shift).fit(disp=0, tol=1e-4).bse,
        ("counts", "n"): lambda: glm(y, freq_weights=n).fit(**newton).bse,
        ("trials", "n"): lambda: glm(np.column_stack([y, n - y])).fit(**newton).bse,
        ("weights", "n"): lambda: glm(y, var_weights=n).fit(cov_type="HC0", **newton).bse,
    }
    for (option, value), theirs in peers.items():
        ours = partial(om.fit, "y ~ . - n - shift", table, **{option: value})
        job = f"A fit with `{option}`, 10 columns, 200,000 rows"
        yield Result(job, best(ours, 0.3), {"statsmodels": best_of_peer(theirs, 0.3, 1)})


def ascent():
    """The peer keeps the same trace, but has no errors and does not know if it has arrived."""
    for rows in (200, 20_000):
        table, rate = tables.numbers(rows, 10), 1 / rows

        def theirs(table=table, rate=rate):
            y, x = table["y"].to_numpy(), sm.add_constant(table.drop(columns="y").to_numpy())
            model, at, trace = sm.Logit(y, x, check_rank=False), np.zeros(x.shape[1]), []
            for _ in range(1_000):
                at = at + rate * (gradient := model.score(at))
                trace.append((gradient, at, model.loglike(at)))
            return at

        ours = partial(om.fit, "y ~ .", table, method=om.GradientAscent(rate, 1_000))
        assert np.allclose(list(ours().coef.values()), theirs())
        job = f"1,000 steps of gradient ascent, 10 columns, {rows:,} rows"
        yield Result(job, best(ours, 0.3), {"a loop over statsmodels": best_of_peer(theirs, 0.3)})


def results(only=None):
    for job in (firth, million, options, ascent):
        if only in (None, job.__name__):
            yield from job()
