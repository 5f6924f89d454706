import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.design.gram import aligned, gram_in_pieces, weighted_gram


@pytest.mark.parametrize("gram", [weighted_gram, gram_in_pieces])
@given(
    st.integers(0, 20), st.sampled_from([1, 511, 512, 4_700]), st.sampled_from("CF"), st.booleans()
)
def test_each_way_gives_the_sum_over_rows(gram, width, rows, order, signed):
    random = np.random.default_rng(width)
    columns = np.array(random.normal(size=(width, rows)), order=order)
    weights = random.random(rows) - signed / 2
    expected = np.einsum("in,jn,n->ij", columns, columns, weights)
    assert gram(columns, weights) == pytest.approx(expected, abs=1e-9)
    assert gram(columns, None) == pytest.approx(np.einsum("in,jn->ij", columns, columns), abs=1e-9)


def test_a_large_array_starts_on_a_cache_line():
    arrays = [aligned(7, rows) for rows in range(9_000, 9_008)]
    assert {each.ctypes.data % 64 for each in arrays} == {0}
    assert arrays[1].shape == (7, 9_001)
