"""The population stability index (PSI) of new rows against a points model's training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from oddsmith.analysis.fitted_rows import bin_indices
from oddsmith.analysis.tables.points_tables import fixed_decimals, summed_points
from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.prediction import Predictor

TOTAL, UNSCORED = "(total points)", "(unscored)"
_N_BANDS = 10
_MODERATE_PSI, _LARGE_PSI = 0.1, 0.25


@dataclass(frozen=True)
class PopulationShift:
    """The fitting rows and the new ones in each bin of a column."""

    column: str
    bins: tuple[str, ...]
    expected: Floats
    actual: Floats

    @lazy
    def psi(self) -> Floats:
        """Each bin's (a - e) log(a / e), in shares. An empty bin counts as half a row."""
        before, after = (np.where(x > 0, x, 0.5) / x.sum() for x in (self.expected, self.actual))
        return np.where(
            self.expected + self.actual > 0, (after - before) * np.log(after / before), 0
        )


def population_shifts(
    model: FittedModel, batches: Stream[Batch], weight_columns: Mapping[str, str]
) -> list[PopulationShift]:
    """For the total, then for each term. `weight_columns` names any counts and weights."""
    points = model.origin_as(Points)
    edges, bands = _bands(points)
    observations, *counts = batches.fold(
        partial(_counts, Predictor(model), edges, weight_columns), add_elementwise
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
    """The totals at which each decile of the fitting rows starts, and the rows in each band."""
    totals, n = (
        np.array(points.totals.points),
        np.add(points.totals.event_weights, points.totals.non_event_weights),
    )
    totals, n = totals[n > 0], n[n > 0]
    deciles = (np.cumsum(n) - n / 2) * _N_BANDS // n.sum()
    _, starts, band = np.unique(deciles, return_index=True, return_inverse=True)
    return totals[starts[1:]], np.bincount(band, n).astype(np.float64)


def _counts(
    predictor: Predictor, edges: Array, weight_columns: Mapping[str, str], batch: Batch
) -> list[Array]:
    """The observations; their weight by band; then by each term's level, with the unscored last."""
    model = predictor.model
    weights: Floats | None = None
    observations = np.ones(batch.n_rows)
    for option, name in weight_columns.items():
        each = batch.columns[name].floats()
        for wrong in each[(each < 0) | np.isinf(each)][:1]:
            raise OddsmithError(
                f"Column {name!r} has {wrong:g}, but it says how much a row counts, which is a "
                "finite number, 0 or more. Correct it."
            )
        weights = np.nan_to_num(each) * (1.0 if weights is None else weights)
        observations *= each > 0 if option == "weights" else np.nan_to_num(each)
    values, _, unscored, _ = predictor.factor_values(batch)
    counts = []
    for factor, codes in zip(model.design.factors, values, strict=True):
        if unscored is not None:
            codes = np.where(
                codes < 0 if factor.levels else unscored, np.intp(factor.n_levels), codes
            )
        counts.append(np.bincount(codes, weights, factor.n_levels + 1))
    totals = summed_points(model, values, unscored, batch.n_rows)
    bands = bin_indices(edges, totals)
    if unscored is not None:
        bands[unscored] = len(edges) + 1
    return [observations.sum(keepdims=True), np.bincount(bands, weights, len(edges) + 2), *counts]


def stability_table(shifts: list[PopulationShift]) -> TableData:
    psi = np.array([each.psi.sum() for each in shifts])
    words = np.array(["small", "moderate", "large"], object)
    columns = {
        "column": np.array([each.column for each in shifts], object),
        "psi": psi,
        "shift": words[np.searchsorted([_MODERATE_PSI, _LARGE_PSI], psi, "right")],
    }
    shown = (
        DisplayColumn("column", "column"),
        fixed_decimals("PSI", "psi", psi),
        DisplayColumn("shift", "shift"),
    )
    note = f"By custom, a shift is moderate from {_MODERATE_PSI} and large from {_LARGE_PSI}."
    return TableData("Population stability", columns, shown, (note,))


def stability_by_bin(shifts: list[PopulationShift]) -> TableData:
    columns = {
        "column": np.array([each.column for each in shifts for _ in each.bins], object),
        "bin": np.array([name for each in shifts for name in each.bins], object),
        "expected": np.concatenate([each.expected / each.expected.sum() for each in shifts]),
        "actual": np.concatenate([each.actual / each.actual.sum() for each in shifts]),
        "psi": np.concatenate([each.psi for each in shifts]),
    }
    shown = (
        DisplayColumn("column", "column"),
        DisplayColumn("bin", "bin"),
        DisplayColumn("development", "expected", Format.PERCENT),
        DisplayColumn("new rows", "actual", Format.PERCENT),
        fixed_decimals("PSI", "psi", columns["psi"]),
    )
    return TableData("Population stability by bin", columns, shown)
