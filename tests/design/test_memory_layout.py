"""Columns that are copied as one array give the same design matrix as columns that lie apart."""

import numpy as np
import pytest

import oddsmith as om
from oddsmith.core.stream import InMemoryStream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.matrix_builder import DesignMatrixBuilder, _as_one_array
from oddsmith.design.model_frame import Rows

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(50_000, 6)), RANDOM.integers(0, 2, 50_000).astype(float)
LAYOUTS = {
    "by rows": X,
    "by columns": np.asfortranarray(X),
    "reversed": X[:, ::-1].copy()[:, ::-1],
    "every other row": X.repeat(2, axis=0)[::2],
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("together", [6, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_matrix(layout, together, intercept):
    table = dict(zip("abcdef", X[:200].T, strict=True), y=Y[:200])
    design = om.fit("y ~ . + a:f" + " - 1" * (not intercept), table)._record.design
    columns = tuple(x.copy() if at == together else x for at, x in enumerate(LAYOUTS[layout].T))
    assert len(_as_one_array(columns)) == together
    rows = InMemoryStream([lambda: Rows(columns, (None,) * 6, Y, None)], 0)
    blocks = list(DesignMatrixBuilder(design).blocks(rows, BinomialBlock.from_rows))
    expected = np.column_stack([*[np.ones(len(X))] * intercept, X, X[:, 0] * X[:, 5]])
    assert len(blocks) > 1
    assert np.array_equal(np.vstack([each.to_dense() for each in blocks]), expected)
