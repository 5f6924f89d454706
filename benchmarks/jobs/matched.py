"""Conditional logistic regression against R's `survival::clogit`. `Rscript` must be on the path."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks.timing import Result, best

# Prints the best time of two fits, then the coefficients. With one case in a set, Breslow's
# approximation is exact too.
CLOGIT = """
suppressMessages(library(survival))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
formula <- reformulate(c(grep("^x", names(table), value = TRUE), "strata(set)"), "case")
seconds <- Inf
for (run in 1:2) {
  taken <- system.time(fit <- clogit(formula, table, method = arguments[2]))[["elapsed"]]
  seconds <- min(seconds, taken)
}
cat(format(c(seconds, coef(fit)), digits = 15))
"""


def matched_study(sets, size, cases, columns=10):
    """The cases are the members with the highest latent values."""
    random = np.random.default_rng(0)
    x = random.normal(size=(sets * size, columns))
    latent = x @ np.linspace(-0.5, 0.5, columns) + random.gumbel(size=len(x))
    ranks = (-latent).reshape(sets, size).argsort(axis=1).argsort(axis=1)
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(case=(ranks < cases).ravel().astype(int), set=np.arange(len(x)) // size)


def clogit_seconds(table, method, model):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "sets.csv"), index=False)
        Path(folder, "fit.R").write_text(CLOGIT)
        command = ["Rscript", Path(folder, "fit.R"), path, method]
        seconds, *coef = map(float, subprocess.check_output(command).split())
    ours, errors = (np.array(list(each.values())) for each in (model.coef, model.se))
    assert np.abs((ours - coef) / errors).max() < 0.01
    return seconds


def results(only=None):
    """`only` is "single" or "several": the cases in a set."""
    jobs = {"single": (50_000, 5, 1, 8), "several": (100, 200, 50, 2)}
    for sets, size, cases, goal in jobs.values() if only is None else [jobs[only]]:
        table = matched_study(sets, size, cases)
        call = partial(om.fit, "case ~ .", table, matched="set")
        methods = ["exact", "breslow"] if cases == 1 else ["exact"]
        peers = {f"clogit, {x}": clogit_seconds(table, x, call()) for x in methods}
        job = f"{sets:,} matched sets of {size}, with {cases} of them cases; 10 columns"
        yield Result(job, best(call), peers, goal)
