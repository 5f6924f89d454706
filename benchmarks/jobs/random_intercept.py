"""A random intercept with its standard errors, against GPBoost's Laplace approximation."""

import gpboost
import numpy as np
import pandas as pd
from scipy.special import expit

import oddsmith as om
from benchmarks.timing import Result, best, best_of_peer


def clustered(groups=5_000, size=20, columns=10):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(groups * size, columns))).add_prefix("x")
    site = random.permutation(np.repeat(np.arange(groups), size))
    log_odds = table @ np.linspace(-0.5, 0.5, columns) - 0.5 + random.normal(size=groups)[site]
    return table.assign(site=site, y=(random.random(len(site)) < expit(log_odds)).astype(int))


def laplace(table, std_errors):
    x = np.column_stack([np.ones(len(table)), table.drop(columns=["site", "y"])])
    model = gpboost.GPModel(group_data=table.site.to_numpy(), likelihood="bernoulli_logit")
    model.fit(y=table.y.to_numpy(), X=x)
    return model.get_coef(std_err=std_errors)


def results():
    table = clustered()
    yield Result(
        "A random intercept, 5,000 groups of 20, 10 columns",
        best(lambda: om.fit("y ~ . + (1 | site)", table).se),
        {"GPBoost": best_of_peer(lambda: laplace(table, True))},
        note="The peer's fit is by Laplace's approximation, and ours by adaptive quadrature",
    )
