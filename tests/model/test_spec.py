import json
from dataclasses import fields
from datetime import date
from inspect import signature

import numpy as np
import pytest

import oddsmith as om
from answers import quietly
from oddsmith.api.report.call import call_text
from oracles import patients

DATA = patients()
CALLS = [
    'om.fit("y ~ age*sex", data)',
    'om.fit("ward ~ age + sex", data, event="b", reference={"sex": "male"}, method="firth")',
    'om.fit("y ~ age", data, event=0, weights="weight", cluster="clinic", robust=True)',
    'om.fit("y ~ age + dose", data, method=om.ElasticNet(mix=0.3, folds=3, seed=2))',
    'om.fit("y ~ sex", data, method=om.GradientAscent(steps=3, start={"Intercept": 0.5}))',
    'om.find_conditions("y ~ age + ward", data, max_conditions=1, alpha=0.2, seed=1, robust=True)',
    'om.risk_score("y ~ age + ward", data, max_points=3, event=0)',
    'om.scorecard("y ~ age + count", data, pdo=40, special={"count": [1]}, bins={"age": [60]})',
    'om.from_odds(0.1, {"age >= 65": 2, "dose": 1.1})',
]


def one_line(call):
    return call.replace(",\n    ", ", ").replace(",\n", "").replace("\n    ", "")


@pytest.mark.parametrize("call", CALLS)
def test_a_model_and_its_file_give_back_the_call_as_typed(call, tmp_path):
    model = quietly(eval, call, {"om": om, "data": DATA})
    model.save(tmp_path / "model.json")
    spec = om.load(tmp_path / "model.json")._record.spec
    assert spec == model._record.spec
    assert one_line(call_text(spec)) == call


def test_every_option_of_fit_is_a_field_of_the_spec():
    spec = om.fit("y ~ age", DATA)._record.spec
    known = {each.name for each in (*fields(spec), *fields(spec.special))}
    assert set(signature(om.fit).parameters) - {"data"} <= known


def test_numpy_values_and_dates_become_plain_copies(tmp_path):
    data = {"day": [date(2024, 1, 1), date(2024, 1, 2)] * 4, "y": [0, 0, 1, 1, 0, 1, 1, 1]}
    start, reference = np.array([0.0, 0.5]), {"day": date(2024, 1, 2)}
    method = om.GradientAscent(start=start)
    model = om.fit("y ~ C(day)", data, event=np.int8(1), reference=reference, method=method)
    start[:], reference["day"] = 9, None
    model.save(tmp_path / "model.json")
    assert one_line(call_text(om.load(tmp_path / "model.json")._record.spec)) == (
        'om.fit("y ~ C(day)", data, event=1, reference={"day": "2024-01-02"}, '
        "method=om.GradientAscent(start=[0.0, 0.5]))"
    )


def test_a_set_is_no_order():
    with pytest.raises(om.OddsmithError, match="A set has no order"):
        om.fit("ward ~ age", DATA, family="ordinal", order={"a", "b", "c"})


def test_a_refit_keeps_the_spec():
    fit = om.fit("y ~ age", DATA, method=om.Ridge(0.1))._fit
    assert fit.refit(fit.source).model.spec == fit.model.spec


@pytest.mark.parametrize(
    "change",
    [
        {"function": "load"},
        {"function": "from_odds"},
        {"method": {"name": "Lasso(); print", "arguments": {}}},
        {"method": {"name": "Lasso", "arguments": {"print(1), seed": 1}}},
    ],
)
def test_a_file_whose_spec_is_no_call_of_ours_is_damaged(change, tmp_path):
    om.fit("y ~ age", DATA).save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved | {"spec": saved["spec"] | change}))
    with pytest.raises(om.OddsmithError, match="damaged"):
        om.load(path)


def test_the_file_has_the_keys_of_the_manual(tmp_path):
    quietly(om.find_conditions, "y ~ age", DATA).save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    assert {"effective_df", "requested_method"} <= saved["statistics"].keys()
    assert {"multiplicity", "threshold_lower"} <= saved["origin"]["details"]["conditions"][0].keys()
