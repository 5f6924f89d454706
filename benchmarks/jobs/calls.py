"""Each call on a fitted model, beside the same job in pandas, statsmodels and scikit-learn.

The peer has a fitted model and its matrix ready, and starts each refit from that fit. The note has
how our time grows from 200,000 rows to 2 million. `calls:tests,compare` runs only those two.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import chdtrc, expit
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

import oddsmith as om
from benchmarks import tables
from benchmarks.jobs.validation import ranks_and_losses, spline_calibration
from benchmarks.timing import FAST_ENOUGH, Result, best

FORMULA = "y ~ x0 + x1 + x2 + (x3 >= 0) + c0"
NUMBERS = ["x0", "x1", "x2"]
TERMS = ([1], [2], [3], [4], [5, 6])
FEWER, ROWS = 200_000, 2_000_000

# Where the peer's job is not quite ours.
NOTES = {
    "odds_table": "the peer's limits are Wald's, for SciPy's exact ones take minutes",
    "compare": "both check that the rows are the same; the peer's are ready arrays",
    "coefficients('profile')": "no peer has them: it only refits with each coefficient at a limit",
    "from_odds": "with `predict`, beside the same arithmetic in pandas",
    "write_predictions": "to Parquet; we keep no dictionary or range for a column of floats",
    "vif": "both with the measures of fit",
    "performance": "we add intervals",
}


class Peer:
    """What a user of pandas and statsmodels would run. Each method has the name of our call."""

    def __init__(self, table):
        self.table, self.x, self.y = table, self.design(table), table["y"].to_numpy()
        self.glm = sm.GLM(self.y, self.x, sm.families.Binomial()).fit()
        self.start = self.glm.params
        self.smaller = self.refit(self.x[:, [0, 1, 5, 6]])

    @staticmethod
    def design(table, **setting):
        table = table.assign(**setting)
        columns = [table[NUMBERS], table["x3"] >= 0, pd.get_dummies(table["c0"], drop_first=True)]
        return np.column_stack([np.ones(len(table)), *columns]).astype(float)

    def refit(self, columns, start=None, rows=slice(None), offset=None, errors=True):
        model = sm.Logit(self.y[rows], columns, offset=offset, check_rank=False, hasconst=True)
        return model.fit(start, disp=0, tol=1e-4, skip_hessian=not errors)

    def predict(self):
        return self.glm.predict(self.design(self.table))

    def explain(self):
        parts = self.design(self.table) * self.start
        odds = np.exp(parts.sum(axis=1))
        return np.exp(parts), odds, odds / (1 + odds)

    def write_predictions(self, path):
        p = self.predict()
        self.table.assign(**{"probability": p, "class": (p >= 0.5).astype(int)}).to_parquet(path)

    def odds_table(self):
        cells = (
            self.table.assign(p=self.glm.predict())
            .groupby([self.table["x3"] >= 0, "c0"], observed=True)
            .agg({"y": ["sum", "size"], "p": "mean"})
        )
        counts = np.column_stack([cells["y", "sum"], cells["y", "size"] - cells["y", "sum"]])
        return [sm.stats.Table2x2([each, counts[0]]).oddsratio_confint() for each in counts[1:]]

    def crude(self):
        fits = [self.glm, *(self.refit(self.x[:, [0, *at]]) for at in TERMS)]
        return [(np.exp(each.conf_int()), each.pvalues) for each in fits]

    def profile(self):
        for at, limits in enumerate(self.glm.conf_int()):
            x, start = np.delete(self.x, at, axis=1), np.delete(self.start, at)
            for value in (*limits, 0):
                self.refit(x, start, offset=value * self.x[:, at], errors=False)

    def describe(self):
        table, by = self.table, self.table.groupby("y")
        counts = by["c0"].value_counts(), (table["x3"] >= 0).groupby(self.y).value_counts()
        return table[NUMBERS].describe(), by[NUMBERS].describe(), counts

    def tests(self):
        smaller = ((np.delete(self.x, at, axis=1), np.delete(self.start, at)) for at in TERMS)
        heights = np.array([self.refit(*each, errors=False).llf for each in smaller])
        return chdtrc([len(at) for at in TERMS], 2 * (self.glm.llf - heights))

    def risks(self, name, values):
        settings = (self.design(self.table, **{name: value}) for value in values)
        return [self.glm.get_prediction(x, which="mean", average=True).conf_int() for x in settings]

    def levels(self):
        names, rows = self.table["c0"].cat.categories, len(self.table)
        return [pd.Categorical.from_codes(np.full(rows, at), names) for at in range(len(names))]

    def with_products(self, errors):
        products = np.column_stack([self.x, self.x[:, 4:5] * self.x[:, 5:]])
        return self.refit(products, np.append(self.start, [0, 0]), errors=errors)

    def multiplicativity(self):
        """With each pattern's expected counts, which say whether the p-value holds."""
        pattern = (self.x[:, 4:] @ [1, 2, 4]).astype(int)
        expected = np.bincount(pattern, self.glm.predict()), np.bincount(pattern)
        return chdtrc(2, 2 * (self.with_products(errors=False).llf - self.glm.llf)), expected

    def fit_measures(self):
        """With Hosmer and Lemeshow's."""
        p, y = self.glm.predict(), self.y
        tenths = np.searchsorted(np.quantile(p, np.arange(1, 10) / 10), p)
        n, observed, expected = (np.bincount(tenths, each) for each in (None, y, p))
        chi2 = np.sum((observed - expected) ** 2 / (expected * (1 - expected / n)))
        return chdtrc(8, chi2), self.glm.aic, self.glm.pseudo_rsquared(), p[y == 1].mean()

    def diagnostics(self):
        residuals = self.glm.family.resid_dev(self.y, self.glm.predict())
        return self.fit_measures(), residuals, self.glm.get_influence().cooks_distance

    def vif(self):
        cov, det = self.glm.cov_params()[1:, 1:], np.linalg.det
        blocks = (np.ix_(np.subtract(at, 1), np.subtract(at, 1)) for at in TERMS)
        return self.fit_measures(), [det(cov[at]) * det(np.linalg.inv(cov)[at]) for at in blocks]

    def compare(self):
        small, large = self.smaller.model, self.glm.model
        assert np.array_equal(small.endog, large.endog)
        assert np.array_equal(small.exog, large.exog[:, [0, 1, 5, 6]])
        return chdtrc(3, 2 * (self.glm.llf - self.smaller.llf)), self.glm.aic, self.smaller.aic

    def measures(self, log_odds):
        line = np.column_stack([self.x[:, 0], log_odds])
        fits = self.refit(line[:, :1], [0.0], offset=log_odds), self.refit(line, [0.0, 1.0])
        return ranks_and_losses(self.y, log_odds), [each.bse for each in fits]

    def validate(self):
        held, aucs = np.empty(len(self.y)), []
        for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(self.x, self.y):
            held[test] = (
                self.x[test] @ self.refit(self.x[train], self.start, train, errors=False).params
            )
            aucs.append(ranks_and_losses(self.y[test], held[test])[0])
        return aucs, self.measures(held), ranks_and_losses(self.y, self.x @ self.start)

    def roc(self):
        false_alarms, caught, _ = metrics.roc_curve(self.y, self.glm.predict())
        return metrics.auc(false_alarms, caught)

    def decision_curve(self):
        p, events = self.glm.predict(), self.y == 1
        thresholds = np.arange(1, 100) / 100
        counts = [
            (np.count_nonzero(at := p >= x), np.count_nonzero(at & events)) for x in thresholds
        ]
        treated, caught = np.transpose(counts)
        return (caught - (treated - caught) * thresholds / (1 - thresholds)) / len(p)

    def at_threshold(self):
        tn, fp, fn, tp = metrics.confusion_matrix(self.y, self.glm.predict() >= 0.5).ravel()
        hits, among = [tp, tn, tp, tn, tp + tn], [tp + fn, tn + fp, tp + fp, tn + fn, len(self.y)]
        return sm.stats.proportion_confint(hits, among, method="wilson")


