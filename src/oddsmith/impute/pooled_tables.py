"""Rubin's rules for a table of estimates that was made on each copy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from oddsmith.analysis.delta_method import covariance_phrase
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.progress import track
from oddsmith.core.table import Format, TableData
from oddsmith.core.threads import run_in_order
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.impute.fit_imputed import PooledFit
from oddsmith.impute.pooled_fits import complete_df
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.pooling import pool_estimates
from oddsmith.inference.wald import wald_intervals
from oddsmith.model.fitted import Fit


class Scale(Enum):
    """Where an estimate is near normal, and so is pooled."""

    LINEAR = auto()
    RISK = auto()  # Linear, with limits between 0 and 1.
    LOG = auto()
    LOGIT = auto()


@dataclass(frozen=True)
class Measure:
    """The columns of one estimate with a Wald interval, in the rows whose `measure` is in `rows`.

    `se` is on the measure's scale. Without that column, it is read off the interval.
    """

    scale: Scale
    estimate: str = "estimate"
    lower: str = "lower"
    upper: str = "upper"
    se: str = "se"
    p: str = "p"
    rows: tuple[str, ...] | None = None


# By kind of table.
MEASURES = {
    "curve": (
        Measure(Scale.LOG, "odds_ratio"),
        Measure(Scale.LOGIT, "risk", "risk_lower", "risk_upper"),
    ),
    "effects": (
        Measure(Scale.RISK, rows=("risk",)),
        Measure(Scale.LINEAR, rows=("risk_difference", "slope")),
        Measure(Scale.LOG, rows=("risk_ratio",)),
    ),
}


def pool_table(
    pooled: PooledFit,
    make: Callable[[Fit], TableData],
    measures: tuple[Measure, ...],
    level: float,
) -> TableData:
    """`make` gives each copy's table, with the same rows. Counts are averaged over the copies."""
    tasks = (partial(make, fit) for fit in pooled.copies)
    tables = list(track(run_in_order(tasks), "Analysing each copy", len(pooled.copies)))
    first, model = tables[0], pooled.copies[0].model
    if len(set(map(len, tables))) > 1:
        raise OddsmithError(
            "The copies give different rows of this table. Give values= to fix them."
        )
    columns = {name: values.copy() for name, values in first.columns.items()}
    logs = {name: values.copy() for name, values in first.logs.items()}
    for shown in (each for each in first.display if each.format is Format.COUNT):
        for name in filter(None, (shown.column, shown.denominator)):
            columns[name] = np.mean([each.columns[name] for each in tables], axis=0).round()
    for measure in (each for each in measures if each.estimate in columns):
        at = slice(None) if measure.rows is None else np.isin(columns["measure"], measure.rows)
        names = (measure.estimate, measure.lower, measure.upper)
        estimates, lower, upper = (
            np.array([_on_scale(each, name, measure.scale)[at] for each in tables])
            for name in names
        )
        if measure.se in columns:
            std_errors = np.array([each.columns[measure.se][at] for each in tables])
        else:
            widths = [[2 * critical_value(level, x.model.covariance.df)] for x in pooled.copies]
            std_errors = (upper - lower) / np.array(widths)
        estimate, se, df = pool_estimates(estimates, std_errors, complete_df(model))
        wald = wald_intervals(estimate, se, df, level)
        for name, values in zip(names, (estimate, wald.lower, wald.upper), strict=True):
            columns[name][at] = _from_scale(values, measure.scale)
            if name in logs:
                logs[name][at] = values if measure.scale in (Scale.LOG, Scale.LOGIT) else np.nan
        for name, values in ((measure.se, se), (measure.p, wald.p)):
            if name in columns:
                columns[name][at] = np.where(np.isnan(columns[name][at]), np.nan, values)
    own = covariance_phrase(model.covariance)
    notes = [note.replace(own, "") for each in tables for note in each.notes]
    notes.append(
        f"Estimates are combined by Rubin's rules{covariance_phrase(pooled.model.covariance)}."
    )
    return replace(first, columns=columns, logs=logs, notes=tuple(dict.fromkeys(notes)))


def _on_scale(table: TableData, name: str, scale: Scale) -> Floats:
    values = table.columns[name]
    if scale in (Scale.LINEAR, Scale.RISK):
        return values
    if name in table.logs:
        return table.logs[name]
    return np.log(values if scale is Scale.LOG else values / (1 - values))


def _from_scale(values: Floats, scale: Scale) -> Floats:
    if scale is Scale.LOG:
        with np.errstate(over="ignore"):
            return np.exp(values)
    if scale is Scale.LOGIT:
        return sigmoid(values)
    return np.clip(values, 0, 1) if scale is Scale.RISK else values
