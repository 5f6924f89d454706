"""What must hold of the estimates of every kind of model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from contract.kinds import DATA, KINDS, make, model_of
from oddsmith.io.frames import in_memory

WITH_ROWS = [x for x in KINDS if x not in ("loaded", "known odds") and "imputed" not in x]


def assert_same_estimates(kind, found, expected):
    tolerance = KINDS[kind].tolerance
    assert list(found.coef) == list(expected.coef)
    assert found.coef == pytest.approx(expected.coef, abs=tolerance)
    assert_allclose(found.cov, expected.cov, atol=tolerance)
    if expected.supports("loglik"):
        assert found.loglik == pytest.approx(expected.loglik, rel=tolerance)


@pytest.mark.parametrize("kind", WITH_ROWS)
def test_derivatives_agree_with_finite_differences(kind):
    model = model_of(kind)
    family, size, step = model._record.family, len(model._record.layout), 1e-5
    # Away from the maximum, where a gradient of zero would pass.
    at = model._record.prediction_coefficients + 0.05 * np.sin(np.arange(1, size + 1))
    with model._fit.open() as prepared:
        blocks = family.blocks(prepared)
        _, gradient, information = family.total(blocks, at[np.newaxis])[:3]
        above, below = (family.total(blocks, at + x * np.eye(size)) for x in (step, -step))
    assert_allclose(gradient[0], (above[0] - below[0]) / (2 * step), rtol=1e-5, atol=1e-5)
    assert_allclose(information[0], (below[1] - above[1]) / (2 * step), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_order_of_the_rows_changes_nothing(kind):
    shuffled = DATA.sample(frac=1, random_state=1)
    assert_same_estimates(kind, make(kind, shuffled), model_of(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_how_the_rows_are_chunked_changes_nothing(kind, monkeypatch):
    """Sorted, so that most chunks lack an outcome and a level."""
    whole = model_of(kind)
    monkeypatch.setattr(in_memory, "batch_rows", lambda columns: 37)
    chunked = make(kind, DATA.sort_values(["y", "group"]))
    assert kind not in WITH_ROWS or len(list(chunked._fit.batches())) > 4
    assert_same_estimates(kind, chunked, whole)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind].counts])
def test_counts_equal_repeated_rows(kind):
    counted = make(kind, DATA, counts="count")
    repeated = make(kind, DATA.loc[DATA.index.repeat(DATA["count"])])
    assert counted.n == repeated.n
    assert_same_estimates(kind, counted, repeated)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_is_the_same_model(kind, tmp_path):
    model = model_of(kind)
    model.save(tmp_path / "model.json")
    for copy in (om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.coef == model.coef
        assert_allclose(copy.cov, model.cov, rtol=1e-12)
        assert str(copy) == str(model)
        for column in ("lower", "upper", "p"):
            assert_allclose(copy.coefficients()[column], model.coefficients()[column], rtol=1e-6)
        if model.supports("predict"):
            assert_allclose(copy.predict(DATA), model.predict(DATA), rtol=1e-12)
