"""A scorecard's evidence and controls from the command line match those from Python."""

import json
import shlex

import pandas as pd
import pytest

import oddsmith as om
from loans import loans
from oddsmith.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans(2000).to_csv("build.csv", index=False)
    loans(1000, 3).to_csv("later.csv", index=False)

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_building_reviewing_and_exporting(run):
    controls = "--special 'income=no file:-9,-8' --max-bins age=3 --min-iv 0.01 --unseen worst"
    controls += " --missing-bin income=20 --population-rate 0.05"
    evidence = "--bands 4 --loss 20 --by job --cutoff 560 --regression --left-out --json"
    evidence += " --oversampled"
    command = f"scorecard build.csv 'bad ~ .' {controls} --test later.csv {evidence}"
    built = json.loads(run(f"{command} --save card.json"))
    reviewed = json.loads(run(f"review card.json later.csv {evidence} --woe w.csv --report r.docx"))
    card = om.scorecard(
        "bad ~ .",
        "build.csv",
        special={"income": {"no file": [-9, -8]}},
        max_bins={"age": 3},
        min_iv=0.01,
        unseen="worst",
        missing_bin={"income": 20},
        population_rate=0.05,
    )
    sampled = {"oversampled": True}
    expected = {
        "card_in_test": card.card("later.csv", **sampled),
        "gains": card.gains("later.csv", 4, **sampled),
        "cutoffs": card.cutoffs("later.csv", loss=20, **sampled),
        "by job": card.by_group("later.csv", "job", 560, **sampled),
        "left_out": card.left_out(),
        "correlations": card.correlations(),
        "stability": card.stability("later.csv", **sampled),
    }
    for name, table in expected.items():
        assert built[name] == reviewed[name] == table.to_dict(), name
    assert pd.read_csv("w.csv")["age_woe"].to_numpy() == pytest.approx(card.woe("later.csv")["age"])
    as_given = json.loads(run("review card.json later.csv --no-oversampled --json"))
    assert as_given["gains"] == card.gains("later.csv", oversampled=False).to_dict()
    assert as_given["stability"] == card.stability("later.csv", oversampled=False).to_dict()
    sql = run("sql card.json --dialect ansi --reasons 2 --table risk.loans")
    assert sql == card.to_sql("ansi", reasons=2, table="risk.loans") + "\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--by job", "--by and --cutoff"), ("--bands a", "--bands is"), ("--max-bins x", "max_bins")],
)
def test_bad_flags(run, flags, message):
    assert message in run(f"scorecard build.csv 'bad ~ .' {flags}", 2)
