"""Plain columns are summed in place, which must change nothing that `predict` gives or says."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import oddsmith as om


@pytest.mark.parametrize("intercept", ["", " - 1"])
def test_columns_of_every_type_are_summed_in_float64(intercept):
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "a": random.normal(size=200).astype(np.float32),
            "b": random.integers(100, size=200, dtype=np.int8),
            "c": random.random(200) < 0.5,
        }
    )
    model = om.fit("y ~ a + b + c" + intercept, data.assign(y=random.random(200) < 0.5))
    log_odds = data.astype(float) @ [model.coef[name] for name in data]
    expected = expit(log_odds + model.coef.get("Intercept", 0))
    np.testing.assert_allclose(model.predict(data), expected, rtol=1e-13)


def test_gaps_and_infinities_are_found_even_where_the_odds_ratio_is_one():
    model = om.from_odds(1, {"a": 3, "b": 1})
    for gappy in ([0.0, np.nan], pd.array([0, None], "Int64")):
        with pytest.warns(om.OddsmithWarning, match="'b' is missing in 1 row"):
            np.testing.assert_allclose(model.predict({"a": [1, 1], "b": gappy}), [0.75, np.nan])
    with pytest.raises(om.OddsmithError, match="infinite value inf in row 2"):
        model.predict({"a": [1, 1], "b": [0, np.inf]})
