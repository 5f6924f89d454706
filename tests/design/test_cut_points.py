import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from answers.cohort import COHORT

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
FORMULA = "died ~ quantiles(bmi, 4) + age"


def test_quartiles_match_r():
    model = om.fit(FORMULA, COHORT)
    assert model.odds_ratios()["n"][:4].tolist() == [229, 232, 220, 219]
    expected = [-2.31462587213, 0.15289961729, 0.2757914445, 0.63969908537, 0.03337790457]
    assert list(model.coef.values()) == pytest.approx(expected)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 7), st.sampled_from([0, 1, 9]), st.sampled_from("fd"))
def test_the_groups_are_those_of_pandas(seed, groups, decimals, dtype):
    x = np.random.default_rng(seed).normal(0, 2, 61 + seed % 9).round(decimals).astype(dtype)
    model = om.fit(f"y ~ quantiles(x, {groups})", {"x": x, "y": np.arange(len(x)) % 2})
    # pandas' own qcut would merge the lowest value's group with the next, where it is a quantile.
    cuts = pd.Series(x, dtype=float).quantile(np.arange(1, groups) / groups).round(12)
    sizes = np.bincount(np.searchsorted(cuts, x.astype(float).round(12)))
    assert model.odds_ratios()["n"].tolist() == sizes[sizes > 0].tolist()


def test_counts_stand_for_rows():
    cells = COHORT.groupby(["died", "age"]).size().reset_index(name="n")
    formula = "died ~ quantiles(age, 5)"
    assert om.fit(formula, cells, counts="n").formula == om.fit(formula, COHORT).formula


def test_models_of_one_data_set_share_the_cut_points():
    data = COHORT.assign(age=COHORT.age.mask(COHORT.bmi > 28), bmi=COHORT.bmi.mask(COHORT.site < 4))
    crude = om.fit("died ~ quantiles(bmi, 4)", data).formula
    assert om.fit(FORMULA, data).formula == crude + " + age"
    imputed = om.fit(FORMULA, data, impute=om.Impute(2, cycles=1))
    assert imputed.formula == crude + " + age"
    assert "divided at its quartiles" in " ".join(imputed.notes)


def test_a_saved_model_and_its_sql_keep_the_cut_points(tmp_path):
    model, new = om.fit(FORMULA, COHORT), COHORT[COHORT.bmi > 26]
    expected = model.predict(COHORT)[new.index]
    model.save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").predict(new) == pytest.approx(expected)
    rows = duckdb.from_df(new).project(model.to_sql("duckdb")).fetchall()
    assert np.ravel(rows) == pytest.approx(expected)


def test_validation_learns_them_again():
    data = COHORT[:90]
    model = om.fit(FORMULA, data)
    learned, fixed = (x.validate(folds=3) for x in (model, om.fit(model.formula, data)))
    assert learned["apparent"] == pytest.approx(fixed["apparent"])
    assert learned["corrected"] != pytest.approx(fixed["corrected"], rel=1e-3)


def test_ties_leave_fewer_groups_and_a_note():
    model = om.fit("died ~ quantiles(grade, 10)", COHORT.assign(died=COHORT.drug))
    assert "Equal values left 3 groups in place of 10." in " ".join(model.notes)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("died ~ quantiles(bmi)", "number of groups"),
        ("died ~ quantiles(bmi, 2.5)", "number of groups"),
        ("died ~ quantiles(region, 2)", "A number is needed"),
        ("died ~ quantiles(0 * bmi, 2)", "too few different values"),
        ("died ~ C(quantiles(bmi, 2))", "only be a term"),
    ],
)
def test_bad_terms(formula, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.fit(formula, COHORT)
