import numpy as np
import pytest

import oddsmith as om
from answers.cohort import COHORT, KINDS, fit_kind

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def column(table, name):
    return dict(zip(table["term"], table[name], strict=True))


@pytest.fixture(scope="module")
def models():
    terms = ("quantiles(bmi, 4)", "age + quantiles(bmi, 4)", "quantiles(bmi, 4) + region + age")
    return [fit_kind("binary", each) for each in terms]


@pytest.mark.parametrize("kind", KINDS)
def test_each_column_has_its_models_figures(kind):
    named = {"A": fit_kind(kind, "drug"), "B": fit_kind(kind, "region + drug")}
    table = om.side_by_side(named, level=0.9)
    for name, model in named.items():
        own, has_interval = model.odds_ratios(level=0.9), np.isfinite(table[f"{name} lower"])
        for ours, theirs in ((name, "odds_ratio"), (f"{name} upper", "upper"), (f"{name} p", "p")):
            assert table[ours][has_interval].tolist() == own[theirs][~own["reference"]].tolist()
        assert column(table, name)["n"] == model.n
        if model.supports("events"):
            assert column(table, name)["events"] == model.events


def test_terms_choose_rows_and_a_trend_follows_its_term(models):
    table = om.side_by_side(models, ["bmi", "age"], trend="bmi")
    assert table["term"][4:].tolist() == ["trend(bmi)", "age", "n", "events"]
    assert column(table, "Model 2 p")["trend(bmi)"] == pytest.approx(0.00103817, rel=1e-5)  # R's.
    assert np.isnan(column(table, "Model 1")["age"])
    assert "p for trend" in str(table)


def test_an_option_may_name_what_only_some_models_have(models):
    table = om.side_by_side(models, per={"age": 10}, labels={"region": "Region"})
    assert column(table, "Model 2")["age"] == pytest.approx(np.exp(10 * models[1].coef["age"]))
    assert "Region" in str(table)


@pytest.mark.parametrize(
    "options",
    [{"terms": ["sex"]}, {"per": {"sex": 2}}, {"labels": {"sex": "Sex"}}, {"trend": "sex"}],
)
def test_a_name_that_no_model_has_is_an_error(models, options):
    with pytest.raises(om.OddsmithError, match="'sex'"):
        om.side_by_side(models, **options)


def test_models_without_errors_or_rows_and_awkward_names():
    known, ridge = om.from_odds(0.1, {"age": 2}), om.fit("died ~ age", COHORT, method=om.Ridge(1))
    table = om.side_by_side({"term": known, "Ridge": ridge})
    assert column(table, "term_")["age"] == pytest.approx(2)
    assert np.isnan(column(table, "term_")["n"])


@pytest.mark.parametrize("given", [{}, "m", {"A": 1}, None])
def test_what_is_no_set_of_models_is_refused(given):
    with pytest.raises(om.OddsmithError, match="takes models by name"):
        om.side_by_side(given)
