"""A level that a search never saw has no score, as in a category."""

import numpy as np
import pytest

import oddsmith as om
from loans import loans

LOANS = loans(2000)
NEW = {"job": ["driver", "drivr", "clerk"], "owner": [True] * 3}


@pytest.mark.parametrize("build", ["risk_score", "find_conditions"])
def test_an_unseen_level_gives_nan_and_one_warning(build, tmp_path):
    fitted = getattr(om, build)("bad ~ job + owner", LOANS)
    fitted.save(tmp_path / "model.json")
    for model in (fitted, om.load(tmp_path / "model.json")):
        calls = [model.predict, lambda rows, model=model: model.explain(rows)["probability"]]
        for call in calls + ([model.points] if build == "risk_score" else []):
            with pytest.warns(om.OddsmithWarning, match="'job' has 'drivr', never seen") as said:
                assert np.isnan(call(NEW)).tolist() == [False, True, False]
            assert len(said) == 1


@pytest.mark.parametrize("build", ["risk_score", "find_conditions"])
def test_a_written_condition_takes_any_level(build):
    model = getattr(om, build)("bad ~ (job == 'driver') + owner", LOANS)
    driver, other, clerk = model.predict(NEW)
    assert driver > other == clerk
