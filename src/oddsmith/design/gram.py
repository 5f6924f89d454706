"""X' diag(w) X for dense (k, n) columns: the dearest product of a large fit."""

from functools import cache
from itertools import pairwise
from math import prod

import numpy as np

from oddsmith.batch import Floats, Mask

RUN, _STRIP = 512, 8  # The rows and columns of a piece, which stays in the nearest cache.
_FEWEST_ROWS, _MOST_COLUMNS = 8 * RUN, 80
_FEWEST_CELLS = 4_000
_AVX512 = {"SkylakeX", "Cooperlake", "SapphireRapids"}


def aligned(*shape: int) -> Floats:
    """An empty array. A large one starts on a cache line, which spares its products a tenth."""
    size = prod(shape)
    if size < 10 * _FEWEST_CELLS:
        return np.empty(shape)
    room = np.empty(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


def weighted_gram(columns: Floats, weights: Floats | None) -> Floats:
    """Weights of None are all 1."""
    width, rows = columns.shape
    if rows >= _FEWEST_ROWS and width <= _MOST_COLUMNS and _has_small_kernels():
        return gram_in_pieces(columns, weights)
    return _gram_at_once(columns, weights)


def gram_in_pieces(columns: Floats, weights: Floats | None) -> Floats:
    """The lower triangle as many small products, which BLAS takes without repacking them."""
    width, whole = len(columns), columns.shape[1] // RUN * RUN
    pieces = _runs(columns[:, :whole])
    products = np.zeros((len(pieces), width, width))
    room = aligned(_STRIP, whole)
    # NumPy has a path of its own for a matrix times its transpose, which is slow at this size.
    edges = [0, *range(1 if weights is None else _STRIP, width, _STRIP), width]
    for start, stop in pairwise(edges):
        strip = columns[start:stop, :whole]
        if weights is not None:
            strip = np.multiply(strip, weights[:whole], out=room[: stop - start])
        np.matmul(_runs(strip), pieces[:, :stop].mT, out=products[:, start:stop, :stop])
    lower = products.sum(axis=0)
    gram: Floats = np.where(_triangle(width), lower, lower.T)
    if whole < columns.shape[1]:
        gram += _gram_at_once(columns[:, whole:], None if weights is None else weights[whole:])
    return gram


def _gram_at_once(columns: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        left = right = columns
    elif columns.size < _FEWEST_CELLS or weights.min() < 0:
        left, right = columns * weights, columns
    else:  # BLAS computes only half of a product with its own transpose.
        left = right = columns * np.sqrt(weights)
    gram: Floats = np.dot(left, right.T)
    return gram


def _runs(columns: Floats) -> Floats:
    """A view of whole runs of rows, as (runs, k, RUN)."""
    return columns.reshape(len(columns), columns.shape[1] // RUN, RUN).swapaxes(0, 1)


@cache
def _triangle(width: int) -> Mask:
    return np.tri(width, dtype=bool)


@cache
def _has_small_kernels() -> bool:
    """OpenBLAS has them for AVX-512, where pieces are up to twice as fast. Elsewhere they lose."""
    from threadpoolctl import threadpool_info

    return any(each.get("architecture") in _AVX512 for each in threadpool_info())
