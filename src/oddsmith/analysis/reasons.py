"""Each row's total of points, and the terms that did most to raise its risk."""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.batch import Array, Batch, Floats, Mask
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.scoring import Predictor, UnscoredRows
from oddsmith.sources.stream import Stream
from oddsmith.table import DisplayColumn, Format, TableData


def total_points(scorer: Predictor, batch: Batch) -> tuple[Floats, UnscoredRows]:
    levels, _, bad, unscored = scorer.factor_values(batch)
    return summed_points(scorer.model, levels, bad, batch.n_rows), unscored


def summed_points(model: FittedModel, levels: list[Array], bad: Mask | None, rows: int) -> Floats:
    """NaN in the `bad` rows."""
    totals = np.full(rows, float(model.origin_as(Points).base))
    for item, each in zip(model.origin_as(Points).items, levels, strict=True):
        totals += np.array(item.points, np.float64).take(each)
    if bad is not None:
        totals[bad] = np.nan
    return totals


def reason_codes(
    model: FittedModel, batches: Stream[Batch], most: int, against: str, labels: DisplayLabels
) -> tuple[TableData, UnscoredRows]:
    """Every level of every term is ranked once, so that a row only needs its lowest ranks."""
    factors, costs = model.design.factors, _costs(model, against)
    flat = np.concatenate([*costs, [0.0]])  # The last stands for no reason.
    order = np.argsort(-flat, kind="stable")
    ranks = np.argsort(order).astype(np.min_scalar_type(len(flat)))
    *by_term, (none,) = np.split(ranks, list(accumulate(map(len, costs))))
    parts = list(batches.map(partial(_lowest_ranks, Predictor(model), by_term, none, most)))
    totals, lowest, unscored = zip(*parts, strict=True)

    names = np.array([*(labels.of(x.name) for x in factors), None], object)
    names = names.repeat([*map(len, costs), 1])
    names, flat = names[order], flat[order]
    no_reason = flat <= 1e-9
    names[no_reason], flat[no_reason] = None, np.nan
    found = ((names.take(x), flat.take(x)) for x in np.concatenate(lowest, axis=1))
    return _table(model, np.concatenate(totals), found, against), sum(unscored, UnscoredRows())


def _costs(model: FittedModel, against: str) -> list[Floats]:
    """The points by which each level of each term raises the risk."""
    riskier, costs = np.sign(model.origin_as(Points).per_point), []
    for item, factor in zip(model.origin_as(Points).items, model.design.factors, strict=True):
        own = riskier * (np.array(item.points) - item.points[0])
        costs.append(own - (own.min() if against == "best" else own @ factor.n / sum(factor.n)))
    return costs


def _lowest_ranks(
    scorer: Predictor, by_term: list[Array], none: np.integer, most: int, batch: Batch
) -> tuple[Floats, Array, UnscoredRows]:
    levels, _, bad, unscored = scorer.factor_values(batch)
    lowest = np.full((most, batch.n_rows), none)
    for count, (ranks, each) in enumerate(zip(by_term, levels, strict=True), 1):
        # Each term is sorted into its place in all the rows at once.
        passed_on = ranks.take(each)
        for kept in lowest[:count]:
            passed_on, kept[:] = np.maximum(kept, passed_on), np.minimum(kept, passed_on)
    if bad is not None:
        lowest[:, bad] = none
    return summed_points(scorer.model, levels, bad, batch.n_rows), lowest, unscored


def _table(
    model: FittedModel, totals: Floats, found: Iterable[tuple[Array, Floats]], against: str
) -> TableData:
    points = model.origin_as(Points)
    assert points is not None
    columns: dict[str, Array] = {"points": totals}
    shown = [DisplayColumn("points", "points", Format.COUNT)]
    style = Format.COUNT if against == "best" else Format.NUMBER
    for rank, (names, costs) in enumerate(found, 1):
        columns[f"reason_{rank}"], columns[f"points_{rank}"] = names, costs
        shown.append(DisplayColumn(f"reason {rank}", f"reason_{rank}"))
        shown.append(
            DisplayColumn(
                "lost" if points.scaling else "adds", f"points_{rank}", style, nan_text=""
            )
        )
    if points.scaling:
        rule = f"Columns, by the points that the row lost against each one's {against} points."
    else:
        rule = "Conditions, by the points that they add" + (
            "." if against == "best" else " above the average."
        )
    return TableData("Reasons", columns, tuple(shown), (f"{rule} Ties go in the card's order.",))
