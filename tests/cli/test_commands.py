import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA, close
from oddsmith.cli import main
from oracles import numbers, patients

pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture
def run(capsys):
    def call(*arguments):
        return main(arguments), *capsys.readouterr()

    return call


def test_fit_prints_the_model_and_its_odds_table(run):
    status, out, errors = run("fit", IRIS_FILE, IRIS_FORMULA)
    assert (status, errors) == (0, "")
    assert "171 (13.5-2,166)" in out
    assert "Odds table" in out


def test_json_is_one_object_and_warnings_go_to_standard_error(run):
    formula = "species ~ (petal_length < 2) + (petal_width < 0.8)"
    _, out, errors = run("fit", IRIS_FILE, formula, "--event", "setosa", "--json")
    result = json.loads(out, parse_constant=pytest.fail)
    assert (result["method"], result["n"], result["n_dropped"]) == ("flic", 150, 0)
    assert result["coef"]["petal_length < 2"] == close(np.log(50.5 / 0.5 * 100.5 / 0.5))
    assert result["se"]["petal_width < 0.8"] is None
    assert result["odds_table"]["odds"] == [0, None, None, "inf"]
    assert errors.count("Warning: ") == 2


def test_every_table_of_a_paper_is_reachable(run):
    table = patients()
    table.to_csv("p.csv", index=False)
    options = (
        "--reference sex=male --cluster clinic --crude --per age=10 --labels sex[female]=Women "
        "--level 0.9 "
        "--describe --tests --effects sex --effects age=50,70 --curve dose=2 --interaction sex "
        "smoke "
        "--diagnostics --influence --multiplicativity --compare y~age --json"
    )
    formula = "y ~ age + spline(dose) + sex + smoke"
    result = json.loads(run("fit", "p.csv", formula, *options.split())[1])
    model = om.fit(formula, table, reference={"sex": "male"}, cluster="clinic")
    assert result["se"] == close(model.se)
    assert result["effects of age"]["upper"] == close(model.effects("age", [50, 70], 0.9)["upper"])
    assert result["odds_ratios"]["odds_ratio"][0] == close(np.exp(10 * model.coef["age"]))
    assert "sex: Women" in result["odds_ratios"]["label"]
    assert {
        "describe",
        "tests",
        "curve of dose",
        "interaction",
        "vif",
        "influence",
        "compare",
    } <= set(result)


def test_methods_with_settings(run):
    result = json.loads(
        run(
            "fit",
            IRIS_FILE,
            IRIS_FORMULA,
            *["--method", "ascent", "--rate", "0.01", "--steps", "3", "--start", "-1", "--json"],
        )[1]
    )
    assert (result["trace"]["step"], result["converged"]) == ([1, 2, 3], False)
    result = json.loads(
        run("fit", IRIS_FILE, IRIS_FORMULA, *["--method", "lasso", "--strength", "9", "--json"])[1]
    )
    assert numbers(result["coef"]) == close([np.log(0.5), 0, 0])


def test_predict_keeps_cells_as_typed_and_rows_in_order(run, tmp_path):
    run("fit", IRIS_FILE, IRIS_FORMULA, "--save", "model.json")
    (tmp_path / "new.csv").write_text(
        "id;Petal Width;petal_length\n007;1,80;5,1\n008;NA;1\n009;0,2;1,4\n"
    )
    status, out, errors = run("predict", "model.json", "new.csv")
    header, first, gap, last = csv.reader(out.splitlines())
    assert (status, header[3:], first[:3], gap[1:]) == (
        0,
        ["probability", "class"],
        ["007", "1,80", "5,1"],
        ["NA", "1", "", ""],
    )
    assert (float(first[3]), first[4], last[4]) == (close(1 / (1 + np.exp(-6.12054432))), "1", "0")
    assert "'petal_width' is missing in 1 row" in errors
    assert run("predict", "model.json", IRIS_FILE, "-o", "out.parquet", "--threshold", "0.9")[
        :2
    ] == (0, "")
    assert pd.read_parquet("out.parquet")["class"].sum() == 41


def test_predict_adds_a_scores_points(run):
    score = om.risk_score("(species == 'virginica') ~ .", IRIS_FILE)
    score.save("score.json")
    run("predict", "score.json", IRIS_FILE, "-o", "out.csv")
    assert pd.read_csv("out.csv")["points"].tolist() == score.points(IRIS_FILE).tolist()


def test_inspect(run):
    assert "setosa" in run("inspect", IRIS_FILE)[1]
    assert json.loads(run("inspect", IRIS_FILE, "--json")[1])["columns"]["missing"] == [0] * 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "examples/iris.csv", "species ~ petal_length"], "--event"),
        (["fit", "examples/iris.csv"], "FORMULA"),
        (["fit", "examples/iris.csv", IRIS_FORMULA, "--rate", "1"], "--rate"),
        (["fit", "examples/iris.csv", IRIS_FORMULA, "--reference", "x"], "needs = and a value"),
        (
            ["fit", "examples/iris.csv", IRIS_FORMULA, "--save", "examples/../examples/iris.csv"],
            "overwrite",
        ),
        (
            ["fit", "examples/iris.csv", IRIS_FORMULA, "--save", "m2.json", "--report", "r.pdf"],
            ".html",
        ),
        (
            ["predict", "model.json", "examples/iris.csv", "-o", "examples/iris.csv"],
            "never overwritten",
        ),
        (["predict", "model.json", "examples/iris.csv", "-o", "model.json"], "overwrite"),
        (["predict", "examples/iris.csv", "model.json"], "not an Oddsmith model"),
        (["fit", "examples/iris.csv", "`\x1b[2J` ~ x"], "no column"),
        (["fitt"], "fit"),
    ],
)
def test_a_users_error_is_one_message_and_changes_no_file(run, tmp_path, arguments, words):
    om.from_odds(1, {"petal_length": 2}).save("model.json")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    status, out, errors = run(*arguments)
    assert (status, out, errors.count("Error: ")) == (2, "", 1)
    assert words in errors
    assert "\x1b" not in errors
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], "numpy pyarrow"),
        (["fit", "--help"], "numpy pyarrow"),
        (["fit", IRIS_FILE, IRIS_FORMULA], "chardet rich"),
        (["inspect", IRIS_FILE], "chardet rich oddsmith.design"),
    ],
)
def test_no_heavy_library_is_loaded_before_it_is_needed(arguments, heavy):
    heavy += " pandas polars scipy matplotlib sklearn duckdb pyspark"
    code = (
        f"import sys, oddsmith.cli; oddsmith.cli.main({arguments}); "
        f"sys.exit(sorted(sys.modules.keys() & {heavy.split()}) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
