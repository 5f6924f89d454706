import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

from oddsmith.search.scorecard.partition import BinningConstraints, best_cuts
from oddsmith.search.woe import ClassTotals


def worth(yes, no, cuts, rules):
    """The penalised log-likelihood of these cuts under the best shape that they have."""
    yes, no = (np.add.reduceat(each, [0, *cuts]) for each in (yes, no))
    if (yes + no).min() < rules.min_rows or len(yes) > rules.max_bins:
        return -np.inf
    steps = np.sign(np.diff(yes / (yes + no)).round(12))
    turns = "".join("0+-"[int(step)] for step in steps)
    fits = {
        "increasing": not turns.strip("+"),
        "decreasing": not turns.strip("-"),
        "peak": re.fullmatch(r"(\+*-+)?", turns),
        "valley": re.fullmatch(r"(-*\++)?", turns),
        "any": True,
    }
    charge = min((cost for name, cost in rules.shapes.items() if fits[name]), default=np.inf)
    loglik = np.sum(xlogy(yes, yes / (yes + no)) + xlogy(no, no / (yes + no)))
    return loglik - rules.bin_penalty * len(yes) - charge


@given(
    st.lists(st.tuples(st.integers(5, 60), st.integers(5, 60)), min_size=1, max_size=8),
    st.integers(0, 10),
    st.integers(2, 6),
    st.sampled_from([0.01, 1.0]),
    st.sampled_from(
        [
            *({name: 0} for name in ("increasing", "decreasing", "peak", "valley", "any")),
            {"increasing": 0, "decreasing": 0, "peak": 2, "valley": 2},
        ]
    ),
)
def test_no_other_cuts_are_better(counts, share, most, cost, shapes):
    yes, no = np.array(counts, float).T
    rules = BinningConstraints((yes + no).sum() * share / 30, most, cost, shapes)
    found = best_cuts(yes, no, yes, np.array([yes, no]), ClassTotals(yes.sum(), no.sum()), rules)
    every = (cuts for k in range(len(yes)) for cuts in combinations(range(1, len(yes)), k))
    best = max(worth(yes, no, cuts, rules) for cuts in every)
    assert worth(yes, no, found, rules) == pytest.approx(best)


def test_too_few_rows_for_any_bin_make_one():
    yes, no = np.array([[1.0, 5], [5, 1]])
    assert not len(
        best_cuts(
            yes,
            no,
            yes,
            np.array([yes, no]),
            ClassTotals(60, 60),
            BinningConstraints(20, 5, 0, {"any": 0}),
        )
    )
