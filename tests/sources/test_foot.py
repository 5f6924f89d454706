"""No row of data is taken for a total or a note, and no total for data."""

import pandas as pd
import pytest

import oddsmith as om
from answers import close, quietly

GROUPS = "g,y,n\na,3,10\nb,5,12\nc,7,11\nd,2,9\n"


def fitted(tmp_path, text, formula="y ~ 1", encoding="utf-8", **options):
    (tmp_path / "data.csv").write_text(text, encoding)
    return quietly(om.fit, formula, tmp_path / "data.csv", **options)


@pytest.mark.parametrize(
    "foot",
    [
        "All,17,42",
        "Total (all sites),17,42",
        ",17,42",
        "Total,17,42",
        "Mean,4.25,10.5",
        "\nMin,2,9\nMax,7,12\nMedian,4,10.5",
        "All,17,42\n\nSource: survey",
    ],
)
def test_totals_are_passed_over(tmp_path, foot):
    model = fitted(tmp_path, GROUPS + foot, trials="n")
    assert model.n == 42
    assert "below the data" in model.notes[-1]


@pytest.mark.parametrize("last", ["total,6,11", "average,6,11", "e,17,20", "e,6,42"])
def test_a_last_row_that_only_looks_like_a_total_is_data(tmp_path, last):
    assert fitted(tmp_path, GROUPS + last, trials="n").n > 42


@pytest.mark.parametrize("rest", ["\nCarl,,\nDee,,\n", "#3,,\n#4,,\n"])
def test_last_rows_with_only_a_name_are_rows(tmp_path, rest):
    assert fitted(tmp_path, GROUPS + rest, trials="n").n_dropped == 2


def test_subtotals_are_refused(tmp_path):
    with pytest.raises(om.OddsmithError, match="subtotals"):
        fitted(tmp_path, GROUPS.replace("c,", "Subtotal,8,22\nc,"), trials="n")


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
