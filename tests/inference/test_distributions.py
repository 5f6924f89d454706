import numpy as np
import pytest

import oddsmith as om
from oddsmith.inference.distributions import chi2_p, critical_values, two_sided_p

Z = 1.959963984540054  # R: qnorm(0.975)


@pytest.mark.parametrize("df", [1e9, 1e13, 1e17, 1e300, np.inf])
def test_huge_degrees_of_freedom_give_the_normal_limit(df):
    assert chi2_p(Z**2, 1, df) == pytest.approx(0.05)
    assert two_sided_p(np.array([Z]), np.array([df])) == pytest.approx(0.05)
    assert critical_values(0.95, np.array([df])) == pytest.approx(Z)


@pytest.mark.parametrize("ratio", [2, 3, 7])
def test_a_term_with_exactly_no_effect_has_a_p_of_one(ratio):
    data = {"y": [1, 0, 1, 0], "x": [0, 0, 1, 1], "n": [1, 9, ratio, 9 * ratio]}
    table = om.fit("y ~ x", data, counts="n").diagnostics().to_pandas().set_index("measure")
    assert table.loc["model_chi2", "p"] == pytest.approx(1)
