"""The selected splits as formula terms, with threshold ranges and remarks for the reader."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oddsmith.core.errors import pluralize
from oddsmith.design.design import factor_name
from oddsmith.design.outcome import as_label
from oddsmith.formula.tree import Node, columns_in, unparse
from oddsmith.model.fitted import Fit
from oddsmith.model.search_record import SearchRecord
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.linearity import linear_term_remarks, smooth_term_remarks
from oddsmith.search.conditions.results import is_date
from oddsmith.search.conditions.score_scan import inverse_root
from oddsmith.search.conditions.splits import Split, Splits
from oddsmith.search.conditions.stepwise import StepwiseSelector
from oddsmith.search.conditions.threshold_profiles import (
    ThresholdProfile,
    threshold_profile_table,
    threshold_profiles,
)


def condition_of(candidate: Candidate, split: Split, reference: Mapping[str, object]) -> Node:
    """The split as a condition. It names the levels without the reference, or else the fewer."""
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
    selector: StepwiseSelector,
    chosen: Splits,
    loglik: float,
    splits: list[Split],
) -> Fit:
    """The fit with each threshold's range and profile, and the search's notes and warnings."""
    model = fit.model
    design_effects = _design_effects(fit, selector, chosen, splits)
    conditions = dict(zip(splits, model.origin_as(SearchRecord).conditions, strict=True))
    cut = {
        split: design_effect
        for split, design_effect in zip(splits, design_effects, strict=True)
        if conditions[split].threshold is not None
    }
    curves: dict[str, list[ThresholdProfile]] = {}
    for split, curve in zip(cut, threshold_profiles(selector, chosen, cut), strict=True):
        curves.setdefault(conditions[split].column, []).append(curve)
        conditions[split] = replace(
            conditions[split], threshold_lower=curve.lowest, threshold_upper=curve.highest
        )

    remarks = [] if chosen else [_nothing_found(selector, model.covariance.sandwich)]
    remarks += smooth_term_remarks(selector, chosen, loglik, max(design_effects, default=1))
    remarks += () if model.covariance.sandwich else linear_term_remarks(selector, chosen)
    how = (
        f"The conditions were chosen jointly, by likelihood, in a search of "
        f"{pluralize(len(selector.candidates), 'column')}."
    )
    model = replace(
        model,
        origin=SearchRecord(tuple(conditions.values()), tuple(remarks)),
        warnings=(*found.warnings, *model.warnings, *remarks),
        notes=(how, *found.search.notes, *model.notes),
    )
    tables = {
        name: threshold_profile_table(
            name, each, fit.row_counts.log_binomial_coefficients, is_date(model, name)
        )
        for name, each in curves.items()
    }
    return replace(fit, estimate=replace(fit.estimate, model=model, tables=tables))


def _design_effects(
    fit: Fit, selector: StepwiseSelector, chosen: Splits, splits: list[Split]
) -> list[float]:
    """Each condition's variance over its model-based variance in the search, and at least 1."""
    model, basis, optimum = fit.model, fit.estimate.basis, fit.estimate.optimum
    assert basis is not None and optimum is not None
    at = [model.design.column_index[each.name] for each in model.origin_as(SearchRecord).conditions]
    own = basis.covariance(optimum.inverse_information[0]).diagonal()[at]
    if model.design.plan.special.weights is not None:  # The search balanced them by outcome.
        step = selector.step(chosen, chosen)
        sums, _ = selector.evaluators.for_base(step.base, chosen).score_sums(step.coefficients)
        assert sums.information is not None
        variances = np.sum(inverse_root(sums.information[0]) ** 2, axis=0)
        own = variances[[step.base.index(split) - len(splits) for split in splits]]
    return list(np.fmax(model.std_errors[at] ** 2 / own, 1))


def _nothing_found(selector: StepwiseSelector, sandwich: bool) -> str:
    best, step = selector.best((), ()), selector.step((), ())
    if best is None:
        return (
            "No condition was found: no column splits the rows into two groups that are large "
            "enough, and that the other terms do not already make."
        )
    sentence = "No condition was found: none is significant once the search is allowed for."
    if sandwich:
        return sentence
    name = unparse(condition_of(selector.candidates[best.split.column], best.split, {}))
    return f"{sentence} The best was {name}, with p = {step.p(*best):.2g}."
