"""The test of proportional odds against R's ordinal::nominal_test, and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import xlogy

import oddsmith as om
from answers import dataset, quietly

WVS = "poverty ~ religion + degree + country + age + gender"
ORDER = ["Too Little", "About Right", "Too Much"]


def fit(formula, data, **options):
    return quietly(om.fit, formula, data, family="ordinal", **options)


def cells(counts):
    group, level = np.indices(np.shape(counts)).reshape(2, -1)
    return pd.DataFrame({"g": group, "y": level, "n": np.ravel(counts)})


def test_wvs_matches_nominal_test():
    table = fit(WVS, dataset("carData", "WVS"), order=ORDER).proportional_odds()
    assert table["term"].tolist() == ["religion", "degree", "country", "age", "gender"]
    assert table["df"].tolist() == [1, 1, 3, 1, 1]
    expected = [0.4139549634365, 10.286626927444, 362.346276153557, 5.058718351091, 3.090189298118]
    assert_allclose(table["chi2"], expected, 1e-6)


@pytest.mark.parametrize(
    "counts",
    [
        [[12, 7, 9, 4], [3, 9, 5, 14]],
        [[12, 7, 9, 4], [8, 0, 5, 14]],  # Free thresholds would cross in the second group.
        [[12, 7, 9, 4], [8, 0, 0, 14]],
        [[12, 7, 9, 4], [0, 9, 5, 14]],  # One of them is infinite.
        [[12, 0, 9, 0], [0, 9, 5, 14], [4, 4, 0, 1]],
    ],
)
@pytest.mark.parametrize("method", ["ml", "firth"])
def test_one_category_is_tested_against_the_saturated_model(counts, method):
    counts = np.array(counts)
    saturated = xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum()
    deviance = 2 * (saturated - fit("y ~ C(g)", cells(counts), counts="n").loglik)
    table = fit("y ~ C(g)", cells(counts), counts="n", method=method).proportional_odds()
    assert_allclose(table["chi2"], deviance, atol=1e-4)
    assert table["df"] == 2 * (len(counts) - 1)


def test_aliasing_a_shifted_column_and_an_offset_leave_the_test_as_it_is():
    data = dataset("carData", "WVS")[::5].assign(copy=lambda x: 2 * x.age, o=lambda x: x.age / 50)
    plain = fit("poverty ~ age + degree", data, order=ORDER).proportional_odds()
    data["age"] += 1e7
    other = fit("poverty ~ age + degree + copy", data, order=ORDER, offset="o").proportional_odds()
    assert_allclose(other["chi2"][:2], plain["chi2"], 1e-5)
    assert other["df"].tolist() == [1, 1, 0]


def test_the_score_test_allows_for_clusters():
    data = dataset("carData", "WVS").assign(id=lambda x: np.arange(len(x)))
    once = fit(WVS, data, order=ORDER, robust=True).proportional_odds()
    twice = fit(WVS, pd.concat([data, data]), order=ORDER, cluster="id").proportional_odds()
    assert_allclose(twice["chi2"], once["chi2"], 0.02)
    assert_allclose(once["chi2"][[0, 1, 3, 4]], [0.414, 10.29, 5.059, 3.090], 0.15)


def test_the_plot_has_each_thresholds_cross_product_ratio():
    figure = fit("y ~ g", cells([[12, 7, 9], [3, 9, 14]]), counts="n").plot.proportional_odds()
    circles = next(x for x in figure.axes[0].lines if x.get_marker() == "o")
    assert_allclose(circles.get_xdata(), [23 * 12 / (3 * 16), 14 * 19 / (12 * 9)], 1e-6)
    pyplot.close(figure)


def test_two_levels_have_no_test():
    with pytest.raises(om.OddsmithError, match="two levels have only one"):
        fit("y ~ g", cells([[3, 4], [5, 2]]), counts="n").proportional_odds()
