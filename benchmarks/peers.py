"""The peers' plain logistic regressions, each from a frame to coefficients, intercept first."""

import time

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import best_of_peer

TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


def scikit_learn(solver):
    def fit(x, y, tolerance):
        model = LogisticRegression(C=np.inf, solver=solver, tol=tolerance, max_iter=200).fit(x, y)
        return np.append(model.intercept_, model.coef_)

    return fit


def glum(x, y, tolerance, errors=False):
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=0, gradient_tol=tolerance, drop_first=True
    )
    model.fit(x, y)
    if errors:
        model.std_errors(x, y, robust=False)
    return np.append(model.intercept_, model.coef_)


def statsmodels(x, y, tolerance):
    design = sm.add_constant(x.to_numpy(float), has_constant="add")
    return sm.Logit(np.asarray(y), design, check_rank=False).fit(disp=0, tol=100 * tolerance).params


# glum is never slow, so timing it first spares long runs of a peer that cannot win.
PLAIN = {
    "glum": glum,
    "scikit-learn lbfgs": scikit_learn("lbfgs"),
    "scikit-learn newton-cholesky": scikit_learn("newton-cholesky"),
    "statsmodels": statsmodels,
}


def exact(x, y):
    """Coefficients and errors from statsmodels' Newton, run until it stops moving."""
    design = sm.add_constant(x.to_numpy(float), has_constant="add")
    result = sm.Logit(np.asarray(y), design, check_rank=False).fit(disp=0, tol=1e-10)
    return result.params, result.bse


def check(model, coef, se):
    """Our time counts only if we are within 1e-6 standard errors of the exact answer."""
    ours, errors = (np.array(list(each.values())) for each in (model.coef, model.se))
    miss = max(np.abs((ours - coef) / se).max(), np.abs(errors / se - 1).max())
    assert miss < 1e-6, f"{miss} standard errors from the exact answer"


def peer_times(fits, coef, se):
    """Each of `fits(tolerance)` at the loosest tolerance that ends within 0.01 standard errors.

    A peer whose single run takes over twice the best time so far is not run again.
    """
    times = {}
    for name, fit in fits.items():
        for tolerance in TOLERANCES:
            start = time.perf_counter()
            close = np.abs((fit(tolerance) - coef) / se).max() < 0.01
            once = time.perf_counter() - start
            hopeless = once > 2 * min(times.values(), default=np.inf) + 0.1
            if close:
                times[name] = once if hopeless else best_of_peer(lambda f=fit, t=tolerance: f(t))
            if close or hopeless:
                break
    return times
