import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.design.special import SpecialColumns
from oddsmith.formula.parser import parse_formula
from oddsmith.formula.tree import unparse
from oddsmith.io.open_source import open_source
from oddsmith.search.candidates.binned_data import read_candidates
from oddsmith.search.candidates.search_plan import plan_search


def read(formula, data, options=SpecialColumns(), every_term=False, **settings):  # noqa: B008
    source = open_source(data)
    search = plan_search(parse_formula(formula), source, options, every_term=every_term)
    with read_candidates(search, source, **settings) as found:
        return found


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": random.integers(0, 2, 300),
            "age": np.where(random.random(300) < 0.1, np.nan, random.integers(20, 80, 300)),
            "race": random.choice(["b", "a", "it's", None], 300),
            "smoke": random.integers(0, 2, 300),
            "row": np.arange(300),
            "name": [f"p{at}" for at in range(300)],
            "seen": pd.date_range("2020-01-01", periods=300),
        }
    )


def test_dot_passes_over_identifiers_and_dates_and_says_so(table):
    found = read("y ~ .", table)
    assert [each.name for each in found.candidates] == ["age", "race", "smoke"]
    assert "seen" in found.search.notes[0] and "row and name" in found.search.notes[1]
    assert found.prepared.row_counts.n == 300


def test_named_columns_are_searched_or_refused(table):
    assert [each.name for each in read("y ~ row + year(seen)", table).candidates] == [
        "row",
        "year(seen)",
    ]
    with pytest.raises(om.OddsmithError, match="identifier"):
        read("y ~ name", table)
    with pytest.raises(om.OddsmithError, match="is a date"):
        read("y ~ seen", table)
    with pytest.raises(om.OddsmithError, match="no column to search"):
        read("y ~ I(age)", table)


def test_written_terms_stay_unless_every_term_is_searched(table):
    formula = "y ~ age + C(race) + (row >= 9)"
    assert read(formula, table).prepared.design.right_side == "C(race) + (row >= 9)"
    assert len(read(formula, table, every_term=True).candidates) == 3


@pytest.mark.parametrize("with_gaps", [False, True])
def test_a_condition_selects_its_codes_and_keeps_every_row(table, with_gaps):
    for each in read("y ~ age + race + smoke", table).candidates:
        holds = np.arange(each.n_codes) >= each.n_regular_codes // 2
        holds[-1] = with_gaps
        model = om.fit(f"y ~ ({unparse(each.condition(holds), backticks=True)})", table)
        counts = model.odds_table()
        assert counts["yes"].tolist() == [each.yes[~holds].sum(), each.yes[holds].sum()]
        assert counts["no"].tolist() == [each.no[~holds].sum(), each.no[holds].sum()]


def test_special_values_have_codes_of_their_own():
    data = {"y": [0, 1, 0, 1, 1, 0], "x": [1, -9, 3, -9, None, 3]}
    (x,) = read("y ~ x", data, special={"x": [-9]}).candidates
    assert (x.edges.tolist(), x.n.tolist(), x.yes.tolist()) == ([2], [1, 2, 2, 1], [0, 0, 2, 1])


def test_bins_are_even_exact_and_the_same_in_any_order_of_rows():
    random, rows = np.random.default_rng(1), 300_000
    half = random.random(rows) < 0.5
    data = {
        "y": random.integers(0, 2, rows),
        "plain": random.normal(size=rows).astype(np.float32),
        "spike": np.where(half, 0, random.lognormal(size=rows)),
        "cluster": np.where(half, 7 + 1e-9 * random.random(rows), random.normal(0, 1e6, rows)),
    }
    order = np.argsort(data["plain"])
    shuffled = read("y ~ .", {name: values[order] for name, values in data.items()})
    for each, other in zip(read("y ~ .", data).candidates, shuffled.candidates, strict=True):
        x = data[each.name]
        assert each.edges.tolist() == other.edges.tolist()
        above = [np.count_nonzero(x >= edge) for edge in each.edges.tolist()]
        assert above == (rows - np.cumsum(each.n)[:-2]).tolist()
        assert each.n[1:].max() < 6 * rows / 250
    assert shuffled.candidates[1].n[0] == half.sum()


def test_counts_stand_for_repeated_rows():
    random = np.random.default_rng(2)
    data = {"y": random.integers(0, 2, 900), "x": random.normal(size=900)}
    counts = random.integers(0, 4, 900)
    (short,) = read("y ~ x", data | {"k": counts}, SpecialColumns(counts="k")).candidates
    (long,) = read("y ~ x", {name: x.repeat(counts) for name, x in data.items()}).candidates
    assert short.edges.tolist() == long.edges.tolist()
    assert short.yes.tolist() == long.yes.tolist()
