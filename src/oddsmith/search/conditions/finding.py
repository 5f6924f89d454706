"""From a formula and a source to a fit of the conditions that the data support."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from numbers import Real

import numpy as np

from oddsmith.design.design import factor_name
from oddsmith.design.outcome import as_label
from oddsmith.design.prepare import prepare
from oddsmith.errors import OddsmithError, counted, suggestion
from oddsmith.formula.parser import Formula
from oddsmith.formula.tree import Node
from oddsmith.model.estimate import MaximumLikelihood
from oddsmith.model.fit import Fit
from oddsmith.model.fitting import Settings, finished
from oddsmith.model.searched import Family, Found, Searched
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.candidates.columns import Search, plan_search
from oddsmith.search.candidates.reading import Candidates, read_candidates
from oddsmith.search.checks import check_number
from oddsmith.search.conditions.choosing import Chooser
from oddsmith.search.conditions.describing import condition_of, described, names_of
from oddsmith.search.conditions.limits import search_limits
from oddsmith.search.conditions.maximal import search_p
from oddsmith.search.conditions.splits import Chosen, Split, without
from oddsmith.sources.source import Source

BINS = 1_000
MOST_CONDITIONS = 50
MOST_LEVELS = 1_000
FEWEST_CLUSTERS = 40


@dataclass(frozen=True)
class Wanted:
    """What the user asked of the search itself."""

    max_conditions: int
    min_share: float | None
    alpha: float

    def __post_init__(self) -> None:
        check_number("max_conditions", self.max_conditions, 1, MOST_CONDITIONS, whole=True)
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

    def fewest(self, n: float) -> float:
        """The observations that a condition must leave on each side."""
        if self.min_share is None:
            return float(np.clip(0.05 * n, 5, 200)) - 1e-9
        return self.min_share * n - 1e-9


def _within(value: object, most: float) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= most


def find(formula: Formula, settings: Settings, wanted: Wanted, source: Source) -> Fit:
    search = plan_search(formula, source, settings.options, settings.event)
    return _find(search, settings, wanted, source)


def _find(
    search: Search, settings: Settings, wanted: Wanted, source: Source, *, resample: bool = False
) -> Fit:
    """A `resample` is only for its predictions, so it goes without ranges and remarks."""
    kept, reference = source.keep(search.plan.kinds), settings.reference
    searched = {name for node in search.nodes for name in names_of(node)}
    staying = {name for node in search.plan.terms.factors for name in names_of(node)}
    theirs = {name: x for name, x in reference.items() if name in staying or name not in searched}
    reading = read_candidates(
        search, kept, theirs, bins=BINS, most_levels=MOST_LEVELS, resample=resample
    )
    with reading as found:
        search, candidates = found.search, found.candidates
        _check_levels(candidates, {} if resample else reference, theirs)
        chooser = Chooser(found, wanted.fewest(found.prepared.tally.n), wanted.alpha)
        refit = partial(_find, search, settings, wanted, resample=True)
        for chosen, loglik in reversed(chooser.path(int(wanted.max_conditions))):
            nodes = {
                split: condition_of(candidates[split.column], split, reference)
                for split in sorted(chosen, key=lambda split: (split.column, split.cut))
            }
            plan = search.plan_with(nodes.values())
            with prepare(plan, found.source, theirs, resample=True) as prepared:
                fit = finished(
                    MaximumLikelihood("auto").estimate(prepared, settings.robust),
                    prepared,
                    source,
                    kept,
                    refit,
                )
            fit = _with_record(fit, chooser, chosen, loglik, nodes)
            if _stands(fit, found, wanted.alpha, resample):
                break
        return fit if resample else described(fit, found, chooser, chosen, loglik, list(nodes))


def _check_levels(
    candidates: tuple[Candidate, ...], reference: Mapping[str, object], theirs: Mapping[str, object]
) -> None:
    for each in candidates:
        if len(each.levels) > MOST_LEVELS:
            raise OddsmithError(
                f"{each.name!r} has {len(each.levels):,} levels; the limit for a search of their "
                f"groups is {MOST_LEVELS:,}. Leave it out of the formula, or group its levels."
            )
        for name in (reference.keys() - theirs.keys()) & set(names_of(each.node)):
            label = as_label(reference[name])
            if each.category is None:
                raise OddsmithError(
                    f"reference= names {name!r}, which is not text. Take it out; or to adjust for "
                    "it as a category, write C(x)."
                )
            if each.category.positions([label])[0] < 0:
                raise OddsmithError(
                    f"reference=: {name!r} has no level {label!r} in the rows used. "
                    f"{suggestion(label, each.levels, 'level')}"
                )


def _with_record(
    fit: Fit, chooser: Chooser, chosen: Chosen, loglik: float, nodes: dict[Split, Node]
) -> Fit:
    conditions, seen = [], {}
    for split, node in nodes.items():
        slot, candidate = (
            chooser.slot(without(chosen, split), chosen),
            chooser.candidates[split.column],
        )
        family = slot.family(split)
        if fit.model.covariance.sandwich:
            # The model's correlations no longer hold, so each condition counts as a test alone.
            family = Family(family.runs + family.steps, columns=family.columns)
        has_threshold = split.cut and not candidate.levels and not candidate.zero_one
        threshold = float(candidate.edges[split.cut - 1]) if has_threshold else None
        conditions.append(
            Found(
                factor_name(node),
                factor_name(candidate.tested),
                family,
                slot.chi2(loglik),
                threshold,
            )
        )
        if candidate.category is not None:
            seen[factor_name(node)] = candidate.category
    model = replace(fit.model, origin=Searched(tuple(conditions)), seen=seen)
    return replace(fit, estimate=replace(fit.estimate, model=model))


def _stands(fit: Fit, found: Candidates, alpha: float, resample: bool) -> bool:
    """Under sandwich errors the likelihood only proposes conditions, and their own tests decide."""
    model = fit.model
    if 0 < model.covariance.clusters < FEWEST_CLUSTERS and not resample:
        raise OddsmithError(
            f"cluster={model.design.plan.options.cluster!r} has "
            f"{counted(model.covariance.clusters, 'cluster')}, and a search's p-values need "
            f"{FEWEST_CLUSTERS} or more. Adjust for the column with C() instead."
        )
    if not model.covariance.sandwich:
        return True
    p = search_limits(model, 0.95).p
    for each in model.origin_as(Searched).conditions:
        own = p[model.design.columns[each.name]]
        if np.isnan(own):
            # A separated term has no such test. It must hold even if all weights were the largest,
            # and a cluster's rows were copies of one.
            heaviest = found.sampled.fold(found.balance.heaviest, max)
            copies = model.evidence.n / (model.covariance.clusters or model.evidence.n)
            own = search_p(each.family, sqrt(each.chi2 / (heaviest * copies)))
        if own > alpha:
            return False
    return True
