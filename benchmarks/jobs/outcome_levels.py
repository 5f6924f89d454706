"""Multinomial and ordinal fits, against scikit-learn and R's `ordinal::clm`.

`Rscript` must be on the path.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sklearn.linear_model import LogisticRegression

import oddsmith as om
from benchmarks import peers, tables
from benchmarks.timing import Result, best

ROWS, COLUMNS = 500_000, 10
# Prints the best time of two fits, then the slopes.
CLM = """
table <- read.csv(commandArgs(trailingOnly = TRUE)[1], colClasses = "numeric")
table$y <- ordered(table$y)
seconds <- Inf
for (run in 1:2) {
  seconds <- min(seconds, system.time(fit <- ordinal::clm(y ~ ., data = table))[["elapsed"]])
}
cat(format(c(seconds, fit$beta), digits = 15))
"""


def slopes(model):
    """The slopes and their standard errors, one equation after another."""
    names = [name for name in model.coef if "x" in name]
    return (np.array([each[name] for name in names]) for each in (model.coef, model.se))


def multinomial():
    random = np.random.default_rng(0)
    x = pd.DataFrame(tables.named(random.normal(size=(COLUMNS, ROWS))))
    utilities = x.to_numpy() @ random.normal(0, 0.3, (COLUMNS, 4)) + random.gumbel(size=(ROWS, 4))
    table = x.assign(y=utilities.argmax(axis=1))
    ours = partial(om.fit, "y ~ .", table, family="multinomial", reference={"y": 0})

    def scikit_learn(solver, tolerance):
        coef = LogisticRegression(C=np.inf, solver=solver, tol=tolerance).fit(x, table["y"]).coef_
        return (coef[1:] - coef[0]).ravel()

    fits = {f"scikit-learn {x}": partial(scikit_learn, x) for x in ("lbfgs", "newton-cholesky")}
    times = peers.peer_times(fits, *slopes(ours()))
    job = "Multinomial, 4 levels, 10 columns, 500,000 rows"
    return Result(job, best(ours, 2), times, 2.5, "we add standard errors")


def ordinal():
    random = np.random.default_rng(0)
    x = pd.DataFrame(tables.named(random.normal(size=(COLUMNS, ROWS))))
    latent = x @ np.linspace(-0.5, 0.5, COLUMNS) + random.logistic(size=ROWS)
    table = x.assign(y=np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]))
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(pa.table(table), path := Path(folder, "grades.csv"))
        Path(folder, "fit.R").write_text(CLM)
        printed = subprocess.check_output(["Rscript", Path(folder, "fit.R"), path])
    seconds, *theirs = map(float, printed.split())
    ours = partial(om.fit, "y ~ .", table, family="ordinal")
    coef, se = slopes(ours())
    assert np.abs((coef - theirs) / se).max() < 0.01
    job = "Ordinal, 5 levels, 10 columns, 500,000 rows"
    return Result(job, best(ours, 2), {"ordinal::clm": seconds}, 15)


def results(only=None):
    for job in (multinomial, ordinal):
        if only in (None, job.__name__):
            yield job()
