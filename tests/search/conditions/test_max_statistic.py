import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.model.search_record import Multiplicity
from oddsmith.search.conditions.max_statistic import (
    selection_adjusted_p,
    simultaneous_critical_value,
)


@pytest.mark.parametrize("cuts", [4, 20, 200])
def test_against_simulated_brownian_bridges(cuts):
    shares = np.linspace(0.05, 0.95, cuts)
    steps = np.sqrt(np.diff(shares, prepend=0, append=1))
    walks = np.cumsum(np.random.default_rng(0).normal(size=(40_000, cuts + 1)) * steps, axis=1)
    largest = np.abs((walks[:, :-1] - shares * walks[:, -1:]) / np.sqrt(shares * (1 - shares)))
    family = Multiplicity(1, cuts - 1, 2 * np.log(19))
    for level in (0.95, 0.99):
        beyond = (largest.max(axis=1) > simultaneous_critical_value(family, level)).mean()
        assert 0.75 < beyond / (1 - level) < 1.1


def test_close_cuts_give_miller_and_siegmunds_figure():
    # Their formula gives 0.05 at a chi-squared of 9.3, for cuts from the 10th to the 90th centile.
    assert simultaneous_critical_value(
        Multiplicity(1, 10**7, 2 * np.log(9)), 0.95
    ) ** 2 == pytest.approx(9.3, abs=0.15)


def test_single_conditions_give_sidaks_rule():
    assert selection_adjusted_p(Multiplicity(columns=5), 1.959964) == pytest.approx(1 - 0.95**5)


@given(
    st.builds(
        Multiplicity,
        st.floats(1, 2.0**999),
        st.integers(0, 2000),
        st.floats(0, 50),
        st.integers(1, 999),
    ),
    st.floats(0.01, 0.999_99),
)
def test_intervals_and_p_values_agree(family, level):
    assert selection_adjusted_p(
        family, simultaneous_critical_value(family, level)
    ) == pytest.approx(1 - level, rel=1e-6)
