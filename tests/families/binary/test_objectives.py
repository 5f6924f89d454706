from math import log

import numpy as np
import pytest

from oddsmith.design.block import BinomialBlock
from oddsmith.families.binary.likelihood import block_sums
from oddsmith.families.binary.objectives import likelihood_supremum


@pytest.mark.parametrize("n", [1e2, 1e7, 1e12])
def test_the_height_under_separation_at_any_size(n):
    """One group has no event, and so adds nothing. In the other, half have it."""
    block = BinomialBlock(np.array([[1.0, 1], [0, 1]]), np.array([0, n / 2]), np.array([n, n / 2]))
    peak = likelihood_supremum(lambda at, _: block_sums(at, True, block), np.zeros((1, 2)))
    assert peak.converged[0]
    assert peak.value[0] == pytest.approx(n * log(0.5), rel=1e-11)