def calls(table, folder):
    """For each call: ours, and the peer's."""
    model, smaller, peer = om.fit(FORMULA, table), om.fit("y ~ x0 + c0", table), Peer(table)
    glm, scored = peer.glm, folder / "scored.parquet"

    def profile():
        model._inference.cache.clear()
        return model.coefficients("profile")

    return {
        "fit": (lambda: om.fit(FORMULA, table), lambda: peer.refit(peer.design(table)).bse),
        "predict": (lambda: model.predict(table), peer.predict),
        "classify": (lambda: model.classify(table), lambda: peer.predict() >= 0.5),
        "explain": (lambda: model.explain(table), peer.explain),
        "predict_interval": (
            lambda: model.predict_interval(table),
            lambda: glm.get_prediction(peer.design(table)).conf_int(),
        ),
        "write_predictions": (
            lambda: model.write_predictions(table, scored),
            lambda: peer.write_predictions(scored),
        ),
        "coefficients('profile')": (profile, peer.profile),
        "odds_table": (model.odds_table, peer.odds_table),
        "odds_ratios(crude=True)": (lambda: model.odds_ratios(crude=True), peer.crude),
        "describe": (model.describe, peer.describe),
        "tests": (model.tests, peer.tests),
        "effects": (lambda: model.effects("c0"), lambda: peer.risks("c0", peer.levels())),
        "curve": (lambda: model.curve("x0", 0, [-1, 1, 2]), lambda: peer.risks("x0", [-1, 1, 2])),
        "multiplicativity": (model.multiplicativity, peer.multiplicativity),
        "interaction": (
            lambda: model.interaction("x3", "c0"),
            lambda: (peer.with_products(True).cov_params(), peer.risks("c0", peer.levels() * 2)),
        ),
        "diagnostics": (lambda: model.diagnostics().rows, peer.diagnostics),
        "vif": (lambda: model.diagnostics().vif, peer.vif),
        "compare": (lambda: om.compare(smaller, model), peer.compare),
        "performance": (model.performance, lambda: peer.measures(peer.x @ peer.start)),
        "roc": (model.roc, peer.roc),
        "calibration": (model.calibration, lambda: spline_calibration(peer.y, peer.x @ peer.start)),
        "decision_curve": (model.decision_curve, peer.decision_curve),
        "at_threshold": (model.at_threshold, peer.at_threshold),
        "validate": (model.validate, peer.validate),
        "from_odds": (
            lambda: om.from_odds(0.1, {"x0 >= 0": 16, "x1": 2}).predict(table),
            lambda: expit(np.log(0.1) + np.log(16) * (table["x0"] >= 0) + np.log(2) * table["x1"]),
        ),
        "inspect": (lambda: om.inspect(table), lambda: table.describe(include="all")),
    }


def results(only=None):
    """`only` names some calls, with commas between. One that is fast enough gets no row."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = (calls(tables.categories(n, (3,), 4), Path(folder)) for n in (FEWER, ROWS))
        for name, (ours, theirs) in large.items():
            if only is not None and name.partition("(")[0] not in only.split(","):
                continue
            if (seconds := best(ours, 0.2)) >= FAST_ENOUGH:
                growth = seconds / best(small[name][0], 0.2)
                notes = NOTES.get(name), f"10 times the rows: {growth:.1f} times the time"
                yield Result(
                    f"`{name}`, {ROWS:,} rows",
                    seconds,
                    {"the peer": best(theirs, 0.2, 1)},
                    note="; ".join(filter(None, notes)),
                )
