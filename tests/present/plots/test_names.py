"""Shortened names stay apart."""

from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from drawn import misplaced
from oddsmith.present.plots.canvas import shorten_labels

WORDS = st.lists(st.sampled_from(["diabetes", "hypertension", "age_65", "x"]), min_size=1)


@settings(derandomize=True, deadline=None)
@given(st.lists(WORDS.map(" & ".join)), st.integers(12, 40), st.integers(2, 3))
def test_different_names_never_read_alike(names, width, lines):
    readings = {"".join(each.split()) for each in shorten_labels(names, width, lines)}
    assert len(readings) == len(set(names))


def test_every_pattern_of_five_long_conditions_has_its_own_label():
    odds = {f"history_of_condition_number_{at} >= 1": 2 for at in range(5)}
    figure = om.from_odds(0.1, odds).plot.odds_table()
    labels = [x.get_text() for x in figure.axes[0].texts if "history" in x.get_text()]
    assert len(set(labels)) == len(labels) == 31
    assert not misplaced(figure)


def test_names_in_the_sigmoid_s_legend_differ_by_more_than_their_risks():
    odds = {f"{'long_' * 30}{middle}{'_long' * 30}": at + 2 for at, middle in enumerate("ab")}
    legend = om.from_odds(0.1, odds).plot.sigmoid().axes[0].get_legend()
    assert len({x.get_text().rpartition(":")[0] for x in legend.get_texts()}) == 4
