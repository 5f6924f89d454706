import json

import pytest

import oddsmith as om
from answers.cohort import COHORT
from oddsmith.cli.app import dispatch


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    COHORT.to_csv("cohort.csv", index=False)


def test_subgroups(capsys, tmp_path):
    options = (
        "--exposure drug --by region --labels region=Region --output t.tex --plot f.png --json"
    )
    dispatch(["subgroups", "cohort.csv", "died ~ drug + age", *options.split()])
    assert json.loads(capsys.readouterr().out)["p_interaction"][0] == pytest.approx(0.004408335)
    assert "Region" in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_side_by_side(capsys):
    formulas = ["died ~ quantiles(bmi, 4) + age", "died ~ region"]
    options = "--names A --names B --trend bmi --reference region=west --output t.xlsx --json"
    dispatch(["side-by-side", "cohort.csv", *formulas, *options.split()])
    table = json.loads(capsys.readouterr().out)
    assert table["A p"][table["term"].index("trend(bmi)")] == pytest.approx(0.00103817, rel=1e-5)
    assert table["B"][table["term"].index("region[west]")] == 1


def test_trend(capsys):
    dispatch(["fit", "cohort.csv", "died ~ region", "--trend", "region=0,1,5", "--json"])
    expected = om.fit("died ~ region", COHORT).trend("region", [0, 1, 5])["p"]
    assert json.loads(capsys.readouterr().out)["trend of region"]["p"] == pytest.approx(expected)
