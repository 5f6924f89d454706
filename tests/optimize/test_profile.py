import numpy as np
import pytest

from oddsmith.optimize import profile
from oddsmith.optimize.newton import Iterate, OptimizeResult

PEAK = OptimizeResult(
    np.zeros((1, 2)), np.zeros(1), np.zeros((1, 2)), np.eye(2)[np.newaxis], np.ones(1, bool)
)


def cosh(at, _fits):
    """A log-likelihood of 1 - cosh(b) for each coefficient, whose limits have a closed form."""
    inverse = np.eye(2) / np.cosh(at)[:, np.newaxis]
    return Iterate((1 - np.cosh(at)).sum(axis=1), -np.sinh(at), inverse, np.zeros(len(at)))


def test_each_contrast_may_have_a_z_of_its_own():
    z = np.array([1.5, 12.0])
    lower, upper = profile.profile_bounds(cosh, PEAK, np.eye(2), z)
    assert upper == pytest.approx(np.arccosh(1 + z**2 / 2)) and lower == pytest.approx(-upper)


def test_a_limit_that_takes_too_many_evaluations_is_not_found(monkeypatch):
    monkeypatch.setattr(profile, "_MAX_EVALUATIONS", 2)
    _, upper = profile.profile_bounds(cosh, PEAK, np.eye(2), np.array([1.5, 12.0]))
    assert np.isnan(upper).tolist() == [False, True]
