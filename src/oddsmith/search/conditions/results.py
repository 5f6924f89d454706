"""What a search chose, as formula terms, sentences and tables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oddsmith.core.batch import Kind, Mask, date_label, number_label
from oddsmith.core.errors import pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.design.design import factor_name
from oddsmith.design.outcome import as_label
from oddsmith.formula.tree import Node, columns_in, unparse
from oddsmith.inference.wald import Intervals
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import FoundCondition, SearchRecord
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.linearity import linear_term_remarks, smooth_term_remarks
from oddsmith.search.conditions.score_scan import inverse_root
from oddsmith.search.conditions.selective_inference import conditions_of, shrunken_coefficients
from oddsmith.search.conditions.splits import Split, Splits
from oddsmith.search.conditions.stepwise import StepwiseSelector
from oddsmith.search.conditions.threshold_profiles import (
    ThresholdProfile,
    threshold_profile_table,
    threshold_profiles,
)

# The table of found conditions, and other tables with what is not valid after a search removed.

_OPTIMISM = (
    "A searched odds ratio is optimistic, for the search favours what chance has enlarged. The "
    "shrunken one is a more cautious guess at what new data will show."
)
_AS_GIVEN = (
    "Not adjusted for the search: these figures treat the conditions as fixed in advance, so "
    "effects are optimistic, intervals too narrow and p-values not valid. See conditions()."
)


def condition_table(model: FittedModel, limits: Intervals) -> TableData:
    found, design = conditions_of(model), model.design
    at = [design.column_index[each.name] for each in found]
    factors = {factor.name: factor for factor in design.factors}
    ranges = [_range(model, each) for each in found]
    with np.errstate(over="ignore"):
        columns = {
            "term": np.array([each.name for each in found], object),
            "column": np.array([each.column for each in found], object),
            "threshold": np.array([each.threshold for each in found], np.float64),
            "threshold_lower": np.array([each.lowest for each in found], np.float64),
            "threshold_upper": np.array([each.highest for each in found], np.float64),
            "range": np.array(ranges, object),
            "events": np.array([factors[each.name].events[1] for each in found], np.float64),
            "n": np.array([factors[each.name].n[1] for each in found], np.float64),
            "odds_ratio": np.exp(model.coefficients[at]),
            "lower": np.exp(limits.lower[at]),
            "upper": np.exp(limits.upper[at]),
            "p": limits.p[at],
            "shrunken": np.exp(shrunken_coefficients(model)),
        }
    heading = interval_heading("odds ratio", limits.level)
    shown = (
        DisplayColumn("condition", "term"),
        *([DisplayColumn("range", "range")] if any(ranges) else []),
        DisplayColumn("events/n", "events", Format.COUNT, denominator="n"),
        DisplayColumn(heading, "odds_ratio", Format.RATIO, ("lower", "upper")),
        DisplayColumn("shrunken", "shrunken", Format.RATIO),
        DisplayColumn("p", "p", Format.P),
    )
    notes = [*limits.notes, _OPTIMISM] if found else []
    if any(ranges):
        notes.append("The range holds the thresholds that fit the data nearly as well (95%).")
    return TableData("Found conditions", columns, shown, tuple(notes))


def is_date(model: FittedModel, column: str) -> bool:
    return model.design.plan.kinds.get(column) is Kind.DATE


def _range(model: FittedModel, found: FoundCondition) -> str:
    if found.lowest is None or found.highest is None:
        return ""
    label = date_label if is_date(model, found.column) else number_label
    return f"{label(found.lowest)} to {label(found.highest)}"


def with_shrunken(model: FittedModel, table: TableData) -> TableData:
    """A table of odds ratios, with the shrunken ones beside them and no naive crude limits."""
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


def with_search_p(model: FittedModel, table: TableData, limits: Intervals) -> TableData:
    """A table of tests by term, in which the found conditions' p-values allow for the search."""
    p, found = table.columns["p"].copy(), _is_found(model, table)
    p[found] = [limits.p[model.design.column_index[term]] for term in table.columns["term"][found]]
    return replace(table, columns={**table.columns, "p": p}, notes=table.notes + limits.notes)


def without_intervals(_model: FittedModel, table: TableData) -> TableData:
    """An odds table without its exact limits, which hold only for conditions fixed in advance."""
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


def with_search_caveat(_model: FittedModel, table: TableData) -> TableData:
    title = f"{table.title} (not adjusted for the search)"
    return replace(table, title=title, notes=(_AS_GIVEN, *table.notes))


