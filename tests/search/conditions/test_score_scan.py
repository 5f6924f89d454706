import numpy as np
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from oddsmith.design.block import BinomialBlock
from oddsmith.search.conditions.score_scan import likelihood_bounds

BASE = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1]], float)
BOTH = np.vstack([np.tile(BASE, 2), np.arange(8) >= 4])


def bounds_and_height(yes, no):
    """For one condition, from counts of shape (false and true, the base's rows)."""
    base = BinomialBlock(BASE, yes.sum(axis=0), no.sum(axis=0))
    outcomes = np.column_stack([base.yes, base.no])
    start = sm.GLM(outcomes, BASE.T, sm.families.Binomial()).fit(tol=1e-12).params

    def loss(coefficients):
        log_odds = coefficients @ BOTH
        return yes.ravel() @ np.logaddexp(0, -log_odds) + no.ravel() @ np.logaddexp(0, log_odds)

    height = -minimize(loss, np.append(start, 0), method="BFGS", jac="3-point", tol=1e-9).fun
    return *likelihood_bounds(base, start, yes[..., None], no[..., None]).ravel(), height


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([3, 30, 3000]))
def test_the_bounds_hold_the_highest_likelihood(seed, most):
    random = np.random.default_rng(seed)
    yes, no = random.integers(0, most, (2, 2, 4)) * (random.random((2, 2, 4)) < 0.8) + 0.0
    yes[0] += 1
    no[1] += 1
    lowest, highest, height = bounds_and_height(yes, no)
    assert lowest - 1e-4 <= height <= highest + 1e-4


def test_the_bounds_are_close_for_a_moderate_effect():
    yes = np.array([[200, 310, 260, 420], [270, 400, 330, 480]], float)
    lowest, highest, height = bounds_and_height(yes, 1000 - yes)
    assert height - 0.05 < lowest < highest < height + 0.05  # The condition adds about 20.
