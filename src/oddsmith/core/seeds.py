"""Whatever is random comes from a seed."""

from numbers import Integral

import numpy as np

from oddsmith.core.errors import OddsmithError


def make_rng(seed: object, *stream: int) -> "np.random.Generator":
    """`stream` numbers give independent generators from one seed, such as one for each batch."""
    return np.random.default_rng([checked_seed(seed), *stream])


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise OddsmithError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    return int(seed)
