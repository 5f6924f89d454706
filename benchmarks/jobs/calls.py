"""Each call on a fitted model, beside the same job in pandas and statsmodels.

The note has how the time grows from 200,000 rows to 2 million.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import oddsmith as om
from benchmarks import tables
from benchmarks.timing import Result, best

FORMULA = "y ~ x0 + x1 + x2 + (x3 >= 0) + c0"
SIZES = (200, 20_000, 200_000, 2_000_000)


def design(table, **setting):
    table = table.assign(**setting)
    columns = [
        table[["x0", "x1", "x2"]],
        table["x3"] >= 0,
        pd.get_dummies(table["c0"], drop_first=True),
    ]
    return np.column_stack([np.ones(len(table)), *columns]).astype(float)


def calls(table, folder):
    """For each call: ours, and what a user of pandas and statsmodels would run."""
    model, x, y = om.fit(FORMULA, table), design(table), table["y"].to_numpy()
    smaller = om.fit("y ~ x0 + c0", table)
    peer = sm.GLM(y, x, sm.families.Binomial()).fit()

    def refit(columns):
        return sm.Logit(y, columns, check_rank=False).fit(disp=0, tol=1e-4)

    def odds_table():
        cells = (
            table.assign(p=peer.predict())
            .groupby([table["x3"] >= 0, "c0"], observed=True)
            .agg({"y": ["sum", "size"], "p": "mean"})
        )
        counts = np.column_stack([cells["y", "sum"], cells["y", "size"] - cells["y", "sum"]])
        # Wald's limits, for SciPy's exact ones take minutes on large counts.
        return [sm.stats.Table2x2([each, counts[0]]).oddsratio_confint() for each in counts[1:]]

    def describe():
        by = table.groupby("y")
        return (
            table.describe(),
            by[["x0", "x1", "x2"]].describe(),
            by["c0"].value_counts(),
            pd.crosstab(table["x3"] >= 0, y),
        )

    def risks(name, values):
        return [
            peer.get_prediction(
                design(table, **{name: value}), which="mean", average=True
            ).conf_int()
            for value in values
        ]

    levels = [
        pd.Categorical([each] * len(table), table["c0"].cat.categories)
        for each in table["c0"].cat.categories
    ]
    products = np.column_stack([x, x[:, 4:5] * x[:, 5:]])
    return {
        "fit": (lambda: om.fit(FORMULA, table), lambda: refit(design(table)).bse),
        "predict": (lambda: model.predict(table), lambda: peer.predict(design(table))),
        "classify": (lambda: model.classify(table), lambda: peer.predict(design(table)) >= 0.5),
        "explain": (lambda: model.explain(table), lambda: np.exp(design(table) * peer.params)),
        "predict_interval": (
            lambda: model.predict_interval(table),
            lambda: peer.get_prediction(design(table)).conf_int(),
        ),
        "odds_table": (model.odds_table, odds_table),
        "odds_ratios(crude=True)": (
            lambda: model.odds_ratios(crude=True),
            lambda: [refit(x[:, [0, *at]]).conf_int() for at in ([1], [2], [3], [4], [5, 6])],
        ),
        "describe": (model.describe, describe),
        "tests": (
            model.tests,
            lambda: [refit(np.delete(x, at, axis=1)).llf for at in ([1], [2], [3], [4], [5, 6])],
        ),
        "effects": (lambda: model.effects("c0"), lambda: risks("c0", levels)),
        "curve": (lambda: model.curve("x0", 0, [-1, 1, 2]), lambda: risks("x0", [-1, 1, 2])),
        "multiplicativity": (model.multiplicativity, lambda: refit(products).llf),
        "interaction": (
            lambda: model.interaction("x3", "c0"),
            lambda: (refit(products).cov_params(), risks("c0", levels * 2)),
        ),
        "diagnostics": (
            lambda: model.diagnostics().rows,
            lambda: peer.get_influence().cooks_distance,
        ),
        "compare": (lambda: om.compare(smaller, model), lambda: refit(x[:, [0, 1, 5, 6]]).llf),
        "save and load": (
            lambda: (model.save(folder / "m.json"), om.load(folder / "m.json")),
            lambda: (peer.save(folder / "m.pickle"), sm.load(folder / "m.pickle")),
        ),
    }


def results(only=None):
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            for name, (ours, theirs) in calls(
                tables.categories(rows, (3,), 4), Path(folder)
            ).items():
                if only in (None, name):
                    times[name, rows] = (
                        best(ours, 0.2),
                        None if rows == 200_000 else best(theirs, 0.2, 1),
                    )
    for name in dict.fromkeys(name for name, _ in times):
        growth = (
            f"10 times the rows: {times[name, 2_000_000][0] / times[name, 200_000][0]:.1f} times "
            "the time"
        )
        for rows in (200, 20_000, 2_000_000):
            ours, theirs = times[name, rows]
            yield Result(
                f"`{name}`, {rows:,} rows",
                ours,
                {"statsmodels": theirs},
                note=growth * (rows > 20_000),
            )
