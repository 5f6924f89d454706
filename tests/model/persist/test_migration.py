"""Each frozen file of format 1 gives what release 0.1.0 gave for it, as v1_release.json records."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

import oddsmith as om
from answers import quietly
from oddsmith.api.report.call import call_text

SAVED = Path(__file__).parents[1] / "saved"
ROWS = json.loads((SAVED / "v1.expected.json").read_text())["rows"]
RELEASE = json.loads(Path(__file__).with_name("v1_release.json").read_text("utf-8"))


def flat(value):
    return [x for each in value for x in flat(each)] if isinstance(value, list) else [value]


def same(found, expected, rel=1e-9):
    close = (
        pytest.approx(x, rel=rel, abs=0, nan_ok=True) if isinstance(x, float) else x
        for x in flat(expected)
    )
    return flat(found) == list(close)


@pytest.fixture(params=[(x, again) for x in RELEASE for again in ("v1", "resaved")], ids="-".join)
def opened(request, tmp_path):
    kind, again = request.param
    model = om.load(SAVED / f"{kind}.v1.json")
    if again == "resaved":
        model.save(tmp_path / "model.json")
        model = om.load(tmp_path / "model.json")
    return model, RELEASE[kind]


def test_every_frozen_file_has_its_figures():
    assert {each.name.removesuffix(".v1.json") for each in SAVED.glob("*.v1.json")} == set(RELEASE)


def test_estimates_statistics_and_notes(opened):
    model, release = opened
    assert model.coef == pytest.approx(release["coef"], rel=0, abs=0, nan_ok=True)
    assert same(model.cov.tolist(), release["cov"])
    assert list(model.notes) == release["notes"]
    assert model.formula == release["formula"]
    for name, expected in release["statistics"].items():
        assert same(getattr(model, name), expected), name


def test_tables_and_intervals(opened):
    model, release = opened
    for name, columns in release["tables"].items():
        table = quietly(getattr(model, name), *[ROWS] * (name in ("predict_interval", "explain")))
        if name == "odds_ratios" and any(curve in model.formula for curve in ("spline(", "^2")):
            continue  # A curve now has one row there. Its terms are compared in `coefficients`.
        # The cubic in year sums terms of 1e8 in all, so the order of addition moves it by 3e-8.
        rel = 1e-7 if name == "explain" and "year^3" in model.formula else 1e-9
        for column, expected in columns.items():
            assert same(table[column].tolist(), expected, rel), (name, column)


def test_sql_and_the_report_s_call(opened):
    model, release = opened
    for dialect, digest in release["sql_sha256"].items():
        assert sha256(model.to_sql(dialect).encode()).hexdigest() == digest, dialect
    # The release also wrote out a scorecard's default scale, which changes nothing.
    default_scale = "    base_score=600.0,\n    base_odds=50.0,\n    pdo=20.0,\n"
    assert call_text(model._record.spec) == release["call"].replace(default_scale, "")
