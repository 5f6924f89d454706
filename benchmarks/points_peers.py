"""optbinning and FasterRisk. Each pins old libraries, so `run` gives it an environment of its own.

There this file is a script that reads a table whose outcome is `y`, and prints one number.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

PACKAGES = {
    "optbinning": "optbinning==1.0.0,pyarrow",
    "fasterrisk": "fasterrisk==0.1.10,pyarrow<18",
}


def run(peer, measure, table):
    """`measure` is "auc", held out, or "seconds", for one fit to all the rows."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.parquet"
        table.to_parquet(path)
        environment = ["--isolated", "--no-project", "--quiet", "--python", "3.11"]
        script = ["python", "-P", __file__, peer, measure, path]
        command = ["uv", "run", *environment, "--with", PACKAGES[peer], *script]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])


def held_out_auc(fit, table):
    """The mean of three folds. Fold k tests the rows whose position modulo 3 is k."""
    from sklearn.metrics import roc_auc_score

    folds = [np.arange(len(table)) % 3 == fold for fold in range(3)]
    return np.mean([roc_auc_score(table["y"][at], fit(table[~at])(table[at])) for at in folds])


def optbinning(table):
    """Its default bins, a weight of evidence for missing values, then a logistic regression."""
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression

    x = table.drop(columns="y")
    text = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    bins = BinningProcess(list(x), categorical_variables=text).fit(x, table["y"])

    def evidence(rows):
        return bins.transform(rows[list(x)], metric_missing="empirical")

    model = LogisticRegression(max_iter=1000).fit(evidence(x), table["y"])
    return lambda rows: model.decision_function(evidence(rows))


def fasterrisk(table):
    """7 conditions of at most 5 points, from 19 quantiles, each level, and each missing flag."""
    from fasterrisk.fasterrisk import RiskScoreOptimizer

    tests = []
    for name, column in table.drop(columns="y").items():
        if pd.api.types.is_numeric_dtype(column):
            cuts = np.unique(column.quantile(np.arange(1, 20) / 20))
            tests += [lambda rows, n=name, c=cut: rows[n] <= c for cut in cuts]
        else:
            tests += [lambda rows, n=name, v=x: rows[n] == v for x in column.dropna().unique()]
        tests.append(lambda rows, n=name: rows[n].isna())
    tests = [test for test in tests if test(table).nunique() > 1]

    def conditions(rows):
        return np.column_stack([test(rows) for test in tests]).astype(float)

    search = RiskScoreOptimizer(conditions(table), 2.0 * table["y"].to_numpy() - 1, k=7)
    search.optimize()
    points = search.get_models(0)[2]
    return lambda rows: conditions(rows) @ points


def seconds(fit, table):
    """The better of two runs, after a small one has paid for the imports."""
    fit(table.sample(100, random_state=0))
    times = []
    for _ in range(2):
        start = time.perf_counter()
        fit(table)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, measure, path = sys.argv[1:]
    fit = {"optbinning": optbinning, "fasterrisk": fasterrisk}[peer]
    print({"auc": held_out_auc, "seconds": seconds}[measure](fit, pd.read_parquet(path)))
