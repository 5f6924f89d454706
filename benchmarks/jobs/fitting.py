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
from benchmarks.timing import FAST_ENOUGH_COMMAND, Result, best, best_of_peer, peak_megabytes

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
    rare = "site" in table
    predictors = table.drop(columns=["y", "site"] if rare else "y")

    def design():
        x = columns(predictors)
        return x.assign(site=(table["site"] == "rare").astype(float)) if rare else x

    fits = {
        peer: lambda tolerance, fit=fit: fit(design(), table["y"], tolerance)
        for peer, fit in peers.PLAIN.items()
    }
    answer = peers.exact(design(), table["y"])
    return timed(job + AWKWARD * rare, goal, formula + " + site" * rare, table, answer, fits)


def conditions(count, arrange):
    table, cuts = tables.conditions(4_000_000, count)
    job, formula = f"{count} conditions, 4 million rows", tables.condition_formula(cuts)
    return plain(job, 40, arrange(table), formula, lambda x: (x >= pd.Series(cuts)).astype(float))


def numbers(arrange):
    return plain("50 numeric columns, 1 million rows", 3, arrange(tables.numbers(1_000_000, 50)))


def scales(arrange):
    job = "30 correlated columns of mixed scale, 500,000 rows"
    return plain(job, 5, arrange(tables.mixed_scales(500_000, 30)))


def categories(arrange):
    table = arrange(tables.categories(1_000_000))
    job = "5 categories with 765 levels and 5 numbers, 1 million rows" + AWKWARD * ("site" in table)
    x, y = table.drop(columns="y"), table["y"]
    coef = peers.glum(x, y, 1e-9)
    design = tabmat.from_df(x.assign(one=1.0)[["one", *x]], drop_first=True)
    for _ in range(2):  # Newton's steps, for glum stops short of 1e-6 standard errors.
        p = 1 / (1 + np.exp(-design.matvec(coef)))
        cov = np.linalg.inv(design.sandwich(p * (1 - p)))
        coef = coef + cov @ design.transpose_matvec(y.to_numpy() - p)
    fits = {"glum, with errors": partial(peers.glum, x, y, errors=True)}
    return timed(job, 3, "y ~ .", table, (coef, np.sqrt(cov.diagonal())), fits)


def small():
    table = tables.numbers(1_000, 10)
    formula = "y ~ " + " + ".join(table.columns.drop("y"))
    answer = smf.logit(formula, table).fit(disp=0, tol=1e-12)
    peers.check(om.fit(formula, table), answer.params, answer.bse)
    glum = partial(GeneralizedLinearRegressor, family="binomial", alpha=0, formula=formula)
    times = {
        "statsmodels": best_of_peer(lambda: smf.logit(formula, table).fit(disp=0).bse),
        "glum": best_of_peer(lambda: glum().fit(table)),
    }
    job = "10 columns, 1,000 rows, from a formula"
    return Result(job, best(partial(om.fit, formula, table)), times, 4)


def command():
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    ours = [Path(sys.executable).with_name("oddsmith"), "fit", "examples/iris.csv", IRIS]
    script = best(partial(run, [sys.executable, "-c", IRIS_SCRIPT]), fewest=5)
    return Result(
        "The iris command as a whole process",
        best(partial(run, ours), fewest=5),
        {"a pandas and statsmodels script": script},
        3,
        fast_enough=FAST_ENOUGH_COMMAND,
    )


def results(only=None):
    """`only` is a job, such as `numbers`, or one on an awkward table, such as `numbers-sorted`."""
    large = {
        "conditions": partial(conditions, 8),
        "nine-conditions": partial(conditions, 9),
        "numbers": numbers,
        "scales": scales,
        "categories": categories,
    }
    jobs = {"small": small, "command": command}
    for name, job in large.items():
        jobs[name] = partial(job, lambda table: table)
        jobs[f"{name}-sorted"] = partial(job, tables.awkward)
    for name in jobs if only is None else [only]:
        yield jobs[name]()