def _is_found(model: FittedModel, table: TableData) -> Mask:
    names = {each.name for each in conditions_of(model)}
    return np.array([term in names for term in table.columns["term"]], bool)


# What a search chose, as formula terms, ranges of thresholds, and sentences.


def condition_of(candidate: Candidate, split: Split, reference: Mapping[str, object]) -> Node:
    """Of two groups of levels: that without the reference if one is named, else the shorter."""
    holds = split.holds
    if candidate.category is not None:
        named = [
            as_label(reference[name]) for name in names_of(candidate.node) if name in reference
        ]
        at = candidate.category.level_indices(named).max(initial=-1)
        longer = 2 * np.count_nonzero(holds[:-1]) - len(candidate.levels)
        if holds[at] if at >= 0 else longer > 0 or (longer == 0 and holds[0]):
            holds = ~holds
    return candidate.condition(holds)


def names_of(node: Node) -> tuple[str, ...]:
    """The names by which `reference=` may mean a term."""
    return (factor_name(node), *columns_in(node))


def with_search_results(
    fit: Fit,
    found: BinnedData,
    chooser: StepwiseSelector,
    chosen: Splits,
    loglik: float,
    splits: list[Split],
) -> Fit:
    """With each threshold's range and curve, and what the reader must know of the search."""
    model = fit.model
    inflations = _design_effects(fit, chooser, chosen, splits)
    conditions = dict(zip(splits, model.origin_as(SearchRecord).conditions, strict=True))
    cut = {
        split: inflation
        for split, inflation in zip(splits, inflations, strict=True)
        if conditions[split].threshold is not None
    }
    curves: dict[str, list[ThresholdProfile]] = {}
    for split, curve in zip(cut, threshold_profiles(chooser, chosen, cut), strict=True):
        curves.setdefault(conditions[split].column, []).append(curve)
        conditions[split] = replace(conditions[split], lowest=curve.lowest, highest=curve.highest)

    remarks = [] if chosen else [_nothing_found(chooser, model.covariance.sandwich)]
    remarks += smooth_term_remarks(chooser, chosen, loglik, max(inflations, default=1))
    remarks += () if model.covariance.sandwich else linear_term_remarks(chooser, chosen)
    how = (
        f"The conditions were chosen jointly, by likelihood, in a search of "
        f"{pluralize(len(chooser.candidates), 'column')}."
    )
    model = replace(
        model,
        origin=SearchRecord(tuple(conditions.values()), tuple(remarks)),
        warnings=(*found.warnings, *model.warnings, *remarks),
        notes=(how, *found.search.notes, *model.notes),
    )
    tables = {
        name: threshold_profile_table(name, each, fit.tally.constant, is_date(model, name))
        for name, each in curves.items()
    }
    return replace(fit, estimate=replace(fit.estimate, model=model, tables=tables))


def _design_effects(
    fit: Fit, chooser: StepwiseSelector, chosen: Splits, splits: list[Split]
) -> list[float]:
    """Each condition's variance over what the search's likelihood makes it, and at least 1."""
    model, basis, peak = fit.model, fit.estimate.basis, fit.estimate.optimum
    assert basis is not None and peak is not None
    at = [model.design.column_index[each.name] for each in model.origin_as(SearchRecord).conditions]
    own = basis.covariance(peak.inverse_information[0]).diagonal()[at]
    if model.design.plan.special.weights is not None:  # The search balanced them by outcome.
        slot = chooser.step(chosen, chosen)
        sums, _ = chooser.evaluators.for_base(slot.base, chosen).score_sums(slot.coefficients)
        assert sums.information is not None
        variances = np.sum(inverse_root(sums.information[0]) ** 2, axis=0)
        own = variances[[slot.base.index(split) - len(splits) for split in splits]]
    return list(np.fmax(model.std_errors[at] ** 2 / own, 1))


def _nothing_found(chooser: StepwiseSelector, sandwich: bool) -> str:
    best, slot = chooser.best((), ()), chooser.step((), ())
    if best is None:
        return (
            "No condition was found: no column splits the rows into two groups that are large "
            "enough, and that the other terms do not already make."
        )
    sentence = "No condition was found: none is significant once the search is allowed for."
    if sandwich:
        return sentence
    name = unparse(condition_of(chooser.candidates[best.split.column], best.split, {}))
    return f"{sentence} The best was {name}, with p = {slot.p(*best):.2g}."
