import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from oddsmith.core.stream import InMemoryStream
from oddsmith.design.aggregation import sums_by_pattern
from oddsmith.design.learning.quantiles import empirical_distribution
from oddsmith.design.matrix import DesignMatrix, IndicatorColumns


@given(st.integers(0, 10**6), st.integers(0, 3), st.integers(1, 3))
def test_products_are_those_of_the_full_matrix(seed, categories, fits):
    random, rows = np.random.default_rng(seed), 30
    dense = random.normal(size=(3, rows))
    coded = tuple(
        IndicatorColumns(
            random.integers(4, size=rows), 4, random.normal(size=rows) if at % 2 else None
        )
        for at in range(categories)
    )
    dummies = [
        np.eye(4)[each.codes].T * (1 if each.scale is None else each.scale) for each in coded
    ]
    order = random.permutation(3 + 4 * categories)[1:] if categories else None
    extra = random.normal(size=(1, rows))
    block = DesignMatrix(dense, coded=coded, order=order).extended(extra)
    x = np.vstack([np.vstack([dense, *dummies])[slice(None) if order is None else order], extra]).T
    vectors, weights = random.normal(size=(fits, x.shape[1])), random.random((fits, rows))
    grams, groups = np.einsum("ni,mn,nj->mij", x, weights, x), random.integers(5, size=rows)
    assert_allclose(block.to_dense(), x)
    assert_allclose(block.matvec(vectors), vectors @ x.T)
    assert_allclose(block.rmatvec(weights), weights @ x)
    assert_allclose(block.gram(weights), grams)
    assert_allclose(block.quadratic_forms(grams), np.einsum("ni,mij,nj->mn", x, grams, x))
    assert_allclose(block.group_sums(weights[0], groups, 5), np.eye(5)[groups].T * weights[0] @ x)


@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from([1, 2, 255, 256, 9000]), min_size=1, max_size=9)
    | st.lists(st.sampled_from([2, 2, 1]), min_size=17, max_size=130),
)
def test_patterns_are_counted_whatever_their_number(seed, sizes):
    random = np.random.default_rng(seed)
    table = np.array([random.choice([0, size - 1, size // 2], 200) for size in sizes])
    patterns, (counts,) = sums_by_pattern(list(table), sizes, 200, [None])
    expected, expected_counts = np.unique(table, axis=1, return_counts=True)
    assert np.array_equal(patterns, expected)
    assert np.array_equal(counts, expected_counts)


def test_quantiles_are_numpys_on_the_rows_that_counts_stand_for(monkeypatch):
    random, shares = np.random.default_rng(0), np.linspace(0, 1, 23)
    x, counts = random.lognormal(size=(4, 5000)), random.integers(1, 4, (4, 5000))
    parts = InMemoryStream([lambda at=at: (x[at], counts[at]) for at in range(4)], 0)
    rows = np.repeat(x, counts.ravel())
    assert_allclose(
        empirical_distribution(parts, x.size).quantiles(shares), np.quantile(rows, shares)
    )
    monkeypatch.setattr("oddsmith.design.learning.quantiles.MAX_EXACT_ROWS", 2000)
    ranks = np.searchsorted(
        np.sort(rows), empirical_distribution(parts, x.size).quantiles(shares)
    ) / len(rows)
    assert_allclose(ranks, shares, atol=4 / 2000 + 3 / len(rows))
