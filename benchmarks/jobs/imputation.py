"""Multiple imputation against R's mice. `Rscript` must be on the path."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks.timing import Result, best

# Prints the time to impute, fit and pool; then the coefficients.
MICE = """
suppressMessages(library(mice))
table <- read.csv(commandArgs(trailingOnly = TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
seconds <- system.time({
  copies <- mice(table, m = 20, maxit = 10, printFlag = FALSE, seed = 1)
  pooled <- pool(lapply(complete(copies, "all"), function(x) glm(y ~ ., binomial, x)))
})[["elapsed"]]
cat(seconds, pooled$pooled$estimate)
"""


def cohort(mixed, rows=10_000):
    """If `mixed`, one of the columns with gaps has two levels, and one has four."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 10)) + 0.5 * random.normal(size=(rows, 1))
    table = pd.DataFrame(x).add_prefix("x")
    if mixed:
        table["x0"] = np.where(x[:, 0] > 0, "b", "a")
        table["x1"] = np.array(list("abcd"))[np.digitize(x[:, 1], [-0.7, 0, 0.7])]
    table["y"] = (x @ np.linspace(-0.5, 0.5, 10) > random.logistic(size=rows)).astype(int)
    return table.assign(**{x: table[x].mask(random.random(rows) < 0.15) for x in table.columns[:5]})


def mice_seconds(table, model):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "cohort.csv"), index=False)
        Path(folder, "fit.R").write_text(MICE)
        printed = subprocess.check_output(["Rscript", Path(folder, "fit.R"), path])
    seconds, *coef = map(float, printed.split())
    ours, errors = (np.array(list(each.values())) for each in (model.coef, model.se))
    assert np.abs((ours - coef) / errors).max() < 0.75  # Both are random.
    return seconds


def results(only=None):
    """`only` is "numbers" or "mixed"."""
    jobs = {"numbers": "5 numbers", "mixed": "3 numbers and 2 categories"}
    for name in jobs if only is None else [only]:
        table = cohort(name == "mixed")
        call = partial(om.fit, "y ~ .", table, impute=om.Impute(m=20, cycles=10))
        job = f"20 imputations of 10 cycles, pooled; 10,000 rows, 15% gaps in {jobs[name]}"
        yield Result(job, best(call, fewest=2), {"mice": mice_seconds(table, call())}, 15)
