import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from answers import quietly
from oracles import patients

SAVED = Path(__file__).parents[1] / "saved"
TABLE = patients().assign(
    leak=lambda t: t.y * (t.ward != "c"),
    copy=lambda t: t.age * 2,
    year=lambda t: 2010 + t.index % 15,
    seen=lambda t: [f"2024-{at % 12 + 1:02}-15" for at in t.index],
    **{"it's `odd`": lambda t: t.sex + "'\""},
)
KINDS = {
    "conditions": lambda: om.fit(
        "y ~ (age >= 60 and not missing(age)) + (ward in ['a', 'b']) + sex", TABLE
    ),
    "numbers": lambda: om.fit(
        "y ~ spline(age)*sex + log(dose) + bins(count, [2]) + days(seen) + `it's ``odd```:smoke",
        TABLE,
        offset="weight",
    ),
    "separated": lambda: om.fit("leak ~ ward + age", TABLE, reference={"ward": "b"}),
    "aliased": lambda: om.fit("y ~ age + copy + year + I(year^2) + I(year^3)", TABLE),
    "clustered": lambda: om.fit("y ~ age + C(count)", TABLE, cluster="clinic", weights="weight"),
    "trials": lambda: om.fit("smoke ~ age - 1", TABLE, trials="count"),
    "ascent": lambda: om.fit("y ~ sex", TABLE, method=om.GradientAscent(steps=3)),
    "coded": lambda: om.fit(
        "y ~ age + count", om.source(TABLE[["y", "age", "count"]], missing=["-99", "77"])
    ),
    "known": lambda: om.from_odds(0.1, {"age >= 65": 2, "dose": 1.1}),
    "penalised": lambda: om.fit("y ~ age + ward + dose", TABLE, method=om.Lasso(folds=3)),
    "found": lambda: om.find_conditions("leak ~ age + ward + I(dose)", TABLE),
    "risk_score": lambda: om.risk_score("leak ~ age + ward + sex", TABLE),
    "scorecard": lambda: om.scorecard("leak ~ age + ward + sex", TABLE, bins={"age": [60]}),
}


def everything(model):
    """All that a model without its rows can say."""
    tables = [model.coefficients(), model.odds_ratios(), quietly(model.explain, TABLE[:3])]
    return [
        str(model),
        model.formula,
        model.notes,
        repr(model.cov.tolist()),
        *(each.to_dict() for each in tables),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_the_saved_one_bit_for_bit(kind, tmp_path):
    model = quietly(KINDS[kind])
    model.save(tmp_path / "model.json")
    for again in (om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(again.predict(TABLE), model.predict(TABLE))
        assert everything(again) == everything(model)
    assert str(TABLE.dose[0])[:9] not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_version_1_still_open(kind):
    """These files stay as they were saved, so that every later release is held to them."""
    model, expected = (
        om.load(SAVED / f"{kind}.v1.json"),
        json.loads((SAVED / "v1.expected.json").read_text()),
    )
    assert model.predict(expected["rows"]) == pytest.approx(expected[kind], rel=1e-7)
    assert str(model)
    assert len(model.odds_table())


def test_a_file_of_format_version_1_keeps_its_missing_codes():
    found = quietly(om.load(SAVED / "coded.v1.json").predict, {"age": [-99, 77, 60], "count": 1})
    assert np.isnan(found).tolist() == [True, True, False]


def test_a_loaded_model_says_to_refit_for_what_needs_rows():
    model = om.load(SAVED / "separated.v1.json")
    for call in (
        model.tests,
        model.describe,
        model.multiplicativity,
        lambda: model.coefficients(level=0.9),
    ):
        with pytest.raises(om.OddsmithError, match="Refit"):
            call()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3.*Upgrade"),
        (lambda text: text[:200], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "a,b\n1,2\n", "not an Oddsmith model"),
        (
            lambda text: text.replace('"expression": "sex"', '"expression": "__import__(\'os\')"'),
            "damaged",
        ),
    ],
)
def test_a_bad_file_gets_a_clear_error(change, words, tmp_path):
    (tmp_path / "bad.json").write_text(change((SAVED / "conditions.v1.json").read_text()))
    with pytest.raises(om.OddsmithError, match=words):
        om.load(tmp_path / "bad.json")


def places(value, path=()):
    parts = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:3])
        if isinstance(value, list)
        else ()
    )
    for key, part in parts:
        yield (*path, key)
        yield from places(part, (*path, key))


@settings(max_examples=400)
@given(st.sampled_from(sorted(SAVED.glob("*.v1.json"))), st.data())
def test_any_damage_ends_in_a_result_or_our_error(tmp_path_factory, path, data):
    saved = target = json.loads(path.read_text())
    *parents, last = data.draw(st.sampled_from(list(places(saved))))
    for key in parents:
        target = target[key]
    target[last] = data.draw(
        st.sampled_from(
            [
                None,
                -1,
                0,
                7,
                10**30,
                1e308,
                -1e308,
                "",
                "age",
                "text",
                "spline",
                True,
                [],
                {},
                [0],
                ["a"],
            ]
        )
    )
    if data.draw(st.booleans()):
        del target[last]
    damaged = tmp_path_factory.getbasetemp() / "damaged.json"
    damaged.write_text(json.dumps(saved))
    try:
        with np.errstate(all="ignore"):
            model = om.load(damaged)
            assert everything(model) and len(model.odds_table())
            assert len(quietly(model.predict, TABLE)) == len(TABLE)
    except om.OddsmithError as error:
        assert str(error)


def test_a_failed_save_leaves_nothing(tmp_path):
    with pytest.raises(om.OddsmithError, match="Cannot write"):
        KINDS["known"]().save(tmp_path / "absent" / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_saved_model_does_not_tell_of_its_file(tmp_path):
    (tmp_path / "private.csv").write_text(
        "Mrs Smith's ward\n\n" + TABLE.to_csv(index=False), "utf-16"
    )
    model = om.fit("y ~ age", tmp_path / "private.csv")
    model.save(tmp_path / "model.json")
    for secret in ("private.csv", "Smith"):
        assert secret in " ".join(model.notes)
        assert secret.encode() not in (tmp_path / "model.json").read_bytes() + pickle.dumps(model)
