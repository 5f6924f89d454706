"""Seeded tables to time on."""

import numpy as np
import pandas as pd


def with_outcome(random, columns, log_odds):
    y = random.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))
    return pd.DataFrame(columns | {"y": y.astype(np.int64)})


def named(matrix):
    return {f"x{at}": column for at, column in enumerate(matrix)}


def conditions(rows, count=8, seed=1):
    """A table, and the threshold for each of its columns."""
    random = np.random.default_rng(seed)
    x, cuts = random.normal(size=(count, rows)), np.linspace(-0.8, 0.8, count).round(2)
    log_odds = random.normal(0, 0.7, count) @ (x >= cuts[:, None]) - 0.5
    return with_outcome(random, named(x), log_odds), dict(zip(named(x), cuts, strict=True))


def condition_formula(cuts):
    return "y ~ " + " + ".join(f"({name} >= {cut})" for name, cut in cuts.items())


def numbers(rows, count, seed=2, intercept=-1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, rows))
    return with_outcome(random, named(x), random.normal(0, 1.5 / count**0.5, count) @ x + intercept)


def mixed_scales(rows, count, seed=3):
    """Neighbours correlate at 0.8; spreads run from 0.01 to 1,000, with means to match."""
    random = np.random.default_rng(seed)
    steps = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    x = np.linalg.cholesky(0.8**steps) @ random.normal(size=(count, rows))
    log_odds = random.normal(0, 1 / count**0.5, count) @ x - 1
    x = (x + random.uniform(0, 5, (count, 1))) * 10 ** random.uniform(-2, 3, (count, 1))
    return with_outcome(random, named(x), log_odds)


def categories(rows, sizes=(5, 10, 50, 200, 500), count=5, seed=4):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, rows))
    columns, log_odds = named(x), random.normal(0, 0.4, count) @ x - 1
    for at, size in enumerate(sizes):
        codes = random.integers(size, size=rows)
        log_odds += random.normal(0, 0.3, size)[codes]
        columns[f"c{at}"] = pd.Categorical.from_codes(codes, [f"level {i:03}" for i in range(size)])
    return with_outcome(random, columns, log_odds)


def awkward(table, seed=5):
    """Sorted by outcome, with a category `site` of which one level is in only 12 rows."""
    random = np.random.default_rng(seed)
    table = table.sort_values("y", kind="stable", ignore_index=True)
    codes = np.zeros(len(table), np.int8)
    for outcome in (0, 1):
        codes[random.choice(np.flatnonzero(table["y"] == outcome), 6, replace=False)] = 1
    return table.assign(site=pd.Categorical.from_codes(codes, ["main", "rare"]))
