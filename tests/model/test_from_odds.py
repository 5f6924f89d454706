"""A published model, typed in with the names that a fit prints; and a labelled outcome."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from contract.kinds import DATA


def test_a_fits_own_names_give_its_predictions(tmp_path):
    data = DATA.rename(columns={"group": "age group"})
    fitted = om.fit("y ~ `age group` * flag + C(count) + bins(x, [-1, 0.5])", data)
    odds = {name: np.exp(value) for name, value in fitted.coef.items()}
    assert {"age group[b]:flag", "count[2]", "x[-1 to <0.5]", "x[>=0.5]"} <= odds.keys()
    om.from_odds(odds.pop("Intercept"), odds).save(path := tmp_path / "typed.json")
    assert_allclose(om.load(path).predict(data), fitted.predict(data))


@pytest.mark.parametrize("name", ["age[20-29]", "race[black, other]"])
def test_a_name_with_two_meanings_is_refused(name):
    with pytest.raises(om.OddsmithError, match="could be one level"):
        om.from_odds(1, {name: 2})


@pytest.mark.parametrize(
    ("outcome", "options"), [("(died == 1)", {}), ("(died != 0)", {}), ("died", {"event": 1})]
)
def test_a_labelled_outcome_takes_its_code(outcome, options, tmp_path):
    died = pd.Categorical.from_codes(DATA.y, ["Alive", "Dead"])
    DATA[["x"]].assign(died=died).to_stata(path := tmp_path / "cohort.dta", write_index=False)
    model = om.fit(f"{outcome} ~ x", path, **options)
    assert_allclose(model.coef["x"], om.fit("y ~ x", DATA).coef["x"])
    model.save(saved := tmp_path / "model.json")
    assert_allclose(
        om.load(saved).performance(path)["estimate"][0], model.performance()["estimate"][0]
    )
