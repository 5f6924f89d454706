"""Every call that takes new rows reads the codes that stood for no value as the fit did."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot

import oddsmith as om
from answers import quietly
from oddsmith.cli import main
from oracles import patients

CLEAN = patients()[["y", "age", "dose", "ward", "count"]].astype({"y": float, "count": float})
for at, name in enumerate(("y", "age", "ward", "count")):
    CLEAN[name] = CLEAN[name].where(CLEAN.index % 17 != at)
CODED = CLEAN.fillna({"y": -99, "age": -99, "ward": "unknown", "count": -99})


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def card(request, tmp_path_factory):
    told = om.source(CODED, missing=[-99, "unknown"])
    bins = {"age": [55, 65]}
    model = quietly(om.scorecard, "y ~ age + dose + ward", told, counts="count", bins=bins)
    model.save(path := tmp_path_factory.mktemp("codes") / "card.json")
    return model if request.param == "fitted" else om.load(path)


@pytest.mark.parametrize("call", ["explain", "reasons", "stability", "performance", "roc"])
def test_a_table_is_that_of_the_rows_with_gaps(card, call):
    found, expected = (quietly(getattr(card, call), x).to_pandas() for x in (CODED, CLEAN))
    pd.testing.assert_frame_equal(found, expected)


def test_a_refitted_card_reads_the_codes_and_remembers_them(card):
    found, expected = (quietly(card.refit, x) for x in (CODED, CLEAN))
    assert found.card().to_dict() == expected.card().to_dict()
    for model in (found, quietly(found.rebin, {"age": [60]}), expected):
        np.testing.assert_array_equal(quietly(model.points, CODED), quietly(model.points, CLEAN))


def test_a_scatter_plot_draws_no_code(card):
    found, expected = (card.plot.scatter("age", "dose", data=x).axes[0] for x in (CODED, CLEAN))
    assert found.get_xlim() == expected.get_xlim()
    pyplot.close("all")


def test_stability_finds_the_counts_as_any_column_is_found(card):
    renamed = card.stability(CLEAN.rename(columns=str.title))
    assert renamed.to_dict() == card.stability(CLEAN).to_dict()


@pytest.mark.parametrize("wrong", [-1, np.inf])
def test_stability_refuses_what_is_no_count(card, wrong):
    with pytest.raises(om.OddsmithError, match=f"Column 'count' has {wrong}"):
        card.stability(CLEAN.assign(count=CLEAN["count"].fillna(wrong)))


@pytest.mark.parametrize("cells", [("13/01/2020", "31/12/1999"), ("01/13/2020", "12/31/1999")])
def test_a_coded_date_is_missing_however_new_rows_spell_it(cells):
    days = [f"{day}/01/2020" for day in range(13, 29)] + ["31/12/1999"]
    told = om.source({"d": days, "y": [0, 1, 1, 0] * 4 + [1]}, missing=["31/12/1999"])
    found = quietly(quietly(om.fit, "y ~ days(d)", told).predict, {"d": list(cells)})
    assert np.isnan(found).tolist() == [False, True]


RANDOM = np.random.default_rng(1)
VISITS = pd.DataFrame({name: RANDOM.integers(0, 10, 300) for name in ("dose", "visits")})
VISITS["ill"] = RANDOM.integers(0, 2, 300)
WITHOUT_9 = smf.logit("ill ~ dose + visits", VISITS[VISITS.dose != 9]).fit(disp=0)


@pytest.mark.parametrize(
    "form", ["pandas", "text", "lazy", "duckdb", "csv", "xlsx", "parquet", "stata"]
)
@pytest.mark.parametrize("name", ["dose", "Dose"])
def test_a_column_s_code_leaves_other_columns_alone(tmp_path, form, name):
    data = {
        "pandas": VISITS,
        "text": VISITS.astype(str),
        "lazy": pl.from_pandas(VISITS).lazy(),
        "duckdb": duckdb.from_df(VISITS),
    }.get(form)
    if data is None:
        data = tmp_path / f"visits.{form.replace('stata', 'dta')}"
        getattr(VISITS, f"to_{form.replace('xlsx', 'excel')}")(data)
    model = quietly(om.fit, "ill ~ dose + visits", om.source(data, missing={name: 9}))
    assert model.coef == pytest.approx(WITHOUT_9.params.to_dict())


def test_a_column_s_code_from_the_command_line_to_predictions_and_sql(tmp_path):
    VISITS.replace({"visits": {0: "<=0"}}).to_csv(path := tmp_path / "v.csv", index=False)
    flags = ["--missing", "dose=9", "--missing", "<=0", "--save", str(tmp_path / "m.json")]
    assert main(["fit", str(path), "ill ~ dose + visits", *flags]) == 0
    assert json.loads((tmp_path / "m.json").read_text())["missing_codes"]["dose"] == ["9", "<=0"]
    model, new = om.load(tmp_path / "m.json"), pd.DataFrame({"dose": [9, 1], "visits": [1, 9]})
    assert model.n == ((VISITS.dose != 9) & (VISITS.visits != 0)).sum()
    assert np.isnan(quietly(model.predict, new)).tolist() == [True, False]
    found = duckdb.from_df(new).select(model.to_sql("duckdb")).fetchall()
    assert [value is None for (value,) in found] == [True, False]


def test_a_column_s_exact_name_wins():
    told = om.source({"T": [9, 1], "t": [9, 1]}, missing={"t": 9})
    assert om.inspect(told)["missing"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("missing", "gaps"),
    [
        (-99, [2, 2]),
        ({"age": -99}, [2, 1]),
        ([-99, {"country": []}], [2, 1]),
        ({"country": []}, [1, 0]),
    ],
)
def test_na_stays_missing_unless_the_list_is_complete(missing, gaps):
    table = {"age": ["NA", "-99", "40", "50"], "country": ["NA", "-99", "FR", "DE"]}
    found = om.inspect(om.source(table, missing=missing))
    assert (found["missing"].tolist(), any(found["problem"])) == (gaps, False)
