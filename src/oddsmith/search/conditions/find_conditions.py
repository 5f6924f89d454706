"""From a formula and a source to a fit of the conditions that the data support."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from numbers import Real

import numpy as np

from oddsmith.core.errors import OddsmithError, did_you_mean, pluralize
from oddsmith.design.design import factor_name
from oddsmith.design.outcome import as_label
from oddsmith.design.prepare import prepare
from oddsmith.formula.parser import Formula
from oddsmith.formula.tree import Node
from oddsmith.io.source import Source
from oddsmith.model.estimators.fit_formula import finalize_fit
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.estimators.sampling_options import check_sampling_options
from oddsmith.model.fitted import Fit
from oddsmith.model.search_record import FoundCondition, Multiplicity, SearchRecord
from oddsmith.model.spec import ModelSpec
from oddsmith.search.candidates.binned_data import BinnedData, read_candidates
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.candidates.search_plan import SearchPlan, check_number, plan_search
from oddsmith.search.conditions.describe import condition_of, names_of, with_search_results
from oddsmith.search.conditions.max_statistic import selection_adjusted_p
from oddsmith.search.conditions.selective_inference import post_selection_intervals
from oddsmith.search.conditions.splits import Split, Splits, without_split
from oddsmith.search.conditions.stepwise import StepwiseSelector

CONDITION_FINE_BINS = 1_000
MAX_CONDITIONS = 50
MAX_SEARCHED_LEVELS = 1_000
MIN_CLUSTERS = 40


@dataclass(frozen=True)
class ConditionSearchSettings:
    """What the user asked of the search itself."""

    max_conditions: int
    min_share: float | None
    alpha: float

    def __post_init__(self) -> None:
        check_number("max_conditions", self.max_conditions, 1, MAX_CONDITIONS, whole=True)
        if self.min_share is not None and not _within(self.min_share, 0.5):
            raise OddsmithError(
                f"min_share is above 0 and at most 0.5, as in 0.1, not {self.min_share!r}."
            )
        if not _within(self.alpha, 1):
            raise OddsmithError(f"alpha is above 0 and at most 1, as in 0.05, not {self.alpha!r}.")
        if self.alpha > 0.05 and self.max_conditions > 1:
            raise OddsmithError(
                "An alpha above 0.05 needs max_conditions=1. Weak conditions that are chosen "
                "together prop each other up, and their p-values would not be valid."
            )

    def min_group_size(self, n: float) -> float:
        """The observations that a condition must leave on each side."""
        if self.min_share is None:
            return float(np.clip(0.05 * n, 5, 200)) - 1e-9
        return self.min_share * n - 1e-9


def _within(value: object, upper: float) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= upper


def fit_condition_search(
    formula: Formula, settings: ModelSpec, search_settings: ConditionSearchSettings, source: Source
) -> Fit:
    search = plan_search(formula, source, settings.special, settings.event)
    check_sampling_options(settings)
    search = replace(search, plan=replace(search.plan, small_sample=settings.small_sample))
    return _find(search, settings, search_settings, source)


def _find(
    search: SearchPlan,
    settings: ModelSpec,
    search_settings: ConditionSearchSettings,
    source: Source,
    *,
    resample: bool = False,
) -> Fit:
    """Search, then fit. A `resample` only predicts, so it skips threshold ranges and remarks."""
    kept, reference = source.retain(search.plan.kinds), settings.reference
    searched = {name for node in search.nodes for name in names_of(node)}
    fixed = {name for node in search.plan.terms.factors for name in names_of(node)}
    fixed_reference = {
        name: x for name, x in reference.items() if name in fixed or name not in searched
    }
    reading = read_candidates(
        search,
        kept,
        fixed_reference,
        bins=CONDITION_FINE_BINS,
        max_levels=MAX_SEARCHED_LEVELS,
        resample=resample,
    )
    with reading as found:
        search, candidates = found.search, found.candidates
        _check_levels(candidates, {} if resample else reference, fixed_reference)
        selector = StepwiseSelector(
            found,
            search_settings.min_group_size(found.prepared.row_counts.n),
            search_settings.alpha,
        )
        refit = partial(_find, search, settings, search_settings, resample=True)
        for chosen, loglik in reversed(selector.path(int(search_settings.max_conditions))):
            nodes = {
                split: condition_of(candidates[split.column], split, reference)
                for split in sorted(chosen, key=lambda split: (split.column, split.cut))
            }
            plan = search.plan_with(nodes.values())
            with prepare(plan, found.source, fixed_reference, resample=True) as prepared:
                fit = finalize_fit(
                    MaximumLikelihood("auto").estimate(prepared, settings.robust),
                    prepared,
                    source,
                    kept,
                    refit,
                )
            fit = _with_record(fit, selector, chosen, loglik, nodes)
            if _passes_robust_tests(fit, found, search_settings.alpha, resample):
                break
        return (
            fit
            if resample
            else with_search_results(fit, found, selector, chosen, loglik, list(nodes))
        )


def _check_levels(
    candidates: tuple[Candidate, ...],
    reference: Mapping[str, object],
    fixed_reference: Mapping[str, object],
) -> None:
    for each in candidates:
        if len(each.levels) > MAX_SEARCHED_LEVELS:
            raise OddsmithError(
                f"{each.name!r} has {len(each.levels):,} levels; the limit for a search of their "
                f"groups is {MAX_SEARCHED_LEVELS:,}. Leave it out of the formula, "
                "or group its levels."
            )
        for name in (reference.keys() - fixed_reference.keys()) & set(names_of(each.node)):
            label = as_label(reference[name])
            if each.category is None:
                raise OddsmithError(
                    f"reference= names {name!r}, which is not text. Take it out; or to adjust for "
                    "it as a category, write C(x)."
                )
            if each.category.level_indices([label])[0] < 0:
                raise OddsmithError(
                    f"reference=: {name!r} has no level {label!r} in the rows used. "
                    f"{did_you_mean(label, each.levels, 'level')}"
                )


def _with_record(
    fit: Fit, selector: StepwiseSelector, chosen: Splits, loglik: float, nodes: dict[Split, Node]
) -> Fit:
    conditions, seen = [], {}
    for split, node in nodes.items():
        step, candidate = (
            selector.step(without_split(chosen, split), chosen),
            selector.candidates[split.column],
        )
        multiplicity = step.multiplicity(split)
        if fit.model.covariance.sandwich:
            # The model's correlations no longer hold, so each condition counts as a test alone.
            multiplicity = Multiplicity(
                multiplicity.runs + multiplicity.steps, columns=multiplicity.columns
            )
        has_threshold = split.cut and not candidate.levels and not candidate.is_binary
        threshold = float(candidate.edges[split.cut - 1]) if has_threshold else None
        conditions.append(
            FoundCondition(
                factor_name(node),
                factor_name(candidate.operand),
                multiplicity,
                step.chi2(loglik),
                threshold,
            )
        )
        if candidate.category is not None:
            seen[factor_name(node)] = candidate.category
    model = replace(fit.model, origin=SearchRecord(tuple(conditions)), seen_levels=seen)
    return replace(fit, estimate=replace(fit.estimate, model=model))


def _passes_robust_tests(fit: Fit, found: BinnedData, alpha: float, resample: bool) -> bool:
    """Whether every condition is significant by its sandwich standard error, if there is one."""
    model = fit.model
    if 0 < model.covariance.clusters < MIN_CLUSTERS and not resample:
        raise OddsmithError(
            f"cluster={model.design.plan.special.cluster!r} has "
            f"{pluralize(model.covariance.clusters, 'cluster')}, and a search's p-values need "
            f"{MIN_CLUSTERS} or more. Adjust for the column with C() instead."
        )
    if not model.covariance.sandwich:
        return True
    p = post_selection_intervals(model, 0.95).p
    for each in model.origin_as(SearchRecord).conditions:
        own = p[model.design.column_index[each.name]]
        if np.isnan(own):
            # A separated term has no such test. It must hold even if all weights were the largest,
            # and a cluster's rows were copies of one.
            max_weight = found.sampled.fold(found.balance.heaviest, max)
            cluster_size = model.statistics.n / (model.covariance.clusters or model.statistics.n)
            own = selection_adjusted_p(
                each.multiplicity, sqrt(each.chi2 / (max_weight * cluster_size))
            )
        if own > alpha:
            return False
    return True
