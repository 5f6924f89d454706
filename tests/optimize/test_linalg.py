import numpy as np
import pytest

from oddsmith.optimize.linalg import invert


@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("width", [2, 5, 12])
def test_inverses_at_any_scale_and_a_singular_one(count, width):
    random = np.random.default_rng(0)
    columns = random.normal(size=(count, width, 40))
    columns[1, 1] = columns[1, 0]
    plain, scales = columns @ columns.mT, 10 ** random.uniform(-8, 8, width)
    curvatures = plain * np.outer(scales, scales)
    given = curvatures.copy()
    inverses = invert(curvatures) * np.outer(scales, scales)
    assert np.isnan(inverses[1]).all()
    expected = np.linalg.inv(np.delete(plain, 1, axis=0))
    np.testing.assert_allclose(np.delete(inverses, 1, axis=0), expected, atol=1e-13)
    assert np.array_equal(curvatures, given)
