"""Maximum likelihood from a frame, and the iris command as a whole process."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
import tabmat
from glum import GeneralizedLinearRegressor

import oddsmith as om
from benchmarks import peers, tables
from benchmarks.timing import Result, best, best_of_peer, peak_megabytes

AWKWARD = ", sorted by outcome, with a rare level"
IRIS = "(species == 'virginica') ~ (petal_length >= 5) + (petal_width >= 1.7)"
IRIS_SCRIPT = """
import pandas as pd, statsmodels.api as sm
d = pd.read_csv("examples/iris.csv")
x = pd.DataFrame({"one": 1, "length": d.petal_length >= 5, "width": d.petal_width >= 1.7})
print(sm.Logit(d.species == "virginica", x.astype(float)).fit(disp=0).summary())
"""


def timed(job, goal, formula, table, answer, fits):
    ours = partial(om.fit, formula, table)
    peers.check(ours(), *answer)
    allowed = table.memory_usage().sum() / 2e6 + 100
    memory = f"adds {peak_megabytes(ours):.0f} MB of {allowed:.0f} allowed"
    return Result(job, best(ours, 2), peers.peer_times(fits, *answer), goal, memory)


def plain(job, goal, table, formula="y ~ .", columns=lambda table: table):
    """`columns` is the peers' way from the table's predictors to their design."""
    for name, each in ((job, table), (job + AWKWARD, tables.awkward(table))):
        rare = "site" in each
        predictors = each.drop(columns=["y", "site"] if rare else "y")

        def design(each=each, predictors=predictors, rare=rare):
            x = columns(predictors)
            return x.assign(site=(each["site"] == "rare").astype(float)) if rare else x

        fits = {
            peer: lambda tolerance, fit=fit, design=design, y=each["y"]: fit(design(), y, tolerance)
            for peer, fit in peers.PLAIN.items()
        }
        answer = peers.exact(design(), each["y"])
        yield timed(name, goal, formula + " + site" * rare, each, answer, fits)


def conditions():
    table, cuts = tables.conditions(4_000_000)
    formula = tables.condition_formula(cuts)
    return plain(
        "8 conditions, 4 million rows",
        40,
        table,
        formula,
        lambda x: (x >= pd.Series(cuts)).astype(float),
    )


def numbers():
    return plain("50 numeric columns, 1 million rows", 3, tables.numbers(1_000_000, 50))


def scales():
    return plain(
        "30 correlated columns of mixed scale, 500,000 rows", 5, tables.mixed_scales(500_000, 30)
    )


def categories():
    job, table = (
        "5 categories with 765 levels and 5 numbers, 1 million rows",
        tables.categories(1_000_000),
    )
    for name, each in ((job, table), (job + AWKWARD, tables.awkward(table))):
        x, y = each.drop(columns="y"), each["y"]
        coef = peers.glum(x, y, 1e-9)
        design = tabmat.from_df(x.assign(one=1.0)[["one", *x]], drop_first=True)
        for _ in range(2):  # Newton's steps, for glum stops short of 1e-6 standard errors.
            p = 1 / (1 + np.exp(-design.matvec(coef)))
            cov = np.linalg.inv(design.sandwich(p * (1 - p)))
            coef = coef + cov @ design.transpose_matvec(y.to_numpy() - p)
        fits = {"glum, with errors": partial(peers.glum, x, y, errors=True)}
        yield timed(name, 3, "y ~ .", each, (coef, np.sqrt(cov.diagonal())), fits)


def small():
    job, table = "10 columns, 1,000 rows, from a formula", tables.numbers(1_000, 10)
    for name, each in ((job, table), (job + AWKWARD, tables.awkward(table))):
        formula = "y ~ " + " + ".join(each.columns.drop("y"))
        answer = smf.logit(formula, each).fit(disp=0, tol=1e-12)
        order = [name.replace("[", "[T.") for name in om.fit(formula, each).coef]
        peers.check(om.fit(formula, each), answer.params[order], answer.bse[order])
        glum = partial(
            GeneralizedLinearRegressor, family="binomial", alpha=0, formula=formula, drop_first=True
        )
        times = {
            "statsmodels": best_of_peer(lambda f=formula, t=each: smf.logit(f, t).fit(disp=0).bse),
            "glum": best_of_peer(lambda g=glum, t=each: g().fit(t)),
        }
        yield Result(name, best(partial(om.fit, formula, each)), times, 4)


def command():
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    ours = [Path(sys.executable).with_name("oddsmith"), "fit", "examples/iris.csv", IRIS]
    script = best(partial(run, [sys.executable, "-c", IRIS_SCRIPT]), fewest=5)
    yield Result(
        "The iris command as a whole process",
        best(partial(run, ours), fewest=5),
        {"a pandas and statsmodels script": script},
        3,
    )


def results(only=None):
    for job in (conditions, numbers, scales, categories, small, command):
        if only in (None, job.__name__):
            yield from job()
