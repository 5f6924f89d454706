"""How often each kind of 95% interval holds the truth. `python -m benchmarks.coverage [runs]`."""

import sys
import warnings
from collections import defaultdict

import numpy as np
from scipy.special import expit

import oddsmith as om

ROWS = 800


def predictors(random, rows=ROWS):
    return {
        "x": random.normal(size=rows),
        "a": random.integers(2, size=rows),
        "b": random.integers(2, size=rows),
    }


def log_odds(x, a, b):
    return -1 + 0.6 * x + 0.5 * a + 0.4 * b + 0.3 * a * b


def drawn(random, table, chance):
    return table | {"y": random.random(len(chance)) < chance}


def limits(table, at, prefix=""):
    return table[prefix + "lower"][at], table[prefix + "upper"][at]


def measure(table, name):
    return limits(table, table["measure"].tolist().index(name))


def ordinary(random):
    table = predictors(random)
    data = drawn(random, table, expit(log_odds(**table)))
    model = om.fit("y ~ x + a*b", data)

    def risk(**setting):
        return expit(log_odds(**table | setting)).mean()

    yield "Wald", 0.5, limits(model.coefficients(), 2)
    yield "Profile", 0.5, limits(model.coefficients("profile"), 2)
    yield "Robust (HC0)", 0.5, limits(om.fit("y ~ x + a*b", data, robust=True).coefficients(), 2)
    yield (
        "Predicted probability",
        expit(log_odds(1, 1, 0)),
        limits(model.predict_interval({"x": 1, "a": 1, "b": 0}), 0),
    )
    effects = model.effects("a")
    yield "Standardised risk", risk(a=0), measure(effects, "risk")
    yield "Risk difference", risk(a=1) - risk(a=0), measure(effects, "risk_difference")
    yield "Risk ratio", risk(a=1) / risk(a=0), measure(effects, "risk_ratio")
    p = expit(log_odds(**table))
    yield "Average slope", 0.6 * np.mean(p * (1 - p)), measure(model.effects("x"), "slope")
    both, signs = model.interaction("a", "b"), np.array([1, -1, -1, 1])
    yield "Ratio of odds ratios", np.exp(0.3), measure(both, "ratio_of_odds_ratios")
    odds, risks = (
        np.exp([0, 0.5, 0.4, 1.2]),
        np.array([risk(a=a, b=b) for b in (0, 1) for a in (0, 1)]),
    )
    for name, suffix, scale in (("odds", "", odds), ("risks", "_risk", risks)):
        yield f"RERI from {name}", signs @ scale / scale[0], measure(both, "reri" + suffix)
        yield (
            f"Attributable proportion from {name}",
            signs @ scale / scale[3],
            measure(both, "attributable_proportion" + suffix),
        )
    curve = om.fit("y ~ spline(x) + a*b", data).curve("x", reference=0, values=[1])
    yield "Spline's odds ratio", np.exp(0.6), limits(curve, 0)
    yield "Spline's risk", risk(x=1), limits(curve, 0, "risk_")


def two_by_two(random):
    table = {"a": random.integers(2, size=ROWS), "x": random.normal(size=ROWS)}
    data = drawn(random, table, expit(-1 + 0.5 * table["a"]))
    yield "Exact, in the odds table", np.exp(0.5), limits(om.fit("y ~ a", data).odds_table(), 1)
    yield (
        "Crude odds ratio",
        np.exp(0.5),
        limits(om.fit("y ~ a + x", data).odds_ratios(crude=True), 1, "crude_"),
    )


def firth(random):
    table = predictors(random, 50)
    data = drawn(random, table, expit(-1.5 + 0.6 * table["x"] + 1.5 * table["a"]))
    yield (
        "Firth's profile, 50 rows",
        1.5,
        limits(om.fit("y ~ x + a", data, method="flic").coefficients(), 2),
    )


def clustered(random):
    """Rows of a cluster often share one draw, which leaves each row's own probability as it is."""
    table, cluster = predictors(random), np.arange(ROWS) // 8
    table["a"] = table["a"][cluster]
    draws = np.where(random.random(ROWS) < 0.7, random.random(ROWS)[cluster], random.random(ROWS))
    data = table | {"y": draws < expit(log_odds(**table)), "id": cluster}
    yield (
        "Cluster, 100 of 8 rows",
        0.5,
        limits(om.fit("y ~ x + a*b", data, cluster="id").coefficients(), 2),
    )


def weighted(random):
    table = predictors(random, 4 * ROWS)
    data = drawn(random, table, expit(log_odds(**table)))
    chance = np.where(data["y"] & (data["a"] == 1), 0.6, 0.2)
    taken = random.random(len(chance)) < chance
    sample = {name: values[taken] for name, values in (data | {"w": 1 / chance}).items()}
    yield (
        "Sampling weights",
        0.5,
        limits(om.fit("y ~ x + a*b", sample, weights="w").coefficients(), 2),
    )


def main(runs=2000):
    warnings.simplefilter("ignore", om.OddsmithWarning)
    covered = defaultdict(list)
    for number, simulation in enumerate((ordinary, two_by_two, firth, clustered, weighted)):
        for run in range(runs):
            for name, truth, (lower, upper) in simulation(np.random.default_rng([number, run])):
                covered[name].append(lower <= truth <= upper)
    print("| Interval | Covers |\n|---|---|")
    for name, hits in covered.items():
        print(f"| {name} | {np.mean(hits):.1%} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
