"""Independent answers: statsmodels on a plain matrix, Firth by brute force, Konis's programme."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.optimize import linprog, minimize
from scipy.special import expit


def glm(x, y, **options):
    """Maximum likelihood on columns that already hold any intercept."""
    fit = {key: options.pop(key) for key in ("cov_type", "cov_kwds") if key in options}
    family = sm.families.Binomial()
    with np.errstate(over="ignore"):
        model = sm.GLM(np.asarray(y, float), np.asarray(x, float), family, **options)
        return model.fit(tol=1e-13, **fit)


def with_one(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns]).astype(float)


def penalised(coef, x, y):
    log_odds = x @ coef
    weights = expit(log_odds) * expit(-log_odds)
    penalty = np.linalg.slogdet(x.T @ (x * weights[:, None]))[1] / 2
    return y @ log_odds - np.logaddexp(0, log_odds).sum() + penalty


def firth(x, y, held=(), start=None):
    """Firth's estimates and their penalised log-likelihood, with the `held` columns at 0."""
    free = np.delete(np.eye(x.shape[1]), list(held), axis=0)
    start = np.zeros(len(free)) if start is None else free @ start
    best = minimize(lambda b: -penalised(b @ free, x, y), start, jac="3-point", tol=1e-9)
    return best.x @ free, -best.fun


def infinite_columns(x, y):
    """The columns that are not 0 in some separating direction."""
    signed = x * (2 * np.asarray(y, float) - 1)[:, None]
    return [
        at
        for at, unit in enumerate(np.eye(x.shape[1]))
        if any(
            linprog(side * unit, A_ub=-signed, b_ub=np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-7
            for side in (1, -1)
        )
    ]


def patients(rows=400, seed=0):
    """An invented table with a column of each usual sort."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.normal(60, 12, rows).round(1),
            "dose": random.lognormal(1, 0.5, rows),
            "sex": random.choice(["female", "male"], rows),
            "ward": random.choice(list("abcdefg"), rows),
            "smoke": random.integers(2, size=rows),
            "count": random.integers(1, 4, size=rows),
            "weight": random.uniform(0.5, 3, rows),
            "clinic": random.integers(40, size=rows),
        }
    )
    log_odds = 0.04 * (table.age - 60) + 0.7 * table.smoke - 0.5 * (table.sex == "male") - 0.4
    return table.assign(y=(random.random(rows) < expit(log_odds)).astype(int))


def numbers(mapping):
    return np.array(list(mapping.values()))
