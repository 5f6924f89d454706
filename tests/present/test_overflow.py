"""A finite estimate never prints as inf or 0."""

import re
import subprocess
import sys
from math import inf

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from answers import quietly
from drawn import exp_text, narrow_data, narrow_model, texts
from oddsmith.present.formatting import format_log

CASE = {"gravity": 1.015, "male": True}
INFINITE = re.compile(r"\binf\b|(?:[Oo]dds|×|x) 0(?![.\d])")


@settings(derandomize=True, deadline=None)
@given(st.floats(701, 1e5), st.sampled_from([1, -1]))
def test_a_ratio_beyond_a_float_matches_decimal_arithmetic(size, sign):
    assert format_log(sign * size) == exp_text(sign * size)


def test_what_is_truly_infinite_still_says_so():
    assert (format_log(inf), format_log(-inf)) == ("inf", "0")


@pytest.mark.parametrize("sign", ["", "not "])
def test_the_summary_tables_plots_and_report(sign, tmp_path):
    model = narrow_model(f"({sign}stones) ~ gravity + male")
    baseline, ratio = (exp_text(model.coef[name]) for name in ("Intercept", "gravity"))
    factor = exp_text(model.coef["gravity"] * CASE["gravity"])
    quietly(model.report, tmp_path / "r.html", crude=True)
    report = re.sub(r"(?s)<script>.*</script>|data:[^\"]*", "", (tmp_path / "r.html").read_text())
    outputs = [
        (str(model), [baseline, ratio]),
        (str(model.odds_ratios(crude=True)), [ratio]),
        (str(model.explain(CASE)), [baseline, factor]),
        (" ".join(texts(model.plot.forest(ax=Figure().subplots()))), [ratio]),
        (" ".join(texts(model.plot.explain(CASE, ax=Figure().subplots()))), [baseline, factor]),
        (report, [baseline, ratio]),
    ]
    for text, expected in outputs:
        assert all(each in text for each in expected) and not INFINITE.search(text), text
    model.odds_ratios().save(tmp_path / "t.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "t.xlsx")["Table"].values
    assert ratio in next(row for row in rows if row[0] == "gravity")


def test_the_command(tmp_path):
    pd.DataFrame(narrow_data()).to_csv(tmp_path / "d.csv", index=False)
    command = [sys.executable, "-m", "oddsmith", "fit", tmp_path / "d.csv", "stones ~ gravity"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(exp_text(each) in text for each in narrow_model().coef.values())
    assert not INFINITE.search(text)
