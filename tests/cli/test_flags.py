"""No flag is passed over in silence, and a command that fails leaves no file."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import oddsmith as om
from answers import quietly
from oddsmith.cli import main
from simulated import table

DATA = table()


@pytest.fixture
def run(in_scratch, capsys):
    DATA.to_csv("d.csv", index=False)
    om.fit("y ~ x", DATA).save("model.json")
    om.scorecard("y ~ x", DATA).save("card.json")
    return lambda text: (main(shlex.split(text)), *capsys.readouterr())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit d.csv y~x --save ''", "--save has an empty value"),
        ("predict model.json d.csv --output=", "--output has an empty value"),
        ("fit d.csv y~x --per x=2 --per x=3", "names 'x' twice"),
        ("fit d.csv y~x --effects x=0,1 --effects x=1,2", "names 'x' twice"),
        ("scorecard d.csv y~x --special x=-9 --special x=-1", "names 'x' twice"),
        ("fit d.csv y~x --seed -1", "seed must be a whole number"),
        ("validate d.csv y~x --folds 10 --bootstrap 5", "not both"),
        ("document a.html A=model.json A=card.json", "same name"),
        ("recalibrate model.json d.csv --cluster site", "cluster= is for intervals"),
        ("performance model.json d.csv --oversampled", "for a scorecard only"),
        ("review card.json d.csv --save card.json", "would overwrite the card"),
        ("review card.json d.csv --woe a.csv --labels nope=x", "'nope'"),
        ("review card.json d.csv --save a.json --woe a.foo", "Cannot write 'a.foo'"),
        ("review card.json d.csv --save a.csv --woe a.csv", "Two results"),
        ("subgroups d.csv y~x --exposure x --by g --output a.md --plot no/a.png", "Cannot write"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_no_file(run, command, message):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    status, out, errors = run(command)
    assert (status, out, errors.count("Error: ")) == (2, "", 1)
    assert message in errors
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_the_seed_draws_a_penaltys_folds(run):
    _, out, errors = run("fit d.csv y~x+z+g --method lasso --seed 3 --json")
    expected = om.fit("y ~ x + z + g", DATA, method=om.Lasso(seed=3))
    assert json.loads(out)["coef"] == pytest.approx(expected.coef)
    assert "seed 3" in out
    assert not errors
    assert "--seed has no effect" in run("fit d.csv y~x --seed 3")[2]


def test_the_level_reaches_validation_and_the_whole_report(run):
    printed = json.loads(run("find d.csv y~x --folds 2 --level 0.8 --json")[1])["validation"]
    model = quietly(om.find_conditions, "y ~ x", DATA)
    assert printed["lower"][0] == pytest.approx(model.validate(folds=2, level=0.8)["lower"][0])
    assert not run("fit d.csv y~x --level 0.8 --report a.html")[0]
    assert "95% CI" not in Path("a.html").read_text(encoding="utf-8")


def test_an_oversampled_card_is_compared_under_its_weights(run):
    card = om.scorecard("y ~ x", DATA, population_rate=0.25)
    card.save("card.json")
    out = run("performance card.json d.csv --against model.json --oversampled --json")[1]
    brier = card.performance(DATA, oversampled=True)["estimate"][3]
    assert json.loads(out)["second"][2] == pytest.approx(brier)


@pytest.mark.parametrize(
    "command",
    [
        "table-one d.xlsx y~x",
        "subgroups d.xlsx y~x --exposure x --by g",
        "side-by-side d.xlsx y~x",
        "performance model.json d.xlsx",
        "recalibrate model.json d.xlsx",
        "review card.json d.xlsx",
        "scorecard d.csv y~x --test d.xlsx",
        "document a.html --data d.xlsx --table-one y~x",
        "inspect d.xlsx --gaps",
    ],
)
def test_every_command_says_which_sheet_it_chose(run, command):
    with pd.ExcelWriter("d.xlsx") as book:
        for name in ("2023", "2024"):
            DATA.to_excel(book, sheet_name=name, index=False)
    status, _, errors = run(command)
    assert not status
    assert errors.count("Read the sheet '2023', not '2024'") == 1
