"""The bootstrap, and `predict` and `performance` on many rows."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import oddsmith as om
from benchmarks import tables
from benchmarks.timing import Result, best, best_of_peer
from oddsmith.model.resampling import draw_bootstrap

ROWS = 5_000_000


def ranks_and_losses(y, log_odds):
    """AUC, Gini, KS, Brier score and log loss in plain NumPy, which is the loop's fastest way."""
    order = np.argsort(log_odds)
    last = np.append(np.diff(log_odds[order]) > 1e-11, True)
    yes, no = (np.append(0, np.cumsum(each[order])[last]) / each.sum() for each in (y, 1 - y))
    auc = np.trapezoid(no, yes)
    brier, loss = (
        np.mean((expit(log_odds) - y) ** 2),
        np.mean(np.logaddexp(0, log_odds) - y * log_odds),
    )
    return [auc, 2 * auc - 1, np.abs(yes - no).max(), brier, loss]


def logit(y, x, start, offset=None):
    model = sm.Logit(y, x, offset=offset, check_rank=False, hasconst=True)
    return model.fit(start, disp=0, tol=1e-6, skip_hessian=True).params


def spline_calibration(y, log_odds):
    """A restricted cubic spline of the log odds at 100 predictions, with its band."""
    knots = np.quantile(log_odds, np.linspace(0.05, 0.95, 5))

    def basis(x):
        *cubes, before, last = (np.maximum(x - knot, 0) ** 3 for knot in knots)
        tail = (before - last) / (knots[-1] - knots[-2])
        bends = (
            cube - last - tail * (knots[-1] - knot)
            for cube, knot in zip(cubes, knots[:3], strict=True)
        )
        return np.column_stack([np.ones(len(x)), x, *bends])

    model = sm.Logit(y, basis(log_odds), check_rank=False, hasconst=True)
    fitted = model.fit([0.0, 1, 0, 0, 0], disp=0, tol=1e-4)
    grid = np.linspace(*np.quantile(log_odds, [0.001, 0.999]), 100)
    found = fitted.get_prediction(basis(grid))
    return expit(grid), found.predicted, found.conf_int()


def statsmodels_loop(table, resamples):
    """Each fit starts from the full one, and a fit's own calibration is known to be perfect."""
    y, x = table["y"].to_numpy(float), sm.add_constant(table.drop(columns="y").to_numpy())
    full, optimism = logit(y, x, None), []
    for rows in resamples:
        log_odds = x @ logit(y[rows], x[rows], full)
        intercept = logit(y, x[:, :1], [0.0], log_odds)[0]
        slope = logit(y, np.column_stack([x[:, 0], log_odds]), [0.0, 1.0])[1]
        own = [*ranks_and_losses(y[rows], log_odds[rows]), 0, 1]
        optimism.append(np.subtract(own, [*ranks_and_losses(y, log_odds), intercept, slope]))
    return [*ranks_and_losses(y, x @ full), 0, 1] - np.mean(optimism, axis=0)


def bootstrap():
    table = tables.numbers(1_000, 10)
    with om.fit("y ~ .", table)._fit.open() as prepared:
        times = sum(draw_bootstrap(prepared.rows, 1_000, 0).training(prepared.rows.part))
    resamples = [np.repeat(np.arange(1_000), each.astype(int)) for each in times]

    def ours():
        return om.fit("y ~ .", table).validate(bootstrap=1_000)["corrected"]

    loop = partial(statsmodels_loop, table, resamples)
    np.testing.assert_allclose(ours(), loop(), atol=1e-7)
    job = "1,000 bootstrap refits, 10 columns, 1,000 rows"
    yield Result(job, best(ours, 2), {"statsmodels": best_of_peer(loop)}, 6, "the same resamples")


def scikit_learn_performance(peer, table):
    """The measures that scikit-learn has, which come without intervals."""
    y, log_odds = table["y"].to_numpy(), peer.decision_function(table[peer.feature_names_in_])
    p = expit(log_odds)
    false_alarms, caught, _ = metrics.roc_curve(y, p)
    auc = metrics.auc(false_alarms, caught)
    line = LogisticRegression(C=np.inf, solver="newton-cholesky").fit(log_odds[:, None], y)
    losses = metrics.brier_score_loss(y, p), metrics.log_loss(y, p)
    return [auc, 2 * auc - 1, np.abs(caught - false_alarms).max(), *losses, line.coef_[0, 0]]


def scoring():
    table = tables.numbers(ROWS, 10)
    x, few = table.drop(columns="y"), table[:50_000]
    model = om.fit("y ~ .", few)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    peer.fit(few[x.columns], few["y"])

    np.testing.assert_allclose(model.predict(x), peer.predict_proba(x)[:, 1], atol=1e-8)
    ours, reading = (
        best(partial(model.predict, x)),
        best(lambda: [x[each].to_numpy().sum() for each in x]),
    )
    peers = {"scikit-learn": best_of_peer(partial(peer.predict_proba, x))}
    note = f"{ours / reading:.1f} times the cost of reading the columns"
    yield Result("predict, 10 columns, 5 million rows", ours, peers, note=note)

    theirs = partial(scikit_learn_performance, peer, table)
    measured = model.performance(table)
    found = dict(zip(measured["measure"], measured["estimate"], strict=True))
    shared = ("auc", "gini", "ks", "brier", "log_loss", "calibration_slope")
    np.testing.assert_allclose([found[each] for each in shared], theirs(), rtol=1e-3)
    ours, peers = best(partial(model.performance, table)), {"scikit-learn": best_of_peer(theirs)}
    yield Result("performance, 10 columns, 5 million rows", ours, peers, note="we add intervals")


def results(only=""):
    for job in (bootstrap, scoring):
        if only in job.__name__:
            yield from job()
