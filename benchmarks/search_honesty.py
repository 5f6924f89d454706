"""Seeded simulations of `find_conditions`: false findings, missed intervals and power.

    python -m benchmarks.search_honesty [--runs 2000] [SCENARIO ...]

Unless its scenario says otherwise, a run has 500 rows, 5 columns and a baseline risk of 30%.
A reported interval is judged against its condition's population odds ratio: that of the same
formula, fitted to the expected outcomes of a large sample of the same columns.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from math import log, sqrt

import numpy as np

import oddsmith as om

ROWS, COLUMNS, POPULATION = 500, 5, 100_000
HEADER = (
    "| Scenario | Any p < 0.05 | An interval misses | True column found | Range holds the cut "
    "| Median odds ratio: found, shrunken, population | Smooth term advised |\n" + "|---" * 7 + "|"
)


def named(columns):
    return {f"x{at}": values for at, values in enumerate(columns)}


def normal(random, rows):
    return named(random.normal(size=(COLUMNS, rows)))


def skewed(random, rows):
    return named(random.lognormal(0, 1.5, (COLUMNS, rows)) * (random.random((COLUMNS, rows)) < 0.7))


def tied(random, rows):
    return named(random.poisson(mean, rows) for mean in (0.2, 1, 2, 5, 20))


def categorical(random, rows):
    labels = np.array(list("abcdefghijklmnopqrst"))
    return named(random.choice(labels[:size], rows) for size in (2, 3, 5, 10, 20))


def correlated(random, rows):
    return named(sqrt(0.8) * random.normal(size=rows) + random.normal(0, sqrt(0.2), (5, rows)))


def gappy(random, rows):
    values = random.normal(size=(COLUMNS, rows))
    return named(np.where(random.random(values.shape) < 0.2, np.nan, values))


def weighted(random, rows):
    return normal(random, rows) | {"w": random.lognormal(0, 0.75, rows)}


def weighted_flags(share, spread):
    def columns(random, rows):
        flags = named(random.random((COLUMNS, rows)) < share)
        return flags | {"w": random.lognormal(0, spread, rows)}

    return columns


def clustered(random, rows):
    """Clusters of 10 rows, which share half of each column's variance and an unseen effect."""
    site = np.arange(rows) // 10
    shared = random.normal(size=(COLUMNS + 1, rows // 10))[:, site]
    columns = named(shared[1:] + random.normal(size=(COLUMNS, rows)))
    return columns | {"site": site, "unseen": shared[0]}


@dataclass(frozen=True)
class Scenario:
    """`effect` is what the columns add to the baseline's log odds. Any true cut is x0 >= 0."""

    columns: Callable = normal
    effect: Callable = lambda x: 0
    true_cut: bool = False
    baseline: float = 0.3
    formula: str = "y ~ x0 + x1 + x2 + x3 + x4"
    options: dict = field(default_factory=dict)
    rows: int = ROWS

    def risk(self, columns):
        odds = self.baseline / (1 - self.baseline) * np.exp(self.effect(columns))
        return np.broadcast_to(odds / (1 + odds), len(columns["x0"]))

    def table(self, seed):
        random = np.random.default_rng([seed, 0])
        columns = self.columns(random, self.rows)
        return columns | {"y": random.random(self.rows) < self.risk(columns)}


def step(odds_ratio):
    return lambda x: log(odds_ratio) * (x["x0"] >= 0)


SCENARIOS = {
    "noise": Scenario(),
    "1.5": Scenario(effect=step(1.5), true_cut=True),
    "3": Scenario(effect=step(3), true_cut=True),
    "skewed": Scenario(skewed),
    "tied": Scenario(tied),
    "categorical": Scenario(categorical),
    "correlated": Scenario(correlated),
    "gaps": Scenario(gappy),
    "rare": Scenario(baseline=0.04),
    "adjusted": Scenario(
        correlated, lambda x: 0.7 * x["x4"], formula="y ~ x0 + x1 + x2 + x3 + I(x4)"
    ),
    "weights": Scenario(weighted, options={"weights": "w"}),
    "weighted-flags": Scenario(weighted_flags(0.1, 1), options={"weights": "w"}),
    "weighted-rare": Scenario(weighted_flags(0.1, 1), baseline=0.1, options={"weights": "w"}),
    "weighted-small": Scenario(
        weighted_flags(0.5, 1.5),
        baseline=0.15,
        formula="y ~ x0",
        options={"weights": "w"},
        rows=200,
    ),
    "clusters": Scenario(clustered, lambda x: x["unseen"], options={"cluster": "site"}),
    "3-correlated": Scenario(correlated, step(3), true_cut=True),
    "3-twice": Scenario(effect=lambda x: step(3)(x) + log(3) * (x["x1"] >= 0.5), true_cut=True),
    "best-of-noise": Scenario(options={"alpha": 1, "max_conditions": 1}),
    "line": Scenario(effect=lambda x: x["x0"]),
}


@cache
def population(name):
    """A large sample of the columns, with each row's expected events in 10,000 trials."""
    scenario = SCENARIOS[name]
    columns = scenario.columns(np.random.default_rng([0, 1]), POPULATION)
    events = np.rint(10_000 * scenario.risk(columns))
    return columns | {"y": events, "trials": np.full(POPULATION, 10_000)}


def outcome(name, seed):
    scenario = SCENARIOS[name]
    model = om.find_conditions(scenario.formula, scenario.table(seed), **scenario.options)
    found = model.conditions()
    truth = np.ones(len(found))
    if len(found) and scenario.effect is not Scenario.effect:
        exact = om.fit(model.formula, population(name), trials="trials").coef
        truth = np.exp([exact[term] for term in found["term"]])
    right = (found["column"] == "x0") & (found["p"] < 0.05)
    holds = (found["threshold_lower"] <= 0) & (found["threshold_upper"] >= 0)
    first = np.flatnonzero(right)[:1]
    return (
        (found["p"] < 0.05).any(),
        ((truth < found["lower"]) | (truth > found["upper"])).any(),
        right.any(),
        holds[right].any(),
        any("clearly better" in note for note in model.notes),
        *(each[first].sum() for each in (found["odds_ratio"], found["shrunken"], truth)),
    )


def row(name, runs):
    results = np.array([outcome(name, seed) for seed in range(runs)])
    significant, missed, right, holds, smooth = results[:, :5].mean(axis=0)
    cells = [name, f"{significant:.1%}", f"{missed:.1%}", "", "", "", f"{smooth:.1%}"]
    if SCENARIOS[name].true_cut and right:
        medians = np.median(results[results[:, 2] > 0, 5:], axis=0)
        cells[3:6] = f"{right:.1%}", f"{holds / right:.1%}", ", ".join(f"{x:.2f}" for x in medians)
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=2_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OddsmithWarning)
    print(HEADER)
    for each in arguments.scenarios or SCENARIOS:
        print(row(each, arguments.runs), flush=True)
