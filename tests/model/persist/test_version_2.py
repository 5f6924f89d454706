"""Each frozen file of format 2 gives what its model gave before it was saved.

The files and v2.expected.json stay as they are, so that every later release is held to them.
"""

import json
from pathlib import Path

import pytest

import oddsmith as om
from answers import quietly
from oddsmith.api.report.call import call_text

SAVED = Path(__file__).parents[1] / "saved"
EXPECTED = json.loads((SAVED / "v2.expected.json").read_text("utf-8"))
ROWS, MODELS = EXPECTED["rows"], EXPECTED["models"]


def close_to(expected):
    if isinstance(expected, list):
        return [close_to(each) for each in expected]
    if isinstance(expected, float):
        return pytest.approx(expected, rel=1e-9, abs=1e-13, nan_ok=True)
    return expected


@pytest.fixture(params=[(x, again) for x in MODELS for again in ("v2", "resaved")], ids="-".join)
def opened(request, tmp_path):
    kind, again = request.param
    model = om.load(SAVED / f"{kind}.v2.json")
    if again == "resaved":
        model.save(tmp_path / "model.json")
        model = om.load(tmp_path / "model.json")
    return model, MODELS[kind]


def test_every_frozen_file_has_its_figures():
    assert {each.name.removesuffix(".v2.json") for each in SAVED.glob("*.v2.json")} == set(MODELS)


def test_a_frozen_file_opens_whole(opened):
    model, expected = opened
    assert call_text(model._record.spec) == expected["call"]
    assert list(model.notes) == expected["notes"]
    assert model.cov.tolist() == close_to(expected["cov"])
    for name, value in expected["attributes"].items():
        assert getattr(model, name) == close_to(value), name
    for name, values in expected["by_row"].items():
        assert quietly(getattr(model, name), ROWS).tolist() == close_to(values), name
    for name, columns in expected["tables"].items():
        table = quietly(getattr(model, name), *[ROWS] * (name == "predict_interval"))
        for column, values in columns.items():
            assert table[column].tolist() == close_to(values), (name, column)
