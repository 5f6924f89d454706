"""The optimal partition of ordered fine bins under shape constraints, by dynamic programming."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.search.woe import ClassTotals

# For each shape of the risk: the sign of its last step, and the shape that it was before it turned.
SHAPES: dict[str, tuple[int, str | None]] = {
    "increasing": (1, None),
    "decreasing": (-1, None),
    "peak": (-1, "increasing"),
    "valley": (1, "decreasing"),
    "any": (0, None),
}


@dataclass(frozen=True)
class BinningConstraints:
    min_rows: float  # In each bin.
    max_bins: int
    bin_penalty: float  # The log-likelihood that each bin must add.
    shapes: Mapping[str, float]  # Those allowed, and the log-likelihood that each must add.


def best_cuts(
    yes: Floats,
    no: Floats,
    expected: Floats,
    observed: Floats,
    overall: ClassTotals,
    constraints: BinningConstraints,
) -> Array:
    """The fine bin at which each bin after the first starts.

    The bins fit the `expected` events best, among those whose observed risk has an allowed shape.
    A bin's size is judged by `observed`, the unweighted events and non-events.
    """
    size = len(yes)
    # Arrays go by the first fine bin of a run, and the one after its last.
    yes, no, expected = (_run_sums(each) for each in (yes, no, expected))
    observed = np.array([_run_sums(each) for each in observed])
    n = np.maximum(yes + no, 1e-100)
    smooth = np.clip(expected / n, 1e-15, 1 - 1e-15)
    fits = (
        n * (smooth * np.log(smooth) + (1 - smooth) * np.log1p(-smooth)) - constraints.bin_penalty
    )
    fits[observed.sum(axis=0) < max(constraints.min_rows * (1 - 1e-12), 1e-9)] = -np.inf
    shrunken_woe = overall.smoothed_woe(yes, no, observed)
    risks = np.array([yes / n, smooth, -shrunken_woe, -overall.woe(yes, no)])

    names = [*constraints.shapes, *(SHAPES[name][1] for name in constraints.shapes)]
    shapes = [name for name in SHAPES if name in names]
    signs = np.array([SHAPES[name][0] for name in shapes])
    earlier = np.array([shapes.index(SHAPES[name][1] or name) for name in shapes])
    # The best fit by shape, bins less one, and the last bin's run; and where the bin before began.
    best = np.full((len(shapes), min(constraints.max_bins, size), size + 1, size + 1), -np.inf)
    before = np.zeros(best.shape, np.intp)
    best[:, 0, 0] = fits[0]
    for start in range(1, size):
        starts, ends = (np.flatnonzero(each > -np.inf) for each in (fits[:, start], fits[start]))
        if not len(starts) or not len(ends):
            continue
        steps = risks[:, start, ends, np.newaxis] - risks[:, np.newaxis, starts, start]
        allowed = np.array(
            [np.ones(steps.shape[1:]), steps.min(0) > 1e-9, steps.max(0) < -1e-9], bool
        )
        reached = best[:, :-1, starts, start]
        reached = np.maximum(reached, reached[earlier])[:, :, np.newaxis]
        options = np.where(allowed[signs, np.newaxis], reached, -np.inf)
        best[:, 1:, start, ends] = options.max(axis=-1) + fits[start, ends]
        before[:, 1:, start, ends] = starts[options.argmax(axis=-1)]

    penalties = np.array([constraints.shapes.get(name, np.inf) for name in shapes])
    whole = best[..., size] - penalties[:, np.newaxis, np.newaxis]
    shape, bins, start = (int(at) for at in np.unravel_index(whole.argmax(), whole.shape))
    cuts, end = [], size
    while bins:
        cuts.append(start)
        bins, start, end = bins - 1, int(before[shape, bins, start, end]), start
        shape = max(shape, int(earlier[shape]), key=lambda each: best[each, bins, start, end])
    return np.array(cuts[::-1], np.intp)


def _run_sums(values: Floats) -> Floats:
    running = np.append(0, np.cumsum(values))
    return np.asarray(np.maximum(running - running[:, np.newaxis], 0))
