import numpy as np
import pytest

import oddsmith as om


@pytest.mark.filterwarnings("ignore:Complete separation")
def test_complete_separation_in_huge_counts_has_firths_closed_form():
    for n in np.random.default_rng(0).integers(10**7, 10**9, (30, 2)):
        model = om.fit("y ~ x", {"x": [0, 1], "y": [0, 1], "n": n}, counts="n")
        assert model.coef["x"] == pytest.approx(np.log(2 * n + 1).sum(), rel=1e-7)
