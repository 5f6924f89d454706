"""Survey designs against R's survey package, on simulated data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
import simulated
from answers import close, quietly
from oddsmith.cli import main

R = json.loads((Path(__file__).parents[1] / "answers" / "clustered.json").read_text())
PEOPLE = pd.DataFrame(R["data"])
FORMULA, DESIGN = "y ~ age + female", {"weights": "weight", "strata": "stratum", "cluster": "psu"}
DOMAIN = "age >= 72 and stratum != 3"
CASES = {
    "whole": DESIGN,
    "domain": DESIGN | {"subset": DOMAIN},
    "rows": {"weights": "weight", "strata": "stratum"},
    "rows_domain": {"weights": "weight", "strata": "stratum", "subset": "age >= 60"},
    "unstratified": {"weights": "weight", "cluster": "stratum"},
}


def check(model, name):
    table = model.coefficients()
    for column in ("coef", "se", "lower"):
        assert table[column] == close(R[name][column])
    assert table["df"] == close([R[name]["df"]] * 3)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_r(name):
    model = om.fit(FORMULA, PEOPLE, **CASES[name])
    check(model, name)
    assert model.tests()["p"][1] == close(R[name]["p"])


@pytest.mark.parametrize("name", ["domain", "rows_domain"])
def test_files_with_text_labels_give_the_same(name, tmp_path):
    labelled = PEOPLE.assign(psu="unit " + PEOPLE.psu.astype(str)).sort_values("age")
    for at in range(4):
        labelled[125 * at : 125 * (at + 1)].to_parquet(tmp_path / f"{at}.parquet")
    check(om.fit(FORMULA, str(tmp_path / "*.parquet"), **CASES[name]), name)


@pytest.mark.parametrize(("column", "value"), [("y", np.nan), ("weight", np.nan), ("weight", 0)])
def test_rows_left_out_keep_their_units_in_the_design(column, value):
    data = PEOPLE.assign(**{column: PEOPLE[column].where(PEOPLE.eval(DOMAIN), value)})
    check(quietly(om.fit, FORMULA, data, **DESIGN), "domain")


def test_counts_are_that_many_units():
    data, options = PEOPLE.assign(n=1 + PEOPLE.index % 3), CASES["rows_domain"]
    counted = om.fit(FORMULA, data, counts="n", **options).coefficients()
    repeated = om.fit(FORMULA, data.loc[data.index.repeat(data.n)], **options).coefficients()
    assert counted["lower"] == close(repeated["lower"])


def test_an_ordinal_outcome():
    table = om.fit("grade ~ age + female", PEOPLE, family="ordinal", **DESIGN).coefficients()
    # R differentiates numerically.
    assert table["coef"][2:] == pytest.approx(R["ordinal"]["coef"], rel=1e-4)
    assert table["se"][2:] == pytest.approx(R["ordinal"]["se"], rel=1e-4)


@pytest.mark.parametrize("name", ["domain", "rows"])
@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_levels_give_the_binary_errors(family, name):
    model = om.fit(FORMULA, PEOPLE, family=family, **CASES[name])
    assert model.coefficients()["se"] == close(R[name]["se"])


def test_a_stratum_with_one_unit_is_refused():
    with pytest.raises(om.OddsmithError, match=r"Stratum '2' of 'stratum' has only one.*subset="):
        om.fit(FORMULA, PEOPLE.query("stratum != 2 or psu == 1"), **DESIGN)


def test_tables_have_unweighted_counts_and_weighted_shares():
    model = om.fit("y ~ female", PEOPLE, **DESIGN)
    counts, first, odds = pd.crosstab(PEOPLE.female, PEOPLE.y), model.describe(), model.odds_table()
    assert first["yes"].tolist() == [PEOPLE.y.sum(), *counts[1]]
    assert [first["no_share"][2], first["yes_share"][2]] == close(R["shares"]["female"])
    assert (odds["no"].tolist(), odds["yes"].tolist()) == (list(counts[0]), list(counts[1]))
    risks = [np.average(x.y, weights=x.weight) for _, x in PEOPLE.groupby("female")]
    assert odds["probability"] == close(risks)


def test_crude_ratios_and_validation_use_the_nested_units():
    model = om.fit(FORMULA, PEOPLE, **CASES["domain"])
    alone = om.fit("y ~ female", PEOPLE, **CASES["domain"]).odds_ratios()
    assert model.odds_ratios(crude=True)["crude_lower"][-1] == close(alone["lower"][-1])
    # There are at most 4 values of `psu`, so 10 folds need the strata too.
    assert "10-fold" in str(om.fit(FORMULA, PEOPLE, **DESIGN).validate(folds=10))


def test_the_command_saves_the_design_and_reports_it(tmp_path):
    PEOPLE.to_csv(data := tmp_path / "people.csv", index=False)
    saved, report = tmp_path / "model.json", tmp_path / "report.html"
    flags = [f"--{name}={value}" for name, value in CASES["domain"].items()]
    main(["fit", str(data), FORMULA, *flags, f"--save={saved}", f"--report={report}"])
    check(om.load(saved), "domain")
    for phrase in ("20 primary sampling units in 8 strata", "as a domain", "subset=", "strata="):
        assert phrase in report.read_text()


@pytest.mark.parametrize("units", [10, 40])
def test_a_note_says_when_the_units_are_few(units):
    data = simulated.table().assign(psu=lambda rows: rows.index % units)
    notes = om.fit("y ~ x", data, weights="w", cluster="psu").notes
    assert ("too narrow" in " ".join(notes)) == (units == 10)
