"""A labelled code that is not on a variable's scale is never fitted as a number."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf

import oddsmith as om
from answers import quietly
from oddsmith.formula.response_labels import is_no_answer
from oddsmith.io.formats.off_scale import off_scale

RANDOM = np.random.default_rng(3)
CLEAN = pd.DataFrame({"age": RANDOM.integers(18, 90, 2000), "ill": RANDOM.integers(0, 2, 2000)})


def survey(path, label, code=999, rows=slice(None, None, 9)):
    """A file with a labelled code among its ages, and the fit to the other rows."""
    table = CLEAN.astype(float)
    table.iloc[rows, 0] = code
    write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
    write(table, path, variable_value_labels={"age": {code: label}})
    return smf.logit("ill ~ age", table[table.age != code]).fit(disp=0).params.tolist()


def coefficients(data):
    return pytest.approx(list(quietly(om.fit, "ill ~ age", data).coef.values()), rel=1e-7)


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
@pytest.mark.parametrize("code", [999, -1, 17])
@pytest.mark.parametrize("rows", [slice(None, None, 9), slice(1990, None)], ids=["early", "late"])
def test_a_non_answer_is_missing(tmp_path, small_pieces, suffix, code, rows):
    expected = survey(path := tmp_path / f"a{suffix}", "Refused", code, rows)
    assert expected == coefficients(path)


def test_the_model_says_so_and_remembers_the_code(tmp_path):
    survey(path := tmp_path / "a.sav", "Don't know")
    model = quietly(om.fit, "ill ~ age", path)
    assert "999 (Don't know) in 'age'" in " ".join(model.summary().split())
    model.save(tmp_path / "m.json")
    found = quietly(om.load(tmp_path / "m.json").predict, {"age": [50, 999]})
    assert np.isnan(found).tolist() == [False, True]


@pytest.mark.parametrize("rows", [slice(None, None, 9), slice(1990, None)], ids=["early", "late"])
def test_a_doubtful_code_is_refused_until_it_is_settled(tmp_path, small_pieces, rows):
    expected = survey(path := tmp_path / "a.sav", "Ei vastausta", rows=rows)
    with pytest.raises(om.OddsmithError, match=r"'age' has 999 .*'Ei vastausta'.*age=999"):
        om.fit("ill ~ age", path)
    for code in (999, "Ei vastausta"):
        assert expected == coefficients(om.source(path, missing={"age": code}))


@pytest.mark.parametrize("label", ["Refused", "Ei vastausta"])
def test_an_empty_list_says_that_every_code_is_a_value(tmp_path, label):
    survey(path := tmp_path / "a.sav", label)
    model = om.fit("ill ~ age", om.source(path, missing={"age": []}))
    assert model.n == len(CLEAN)
    assert np.isfinite(model.predict(path)).all()


def test_a_later_file_of_a_glob_brings_no_code_unnoticed(tmp_path):
    survey(tmp_path / "1.sav", "Refused", 999)
    survey(tmp_path / "2.sav", "Refused", 998)
    with pytest.raises(om.OddsmithError, match="labels 998 as 'Refused'"):
        om.fit("ill ~ age", tmp_path / "*.sav")
    told = om.source(tmp_path / "*.sav", missing={"age": 998})
    assert quietly(om.fit, "ill ~ age", told).n == 2 * (len(CLEAN) - len(CLEAN[::9]))


@pytest.mark.parametrize(
    ("labels", "measurements", "off"),
    [
        ({0: "No pain", 10: "Worst pain"}, range(1, 10), []),
        ({0: "Dead", 100: "Perfect health"}, range(4, 95, 3), []),
        ({89: "89 or older", 98: "DK", 99: "x"}, range(18, 89), [98, 99]),
        ({99: "99+"}, range(18, 80), []),
        ({99: "99. Other"}, range(18, 99), [99]),
        ({88: "None", 77: "Don't know/Not sure"}, range(1, 31), [77, 88]),
        ({-1: "Filter", 0: "None"}, range(1, 40), [-1]),
        ({9999998: "Top code"}, [0, 40, 6_000_000], [9999998]),
        (dict.fromkeys([1, 2, 3, 4, 8, 9], "x"), [], [8, 9]),
        (dict.fromkeys(range(1, 10), "x"), [], []),
        (dict.fromkeys(range(-2, 3), "x"), [], []),
        (dict.fromkeys([-9, -2, -1, 0, 1, 2], "x"), [], [-9, -2, -1]),
        (dict.fromkeys([-1, 1, 2, 3], "x"), [], [-1]),
    ],
)
def test_which_codes_are_off_the_scale(labels, measurements, off):
    assert list(off_scale(labels, measurements)) == off


def test_which_labels_are_no_answer():
    assert all(
        map(is_no_answer, ["9. REFUSED", "Don’t know / Not sure", "N/A", "Prefer not to say"])
    )
    assert not any(
        map(is_no_answer, ["None", "No", "No missing teeth", "Declined", "Refused care", ""])
    )
