"""`find_conditions` with its intervals, against a tree's splits put into a logistic regression.

No peer allows for the search, so this one does less: its intervals are the naive ones, it gives no
range for a threshold and no check of a smooth term, and its tree ignores any adjustment.
"""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.tree import DecisionTreeClassifier

import oddsmith as om
from benchmarks.timing import Result, best, best_of_peer, peak_megabytes


def two_steps(rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 5)), columns=list("abcde"))
    log_odds = -3 + 3 * (table.a >= 0.3) + 2.5 * (table.b >= -0.5)
    return table.assign(y=random.random(rows) < 1 / (1 + np.exp(-log_odds)))


def ours(formula, table):
    return om.find_conditions(formula, table, max_conditions=2).conditions()


def tree_then_fit(table, adjustment):
    x = table.drop(columns=["y", *adjustment])
    grown = DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=3).fit(x, table.y).tree_
    inner = grown.feature >= 0
    columns, thresholds = zip(
        *set(zip(grown.feature[inner], grown.threshold[inner], strict=True)), strict=True
    )
    splits = x.to_numpy()[:, columns] > thresholds
    design = np.column_stack([np.ones(len(x)), splits, table[adjustment]])
    return sm.Logit(table.y.to_numpy(float), design).fit(disp=0).conf_int()


def results(only=None):
    """`only` is a number of rows."""
    for rows in (20_000, 200_000, 2_000_000) if only is None else [int(only)]:
        table = two_steps(rows)
        for formula, adjustment in (("y ~ .", []), ("y ~ . - e + I(e)", ["e"])):
            call, peer = partial(ours, formula, table), partial(tree_then_fit, table, adjustment)
            assert call()["column"].tolist() == ["a", "b"]
            seconds = best(peer, 0, 1) if rows > 1_000_000 else best_of_peer(peer)
            yield Result(
                f"2 thresholds in 5 columns, {rows:,} rows"
                + ", adjusted for a number" * len(adjustment),
                best(call, fewest=2),
                {"a scikit-learn tree, then statsmodels": seconds},
                note="we also allow for the search and give each threshold's range; "
                f"adds {peak_megabytes(call):.0f} MB",
            )
