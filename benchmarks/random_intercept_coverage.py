"""How often a random-intercept model's 95% intervals hold the truth, and its test's size.

`python -m benchmarks.random_intercept_coverage [runs]`.
"""

import sys

import numpy as np
from scipy.special import expit

import oddsmith as om

# Groups, their mean size, and the SD. Sizes vary from a third of the mean to five thirds.
SETTINGS = [(6, 60, 0.7), (10, 40, 0.7), (20, 30, 0.7), (60, 10, 1), (300, 3, 2), (20, 30, 0)]
WITHIN, BETWEEN = 0.5, 0.4


def simulate(random, groups, size, sd):
    site = np.repeat(np.arange(groups), random.integers(size // 3, 5 * size // 3 + 1, groups))
    x, treated = random.normal(size=len(site)), site % 2
    log_odds = -0.7 + WITHIN * x + BETWEEN * treated + sd * random.normal(size=groups)[site]
    y = random.random(len(site)) < expit(log_odds)
    return {"site": site, "x": x, "treated": treated, "y": y}


def one_run(random, groups, size, sd):
    model = om.fit("y ~ x + treated + (1 | site)", simulate(random, groups, size, sd))
    slopes, variance = model.coefficients(), model.variance_components()
    lower, upper = (np.append(slopes[x][1:], variance[x][0]) for x in ("lower", "upper"))
    truth = np.array([WITHIN, BETWEEN, sd])
    return [*((lower <= truth) & (truth <= upper)), variance["p"][0] < 0.05]


def main(runs=400):
    print("| Groups | Size | SD | Within groups | Between groups | The SD | SD of 0 rejected |")
    print("|---" * 7 + "|")
    random = np.random.default_rng(0)
    for setting in SETTINGS:
        shares = np.mean([one_run(random, *setting) for _ in range(int(runs))], axis=0)
        print("|", " | ".join([*map(str, setting), *(f"{x:.1%}" for x in shares)]), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
