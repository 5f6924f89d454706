import numpy as np
import pytest

import oddsmith as om
from answers import close
from oddsmith.io import tabular
from oddsmith.model.estimators import penalty_path
from oddsmith.model.resampling import stratified_folds
from optimality import frame, made, slopes, violation


def rows_of(model, table):
    return np.column_stack([table[name] for name in model.coef])


def held_out(model, method):
    with model._fit.open() as prepared:
        folds = stratified_folds(prepared.rows, method.folds, method.seed)
        return np.hstack([np.add(*folds.testing(part)) for part in prepared.rows]) > 0


def check_against_a_plain_loop(data, method, formula="y ~ .", **options):
    model = om.fit(formula, data, method=method, **options)
    path, weights = model.path, data.get("w", np.ones(len(data)))
    for at in (0, path["chosen"].argmax(), len(path) - 1):
        given = om.ElasticNet(path["strength"][at], method.standardize, method.mix)
        scores, sizes = [], []
        for held in held_out(model, method):
            p = om.fit(formula, data[~held], method=given, **options).predict(data[held])
            scores.append(
                -2 * np.average(np.log(np.where(data["y"][held], p, 1 - p)), weights=weights[held])
            )
            sizes.append(weights[held].sum())
        mean = np.average(scores, weights=sizes)
        error = np.sqrt(np.average((scores - mean) ** 2, weights=sizes) / (method.folds - 1))
        assert (path["cv_deviance"][at], path["cv_se"][at]) == pytest.approx(
            (mean, error), abs=1e-4
        )
    assert path["chosen"].argmax() == path["cv_deviance"].argmin()


@pytest.mark.parametrize("kind", [om.Ridge, om.Lasso, om.ElasticNet])
@pytest.mark.parametrize("shape", [(120, 4), (900, 25), (40, 100)])
def test_each_fold_is_a_fit_of_its_own(kind, shape):
    x, y = made(*shape)
    x[0, 0] *= 8  # So that the folds' standard deviations differ.
    check_against_a_plain_loop(frame(x, y), kind(folds=3, seed=4))


def test_folds_with_weights_an_offset_clusters_and_a_column_that_one_fold_lacks():
    x, y = made(150, 3)
    random = np.random.default_rng(0)
    data = frame(
        x,
        y,
        lone=np.arange(150) == 7,
        w=random.exponential(size=150),
        o=random.normal(size=150),
        id=np.arange(150) // 3,
    )
    check_against_a_plain_loop(data, om.Lasso(folds=4), weights="w", offset="o", cluster="id")


def test_rows_in_several_batches(monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    x, y = made(2500, 4)
    check_against_a_plain_loop(frame(x + 100, y), om.Lasso(folds=3))
    x, y = made(1030, 1100)
    model = om.fit("y ~ .", frame(x, y), method=om.Lasso(0.05))
    assert violation(list(model.coef.values()), x, y, om.Lasso(0.05)) < 1e-9


def test_a_batch_with_no_usable_row_changes_nothing(monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    x, y = made(2500, 2)
    x[:1024, 0] = np.nan
    data = frame(x + 100, y, g=np.resize(list("abcdefg"), 2500))
    with pytest.warns(om.OddsmithWarning, match="Dropped 1,024 rows"):
        model = om.fit("y ~ .", data, method=om.Lasso(folds=2))
    (strength,) = model.path["strength"][model.path["chosen"]]
    assert model.coef == close(om.fit("y ~ .", data[1024:], method=om.Lasso(strength)).coef)


def test_folds_in_groups_and_threads_change_nothing(monkeypatch):
    data = frame(*made(9000, 50))
    fitted = lambda: om.fit("y ~ .", data, method=om.Lasso(folds=3)).path["cv_deviance"]  # noqa: E731
    together = fitted()
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    assert list(fitted()) == list(together)
    monkeypatch.setattr(penalty_path, "_MAX_CELLS", 1)
    assert fitted() == pytest.approx(together, abs=1e-8)


@pytest.mark.parametrize("method", [om.Lasso(), om.Ridge(), om.ElasticNet(None, False)], ids=repr)
def test_every_row_of_the_path_is_a_minimum(method):
    x, y = made(400, 30)
    x *= np.geomspace(0.01, 100, 30)
    model = om.fit("y ~ .", frame(x, y), method=method)
    path, rows = model.path, rows_of(model, model.path)
    assert list(path.to_pandas())[:6] == [
        "strength",
        "nonzero",
        "cv_deviance",
        "cv_se",
        "chosen",
        "Intercept",
    ]
    assert (
        max(
            violation(row, x, y, method, at) for row, at in zip(rows, path["strength"], strict=True)
        )
        < 1e-6
    )
    assert list(path["nonzero"]) == list(np.count_nonzero(rows[:, 1:], axis=1))
    assert (path["nonzero"][0], path["nonzero"][1] > 0) == (0 if method.mix else 30, True)
    assert rows[path["chosen"]].tolist() == [list(model.coef.values())]
    assert slopes(model)[0] > 100  # The column that matters most is the smallest.


def test_the_path_through_a_given_strength():
    x, y = made(100, 3)
    model = om.fit("y ~ .", frame(x, y).rename(columns={"x1": "strength"}), method=om.Lasso(0.02))
    with model._fit.open() as prepared:
        path = penalty_path.path_for_model(prepared, model._record).columns
    assert list(path) == ["strength", "nonzero", "chosen", "Intercept", "x0", "strength_", "x2"]
    assert (np.diff(path["strength"]) < 0).all()
    assert (path["strength"][path["chosen"]], path["x0"][path["chosen"]]) == (
        0.02,
        model.coef["x0"],
    )
    assert path["x0"][-1] == pytest.approx(om.fit("y ~ .", frame(x, y)).coef["x0"], rel=0.01)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
def test_with_nothing_to_learn_the_fit_is_the_event_rate(formula):
    model = om.fit(formula, {"x": [0, 1] * 6, "y": [0, 0, 0, 0, 1, 1] * 2}, method=om.Lasso())
    assert list(model.predict({"x": [0, 1]})) == close([1 / 3, 1 / 3])


def test_one_event_cannot_be_cross_validated():
    with pytest.raises(om.OddsmithError, match="only 1 observation"):
        om.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 1, 0, 0]}, method=om.Lasso())
