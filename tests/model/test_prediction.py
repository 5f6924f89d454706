import numpy as np
import pytest
from scipy.special import expit

import oddsmith as om
from answers import close, quietly
from oracles import glm, patients, with_one

TABLE = patients()


def test_rows_that_cannot_be_scored_get_nan_and_one_warning():
    model = om.fit("y ~ age + ward", TABLE)
    new = {"ward": ["b", "harbour", "b", None], "other": [None] * 4, "age": [60, 60, None, 60]}
    with pytest.warns(
        om.OddsmithWarning, match=r"3 rows: 'age' is missing in 1 row.*'ward' has 'harbour'"
    ) as caught:
        found = model.predict(new)
    assert len(caught) == 1
    assert found[0] == close(
        expit(model.coef["Intercept"] + 60 * model.coef["age"] + model.coef["ward[b]"])
    )
    for result in (
        found,
        quietly(model.classify, new),
        quietly(model.explain, new)["probability"],
        quietly(model.predict_interval, new)["lower"],
    ):
        assert np.isnan(result).tolist() == [False, True, True, True]


def test_predictions_use_what_fitting_learned_not_the_new_rows():
    model = om.fit("y ~ spline(age) + ward*log(dose) + bins(count, [2])", TABLE, offset="weight")
    every = model.predict(TABLE)
    assert model.predict(TABLE[TABLE.ward == "g"].iloc[:, ::-1]) == close(every[TABLE.ward == "g"])
    assert model.predict(TABLE.iloc[5].to_dict()) == close(every[5:6])
    assert len(model.predict(TABLE[:0])) == 0
    with pytest.raises(om.OddsmithError, match="'weight'"):
        model.predict(TABLE.drop(columns="weight"))


def test_an_empty_cell_of_an_interaction_is_not_guessed():
    model = quietly(om.fit, "y ~ sex*ward", TABLE[(TABLE.sex != "male") | (TABLE.ward != "a")])
    undetermined = (TABLE.sex == "male") & (TABLE.ward == "a")
    assert np.isnan(quietly(model.predict, TABLE)).tolist() == undetermined.tolist()


def test_far_out_rows_neither_overflow_nor_spoil_the_likelihood():
    table = TABLE.assign(age=TABLE.age.where(TABLE.index != TABLE.y.idxmax(), 1e6))
    model, rest = om.fit("y ~ age", table), TABLE.drop(index=TABLE.y.idxmax())
    assert model.loglik == close(glm(with_one(rest.age), rest.y).llf)
    assert model.predict({"age": [-1e300, 1e300]}).tolist() == [0, 1]


def test_classify_counts_the_threshold_as_the_event():
    model = om.from_odds(1, {"x": 2})
    assert model.classify({"x": [-1, 0, 1]}).tolist() == [0, 1, 1]
    with pytest.raises(om.OddsmithError, match="0 to 1"):
        model.classify({"x": 1}, threshold=50)


def test_the_factors_multiply_into_the_prediction():
    model = om.fit("y ~ age*sex + odds", TABLE.assign(odds=TABLE.dose), offset="weight")
    table = model.explain(TABLE.assign(odds=TABLE.dose))
    assert table.columns == (
        "baseline",
        "age",
        "sex",
        "odds_",
        "age:sex",
        "offset(weight)",
        "odds",
        "probability",
    )
    odds = np.prod([table[name] for name in table.columns[:-2]], axis=0)
    assert odds / (1 + odds) == close(model.predict(TABLE.assign(odds=TABLE.dose)))


def test_editing_a_small_table_after_fitting_changes_nothing():
    columns = {name: TABLE[name].to_numpy(copy=True) for name in ("y", "age")}
    model = om.fit("y ~ age", columns)
    columns["age"][:] = 0
    assert model.tests()["chi2"] == close(om.fit("y ~ age", TABLE).tests()["chi2"])
    assert model.describe()["all"][1] == close(TABLE.age.mean())


def test_editing_a_large_table_after_fitting_is_refused(monkeypatch):
    monkeypatch.setattr("oddsmith.io.frames.in_memory.SMALL_BYTES", 0)
    columns = {name: TABLE[name].to_numpy(copy=True) for name in ("y", "age")}
    model = om.fit("y ~ age", columns)
    assert model.tests()["df"] == [1]
    columns["age"].sort()
    for later in (model.tests, model.describe, model.odds_table):
        with pytest.raises(om.OddsmithError, match="changed"):
            later()


@pytest.mark.parametrize("level", ["?", "N/A", "null", "1.0", "1e3", "007", "1,5", "2024-01-01"])
def test_a_rows_level_does_not_depend_on_the_rows_beside_it(level):
    table = TABLE.assign(ward=TABLE.ward.replace("c", level))
    for right in ("ward", f"(ward == '{level}')"):
        model = om.fit(f"y ~ {right}", table)
        assert model.predict({"ward": level}) == close([TABLE.y[TABLE.ward == "c"].mean()])


def test_numbered_levels_are_found_however_a_file_spells_them():
    for right in ("count", "(count == 2)"):
        model = om.fit(f"y ~ {right}", TABLE.astype({"count": "category"}))
        for two in (2, 2.0, "2", "2.0"):
            assert model.predict({"count": two}) == close([TABLE.y[TABLE["count"] == 2].mean()])
