"""A seeded table of loans whose true risks are known, for the points models."""

import numpy as np
import pandas as pd


def with_outcome(columns, log_odds, seed=1):
    draws = np.random.default_rng(seed).random(len(log_odds))
    return pd.DataFrame(columns).assign(bad=draws < 1 / (1 + np.exp(-np.asarray(log_odds))))


def loans(rows=4000, seed=0):
    """Income has gaps and the code -9; the risk is least at middle `age`; `noise` does nothing."""
    random = np.random.default_rng(seed)
    income, age = random.lognormal(3.5, 0.5, rows).round(1), random.integers(18, 80, rows)
    job = random.choice(["clerk", "driver", "o'hara; --", "tutor"], rows, p=[0.4, 0.3, 0.2, 0.1])
    owner, hidden = random.random(rows) < 0.4, random.random(rows)
    log_odds = np.select([hidden < 0.06, hidden < 0.1], [1.0, -0.5], 3.5 - np.log(income))
    log_odds += ((age - 50) / 22) ** 2 + 0.9 * (job == "driver") - 0.8 * owner - 2
    income = np.select([hidden < 0.06, hidden < 0.1], [np.nan, -9], income)
    columns = {"income": income, "age": age, "job": job, "owner": owner}
    return with_outcome(columns | {"noise": random.normal(size=rows)}, log_odds, seed + 1)
