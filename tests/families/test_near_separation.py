"""Data whose maximum is too far out to find get Firth's estimates, in every family."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import dataset, quietly
from oracles import firth

FORMULA = "y ~ spline(x, 3)"


def nearly_sorted(seed):
    """The outcome steps up with x, but for a swap at the step, which a spline can chase."""
    random = np.random.default_rng(seed)
    n = random.choice([30, 100, 400])
    x, step = np.sort(random.normal(size=n) * 3), int(n * random.choice([0.5, 0.9, 0.97]))
    y = (np.arange(n) >= step).astype(int)
    y[[step - 1, step]] = 1, 0
    y[step - 3] = seed % 2
    return pd.DataFrame({"x": x, "y": y, "grade": y + y * (random.random(n) < 0.5)})


def test_every_such_binary_fit_has_finite_estimates_and_the_right_mean():
    notes = []
    for seed in range(60, 100):  # At 93, the linear programme misses a complete separation.
        data = nearly_sorted(seed)
        model = quietly(om.fit, FORMULA, data)
        assert np.isfinite(list(model.se.values())).all()
        assert model.predict(data).mean() == pytest.approx(data.y.mean())
        notes += model.notes
    assert any("so nearly separate" in note for note in notes)


def test_the_estimates_there_are_firths():
    data = nearly_sorted(9)
    low, middle, high = data.x.quantile([0.1, 0.5, 0.9])
    cubes = [np.maximum(data.x - knot, 0) ** 3 for knot in (low, middle, high)]
    data["bend"] = np.array([high - middle, low - high, middle - low]) @ cubes
    assert "so nearly separate" in quietly(om.fit, "y ~ x + bend", data).notes[0]
    with pytest.raises(om.OddsmithError, match=r"nearly separate.*Leave method= out"):
        om.fit("y ~ x + bend", data, method="ml")
    ours = np.array(list(quietly(om.fit, "y ~ x + bend", data, method="firth").coef.values()))
    x, y = np.column_stack([np.ones(len(data)), data.x, data.bend]), data.y.to_numpy()
    assert ours == pytest.approx(firth(x, y, start=0.9 * ours)[0], rel=1e-3)


@pytest.mark.parametrize(("family", "seed"), [("ordinal", 1), ("ordinal", 7), ("multinomial", 1)])
def test_many_levels(family, seed):
    data = nearly_sorted(seed)
    model = quietly(om.fit, "grade ~ spline(x, 3)", data, family=family)
    assert "so nearly separate" in model.notes[0]
    assert model.method == "flic" and np.isfinite(list(model.se.values())).all()


def test_a_calibration_curve_of_nearly_perfect_predictions():
    model = quietly(
        om.fit, "trun75 ~ trun74 + unem75 + em78 + agesq", dataset("wooldridge", "jtrain3")
    )
    curve = model.calibration()
    assert curve["observed"][0] < 0.01 and curve["observed"][-1] > 0.9
