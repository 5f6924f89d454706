"""A frame that was too large to copy gives a copy's results, until it changes."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import quietly
from oddsmith.io import tabular
from oddsmith.io.frames import in_memory

CALLS = {
    "odds_table": lambda model, _: model.odds_table()["model_probability"],
    "diagnostics": lambda model, _: model.diagnostics()["value"],
    "performance": lambda model, _: model.performance()["upper"],
    "calibration": lambda model, _: model.calibration()["upper"],
    "decision_curve": lambda model, _: model.decision_curve()["net_benefit"],
    "effects": lambda model, _: model.effects("b")["estimate"],
    "curve": lambda model, _: model.curve("x")["risk"],
    "compare": lambda model, smaller: om.compare(smaller, model)["chi2"],
}


def columns():
    random = np.random.default_rng(0)
    # Some batches have only 0 and 1 in x, and so reduce to counts while the others do not.
    x = np.append(random.integers(2, size=1_500), random.normal(size=1_500))
    b, w = random.random(3_000) < 0.4, random.integers(1, 4, 3_000)
    return {"x": x, "b": b, "w": w, "y": random.random(3_000) < 1 / (1 + np.exp(-x - b))}


def models(data, **options):
    return om.fit("y ~ x + b", data, **options), om.fit("y ~ b", data, **options)


def leave_uncopied(monkeypatch):
    monkeypatch.setattr(in_memory, "SMALL_BYTES", 0)
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1_024)


@pytest.mark.parametrize("options", [{}, {"counts": "w"}, {"weights": "w"}])
@pytest.mark.parametrize("name", CALLS)
def test_it_gives_the_results_of_a_copy(name, options, monkeypatch):
    expected = CALLS[name](*models(columns(), **options))
    leave_uncopied(monkeypatch)
    found = CALLS[name](*models(columns(), **options))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("column", ["x", "b", "y"])
@pytest.mark.parametrize("name", CALLS)
def test_two_values_that_changed_places_are_noticed(name, column, monkeypatch):
    leave_uncopied(monkeypatch)
    fitted = models(data := columns())
    values = data[column]
    other = np.flatnonzero((values != values[-1]) & (data["y"] != data["y"][-1]))[-1]
    values[[other, -1]] = values[[-1, other]]
    with pytest.raises(om.OddsmithError, match="have changed"):
        CALLS[name](*fitted)


@pytest.mark.parametrize("name", CALLS)
def test_a_new_level_is_noticed(name, monkeypatch):
    leave_uncopied(monkeypatch)
    data = columns()
    data["b"] = pd.Categorical.from_codes(data["b"].astype(np.int8), ["p", "q", "unused"])
    fitted = models(data)
    data["b"][int(data["b"].codes.argmin())] = "unused"
    with pytest.raises(om.OddsmithError, match="have changed"):
        CALLS[name](*fitted)


def test_compare_notices_outcomes_shuffled_between_the_fits(monkeypatch):
    leave_uncopied(monkeypatch)
    smaller = om.fit("y ~ x", data := columns())
    np.random.default_rng(1).shuffle(data["y"])
    with pytest.raises(om.OddsmithError, match="have changed"):
        om.compare(smaller, om.fit("y ~ x + b", data))


@pytest.mark.parametrize("value", [7, -3, 0.5])
@pytest.mark.parametrize("method", ["auto", om.Lasso(10.0)])  # The lasso leaves b no effect.
def test_a_new_value_in_a_column_of_0_and_1_is_noticed(value, method, monkeypatch):
    leave_uncopied(monkeypatch)
    data = columns()
    data["b"] = data["b"].astype(float)
    model = quietly(om.fit, "y ~ x + b", data, method=method)
    data["b"][-1] = value
    with pytest.raises(om.OddsmithError, match="have changed"):
        model.odds_table()


def test_kept_predictions_are_the_models_and_count_towards_the_memory_bound(monkeypatch):
    leave_uncopied(monkeypatch)
    data = {name: values[1_500:] for name, values in columns().items()}
    model = om.fit("y ~ x + b", data)
    with model._fit.predictions([1]) as parts:
        log_odds, b = np.concatenate([part.values for part in parts], axis=1)
        assert sum(part.owned_bytes for part in parts) >= log_odds.nbytes
    first, by_x, by_b = model.coefficients()["coef"]
    np.testing.assert_allclose(log_odds, first + by_x * data["x"] + by_b * data["b"], atol=1e-12)
    np.testing.assert_array_equal(b, data["b"])
