"""How often validation's 95% intervals hold the fitted model's performance in its population.

Run `python -m benchmarks.validation_coverage [data sets]`.
"""

import sys
import warnings

import numpy as np

import oddsmith as om

MEASURES = ("auc", "brier", "calibration_intercept", "calibration_slope")
# Rows, columns, the SD of the true log odds, and the rows in each cluster.
SETTINGS = [(1000, 5, 1.2, 1), (200, 10, 1.2, 1), (200, 10, 0.0, 1), (600, 5, 1.2, 15)]


def draw(rng, n, columns, signal, size):
    x = rng.normal(size=(columns, n))
    site = np.arange(n) // size
    shared = rng.normal(size=site.max() + 1)[site] * (size > 1)
    log_odds = -1 + signal * x.sum(axis=0) / np.sqrt(columns) + shared
    y = (rng.logistic(size=n) < log_odds).astype(int)
    return {"y": y, "site": site} | {f"x{at}": each for at, each in enumerate(x)}


def coverage(setting, repeats):
    rng, (_, columns, signal, size) = np.random.default_rng(0), setting
    population, hits = draw(rng, 60_000, columns, signal, size), []
    formula = "y ~ " + " + ".join(f"x{at}" for at in range(columns))
    for seed in range(repeats):
        model = om.fit(formula, draw(rng, *setting), cluster="site" if size > 1 else None)
        truth = model.performance(population, cluster=None)["estimate"][:7]
        tables = model.validate(seed=seed), model.validate(bootstrap=100, seed=seed)
        shown = np.isin(tables[0]["measure"], MEASURES)
        # NaN where there is no interval.
        inside = [np.minimum(truth - x["lower"], x["upper"] - truth)[shown] for x in tables]
        hits.append(np.heaviside(inside, 1))
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", om.OddsmithWarning)
    print("rows, columns, signal, cluster size; method;", *MEASURES)
    for each in SETTINGS:
        shares = coverage(each, int(sys.argv[1]) if sys.argv[1:] else 400)
        for method, own in zip(("folds", "bootstrap"), shares, strict=True):
            print(each, method, *(f"{share:.1%}" for share in own), flush=True)
