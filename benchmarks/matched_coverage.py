"""Coverage of 95% intervals in matched sets. `python -m benchmarks.matched_coverage [runs]`."""

import sys
import warnings
from collections import defaultdict

import numpy as np

import oddsmith as om

TRUTH = np.array([0.7, -0.4])


def study(random, sets, size, cases=None):
    """Each set has its own risk and exposure. Its outcomes are redrawn until it has `cases`."""
    level = random.normal(size=(sets, 1))
    a = random.logistic(size=(sets, size)) < level
    x = random.normal(size=(sets, size)) + level
    log_odds = TRUTH[0] * a + TRUTH[1] * x + level / 2 - 1
    y = random.logistic(size=a.shape) < log_odds
    while cases and (wrong := y.sum(axis=1) != cases).any():
        y[wrong] = random.logistic(size=(wrong.sum(), size)) < log_odds[wrong]
    members = np.arange(sets).repeat(size)
    return {"y": y.ravel(), "a": a.ravel(), "x": x.ravel(), "set": members, "site": members // 3}


def intervals(random):
    def fit(data, **options):
        return om.fit("y ~ a + x", data, matched="set", **options)

    pairs, one_to_four = study(random, 200, 2, 1), study(random, 150, 5, 1)
    yield "200 pairs, Wald", (model := fit(pairs)).coefficients()
    yield "200 pairs, profile", model.coefficients("profile")
    yield "150 sets of 1:4, robust", fit(one_to_four, robust=True).coefficients()
    yield "150 sets of 1:4, 50 clusters", fit(one_to_four, cluster="site").coefficients()
    yield "60 sets of 8, any number of cases, Wald", fit(study(random, 60, 8)).coefficients()
    yield "30 pairs, Firth", fit(study(random, 30, 2, 1), method="firth").coefficients()


def main(runs=1000):
    warnings.simplefilter("ignore", om.OddsmithWarning)
    random, covered = np.random.default_rng(0), defaultdict(list)
    for _ in range(runs):
        for name, table in intervals(random):
            covered[name].append((table["lower"] <= TRUTH) & (table["upper"] >= TRUTH))
    print("| Design and interval | A 0/1 exposure | A number |\n|---|---|---|")
    for name, hits in covered.items():
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in np.mean(hits, axis=0))} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
