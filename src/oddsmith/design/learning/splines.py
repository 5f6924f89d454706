"""Restricted cubic splines: where the knots go, and the columns that they give (Harrell 2015)."""

from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream
from oddsmith.design.learning.quantiles import empirical_distribution
from oddsmith.design.model_frame import Rows
from oddsmith.formula.functions import MIN_KNOTS, spline_knots
from oddsmith.formula.tree import Call, unparse


def place_knots(call: Call, factor: int, rows: Stream[Rows], size: int) -> tuple[float, ...]:
    """The user's knots, or else Harrell's quantiles of the rows used."""
    wanted = spline_knots(call)
    if isinstance(wanted, tuple):
        return wanted
    distribution = empirical_distribution(rows.map(partial(_values, factor)), size)
    outer = 0.1 if wanted == 3 else 0.05 if wanted < 7 else 0.025
    knots = distribution.quantiles(np.linspace(outer, 1 - outer, wanted))
    if 10 <= distribution.n < 100:  # Harrell's rule for small samples: the fifth from each end.
        knots[[0, -1]] = distribution.order_statistics(np.array([4, distribution.n - 5]))
    distinct = np.unique(knots)
    if len(distinct) < MIN_KNOTS:
        name = unparse(call.arguments[0], backticks=True)
        raise call.span.error(
            f"{name} has too many equal values to place {MIN_KNOTS} different knots. "
            f"Give them, as in spline({name}, knots=[1, 2, 5]), or write C({name})."
        )
    return tuple(distinct.tolist())


def _values(factor: int, rows: Rows) -> tuple[Array, Array | None]:
    return rows.values[factor], rows.totals


def spline_columns(x: Array, knots: tuple[float, ...]) -> list[Floats]:
    """`x` itself, then one column for each knot but the last two, all in the units of `x`."""
    first, before_last, last = knots[0], knots[-2], knots[-1]
    span = last - first
    inside = np.minimum(x, last, dtype=np.float64)
    beyond = x - inside

    def cube(knot: float) -> Floats:
        # Past the last knot the squares and cubes cancel, so only the tangent is added there.
        excess = np.maximum(inside - knot, 0) / span
        return np.asarray(excess * excess * (excess * span + 3 * beyond))

    tail = cube(before_last) / (last - before_last)
    return [x, *(cube(knot) - tail * (last - knot) for knot in knots[:-2])]
