"""No answer is counted against the event without the user's knowing."""

from math import log

import pandas as pd
import pytest

import oddsmith as om
from answers import quietly
from oddsmith.io import tabular


def answers(yes="Yes", no="No", other="Refused"):
    cells = [(yes, 0)] * 600 + [(yes, 1)] * 900 + [(no, 0)] * 800 + [(no, 1)] * 400
    return pd.DataFrame(cells + [(other, 1)] * 300, columns=["smokes", "old"])


def said(model):
    return " ".join(model.summary().split())


@pytest.mark.parametrize(
    "words",
    [
        ("Yes", "No", "Refused"),
        ("Y", "N", "U"),
        ("1. Ja", "2. Nein", "?!"),
        ("Dead", "Alive", "Unknown"),
    ],
)
def test_another_answer_is_refused_and_each_remedy_works(tmp_path, monkeypatch, words):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)  # No batch has all three answers.
    yes, _, other = words
    with pytest.raises(om.OddsmithError, match="would count as a non-event") as refusal:
        om.fit("smokes ~ old", table := answers(*words), event=yes)
    assert f"missing={ {'smokes': [other]} }" in str(refusal.value)
    assert f"(C(smokes) in ['{yes}'])" in str(refusal.value)
    left_out = quietly(
        om.fit, "smokes ~ old", om.source(table, missing={"smokes": [other]}), event=yes
    )
    assert left_out.coef["old"] == pytest.approx(log(900 / 400 / (600 / 800)))
    counted = om.fit(f"(C(smokes) in ['{yes}']) ~ old", table)
    assert counted.coef["old"] == pytest.approx(log(900 / 700 / (600 / 800)))


@pytest.mark.parametrize(
    "outcome",
    ["smokes == 'No'", "smokes != 'No'", "lower(smokes) == 'yes'", "smokes == 'Yes' and old >= 0"],
)
@pytest.mark.parametrize("fit", [om.fit, om.scorecard, om.find_conditions])
def test_however_the_event_is_written(outcome, fit):
    with pytest.raises(om.OddsmithError, match=r"(?i)'refused', which would count"):
        fit(f"({outcome}) ~ x", answers().assign(x=lambda table: table.old))


def test_new_rows_are_checked_too():
    model = om.fit("(smokes == 'Yes') ~ old", answers(other="No"))
    with pytest.raises(om.OddsmithError, match="'Refused', which would count"):
        model.performance(answers())


def test_an_answer_that_is_named_or_stands_alone_is_taken():
    assert om.fit("(smokes in ['Yes', 'Sometimes']) ~ old", answers(other="Sometimes")).n == 3000
    assert om.fit("(smokes == 'Approved') ~ old", answers("Approved", "Refused")).n == 3000


@pytest.mark.parametrize(
    ("words", "pooled"), [(("bad", "good", "late"), "'good' and 'late'"), ((1, 2, 10), "2 and 10")]
)
def test_the_summary_names_what_was_pooled(tmp_path, words, pooled):
    om.fit("smokes ~ old", answers(*words), event=words[0]).save(tmp_path / "model.json")
    assert f"The non-events pool {pooled}." in said(om.load(tmp_path / "model.json"))
    assert "pool" not in said(om.fit("smokes ~ old", answers(*words[:2], words[1]), event=words[0]))


def test_free_text_is_not_repeated():
    table = answers("ill", "well").assign(
        smokes=lambda t: t.smokes.where(t.index % 2 == 0, t.index.map("name {}".format))
    )
    summary = said(om.fit("(C(smokes) == 'ill') ~ old", table))
    assert "more than 20 different values" in summary
    assert "name " not in summary


@pytest.mark.parametrize("condition", ["smokes == 'Yes'", "smokes != 'No'", "smokes in ['Yes']"])
def test_a_condition_among_the_terms_does_not_pool_a_non_answer(condition):
    data = {"smokes": ["Yes", "No", "Refused"] * 4, "old": [0, 0, 0, 1, 1, 1, 1, 0, 0, 1, 0, 1]}
    with pytest.raises(om.OddsmithError, match=r"'smokes' has 'Refused'.*write C\(smokes\)"):
        om.fit(f"old ~ ({condition})", data)
    with pytest.warns(om.OddsmithWarning, match="Dropped 4 rows"):
        dropped = om.fit(f"old ~ ({condition})", om.source(data, missing={"smokes": "Refused"}))
    named = om.fit("old ~ (smokes == 'Yes') + (smokes == 'Refused')", data)
    assert dropped.coef[condition] == pytest.approx(named.coef["smokes == 'Yes'"])
    assert om.fit(f"old ~ ({condition.replace('smokes', 'C(smokes)')})", data).n == 12
