"""Ridge and lasso, cross-validated and at one strength; and the scikit-learn estimator.

Every side minimises the same objective on unstandardised columns, which the peers cannot rescale
fold by fold. In cross-validation they get our strengths and our folds, and count once their
deviance at every strength is within 0.01 of its standard error.
"""

from functools import partial

import numpy as np
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import OneHotEncoder

import oddsmith as om
from benchmarks import peers, tables
from benchmarks.timing import Result, best, best_of_peer
from oddsmith.model.resampling import stratified_folds
from oddsmith.sklearn import OddsClassifier

SHAPES = {"long": (20_000, 100), "small": (300, 10), "wide": (100, 5_000)}
# liblinear penalises the intercept, unless its column is made large. At 100 it stays too far off.
LIBLINEAR = {"solver": "liblinear", "intercept_scaling": 1000}


def solvers(method, shape):
    if method.mix:
        # Beyond small data saga is far behind the others, and would take minutes.
        return [LIBLINEAR, {"solver": "saga"}] if shape == "small" else [LIBLINEAR]
    return [{"solver": "lbfgs"}, {"solver": "newton-cg" if shape == "wide" else "newton-cholesky"}]


def describe(method, shape):
    rows, columns = SHAPES[shape]
    return f"{type(method).__name__.lower()}, {columns:,} columns, {rows:,} rows"


def splits_of(model, method):
    with model._fit.open() as prepared:
        (part,) = prepared.rows
        held = np.add(*stratified_folds(prepared.rows, method.folds, method.seed).testing(part))
    return [(np.flatnonzero(each == 0), np.flatnonzero(each)) for each in held]


def cross_validated(kind, shape):
    table, method = tables.numbers(*SHAPES[shape]), kind(standardize=False)
    x, y = table.drop(columns="y"), table["y"]
    ours = partial(om.fit, "y ~ .", table, method=method)
    model = ours()
    strengths, splits = model.path["strength"], splits_of(model, method)
    shared = {"cv": splits, "max_iter": 1000}

    def glum(jobs, tolerance):
        fit = GeneralizedLinearRegressorCV(
            family="binomial",
            l1_ratio=method.mix,
            alphas=strengths,
            gradient_tol=tolerance,
            n_jobs=jobs,
            **shared,
        ).fit(x, y)
        return np.reshape(fit.deviance_path_, (len(splits), -1)).mean(axis=0)

    def scikit_learn(solver, tolerance):
        fit = LogisticRegressionCV(
            Cs=1 / (strengths * len(splits[0][0])),
            l1_ratios=[method.mix],
            scoring="neg_log_loss",
            tol=tolerance,
            n_jobs=jobs,
            use_legacy_attributes=False,
            **solver,
            **shared,
        ).fit(x, y)
        return -2 * fit.scores_.reshape(len(splits), -1).mean(axis=0)

    jobs = 1 if shape == "small" else -1
    fits = {
        f"scikit-learn {each['solver']}": partial(scikit_learn, each)
        for each in solvers(method, shape)
    }
    if shape != "wide":  # There glum forms a 5,000 by 5,000 matrix at each step, for many minutes.
        # The likely winner goes first, which spares long runs of the others.
        own = {"glum": partial(glum, jobs)}
        fits = own | fits if method.mix else fits | own
    note = f"{len(strengths)} strengths, 10 folds"
    if shape == "wide" and method.mix:
        times = {name: best(partial(fit, 1e-4), 0, 2) for name, fit in fits.items()}
        note += "; the peer at its default tolerance, as none brings it to the answer"
    else:
        errors = model.path["cv_se"]
        errors = np.full_like(errors, errors[model.path["chosen"]][0])
        times = peers.peer_times(fits, model.path["cv_deviance"], errors)
    goal = 8 if method.mix and shape == "long" else 2
    return Result(f"Cross-validated {describe(method, shape)}", best(ours), times, goal, note)


