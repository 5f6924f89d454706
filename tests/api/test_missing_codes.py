"""Every call that takes new rows reads the codes that stood for no value as the fit did."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import oddsmith as om
from answers import quietly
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
