"""The table of found conditions, and other tables without the figures that a search invalidates."""

from dataclasses import replace

import numpy as np

from oddsmith.core.batch import Kind, Mask, date_label, number_label
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.inference.wald import Intervals
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import FoundCondition
from oddsmith.search.conditions.selective_inference import conditions_of, shrunken_coefficients

_OPTIMISM = (
    "Odds ratios of conditions selected from the data are biased away from 1. The shrunken "
    "estimates correct for that selection."
)


def condition_table(model: FittedModel, intervals: Intervals) -> TableData:
    found, design = conditions_of(model), model.design
    at = [design.column_index[each.name] for each in found]
    factors = {factor.name: factor for factor in design.factors}
    ranges = [_range(model, each) for each in found]
    with np.errstate(over="ignore"):
        columns = {
            "term": np.array([each.name for each in found], object),
            "column": np.array([each.column for each in found], object),
            "threshold": np.array([each.threshold for each in found], np.float64),
            "threshold_lower": np.array([each.threshold_lower for each in found], np.float64),
            "threshold_upper": np.array([each.threshold_upper for each in found], np.float64),
            "range": np.array(ranges, object),
            "events": np.array([factors[each.name].events[1] for each in found], np.float64),
            "n": np.array([factors[each.name].n[1] for each in found], np.float64),
            "odds_ratio": np.exp(model.coefficients[at]),
            "lower": np.exp(intervals.lower[at]),
            "upper": np.exp(intervals.upper[at]),
            "p": intervals.p[at],
            "shrunken": np.exp(shrunken_coefficients(model)),
        }
    heading = interval_heading("odds ratio", intervals.level)
    shown = (
        DisplayColumn("condition", "term"),
        *([DisplayColumn("range", "range")] if any(ranges) else []),
        DisplayColumn("events/n", "events", Format.COUNT, denominator="n"),
        DisplayColumn(heading, "odds_ratio", Format.RATIO, ("lower", "upper")),
        DisplayColumn("shrunken", "shrunken", Format.RATIO),
        DisplayColumn("p", "p", Format.P),
    )
    notes = [*intervals.notes, _OPTIMISM] if found else []
    if any(ranges):
        notes.append("The range holds the thresholds that fit the data nearly as well (95%).")
    return TableData("Found conditions", columns, shown, tuple(notes))


def is_date(model: FittedModel, column: str) -> bool:
    return model.design.plan.kinds.get(column) is Kind.DATE


def _range(model: FittedModel, found: FoundCondition) -> str:
    if found.threshold_lower is None or found.threshold_upper is None:
        return ""
    label = date_label if is_date(model, found.column) else number_label
    return f"{label(found.threshold_lower)} to {label(found.threshold_upper)}"


def with_shrunken(model: FittedModel, table: TableData) -> TableData:
    """A table of odds ratios, with the shrunken ones beside them and no naive crude intervals."""
    names = [each.name for each in conditions_of(model)]
    by_name = dict(zip(names, np.exp(shrunken_coefficients(model)), strict=True))
    columns = dict(without_crude_intervals(table, _is_found(model, table)).columns)
    columns["shrunken"] = np.array([by_name.get(term, np.nan) for term in columns["term"]])
    notes = (*table.notes, _OPTIMISM)
    if "crude_p" in columns:
        notes += ("A found condition has no crude interval or p-value: neither would be valid.",)
    group = table.display[-1].group
    shown = DisplayColumn("shrunken", "shrunken", Format.RATIO, nan_text="", group=group)
    return replace(table, columns=columns, display=(*table.display, shown), notes=notes)


def without_crude_intervals(table: TableData, rows: Mask | bool = True) -> TableData:
    """A table of odds ratios with no crude interval or p-value in these rows."""
    naive = table.columns.keys() & {"crude_lower", "crude_upper", "crude_p"}
    blanked = {name: np.where(rows, np.nan, table.columns[name]) for name in naive}
    return replace(table, columns={**table.columns, **blanked})


def with_search_p(model: FittedModel, table: TableData, intervals: Intervals) -> TableData:
    """A table of tests by term, in which the found conditions' p-values allow for the search."""
    p, found = table.columns["p"].copy(), _is_found(model, table)
    p[found] = [
        intervals.p[model.design.column_index[term]] for term in table.columns["term"][found]
    ]
    return replace(table, columns={**table.columns, "p": p}, notes=table.notes + intervals.notes)


def without_intervals(_model: FittedModel, table: TableData) -> TableData:
    """An odds table without its exact intervals, which assume conditions fixed in advance."""
    if "lower" not in table.columns:
        return table
    nothing = np.full(len(table), np.nan)
    shown = (
        replace(each, heading="odds ratio", interval=None) if each.interval else each
        for each in table.display
    )
    notes = (note.removesuffix(" Intervals are exact.") for note in table.notes)
    why = "The conditions came from a search, so these ratios are optimistic and have no intervals."
    columns = {**table.columns, "lower": nothing, "upper": nothing}
    return replace(table, columns=columns, display=tuple(shown), notes=(*notes, why))


def _is_found(model: FittedModel, table: TableData) -> Mask:
    names = {each.name for each in conditions_of(model)}
    return np.array([term in names for term in table.columns["term"]], bool)
