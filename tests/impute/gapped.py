"""Simulated cohorts with gaps, and copies of one that were filled at random."""

import numpy as np
import pandas as pd
from scipy.special import expit


def cohort(n=400, seed=0):
    random = np.random.default_rng(seed)
    z = random.normal(size=n)
    x = 0.6 * z + 0.8 * random.normal(size=n)
    group = np.array(["a", "b", "c"])[np.digitize(z + random.logistic(size=n), [-0.7, 0.7])]
    flag = (random.random(n) < expit(z)).astype(int)
    latent = 0.7 * x + 0.5 * z + 0.6 * flag + 0.8 * (group == "c") + random.logistic(size=n)
    columns = {"y": (latent > 1).astype(int), "grade": np.digitize(latent, [0, 1.5])}
    columns |= {"x": x, "z": z, "group": group, "flag": flag, "site": np.arange(n) % 20}
    return pd.DataFrame(columns).assign(weight=random.uniform(0.5, 3, n))


def with_gaps(data, *columns, share=0.25, seed=1):
    random = np.random.default_rng(seed)
    return data.assign(**{x: data[x].mask(random.random(len(data)) < share) for x in columns})


def stacked(m=6):
    data, random, copies = with_gaps(cohort(), "x", "group"), np.random.default_rng(2), []
    for number in range(1, m + 1):
        fills = {x: random.choice(data[x].dropna().to_numpy(), len(data)) for x in ("x", "group")}
        copies.append(data.fillna(pd.DataFrame(fills)).assign(copy=number))
    return pd.concat(copies, ignore_index=True)
