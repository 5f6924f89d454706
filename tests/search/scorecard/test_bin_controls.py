"""Whole-number labels, pooled codes, merged gaps, unseen levels and limits by column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oddsmith as om
from loans import loans, with_outcome

LOANS = loans().assign(job=lambda t: t["job"].where(t.index % 40 > 0))
LOANS.loc[LOANS.index % 50 == 1, "income"] = -8


def lines(card, column):
    table = card.card().to_pandas()
    return table[table["column"] == column].set_index("bin")


def test_whole_numbers_are_labelled_as_such():
    count = np.resize([0, 0, 1, 2, 3, 4, 5, 9], 8000)
    risks = np.select([count == 0, count == 1, count < 5], [-3, -1.5, 0], 2)
    rows = with_outcome({"arrears": count, "half": count + 0.5, "low": count - 5}, risks)
    given = {"arrears": [1, 2, 5], "half": [1, 2, 5], "low": [-4, -3, 0]}
    for name, labels in {
        "arrears": ["0", "1", "2-4", ">=5"],
        "half": ["<1", "1 to <2", "2 to <5", ">=5"],
        "low": ["<=-5", "-4", "-3 to -1", ">=0"],
    }.items():
        card = om.scorecard(f"bad ~ {name}", rows, bins={name: given[name]})
        assert card.card()["bin"].tolist() == [*labels, "(missing)"]
    found = om.scorecard("bad ~ arrears", rows, max_bins=4)
    assert found.card()["bin"][:4].tolist() == ["0", "1", "2-4", ">=5"]
    assert found.bins() == {"arrears": [1, 2, 5]}


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=5, unique=True), st.integers(-25, 25))
def test_a_whole_number_lies_in_the_range_that_its_label_names(edges, value):
    term = f"bins(x, {sorted(edges)}, whole=True, missing={value})"
    rows = {"x": np.tile(np.append(np.arange(-25, 26), np.nan), 2), "y": np.repeat([0, 1], 52)}
    factor = om.fit(f"y ~ {term}", rows)._record.design.factors[0]
    (label,) = [x.removesuffix(", (missing)") for x in factor.levels if "(missing)" in x]
    named = {f"<={x}": x >= value for x in range(-25, 26)} | {f">={x}": x <= value for x in edges}
    named |= {f"{a}{' to ' if a < 0 else '-'}{b - 1}": a <= value < b for a in edges for b in edges}
    assert label == str(value) or named[label]


def test_codes_are_pooled_under_a_name(tmp_path):
    card = om.scorecard("bad ~ income", LOANS, special={"income": {"No": [-8, -9]}})
    pooled = LOANS["bad"][LOANS["income"] < 0]
    card.save(tmp_path / "card.json")
    for same in (card, om.load(tmp_path / "card.json").refit(LOANS), card.rebin({"income": [30]})):
        line = lines(same, "income").loc["No"]
        assert (line["n"], line["bads"]) == (len(pooled), pooled.sum())
        assert same.points({"income": [-9, -8]}).tolist() == [line["points"]] * 2
    levels = om.scorecard("bad ~ job", LOANS, special={"job": [["tutor", "driver"]]})
    assert ["tutor", "driver"] in levels.bins()["job"]


@pytest.mark.parametrize("rule", ["worst", "nearest", {"income": 30, "job": "tutor"}])
def test_gaps_join_a_bin(rule, tmp_path):
    formula, options = "bad ~ income + job", {"special": [-9, -8]}
    apart = om.scorecard(formula, LOANS, **options)
    card = om.scorecard(formula, LOANS, missing_bin=rule, **options)
    for name in ("income", "job"):
        before, after = lines(apart, name), lines(card, name)
        gaps, ordinary = before.loc["(missing)"], before[~before.index.str.match(r"=|\(")]
        (host,) = [x.removesuffix(", (missing)") for x in after.index if "(missing)" in x]
        if rule == "worst":
            assert host == ordinary["rate"].idxmax()
        elif rule == "nearest":
            assert host == (ordinary["woe"] - gaps["woe"]).abs().idxmin()
        line = after.loc[f"{host}, (missing)"]
        assert line["bads"] == before["bads"][host] + gaps["bads"]
        assert line["n"] == before["n"][host] + LOANS[name].isna().sum()
    if isinstance(rule, dict):
        assert len(set(card.points({"income": [None, 30], "job": ["tutor", None]}))) == 1
    card.save(tmp_path / "card.json")
    again = om.load(tmp_path / "card.json").refit(LOANS)
    assert again.card()["bin"].tolist() == card.card()["bin"].tolist()
    assert card.rebin(card.bins()).formula == card.formula
    assert card.validate(folds=2)["corrected"][0] > 0.6


def test_an_unseen_level_can_be_the_worst():
    card = om.scorecard("bad ~ job + age", LOANS, unseen="worst")
    jobs = ["pilot", *LOANS["job"].dropna().unique()]
    new, *seen = card.points(pd.DataFrame({"job": jobs, "age": 40}))
    assert new == min(seen) < max(seen)
    assert "is scored as 'driver' in job" in card.card().notes[1]


def test_limits_go_by_column():
    limits = {"max_bins": {"age": 3}, "min_share": {"income": 0.25}, "min_iv": {"owner": 0.9}}
    card, usual = om.scorecard("bad ~ .", LOANS, **limits), om.scorecard("bad ~ .", LOANS)
    assert len(card.bins()["age"]) == 2 < len(usual.bins()["age"])
    assert (
        lines(card, "income")["share"][:-1].min()
        >= 0.25
        > lines(usual, "income")["share"][:-1].min()
    )
    assert card.bins()["job"] == usual.bins()["job"]
    owner = card.information().to_pandas().set_index("column").loc["owner"]
    assert owner["reason"] == f"its IV of {owner['iv']:.3g} is below min_iv, 0.9"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing_bin": "best"}, "missing_bin= is 'worst' or 'nearest'"),
        ({"missing_bin": {"job": "tutr"}}, "Did you mean 'tutor'"),
        ({"missing_bin": {"income": "low"}}, "missing_bin= for the number 'income'"),
        ({"unseen": "clerk"}, "unseen= is 'worst', or a dict"),
        ({"max_bins": {"age": 1}}, "max_bins is a whole number from 2"),
        ({"min_iv": {"ages": 1}}, "Did you mean 'age'"),
        ({"special": {"income": {"a": [-9], "b": [-9]}}}, "lists a code of 'income' twice"),
        ({"special": {"job": {"a": ["tutor"]}}}, "named by their levels"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.scorecard("bad ~ .", LOANS, **options)
