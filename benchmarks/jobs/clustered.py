"""GEE against statsmodels, and a survey against R's `svyglm`. `Rscript` must be on the path."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import oddsmith as om
from benchmarks.timing import Result, best, best_of_peer

# Prints the best time of two fits, then the standard errors.
SVYGLM = """
suppressMessages(library(survey))
table <- read.csv(commandArgs(trailingOnly = TRUE)[1])
formula <- reformulate(grep("^x", names(table), value = TRUE), "y")
seconds <- Inf
for (run in 1:2) seconds <- min(seconds, system.time({
  design <- svydesign(~group, strata = ~stratum, weights = ~weight, data = table)
  fit <- svyglm(formula, design, family = quasibinomial)
})[["elapsed"]])
cat(format(c(seconds, SE(fit)), digits = 15))
"""
NAMES = [f"x{at}" for at in range(10)]
FORMULA = f"y ~ {' + '.join(NAMES)}"


def grouped_rows(groups=5_000, size=20):
    random, group = np.random.default_rng(0), np.arange(groups).repeat(size)
    x = random.normal(size=(len(group), len(NAMES)))
    log_odds = x @ np.linspace(-0.5, 0.5, len(NAMES)) + random.normal(size=groups)[group]
    return pd.DataFrame(x, columns=NAMES).assign(
        y=(log_odds > random.logistic(size=len(group))).astype(int),
        group=group,
        stratum=group % 100,
        weight=random.lognormal(size=len(group)),
    )


def gee(table):
    def peer():
        x, family = sm.add_constant(table[NAMES]), sm.families.Binomial()
        structure = sm.cov_struct.Exchangeable()
        return sm.GEE(table.y, x, table.group, family=family, cov_struct=structure).fit()

    call = partial(om.fit, FORMULA, table, cluster="group", correlation="exchangeable")
    ours = call().coefficients()
    assert np.abs((ours["coef"] - peer().params) / ours["se"]).max() < 0.01
    peers = {"statsmodels": best_of_peer(peer, fewest=1)}
    return Result("GEE, 5,000 groups of 20; 10 columns", best(call), peers, 8)


def survey(table):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "survey.csv"), index=False)
        Path(folder, "fit.R").write_text(SVYGLM)
        output = subprocess.check_output(["Rscript", Path(folder, "fit.R"), path])
    seconds, *errors = map(float, output.split())
    call = partial(om.fit, FORMULA, table, weights="weight", strata="stratum", cluster="group")
    assert np.allclose(call().coefficients()["se"], errors, rtol=1e-3)
    job = "A survey, 5,000 units of 20 in 100 strata; 10 columns"
    return Result(job, best(call), {"survey::svyglm": seconds}, 8)


def results(only=None):
    """`only` is "gee" or "survey"."""
    jobs, table = {"gee": gee, "survey": survey}, grouped_rows()
    for name in jobs if only is None else [only]:
        yield jobs[name](table)
