"""Coverage of 95% intervals with many outcome levels. `python -m benchmarks.level_coverage [runs]`.

The lines for the test of proportional odds give how often it keeps a true hypothesis at 5%.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np

import oddsmith as om

ROWS, FEW_ROWS, TRUTH = 500, 60, 0.8


def predictors(random, rows):
    return {"a": random.integers(2, size=rows), "x": random.normal(size=rows)}


def multinomial(random, rows):
    table = predictors(random, rows)
    a, x = table.values()
    log_odds = np.array([0 * x, -0.3 + 0.4 * a - 0.5 * x, -0.8 + TRUTH * a + 0.6 * x])
    return table | {"y": (log_odds + random.gumbel(size=log_odds.shape)).argmax(axis=0)}


def ordinal(random, rows):
    table = predictors(random, rows)
    latent = TRUTH * table["a"] + 0.6 * table["x"] + random.logistic(size=rows)
    return table | {"y": np.digitize(latent, [-0.7, 0.4, 1.5])}


def covers(table):
    """For `a`, in the last equation."""
    at = np.flatnonzero(table["term"] == "a")[-1]
    return table["lower"][at] <= np.exp(TRUTH) <= table["upper"][at]


def trials(draw, random):
    def fit(data, **options):
        return om.fit("y ~ a + x", data, family=draw.__name__, **options)

    model = fit(draw(random, ROWS))
    yield "Wald", covers(model.odds_ratios())
    yield "profile", covers(model.odds_ratios(interval="profile"))
    yield (
        "Firth's profile, 60 rows",
        covers(fit(draw(random, FEW_ROWS), method="flic").odds_ratios()),
    )
    data = draw(random, 3 * ROWS)
    chance = np.where((data["y"] == 2) & (data["a"] == 1), 0.6, 0.3)
    taken = random.random(len(chance)) < chance
    sample = {name: values[taken] for name, values in (data | {"w": 1 / chance}).items()}
    weighted = fit(sample, weights="w")
    yield "sampling weights", covers(weighted.odds_ratios())
    if model.supports("proportional_odds"):
        yield "test of proportional odds", model.proportional_odds()["p"][0] > 0.05
        yield "the same, with weights", weighted.proportional_odds()["p"][0] > 0.05


def main(runs=2000):
    warnings.simplefilter("ignore", om.OddsmithWarning)
    print("| Interval | Covers |\n|---|---|")
    for number, draw in enumerate((multinomial, ordinal)):
        covered = defaultdict(list)
        for run in range(runs):
            for name, hit in trials(draw, np.random.default_rng([number, run])):
                covered[name].append(hit)
        for name, hits in covered.items():
            print(f"| {draw.__name__.capitalize()}: {name} | {np.mean(hits):.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
