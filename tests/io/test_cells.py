"""Cells that a careless reader would swallow, merge or mispair."""

import pandas as pd
import pytest

import oddsmith as om
from answers import close, quietly


def fitted(tmp_path, text, formula="y ~ 1", encoding="utf-8", **options):
    (tmp_path / "data.csv").write_text(text, encoding)
    return quietly(om.fit, formula, tmp_path / "data.csv", **options)


@pytest.mark.parametrize(
    ("first", "second", "gap"), [('"', '"', 5), ('"', '"', 1), ('"said he', 'was 5"', 8)]
)
@pytest.mark.parametrize("form", ["{x},{y},{c}", "{c},{x},{y}", "{x}\t{c}\t{y}"])
def test_rows_between_stray_quotes_do_not_vanish(tmp_path, first, second, gap, form):
    comments = {4: first, 4 + gap: second}
    rows = [form.format(x=at, y=at % 2, c=comments.get(at, "ok")) for at in range(20)]
    with pytest.raises(om.OddsmithError, match="stray quotes"):
        fitted(tmp_path, "\n".join([form.format(x="x", y="y", c="c"), *rows]))


def test_a_real_cell_of_several_lines_is_kept(tmp_path):
    assert fitted(tmp_path, "x,c,y\n" + '1,"High St, Town\nCounty, UK",1\n2,none,0\n' * 3).n == 6


@pytest.mark.parametrize(
    "codes", [["1.1", "1.10", "1.2"], ["042", "42", "43"], ["250.0", "250.00", "250.1"]]
)
def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path, codes):
    text = "x,y\n" + "".join(f"{code},{y}\n" for code in codes for y in (0, 1, 1))
    assert list(fitted(tmp_path, text, "y ~ C(x)").coef)[1:] == [f"x[{code}]" for code in codes[1:]]
    assert "3 clusters" in str(fitted(tmp_path, text, cluster="x"))


def test_mostly_censored_values_are_still_numbers(tmp_path):
    cells = ["<5", "<5", ">100", "<5", "7.5", "<5", "12"] * 4
    with pytest.raises(om.OddsmithError, match="holds numbers, but row 1 has the text '<5'"):
        om.fit("y ~ x", {"x": cells, "y": [0, 1] * 14})


def test_accents_side_by_side_are_not_japanese(tmp_path):
    text = "x,y\n" + "Décès,1\nCréé,0\nDécès,0\nCréé,1\n"
    assert fitted(tmp_path, text, "y ~ x", "cp1252").coef == close({"Intercept": 0, "x[Décès]": 0})


def test_series_with_different_indexes_are_not_paired_by_position():
    y = pd.Series([0, 1, 0, 1])
    with pytest.raises(om.OddsmithError, match="different indexes"):
        om.fit("y ~ x", {"y": y, "x": y[::-1]})
