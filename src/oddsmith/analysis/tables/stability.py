"""Population stability: how far new rows lie from those that a points model was fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from oddsmith.analysis.fitted_rows import bin_indices
from oddsmith.analysis.tables.points_tables import summed_points, three_decimals
from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.prediction import Predictor

TOTAL, UNSCORED = "(total points)", "(unscored)"
_BANDS = 10
_MODERATE, _LARGE = 0.1, 0.25


@dataclass(frozen=True)
class PopulationShift:
    """The fitting rows and the new ones in each bin of a column."""

    column: str
    bins: tuple[str, ...]
    expected: Floats
    actual: Floats

    @lazy
    def psi(self) -> Floats:
        """Each bin's part of the index. A bin that is empty on one side has half a row there."""
        before, after = (np.where(x > 0, x, 0.5) / x.sum() for x in (self.expected, self.actual))
        return np.where(
            self.expected + self.actual > 0, (after - before) * np.log(after / before), 0
        )


def population_shifts(
    model: FittedModel, batches: Stream[Batch], amounts: Mapping[str, str]
) -> list[PopulationShift]:
    """For the total, then for each term. `amounts` has the columns of counts and weights."""
    points = model.origin_as(Points)
    assert points is not None
    edges, bands = _bands(points)
    observations, *counts = batches.fold(
        partial(_counts, Predictor(model), edges, amounts), add_elementwise
    )
    if not counts[0].sum():
        raise OddsmithError("The new data have no rows to compare. Check any filter on them.")
    # To a mean weight of 1, so that half a row in an empty bin is the same in any unit of weight.
    counts = [each * observations / each.sum() for each in counts]
    names = [f"{low} to <{high}" for low, high in pairwise(edges)]
    labels = (f"<{edges[0]}", *names, f">={edges[-1]}") if len(edges) else ("any",)
    fitted = [(TOTAL, labels, bands)]
    fitted += [(x.name, x.levels or ("no", "yes"), np.array(x.n)) for x in model.design.factors]
    return [
        PopulationShift(name, (*bins, UNSCORED), np.append(before, 0), after)
        if after[-1]
        else PopulationShift(name, bins, before, after[:-1])
        for (name, bins, before), after in zip(fitted, counts, strict=True)
    ]


def _bands(points: Points) -> tuple[Array, Floats]:
    """The totals at which each tenth of the fitting rows starts, and the rows in each band."""
    totals, n = np.array(points.totals.points), np.add(points.totals.yes, points.totals.no)
    totals, n = totals[n > 0], n[n > 0]
    tenths = (np.cumsum(n) - n / 2) * _BANDS // n.sum()
    _, starts, band = np.unique(tenths, return_index=True, return_inverse=True)
    return totals[starts[1:]], np.bincount(band, n).astype(np.float64)


def _counts(
    scorer: Predictor, edges: Array, amounts: Mapping[str, str], batch: Batch
) -> list[Array]:
    """The observations; their weight by band; then by each term's level, with the unscored last."""
    model = scorer.model
    weights: Floats | None = None
    observations = np.ones(batch.n_rows)
    for option, name in amounts.items():
        each = batch.columns[name].floats()
        for wrong in each[(each < 0) | np.isinf(each)][:1]:
            raise OddsmithError(
                f"Column {name!r} has {wrong:g}, but it says how much a row counts, which is a "
                "finite number, 0 or more. Correct it."
            )
        weights = np.nan_to_num(each) * (1.0 if weights is None else weights)
        observations *= each > 0 if option == "weights" else np.nan_to_num(each)
    values, _, bad, _ = scorer.factor_values(batch)
    counts = []
    for factor, codes in zip(model.design.factors, values, strict=True):
        if bad is not None:
            codes = np.where(codes < 0 if factor.levels else bad, np.intp(factor.n_levels), codes)
        counts.append(np.bincount(codes, weights, factor.n_levels + 1))
    totals = summed_points(model, values, bad, batch.n_rows)
    bands = bin_indices(edges, totals)
    if bad is not None:
        bands[bad] = len(edges) + 1
    return [observations.sum(keepdims=True), np.bincount(bands, weights, len(edges) + 2), *counts]


def stability_table(found: list[PopulationShift]) -> TableData:
    psi = np.array([each.psi.sum() for each in found])
    words = np.array(["small", "moderate", "large"], object)
    columns = {
        "column": np.array([each.column for each in found], object),
        "psi": psi,
        "shift": words[np.searchsorted([_MODERATE, _LARGE], psi, "right")],
    }
    shown = (
        DisplayColumn("column", "column"),
        three_decimals("PSI", "psi", psi),
        DisplayColumn("shift", "shift"),
    )
    note = f"By custom, a shift is moderate from {_MODERATE} and large from {_LARGE}."
    return TableData("Population stability", columns, shown, (note,))


def stability_by_bin(found: list[PopulationShift]) -> TableData:
    columns = {
        "column": np.array([each.column for each in found for _ in each.bins], object),
        "bin": np.array([name for each in found for name in each.bins], object),
        "expected": np.concatenate([each.expected / each.expected.sum() for each in found]),
        "actual": np.concatenate([each.actual / each.actual.sum() for each in found]),
        "psi": np.concatenate([each.psi for each in found]),
    }
    shown = (
        DisplayColumn("column", "column"),
        DisplayColumn("bin", "bin"),
        DisplayColumn("fitting rows", "expected", Format.PERCENT),
        DisplayColumn("new rows", "actual", Format.PERCENT),
        three_decimals("PSI", "psi", columns["psi"]),
    )
    return TableData("Population stability by bin", columns, shown)
