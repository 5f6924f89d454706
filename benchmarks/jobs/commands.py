"""Each command as a whole process on a CSV file, beside a script that does its job."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import oddsmith as om
from benchmarks import tables
from benchmarks.timing import FAST_ENOUGH_COMMAND, Result, best

ROWS = 500_000
READ = "import sys, pandas as pd; table = pd.read_csv(sys.argv[1]); "
FIT = (
    f"{READ}import statsmodels.formula.api as smf; "
    "print(smf.logit('y ~ x0 + x1 + x2 + x3 + c0', table).fit().summary())"
)
PREDICT = (
    f"{READ}import numpy as np; "
    "p = 1 / (1 + np.exp(-(table[['x0', 'x1', 'x2', 'x3']] @ [1, 2, 3, 4] + (table.c0 == 'a')))); "
    "table.assign(probability=p, positive=(p >= 0.5) * 1).to_csv(sys.argv[2], index=False)"
)
VALIDATE = (
    f"{READ}from sklearn import linear_model, model_selection; "
    "model = linear_model.LogisticRegression(C=float('inf'), solver='newton-cholesky'); "
    "x = pd.get_dummies(table.drop(columns='y'), drop_first=True).to_numpy(float); "
    "measures = ['roc_auc', 'neg_brier_score', 'neg_log_loss']; "
    "print(model_selection.cross_validate(model, x, table.y, cv=10, scoring=measures))"
)
ONLY_READING = "pandas only reads the file"


def timed(*command):
    return best(
        partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True), 0, 2
    )


def results(only=None):
    with tempfile.TemporaryDirectory() as folder:
        data, model, scored = (Path(folder, name) for name in ("t.csv", "m.json", "scored.csv"))
        table = tables.categories(ROWS, (3,), 4).round(4)
        table.to_csv(data, index=False)
        om.fit("y ~ .", table).save(model)
        commands = {
            "fit": ([data, "y ~ ."], "statsmodels", FIT),
            "predict": ([model, data, "-o", scored], "pandas", PREDICT),
            "validate": ([data, "y ~ ."], "scikit-learn", VALIDATE),
            "find": ([data, "y ~ ."], ONLY_READING, READ),
            "score": ([data, "y ~ ."], ONLY_READING, READ),
            "scorecard": ([data, "y ~ ."], ONLY_READING, READ),
        }
        for name, (arguments, peer, script) in commands.items():
            if only is None or name in only.split(","):
                yield Result(
                    f"`oddsmith {name}`, {ROWS:,} rows",
                    timed("-m", "oddsmith", name, *arguments),
                    {peer: timed("-c", script, data, scored)},
                    1 / 1.5 if script is READ else 2,
                    fast_enough=FAST_ENOUGH_COMMAND,
                )
