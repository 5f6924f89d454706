import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from example_tables import AWKWARD, level_table, long_table, odds_table, ratio_table
from oddsmith.present.formatting import format_table
from oddsmith.present.terminal import labelled_text, table_text
from oddsmith.present.wrapping import wrap

NAMES = st.text("ab_花 1.", min_size=1, max_size=40).map(lambda name: f"x{name} >= 1234.5")


def test_layout():
    assert table_text(ratio_table(), 80).splitlines() == [
        "Odds ratios for low = 1",
        "------------------------------------------------------------",
        "term         events/n  odds ratio (95% CI)  log odds       p",
        "------------------------------------------------------------",
        "race[white]     23/96            reference         0       -",
        "race[black]    29/115   2.24 (1.01-4.95)       0.806  0.0496",
        "lwt                    0.985 (0.971-0.998)   -0.0154  <0.001",
        "copy                               aliased         -       -",
        "------------------------------------------------------------",
        "Wald intervals.",
    ]


@pytest.mark.parametrize("scale", [1, 10_000])
@pytest.mark.parametrize("first", ["petal_length >= 5", "systolicbloodpressure >= 140"])
def test_two_conditions_fit_one_panel(first, scale):
    text = table_text(odds_table((first, "petal_width >= 1.7"), scale), 80)
    assert "continued" not in text
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 80


@given(st.lists(NAMES, min_size=1, max_size=8, unique=True), st.integers(50, 140))
def test_any_odds_table_fits_and_keeps_its_numbers_whole(conditions, width):
    table = odds_table(conditions, scale=1000)
    text = table_text(table, width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert {word for row in format_table(table).rows for c in row for word in c.split()} <= set(
        text.split()
    )
    assert text.count("1234.5") >= len(conditions)


def test_a_second_panel_repeats_the_conditions():
    first, second = table_text(odds_table([f"cond_{i}x > 5" for i in range(5)]), 80).split(
        "(continued)"
    )
    assert all(panel.count("> 5") == 5 for panel in (first, second))
    assert "Observed" in first
    assert "Model" in second


def test_wide_characters_line_up():
    lines = table_text(ratio_table(("花びら", "ｱｲ", "e\u0301", "x")), 80).splitlines()
    assert len({cell_len(line) for line in lines[1:-1]}) == 1


def test_users_text_shows_as_typed():
    text = table_text(level_table(label="\x1b[31m"), 80)
    assert [re.sub(r" +\S+$", "", line) for line in text.splitlines()[6:-2]] == [*AWKWARD.values()]
    assert text.replace("\n", "").isprintable()


def test_a_wider_terminal_is_used(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert "petal_length >= 5  petal_width >= 1.7" in table_text(odds_table())
    monkeypatch.setenv("COLUMNS", "40")
    assert table_text(odds_table()) == table_text(odds_table(), 80)


def test_an_empty_table_says_so():
    assert table_text(long_table(0)).endswith("(no rows)")


def test_labels_hang():
    lines = [("Outcome", "low = 1"), ("Note", "None with age >= 35 has \x07it")]
    assert labelled_text(lines, 26).splitlines() == [
        "Outcome  low = 1",
        "Note     None with age",
        "         >= 35 has \\x07it",
    ]


@given(st.text("ab_:/[]()<>= 花1.,-%", max_size=60), st.integers(1, 20))
def test_wrapping_loses_only_spaces(text, width):
    assert "".join(wrap(text, width)).replace(" ", "") == text.replace(" ", "")
