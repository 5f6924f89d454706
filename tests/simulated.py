"""A simulated table with a column for each way of counting rows."""

import numpy as np
import pandas as pd


def table(n=120, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    data = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": random.choice(list("abc"), n),
            "y": (random.logistic(size=n) < x - 0.5) * 1,
            "w": random.uniform(0.2, 3, n),
            "k": random.integers(1, 4, n),
            "site": [f"s{each}" for each in random.integers(30, size=n)],
        }
    )
    data["events"] = random.binomial(data["k"], 1 / (1 + np.exp(-x)))
    # `Rare` is the reference level, and resamples lose it or one of its outcomes.
    data["h"] = data["g"].mask(data.index.isin([data["y"].idxmin(), data["y"].idxmax()]), "Rare")
    return data
