import json

import pytest

import oddsmith as om
from loans import loans
from oddsmith.cli import main

LOANS = loans(1500)


@pytest.fixture
def path(tmp_path):
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    return str(tmp_path / "loans.csv")


def test_score_prints_and_saves_what_python_gives(path, tmp_path, capsys):
    saved = str(tmp_path / "score.json")
    limits = ["--max-conditions", "3", "--max-points", "2"]
    assert main(["score", path, "bad ~ .", *limits, "--save", saved]) == 0
    expected = om.risk_score("bad ~ .", LOANS, max_conditions=3, max_points=2)
    assert capsys.readouterr().out == f"{expected}\n"
    assert om.load(saved).coef == pytest.approx(expected.coef)


def test_scorecard_takes_the_python_options(path, capsys):
    options = [
        *("--pdo", "40", "--special", "-9,-1", "--monotone", "age=true"),
        *("--bins", "income=20,40", "--bins", "job=clerk,tutor;driver", "--unseen", "job=driver"),
    ]
    assert main(["scorecard", path, "bad ~ .", *options, "--stability", path, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = om.scorecard(
        "bad ~ .",
        LOANS,
        pdo=40,
        special=[-9, -1],
        monotone={"age": True},
        bins={"income": [20, 40], "job": [["clerk", "tutor"], ["driver"]]},
        unseen={"job": "driver"},
    )
    assert printed["card"] == expected.card().to_dict()
    assert printed["n"] == len(LOANS)
    assert set(printed["stability"]["psi"]) == {0}


@pytest.mark.parametrize(
    "options", [["--bins", "age"], ["--pdo", "0"], ["--special", "-9", "--special", "age=1"]]
)
def test_a_bad_option_is_one_message(path, options, capsys):
    assert main(["scorecard", path, "bad ~ .", *options]) == 2
    assert capsys.readouterr().err.startswith("Error: ")
