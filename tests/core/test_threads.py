"""The pool of threads."""

from functools import partial

import numpy as np
import pytest

from oddsmith.core.threads import run_in_order


def test_tasks_follow_the_callers_floating_point_settings():
    tasks = [partial(np.log, x) for x in (1.0, 0.0, 1.0, 0.0, 0.0)]
    with np.errstate(divide="ignore"):
        assert list(run_in_order(tasks)) == [0, -np.inf, 0, -np.inf, -np.inf]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(run_in_order(tasks))
