"""Each row's total of points, and the terms that did most to raise its risk."""

import numpy as np

from oddsmith.batch import Array, Batch, Floats
from oddsmith.model.model import Model
from oddsmith.model.points import Points
from oddsmith.model.scoring import Scorer, Unscored
from oddsmith.table import Format, Shown, TableData


def total_points(scorer: Scorer, batch: Batch) -> tuple[Floats, Unscored]:
    log_odds, unscored = scorer.log_odds(batch)
    assert scorer.model.points is not None
    return _whole(scorer.model.points, log_odds), unscored


def _whole(points: Points, log_odds: Floats) -> Floats:
    return np.asarray(np.rint((log_odds - points.at_zero) / points.per_point) + 0.0)  # Never -0.


def reasons_table(model: Model, parts: Floats, most: int, against: str) -> TableData:
    """`parts` are what the intercept and each term add to each row's log odds."""
    points, factors = model.points, model.design.factors
    assert points is not None
    riskier = np.sign(points.per_point)
    costs = np.rint(parts[1:] / abs(points.per_point))
    for row, item, factor in zip(costs, points.items, factors, strict=True):
        levels = riskier * (np.array(item.points) - item.points[0])
        row -= levels.min() if against == "best" else np.average(levels, weights=factor.n)
    costs = np.pad(costs, [(0, max(most - len(costs), 0)), (0, 0)])
    names = np.array([*(factor.name for factor in factors), None], object)
    order = np.argsort(-costs, axis=0, kind="stable")[:most]

    columns: dict[str, Array] = {"points": _whole(points, parts.sum(axis=0))}
    shown = [Shown("points", "points", Format.COUNT)]
    style = Format.COUNT if against == "best" else Format.NUMBER
    for rank, (which, cost) in enumerate(
        zip(order, np.take_along_axis(costs, order, 0), strict=True), 1
    ):
        counts = cost > 1e-9
        columns[f"reason_{rank}"] = names[np.where(counts, which, -1)]
        columns[f"points_{rank}"] = np.where(counts, cost, np.nan)
        shown.append(Shown(f"reason {rank}", f"reason_{rank}"))
        shown.append(
            Shown("lost" if points.scaling else "adds", f"points_{rank}", style, undefined="")
        )
    if points.scaling:
        rule = f"Columns, by the points that the row lost against each one's {against} points."
    else:
        rule = "Conditions, by the points that they add" + (
            "." if against == "best" else " above the average."
        )
    return TableData("Reasons", columns, tuple(shown), (f"{rule} Ties go in the card's order.",))