def single(kind, shape):
    table = tables.numbers(*SHAPES[shape])
    method = kind(0.002 if shape == "long" else 0.02, standardize=False)
    x, y = table.drop(columns="y"), table["y"]
    ours = partial(om.fit, "y ~ .", table, method=method)

    def coefficients(estimator):
        return np.append(estimator.fit(x, y).intercept_, estimator.coef_)

    def glum(tolerance):
        return coefficients(
            GeneralizedLinearRegressor(
                family="binomial",
                alpha=method.strength,
                l1_ratio=method.mix,
                gradient_tol=tolerance,
            )
        )

    def scikit_learn(solver, tolerance):
        inverse = 1 / (method.strength * len(y))
        return coefficients(
            LogisticRegression(
                C=inverse, l1_ratio=method.mix, tol=tolerance, max_iter=1000, **solver
            )
        )

    fits = {
        f"scikit-learn {each['solver']}": partial(scikit_learn, each)
        for each in solvers(method, shape)
    }
    if shape != "wide":  # There glum takes a hundred times as long as scikit-learn.
        fits["glum"] = glum
    # 2 / sqrt(n) is about the standard error of a column of unit spread.
    times = peers.peer_times(fits, np.array(list(ours().coef.values())), 2 / len(y) ** 0.5)
    return Result(f"One {describe(method, shape)}", best(ours), times, note="we add the AIC")


def classifier(rows):
    table = tables.numbers(rows, 20)
    x, y = np.ascontiguousarray(table.drop(columns="y")), table["y"].to_numpy()
    fits = {name: partial(fit, x, y) for name, fit in peers.PLAIN.items() if "scikit" in name}
    ours, answer = OddsClassifier().fit(x, y), peers.exact(table.drop(columns="y"), y)
    peers.check(ours.model_, *answer)
    job = f"20 columns, {rows:,} rows in an array"
    yield Result(
        f"OddsClassifier.fit, {job}",
        best(lambda: OddsClassifier().fit(x, y)),
        peers.peer_times(fits, *answer),
        note="we add standard errors",
    )
    peer = {"scikit-learn": best_of_peer(partial(LogisticRegression().fit(x, y).predict_proba, x))}
    yield Result(f"OddsClassifier.predict_proba, {job}", best(partial(ours.predict_proba, x)), peer)


def sparse_ridge():
    """One-hot columns of 10 categories, at scikit-learn's default strength."""
    random, rows = np.random.default_rng(0), 9_000
    x = OneHotEncoder().fit_transform(random.integers(220, size=(rows, 10)))
    y = x @ random.normal(0, 0.5, x.shape[1]) > random.logistic(size=rows)
    ours = partial(OddsClassifier(method=om.Ridge(1 / rows, standardize=False)).fit, x, y)

    def scikit_learn(solver, tolerance):
        return LogisticRegression(solver=solver, tol=tolerance, max_iter=1000).fit(x, y).coef_[0]

    fits = {f"scikit-learn {each}": partial(scikit_learn, each) for each in ("lbfgs", "newton-cg")}
    times = peers.peer_times(fits, ours().coef_[0], 2 / np.sqrt(x.sum(axis=0).A1))
    default = best_of_peer(partial(LogisticRegression().fit, x, y))
    job = f"OddsClassifier, a ridge on a sparse {rows:,} by {x.shape[1]:,} matrix"
    note = f"scikit-learn at its default tolerance takes {1000 * default:.3g} ms"
    yield Result(job, best(ours), times, 1, note, fast_enough=0.05)


def results(only=None):
    """`only` is a job's name or its start: `cv-lasso-long`, `one-ridge`, `classifier`."""
    jobs = {
        f"{name}-{kind.__name__.lower()}-{shape}-": lambda f=job, k=kind, s=shape: [f(k, s)]
        for name, job in (("cv", cross_validated), ("one", single))
        for kind in (om.Lasso, om.Ridge)
        for shape in SHAPES
        if (name, shape) != ("one", "small")
    }
    jobs["classifier-"] = partial(classifier, 2_000_000)
    jobs["sparse-ridge-"] = sparse_ridge
    for name, job in jobs.items():
        if only is None or name.startswith(f"{only}-"):
            yield from job()
